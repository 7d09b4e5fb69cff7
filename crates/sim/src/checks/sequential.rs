//! Checks a user's service against its sequential behaviour.

use std::collections::BTreeSet;

use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};
use recipe_core::{Command, Entropy, Reply, Service};
use recipe_replica::KeyValue;

use super::witness::store_digest;
use super::{Guarantee, Record, Violation, marked, placement};
use crate::specification::Model;
use crate::{Op, Outcome, ServiceKind};

/// The service by itself, and its model.
struct Reference {
    service: Box<dyn Service>,
    model: Model,
    store: Store,
}

impl Reference {
    /// The reply that an operation should get now.
    fn run(&mut self, record: &Record) -> Result<Outcome, Violation> {
        let words = record.op.words();
        let bytes = Command::encode(&words.iter().map(String::as_bytes).collect::<Vec<_>>());
        let command = Command::all_in(&bytes).next().expect("it was just encoded");
        let is_own = matches!(record.op, Op::Call { .. });
        let (service, command): (&dyn Service, _) =
            if is_own { (&*self.service, command.subcommand()) } else { (&KeyValue, command) };
        let (mut alone, mut modelled) = (Vec::new(), Vec::new());
        let outcome = match record.applied {
            Some(applied) => service.write(
                command,
                &mut self.store.writer(applied.index),
                Reply::new(&mut alone),
            ),
            None => service.read(command, &self.store, Reply::new(&mut alone)),
        };
        let breach = |duty: &str| Violation::new(Guarantee::Duty, format!("{duty}: {}", record.op));
        outcome.map_err(|error| breach(&format!("the service failed with \"{error}\"")))?;
        if alone.is_empty() {
            return Err(breach("the service did not answer a command"));
        } else if is_own {
            (self.model)(command, Reply::new(&mut modelled));
        }
        if !modelled.is_empty() && modelled != alone {
            let [alone, modelled] = [&alone, &modelled].map(|bytes| Outcome::raw(bytes));
            let summary = format!("it answers {alone} to {}, and its model {modelled}", record.op);
            return Err(Violation::new(Guarantee::Sequential, summary));
        }
        Ok(Outcome::raw(&alone))
    }
}

fn departure(record: &Record, expected: Option<&Outcome>) -> Violation {
    let summary = "a reply is not what the service gives by itself; \
        a service has to be deterministic, and to keep all its state in the store";
    let expected = expected.map(|expected| format!("by itself it gives {expected}"));
    Violation {
        evidence: [marked(record)].into_iter().chain(expected).collect(),
        at: record.answer.as_ref().map(|&(at, _)| at),
        ..Violation::new(Guarantee::Sequential, summary)
    }
}

/// Returns the digest that every store should have once all applied writes are.
pub(super) fn check(records: &[Record], kind: ServiceKind) -> Result<i64, Violation> {
    let entropy = &mut Entropy::dangerous_from_seed(u64::MAX);
    let store = Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
    let mut reference = Reference { service: (kind.make)(), model: (kind.model)(), store };

    let records: Vec<_> = records.iter().collect();
    let writes = placement::in_order(&records, |record| record.applied.map(|applied| applied.at));
    let reply = |record: &Record| match (&record.op, record.success()) {
        (Op::Call { .. }, Some((_, outcome))) => Some(outcome.clone()),
        _ => None,
    };
    // For each place, the reads whose replies would be wrong there.
    let mut misfits = vec![BTreeSet::new(); writes.len() + 1];
    for (place, misfits) in misfits.iter_mut().enumerate() {
        for (number, &record) in records.iter().enumerate().filter(|(_, it)| !it.op.writes()) {
            if let Some(found) = reply(record)
                && reference.run(record)? != found
            {
                misfits.insert(number);
            }
        }
        if let Some(record) = writes.get(place).map(|&number| records[number]) {
            let expected = reference.run(record)?;
            if reply(record).is_some_and(|found| found != expected) {
                return Err(departure(record, Some(&expected)));
            }
        }
    }
    match placement::first_misfit(&records, &writes, |number, place| {
        !misfits[place].contains(&number)
    }) {
        Some(record) => Err(departure(record, None)),
        None => Ok(store_digest(&reference.store).expect("nobody else has this arena")),
    }
}
