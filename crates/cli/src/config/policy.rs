//! The `[policy]` table, which shows what the owner has signed.

use recipe_attestation::Policy;
use toml_edit::{InlineTable, Item, TableLike};

use super::edit::{set, set_list};

/// Makes `table` show `policy`, and keeps the comments that are in it.
pub fn show(policy: &Policy, table: &mut dyn TableLike) {
    set_list(table, "measurements", &policy.measurements);
    set_list(table, "accepted_advisories", &policy.accepted_advisories);
    let minimums = table.entry("minimum_tcb").or_insert(Item::Value(InlineTable::new().into()));
    if let Some(minimums) = minimums.as_table_like_mut() {
        let parts: Vec<_> = minimums.iter().map(|(part, _)| part.to_owned()).collect();
        for part in parts.iter().filter(|&part| !policy.minimum_tcb.contains_key(part)) {
            minimums.remove(part);
        }
        policy.minimum_tcb.iter().for_each(|(part, &least)| set(minimums, part, i64::from(least)));
    }
    set(table, "date_floor", policy.date_floor.cast_signed());
    if policy.dangerous_allow_debug || table.contains_key("dangerous_allow_debug") {
        set(table, "dangerous_allow_debug", policy.dangerous_allow_debug);
    }
    match policy.dangerous_root {
        Some(root) => set(table, "dangerous_root", hex::encode(root)),
        None => drop(table.remove("dangerous_root")),
    }
}
