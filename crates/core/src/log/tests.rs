use super::*;

fn log_of(ranks: &[Rank]) -> Log {
    let mut log = Log::default();
    for &rank in ranks {
        log.append(ViewId::default(), Entry { rank, batch: Batch::default() });
    }
    log
}

fn ranks(log: &Log) -> Vec<Rank> {
    log.held.iter().map(|held| held.entry.rank).collect()
}

fn run(ranks: &[Rank], after: Index) -> Suffix {
    log_of(ranks).suffix(after, usize::MAX).unwrap()
}

#[test]
fn merging_cuts_only_on_a_conflict() {
    let mut log = log_of(&[1, 1, 2, 2]);
    log.merge(run(&[1, 1], 0)).unwrap();
    assert_eq!(ranks(&log), [1, 1, 2, 2]);
    log.merge(run(&[1, 1, 3], 1)).unwrap();
    assert_eq!(ranks(&log), [1, 1, 3]);
    assert_eq!(log.merge(run(&[1, 1, 4, 4], 3)), Err(Mismatch));
    assert_eq!(log.merge(run(&[1, 1, 3, 3, 3], 4)), Err(Mismatch));
}

#[test]
fn committed_entries_are_never_cut() {
    let mut log = log_of(&[1, 1]);
    assert_eq!(log.commit(3), Err(Mismatch));
    log.commit(2).unwrap();
    assert_eq!(log.merge(run(&[1, 2], 1)), Err(Mismatch));
    assert_eq!(ranks(&log), [1, 1]);
}

#[test]
fn entries_that_replace_others_during_a_write_are_not_synced_by_it() {
    let mut log = log_of(&[1, 1, 1]);
    log.start_write(usize::MAX).unwrap();
    log.merge(run(&[1, 2, 2], 1)).unwrap();
    log.finish_write();
    assert_eq!(log.synced(), 1);
    assert_eq!(log.start_write(usize::MAX).unwrap().0, run(&[1, 2, 2], 1));
}

#[test]
fn trimming_keeps_what_is_uncommitted_or_unwritten() {
    let mut log = log_of(&[1, 2, 3, 4]);
    log.commit(3).unwrap();
    log.start_write(128).unwrap();
    log.trim(4);
    assert_eq!((log.base().rank, ranks(&log)), (2, vec![3, 4]));
    assert_eq!((log.weight_after(0), log.weight_after(3), log.index_within(64)), (128, 64, 3));
    log.merge(run(&[1, 2, 3, 4, 5], 0)).unwrap();
    assert_eq!(ranks(&log), [3, 4, 5]);
}

fn slots(log: &Log) -> Vec<Slot> {
    log.notebook().after(0).records.into_iter().map(|(slot, _)| slot).collect()
}

#[test]
fn records_last_until_their_slot_is_decided_or_the_next_view_opens() {
    let (mut log, view) = (Log::default(), ViewId::default());
    [3, 1, 2, 2, 5].into_iter().for_each(|slot| log.record(view, slot, Bytes::new()));
    log.decide(view, 2, Batch::default());
    assert_eq!(slots(&log), [3, 5]);
    log.jump_to(Position { view, rank: 3, index: 2 });
    log.hand_over(1, [Batch::default()].into_iter());
    assert_eq!(slots(&log), [5]);
    log.append(ViewId { epoch: 1, ..view }, Entry { rank: 0, batch: Batch::default() });
    assert_eq!((slots(&log), log.notebook().weight()), (vec![], 0));
}

#[test]
fn a_record_is_not_synced_by_a_write_that_began_before_it() {
    let mut log = log_of(&[0]);
    log.start_write(usize::MAX).unwrap();
    log.record(ViewId::default(), 1, Bytes::new());
    log.finish_write();
    assert!(!log.is_all_synced());
    assert_eq!(log.start_write(usize::MAX).unwrap().1.records.len(), 1);
    log.finish_write();
    assert!(log.is_all_synced() && log.start_write(usize::MAX).is_none());
}

#[test]
fn a_handover_is_written_whole_and_continues_a_log_that_decided_further() {
    let mut behind = log_of(&[1]);
    behind.hand_over(1, [Batch::default(), Batch::default()].into_iter());
    assert_eq!(behind.start_write(128).unwrap().0.end(), behind.end());

    let mut ahead = log_of(&[1, 2]);
    ahead.commit(2).unwrap();
    ahead.merge(behind.suffix(1, usize::MAX).unwrap()).unwrap();
    assert_eq!(ahead.end(), behind.end());

    let mut rival = log_of(&[1]);
    rival.hand_over(2, [Batch::default(), Batch::default()].into_iter());
    assert!(!rival.holds(behind.end()));
}

#[test]
fn a_handover_gives_way_to_decided_slots_only_until_a_view_follows_it() {
    let (decided, mut log) = (log_of(&[1, 2]), log_of(&[1]));
    log.hand_over(1, [Batch::default(), Batch::default()].into_iter());
    assert!(log.agrees_up_to(decided.end()) && !log.holds(decided.end()));
    assert_eq!((log.past_handover(1), log.past_handover(2)), (Some(1), None));
    log.merge(decided.suffix(1, usize::MAX).unwrap()).unwrap();
    assert_eq!(ranks(&log), [1, 2]);

    let mut log = log_of(&[1]);
    log.hand_over(1, [Batch::default(), Batch::default()].into_iter());
    let opening = log.append(ViewId { generation: 0, epoch: 1 }, Entry::default());
    log.merge(decided.suffix(1, usize::MAX).unwrap()).unwrap();
    assert_eq!((log.last_index(), log.past_handover(2)), (opening, Some(opening)));
}
