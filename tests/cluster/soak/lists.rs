//! Transactions on several lists at once, for the check of strict serializability.

use std::time::Instant;

use recipe_core::Entropy;
use recipe_sim::{Fate, Step, Transaction};
use redis::{Connection, Value};

const LISTS: u64 = 3;
/// Clients move on to new lists this often, so that reads stay short.
const BEATS_PER_SET: usize = 25;

/// Runs a random transaction. `name` and `beat` make its elements unique.
pub fn transact(
    connection: &mut Connection,
    name: usize,
    beat: usize,
    origin: Instant,
    dice: &mut Entropy,
) -> Transaction {
    let mut pipeline = redis::pipe();
    let draw = |place| {
        let key = format!("list-{}-{}", beat / BEATS_PER_SET, dice.within(0..LISTS));
        if dice.within(0..2) == 0 {
            pipeline.get(&key);
            return Step::Read(key, Vec::new());
        }
        let element = format!("{name}.{beat}.{place}");
        pipeline.append(&key, format!("{element},"));
        Step::Append(key, element)
    };
    let mut steps: Vec<_> = (0..3).map(draw).collect();
    let called_at = origin.elapsed();
    let fate = match pipeline.atomic().query::<Vec<Value>>(connection) {
        Ok(replies) => {
            assert_eq!(replies.len(), steps.len());
            for (step, reply) in steps.iter_mut().zip(replies) {
                if let (Step::Read(_, found), Value::BulkString(list)) = (step, reply) {
                    found.extend(
                        String::from_utf8_lossy(&list).split_terminator(',').map(str::to_owned),
                    );
                }
            }
            Fate::Committed(origin.elapsed())
        }
        Err(_) => {
            steps.retain(|step| matches!(step, Step::Append(..)));
            Fate::Unknown
        }
    };
    Transaction { steps, called_at, fate, follows: None }
}

/// The history, with one read that misses an append which had committed before it was sent.
pub fn with_a_stale_read(history: &[Transaction]) -> Vec<Transaction> {
    let (mut corrupted, first) = (
        history.to_vec(),
        history.iter().find_map(|it| match (it.fate, it.steps.last()?) {
            (Fate::Committed(at), Step::Append(key, _)) => Some((at, key.clone())),
            _ => None,
        }),
    );
    let (ended_at, key) = first.expect("no append committed");
    let (steps, called_at) = (vec![Step::Read(key, Vec::new())], ended_at * 2);
    corrupted.push(Transaction {
        steps,
        called_at,
        fate: Fate::Committed(called_at),
        follows: None,
    });
    corrupted
}
