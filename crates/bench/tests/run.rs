//! Whole benchmarks against servers that behave, and servers that do not.
//!
//! However slow the machine, each connection sends one batch after the preload. So faults are
//! placed in that first batch, and no test depends on a speed.

mod mock;

use std::{
    thread,
    time::{Duration, Instant},
};

use mock::{Action, Server, Store};
use recipe_bench::{Api, Error, KEY_PREFIX, Options, Report, Target};

const KEYS: usize = 20;
const PIPELINE: usize = 8;
/// The third command after the preload.
const FAULT_AT: usize = KEYS + 2;

fn options() -> Options {
    Options {
        keys: KEYS,
        connections: 1,
        pipeline: PIPELINE,
        warmup: Duration::ZERO,
        duration: Duration::from_millis(50),
        ..Options::default()
    }
}

fn run(servers: &[&Server], options: &Options) -> Result<Report, Error> {
    let target = Target {
        addresses: servers.iter().map(|s| s.address.clone()).collect(),
        credentials: None,
        api: Api::Resp,
    };
    recipe_bench::run(&target, options)
}

fn faulty_once(at: usize, action: Action) -> Server {
    Server::start(&Store::default(), move |count| match count == at {
        true => action,
        false => Action::Serve,
    })
}

/// The errors and the wrong replies.
fn failures(report: &Report) -> (u64, u64) {
    (report.failures.errors, report.failures.wrong_replies)
}

#[test]
fn healthy_servers_share_the_load_and_give_a_clean_report() {
    let store = Store::default();
    let servers = [(); 3].map(|()| Server::start(&store, |_| Action::Serve));
    let options = Options { connections: 21, ..options() };
    let report = run(&servers.each_ref(), &options).unwrap();

    assert!(report.is_clean(), "{report}");
    assert_eq!(servers.each_ref().map(Server::connections), [7; 3]);
    // All that was served is counted, but for the preload and the last batch of each connection.
    let served: usize = servers.iter().map(Server::commands).sum();
    let uncounted = served - KEYS - report.operations as usize;
    assert!(uncounted <= options.connections * PIPELINE);

    let store = store.lock().unwrap();
    assert_eq!(store.len(), KEYS);
    for (key, value) in store.iter() {
        assert!(key.starts_with(KEY_PREFIX.as_bytes()));
        assert_eq!(value.len(), options.value_size);
    }

    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(json["throughput"]["runs"].as_array().unwrap().len(), 3);
    assert_eq!(json["options"]["duration_s"], 0.05);
    assert_eq!(json["wrong_replies"], 0);
}

#[test]
fn batches_larger_than_the_socket_buffers_do_not_deadlock() {
    let server = Server::start(&Store::default(), |_| Action::Serve);
    let options = Options {
        reads: 50.0,
        value_size: 1 << 20,
        pipeline: 64,
        timeout: Duration::from_secs(60),
        ..options()
    };
    let report = run(&[&server], &options).unwrap();
    assert!(report.is_clean(), "{report}");
}

#[test]
fn each_bad_reply_is_counted_once_under_its_own_heading() {
    let rest_of_batch = (KEYS + PIPELINE - FAULT_AT) as u64;
    for (reads, action, expected) in [
        (100.0, Action::Misdirect, (0, 1)),
        (100.0, Action::Send("$3\r\nabc\r\n"), (0, 1)),
        (100.0, Action::Send("$-1\r\n"), (0, 1)),
        (100.0, Action::Send("+OK\r\n"), (0, 1)),
        (0.0, Action::Send("+QUEUED\r\n"), (0, 1)),
        (0.0, Action::Send("*1\r\n+OK\r\n"), (rest_of_batch - 1, 1)),
        (0.0, Action::Send("-OOM full\r\n"), (1, 0)),
        (0.0, Action::Send("junk\r\n"), (rest_of_batch, 0)),
        (0.0, Action::SendAndClose(""), (rest_of_batch, 0)),
        (0.0, Action::SendAndClose("-UNKNOWN\r\n"), (rest_of_batch, 0)),
    ] {
        let server = faulty_once(FAULT_AT, action);
        let report = run(&[&server], &Options { reads, ..options() }).unwrap();
        assert_eq!(failures(&report), expected, "{report}");
        assert!(!report.is_clean());
        assert!(report.to_string().contains("first "), "{report}");
    }
}

#[test]
fn failures_are_never_throughput() {
    for reply in ["-ERR no\r\n", ":1\r\n"] {
        let server = Server::start(&Store::default(), move |count| match count < KEYS {
            true => Action::Serve,
            false => Action::Send(reply),
        });
        let report = run(&[&server], &options()).unwrap();
        let (errors, wrong_replies) = failures(&report);
        assert_eq!((errors + wrong_replies) as usize, server.commands() - KEYS);
        assert_eq!((report.operations, report.throughput.max), (0, 0.0));
        assert_eq!(report.latency, None);
    }
}

#[test]
fn tryagain_costs_one_error_and_a_new_connection() {
    // As the batch's last reply, it is the only sign that the connection is about to close.
    let server = faulty_once(KEYS - 1, Action::SendAndClose("-TRYAGAIN no leader\r\n"));
    let report = run(&[&server], &options()).unwrap();
    assert_eq!(failures(&report), (1, 0), "{report}");
    assert_eq!((report.failures.reconnects, server.connections()), (1, 2));
}

#[test]
fn a_server_that_dies_or_falls_silent_still_gets_a_report() {
    let options = Options { timeout: Duration::from_secs(2), ..options() };
    for action in [Action::Die, Action::FallSilent] {
        let report = run(&[&faulty_once(FAULT_AT, action)], &options).unwrap();
        assert!(matches!(failures(&report), (1.., 0)), "{report}");
    }
}

#[test]
fn a_server_that_cannot_be_preloaded_is_a_one_line_error() {
    for (action, timeout_ms, expected) in [
        (Action::Send("-NOAUTH log in\r\n"), 60_000, "NOAUTH"),
        (Action::Send("HTTP/1.1 400\r\n"), 60_000, "not RESP2"),
        (Action::SendAndClose("-TRYAGAIN\r\n"), 200, "preload"),
        (Action::FallSilent, 200, "did not reply"),
    ] {
        let options = Options { timeout: Duration::from_millis(timeout_ms), ..options() };
        let server = Server::start(&Store::default(), move |_| action);
        let message = run(&[&server], &options).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert!(message.contains(&server.address), "{message}");
        assert_eq!(message.lines().count(), 1);
    }
}

#[test]
fn a_fixed_rate_is_never_exceeded() {
    let server = Server::start(&Store::default(), |_| Action::Serve);
    let began = Instant::now();
    let report =
        run(&[&server], &Options { rate: Some(200.0), connections: 2, ..options() }).unwrap();
    assert!(report.is_clean(), "{report}");
    let sent = server.commands() - KEYS;
    assert!((1..=1 + (began.elapsed().as_secs_f64() * 200.0) as usize).contains(&sent), "{sent}");
}

#[test]
fn a_fixed_rate_charges_a_stall_to_the_requests_that_waited_behind_it() {
    // The server takes ten times as long as the rate allows, so the tenth reply is 90 ms late.
    let server = Server::start(&Store::default(), |count| {
        thread::sleep(Duration::from_millis(if count < KEYS { 0 } else { 10 }));
        Action::Serve
    });
    let options = Options {
        rate: Some(1000.0),
        pipeline: 1,
        duration: Duration::from_millis(300),
        ..options()
    };
    let report = run(&[&server], &options).unwrap();
    let slowest_us = report.latency.map_or(0.0, |latency| latency.max_us);
    assert!(slowest_us >= report.operations as f64 * 9_000.0, "{report}");
    assert!(report.backlog > report.operations, "{report}");
}

#[test]
fn a_target_needs_an_address() {
    assert!(matches!(run(&[], &options()), Err(Error::NoAddress)));
}
