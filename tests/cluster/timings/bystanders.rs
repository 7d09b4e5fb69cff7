//! How long other clients wait during the largest requests, and how long a restart replays those.

use std::io::Write;
use std::time::Instant;

use crate::harness::Cluster;
use crate::harness::wire::{Answer, Wire, encode};
use crate::slow::LARGEST_VALUE_BYTES;
use crate::slow::bystander::Bystander;

/// The most words in one command or transaction.
const WORDS: usize = 262_144;
const PIPELINE_DEPTH: usize = 16;

/// Commands as they are sent.
#[derive(Clone, Default)]
struct Commands {
    bytes: Vec<u8>,
    count: usize,
}

impl Commands {
    fn of<Word: AsRef<[u8]>>(commands: impl IntoIterator<Item = Vec<Word>>) -> Self {
        let encoded: Vec<_> = commands.into_iter().map(|words| encode(&words)).collect();
        Commands { bytes: encoded.concat(), count: encoded.len() }
    }

    fn repeat(&self, times: usize) -> Self {
        Commands { bytes: self.bytes.repeat(times), count: self.count * times }
    }

    fn run(&self, wire: &mut Wire) {
        wire.send(&self.bytes);
        for _ in 0..self.count {
            let Answer { head, .. } = wire.receive();
            assert_ne!(head[0], b'-', "{}", head.escape_ascii());
        }
    }
}

/// Each one's name, what has to be stored first, and its commands.
fn largest_requests() -> Vec<(&'static str, Commands, Commands)> {
    let words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
    let keys = |count| (0..count).map(|number| format!("k{number}"));
    let of_keys = |name, count| words(name).into_iter().chain(keys(count)).collect::<Vec<_>>();
    let transaction = |queued: Vec<_>| [vec![words("MULTI")], queued, vec![words("EXEC")]].concat();
    let mset = |keys: Vec<String>| {
        words("MSET")
            .into_iter()
            .chain(keys.into_iter().flat_map(|key| [key, "1".into()]))
            .collect()
    };
    let (all, pairs): (Vec<_>, _) = (keys(WORDS - 1).collect(), WORDS / 2 - 1);
    let fill = Commands::of(all.chunks(pairs).map(|keys| mset(keys.into())));
    let set = Commands::of([vec!["SET", "k", &"x".repeat(LARGEST_VALUE_BYTES)]]);
    let increments = keys(pairs).map(|key| vec!["INCR".into(), key]).collect();
    let watch = [vec![of_keys("WATCH", WORDS - 4)], transaction(vec![words("INCR n")])].concat();
    let none = Commands::default;
    vec![
        ("PING", none(), Commands::of([words("PING")])),
        ("SET of 16 MiB", none(), set.clone()),
        ("MGET of 64 MiB", set, Commands::of([words("MGET k k k k")])),
        ("MSET", none(), Commands::of([mset(keys(pairs).collect())])),
        ("MGET", fill.clone(), Commands::of([of_keys("MGET", WORDS - 1)])),
        ("DEL", fill.clone(), Commands::of([of_keys("DEL", WORDS - 1)])),
        ("MULTI of INCRs", none(), Commands::of(transaction(increments))),
        ("WATCH", fill, Commands::of(watch)),
    ]
}

#[test]
#[ignore = "a measurement"]
fn the_wait_of_bystanders_and_the_time_to_replay() {
    println!(
        "In ms. A restart is from kill -9 of all seats to a write; PING shows its fixed cost."
    );
    println!("REQUEST          DEPTH  WAIT, SAME SEAT  WAIT, OTHER SEAT     RAN  RESTART");
    for (name, preparation, request) in largest_requests() {
        for depth in [1, PIPELINE_DEPTH] {
            print!("{name:15}  {depth:5}  ");
            std::io::stdout().flush().unwrap();
            measure(&preparation, &request.repeat(depth));
        }
    }
}

fn measure(preparation: &Commands, load: &Commands) {
    let mut cluster = Cluster::serving();
    let seat = cluster.coordinator();
    let mut wire = Wire::new(cluster.endpoint(seat).tls());
    // A restart replays the preparation too, so that counts towards the time that they ran.
    let start = Instant::now();
    preparation.run(&mut wire);
    let bystanders = [seat, seat % 3 + 1].map(|seat| Bystander::at(&cluster.endpoint(seat)));
    load.run(&mut wire);
    let ran = start.elapsed().as_millis();
    let [same, other] = bystanders.map(|bystander| bystander.finish().as_millis());

    let start = Instant::now();
    cluster.power_cycle();
    cluster.set("key", "value");
    println!("{same:15}  {other:16}  {ran:6}  {:7}", start.elapsed().as_millis());
}
