//! Writes count once, whatever happens to the seats.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use recipe_client::{CallError, Client, Pipeline, Reply};
use recipe_core::ProtocolKind;
use rustix::process::Signal;

use super::{RUNTIME, connect, options, wait};
use crate::harness::{Cluster, SEATS, wait_until};
use crate::protocols::abd;

for_each_protocol!(a_million_increments_count_a_million [raft, chain, allconcur]);

const MILLION: i64 = 1_000_000;
/// How many increments one turn of a counter makes.
const TURN: i64 = 500;

/// Adds to `n` by single calls, by a pipeline that also reads, and by a transaction.
async fn count_a_turn(client: &Client) -> Vec<i64> {
    let sums = join_all((0..TURN - 3).map(|_| client.incr("n"))).await;
    let mut sums: Vec<_> = sums.into_iter().map(Result::unwrap).collect();
    let (mut mixed, mut single) = (Pipeline::new(), Pipeline::new());
    mixed.incr("n").get("n").incr("n");
    single.incr("n");
    let replies = [client.run(mixed).await.unwrap(), client.exec(single).await.unwrap()].concat();
    let [Reply::Integer(a), Reply::Bulk(seen), Reply::Integer(b), Reply::Integer(c)] = &replies[..]
    else {
        panic!("{replies:?}");
    };
    assert!((*a..*b).contains(&str::from_utf8(seen).unwrap().parse().unwrap()));
    sums.extend([a, b, c]);
    sums
}

/// Counts to `total` through two clients, with a `strike` at even intervals while calls are under way.
fn count_through(cluster: &mut Cluster, total: i64, strikes: i64, strike: fn(&mut Cluster, i64)) {
    let (claimed, allowed) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicI64::new(0)));
    let clients = [connect(cluster), connect(cluster)];
    let counters = [0, 0, 1, 1].map(|which| {
        let (client, claimed, allowed) = (clients[which].clone(), claimed.clone(), allowed.clone());
        RUNTIME.spawn(async move {
            let mut sums = Vec::new();
            while let start = claimed.fetch_add(TURN, SeqCst)
                && start < total
            {
                while start >= allowed.load(SeqCst) {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                sums.extend(count_a_turn(&client).await);
            }
            sums
        })
    });
    for round in 0..strikes {
        allowed.store(total * (round + 1) / strikes, SeqCst);
        wait_until("progress", || claimed.load(SeqCst) > total * (4 * round + 1) / (4 * strikes));
        strike(cluster, round);
    }
    let sums = counters.map(|counter| wait(counter).unwrap());
    assert!(sums.iter().all(|own| own.is_sorted()), "a clone's writes changed their order");
    let mut sums = sums.concat();
    sums.sort_unstable();
    assert!(sums.into_iter().eq(1..=total));
    assert_eq!(cluster.get("n"), total.to_string());
}

fn a_million_increments_count_a_million(protocol: ProtocolKind) {
    count_through(&mut Cluster::serving_with(protocol), MILLION, 5, |cluster, round| {
        let leads = |&seat: &u16| cluster.status_of(seat)["coordinator"] == true;
        let victim = SEATS.into_iter().cycle().skip(round as usize).take(3).find(leads);
        let victim = victim.unwrap_or(SEATS[round as usize % 3]);
        cluster.kill(victim);
        cluster.launch(victim);
        cluster.wait_until_active();
    });
}

#[test]
fn increments_count_once_through_cold_starts_and_handovers() {
    count_through(&mut Cluster::serving(), 200_000, 4, |cluster, round| match round % 2 {
        0 => cluster.power_cycle(),
        _ => {
            let leader = cluster.coordinator();
            cluster.terminate(leader);
            cluster.launch(leader);
            cluster.wait_until_active();
        }
    });
}

#[test]
fn the_client_moves_to_the_coordinator_and_leaves_it_when_it_falls_silent() {
    let cluster = Cluster::serving();
    let leader = cluster.coordinator();
    let client = wait(options(&cluster).first_seat(leader as u8 % 3 + 1).connect()).unwrap();
    let mut count = 0;
    let mut increment = || {
        count += 1;
        assert_eq!(wait(client.incr("n")).unwrap(), count);
    };
    wait_until("the coordinator to take its writes", || {
        increment();
        cluster.status_of(cluster.coordinator())["counters"]["writes"] != 0
    });
    let silent = cluster.coordinator();
    cluster.nodes[&silent].signal(Signal::STOP);
    increment();
    let late = wait(options(&cluster).first_seat(silent as u8).connect()).unwrap();
    cluster.nodes[&silent].signal(Signal::CONT);
    increment();
    assert_eq!(wait(late.get("n")).unwrap().unwrap(), count.to_string().as_bytes());
}

#[test]
fn an_error_says_whether_a_write_may_have_happened() {
    let mut cluster = Cluster::serving();
    let client = wait(options(&cluster).timeout(Duration::from_secs(1)).connect()).unwrap();
    wait_until("a session", || wait(client.set("k", "v")).is_ok());
    cluster.nodes.values().for_each(|node| node.signal(Signal::STOP));
    let (write, read) = wait(async { tokio::join!(client.incr("n"), client.get("n")) });
    assert!(matches!((write, read), (Err(CallError::Unknown(_)), Err(CallError::Unavailable(_)))));
    cluster.kill_all();
    wait_until("a write that is not sent", || {
        wait(client.incr("n")).unwrap_err().is_outcome_known()
    });
}

#[test]
fn abd_sends_a_read_again_but_not_a_write() {
    let mut cluster = Cluster::serving_with(abd());
    let client = wait(options(&cluster).first_seat(1).connect()).unwrap();
    wait(client.set("k", "before")).unwrap();
    let seat =
        SEATS.into_iter().find(|&it| cluster.status_of(it)["counters"]["writes"] != 0).unwrap();
    cluster.nodes[&seat].signal(Signal::STOP);
    let (write, read) = wait(async { tokio::join!(client.set("k", "lost"), client.get("k")) });
    assert!(!write.unwrap_err().is_outcome_known());
    assert_eq!(read.unwrap().unwrap(), b"before");
    cluster.kill(seat);
    wait(client.set("k", "after")).unwrap();
}
