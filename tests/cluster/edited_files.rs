//! `cluster.toml` and the PEM files, as people save and edit them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use recipe_client::{CallError, Error};

use crate::harness::files::edit;
use crate::harness::{Cluster, run, wait_until};
use crate::rust_client::{connect, options, wait};

/// As Notepad does.
fn save_on_windows(path: &Path) -> String {
    let text = format!("\u{feff}{}", fs::read_to_string(path).unwrap().replace('\n', "\r\n"));
    fs::write(path, &text).unwrap();
    text
}

#[test]
fn files_saved_on_windows_work_and_stay_as_they_were_saved() {
    let mut cluster = Cluster::initialised();
    edit(&cluster.config(), "id = 2\n", "id = 2 # in Zürich\n");
    let saved = save_on_windows(&cluster.config());
    for name in ["ca.pem", "cert.pem", "key.pem"] {
        save_on_windows(&cluster.directory.join("client").join(name));
    }
    cluster.power_cycle();
    cluster.set("key", "value");
    assert_eq!(wait(connect(&cluster).get("key")).unwrap().unwrap(), b"value");

    run(cluster.owner_command("client", "add").arg("shop")).succeeds();
    let expected = saved.replace("charter_version = 1", "charter_version = 2");
    assert_eq!(fs::read_to_string(cluster.config()).unwrap(), expected);
}

#[test]
fn the_rust_client_names_a_mistyped_key_also_once_it_runs() {
    let mut cluster = Cluster::serving();
    let hasty = || wait(options(&cluster).timeout(Duration::from_millis(300)).connect());
    let client = hasty().unwrap();
    edit(&cluster.config(), "durability =", "durabilty =");
    let is_named = |error: &Error| error.to_string().contains("line 6: unknown field `durabilty`");
    assert!(is_named(&hasty().unwrap_err()));

    cluster.kill_all();
    wait_until(
        "a call to blame the file",
        || matches!(wait(client.get("key")), Err(CallError::Unavailable(cause)) if is_named(&cause)),
    );
}

#[test]
fn a_running_node_says_which_edits_it_cannot_follow() {
    let mut cluster = Cluster::initialised();
    cluster.launch(1);
    let config = cluster.config();
    let node = cluster.nodes.get_mut(&1).unwrap();
    edit(&config, "charter_version", "transport = \"rdma\"\ncharter_version");
    node.wait_to_say("restart every seat");
    edit(&config, "id = 3", "id = 4");
    node.wait_to_say("needs the owner's signature");
}
