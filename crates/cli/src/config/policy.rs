//! The `[policy]` table, which shows what the owner has signed.

use std::collections::BTreeSet;
use std::fmt::Display;

use recipe_attestation::Policy;
use toml_edit::{Array, InlineTable, Item, Table, Value};

/// Makes `table` show `policy`, and keeps the comments that are in it.
pub fn show(policy: &Policy, table: &mut Table) {
    let mut measurements = list(&policy.measurements);
    measurements.iter_mut().for_each(|value| value.decor_mut().set_prefix("\n  "));
    measurements.set_trailing_comma(true);
    measurements.set_trailing("\n");
    let minimums = policy.minimum_tcb.iter().map(|(part, &least)| (part, i64::from(least)));
    for (key, value) in [
        ("measurements", Some(Value::from(measurements))),
        ("accepted_advisories", Some(list(&policy.accepted_advisories).into())),
        ("minimum_tcb", Some(InlineTable::from_iter(minimums).into())),
        ("date_floor", Some(policy.date_floor.cast_signed().into())),
        ("dangerous_allow_debug", policy.dangerous_allow_debug.then(|| true.into())),
        ("dangerous_root", policy.dangerous_root.map(|root| hex::encode(root).into())),
    ] {
        match value {
            Some(value) => super::revise::set(table.entry(key).or_insert(Item::None), value),
            None => drop(table.remove(key)),
        }
    }
}

fn list(items: &BTreeSet<impl Display>) -> Array {
    items.iter().map(ToString::to_string).collect()
}
