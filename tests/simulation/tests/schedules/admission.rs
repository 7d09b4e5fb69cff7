//! Who gets a vote: one incarnation for each seat, with that seat's present ticket.

use recipe_core::{ProtocolKind, Seat, Seats};
use recipe_replica::owner::Amendment;
use recipe_replica::{Failure, SeatState};
use recipe_sim::{Cluster, Event, HostFiles, Op, Outcome};

use crate::stage::{OWNER, Stage, is_active, millis, raise, start};

for_each_protocol!(
    two_replicas_on_one_seat_never_both_vote,
    a_claim_to_another_hosts_seat_is_refused,
    a_replaced_hosts_ticket_is_refused,
    an_unapproved_build_is_refused,
    a_wiped_seat_does_not_vote_as_its_former_self,
    removing_seats_through_a_cut_off_coordinator_loses_nothing,
);

fn two_replicas_on_one_seat_never_both_vote(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
    cluster.pause(a);
    let twins = [cluster.process(a).unwrap(), cluster.start_twin(a)];
    cluster.await_all_active();
    assert!(is_active(cluster.status_of(twins[0])), "the first knows that it was replaced");

    cluster.resume(a);
    for round in 0..2000 {
        let views = twins.map(|twin| {
            let status = cluster.status_of(twin).filter(|it| it.state == SeatState::Active);
            status.map(|status| status.epoch)
        });
        assert!(views[0].is_none() || views[0] != views[1], "both are active in {views:?}");
        if round % 100 == 0 {
            for (count, twin) in (round + 1..).zip(twins) {
                cluster.send_to(twin, [raise(protocol, "n", count), Op::get("n")]);
            }
            assert!(cluster.call(b, raise(protocol, "n", round + 3)).is_ok());
        }
        cluster.run_for(millis(5));
    }
    cluster.assert_guarantees();
}

/// Even while the seat is vacant, a replica from these files gets neither the secrets nor a vote.
#[track_caller]
fn assert_refused(cluster: &mut Cluster, seat: Seat, files: HostFiles) {
    cluster.write(seat, "k", "v");
    cluster.crash(seat);
    let refusals = cluster.reach().count(Event::RefusedHandshake);
    let stranger = cluster.start_stranger(seat, files).unwrap();
    cluster.run_for(millis(5000));
    assert!(cluster.reach().count(Event::RefusedHandshake) > refusals, "it never asked");
    match cluster.status_of(stranger) {
        Some(status) => {
            assert_eq!((status.state, status.epoch, status.keys), (SeatState::Waiting, 0, 0))
        }
        None => assert_eq!(cluster.failure_of(stranger), Some(&Failure::Replaced)),
    }
    cluster.restart(seat);
    cluster.assert_all_hold("k", "v");
}

fn a_claim_to_another_hosts_seat_is_refused(protocol: ProtocolKind) {
    let (mut cluster, [a, b, _]) = start(protocol);
    let files = cluster.host_files(a).clone();
    assert!(cluster.start_stranger(b, files.clone()).is_err());
    assert_refused(&mut cluster, b, files.claiming(b));
}

fn a_replaced_hosts_ticket_is_refused(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start(protocol);
    let old_files = cluster.host_files(c).clone();
    cluster.sign(Amendment::Replace(c));
    cluster.restart(c);
    cluster.until("the new host serves", |it| it.is_settled() && it.is_all_active());
    cluster.stop_owner();
    assert_refused(&mut cluster, c, old_files);
}

fn an_unapproved_build_is_refused(protocol: ProtocolKind) {
    let (mut cluster, [_, _, c]) = start(protocol);
    let files = cluster.host_files(c).with_unapproved_build();
    assert_refused(&mut cluster, c, files);
}

fn a_wiped_seat_does_not_vote_as_its_former_self(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.isolate(c);
    cluster.write(a, "k", "v");
    assert!(cluster.is_blank(c));

    // b and c are now a majority of seats that knows nothing of the write.
    cluster.wipe(b);
    cluster.heal_network();
    cluster.isolate(a);
    cluster.until("b hears from c", |cluster| cluster.of(b).epoch > 0);
    for seat in [b, c] {
        assert!(!cluster.call(seat, Op::get("k")).is_ok());
    }
    assert!(!is_active(cluster.status(b)));

    cluster.heal_network();
    cluster.assert_all_hold("k", "v");
}

fn removing_seats_through_a_cut_off_coordinator_loses_nothing(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start(protocol);
    cluster.start_owner(&[]);
    cluster.run_for(millis(500));
    cluster.isolate(a);
    cluster.lose(move |frame| frame.from == OWNER && frame.to != a.number());
    let told = cluster.host_files(a).clone();
    cluster.amend(Amendment::Remove(Seats::from_iter([b, c]))).unwrap();
    cluster.run_for(millis(1000));
    assert!(cluster.host_files(a).version() > told.version(), "a never heard of the change");
    assert_eq!(cluster.host_files(b).version(), told.version());

    cluster.write(b, "k", "acknowledged");
    assert!(!cluster.call(a, Op::set("alone", "1")).is_ok());
    assert_eq!(cluster.call(a, Op::get("k")), Outcome::TryAgain);

    cluster.heal_network();
    cluster.until("a is the only seat", |cluster| cluster.is_settled());
    cluster.assert_all_hold("k", "acknowledged");
}
