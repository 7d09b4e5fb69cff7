//! One client asks for a great deal, and the others do not suffer for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use recipe_core::ProtocolKind;
use redis::Commands;

use super::LARGEST_VALUE_BYTES;
use super::bystander::Bystander;
use super::relay::Shape;
use super::site::{Conditions, Site};
use crate::harness::wire::{Wire, encode};
use crate::harness::{Cluster, SEATS, wait_until};
use crate::protocols::{abd, raft};

/// The round trip lengthens the seats' timeouts to about a second. A seat that is held up for longer
/// is still noticed, but not one that only shares its cores with other tests.
const TOLERANT: Conditions = Conditions {
    links: Shape { round_trip: Duration::from_millis(300), megabits_per_second: None },
    sync_time: Duration::ZERO,
};

for_each_protocol!(a_pipeline_that_reads_a_large_value_in_flight_holds_nobody_up[raft, chain, allconcur]);

fn a_pipeline_that_reads_a_large_value_in_flight_holds_nobody_up(protocol: ProtocolKind) {
    let site = Site::serving(protocol, TOLERANT);
    let (before, seat) = (site.upheavals(), site.by_rank()[0]);
    let [mut writer, mut reader] = [(); 2].map(|()| Wire::new(site.cluster.endpoint(seat).tls()));
    assert_eq!(reader.ask("PING"), "+PONG");
    let wait_for_writes = |count: u64| {
        wait_until("the seat to take it", || {
            site.status(seat)["counters"]["writes"].as_u64() >= Some(count)
        });
    };

    // The seat takes the pipeline while the key is absent, and so expects short replies.
    let value = vec![b'x'; LARGEST_VALUE_BYTES];
    site.set_sync_times(Duration::from_millis(400));
    writer.send(&encode(&[b"SET", &b"k"[..], &value]));
    wait_for_writes(1);
    reader.send(&b"SET k v NX GET\r\n".repeat(1000));
    wait_for_writes(2);
    site.set_sync_times(Duration::ZERO);

    let bystanders = site.cluster.endpoints().iter().map(Bystander::at).collect::<Vec<_>>();
    assert_eq!(format!("{:?}", writer.receive()), "+OK");
    // All the replies would come to 16 GiB.
    for number in 0..8 {
        let reply = reader.receive().head;
        let start = reply[..reply.len().min(200)].escape_ascii();
        assert!(reply[1..] == value, "reply {number} starts with {start}");
    }
    drop(reader);
    bystanders.into_iter().for_each(|bystander| _ = bystander.finish());
    assert_eq!(site.upheavals(), before);
}

#[test]
fn a_transaction_or_a_command_of_too_many_words_is_refused() {
    let site = Site::serving(raft(), TOLERANT);
    let (before, endpoint) = (site.upheavals(), site.cluster.endpoint(site.by_rank()[0]));
    let bystander = Bystander::at(&endpoint);
    let transaction = ["MULTI\r\n", &"INCR n\r\n".repeat(1_000_000), "EXEC\r\n"].concat();
    let command = ["*2400001\r\n$4\r\nMGET\r\n", &"$1\r\nn\r\n".repeat(2_400_000)].concat();
    for request in [transaction, command] {
        let mut stream = endpoint.tls();
        // The seat may refuse it and close the connection before all is sent.
        let _ = stream.write_all(request.as_bytes());
        let mut replies = BufReader::new(stream).lines().map(Result::unwrap);
        let refusal = replies.find(|line| line != "+OK" && line != "+QUEUED").unwrap();
        assert!(refusal.starts_with("-ERR") && refusal.contains("262144"), "{refusal}");
    }
    assert_eq!(endpoint.connect().exists("n"), Ok(false));
    bystander.finish();
    assert_eq!(site.upheavals(), before);
}

#[test]
fn reads_of_a_register_that_has_not_settled_stay_within_memory() {
    let mut cluster = Cluster::initialised_with(abd());
    for seat in SEATS {
        cluster.launch_as(seat, cluster.node_command(seat).args(["--memory", "1GiB"]));
    }
    cluster.start();
    let endpoint = cluster.endpoint(1);
    let mut readers = [(); 24].map(|()| endpoint.tls());
    readers.iter_mut().for_each(|it| _ = it.conn.complete_io(&mut it.sock).unwrap());

    assert_eq!(endpoint.connect().set("k", vec![b'x'; 1 << 20]), Ok(()));
    readers.iter_mut().for_each(|it| it.write_all(&b"GET k\r\n".repeat(100)).unwrap());
    // Each gets the start of a value, or is turned away for lack of memory.
    let first_bytes = readers.each_mut().map(|it| {
        let mut first = [0];
        it.read_exact(&mut first).ok().map(|()| first[0])
    });
    assert!(first_bytes.contains(&Some(b'$')), "{first_bytes:?}");
    for (seat, node) in &cluster.nodes {
        let peak_mib = node.memory_mib("VmHWM");
        assert!(peak_mib < 1024.0, "seat {seat} took {peak_mib} MiB");
    }
}
