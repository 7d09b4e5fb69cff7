//! The real host on a thread of the test, over a disk of the test's choosing.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use recipe_core::store::MappedArena;
use recipe_core::transport::Transport;
use recipe_core::{Entropy, Seat, Service};
use recipe_host::{Node, SystemClock, Volume};
use recipe_replica::{Failure, KeyValue, Limits, Replica, Setup, SignedCharter, Stored};
use recipe_transport::TcpTransport;
use recipe_transport::net::{Address, Listener};
use tokio::sync::oneshot;

use super::{Cluster, SEATS, wait_for, wait_until};

/// Dropping it stops the node.
pub struct ThreadNode {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<Option<Failure>>>,
}

impl ThreadNode {
    pub fn launch(
        cluster: &Cluster,
        seat: u16,
        disk: impl Volume + 'static,
        limits: Limits,
    ) -> Self {
        ThreadNode::launch_serving(cluster, seat, disk, limits, Arc::new(KeyValue))
    }

    pub fn launch_serving(
        cluster: &Cluster,
        seat: u16,
        disk: impl Volume + 'static,
        limits: Limits,
        service: Arc<dyn Service>,
    ) -> Self {
        let id = |seat: u16| Seat::try_from(seat as u8).unwrap();
        let home = cluster.directory.join(format!("node-{seat}"));
        let ports = [Cluster::client_port, Cluster::peer_port, Cluster::metrics_port]
            .map(|port| port(cluster, seat));
        let addresses = SEATS.map(|seat| {
            (id(seat), Address { host: "127.0.0.1".into(), port: cluster.peer_port(seat) })
        });
        let protocol = cluster.protocol;
        let assemble = move || {
            // A child that another test is spawning holds our old sockets until it has started.
            let bind = |port| Listener::bind((Ipv4Addr::LOCALHOST, port).into()).ok();
            let [clients, peers, metrics] = ports.map(|port| wait_for("a port", || bind(port)));
            let transport = TcpTransport::new(addresses, Some(peers));
            let charter: SignedCharter = read(&home.join("charter"));
            let platform = recipe_attestation::platform(&charter.charter().platform).unwrap();
            let clock = SystemClock::start();
            let setup = Setup {
                platform: platform.clone(),
                charter,
                seat: id(seat),
                ticket: read(&home.join("ticket")),
                server_names: vec!["127.0.0.1".into(), "localhost".into()],
                protocol,
                service,
                entropy: Entropy::from_system(),
                arena: Box::new(MappedArena::anonymous()),
                max_frame_bytes: transport.max_frame_bytes(),
                limits,
            };
            Node {
                replica: Replica::new(setup, clock.now()).unwrap(),
                clock,
                platform,
                process: Default::default(),
                data: Arc::new(disk),
                keep_charter: Box::new(drop),
                transport: Box::new(transport),
                clients,
                metrics,
            }
        };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                tokio::select! {
                    failure = assemble().run() => Some(failure.unwrap()),
                    _ = stopped => None,
                }
            })
        });
        ThreadNode { stop: Some(stop), thread: Some(thread) }
    }

    /// Waits for the replica to stop by itself, and returns why it did.
    #[track_caller]
    pub fn failure(mut self) -> String {
        wait_until("the replica to stop", || self.thread.iter().all(JoinHandle::is_finished));
        self.thread.take().unwrap().join().unwrap().unwrap().to_string()
    }
}

impl Drop for ThreadNode {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn read<T: Stored>(path: &Path) -> T {
    T::from_bytes(&fs::read(path).unwrap()).unwrap()
}
