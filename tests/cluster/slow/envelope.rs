//! Slow links and disks make requests slow. They cause no error, no new view and no election.

use std::sync::{Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use recipe_core::ProtocolKind;
use redis::Commands;

use super::LARGEST_VALUE_BYTES;
use super::relay::Shape;
use super::site::{Conditions, Site};

for_each_protocol!(the_largest_value_crosses_narrow_links, slow_syncs_make_slow_writes);

const ROUND_TRIP: Duration = Duration::from_millis(600);
const MEGABITS_PER_SECOND: u32 = 20;
const SYNC_TIME: Duration = Duration::from_millis(1500);
const ALL_SLOW: Conditions = Conditions {
    links: Shape { round_trip: ROUND_TRIP, megabits_per_second: Some(MEGABITS_PER_SECOND) },
    sync_time: SYNC_TIME,
};
const MISNAMED_FOR: Duration = Duration::from_secs(8);

/// On links without a bandwidth, the largest value takes every core. Clusters take turns at that,
/// or they would starve each other.
static FULL_SPEED: Mutex<()> = Mutex::new(());

fn largest_value() -> Vec<u8> {
    let pattern: Vec<u8> = (0..=250).collect();
    let mut value = pattern.repeat(LARGEST_VALUE_BYTES.div_ceil(pattern.len()));
    value.truncate(LARGEST_VALUE_BYTES);
    value
}

#[track_caller]
fn write_largest(site: &Site, seat: u16) {
    assert_eq!(site.connect(seat).set("largest", largest_value()), Ok(()), "at seat {seat}");
}

#[track_caller]
fn read_largest(site: &Site, seat: u16) {
    let is_right = site.connect(seat).get("largest").map(|it: Vec<u8>| it == largest_value());
    assert_eq!(is_right, Ok(true), "at seat {seat}");
}

fn the_largest_value_crosses_narrow_links(protocol: ProtocolKind) {
    let links = Shape { megabits_per_second: Some(100), ..Shape::default() };
    let site = Site::serving(protocol, Conditions { links, ..Conditions::default() });
    let (before, seats) = (site.upheavals(), site.by_rank());
    write_largest(&site, seats[1]);
    site.serve_everywhere("afterwards");
    assert_eq!(site.upheavals(), before);
}

fn slow_syncs_make_slow_writes(protocol: ProtocolKind) {
    let (site, sync_time) = (Site::serving(protocol, Conditions::default()), 1300);
    site.serve_everywhere("fast");
    let (before, start) = (site.upheavals(), Instant::now());
    site.set_sync_times(Duration::from_millis(sync_time));
    site.serve_everywhere("slow");
    assert!(start.elapsed() >= Duration::from_millis(sync_time), "no write waited for its sync");
    assert_eq!(site.upheavals(), before);
}

/// Runs one step of the scenario, which may cause so many views and elections.
#[track_caller]
fn step(site: &mut Site, name: &str, allowed: [u64; 2], action: impl FnOnce(&mut Site)) {
    let (before, start) = (site.upheavals(), Instant::now());
    action(site);
    let [views, elections] = site.upheavals().since(&before);
    let outcome = format!("{name}: {:.1?}, {views} views, {elections} elections", start.elapsed());
    println!("{outcome}");
    assert!(views <= allowed[0] && elections <= allowed[1], "{outcome}");
}

/// If `is_misnamed`, each seat's name leads to the next one's machine for a while when the cluster
/// starts, and again when a seat returns.
fn serve_and_rejoin(protocol: ProtocolKind, seats: u16, conditions: Conditions, is_misnamed: bool) {
    let mut site = Site::new(protocol, seats, conditions);
    let mend_names = |site: &Site| {
        if is_misnamed {
            sleep(MISNAMED_FOR);
            site.shift_names(0);
        }
    };
    site.shift_names(is_misnamed.into());
    let start = site.begin_start();
    mend_names(&site);
    site.finish(start);
    println!("start: {:?}", site.upheavals());

    let ranked = site.by_rank();
    let (coordinator, follower, other) = (ranked[0], ranked[1], ranked[2]);
    step(&mut site, "small values", [0, 0], |site| site.serve_everywhere("first"));
    let is_unshaped = conditions.links.megabits_per_second.is_none();
    let turn = is_unshaped.then(|| FULL_SPEED.lock().unwrap_or_else(PoisonError::into_inner));
    step(&mut site, "the largest value", [0, 0], |site| {
        write_largest(site, follower);
        read_largest(site, other);
        site.serve_everywhere("second");
    });
    drop(turn);
    // A seat that has not missed it yet may keep the dead one in the first new view.
    step(&mut site, "a kill", [2, 1], |site| {
        site.cluster.kill(coordinator);
        site.serve_everywhere("third");
        site.wait_until_active();
    });
    step(&mut site, "the rejoin", [3, 0], |site| {
        site.shift_names(is_misnamed.into());
        site.launch(coordinator);
        mend_names(site);
        site.wait_until_active();
    });
    step(&mut site, "afterwards", [0, 0], |site| {
        read_largest(site, coordinator);
        site.serve_everywhere("fourth");
    });
}

fn far(protocol: ProtocolKind, seats: u16) {
    let links = Shape { round_trip: ROUND_TRIP, ..Shape::default() };
    serve_and_rejoin(protocol, seats, Conditions { links, ..Conditions::default() }, false);
}

fn narrow(protocol: ProtocolKind, seats: u16) {
    let links = Shape { megabits_per_second: Some(MEGABITS_PER_SECOND), ..Shape::default() };
    serve_and_rejoin(protocol, seats, Conditions { links, ..Conditions::default() }, false);
}

fn slow_disks(protocol: ProtocolKind, seats: u16) {
    let conditions = Conditions { sync_time: SYNC_TIME, ..Conditions::default() };
    serve_and_rejoin(protocol, seats, conditions, false);
}

fn all_slow(protocol: ProtocolKind, seats: u16) {
    serve_and_rejoin(protocol, seats, ALL_SLOW, false);
}

fn misnamed(protocol: ProtocolKind, seats: u16) {
    serve_and_rejoin(protocol, seats, Conditions::default(), true);
}

#[test]
#[ignore = "takes minutes"]
fn the_owners_commands_wait_for_a_slow_cluster() {
    let site = Site::serving(crate::protocols::raft(), ALL_SLOW);
    write_largest(&site, 1);
    for words in ["client add . shop", "backup . backup", "client revoke . default"] {
        site.finish(site.begin_as_owner(words));
    }
    let written =
        site.cluster.endpoint(1).try_connect().and_then(|mut it| it.set::<_, _, ()>("k", 1));
    assert!(written.is_err());
}

/// Makes a test of each function for each protocol, with three seats and with seven.
macro_rules! for_each_cluster {
    ($($function:ident),*) => {$(
        mod $function {
            for_each_cluster!(@tests $function three 3: raft abd chain allconcur);
            for_each_cluster!(@tests $function seven 7: raft abd chain allconcur);
        }
    )*};
    (@tests $function:ident $size:ident $seats:literal: $($protocol:ident)+) => {
        mod $size {$(
            #[test]
            #[ignore = "takes minutes"]
            fn $protocol() {
                super::super::$function(crate::protocols::$protocol(), $seats);
            }
        )+}
    };
}

for_each_cluster!(far, narrow, slow_disks, all_slow, misnamed);
