//! Past each limit comes a refusal, and other clients are served. Every seat here has a cap on its
//! memory, which it would soon hit if a limit gave way.

use std::io::{Read, Write};
use std::process::Command;
use std::thread;

use recipe_core::ProtocolKind;
use recipe_host::DataDirectory;
use recipe_replica::Limits;
use redis::{Commands, Connection, RedisResult};

use crate::harness::in_process::ThreadNode;
use crate::harness::wire::{Wire, encode};
use crate::harness::{Cluster, Endpoint, read_until_closed, run, wait_for, wait_until};
use crate::protocols::raft;

const MIB: usize = 1 << 20;
/// A third of this is for the store, and 256 MiB are for clients.
const CAP_MIB: usize = 900;

fn capped(protocol: ProtocolKind, seats: u16, options: &[&str]) -> Cluster {
    let mut cluster = Cluster::plan(protocol, seats);
    cluster.init();
    (1..=seats).for_each(|seat| launch_capped(&mut cluster, seat, "", options));
    cluster.start();
    cluster
}

fn launch_capped(cluster: &mut Cluster, seat: u16, more_limits: &str, options: &[&str]) {
    let node = cluster.node_command(seat);
    let script = format!("ulimit -d {} && {more_limits} exec \"$@\"", CAP_MIB * 1024);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, "sh"]).arg(node.get_program()).args(node.get_args()).args(options);
    cluster.launch_as(seat, &mut shell);
}

/// Writes until the store is full, and returns how many values it took.
fn fill(endpoint: &Endpoint, value_bytes: usize) -> usize {
    let (value, mut stored, mut connection) = (vec![7u8; value_bytes], 0, endpoint.connect());
    loop {
        match connection.set(format!("filler:{stored}"), &value) {
            Ok(()) => stored += 1,
            Err(error) if error.code() == Some("OOM") => return stored,
            Err(_) => connection = wait_for("a connection", || endpoint.try_connect().ok()),
        }
        assert!(stored * value_bytes < CAP_MIB * MIB, "nothing was refused");
    }
}

#[track_caller]
fn assert_served(bystander: &mut Connection) {
    let () = bystander.set("bystander", "here").unwrap();
    assert_eq!(bystander.get::<_, String>("bystander").unwrap(), "here");
}

/// It may have to wait for stalled clients to give way.
#[track_caller]
fn assert_longest_value_is_served(cluster: &Cluster) {
    let value = vec![1u8; 16 * MIB];
    let (read,): (Vec<u8>,) =
        cluster.endpoint(1).read(redis::pipe().set("longest", &value).ignore().get("longest"));
    assert!(read == value);
}

fn count(cluster: &Cluster, path: &str) -> u64 {
    wait_for("the status", || cluster.status_of(1).pointer(path)?.as_u64())
}

fn a_full_store_still_serves_reads_and_deletes(protocol: ProtocolKind) {
    let cluster = capped(protocol, 3, &["--max-store", "4MiB"]);
    // Under ABD a write counts once it has settled, a moment later.
    assert!((16..64).contains(&fill(&cluster.endpoint(1), MIB / 4)));
    for seat in [1, 2, 3] {
        let mut wire = Wire::new(cluster.endpoint(seat).tls());
        wait_until("a full store", || {
            cluster.status_of(seat)["store_percent"].as_u64() >= Some(100)
        });
        assert!(wire.ask("SET more 1").starts_with("-OOM "));
        assert_eq!(wire.ask("STRLEN filler:0; EXISTS more; DEL more"), ":262144; :0; :0");
    }
    let mut wire = Wire::new(cluster.endpoint(2).tls());
    (1..64).for_each(|number| _ = wire.ask(&format!("DEL filler:{number}")));
    wait_until("room", || wire.ask("SET more 1") == "+OK");
}

for_each_protocol!(a_full_store_still_serves_reads_and_deletes);

#[test]
fn a_full_store_refuses_a_transaction_that_adds_and_runs_one_that_removes() {
    let cluster = capped(raft(), 1, &["--max-store", "1MiB"]);
    let [mut early, mut late] = [(); 2].map(|()| Wire::new(cluster.endpoint(1).tls()));
    assert_eq!(early.ask("MULTI; DEL filler:0; INCR n"), "+OK; +QUEUED; +QUEUED");
    assert_eq!(fill(&cluster.endpoint(1), MIB / 4), 4);
    assert!(early.ask("EXEC").starts_with("-EXECABORT Transaction discarded because of: OOM "));
    let replies = late.ask("MULTI; DEL filler:0; APPEND k v; EXEC");
    assert!(replies.starts_with("+OK; +QUEUED; -OOM ") && replies.contains("; -EXECABORT"));
    assert_eq!(late.ask("MULTI; DEL filler:0; DBSIZE; EXEC"), "+OK; +QUEUED; +QUEUED; *2 [:1, :3]");
}

#[test]
fn the_store_stops_at_what_a_majority_can_hold() {
    let mut cluster = Cluster::initialised();
    for (seat, size) in [(1, "1GiB"), (2, "4MiB"), (3, "1MiB")] {
        launch_capped(&mut cluster, seat, "", &["--max-store", size]);
    }
    cluster.start();
    let (value, mut large) = (vec![0u8; MIB], cluster.endpoint(1).connect());
    (0..2).for_each(|number| large.set(number, &value).unwrap());
    let mut small = cluster.endpoint(3).connect();
    wait_for("the small seat to take a write", || small.set::<_, _, ()>("small", 1).ok());
    (2..4).for_each(|number| large.set(number, &value).unwrap());
    wait_until("the large seat to refuse one", || {
        large.set::<_, _, ()>("small", 1).is_err_and(|error| error.code() == Some("OOM"))
    });
}

#[test]
fn by_default_the_store_stops_at_a_third_of_the_memory() {
    let mut cluster = capped(raft(), 1, &[]);
    // The last write may have taken effect without a reply.
    assert!(fill(&cluster.endpoint(1), 4 * MIB).abs_diff(CAP_MIB / 3 / 4) <= 1);
    assert_eq!(Wire::new(cluster.endpoint(1).tls()).ask("FLUSHDB"), "+OK");
    assert_longest_value_is_served(&cluster);
    cluster.wait_until_active();
}

#[test]
fn clients_that_never_read_give_way_to_one_that_does() {
    let mut cluster = capped(raft(), 1, &[]);
    let mut bystander = cluster.endpoint(1).connect();
    let () = bystander.set("large", vec![0u8; MIB]).unwrap();
    // Each would be left with 64 MiB of replies.
    let mut crowd: Vec<_> = (0..20).map(|_| cluster.endpoint(1).tls()).collect();
    for stream in &mut crowd {
        stream.write_all(&b"GET large\r\n".repeat(1000)).unwrap();
    }
    wait_until("some to give way", || {
        assert_served(&mut bystander);
        count(&cluster, "/counters/shed_connections") > 0
    });
    assert_longest_value_is_served(&cluster);
    cluster.wait_until_active();
}

#[test]
fn unfinished_commands_give_way_and_are_told_why() {
    let mut cluster = capped(raft(), 1, &[]);
    let mut bystander = cluster.endpoint(1).connect();
    let command = encode(&[&b"SET"[..], b"unfinished", &vec![0; 16 * MIB]]);
    let mut crowd: Vec<_> = (0..64).map(|_| cluster.endpoint(1).tls()).collect();
    for stream in &mut crowd {
        // One that has given way may have lost its socket by now.
        let _ = stream.write_all(&command[..15 * MIB]);
        assert_served(&mut bystander);
    }
    assert_longest_value_is_served(&cluster);
    let mut told = crowd.iter_mut().take(40).map(read_until_closed);
    assert!(told.any(|told| told.starts_with("-TRYAGAIN this seat is out of memory")));
    assert!(!bystander.exists::<_, bool>("unfinished").unwrap());
    cluster.wait_until_active();
}

#[test]
fn many_large_replies_at_once_take_turns() {
    let cluster = capped(raft(), 1, &[]);
    let () = cluster.endpoint(1).connect().set("large", vec![0u8; 16 * MIB]).unwrap();
    let mut crowd: Vec<_> = (0..64).map(|_| cluster.endpoint(1).tls()).collect();
    crowd.iter_mut().for_each(|stream| stream.write_all(b"GET large\r\n").unwrap());
    let read =
        |stream| std::io::copy(&mut Read::take(stream, 16 * MIB as u64), &mut std::io::sink());
    let served = thread::scope(|scope| {
        let readers: Vec<_> = crowd.iter_mut().map(|it| scope.spawn(move || read(it))).collect();
        let lengths = readers.into_iter().map(|reader| reader.join().unwrap());
        lengths.filter(|length| matches!(length, Ok(length) if *length == 16 * MIB as u64)).count()
    });
    // Eight fit at once. On a slow machine the last may run out of time.
    assert!(served > 8, "{served}");
    assert_served(&mut cluster.endpoint(1).connect());
}

#[test]
fn a_pipeline_too_long_to_send_before_reading_is_refused_and_does_not_hang() {
    let cluster = capped(raft(), 1, &[]);
    let key = "k".repeat(1000);
    let () = cluster.endpoint(1).connect().set(&key, vec![b'v'; MIB]).unwrap();
    let mut stream = cluster.endpoint(1).tls();
    stream.write_all(&encode(&["GET", &key]).repeat(50_000)).unwrap();
    let replies = read_until_closed(&mut stream);
    let (served, refused) = replies.split_at(replies.find('-').unwrap());
    assert!(served.len() >= 64 * MIB && served.ends_with("v\r\n"));
    assert!(refused.lines().all(|line| line.starts_with("-TRYAGAIN too many replies are unread")));
}

#[test]
fn a_key_command_or_transaction_that_is_too_long_is_refused() {
    let cluster = capped(raft(), 1, &[]);
    let mut connection = cluster.endpoint(1).connect();
    let refusal = |outcome: RedisResult<()>| outcome.unwrap_err().to_string();
    let () = connection.set("k".repeat(64 << 10), vec![0u8; 16 * MIB]).unwrap();
    assert!(refusal(connection.set("k".repeat((64 << 10) + 1), 1)).contains("at most 65536 bytes"));

    // Its length is enough: none of it has to be sent.
    let mut stream = cluster.endpoint(1).tls();
    stream.write_all(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2000000000\r\n").unwrap();
    assert!(read_until_closed(&mut stream).contains("a command may have at most 17825792 bytes"));

    let mut wire = Wire::new(cluster.endpoint(1).tls());
    wire.ask("MULTI");
    let replies = [(); 2].map(|()| {
        wire.send(&encode(&[&b"SET"[..], b"k", &vec![0; 9 * MIB]]));
        format!("{:?}", wire.receive())
    });
    assert!(replies[0] == "+QUEUED" && replies[1].contains("a transaction may have at most"));
    assert!(wire.ask("EXEC").starts_with("-EXECABORT"));
}

#[test]
fn a_size_without_its_unit_is_refused() {
    let cluster = Cluster::initialised();
    for option in ["--memory=8", "--max-store=lots"] {
        run(cluster.node_command(1).arg(option)).fails_with("at least 1MiB with its unit");
    }
}

#[test]
fn a_trickled_command_is_served_and_holds_nobody_up() {
    let cluster = capped(raft(), 1, &[]);
    let (mut bystander, mut wire) =
        (cluster.endpoint(1).connect(), Wire::new(cluster.endpoint(1).tls()));
    for byte in encode(&["SET", "slow", "but sure"]) {
        wire.send(&[byte]);
        assert_served(&mut bystander);
    }
    assert_eq!(format!("{:?}", wire.receive()), "+OK");
}

#[test]
fn strangers_who_take_every_socket_make_way_for_a_client() {
    let mut cluster = Cluster::plan(raft(), 1);
    cluster.init();
    launch_capped(&mut cluster, 1, "ulimit -n 300 &&", &[]);
    cluster.start();
    let mut crowd: Vec<_> = (0..300).map(|_| Endpoint::tcp(cluster.client_port(1))).collect();
    assert_served(&mut cluster.endpoint(1).connect());
    assert_eq!(read_until_closed(&mut crowd[0]), "");
}

#[test]
fn one_connection_too_many_is_told_so_and_one_handshake_too_many_displaces_the_oldest() {
    let cluster = Cluster::plan(raft(), 1);
    cluster.init();
    let limits = Limits { connections: 2, handshakes: 3, ..Limits::default() };
    let disk = DataDirectory::try_lock(&cluster.data(1)).unwrap().unwrap();
    let _node = ThreadNode::launch(&cluster, 1, disk, limits);
    run(&mut cluster.command("start")).succeeds();

    let mut strangers = [(); 3].map(|()| Endpoint::tcp(cluster.client_port(1)));
    let [mut first, second] = [(); 2].map(|()| cluster.endpoint(1).connect());
    assert_eq!(count(&cluster, "/counters/shed_connections"), 1);
    assert_eq!(read_until_closed(&mut strangers[0]), "");
    let told = read_until_closed(&mut cluster.endpoint(1).tls());
    assert_eq!(told, "-ERR max number of clients reached\r\n");
    assert_served(&mut first);
    drop(second);
    wait_for("room", || cluster.endpoint(1).try_connect().ok()?.get::<_, ()>("k").ok());
}

#[test]
fn commands_that_find_no_room_are_refused_in_time_and_hold_up_no_small_one() {
    let mut cluster = capped(raft(), 3, &[]);
    [2, 3].into_iter().for_each(|seat| cluster.kill(seat));
    // Without a quorum each stays under way, and four use up the room for large ones.
    let command = encode(&[&b"SET"[..], b"k", &vec![0; 16 * MIB]]);
    let mut crowd = [(); 6].map(|()| cluster.endpoint(1).tls());
    // The last are still on their way when the room runs out.
    let (most, rest) = command.split_at(15 * MIB);
    crowd.iter_mut().for_each(|stream| stream.write_all(most).unwrap());
    crowd.iter_mut().for_each(|stream| stream.write_all(rest).unwrap());
    assert_eq!(Wire::new(cluster.endpoint(1).tls()).ask("PING"), "+PONG");
    let told = crowd.each_mut().map(read_until_closed);
    let is_refusal = |it: &String| it.starts_with("-TRYAGAIN") || it.starts_with("-UNKNOWN");
    assert!(told.iter().all(is_refusal), "{told:?}");
    assert!(told.iter().any(|it| it.contains("too many commands under way")), "{told:?}");
}
