//! Keeps `docs/tutorial.md` true.

mod page;
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use recipe_sdk::sim::{CONFORMANCE_RUNS, Campaign};

use self::transcript::Transcript;
use crate::harness::{Process, checkout, outside_cargo, wait_until};

#[allow(dead_code, reason = "its `main` runs only in the reader's crate")]
mod draft {
    include!(concat!(env!("OUT_DIR"), "/draft.rs"));

    pub fn protocol() -> ProtocolKind {
        ProtocolKind::of::<PrimaryBackup>()
    }
}

#[test]
fn the_page_ends_with_the_example() {
    let (_header, code) = include_str!("../../primary_backup.rs").split_once("\n\n").unwrap();
    assert_eq!(page::source_after(page::blocks()), code);
}

#[test]
fn the_first_draft_fails_as_the_page_shows() {
    let error = Campaign::new(draft::protocol(), 0..CONFORMANCE_RUNS).run(|_| {}).unwrap_err();
    let report = error.report("target/release/primary-backup");
    let shown = page::blocks().find(|block| block.kind == "console fails").unwrap();
    assert!(Transcript::of(&shown).matches(&report), "the page should show:\n{report}");
}

#[test]
#[ignore = "it builds everything anew, so .ci/outside runs it"]
fn a_new_crate_follows_the_page_word_for_word() {
    let home = tempfile::tempdir().unwrap();
    let (mut directory, mut source) = (home.path().to_owned(), String::new());
    let mut other_terminal = None;
    for block in page::blocks() {
        match block.kind {
            "rust" | "diff" => {
                block.edit(&mut source);
                fs::write(directory.join("src/main.rs"), &source).unwrap();
            }
            "sh" => {
                let output = finish(&format!("{}pwd", block.text), &directory, 0);
                directory = PathBuf::from(output.lines().last().unwrap());
            }
            "console" | "console fails" => {
                let transcript = Transcript::of(&block);
                let status = (block.kind == "console fails").into();
                let output = finish(transcript.command, &directory, status);
                assert!(transcript.matches(&output), "{}but it printed\n{output}", block.text);
            }
            "console stays" => {
                let transcript = Transcript::of(&block);
                let script = format!("exec {}", transcript.command);
                let process =
                    other_terminal.insert(Process::spawn(&mut shell(&script, &directory)));
                wait_until(block.text, || transcript.matches(&process.stdout()));
            }
            kind => panic!("there is no way to follow a block of kind {kind:?}"),
        }
    }
}

fn shell(script: &str, directory: &Path) -> Command {
    let mut command = outside_cargo("bash");
    command.args(["-euc", script]).current_dir(directory).env("RECIPE", checkout());
    command
}

/// Runs a script, however long it builds, and returns its stdout.
fn finish(script: &str, directory: &Path, status: i32) -> String {
    let output = shell(script, directory).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert_eq!(output.status.code(), Some(status), "{script}\n{stdout}{stderr}");
    stdout.into_owned()
}
