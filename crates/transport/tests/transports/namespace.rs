//! Networks that exist for one test.

use std::process::Command;
use std::{env, thread};

const IS_INSIDE: &str = "RECIPE_TEST_IS_ISOLATED";

/// Runs the calling test again, in a process with a network and mounts of its own, and there runs
/// `test`. That network has loopback and nothing else, and all of it ends with the process.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(IS_INSIDE).is_some() {
        shell("mount -t tmpfs tmpfs /run; ip link set lo up");
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--mount"]).arg(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap()]).env(IS_INSIDE, "1");
    let report = output_of(&mut again);
    assert!(report.contains(" 1 passed;"), "{report}");
}

/// Adds a bridge `switch`, and interfaces `port1` to `port3` that lead to it and have no address.
pub fn add_switch() {
    shell(
        "ip link add name switch up type bridge
         for n in 1 2 3; do
           ip link add name port$n arp off type veth peer name wire$n
           ip link set wire$n master switch up
           ip link set port$n up
         done",
    );
}

/// Runs a script that must succeed, and returns its output.
#[track_caller]
pub fn shell(script: &str) -> String {
    output_of(Command::new("sh").args(["-ec", script]))
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into()
}
