//! Writers that remember what was acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use recipe_core::ProtocolKind;
use redis::Connection;

use super::{Endpoint, wait_until};

/// Each batch pipelines this many pairs of a SET and a raise of a counter.
const BATCH: u64 = 8;

/// One writer for each endpoint, which reconnects for as long as the load runs.
pub struct Load {
    writers: Vec<Writer>,
    stop: Arc<AtomicBool>,
}

struct Writer {
    port: u16,
    batches: Arc<AtomicU64>,
    thread: JoinHandle<Ledger>,
}

/// What the writers were told.
#[derive(Default)]
pub struct Ledger {
    counters: Vec<Counter>,
    /// When each batch was acknowledged.
    times: Vec<Instant>,
}

/// The work of one connection. Its n-th pair sets `{name}:{n}` and raises `name` to n.
struct Counter {
    name: String,
    /// Registers have no INCR, and keep no order between keys.
    is_register: bool,
    acknowledged: u64,
    /// How many more pairs were sent, with an unknown outcome.
    in_doubt: u64,
}

impl Load {
    pub fn start(protocol: ProtocolKind, endpoints: Vec<Endpoint>) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let spawn = |endpoint: Endpoint| {
            let batches = Arc::new(AtomicU64::new(0));
            let (stop, progress) = (Arc::clone(&stop), Arc::clone(&batches));
            Writer {
                port: endpoint.port,
                batches,
                thread: thread::spawn(move || write(protocol, &endpoint, &stop, &progress)),
            }
        };
        let writers = endpoints.into_iter().map(spawn).collect();
        Load { writers, stop }
    }

    /// Waits for a good many more writes to be acknowledged at each of these ports.
    #[track_caller]
    pub fn wait_for_progress(&self, ports: impl IntoIterator<Item = u16>) {
        for port in ports {
            let writer = self.writers.iter().find(|writer| writer.port == port).unwrap();
            let goal = writer.batches.load(Relaxed) + 20;
            wait_until(&format!("writes at port {port}"), || {
                assert!(!writer.thread.is_finished(), "the writer found a fault");
                writer.batches.load(Relaxed) >= goal
            });
        }
    }

    /// Waits for a good many more writes to be acknowledged at every port.
    #[track_caller]
    pub fn wait_for_all(&self) {
        self.wait_for_progress(self.writers.iter().map(|writer| writer.port));
    }

    pub fn finish(mut self) -> Ledger {
        self.stop.store(true, Relaxed);
        let mut all = Ledger::default();
        for writer in self.writers.drain(..) {
            let ledger = writer.thread.join().unwrap();
            all.counters.extend(ledger.counters);
            all.times.extend(ledger.times);
        }
        all.times.sort();
        all
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

fn write(
    protocol: ProtocolKind,
    endpoint: &Endpoint,
    stop: &AtomicBool,
    batches: &AtomicU64,
) -> Ledger {
    static COUNTERS: AtomicU64 = AtomicU64::new(0);
    let mut ledger = Ledger::default();
    while !stop.load(Relaxed) {
        if let Ok(mut connection) = endpoint.try_connect() {
            let mut counter = Counter {
                name: format!("counter-{}", COUNTERS.fetch_add(1, Relaxed)),
                is_register: protocol.registers(),
                acknowledged: 0,
                in_doubt: 0,
            };
            while !stop.load(Relaxed) && counter.advance(&mut connection) {
                ledger.times.push(Instant::now());
                batches.fetch_add(1, Relaxed);
            }
            ledger.counters.push(counter);
        }
        thread::sleep(Duration::from_millis(10));
    }
    ledger
}

impl Counter {
    /// Sends one batch, and returns whether all of it was acknowledged.
    fn advance(&mut self, connection: &mut Connection) -> bool {
        let numbers: Vec<u64> = (1..=BATCH).map(|n| self.acknowledged + n).collect();
        let mut batch = redis::pipe();
        for number in &numbers {
            batch.set(format!("{}:{number}", self.name), number).ignore();
            if self.is_register {
                batch.set(&self.name, number).ignore().get(&self.name);
            } else {
                batch.cmd("INCR").arg(&self.name);
            }
        }
        match batch.query::<Vec<u64>>(connection) {
            Ok(counts) => {
                assert_eq!(counts, numbers, "a raise was lost, repeated or out of order");
                self.acknowledged += BATCH;
            }
            Err(_) => self.in_doubt = BATCH,
        }
        self.in_doubt == 0
    }
}

impl Ledger {
    /// Asserts that every acknowledged write is there, and that none took effect twice.
    pub fn check(&self, endpoint: &Endpoint) {
        assert!(!self.times.is_empty(), "nothing was written");
        for Counter { name, is_register, acknowledged, in_doubt } in &self.counters {
            let (count,): (Option<u64>,) = endpoint.read(redis::pipe().get(name));
            let (count, allowed) = (count.unwrap_or(0), *acknowledged..=acknowledged + in_doubt);
            assert!(allowed.contains(&count), "{name} is {count}, outside {allowed:?}");

            // In a total order, each INCR that counted proves the SET before it.
            let proven = if *is_register { *acknowledged } else { count };
            let numbers: Vec<u64> = (1..=proven).collect();
            for numbers in numbers.chunks(1000) {
                let mut reads = redis::pipe();
                for number in numbers {
                    reads.get(format!("{name}:{number}"));
                }
                let values: Vec<Option<u64>> = endpoint.read(&reads);
                for (value, &number) in values.into_iter().zip(numbers) {
                    assert_eq!(value, Some(number), "{name}:{number} was lost");
                }
            }
        }
    }

    /// The longest time for which no writer got an acknowledgement.
    pub fn longest_pause(&self) -> Duration {
        self.times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
    }
}
