//! Redis commands, from a real client.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::thread;

use recipe_core::ProtocolKind;
use redis::{Commands, Value};

use crate::harness::wire::Wire;
use crate::harness::{Cluster, SEATS, read_until_closed};

for_each_protocol!(
    every_command_works_pipelined_at_every_replica,
    clusters_of_one_and_of_five_serve,
    a_write_at_one_replica_is_read_at_once_at_the_others,
    a_refused_command_leaves_the_connection_usable,
    a_value_larger_than_any_frame_or_read_arrives_whole,
    a_long_pipeline_keeps_its_order_on_one_key,
    what_was_sent_before_a_half_close_is_answered,
    a_client_that_reads_late_delays_nobody_and_loses_nothing,
    what_clients_send_on_connecting_is_answered_in_its_turn,
    // Registers have no INCR.
    a_long_pipeline_of_increments_keeps_its_order [raft, chain, allconcur],
    many_connections_count_exactly [raft, chain, allconcur],
);

fn bulk(text: &str) -> Value {
    Value::BulkString(text.into())
}

fn every_command_works_at_every_seat(cluster: &Cluster) {
    for (turns, endpoint) in (1..).zip(cluster.endpoints()) {
        let mut script = vec![
            ("PING", Value::SimpleString("PONG".into())),
            ("GET key", Value::Nil),
            ("SET key one", Value::Okay),
            ("GET key", bulk("one")),
            ("EXISTS key", Value::Int(1)),
            ("STRLEN key", Value::Int(3)),
            ("TYPE key", Value::SimpleString("string".into())),
            ("UNLINK key", Value::Int(1)),
            ("STRLEN key", Value::Int(0)),
            ("DEL key", Value::Int(0)),
            ("EXISTS key", Value::Int(0)),
        ];
        let in_total_order = [
            ("SET key 41", Value::Okay),
            ("INCR key", Value::Int(42)),
            ("GET key", bulk("42")),
            ("EXISTS key other", Value::Int(1)),
            ("DEL key other", Value::Int(1)),
            ("EXISTS key", Value::Int(0)),
            ("INCR turns", Value::Int(turns)),
        ];
        if !cluster.protocol.registers() {
            script.extend(in_total_order);
        }
        let mut pipeline = redis::pipe();
        for (line, _) in &script {
            let words: Vec<_> = line.split(' ').collect();
            pipeline.cmd(words[0]).arg(&words[1..]);
        }
        let replies: Vec<Value> = pipeline.query(&mut endpoint.connect()).unwrap();
        assert_eq!(replies, script.into_iter().map(|(_, reply)| reply).collect::<Vec<_>>());
    }
}

fn every_command_works_pipelined_at_every_replica(protocol: ProtocolKind) {
    every_command_works_at_every_seat(&Cluster::serving_with(protocol));
}

fn clusters_of_one_and_of_five_serve(protocol: ProtocolKind) {
    for seats in [1, 5] {
        let mut cluster = Cluster::plan(protocol, seats);
        cluster.init();
        cluster.launch_all();
        cluster.start();
        every_command_works_at_every_seat(&cluster);
    }
}

fn a_write_at_one_replica_is_read_at_once_at_the_others(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut connections = SEATS.map(|seat| cluster.endpoint(seat).connect());
    for round in 0..90 {
        let () = connections[round % 3].set("round", round).unwrap();
        for connection in &mut connections {
            assert_eq!(connection.get::<_, usize>("round").unwrap(), round);
        }
    }
}

fn a_refused_command_leaves_the_connection_usable(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut connection = cluster.endpoint(2).connect();
    let () = connection.set("word", "text").unwrap();
    for (name, arguments) in [("INCR", &["word"][..]), ("GET", &[]), ("NOSUCH", &["word"])] {
        let error = redis::cmd(name).arg(arguments).exec(&mut connection).unwrap_err();
        assert_eq!(error.code(), Some("ERR"), "{error}");
    }
    assert_eq!(connection.get::<_, String>("word").unwrap(), "text");
}

fn a_value_larger_than_any_frame_or_read_arrives_whole(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let value: Vec<u8> = (0..1_000_000_u32).map(|n| (n % 251) as u8).collect();
    let () = cluster.endpoint(2).connect().set(b"\0\r\n", &value).unwrap();
    for endpoint in cluster.endpoints() {
        assert!(endpoint.connect().get::<_, Vec<u8>>(b"\0\r\n").unwrap() == value);
    }
}

fn a_long_pipeline_keeps_its_order_on_one_key(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut pipeline = redis::pipe();
    for number in 1..=20_000 {
        pipeline.set("n", number).ignore().get("n");
    }
    let replies: Vec<u64> = pipeline.query(&mut cluster.endpoint(3).connect()).unwrap();
    assert!(replies.into_iter().eq(1..=20_000));
}

fn a_long_pipeline_of_increments_keeps_its_order(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut pipeline = redis::pipe();
    for _ in 0..20_000 {
        pipeline.cmd("INCR").arg("n").get("n");
    }
    let replies: Vec<u64> = pipeline.query(&mut cluster.endpoint(3).connect()).unwrap();
    assert!(replies.into_iter().eq((1..=20_000).flat_map(|n| [n, n])));
}

fn many_connections_count_exactly(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let endpoints = cluster.endpoints();
    thread::scope(|scope| {
        for endpoint in endpoints.iter().cycle().take(30) {
            scope.spawn(|| {
                let mut connection = endpoint.connect();
                for _ in 0..20 {
                    redis::cmd("INCR").arg("n").exec(&mut connection).unwrap();
                }
            });
        }
    });
    assert_eq!(cluster.get("n"), "600");
}

fn what_was_sent_before_a_half_close_is_answered(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut stream = cluster.endpoint(2).tls();
    stream.write_all(&redis::pipe().set("a", "b").get("a").get_packed_pipeline()).unwrap();
    stream.flush().unwrap();
    stream.sock.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_until_closed(&mut stream), "+OK\r\n$1\r\nb\r\n");
}

fn a_client_that_reads_late_delays_nobody_and_loses_nothing(protocol: ProtocolKind) {
    const READS: usize = 400;
    let cluster = Cluster::serving_with(protocol);
    let value = "v".repeat(100_000);
    let mut other = cluster.endpoint(1).connect();
    let () = other.set("large", &value).unwrap();

    let mut late = cluster.endpoint(1).tls();
    late.write_all(&redis::cmd("GET").arg("large").get_packed_command().repeat(READS)).unwrap();
    late.flush().unwrap();
    for round in 0..50 {
        let () = other.set("round", round).unwrap();
    }

    let expected = format!("${}\r\n{value}\r\n", value.len()).into_bytes();
    let mut reply = vec![0; expected.len()];
    for _ in 0..READS {
        late.read_exact(&mut reply).unwrap();
        assert!(reply == expected);
    }
}

fn what_clients_send_on_connecting_is_answered_in_its_turn(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let mut wire = Wire::new(cluster.endpoint(2).tls());
    assert_eq!(
        wire.ask("CLIENT SETNAME me; SET k 'a b'; SELECT 0; GET k; ECHO e; CLIENT GETNAME"),
        "+OK; +OK; +OK; $a b; $e; $me"
    );
    let replies = wire.ask("GET none; HELLO 3; GET none; HELLO 2; GET none");
    let starts: Vec<_> = replies.split("; ").filter_map(|it| it.split(' ').next()).collect();
    assert_eq!(starts, ["$-1", "%7", "_", "*14", "$-1"]);
    assert_eq!(wire.ask("INFO persistence"), r"$# Persistence\r\nloading:0\r\n");
    assert_eq!(
        wire.ask("COMMAND INFO mset none"),
        "*2 [*10 [$mset, :-3, *1 [+write], :1, :-1, :2, *0, *0, *0, *0], $-1]"
    );
    assert!(wire.ask("COMMAND").starts_with(&wire.ask("COMMAND COUNT").replace(':', "*")));

    let mut stream = cluster.endpoint(2).tls();
    stream.write_all(b"SET k last\r\n\r\nQUIT\r\nSET k never\r\n").unwrap();
    assert_eq!(read_until_closed(&mut stream), "+OK\r\n+OK\r\n");
    assert_eq!(wire.ask("GET k"), "$last");
}

#[test]
fn a_select_is_refused_in_valkeys_words() {
    let cluster = Cluster::serving();
    assert_eq!(
        Wire::new(cluster.endpoint(1).tls()).ask("SELECT 1; SELECT x; SELECT 0"),
        "-ERR DB index is out of range; -ERR value is not an integer or out of range; +OK"
    );
}
