//! Linearizability when the order of the writes is known, which needs no search.
//!
//! Place n is where the first n writes have happened. A write has its own place, and a read takes
//! the earliest that fits. The history is linearizable if no operation has an earlier place than one
//! that ended before it began, or that came before it on its connection.

use super::Record;

/// The numbers of the records that have a `turn`, in its order.
pub(super) fn in_order<T: Ord>(
    records: &[&Record],
    turn: impl Fn(&Record) -> Option<T>,
) -> Vec<usize> {
    let mut writes: Vec<_> = (0..records.len()).filter(|&it| turn(records[it]).is_some()).collect();
    writes.sort_by_key(|&number| turn(records[number]));
    writes
}

/// Returns the first operation that has no place. `records` are in the order of their calls, and
/// `fits` says whether what one of them read, if anything, is what it would have at a place.
pub(super) fn first_misfit<'a>(
    records: &[&'a Record],
    writes: &[usize],
    fits: impl Fn(usize, usize) -> bool,
) -> Option<&'a Record> {
    let mut placed: Vec<(&Record, usize)> = Vec::new();
    // A write that failed need not have taken effect, unless it was applied in a total order. It can be seen
    // only after its call, and not if a later version was acknowledged before that.
    let may_see = |reader: &Record, place: usize| {
        let Some(write) = place.checked_sub(1).map(|before| records[writes[before]]) else {
            return true;
        };
        let ended_before = |it: &Record, time| it.success().is_some_and(|&(ended, _)| ended < time);
        write.success().is_some()
            || !ended_before(reader, write.called_at)
                && !writes[place..]
                    .iter()
                    .any(|&later| ended_before(records[later], write.called_at))
    };
    for (number, &record) in records.iter().enumerate() {
        let precedes = |earlier: &Record| {
            earlier.connection == record.connection
                || earlier.success().is_some_and(|&(ended, _)| ended < record.called_at)
        };
        let earlier = placed.iter().filter(|(earlier, _)| precedes(earlier));
        let least = earlier.map(|&(_, place)| place).max().unwrap_or(0);
        let own = writes.iter().position(|&write| write == number).map(|before| before + 1);
        let is_certain =
            record.success().is_some() || record.applied.is_some() && record.issued.is_none();
        if !is_certain {
            continue;
        }
        let seen = (least..own.unwrap_or(writes.len() + 1))
            .find(|&place| may_see(record, place) && fits(number, place));
        let is_lost = own.is_none() && record.op.writes();
        let Some(seen) = seen.filter(|_| !is_lost) else { return Some(record) };
        placed.extend(record.success().map(|_| (record, own.unwrap_or(seen))));
    }
    None
}
