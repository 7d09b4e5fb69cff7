//! The same random commands go to a cluster and to a real Valkey, and the replies must agree.
//!
//! What is left out of the commands or the comparison is listed in `docs/redis.md`.
//! `RECIPE_SEEDS=first..end` runs other sequences.

mod script;

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::process::Command;

use recipe_core::ProtocolKind;

use self::script::{Burst, Script};
use crate::harness::wire::{Answer, Wire};
use crate::harness::{Cluster, PATIENCE, Process, wait_for};
use crate::protocols;

/// Each of these starts some reply, or the sequences have stopped reaching it.
const REACHED: [&str; 12] = [
    "*-1",
    "_",
    "$-1",
    "%7",
    "+QUEUED",
    "*2 [$0, *2",
    "-EXECABORT",
    "-ERR syntax error",
    "-ERR unknown command",
    "-ERR wrong number",
    "-ERR increment or decrement would overflow",
    "-ERR value is not a valid float",
];

/// Removes what may differ: the order of scanned keys, and who says hello.
fn normalise(answer: &mut Answer, has_scanned: bool) {
    match &mut answer.parts[..] {
        [cursor, keys] if has_scanned && cursor.head == b"$0" => keys.parts.sort(),
        parts if parts.first().is_some_and(|first| first.head == b"$server") => {
            for pair in parts.chunks_mut(2) {
                if [&b"$server"[..], b"$version", b"$id", b"$modules"].contains(&&*pair[0].head) {
                    pair[1] = pair[0].clone();
                }
            }
        }
        _ => {}
    }
    answer.parts.iter_mut().for_each(|part| normalise(part, has_scanned));
}

fn compare(protocol: ProtocolKind, usual_seeds: Range<u64>) {
    let seeds = std::env::var("RECIPE_SEEDS").ok().map(|seeds| {
        let (first, end) = seeds.split_once("..").expect("RECIPE_SEEDS is first..end");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let cluster = Cluster::serving_with(protocol);
    let socket = cluster.scratch().join("valkey");
    let mut valkey = Command::new("valkey-server");
    valkey.args(["--port", "0", "--save", "", "--databases", "1", "--unixsocket"]).arg(&socket);
    let _valkey = Process::spawn(valkey.current_dir(cluster.scratch()));
    // Two connections to each, and ours to different seats.
    let mut wires = [1, 2].map(|seat| {
        let theirs = wait_for("Valkey to listen", || UnixStream::connect(&socket).ok());
        theirs.set_read_timeout(Some(PATIENCE)).unwrap();
        [Wire::new(cluster.endpoint(seat).tls()), Wire::new(theirs)]
    });

    let mut unreached = BTreeSet::from(REACHED);
    for seed in seeds.clone().unwrap_or(usual_seeds) {
        let (script, mut transcript) = (Script::draw(seed), String::new());
        for Burst { connection, commands } in &script.bursts {
            let wires = &mut wires[*connection];
            wires.iter_mut().for_each(|wire| wire.send(&commands.concat()));
            for command in commands {
                let [ours, theirs] = wires.each_mut().map(|wire| {
                    let mut answer = wire.receive();
                    normalise(&mut answer, script.has_scanned);
                    answer
                });
                let shown = format!("{theirs:?}");
                transcript += &format!("{connection}: {} -> {shown}\n", command.escape_ascii());
                assert_eq!(ours, theirs, "seed {seed}, where Valkey said:\n{transcript}");
                unreached.retain(|start| !shown.starts_with(start));
            }
        }
    }
    assert!(seeds.is_some() || unreached.is_empty(), "no reply was like {unreached:?}");
}

#[test]
#[ignore = "needs valkey-server"]
fn raft() {
    compare(protocols::raft(), 0..2000);
}

#[test]
#[ignore = "needs valkey-server"]
fn chain() {
    compare(protocols::chain(), 2000..2500);
}

#[test]
#[ignore = "needs valkey-server"]
fn allconcur() {
    compare(protocols::allconcur(), 2500..3000);
}
