//! The checks of journals and checkpoints.

use recipe_core::Entropy;
use recipe_core::fuzzing::{Target, choice, choose, join, reads, records};
use ring::digest::{SHA256, digest};

use super::directory::{Directory, SMALL_MESSAGE_BYTES, vault};
use super::history::{CHECKPOINT, HISTORY, SEGMENT, checkpoints};
use crate::FileName;
use crate::journal::{FileReader, FileWriter, Vault};

/// The input stands in for a file, perhaps with its header's checksum put right, as any host can.
/// However it is read, recovery gives a state that was written, and no loss goes unnoticed.
pub const FILES: Target = Target { name: "files", seeds: files, check: check_file };

/// The input is a journal's records, and is sealed. Whatever state they give, its checkpoint gives too.
pub const JOURNAL: Target = Target {
    name: "journal",
    seeds: || vec![join(HISTORY.records(SEGMENT))],
    check: |input| check_sealed(SEGMENT, input),
};

/// The same for the parts of a checkpoint, which a state transfer has too.
pub const PAGES: Target = Target {
    name: "pages",
    seeds: || checkpoints().map(join).into(),
    check: |input| check_sealed(CHECKPOINT, input),
};

pub(crate) fn seal(file: FileName, vault: &Vault, records: &[&[u8]]) -> Vec<u8> {
    let mut writer = FileWriter::new(file, vault, &mut Entropy::dangerous_from_seed(1));
    records.iter().for_each(|record| writer.record(|out| out.extend_from_slice(record)));
    writer.take().1
}

/// A file's records, and where they stop.
pub(crate) fn open<'a>(
    file: FileName,
    vault: &Vault,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> (Vec<Vec<u8>>, u64) {
    let (mut reader, mut records) = (FileReader::new(file), Vec::new());
    for read in reads.into_iter().map(Some).chain([None]) {
        reader.feed(read.unwrap_or_default(), read.is_none());
        loop {
            match reader.next_record(vault) {
                Ok(Some((_, record))) => records.push(record.to_vec()),
                Ok(None) => break,
                Err(_) => return (records, 0),
            }
        }
    }
    (records, reader.stopped_at())
}

fn recover(file: FileName, bytes: &[u8], message_bytes: usize) -> Option<Directory> {
    let mut files = HISTORY.files.clone();
    files.insert(file, bytes.to_vec());
    Directory::recover(files, message_bytes).ok()
}

fn files() -> Vec<Vec<u8>> {
    (0..4).map(|case| choose(case, &HISTORY.files[&[CHECKPOINT, SEGMENT][case % 2]])).collect()
}

fn check_file(input: &[u8]) -> bool {
    let (case, bytes) = choice(input, 4);
    let (file, mut bytes) = ([CHECKPOINT, SEGMENT][case % 2], bytes.to_vec());
    if let (2.., Some(header)) = (case, bytes.first_chunk_mut::<68>()) {
        let (fields, sum) = header.split_at_mut(60);
        sum.copy_from_slice(&digest(&SHA256, fields).as_ref()[..8]);
    }
    let whole = open(file, &vault(), [&bytes[..]]);
    assert_eq!(open(file, &vault(), reads(&bytes)), whole);
    assert!(HISTORY.records(file).starts_with(&whole.0));

    let [one, other] = [SMALL_MESSAGE_BYTES, 1 << 16].map(|size| recover(file, &bytes, size));
    let outcome = |it: &Directory| (it.summary(), it.state.log.end(), it.journal.damage().cloned());
    assert_eq!(one.as_ref().map(outcome), other.as_ref().map(outcome));
    let Some(directory) = one else { return false };
    let log = &directory.state.log;
    assert!(HISTORY.states.contains(&directory.summary()));
    for index in log.base().index + 1..=log.last_index() {
        assert_eq!(log.entry(index), HISTORY.entries.get(index as usize - 1));
    }
    let is_whole = log.last_index() == HISTORY.entries.len() as u64;
    assert_eq!(is_whole, bytes.starts_with(&HISTORY.files[&file]));
    // Only a journal may end early, as after a crash.
    assert!(is_whole || file == SEGMENT || directory.journal.damage().is_some());
    is_whole
}

fn check_sealed(file: FileName, input: &[u8]) -> bool {
    let records: Vec<_> = records(input).filter(|record| !record.is_empty()).collect();
    let bytes = seal(file, &vault(), &records);
    assert_eq!(open(file, &vault(), [&bytes[..]]).0, records);
    let Some(mut first) = recover(file, &bytes, SMALL_MESSAGE_BYTES) else { return false };
    let is_sound = first.journal.damage().is_none();
    first.apply();
    first.checkpoint();
    let second = Directory::recover(first.files.clone(), SMALL_MESSAGE_BYTES).unwrap();
    assert_eq!(second.journal.damage(), None);
    assert_eq!(
        (second.summary(), second.state.log.end()),
        (first.summary(), first.state.log.end())
    );
    is_sound
}
