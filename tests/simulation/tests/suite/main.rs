//! The conformance suite: the built-in protocols pass it, and broken ones do not.

mod checks;
mod planted_bugs;
#[cfg(debug_assertions)]
mod shield;

#[test]
fn raft_conforms() {
    recipe_sim::conformance::<recipe_raft::Raft>();
}
