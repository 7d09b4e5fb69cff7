//! All replicas decide a transaction alike, however they came by their state.

use recipe_core::{Entropy, ProtocolKind, Seat};
use recipe_sim::{Cluster, Op, Outcome, Settings, Ticket, Weather};

use crate::stage::{Stage, millis, small_limits, start_as, start_with};

for_each_protocol!(
    a_watch_means_the_same_after_splits_transfers_and_restarts [raft, chain, allconcur],
    transfers_keep_their_sum_under_hostile_hosts [raft, chain, allconcur],
);

/// A connection of its own.
struct Client(Ticket);

impl Client {
    /// Starts with `line`. The simulator would reuse a connection that is idle, so all of a test's
    /// clients at one seat are opened before any waits.
    fn open(cluster: &mut Cluster, seat: Seat, line: &str) -> Client {
        Client(cluster.send(seat, Op::unchecked(line)))
    }

    /// Sends the commands that `; ` divides, unless the connection has closed.
    fn send(&mut self, cluster: &mut Cluster, lines: &str) -> Option<()> {
        for line in lines.split("; ") {
            self.0 = cluster.send_behind(self.0, Op::unchecked(line))?;
        }
        Some(())
    }

    /// The last reply, unless it failed.
    fn reply(&self, cluster: &mut Cluster) -> Option<String> {
        if let Outcome::Raw(reply) = cluster.wait(self.0) { Some(reply) } else { None }
    }
}

const ABORTED: &str = "*-1";

fn a_watch_means_the_same_after_splits_transfers_and_restarts(protocol: ProtocolKind) {
    let (mut cluster, [a, b, c]) = start_with(protocol, small_limits());
    let change =
        |cluster: &mut Cluster, line| assert!(cluster.insist(b, Op::unchecked(line)).is_ok());
    change(&mut cluster, "MSET kept 1 rewritten 1 deleted 1 long-gone 1");
    change(&mut cluster, "DEL long-gone");
    let keys = ["kept", "never", "long-gone", "rewritten", "deleted", "fleeting"];
    let mut watchers = keys.map(|key| Client::open(&mut cluster, a, &format!("WATCH {key}")));
    watchers.iter().for_each(|watcher| assert_eq!(watcher.reply(&mut cluster).unwrap(), "+OK"));

    cluster.crash(c);
    change(&mut cluster, "MSET rewritten 1 fleeting 1");
    change(&mut cluster, "DEL deleted fleeting");
    cluster.insist(b, Op::Fill(2000));
    (0..40).for_each(|_| cluster.write(b, "hot", &"h".repeat(2000)));
    // One seat takes the pages from a peer, and another from its own checkpoint.
    cluster.wipe(c);
    cluster.rest();
    assert!(cluster.of(c).counters.page_transfers > 0 && cluster.of(b).counters.checkpoints > 0);
    cluster.restart(b);
    cluster.rest();

    for (number, (watcher, key)) in watchers.iter_mut().zip(keys).enumerate() {
        watcher.send(&mut cluster, &format!("MULTI; SET {key}-ran 1; EXEC")).unwrap();
        let expected = if number < 3 { r"*1\r\n+OK" } else { ABORTED };
        assert_eq!(watcher.reply(&mut cluster).unwrap(), expected, "{key}");
    }
    let digests = |cluster: &mut Cluster| [a, b, c].map(|seat| cluster.insist(seat, Op::Digest));
    let [decided, ..] = digests(&mut cluster);
    assert!(digests(&mut cluster).iter().all(|digest| *digest == decided));
    cluster.cut_all_power();
    cluster.cold_start().unwrap();
    assert!(digests(&mut cluster).iter().all(|digest| *digest == decided));
    cluster.assert_guarantees();
}

const ACCOUNTS: u64 = 4;
const TOTAL: u64 = 12;

/// The numbers in a reply to `MGET`. An absent key is 0.
fn balances(reply: &str) -> Vec<u64> {
    let lines = reply.split(r"\r\n").skip(1);
    lines.filter_map(|line| if line == "$-1" { Some(0) } else { line.parse().ok() }).collect()
}

pub fn misbehave(cluster: &mut Cluster, seat: Seat, random: &mut Entropy) {
    cluster.heal_network();
    match random.within(0..6) {
        0 => cluster.isolate(seat),
        1 => cluster.set_weather(
            seat,
            Weather { delay: 30, longest_delay: millis(100), ..Weather::default() },
        ),
        2 => {
            cluster.rest();
            cluster.wipe(seat)
        }
        3 => {
            cluster.cut_all_power();
            cluster.cold_start().unwrap();
            cluster.rest()
        }
        _ => {
            cluster.rest();
            cluster.cut_power(seat);
            cluster.restart(seat);
        }
    }
}

/// One transfer at each seat, all at once. Returns the replies to `EXEC`.
fn contend(cluster: &mut Cluster, seats: [Seat; 3], random: &mut Entropy) -> Vec<Option<String>> {
    let mut transfers = seats.map(|seat| {
        let from = random.within(0..ACCOUNTS);
        let to = (from + random.within(1..ACCOUNTS)) % ACCOUNTS;
        let mut client = Client::open(cluster, seat, "UNWATCH");
        client.send(cluster, &format!("WATCH {from} {to}; MGET {from} {to}"));
        (client, [from, to])
    });
    let strikes_at = random.within(0..24);
    let mut sent = Vec::new();
    for (turn, (client, accounts)) in (0..).zip(&mut transfers) {
        let Some(old) = client.reply(cluster).as_deref().map(balances) else { continue };
        let amount = old[0].min(random.within(1..8));
        let [debit, credit] = [(0, old[0] - amount), (1, old[1] + amount)].map(|new| match new {
            (side, 0) => format!("DEL {}", accounts[side]),
            (side, balance) => format!("SET {} {balance}", accounts[side]),
        });
        let padding = "p".repeat(500);
        let lines = format!("MULTI; {debit}; SET padding {padding}; {credit}; EXEC");
        sent.extend(client.send(cluster, &lines).map(|()| &*client));
        if turn == strikes_at {
            cluster.run_for(std::time::Duration::from_micros(random.within(0..2000)));
            misbehave(cluster, seats[random.within(0..3) as usize], random);
        }
    }
    sent.into_iter().map(|client| client.reply(cluster)).collect()
}

fn transfers_keep_their_sum_under_hostile_hosts(protocol: ProtocolKind) {
    let mut replies = Vec::new();
    for seed in 0..4 {
        let settings = Settings { seed, limits: small_limits(), ..Settings::default() };
        let (mut cluster, seats) = start_as(protocol, settings);
        let mut random = Entropy::dangerous_from_seed(seed);
        cluster.insist(seats[0], Op::unchecked(&format!("SET 0 {TOTAL}")));
        (0..80).for_each(|_| replies.extend(contend(&mut cluster, seats, &mut random)));

        cluster.heal_network();
        cluster.write(seats[0], "k", "v");
        cluster.assert_all_hold("k", "v");
        let all = balances(&cluster.insist(seats[0], Op::unchecked("MGET 0 1 2 3")).to_string());
        assert_eq!(all.iter().sum::<u64>(), TOTAL, "seed {seed}: {all:?}");
    }
    let count = |start: &str| replies.iter().flatten().filter(|it| it.starts_with(start)).count();
    let counts = [count("*3"), count(ABORTED), replies.iter().filter(|it| it.is_none()).count()];
    assert!(counts.iter().all(|&count| count > 0), "committed, aborted and failed: {counts:?}");
}
