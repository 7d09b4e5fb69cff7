//! `MULTI`, `EXEC` and `WATCH`, on real processes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use recipe_core::{Entropy, ProtocolKind};
use redis::{Commands, Connection, RedisResult};

use crate::harness::wire::{Wire, encode};
use crate::harness::{Cluster, Endpoint, SEATS, wait_for, wait_until};

for_each_protocol!(
    bank_transfers_keep_their_sum_through_failovers [raft, chain, allconcur],
    a_watch_aborts_for_a_change_of_its_key_and_for_nothing_else [raft, chain, allconcur],
);

const ACCOUNTS: [&str; 5] = ["ada", "bob", "cy", "di", "ed"];
const TOTAL: i64 = 20;

/// Empty accounts are deleted, so that absent keys are watched too. Returns whether it committed.
fn transfer(connection: &mut Connection, random: &mut Entropy) -> RedisResult<bool> {
    let first = random.within(0..5) as usize;
    let pair = [first, (first + random.within(1..5) as usize) % 5].map(|number| ACCOUNTS[number]);
    redis::cmd("WATCH").arg(&pair).exec(connection)?;
    let [from, to] = connection.mget::<_, [Option<i64>; 2]>(&pair)?.map(|it| it.unwrap_or(0));
    let amount = from.min(random.within(1..10) as i64);
    let mut writes = redis::pipe();
    for (account, balance) in pair.into_iter().zip([from - amount, to + amount]) {
        if balance == 0 {
            writes.del(account)
        } else {
            writes.set(account, balance)
        };
    }
    Ok(writes.atomic().query::<Option<redis::Value>>(connection)?.is_some())
}

fn audit(connection: &mut Connection) -> RedisResult<()> {
    let mut reads = redis::pipe();
    ACCOUNTS.iter().for_each(|account| _ = reads.get(account));
    let balances: Vec<Option<i64>> = reads.atomic().query(connection)?;
    assert_eq!(balances.iter().flatten().sum::<i64>(), TOTAL, "{balances:?}");
    Ok(())
}

#[derive(Default)]
struct Bank {
    is_closed: AtomicBool,
    commits: [AtomicUsize; 3],
    aborts: AtomicUsize,
}

/// Stops the tellers, also when a test fails.
struct Closing<'a>(&'a Bank);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Relaxed);
    }
}

impl Bank {
    fn serve(&self, teller: usize, endpoint: &Endpoint) {
        let mut random = Entropy::dangerous_from_seed(teller as u64);
        let mut work = |mut connection: Connection| -> RedisResult<()> {
            while !self.is_closed.load(Relaxed) {
                let has_committed = transfer(&mut connection, &mut random)?;
                let count = if has_committed { &self.commits[teller % 3] } else { &self.aborts };
                count.fetch_add(1, Relaxed);
                audit(&mut connection)?;
            }
            Ok(())
        };
        while let Err(error) = endpoint.try_connect().and_then(&mut work) {
            assert!(!matches!(error.code(), Some("ERR" | "EXECABORT")), "{error}");
            if self.is_closed.load(Relaxed) {
                break;
            }
            thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn wait_for_commits(&self, seats: impl Iterator<Item = u16>) {
        for commits in seats.map(|seat| &self.commits[usize::from(seat) - 1]) {
            let enough = commits.load(Relaxed) + 10;
            wait_until("transfers to commit", || commits.load(Relaxed) >= enough);
        }
    }
}

fn bank_transfers_keep_their_sum_through_failovers(protocol: ProtocolKind) {
    let mut cluster = Cluster::serving_with(protocol);
    cluster.set(ACCOUNTS[0], &TOTAL.to_string());
    let (bank, endpoints) = (&Bank::default(), cluster.endpoints());
    thread::scope(|scope| {
        let _closing = Closing(bank);
        for (teller, endpoint) in endpoints.iter().cycle().take(6).enumerate() {
            scope.spawn(move || bank.serve(teller, endpoint));
        }
        for _ in 0..2 {
            bank.wait_for_commits(SEATS.into_iter());
            let coordinator = cluster.coordinator();
            cluster.kill(coordinator);
            bank.wait_for_commits(SEATS.into_iter().filter(|&seat| seat != coordinator));
            cluster.launch(coordinator);
            cluster.wait_until_active();
        }
        cluster.power_cycle();
        bank.wait_for_commits(SEATS.into_iter());
    });
    assert!(bank.aborts.load(Relaxed) > 0, "no transfers conflicted");
    for endpoint in endpoints {
        wait_for("an audit", || audit(&mut endpoint.try_connect().ok()?).ok());
    }
}

fn a_watch_aborts_for_a_change_of_its_key_and_for_nothing_else(protocol: ProtocolKind) {
    let cluster = Cluster::serving_with(protocol);
    let [mut watcher, mut other] = [2, 3].map(|seat| Wire::new(cluster.endpoint(seat).tls()));
    for (before, meanwhile, aborts) in [
        ("SET k 1", "SET k 1", true),
        ("SET k 1", "DEL k", true),
        ("SET k 1", "FLUSHDB", true),
        ("DEL k", "SET k 1; DEL k", true),
        ("DEL k", "SET k 1; FLUSHDB", true),
        ("SET k 1", "SET j 1; DEL j; SETNX k 2; GET k", false),
        ("SET k 1; DEL k", "SET j 1; DEL j; DEL k", false),
    ] {
        // With a write and without, which take different ways.
        for (body, reply) in [("SET out 1", "*1 [+OK]"), ("EXISTS none", "*1 [:0]")] {
            assert!(watcher.ask(&format!("{before}; WATCH k")).ends_with("; +OK"));
            other.ask(meanwhile);
            let expected = format!("+OK; +QUEUED; {}", if aborts { "*-1" } else { reply });
            assert_eq!(watcher.ask(&format!("MULTI; {body}; EXEC")), expected, "{meanwhile}");
        }
    }
    assert_eq!(watcher.ask("WATCH k; SET k 2; MULTI; EXEC"), "+OK; +OK; +OK; *-1");
}

#[test]
fn a_transaction_that_asks_for_expiry_stores_nothing() {
    let cluster = Cluster::serving();
    let mut wire = Wire::new(cluster.endpoint(1).tls());
    for (line, name) in
        [("EXPIRE k 9", "EXPIRE"), ("SET k 1 NX px 9", "px"), ("SETEX k 9 1", "SETEX")]
    {
        let replies = wire.ask(&format!("MULTI; SET k 1; {line}; EXEC; {line}; DBSIZE"));
        assert_eq!(replies.matches(&format!("-ERR '{name}' is not supported")).count(), 2);
        assert!(replies.contains("-EXECABORT") && replies.ends_with("; :0"), "{replies}");
    }
}

#[test]
fn a_transaction_past_a_limit_is_refused_whole() {
    let cluster = Cluster::serving();
    let mut wire = Wire::new(cluster.endpoint(1).tls());
    let large = "v".repeat(1 << 20);
    cluster.endpoint(1).connect().set::<_, _, ()>("large", &large).unwrap();
    let replies = wire.ask(&format!("MULTI; SET k 1; {}EXEC", "GET large; ".repeat(65)));
    assert!(replies.contains("-EXECABORT Transaction discarded because it may read more"));

    // The second of these passes the limit, whether it is queued or watched.
    let half = "h".repeat(9 << 20);
    for (start, name, rest) in
        [("MULTI", "GET", "SET k 1; EXEC"), ("PING", "WATCH", "MULTI; SET k 1; EXEC")]
    {
        wire.ask(start);
        let [first, second] = [(); 2].map(|()| {
            wire.send(&encode(&[name, &half]));
            format!("{:?}", wire.receive())
        });
        assert!(first.starts_with('+') && second.contains("may have at most"), "{second}");
        assert!(wire.ask(rest).ends_with("because of previous errors."));
    }
    assert_eq!(wire.ask("EXISTS k; MULTI; SET k 1; EXEC"), ":0; +OK; +QUEUED; *1 [+OK]");
}

#[test]
fn nothing_succeeds_behind_a_transaction_that_has_no_quorum() {
    let mut cluster = Cluster::serving();
    let mut wire = Wire::new(cluster.endpoint(1).tls());
    assert_eq!(wire.ask("PING"), "+PONG");
    cluster.kill(2);
    cluster.kill(3);
    let replies = wire.ask("MULTI; SET k 1; EXEC; ECHO a; MULTI; SET k 2; EXEC; WATCH k");
    let kinds: Vec<_> = replies.split(' ').filter(|word| word.starts_with(['+', '-'])).collect();
    assert_eq!((kinds.len(), kinds[3], kinds[7]), (8, "-TRYAGAIN", "-TRYAGAIN"), "{replies}");
    let [first, second] = [&kinds[..3], &kinds[4..7]].map(|kinds| kinds.concat());
    assert!(["+OK;+QUEUED;-UNKNOWN", "+OK;+QUEUED;-TRYAGAIN"].contains(&&*first), "{replies}");
    // Only a transaction that certainly has no effect may have its commands failed.
    assert!(["+OK;+QUEUED;-UNKNOWN", &"-TRYAGAIN".repeat(3)].contains(&&*second), "{replies}");
}
