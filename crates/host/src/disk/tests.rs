use std::{fs, thread};

use tempfile::TempDir;

use super::*;

fn name(kind: FileKind, number: u64) -> FileName {
    FileName { kind, number }
}

fn start() -> (TempDir, Disk) {
    let root = TempDir::new().unwrap();
    let directory = DataDirectory::try_lock(root.path()).unwrap().unwrap();
    (root, Disk::start(Arc::new(directory), 4 << 20).unwrap())
}

impl Disk {
    fn ask(&mut self, request: DiskRequest) -> DiskReply {
        self.submit(request);
        self.replies.blocking_recv().unwrap()
    }

    fn write(&mut self, file: FileName, offset: u64, bytes: &[u8]) -> DiskReply {
        let bytes = bytes.to_vec();
        self.ask(DiskRequest::Write { file, offset, bytes })
    }

    /// Returns the files that remain.
    fn remove(&mut self, files: Vec<FileName>) -> DiskReply {
        self.submit(DiskRequest::Remove { files });
        self.removals.submit(DiskRequest::List);
        self.replies.blocking_recv().unwrap()
    }

    fn read(&mut self, file: FileName, offset: u64, len: usize) -> Vec<u8> {
        match self.ask(DiskRequest::Read { file, offset, len }) {
            DiskReply::Read(bytes) => bytes,
            _ => panic!("the read failed"),
        }
    }
}

#[test]
fn a_segment_is_written_ahead_with_zeros_after_small_writes() {
    let (_root, mut disk) = start();
    let file = name(FileKind::Journal, 1);
    let large = vec![7; 3_000_000];
    assert!(matches!(disk.write(file, 0, b"ab"), DiskReply::Written(f) if f == file));
    disk.write(file, 2, b"cd");
    assert_eq!(disk.read(file, 0, 6), b"abcd\0\0");
    disk.write(file, 4, &large);
    assert!(disk.read(file, 2, large.len() + 4) == [b"cd", &large[..]].concat());
    let end = 4 + large.len() as u64;
    disk.write(file, end, b"ef");
    assert_eq!(disk.read(file, end - 1, 5), b"\x07ef\0\0");
}

#[test]
fn a_draft_becomes_a_checkpoint_and_is_removed() {
    let (root, mut disk) = start();
    fs::write(root.path().join("notes.txt"), "not ours").unwrap();
    let (draft, checkpoint) = (name(FileKind::Draft, 4), name(FileKind::Checkpoint, 4));
    disk.write(draft, 0, b"one ");
    disk.write(draft, 4, b"two");
    let reply = disk.ask(DiskRequest::Publish { number: 4 });
    assert!(matches!(reply, DiskReply::Published));
    assert!(matches!(disk.ask(DiskRequest::List), DiskReply::Listed(all) if all == [checkpoint]));
    assert_eq!(disk.read(checkpoint, 4, 100), b"two");

    assert_eq!(disk.remove(vec![draft, checkpoint]), DiskReply::Listed(Vec::new()));
}

#[test]
fn a_draft_does_not_wait_for_a_removal() {
    let (root, mut disk) = start();
    let (segment, draft) = (name(FileKind::Journal, 2), name(FileKind::Draft, 3));
    disk.write(name(FileKind::Journal, 1), 0, b"first");
    // The removal opens it to see how long it is, and that waits for a writer.
    let pipe = root.path().join(segment.to_string());
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    disk.submit(DiskRequest::Remove { files: vec![segment] });
    disk.submit(DiskRequest::Write { file: draft, offset: 0, bytes: b"draft".into() });
    let reply = (0..3000).find_map(|_| {
        thread::sleep(Duration::from_millis(10));
        disk.replies.try_recv().ok()
    });
    fs::OpenOptions::new().write(true).open(pipe).unwrap();
    assert_eq!(reply, Some(DiskReply::Written(draft)));
}

#[test]
fn an_obsolete_segment_is_reused_only_by_the_incarnation_that_wrote_it() {
    let (root, mut disk) = start();
    let [old, first, second, third] = [1, 2, 3, 4].map(|number| name(FileKind::Journal, number));
    for left in [old, spare::NAME] {
        fs::write(root.path().join(left.to_string()), "under an old key").unwrap();
    }
    disk.write(first, 0, b"first");
    assert_eq!(disk.remove(vec![old]), DiskReply::Listed(vec![first]));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    disk.write(second, 0, b"2");
    assert_eq!(disk.remove(vec![first]), DiskReply::Listed(vec![second]));
    disk.write(third, 0, b"3");
    assert_eq!((disk.read(second, 0, 2), disk.read(third, 0, 5)), (b"2\0".into(), b"3irst".into()));
}

#[test]
fn an_existing_file_is_never_overwritten() {
    for kind in [FileKind::Journal, FileKind::Draft] {
        let (root, mut disk) = start();
        let path = root.path().join(name(kind, 1).to_string());
        fs::write(&path, "old").unwrap();
        let reply = disk.write(name(kind, 1), 0, b"new");
        assert!(matches!(reply, DiskReply::Failed(why) if why.contains(path.to_str().unwrap())));
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
}

#[test]
fn a_directory_has_one_holder_at_a_time() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("data");
    let first = DataDirectory::try_lock(&path).unwrap();
    assert!(first.is_some());
    assert!(DataDirectory::try_lock(&path).unwrap().is_none());
    drop(first);
    assert!(DataDirectory::try_lock(&path).unwrap().is_some());
}

#[test]
fn a_segment_of_over_twice_the_journals_length_is_not_kept() {
    let (root, mut disk) = start();
    let file = name(FileKind::Journal, 1);
    disk.write(file, 0, &vec![7; 9 << 20]);
    disk.remove(vec![file]);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn a_deleted_draft_is_a_loss_and_a_deleted_spare_is_none() {
    let (root, mut disk) = start();
    let [first, second] = [1, 2].map(|number| name(FileKind::Journal, number));
    let draft = name(FileKind::Draft, 3);
    disk.write(first, 0, b"first");
    disk.remove(vec![first]);
    disk.write(draft, 0, b"draft");
    for file in [spare::NAME, draft] {
        fs::remove_file(root.path().join(file.to_string())).unwrap();
    }
    assert_eq!(disk.write(second, 0, b"second"), DiskReply::Written(second));
    assert!(matches!(disk.ask(DiskRequest::Publish { number: 3 }), DiskReply::Lost(_)));
    assert_eq!(disk.replies.blocking_recv(), Some(DiskReply::Published));
}
