use std::sync::Arc;

use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};
use recipe_core::{Batch, Entry, ViewId};

use super::*;
use crate::{ClusterId, KeyValue};

const SLACK_BYTES: usize = 20_000;

/// The lengths of the writes from the start of a checkpoint to its end.
#[derive(Default)]
struct Writes {
    journal: Vec<usize>,
    draft: Vec<usize>,
}

/// Checkpoints 20,000 small values, while an entry of `entry_bytes` is always waiting.
fn checkpoint_beside_entries_of(entry_bytes: usize, message_bytes: usize) -> Writes {
    let entropy = &mut Entropy::from_system();
    let secret = Secret::generate(entropy);
    let mut store = Store::new(Box::new(MappedArena::anonymous()), &secret, entropy);
    (0..20_000u32).for_each(|key| store.writer(1).set(&key.to_le_bytes(), &[0; 40]).unwrap());
    let limits = Limits { message_bytes, journal_bytes: SLACK_BYTES as u64, ..Limits::default() };
    let state = State::new(store, Arc::new(KeyValue), limits.kept_reply_bytes);
    let vault = Vault { cluster: ClusterId([0; 16]), secret, former: Vec::new() };
    let (mut recovery, _) = Recovery::new(state, vault, limits);
    recovery.handle(DiskReply::Listed(Vec::new())).unwrap();
    let (mut journal, mut state) = Journal::resume(recovery, entropy.fork());
    journal.begin_checkpoint(&mut state);

    let (mut writes, counters) = (Writes::default(), &mut Counters::default());
    let entry = Entry { rank: 1, batch: Batch::new(vec![0; entry_bytes].into()) };
    loop {
        if state.log.is_all_synced() {
            state.log.append(ViewId { generation: 1, epoch: 1 }, entry.clone());
        }
        journal.step(&mut state, counters).unwrap();
        assert!(!journal.requests.is_empty(), "the journal and the draft wait for each other");
        while let Some(request) = journal.poll_request() {
            let DiskRequest::Write { file, bytes, .. } = request else { return writes };
            match file.kind {
                FileKind::Journal => writes.journal.push(bytes.len()),
                _ => writes.draft.push(bytes.len()),
            }
            journal.handle(&DiskReply::Written(file), &mut state.log, counters);
        }
    }
}

#[test]
fn heavy_writes_go_on_during_a_checkpoint_but_do_not_outrun_it() {
    const ENTRY_BYTES: usize = 30_000;
    let Writes { journal, draft } = checkpoint_beside_entries_of(ENTRY_BYTES, 1000);
    let [journal, draft] = [journal, draft].map(|it| it.iter().sum::<usize>());
    let allowed = draft / 2..draft / 2 + SLACK_BYTES + 3 * ENTRY_BYTES;
    assert!(allowed.contains(&journal), "{journal} bytes beside {draft}");
}

#[test]
fn light_writes_never_wait_and_the_checkpoint_takes_short_steps() {
    let Writes { journal, draft } = checkpoint_beside_entries_of(100, 256 << 10);
    assert!(journal.len() >= draft.len());
    assert!(draft.len() > 20_000 / (2 * 224), "{draft:?}");
}
