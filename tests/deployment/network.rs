//! Three hosts in network namespaces, on a bridge in a fourth that holds the test itself.

use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::process::{program, run};

pub const SEATS: [u16; 3] = [1, 2, 3];
const IS_INSIDE: &str = "RECIPE_TEST_IS_ISOLATED";

/// Runs the test of this name again, with a network, mounts and processes of its own. It can then
/// reach nothing that it did not make, and leaves nothing behind.
pub fn isolated(name: &str, test: impl FnOnce(Network)) {
    if env::var_os(IS_INSIDE).is_some() {
        return test(Network::new());
    }
    // The first process of a namespace ignores Ctrl-C, so it is killed when this one ends.
    let output = Command::new("setpriv")
        .args(["--pdeathsig", "KILL", "unshare"])
        .args(["--net", "--mount", "--pid", "--mount-proc", "--kill-child"])
        .arg(env::current_exe().unwrap())
        .args(["--ignored", "--exact", name])
        .env(IS_INSIDE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains("ok. 1 passed"), "{report}");
}

/// At first no name resolves.
pub struct Network {
    addresses: [String; 3],
    _own_files: TempDir,
}

impl Network {
    fn new() -> Self {
        let own_files = TempDir::new().unwrap();
        let own = own_files.path().display();
        shell(&format!(
            "for place in /run/netns /etc/netns; do mkdir -p $place; mount -t tmpfs none $place; done
             : >{own}/hosts; mount --bind {own}/hosts /etc/hosts
             echo 'hosts: files' >{own}/nsswitch; mount --bind {own}/nsswitch /etc/nsswitch.conf
             ip link set lo up
             ip link add name switch up type bridge
             ip address add 192.0.2.254/24 dev switch"
        ));
        let mut network = Network { addresses: Default::default(), _own_files: own_files };
        for seat in SEATS {
            shell(&format!(
                "mkdir /etc/netns/host{seat}; : >/etc/netns/host{seat}/hosts
                 ip netns add host{seat}
                 ip link add host{seat} up master switch type veth peer name eth0 netns host{seat}
                 ip -n host{seat} link set lo up
                 ip -n host{seat} link set eth0 up"
            ));
            network.set_address(seat, seat);
        }
        network
    }

    /// A command that runs the program in its first argument on a seat's host.
    pub fn on(&self, seat: u16) -> Command {
        let mut command = program("ip");
        command.args(["netns", "exec", &format!("host{seat}")]);
        command
    }

    /// Takes away the host's address, and gives it the one that ends in `number`.
    pub fn set_address(&mut self, seat: u16, number: u16) {
        let address = format!("192.0.2.{number}");
        shell(&format!(
            "ip -n host{seat} -4 address flush dev eth0
             ip -n host{seat} address add {address}/24 dev eth0"
        ));
        self.addresses[usize::from(seat) - 1] = address;
    }

    /// Makes these names resolve to the hosts' present addresses, everywhere.
    pub fn publish(&self, names: &[impl AsRef<str>; 3]) {
        let lines = self.addresses.iter().zip(names);
        let table: String = lines.map(|(it, name)| format!("{it} {}\n", name.as_ref())).collect();
        let files = SEATS.map(|seat| format!("/etc/netns/host{seat}/hosts"));
        for file in files.iter().map(String::as_str).chain(["/etc/hosts"]) {
            fs::write(file, &table).unwrap();
        }
    }

    /// Parts a host from the other two. The owner and clients still reach it.
    pub fn cut_off(&self, seat: u16) {
        let hosts = self.addresses.join(", ");
        self.drop_packets(seat, "input", &format!("ip saddr {{ {hosts} }}"));
        self.drop_packets(seat, "output", &format!("ip daddr {{ {hosts} }}"));
    }

    pub fn lose_packets(&self, seat: u16, percent: u8) {
        self.drop_packets(seat, "input", &format!("numgen random mod 100 < {percent}"));
    }

    pub fn has_dropped_packets(&self, seat: u16) -> bool {
        let rules = self.nft(seat, "list ruleset");
        rules.split("counter packets ").skip(1).any(|count| !count.starts_with('0'))
    }

    pub fn heal(&self, seat: u16) {
        self.nft(seat, "flush ruleset");
    }

    fn drop_packets(&self, seat: u16, hook: &str, which: &str) {
        let chain = format!("type filter hook {hook} priority 0; {which} counter drop;");
        self.nft(seat, &format!("table inet faults {{ chain {hook} {{ {chain} }}; }}"));
    }

    fn nft(&self, seat: u16, script: &str) -> String {
        run(self.on(seat).args(["nft", script])).succeeds()
    }
}

fn shell(script: &str) {
    run(Command::new("sh").args(["-ec", script])).succeeds();
}
