//! `recipe sim`, as real processes. This is a test of `recipe-cli`, which builds the binary.

use std::process::{Command, Output};

fn sim(arguments: &str) -> (Output, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_recipe"));
    command.arg("sim").args(arguments.split(' ')).current_dir(&directory);
    (command.output().unwrap(), directory)
}

fn digest(output: &Output) -> String {
    assert!(output.status.success(), "{output:?}");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("INFO"), "replicas logged");
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().find(|line| line.starts_with("digest")).unwrap().to_owned()
}

#[test]
fn a_seed_gives_one_digest_in_every_process_and_other_seeds_differ() {
    let (plain, _) = sim("--protocol raft --seed 7 --runs 1");
    let (traced, files) = sim("--protocol raft --seed 7 --runs 1 --trace t.txt --diagram t.svg");
    assert_eq!(digest(&plain), digest(&traced));
    assert_ne!(digest(&plain), digest(&sim("--protocol raft --seed 8 --runs 1").0));

    let read = |name| std::fs::read_to_string(files.path().join(name)).unwrap();
    assert!(read("t.txt").contains("sends GET") && read("t.svg").starts_with("<svg"));
}

#[test]
fn the_digest_does_not_depend_on_the_threads() {
    let on = |threads| digest(&sim(&format!("--protocol raft --runs 4 --threads {threads}")).0);
    assert_eq!(on(1), on(3));
}

#[test]
fn bad_values_are_refused_in_one_line() {
    for (arguments, cause) in [
        ("--protocol paxos", "no protocol \"paxos\""),
        ("--protocol raft --runs 0", "--runs"),
        ("--protocol raft --seed x", "--seed"),
        ("--protocol raft --seed 18446744073709551615", "--seed"),
        ("--protocol raft --threads 0", "--threads"),
        ("--protocol raft --threads 100000", "--threads"),
        ("--protocol raft --trace missing/t.txt", "missing/t.txt"),
        ("--protocol raft --diagram .", "name a file"),
    ] {
        let (output, _) = sim(arguments);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), error.lines().count()), (Some(2), 1), "{error}");
        assert!(error.contains(cause), "{error}");
    }
}
