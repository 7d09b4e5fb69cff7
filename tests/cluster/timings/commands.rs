//! Each kind of command through RESP and through `recipe-client`, beside Valkey.

use std::fs;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use recipe_bench::Target;
use recipe_bench::peers::Peer;
use recipe_client::{Client, Connection, Credentials, Frame, Pipeline, Reply};

use crate::harness::Cluster;
use crate::rust_client::options;

const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(500);
const KEYS: usize = 2048;
const SCANNED_KEYS: usize = 2_000_000;
const TRANSACTION: &str = "WATCH, GET; MULTI, SET, EXEC";

/// `K` stands for the next key, `N` for the next counter and `V` for a value. `; ` divides commands
/// that take turns.
const KINDS: [&str; 13] = [
    "GET K",
    "SET K V",
    "SET K V XX GET",
    "SET K V IFEQ V",
    "MGET K K K K K K K K",
    "MSET K V K V K V K V K V K V K V K V",
    "INCR N",
    "APPEND K x",
    "SET N V; DEL N",
    "EXISTS K",
    "STRLEN K",
    "SCAN 0 COUNT 100",
    TRANSACTION,
];

type Words = Vec<Vec<u8>>;

struct Workload {
    kind: &'static str,
    value: Vec<u8>,
    commands: Vec<Words>,
    /// How many connections or tasks there are, and how many commands each sends at once.
    lanes: usize,
    depth: usize,
}

impl Workload {
    fn new(kind: &'static str, value_bytes: usize) -> Self {
        let (value, mut keys) = (vec![b'v'; value_bytes], (0..KEYS).cycle());
        let commands = (0..KEYS).flat_map(|turn| kind.split("; ").map(move |line| (turn, line)));
        let commands = commands.map(|(turn, line)| {
            let word = |word| match word {
                "K" => format!("key:{}", keys.next().unwrap()).into(),
                "N" => format!("counter:{turn}").into(),
                "V" => value.clone(),
                word => word.into(),
            };
            line.split(' ').map(word).collect()
        });
        let (lanes, depth) = match kind {
            TRANSACTION => (32, 1),
            _ => (4, if value_bytes < 1024 { 256 } else { 8 }),
        };
        Workload { kind, commands: commands.collect(), value, lanes, depth }
    }

    fn batches(&self, lane: usize) -> impl Iterator<Item = &[Words]> {
        self.commands.chunks(self.depth).skip(lane).step_by(self.lanes).cycle()
    }
}

/// Sends a pipeline, and checks that no reply is an error or an aborted transaction.
async fn exchange<W: AsRef<[u8]>>(connection: &mut Connection, commands: &[impl AsRef<[W]>]) {
    let mut words = Vec::new();
    for command in commands {
        words.clear();
        words.extend(command.as_ref().iter().map(AsRef::as_ref));
        connection.queue(&words);
    }
    while connection.awaits_replies() {
        connection.exchange().await.unwrap();
        while let Some(frame) = connection.next_frame().unwrap() {
            assert!(!matches!(frame, Frame::Error(_) | Frame::Nil), "{frame:?}");
        }
    }
}

async fn open(target: &Target) -> Connection {
    Connection::open(&target.addresses[0], target.credentials.as_ref()).await.unwrap()
}

/// Leaves `count` keys with this value, and no others.
async fn preload(target: &Target, count: usize, value: &[u8]) {
    let mut connection = open(target).await;
    exchange(&mut connection, &[["FLUSHALL"]]).await;
    for first in (0..count).step_by(KEYS) {
        let set = |key| [b"SET".to_vec(), format!("key:{key}").into(), value.into()];
        let sets: Vec<_> = (first..count.min(first + KEYS)).map(set).collect();
        exchange(&mut connection, &sets).await;
    }
}

enum Way {
    Resp(Box<Connection>),
    /// A future for each command.
    Calls(Client),
    Pipeline(Client),
}

type Wrap = fn(Client) -> Way;

fn pipeline_of(commands: &[Words]) -> Pipeline {
    let mut pipeline = Pipeline::new();
    for words in commands {
        match &words[0][..] {
            b"GET" => pipeline.get(&words[1]),
            b"MGET" => pipeline.mget(&words[1..]),
            b"EXISTS" => pipeline.exists(&words[1..]),
            b"STRLEN" => pipeline.strlen(&words[1]),
            _ => pipeline.call(words),
        };
    }
    pipeline
}

impl Way {
    async fn send(&mut self, commands: &[Words]) {
        match self {
            Way::Resp(connection) => exchange(connection, commands).await,
            Way::Pipeline(client) => {
                let replies = client.run(pipeline_of(commands)).await.unwrap();
                assert!(!replies.iter().any(|reply| matches!(reply, Reply::Error(_) | Reply::Nil)));
            }
            Way::Calls(client) => {
                let replies = join_all(commands.iter().map(|words| client.call(words))).await;
                replies.into_iter().for_each(|reply| assert_ne!(reply.unwrap(), Reply::Nil));
            }
        }
    }

    async fn transact(&mut self, key: &[u8], value: &[u8]) {
        match self {
            Way::Resp(connection) => {
                exchange(connection, &[[b"WATCH", key], [b"GET", key]]).await;
                exchange::<&[u8]>(
                    connection,
                    &[&[&b"MULTI"[..]][..], &[b"SET", key, value], &[b"EXEC"]],
                )
                .await;
            }
            Way::Calls(client) | Way::Pipeline(client) => {
                let (watch, old) = tokio::join!(biased; client.watch([key]), client.get(key));
                let mut commands = Pipeline::new();
                commands.set(key, value);
                assert!(
                    old.unwrap().is_some()
                        && watch.unwrap().exec(commands).await.unwrap().is_some()
                );
            }
        }
    }
}

/// Runs one round, through `client` if there is one. Returns its operations and its seconds.
async fn round(
    target: &Target,
    client: Option<(&Client, Wrap)>,
    workload: &Workload,
) -> (f64, f64) {
    let ways = join_all((0..workload.lanes).map(async |_| match client {
        Some((client, wrap)) => wrap(client.clone()),
        None => Way::Resp(open(target).await.into()),
    }));
    let (ways, start) = (ways.await.into_iter().enumerate(), Instant::now());
    let counts = join_all(ways.map(async |(lane, mut way)| {
        let (mut count, key) = (0, format!("key:{lane}"));
        for batch in workload.batches(lane).take_while(|_| start.elapsed() < ROUND) {
            match workload.kind {
                TRANSACTION => way.transact(key.as_bytes(), &workload.value).await,
                _ => way.send(batch).await,
            }
            count += batch.len();
        }
        count
    }));
    (counts.await.into_iter().sum::<usize>() as f64, start.elapsed().as_secs_f64())
}

/// The processor time that the replicas' living threads have used.
pub fn time_on_cpu(cluster: &Cluster) -> Duration {
    let tasks = |id| fs::read_dir(format!("/proc/{id}/task")).unwrap();
    let times = cluster.nodes.values().flat_map(|node| tasks(node.id())).map(|thread| {
        let stat = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap_or_default();
        Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap_or(0))
    });
    times.sum()
}

/// The median, the 99th percentile and the longest of single GETs' latencies, for as long as `goes_on`.
async fn latencies(target: &Target, goes_on: impl Fn() -> bool) -> String {
    let (mut connection, mut times) = (open(target).await, Vec::new());
    while times.is_empty() || goes_on() {
        let start = Instant::now();
        exchange(&mut connection, &[["GET", "key:0"]]).await;
        times.push(start.elapsed());
    }
    times.sort();
    [50, 99, 100]
        .map(|percent| format!("{:.2?}", times[(times.len() - 1) * percent / 100]))
        .join(" / ")
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Returns how many keys there were, and how long that took.
async fn scan_all(target: &Target) -> (usize, Duration) {
    let (mut connection, mut cursor, mut found) = (open(target).await, b"0".to_vec(), 0);
    let start = Instant::now();
    while found == 0 || cursor != b"0" {
        let reply = connection.call(&[b"SCAN", &cursor, b"COUNT", b"1000"]).await.unwrap();
        let Reply::Array(parts) = reply else { panic!("{reply:?}") };
        let Ok([Reply::Bulk(next), Reply::Array(keys)]) = <[_; 2]>::try_from(parts) else {
            panic!()
        };
        (cursor, found) = (next, found + keys.len());
    }
    (found, start.elapsed())
}

async fn print_scan(name: &str, target: &Target) {
    preload(target, SCANNED_KEYS, b"value").await;
    let (start, scanned) = (Instant::now(), target.clone());
    let before = latencies(target, || start.elapsed() < Duration::from_secs(2)).await;
    let scanner = std::thread::spawn(move || block_on(scan_all(&scanned)));
    let during = latencies(target, || !scanner.is_finished()).await;
    let (found, took) = scanner.join().unwrap();
    assert!(found >= SCANNED_KEYS);
    println!("| {name} | {took:.2?} | {before} | {during} |");
}

#[test]
#[ignore = "a measurement, which needs valkey-server on the PATH"]
fn each_kind_of_command_beside_valkey() {
    let cluster = Cluster::serving();
    let valkey = Peer::Valkey.system().deploy(cluster.scratch()).unwrap();
    let leader = cluster.endpoint(cluster.coordinator());
    let recipe = Target {
        addresses: vec![format!("127.0.0.1:{}", leader.port)],
        credentials: Some(Credentials::load(&leader.credentials).unwrap()),
        ..valkey.target.clone()
    };
    block_on(async {
        let client =
            options(&cluster).first_seat(cluster.coordinator() as u8).connect().await.unwrap();
        let ways = [
            (&valkey.target, None),
            (&recipe, None),
            (&recipe, Some((&client, Way::Pipeline as Wrap))),
            (&recipe, Some((&client, Way::Calls as Wrap))),
        ];
        println!(
            "\n| Command | Value bytes | Valkey, op/s | RESP / Valkey | Pipeline / RESP | Calls / RESP | Replicas' µs, RESP | Replicas' µs, pipeline |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|");
        for (kind, bytes) in KINDS.into_iter().flat_map(|kind| [(kind, 16), (kind, 16 << 10)]) {
            if bytes > 16 && ["INCR", "SCAN", "EXISTS"].iter().any(|name| kind.starts_with(name)) {
                continue;
            }
            let workload = Workload::new(kind, bytes);
            let (mut rates, mut costs): ([Vec<f64>; 4], [Vec<f64>; 4]) = Default::default();
            for (way, (target, client)) in ways.into_iter().enumerate().cycle().take(4 * ROUNDS) {
                if rates[way].is_empty() && client.is_none() || kind.starts_with("APPEND") {
                    preload(target, KEYS, &workload.value).await;
                }
                let before = time_on_cpu(&cluster);
                let (count, seconds) = round(target, client, &workload).await;
                rates[way].push(count / seconds);
                costs[way]
                    .push(time_on_cpu(&cluster).saturating_sub(before).as_secs_f64() * 1e6 / count);
            }
            let median = |mut figures: Vec<f64>| {
                *figures.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
            };
            let ([base, resp, piped, calls], [_, resp_cost, piped_cost, _]) =
                (rates.map(median), costs.map(median));
            let (resp, piped, calls) = (resp / base, piped / resp, calls / resp);
            println!(
                "| {kind} | {bytes} | {base:.0} | {resp:.2} | {piped:.2} | {calls:.2} | {resp_cost:.2} | {piped_cost:.2} |"
            );
        }
        println!(
            "\n| System | SCAN of {SCANNED_KEYS} keys | Another client's GET before: median / p99 / longest | During |"
        );
        println!("|---|--:|--:|--:|");
        print_scan("Valkey", &valkey.target).await;
        print_scan("Recipe", &recipe).await;
    });
}
