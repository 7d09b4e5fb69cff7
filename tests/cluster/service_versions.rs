//! A service that changes between builds.

use std::sync::Arc;

use recipe_core::store::{Contents, StoreError, Writer};
use recipe_core::{Access, Command, Reply, Service};
use recipe_host::DataDirectory;
use recipe_replica::{KeyValue, Limits};

use crate::harness::in_process::ThreadNode;
use crate::harness::{Cluster, SEATS, run, wait_until};

/// Version 2 of the key-value service, in which `INCR` adds two.
struct Doubling {
    has_previous: bool,
}

impl Service for Doubling {
    fn name(&self) -> &str {
        KeyValue.name()
    }

    fn version(&self) -> u32 {
        2
    }

    fn previous(&self) -> Option<Arc<dyn Service>> {
        self.has_previous.then(|| Arc::new(KeyValue) as _)
    }

    fn access(&self, command: Command) -> Access {
        KeyValue.access(command)
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        KeyValue.read(command, store, reply)
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        if command.is("INCR") {
            KeyValue.write(command, store, Reply::new(&mut Vec::new()))?;
        }
        KeyValue.write(command, store, reply)
    }
}

fn launch_new_build(cluster: &Cluster, seat: u16, has_previous: bool) -> ThreadNode {
    let disk = DataDirectory::try_lock(&cluster.data(seat)).unwrap().unwrap();
    let service = Arc::new(Doubling { has_previous });
    ThreadNode::launch_serving(cluster, seat, disk, Limits::default(), service)
}

#[test]
fn all_seats_change_version_at_one_place_in_the_log() {
    let mut cluster = Cluster::serving();
    let all_active =
        |cluster: &Cluster| wait_until("all seats", || cluster.states() == ["active"; 3]);
    let increment =
        |cluster: &Cluster| run(cluster.client_command("call").args(["INCR", "n"])).succeeds();
    let raise = |cluster: &Cluster| {
        run(cluster.owner_command("policy", "set").args(["--service-version", "2"]))
    };
    let mut nodes = Vec::new();
    for seat in SEATS {
        raise(&cluster).fails_with("lacks version 2");
        cluster.terminate(seat);
        nodes.push(launch_new_build(&cluster, seat, true));
        all_active(&cluster);
        assert_eq!(increment(&cluster), format!("{seat}\n"));
    }
    raise(&cluster).succeeds();
    assert_eq!(increment(&cluster), "5\n");

    // Each seat replays entries of both versions from its own journal.
    nodes.clear();
    let stopped = launch_new_build(&cluster, 3, false);
    nodes.extend([1, 2].map(|seat| launch_new_build(&cluster, seat, true)));
    run(cluster.command("start").args(["--without", "3"])).succeeds();
    assert!(stopped.failure().contains("version 1 of the service"));
    cluster.launch(3);
    wait_until("a refusal", || cluster.status_of(1)["counters"]["refused_handshakes"] != 0);
    assert_eq!(cluster.states()[2], "waiting");
    for seat in [1, 2] {
        assert_eq!(cluster.endpoint(seat).read::<(u32,)>(redis::pipe().get("n")), (5,));
    }
}
