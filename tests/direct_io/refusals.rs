//! What is missing is named, and the node does not run over TCP instead.

use std::process::Command;

use crate::harness::files::edit;
use crate::harness::{Cluster, run};
use crate::namespace::{add_switch, isolated, shell};
use crate::protocols::raft;
use crate::scenarios::initialised;

/// Has `wrapper` run `command`.
pub fn under<'w>(wrapper: &'w mut Command, command: &Command) -> &'w mut Command {
    wrapper.arg(command.get_program()).args(command.get_args())
}

#[test]
fn init_refuses_addresses_that_cannot_work() {
    let cluster = Cluster::planned();
    for (flags, cause) in [
        ("--transport rdma", "does not work over loopback"),
        ("--transport dpdk --hosts ::1", "does not work over IPv6"),
        ("--transport dpdk --direct-hosts 192.0.2.1", "name one for each"),
        ("--direct-hosts 192.0.2.1,192.0.2.2,192.0.2.3", "has no use over tcp"),
    ] {
        run(cluster.command("init").args(flags.split(' '))).fails_with(cause);
        assert!(!cluster.directory.exists());
    }
}

#[test]
fn dpdk_without_a_device_or_permission_or_with_bad_options() {
    isolated(|| {
        add_switch();
        let cluster = initialised(raft(), "dpdk");
        run(&mut cluster.node_command(1)).fails_with("with --dpdk-device");
        for (flags, cause) in [
            ("absent0", "that `ip link` lists"),
            ("net_absent0", "install its driver"),
            ("ffff:ff:1f.7", "DPDK device ffff:ff:1f.7"),
            ("port1 --dpdk-mtu 100", "from 576 to 9000"),
            ("port1 --dpdk-mtu 9000", "lower the MTU"),
            ("port1 --dpdk-gateway 192.0.2.254", "as in 192.0.2.1/24"),
            ("port1 --dpdk-eal '", "open quote"),
        ] {
            run(cluster.node_command(1).arg("--dpdk-device").args(flags.split(' ')))
                .fails_with(cause);
        }

        let mut node = cluster.node_command(1);
        node.args(["--dpdk-device", "port1"]);
        let mut powerless = Command::new("setpriv");
        run(under(powerless.arg("--bounding-set=-net_raw"), &node)).fails_with("CAP_NET_RAW");

        edit(&cluster.config(), "direct_host = \"192.0.2.1\"", "");
        run(cluster.node_command(1).args(["--dpdk-device", "ffff:ff:1f.7"]))
            .fails_with("direct_host");
        edit(&cluster.config(), "\"dpdk\"", "\"tcp\"");
        run(&mut node).fails_with("leave out the --dpdk options");
    });
}

#[test]
fn rdma_without_a_card_or_its_libraries() {
    isolated(|| {
        let cluster = initialised(raft(), "rdma");
        run(&mut cluster.node_command(1)).fails_with("`rdma link` lists");
        shell("mount --bind /dev/null $(ldconfig -p | sed -n 's/.*librdmacm.so.1 .*=> //p;T;q')");
        run(&mut cluster.node_command(1)).fails_with("install librdmacm1");
    });
}
