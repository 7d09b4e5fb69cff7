//! What is judged when a request arrives, and no longer holds when it takes effect.

use recipe_core::{ProtocolKind, Seat};
use recipe_replica::Limits;
use recipe_replica::owner::{ClientFiles, DEFAULT_CLIENT, TermsChange};
use recipe_sim::{Cluster, Op, Outcome};

use crate::stage::{Stage, millis, start, start_with};

for_each_protocol!(
    nothing_that_a_revoked_client_sends_takes_effect,
    a_revoked_write_that_waited_for_memory_does_not_run[abd],
    a_pipeline_is_answered_whole_though_its_value_grew_on_the_way[raft, abd],
    a_write_is_answered_amid_long_pings[raft, chain, allconcur],
    writes_that_read_a_grown_value_run_in_many_entries[raft, chain, allconcur],
    commands_behind_a_refused_select_do_not_run,
);

fn raw(text: &str) -> Outcome {
    Outcome::Raw(text.into())
}

fn is_error(outcome: &Outcome, kind: &str) -> bool {
    matches!(outcome, Outcome::Error)
        || matches!(outcome, Outcome::Raw(text) if text.starts_with(kind))
}

/// Writes `k`, cuts a seat off and revokes the present client. Returns another.
fn revoke_behind_a_cut(cluster: &mut Cluster, cut_off: Seat, other_seat: Seat) -> ClientFiles {
    cluster.start_owner(&[]);
    cluster.until("the owner sees the cluster", |cluster| cluster.is_settled());
    let other = cluster.add_client("other").unwrap();
    cluster.until("the client is listed", |cluster| cluster.is_settled());
    cluster.await_all_active();
    assert_eq!(cluster.call(other_seat, Op::unchecked("SET k kept")), raw("+OK"));

    let lost = cut_off.number();
    cluster.lose(move |frame| frame.from == lost || frame.to == lost);
    cluster.run_for(millis(3000));
    cluster.change_terms(TermsChange::RevokeClient(DEFAULT_CLIENT.into())).unwrap();
    cluster.until("the client is revoked", |cluster| cluster.is_settled());
    other
}

/// Its own reads use up the memory for replies, so its write has not even reached the protocol.
fn a_revoked_write_that_waited_for_memory_does_not_run(protocol: ProtocolKind) {
    let limits = Limits {
        client_memory_bytes: 10 * GROWN_BYTES,
        request_timeout: millis(20_000),
        ..Limits::default()
    };
    let (mut cluster, [a, b, _]) = start_with(protocol, limits);
    cluster.call(a, Op::unchecked(&format!("SET large {}", ".".repeat(GROWN_BYTES))));
    cluster.rest();
    let other = revoke_behind_a_cut(&mut cluster, a, b);
    (0..6).for_each(|_| _ = cluster.send(a, Op::unchecked("GET large")));
    cluster.run_for(millis(50));
    cluster.send_to(cluster.process(a).unwrap(), ["GET large", "DEL k"].map(Op::unchecked));
    cluster.run_for(millis(50));
    cluster.heal_network();
    cluster.use_client(&other);
    cluster.await_all_active();
    cluster.run_for(millis(500));
    assert_eq!(cluster.call(a, Op::unchecked("GET k")), raw("$4\\r\\nkept"));
}

fn nothing_that_a_revoked_client_sends_takes_effect(protocol: ProtocolKind) {
    // The seat is cut off either for less or for longer than a request waits.
    for (cut_off, time) in [(0, 500), (0, 15_000), (1, 500), (2, 15_000)] {
        let (mut cluster, mut seats) = start(protocol);
        seats.swap(0, cut_off);
        let [a, b, _] = seats;
        let other = revoke_behind_a_cut(&mut cluster, a, b);
        let tickets = ["DEL k", "GET k"].map(|line| cluster.send(a, Op::unchecked(line)));
        cluster.run_for(millis(time));
        cluster.heal_network();
        for outcome in tickets.map(|ticket| cluster.wait(ticket)) {
            assert!(!outcome.is_ok() || is_error(&outcome, "-NOAUTH"), "{outcome}");
        }

        cluster.use_client(&other);
        cluster.rest();
        // A seat's writes take effect in order, so the revoked one is not still to come.
        cluster.write(a, "later", "1");
        assert_eq!(cluster.call(a, Op::unchecked("GET k")), raw("$4\\r\\nkept"));
    }
}

const GROWN_BYTES: usize = 100_000;

/// Sends a pipeline at one seat just after a large write at another, so that the first does not know the
/// value yet. Returns how many of the replies hold it, and the most that came at once.
fn race(cluster: &mut Cluster, line: &str) -> (usize, usize) {
    let [a, b, _] = cluster.seats();
    for seat in [a, b] {
        cluster.write(seat, "connected", "1");
    }
    cluster.slow_links(b, millis(100), 1 << 30);
    cluster.send(a, Op::unchecked(&format!("SET k {}", ".".repeat(GROWN_BYTES))));
    cluster.run_for(millis(10));
    // Replies that the seat makes itself have to keep their places among the others.
    let lines = (0..200).flat_map(|number| [line.to_owned(), format!("ECHO {number:03}")]);
    let tickets =
        cluster.send_to(cluster.process(b).unwrap(), lines.map(|line| Op::unchecked(&line)));
    let (mut answered, mut most) = (0, 0);
    cluster.until_just("the first replies come", |cluster| cluster.outcome(tickets[0]).is_some());
    cluster.until("the pipeline is answered", |cluster| {
        let before = answered;
        answered = tickets.partition_point(|&ticket| cluster.outcome(ticket).is_some());
        most = most.max((answered - before) / 2);
        answered == tickets.len()
    });
    let outcomes: Vec<_> = tickets.iter().filter_map(|&ticket| cluster.outcome(ticket)).collect();
    for (number, pair) in outcomes.chunks(2).enumerate() {
        assert_eq!(pair[1], raw(&format!("$3\\r\\n{number:03}")));
    }
    let is_whole =
        |outcome: &&Outcome| matches!(outcome, Outcome::Raw(text) if text.len() > GROWN_BYTES);
    (outcomes.iter().filter(is_whole).count(), most)
}

fn tight_limits() -> Limits {
    Limits { output_bytes: 16 * GROWN_BYTES, ..Limits::default() }
}

fn a_pipeline_is_answered_whole_though_its_value_grew_on_the_way(protocol: ProtocolKind) {
    let (mut cluster, _) = start_with(protocol, tight_limits());
    let (answered, most) = race(&mut cluster, "GET k");
    assert_eq!(answered, 200);
    assert!(most <= 3, "{most}");
}

fn writes_that_read_a_grown_value_run_in_many_entries(protocol: ProtocolKind) {
    let (mut cluster, [a, ..]) = start_with(protocol, tight_limits());
    assert_eq!(race(&mut cluster, "SET k v NX GET").0, 200);
    assert!(cluster.of(a).applied >= 100);
    cluster.cut_all_power();
    cluster.cold_start().unwrap();
    assert_eq!(cluster.insist(a, Op::unchecked("STRLEN k")), raw(&format!(":{GROWN_BYTES}")));
}

/// Each ping is a whole step's work, and there is one for every step until long after the write commits.
fn a_write_is_answered_amid_long_pings(protocol: ProtocolKind) {
    let limits = Limits { unit_bytes: 1 << 10, output_bytes: 64 << 10, ..Limits::default() };
    let (mut cluster, [a, ..]) = start_with(protocol, limits);
    let (process, ping) = (cluster.process(a).unwrap(), format!("PING {}", ".".repeat(4 << 10)));
    let pings: Vec<_> = (0..200)
        .flat_map(|_| cluster.send_to(process, (0..3).map(|_| Op::unchecked(&ping))))
        .collect();
    cluster.until_just("the first ping is answered", |cluster| cluster.outcome(pings[0]).is_some());
    let write = cluster.send(a, Op::unchecked("SET k v"));
    cluster.until_just("the write is answered", |cluster| cluster.outcome(write).is_some());
    let waiting = pings.iter().filter(|&&ping| cluster.outcome(ping).is_none()).count();
    assert!(waiting > pings.len() / 4, "{waiting}");
}

fn commands_behind_a_refused_select_do_not_run(protocol: ProtocolKind) {
    let (mut cluster, [a, ..]) = start(protocol);
    let lines = [
        "SET k zero",
        "SELECT 1",
        "SET k one",
        "GET k",
        "SELECT 0",
        "MULTI",
        "SELECT 1",
        "SET k one",
        "EXEC",
        "DEL k",
        "SELECT 0",
        "GET k",
    ];
    let tickets = cluster.send_to(cluster.process(a).unwrap(), lines.map(Op::unchecked));
    let outcomes: Vec<_> = tickets.into_iter().map(|ticket| cluster.wait(ticket)).collect();
    assert!([1, 2, 3, 7, 8, 9].iter().all(|&at| is_error(&outcomes[at], "-E")), "{outcomes:?}");
    assert_eq!(outcomes[11], raw("$4\\r\\nzero"));
}
