//! `recipe up`.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use rustix::process::Signal;

use crate::harness::files::snapshot;
use crate::harness::{Cluster, Process, run, wait_until};

pub fn up(command: &mut Command) -> Process {
    let mut up = Process::spawn(command);
    up.wait_to_say("Ctrl-C");
    up
}

/// A shell that runs the line of `up`'s output that contains `text`, and then `more`.
pub fn paste(up: &Process, text: &str, more: &str) -> Command {
    let printed = up.stdout();
    let line = printed.lines().find(|line| line.contains(text)).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{line} {more}")]).current_dir("/");
    shell
}

#[test]
fn it_serves_as_printed_stops_on_a_signal_and_resumes() {
    let cluster = Cluster::planned();
    let first = up(&mut cluster.founding_command("up"));
    assert!(first.stdout().contains("no hardware"));
    assert_eq!(run(paste(&first, " set ", "").env("PATH", "")).succeeds(), "OK\n");
    run(&mut cluster.command("start")).succeeds();
    first.signal(Signal::INT);
    first.finish().succeeds();
    assert_eq!(cluster.states(), ["unreachable"; 3]);

    let mut relative = crate::harness::recipe();
    relative.arg("up").arg(cluster.directory.file_name().unwrap());
    let second = up(relative.current_dir(cluster.scratch()));
    assert_eq!(run(paste(&second, " get ", "").env("PATH", "")).succeeds(), "hello\n");
    second.signal(Signal::TERM);
    second.finish().succeeds();
    assert_eq!(cluster.states(), ["unreachable"; 3]);
}

#[test]
fn its_children_do_not_outlive_a_kill() {
    let cluster = Cluster::planned();
    drop(up(&mut cluster.founding_command("up")));
    wait_until("the children to exit", || cluster.states() == ["unreachable"; 3]);
}

#[test]
fn a_port_in_use_ends_it_with_one_line() {
    let cluster = Cluster::planned();
    let port = cluster.peer_port(3);
    let _squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    run(&mut cluster.founding_command("up")).fails_with("--base-port");
    assert!(!cluster.directory.exists(), "another --base-port must still be possible");

    cluster.init();
    run(&mut cluster.command("up")).fails_with(&format!("seat 3: peer port {port} is already"));
    assert_eq!(cluster.states(), ["unreachable"; 3]);
}

#[test]
fn flags_that_contradict_the_directory_are_refused() {
    let cluster = Cluster::initialised();
    let before = snapshot(&cluster.directory);
    for (flag, value) in [
        ("--nodes", "5"),
        ("--base-port", "9000"),
        ("--protocol", "chain"),
        ("--platform", "tdx"),
        ("--durability", "memory"),
        ("--hosts", "localhost,localhost,localhost"),
    ] {
        run(cluster.command("up").args([flag, value])).fails_with(&format!("{flag} contradicts"));
    }
    assert_eq!(snapshot(&cluster.directory), before);
    up(&mut cluster.founding_command("up"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_dies_is_reported_and_the_rest_carry_on() {
    let mut cluster = Cluster::planned();
    let mut up = up(&mut cluster.founding_command("up"));
    let children =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", up.id())).unwrap();
    let second = children.split(' ').nth(1).unwrap().parse().unwrap();
    let second = rustix::process::Pid::from_raw(second).unwrap();
    rustix::process::kill_process(second, Signal::KILL).unwrap();

    up.wait_to_say("Seat 2 stopped");
    cluster.set("key", "value");
    cluster.launch(2);
    cluster.wait_until_active();
    assert!(up.is_running());
}
