//! Checks one key of a protocol on registers, in the order that its writes' versions give.

use super::{Record, placement};
use crate::{Op, Outcome};

/// What an operation read, if it did. A `DEL` reads as an `EXISTS` does, and then writes.
fn reading(record: &Record) -> Option<(Op, &Outcome)> {
    let (_, outcome) = record.success()?;
    match &record.op {
        Op::Get(_) | Op::Exists(_) => Some((record.op.clone(), outcome)),
        Op::Del(key) => Some((Op::Exists(key.clone()), outcome)),
        _ => None,
    }
}

/// Returns the first operation that has no place. `records` are in the order of their calls.
pub(super) fn first_misfit<'a>(records: &[&'a Record]) -> Option<&'a Record> {
    let writes = placement::in_order(records, |record| record.issued);
    let mut values = vec![None];
    for &number in &writes {
        let mut value = None;
        records[number].op.apply_to(&mut value);
        values.push(value);
    }
    placement::first_misfit(records, &writes, |number, place| {
        reading(records[number])
            .is_none_or(|(op, outcome)| op.apply_to(&mut values[place].clone()) == *outcome)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use recipe_core::{Seat, ViewId};

    use super::*;

    /// Each is an operation, when it was called and ended, its outcome, and its write's slot.
    fn misfit(history: &[(Op, u64, u64, Outcome, Option<u64>)]) -> Option<usize> {
        let record = |(number, (op, called, ended, outcome, slot)): (
            usize,
            &(Op, _, _, Outcome, Option<u64>),
        )| Record {
            answer: Some((Duration::from_millis(*ended), outcome.clone())),
            issued: slot.map(|slot| (ViewId::default(), slot, 0)),
            ..Record::new(
                op.clone(),
                Seat::try_from(1).unwrap(),
                number,
                Duration::from_millis(*called),
            )
        };
        let records: Vec<_> = history.iter().enumerate().map(record).collect();
        first_misfit(&records.iter().collect::<Vec<_>>()).map(|record| record.connection)
    }

    #[test]
    fn a_read_may_not_go_back_behind_an_earlier_one() {
        let history = |second_called| {
            [
                (Op::set("k", "new"), 0, 9, Outcome::Unknown, Some(1)),
                (Op::get("k"), 1, 3, Outcome::value("new"), None),
                (Op::get("k"), second_called, 5, Outcome::Nil, None),
            ]
        };
        assert_eq!((misfit(&history(2)), misfit(&history(4))), (None, Some(2)));
    }

    #[test]
    fn versions_follow_real_time_and_nothing_is_read_before_it_is_written() {
        let set = |value, at, slot| (Op::set("k", value), at, at + 1, Outcome::Ok, Some(slot));
        assert_eq!(misfit(&[set("a", 0, 2), set("b", 2, 1)]), Some(1));
        assert_eq!(
            misfit(&[(Op::get("k"), 0, 1, Outcome::value("a"), None), set("a", 2, 1)]),
            Some(1)
        );
    }

    #[test]
    fn a_write_that_failed_may_have_had_no_effect_whatever_its_version() {
        let history = |found| {
            [
                (Op::set("k", "1"), 0, 1, Outcome::Ok, Some(2)),
                (Op::set("k", "2"), 2, 3, Outcome::Unknown, Some(1)),
                (Op::get("k"), 0, 5, Outcome::value(found), None),
            ]
        };
        assert_eq!((misfit(&history("1")), misfit(&history("2"))), (None, Some(2)));
    }

    #[test]
    fn concurrent_deletions_may_both_count_the_key_but_later_ones_may_not() {
        let del = |at, slot| (Op::Del("k".into()), at, at + 3, Outcome::Integer(1), Some(slot));
        let set = (Op::set("k", "v"), 0, 1, Outcome::Ok, Some(1));
        assert_eq!(misfit(&[set.clone(), del(2, 2), del(3, 3)]), None);
        assert_eq!(misfit(&[set, del(2, 2), del(6, 3)]), Some(2));
    }
}
