//! Stock clients at every seat, which record all that they ask and are told.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use recipe_core::{Entropy, ProtocolKind};
use recipe_sim::{Fate, Observation, Op, Outcome, Transaction};
use redis::{Connection, Value};

use super::keys::Keys;
use super::lists;
use crate::harness::{Endpoint, SEATS, wait_until};

const CLIENTS_PER_SEAT: usize = 2;
/// All clients act at each beat, so that their commands overlap although they mostly sleep.
const BEAT: Duration = Duration::from_millis(80);
const COMMANDS_PER_BEAT: usize = 2;
/// Each seat takes a write of this size at each beat, which fills a journal in about two minutes.
const BALLAST_BYTES: usize = 32 << 10;
const BALLAST_KEYS: usize = 100;
/// How many reads, and how many writes, show that a seat serves.
const PROGRESS: u64 = 3;

pub struct Clients {
    shared: Arc<Shared>,
    endpoints: Vec<Endpoint>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    origin: Instant,
    keys: Mutex<Keys>,
    history: Mutex<Vec<Observation>>,
    transactions: Mutex<Vec<Transaction>>,
    /// The reads and the writes that each seat has completed.
    completed: [[AtomicU64; 2]; SEATS.len()],
    ballast_bytes: AtomicU64,
    should_stop: AtomicBool,
}

impl Clients {
    pub fn start(
        protocol: ProtocolKind,
        endpoints: Vec<Endpoint>,
        origin: Instant,
        dice: &mut Entropy,
    ) -> Self {
        let shared = Arc::new(Shared {
            origin,
            keys: Keys::new(!protocol.registers()).into(),
            history: Mutex::default(),
            transactions: Mutex::default(),
            completed: Default::default(),
            ballast_bytes: 0.into(),
            should_stop: false.into(),
        });
        let mut threads = Vec::new();
        for (index, endpoint) in endpoints.iter().enumerate() {
            // One writes ballast, and where the protocol has transactions the last one runs those.
            for client in 0..=CLIENTS_PER_SEAT + usize::from(!protocol.registers()) {
                let (shared, endpoint, mut dice) = (shared.clone(), endpoint.clone(), dice.fork());
                threads.push(thread::spawn(move || {
                    shared.at_each_beat(&endpoint, |connection, beat| match client {
                        0 => shared.write_ballast(connection, beat),
                        _ if client > CLIENTS_PER_SEAT => {
                            let ran = lists::transact(connection, index, beat, origin, &mut dice);
                            let is_committed = ran.fate != Fate::Unknown;
                            shared.transactions.lock().unwrap().push(ran);
                            is_committed
                        }
                        _ => (0..COMMANDS_PER_BEAT)
                            .all(|_| shared.act(connection, index, beat, &mut dice)),
                    })
                }));
            }
        }
        Clients { shared, endpoints, threads }
    }

    /// Waits for each of these seats to complete some more reads and writes.
    #[track_caller]
    pub fn wait_for_progress(&self, seats: impl IntoIterator<Item = u16>) {
        let counts = |seat: u16| {
            self.shared.completed[usize::from(seat) - 1].each_ref().map(|it| it.load(Relaxed))
        };
        let before: Vec<_> = seats.into_iter().map(|seat| (seat, counts(seat))).collect();
        for (seat, [reads_before, writes_before]) in before {
            wait_until(&format!("reads and writes at seat {seat}"), || {
                let [reads, writes] = counts(seat);
                reads >= reads_before + PROGRESS && writes >= writes_before + PROGRESS
            });
        }
    }

    pub fn ballast_bytes(&self) -> u64 {
        self.shared.ballast_bytes.load(Relaxed)
    }

    /// The history, which ends with a read of every key at every seat, and the transactions.
    pub fn finish(mut self) -> (Vec<Observation>, Vec<Transaction>) {
        self.shared.should_stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        let reads = self.shared.keys.lock().unwrap().read_of_each();
        for endpoint in &self.endpoints {
            let mut connection = None;
            for read in &reads {
                wait_until("a last read", || {
                    let open = connection.take().or_else(|| endpoint.try_connect().ok());
                    let Some(mut open) = open else { return false };
                    connection = self.shared.ask(&mut open, read.clone()).is_ok().then_some(open);
                    connection.is_some()
                });
            }
        }
        let transactions = std::mem::take(&mut *self.shared.transactions.lock().unwrap());
        (std::mem::take(&mut self.shared.history.lock().unwrap()), transactions)
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.should_stop.store(true, Relaxed);
    }
}

impl Shared {
    /// `work` returns whether its connection is still of use.
    fn at_each_beat(
        &self,
        endpoint: &Endpoint,
        mut work: impl FnMut(&mut Connection, usize) -> bool,
    ) {
        let mut connection = None;
        while !self.should_stop.load(Relaxed) {
            let now = self.origin.elapsed();
            let beat = now.div_duration_f64(BEAT) as u32 + 1;
            thread::sleep((BEAT * beat).saturating_sub(now));
            let open = connection.or_else(|| endpoint.try_connect().ok());
            connection = open.and_then(|mut open| work(&mut open, beat as usize).then_some(open));
        }
    }

    fn write_ballast(&self, connection: &mut Connection, beat: usize) -> bool {
        let key = format!("ballast-{}", beat % BALLAST_KEYS);
        let is_done = redis::cmd("SET").arg(key).arg(&[0_u8; BALLAST_BYTES][..]).exec(connection);
        is_done.map(|()| self.ballast_bytes.fetch_add(BALLAST_BYTES as u64, Relaxed)).is_ok()
    }

    fn act(
        &self,
        connection: &mut Connection,
        seat: usize,
        beat: usize,
        dice: &mut Entropy,
    ) -> bool {
        let (key, op) = self.keys.lock().unwrap().draw(beat, dice);
        let writes = !matches!(op, Op::Get(_));
        let outcome = self.ask(connection, op);
        if writes {
            self.keys.lock().unwrap().note_write(key, &outcome);
        }
        self.completed[seat][usize::from(writes)].fetch_add(outcome.is_ok().into(), Relaxed);
        outcome.is_ok()
    }

    fn ask(&self, connection: &mut Connection, op: Op) -> Outcome {
        let mut command = redis::Cmd::new();
        command.arg(op.words());
        let called_at = self.origin.elapsed();
        let outcome = match command.query(connection) {
            Ok(Value::Okay) => Outcome::Ok,
            Ok(Value::Nil) => Outcome::Nil,
            Ok(Value::Int(number)) => Outcome::Integer(number),
            Ok(Value::BulkString(bytes)) => Outcome::value(&String::from_utf8_lossy(&bytes)),
            Err(error) if error.code() == Some("TRYAGAIN") => Outcome::TryAgain,
            Err(error) if matches!(error.code(), Some("UNKNOWN") | None) => Outcome::Unknown,
            // No order explains this, so the check will show it.
            other => Outcome::Raw(format!("{other:?}")),
        };
        let ended_at = self.origin.elapsed();
        let seen = Observation { op, called_at, ended_at, outcome: outcome.clone() };
        self.history.lock().unwrap().push(seen);
        outcome
    }
}
