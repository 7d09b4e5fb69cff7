//! `shield.rs`

use crate::harness::{example, run};

#[test]
fn a_replay_and_a_forgery_are_refused() {
    assert_eq!(
        run(&mut example("shield")).succeeds(),
        "the first order: accepted \"pay Carol 5\"\n\
         the same again: refused, because the frame was replayed\n\
         the second, altered: refused, because the frame was forged or damaged\n\
         the second, intact: accepted \"pay Carol 1\"\n"
    );
}
