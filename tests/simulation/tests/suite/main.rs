//! The conformance suite: the built-in protocols pass it, and broken ones do not.

mod checks;
mod planted_bugs;
mod reports;
mod services;
#[cfg(debug_assertions)]
mod shield;

use recipe_sim::conformance;

#[test]
fn raft_conforms() {
    conformance::<recipe_raft::Raft>();
}

#[test]
fn abd_conforms() {
    conformance::<recipe_abd::Abd>();
}

#[test]
fn chain_conforms() {
    conformance::<recipe_chain::Chain>();
}

#[test]
fn allconcur_conforms() {
    conformance::<recipe_allconcur::AllConcur>();
}

#[test]
fn a_chain_whose_members_all_hold_the_lease_conforms() {
    conformance::<recipe_simulation_tests::reads_anywhere::Chain>();
}

#[test]
#[ignore = "a whole campaign, for a rare combination"]
fn registers_that_need_all_members_conform() {
    conformance::<recipe_simulation_tests::needs_all::Abd>();
}
