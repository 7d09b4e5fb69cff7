//! Mistakes in running a node get one line, and change nothing.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use crate::harness::files::{edit, restore, snapshot};
use crate::harness::{Cluster, recipe, run};

/// The commands that hold `cluster.toml` against the owner's signature.
fn signed_commands(cluster: &Cluster) -> [Command; 3] {
    [cluster.node_command(1), cluster.command("start"), cluster.command("up")]
}

fn client_commands(cluster: &Cluster) -> [Command; 3] {
    let mut get = cluster.client_command("get");
    get.arg("key");
    [get, cluster.client_command("status"), cluster.client_command("bench")]
}

#[test]
fn a_port_in_use_is_named() {
    let cluster = Cluster::initialised();
    let before = snapshot(&cluster.directory);
    for port in [cluster.client_port(2), cluster.peer_port(2), cluster.metrics_port(2)] {
        let _squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
        run(&mut cluster.node_command(2)).fails_with(&format!("port {port} is already in use"));
    }
    assert_eq!(snapshot(&cluster.directory), before);
}

#[test]
fn a_second_process_on_a_data_directory_is_refused() {
    let cluster = Cluster::serving();
    cluster.set("key", "value");
    run(&mut cluster.node_command(1)).fails_with("data is in use by another process");
    run(&mut cluster.command("up")).fails_with("data is in use by another process");
    assert_eq!(cluster.states(), ["active"; 3]);
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn a_missing_cluster_toml_is_named() {
    let cluster = Cluster::initialised();
    fs::remove_file(cluster.config()).unwrap();
    let before = snapshot(&cluster.directory);
    let [node, start, _] = signed_commands(&cluster);
    for mut command in client_commands(&cluster).into_iter().chain([node, start]) {
        run(&mut command).fails_with("cluster.toml: No such file");
    }
    run(&mut cluster.founding_command("up")).fails_with("never overwritten");
    assert_eq!(snapshot(&cluster.directory), before);
}

#[test]
fn a_mistyped_cluster_toml_is_named_with_its_line() {
    let cluster = Cluster::initialised();
    edit(&cluster.config(), "platform =", "platfrom =");
    let before = snapshot(&cluster.directory);
    for mut command in client_commands(&cluster).into_iter().chain(signed_commands(&cluster)) {
        run(&mut command).fails_with("cluster.toml line 5: unknown field `platfrom`");
    }
    assert_eq!(snapshot(&cluster.directory), before);
}

#[test]
fn status_does_not_repeat_a_mistyped_value() {
    let cluster = Cluster::initialised();
    edit(&cluster.config(), "software", "Software");
    run(&mut cluster.client_command("status")).fails_with("line 5: there is no platform");
    edit(&cluster.config(), "Software", "software");
    edit(&cluster.config(), "raft", "rfat");
    run(&mut cluster.client_command("status")).fails_with("line 4: this binary has no protocol");
}

#[test]
fn an_edit_that_needs_the_owners_signature_says_so() {
    let cluster = Cluster::initialised();
    let text = fs::read_to_string(cluster.config()).unwrap();
    for edited in [
        text.replace("\"raft\"", "\"chain\""),
        text.replace("\"software\"", "\"tdx\""),
        text.replace("\"disk\"", "\"memory\""),
        text.replace("id = 3", "id = 4"),
        text[..text.rfind("[[seat]]").unwrap()].into(),
    ] {
        fs::write(cluster.config(), edited).unwrap();
        for mut command in signed_commands(&cluster) {
            run(&mut command).fails_with("needs the owner's signature");
        }
    }
}

#[test]
fn a_seats_missing_damaged_or_foreign_files_are_named() {
    let cluster = Cluster::initialised();
    let home = |seat: u16| cluster.directory.join(format!("node-{seat}"));
    run(&mut cluster.node_command(4)).fails_with("no seat 4");

    fs::copy(home(2).join("ticket"), home(1).join("ticket")).unwrap();
    run(&mut cluster.node_command(1)).fails_with("do not belong together");
    fs::write(home(1).join("ticket"), "damaged").unwrap();
    run(&mut cluster.node_command(1)).fails_with("node-1/ticket");
    fs::remove_dir_all(home(2)).unwrap();
    run(&mut cluster.node_command(2)).fails_with("node-2/charter");
    restore(&home(3), &snapshot(&Cluster::initialised().directory.join("node-3")));
    run(&mut cluster.node_command(3)).fails_with("use files from one directory");

    // A lost record must never pass for the record of a cluster that has not started yet.
    fs::remove_file(cluster.directory.join("owner/record")).unwrap();
    run(&mut cluster.command("start")).fails_with("owner/record");
}

#[test]
fn a_usage_error_is_one_line() {
    for (line, cause) in [
        ("", "requires a subcommand"),
        ("statsu", "similar subcommand"),
        ("node dir", "--id"),
        ("node dir --id 0", "no seat 0"),
        ("node dir --id one", "'one'"),
        ("member", "requires a subcommand"),
        ("member remove dir", "<N>"),
        ("restore file dir", "--from"),
        ("get key", "--cluster"),
        ("set --cluster dir key", "<VALUE>"),
        ("status --cluster dir --jsno", "--jsno"),
        ("bench", "no target"),
        ("bench --protocol raft --client shop", "name one with --cluster"),
        ("bench --cluster dir --tls-dir dir", "--tls-dir"),
    ] {
        run(recipe().args(line.split_whitespace())).fails_with(cause);
    }
    assert!(run(recipe().arg("--help")).succeeds().contains("recipe up"));
}

#[test]
fn a_closed_stdout_or_stderr_is_no_crash() {
    let cluster = Cluster::initialised();
    let closed = || std::io::pipe().unwrap().1;
    for command in [recipe().arg("--help"), &mut cluster.client_command("status")] {
        let output = command.stdout(closed()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    let status = recipe().arg("nonsense").stderr(closed()).status().unwrap();
    assert_eq!(status.code(), Some(2));
}
