//! Hosts in network namespaces, with a delay between them.
//!
//! Not every kernel has netem, so a proxy adds the delay. All hosts go by the address of one
//! gateway, which passes each port on to its host, as a router with port forwarding would.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use recipe_bench::local::BasePort;

use crate::harness::run;

/// In each direction.
pub const DELAY: Duration = Duration::from_millis(5);
/// The range that RFC 2544 sets aside for benchmarks.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);

/// Up to four hosts, counted from 1. Host N is reached on the ports of seat N.
pub struct Network {
    hosts: u16,
    /// It is this network's alone, so its names and addresses derive from it too.
    base_port: BasePort,
}

impl Network {
    pub fn of(hosts: u16) -> Self {
        let network = Network { hosts, base_port: BasePort::reserve(hosts).unwrap() };
        for host in 1..=hosts {
            let (name, [outer, inner]) = (network.name(host), network.link(host));
            for line in [
                format!("netns add {name}"),
                format!("link add {name} type veth peer name eth0 netns {name}"),
                format!("address add {outer}/30 dev {name}"),
                format!("link set {name} up"),
                format!("-n {name} address add {inner}/30 dev eth0"),
                format!("-n {name} link set eth0 up"),
                format!("-n {name} link set lo up"),
                format!("-n {name} route add default via {outer}"),
            ] {
                run(Command::new("ip").args(line.split(' '))).succeeds();
            }
            for block in [0, 100, 200] {
                forward(network.gateway(), inner, network.port(block + host));
            }
        }
        network
    }

    pub fn gateway(&self) -> Ipv4Addr {
        self.link(1)[0]
    }

    pub fn port(&self, offset: u16) -> u16 {
        self.base_port.number + offset
    }

    pub fn address(&self, offset: u16) -> String {
        format!("{}:{}", self.gateway(), self.port(offset))
    }

    /// A command that runs the program in its first argument on `host`.
    pub fn on(&self, host: u16) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.name(host)]);
        command
    }

    fn name(&self, host: u16) -> String {
        format!("recipe{}", self.port(host))
    }

    /// The two ends of a host's link.
    fn link(&self, host: u16) -> [Ipv4Addr; 2] {
        let subnet = FIRST_ADDRESS.to_bits() + 4 * u32::from(self.port(host));
        [1, 2].map(|end| Ipv4Addr::from_bits(subnet + end))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in 1..=self.hosts {
            for kind in ["link", "netns"] {
                run(Command::new("ip").args([kind, "delete", &self.name(host)]));
            }
        }
    }
}

fn forward(gateway: Ipv4Addr, host: Ipv4Addr, port: u16) {
    let listener = TcpListener::bind((gateway, port)).unwrap();
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            if let Ok(callee) = TcpStream::connect((host, port)) {
                delay(caller.try_clone().unwrap(), callee.try_clone().unwrap());
                delay(callee, caller);
            }
        }
    });
}

/// Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth.
fn delay(mut from: TcpStream, mut to: TcpStream) {
    let (depart, in_transit) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            let _ = depart.send((Instant::now() + DELAY, bytes[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let _ = in_transit.into_iter().try_for_each(|(arrival, bytes)| {
            thread::sleep(arrival - Instant::now());
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}
