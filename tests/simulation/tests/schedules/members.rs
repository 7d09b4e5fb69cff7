//! Any one member may fail or drag its feet, wherever it stands among the others.

use std::time::Duration;

use recipe_core::{ProtocolKind, Seat};
use recipe_sim::{Cluster, Lane, Op, Outcome, Settings, Weather};

use crate::stage::{Stage, is_active, millis, raise, small_limits, start, start_as};

for_each_protocol!(
    the_head_the_middle_and_the_tail_each_fail_and_rejoin,
    // These wait for every member. The others need only a quorum.
    a_member_that_stalls_its_disk_is_left_out [chain, allconcur],
    a_member_that_starves_its_protocol_lane_is_left_out [chain, allconcur],
    a_quorum_serves_beside_a_stalled_disk_or_a_starved_lane [raft, abd],
);

fn the_head_the_middle_and_the_tail_each_fail_and_rejoin(protocol: ProtocolKind) {
    for place in 0..3 {
        let (mut cluster, mut seats) = start(protocol);
        seats.swap(0, place);
        let [failing, b, c] = seats;
        cluster.write(failing, "before", "1");
        cluster.rest();
        cluster.run_for(millis(100));
        let syncs = cluster.of(failing).counters.syncs;
        let write = cluster.send(b, raise(protocol, "under way", 1));
        cluster.until_just("it has the write", |it| it.of(failing).counters.syncs > syncs);
        assert_eq!(cluster.outcome(write), None);
        cluster.cut_power(failing);

        assert!(cluster.wait(write).is_ok());
        cluster.assert_serving(&[b, c]);
        cluster.restart(failing);
        cluster.assert_all_hold("before", "1");
        // Now the cluster cannot do without it.
        cluster.crash(b);
        cluster.assert_serving(&[failing, c]);
        cluster.restart(b);
        cluster.assert_all_hold("under way", "1");
    }
}

/// What a host does to hold the others up, while its replica's reports still get through.
type Drag = fn(&mut Cluster, Seat);

fn stall_disk(cluster: &mut Cluster, seat: Seat) {
    cluster.stall_disk(seat, Duration::from_secs(3600));
}

fn starve_lane(cluster: &mut Cluster, seat: Seat) {
    cluster.set_weather(seat, Weather { starve: Some(Lane::Protocol), ..Weather::default() });
}

/// Asserts that the honest seats serve. Returns whether they did so in a view of just themselves.
fn serve_beside<const N: usize>(protocol: ProtocolKind, drag: Drag, places: &[usize]) -> bool {
    // A round needs only a quorum's syncs, so a disk holds nothing up until its backlog is full.
    let settings = Settings { limits: small_limits(), ..Settings::default() };
    let (mut cluster, seats) = start_as::<N>(protocol, settings);
    let hostile: Vec<_> = places.iter().map(|&place| seats[place]).collect();
    let honest: Vec<_> = seats.into_iter().filter(|seat| !hostile.contains(seat)).collect();
    hostile.iter().for_each(|&seat| drag(&mut cluster, seat));
    println!("{N} seats, of which {hostile:?} are hostile");
    let mut is_left_out = false;
    for _ in 0..40 {
        assert_eq!(cluster.call(honest[0], Op::set("bulk", &"b".repeat(2000))), Outcome::Ok);
        cluster.assert_serving(&honest);
        is_left_out |=
            seats.iter().all(|seat| is_active(cluster.status(*seat)) == honest.contains(seat));
        cluster.run_for(millis(250));
    }
    for &seat in &hostile {
        assert!(cluster.of(seat).epoch + 1 >= cluster.of(honest[0]).epoch, "it fell silent");
    }
    cluster.assert_guarantees();
    is_left_out
}

fn serve_beside_each(protocol: ProtocolKind, drag: Drag) -> Vec<bool> {
    let of_three = (0..3).map(|place| serve_beside::<3>(protocol, drag, &[place]));
    let of_five = [&[0][..], &[2], &[4], &[0, 4], &[1, 2]];
    of_three.chain(of_five.map(|places| serve_beside::<5>(protocol, drag, places))).collect()
}

fn a_member_that_stalls_its_disk_is_left_out(protocol: ProtocolKind) {
    assert_eq!(serve_beside_each(protocol, stall_disk), [true; 8]);
}

fn a_member_that_starves_its_protocol_lane_is_left_out(protocol: ProtocolKind) {
    assert_eq!(serve_beside_each(protocol, starve_lane), [true; 8]);
}

fn a_quorum_serves_beside_a_stalled_disk_or_a_starved_lane(protocol: ProtocolKind) {
    serve_beside_each(protocol, stall_disk);
    serve_beside_each(protocol, starve_lane);
}
