//! One forging host against the same Raft, without the shield and with it.

use std::cell::Cell;
use std::rc::Rc;

use recipe_core::ProtocolKind;
use recipe_core::planted::Fault;
use recipe_core::shield::Rejection;
use recipe_sim::{Cluster, Event, Guarantee, Lane, Op, Outcome, Settings};

const TAG_BYTES: usize = 16;

/// A follower's host changes the last byte of a value in the write that its replica forwards. The
/// value ends the frame's payload, so the host finds it whether it can read it or not.
fn read_after_forgery() -> (Cluster, Outcome) {
    let mut cluster = Cluster::start(ProtocolKind::of::<recipe_raft::Raft>(), Settings::default());
    let leader = cluster.coordinator().unwrap();
    let forger = cluster.chartered_seats().without(leader).iter().next().unwrap();
    let has_forged = Rc::new(Cell::new(false));
    let forged = has_forged.clone();
    cluster.filter_frames(move |frame| {
        if frame.from == forger.number() && frame.lane == Lane::Protocol && !forged.replace(true) {
            let last = frame.bytes.len() - TAG_BYTES - 1;
            frame.bytes[last] ^= b'1' ^ b'9';
        }
        true
    });
    assert_eq!(cluster.call(forger, Op::set("owed", "101")), Outcome::Ok);
    assert!(has_forged.get());
    let read = cluster.call(leader, Op::get("owed"));
    (cluster, read)
}

#[test]
fn without_the_shield_a_host_forges_a_value() {
    let (cluster, read) = Fault::NoShield.dangerous_plant(read_after_forgery);
    assert_eq!(read, Outcome::value("109"));
    assert_eq!(cluster.check().unwrap_err().guarantee, Guarantee::Linearizable);
}

#[test]
fn with_the_shield_the_same_host_achieves_nothing() {
    let (cluster, read) = read_after_forgery();
    assert_eq!(read, Outcome::value("101"));
    assert_eq!(cluster.reach().count(Event::Rejected(Rejection::Forged)), 1);
    cluster.assert_guarantees();
}
