//! Commands from a machine that is far from the seats.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::files::edit;
use crate::harness::{Cluster, SEATS, recipe, run};

const DELAY: Duration = Duration::from_millis(300);
const BYTES_PER_SECOND: f64 = 20e6 / 8.0;

/// A port that leads to `target` with a round trip of 600 ms, at 20 Mbit/s.
fn far_port(target: u16) -> u16 {
    slow_port(target, BYTES_PER_SECOND)
}

fn slow_port(target: u16, bytes_per_second: f64) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let Ok(callee) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { return };
            carry(&caller, &callee, bytes_per_second);
            carry(&callee, &caller, bytes_per_second);
        }
    });
    port
}

fn carry(from: &TcpStream, to: &TcpStream, bytes_per_second: f64) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let (sender, under_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        // Nothing passes before TCP's own handshake would be over.
        let (mut buffer, mut free_at) = (vec![0; 16 << 10], Instant::now() + 2 * DELAY);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            free_at = free_at.max(Instant::now())
                + Duration::from_secs_f64(count as f64 / bytes_per_second);
            let _ = sender.send((free_at + DELAY, buffer[..count].to_vec()));
        }
    });
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let _ = under_way.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// The owner's directory on a machine that is far from these seats.
fn owner_far_from(cluster: &Cluster, seats: &[u16]) -> PathBuf {
    cluster.provision("owner", seats.iter().map(|&it| (it, far_port(cluster.peer_port(it)))))
}

#[test]
fn the_largest_value_is_backed_up_and_a_client_is_revoked() {
    let cluster = Cluster::serving();
    cluster.fill(0..1, 16 << 20);
    let (owner, backup) = (owner_far_from(&cluster, &SEATS), cluster.scratch().join("backup"));
    run(recipe().arg("backup").arg(&owner).arg(&backup)).succeeds();
    assert!(backup.metadata().unwrap().len() > 16 << 20);
    run(recipe().args(["client", "revoke"]).arg(&owner).arg("default")).succeeds();
    run(cluster.client_command("set").args(["key", "value"])).fails_with("revoked");
}

#[test]
fn a_seat_that_is_further_than_the_others_does_not_count_as_absent() {
    let cluster = Cluster::serving();
    // Without seat 3, seat 2 alone would be left.
    let owner = owner_far_from(&cluster, &[3]);
    run(recipe().args(["member", "replace"]).arg(&owner).arg("1")).succeeds();
}

#[test]
fn get_waits_for_as_long_as_its_value_keeps_coming() {
    let cluster = Cluster::serving();
    cluster.fill(0..1, 4 << 20);
    for port in SEATS.map(|seat| cluster.client_port(seat)) {
        let line = |port| format!("client_port = {port}\n");
        edit(&cluster.config(), &line(port), &line(slow_port(port, 250e3)));
    }
    assert_eq!(cluster.get("filler:0").len(), 4 << 20);
}
