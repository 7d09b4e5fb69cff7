use std::collections::BTreeMap;
use std::sync::Arc;

use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};
use recipe_core::{Batch, Entry, Position, ViewId};

use super::*;
use crate::{ClusterId, KeyValue};

const SLACK_BYTES: usize = 20_000;
const VIEW: ViewId = ViewId { generation: 1, epoch: 1 };

type Files = BTreeMap<FileName, Vec<u8>>;

fn resume(files: &Files, message_bytes: usize) -> (Journal, State) {
    let (secret, entropy) = (Secret::from([1; 32]), &mut Entropy::from_system());
    let store = Store::new(Box::new(MappedArena::anonymous()), &secret, entropy);
    let limits = Limits { message_bytes, journal_bytes: SLACK_BYTES as u64, ..Limits::default() };
    let state = State::new(store, Arc::new(KeyValue), limits.kept_reply_bytes);
    let vault = Vault { cluster: ClusterId([0; 16]), secret, former: Vec::new() };
    let (mut recovery, _) = Recovery::new(state, vault, limits);
    let mut reply = DiskReply::Listed(files.keys().copied().collect());
    while let Some(DiskRequest::Read { file, offset, len }) = recovery.handle(reply).unwrap() {
        let rest = files[&file].iter().skip(offset as usize);
        reply = DiskReply::Read(rest.take(len).copied().collect());
    }
    Journal::resume(recovery, entropy.fork())
}

/// An empty disk under 20,000 small values.
fn filled(message_bytes: usize) -> (Journal, State) {
    let (journal, mut state) = resume(&Files::new(), message_bytes);
    for key in 0..20_000u32 {
        state.store.writer(1).set(&key.to_le_bytes(), &[0; 40]).unwrap();
    }
    (journal, state)
}

fn append(state: &mut State, bytes: usize) {
    state.log.append(VIEW, Entry { rank: 1, batch: Batch::new(vec![0; bytes].into()) });
}

/// The lengths of the journal's writes and of the draft's, from the start of a checkpoint to its end.
/// An entry of `entry_bytes` is always waiting.
fn checkpoint_beside_entries_of(entry_bytes: usize, message_bytes: usize) -> [Vec<usize>; 2] {
    let (mut journal, mut state) = filled(message_bytes);
    journal.begin_checkpoint(&mut state);
    let (mut writes, counters) = ([Vec::new(), Vec::new()], &mut Counters::default());
    loop {
        if state.log.is_all_synced() {
            append(&mut state, entry_bytes);
        }
        journal.step(&mut state, counters).unwrap();
        assert!(!journal.requests.is_empty(), "the journal and the draft wait for each other");
        while let Some(request) = journal.poll_request() {
            let DiskRequest::Write { file, bytes, .. } = request else { return writes };
            writes[usize::from(file.kind == FileKind::Draft)].push(bytes.len());
            journal.handle(&DiskReply::Written(file), &mut state.log, counters);
        }
    }
}

#[test]
fn heavy_writes_go_on_during_a_checkpoint_but_do_not_outrun_it() {
    const ENTRY_BYTES: usize = 30_000;
    let writes = checkpoint_beside_entries_of(ENTRY_BYTES, 1000);
    let [journal, draft] = writes.map(|it| it.iter().sum::<usize>());
    let allowed = draft / 2..draft / 2 + SLACK_BYTES + 3 * ENTRY_BYTES;
    assert!(allowed.contains(&journal), "{journal} bytes beside {draft}");
}

#[test]
fn light_writes_never_wait_and_the_checkpoint_takes_short_steps() {
    let [journal, draft] = checkpoint_beside_entries_of(100, 256 << 10);
    assert!(journal.len() >= draft.len());
    assert!(draft.len() > 20_000 / (2 * 224), "{draft:?}");
}

#[test]
fn a_checkpoint_is_whole_if_its_few_changed_pages_hold_most_of_the_data() {
    let (mut journal, mut state) = filled(1000);
    let since = Position { index: 1, ..state.applied };
    journal.ledger.note_checkpoint(1, since, 0, true);
    state.store.writer(2).set(b"hot", b"small").unwrap();
    assert!(journal.choose_basis(&state) == Basis::Store(since));
    state.store.writer(3).set(b"hot", &vec![0; 1 << 20]).unwrap();
    assert!(journal.choose_basis(&state) == Basis::Nothing);
}

#[test]
fn a_restart_removes_what_a_crash_left_of_a_checkpoint_and_nothing_else() {
    let name = |kind, number| FileName { kind, number };
    let (mut files, counters) = (Files::new(), &mut Counters::default());
    let (mut journal, mut state) = resume(&files, 1000);
    // Two whole checkpoints, each with a segment after it. No removal is carried out.
    for is_checkpoint in [true, false, true, false] {
        if is_checkpoint {
            journal.note_jump(Basis::Nothing)
        } else {
            append(&mut state, 10)
        }
        journal.step(&mut state, counters).unwrap();
        while let Some(request) = journal.poll_request() {
            let reply = match request {
                DiskRequest::Write { file, bytes, .. } => {
                    files.entry(file).or_default().extend(bytes);
                    DiskReply::Written(file)
                }
                DiskRequest::Publish { number } => {
                    let bytes = files.remove(&name(FileKind::Draft, number)).unwrap();
                    files.insert(name(FileKind::Checkpoint, number), bytes);
                    DiskReply::Published
                }
                _ => continue,
            };
            journal.handle(&reply, &mut state.log, counters);
            journal.step(&mut state, counters).unwrap();
        }
    }
    let [first, second, draft] =
        [name(FileKind::Checkpoint, 1), name(FileKind::Checkpoint, 3), name(FileKind::Draft, 5)];
    files.insert(draft, b"half".into());
    let removed = |files: &Files| {
        let (mut journal, state) = resume(files, 1000);
        assert_eq!(state.log.last_index(), 2);
        let Some(DiskRequest::Remove { files }) = journal.poll_request() else { panic!("none") };
        files
    };
    assert_eq!(removed(&files), [first, draft, name(FileKind::Journal, 2)]);
    // The earlier files stand in for a checkpoint that is damaged.
    files.get_mut(&second).unwrap().pop();
    assert_eq!(removed(&files), [draft]);
}

#[test]
fn after_a_loss_only_a_whole_checkpoint_that_was_begun_later_counts() {
    let ((mut journal, mut state), counters) = (filled(256 << 10), &mut Counters::default());
    journal.begin_checkpoint(&mut state);
    append(&mut state, 10);
    let mut published = Vec::new();
    while !state.log.is_all_synced() || published.is_empty() {
        journal.step(&mut state, counters).unwrap();
        while let Some(request) = journal.poll_request() {
            let reply = match request {
                DiskRequest::Write { file, .. } => DiskReply::Written(file),
                DiskRequest::Publish { number } => {
                    if published.is_empty() {
                        journal.handle(&DiskReply::Lost("gone".into()), &mut state.log, counters);
                        append(&mut state, 10);
                    }
                    assert!(journal.damage().is_some() && !state.log.is_all_synced());
                    published.push(number);
                    DiskReply::Published
                }
                _ => continue,
            };
            journal.handle(&reply, &mut state.log, counters);
        }
    }
    assert_eq!((published, counters.checkpoints, journal.damage()), (vec![1, 3], 1, None));
}
