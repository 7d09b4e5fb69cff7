//! Defaults that keep a machine's settings from leaking or losing data.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::harness::Cluster;

#[test]
fn a_node_dumps_no_core_and_says_when_its_disk_is_memory() {
    let mut cluster = Cluster::initialised();
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::remove_dir(cluster.data(1)).unwrap();
    symlink(memory.path(), cluster.data(1)).unwrap();
    let node = cluster.node_command(1);
    let mut generous = Command::new("sh");
    generous.args(["-c", r#"ulimit -S -c "$(ulimit -H -c)" && exec "$@""#, "sh"]);
    cluster.launch_as(1, generous.arg(node.get_program()).args(node.get_args()));

    let node = &cluster.nodes[&1];
    assert!(node.stderr().contains("data is in memory"), "{}", node.stderr());
    let limits = fs::read_to_string(format!("/proc/{}/limits", node.id())).unwrap();
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
    assert!(matches!(limit.split_whitespace().next(), Some("0" | "1")), "{limit}");
}

#[test]
fn a_value_cannot_command_a_terminal() {
    let cluster = Cluster::serving();
    let value = "é\x1b[2J\u{9b}\r";
    cluster.set("key", value);
    assert_eq!(cluster.get("key"), value);

    for words in [&["get", "key"][..], &["call", "GET", "key"]] {
        let screen =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, []).unwrap().into_string().unwrap();
        let terminal = File::options().write(true).open(name).unwrap();
        let mut command = cluster.client_command(words[0]);
        assert!(command.args(&words[1..]).stdout(terminal).status().unwrap().success());
        let mut shown = String::new();
        BufReader::new(File::from(screen)).read_line(&mut shown).unwrap();
        assert_eq!(shown.trim_end(), r"é\x1b[2J\xc2\x9b\r");
    }
}
