//! Seats that get no secret.

use recipe_attestation::Tee;
use recipe_test_vendor::{Guest, Vendor};

use super::{Attested, NEW, OLD};
use crate::harness::{Process, SEATS, run, wait_until};

for_each_tee!(only_fresh_evidence_of_an_allowed_build_gets_the_secrets);
for_each_tee!(a_default_policy_refuses_the_test_root);
for_each_tee!(a_machine_without_the_platform_runs_no_replica);

impl Attested {
    /// Waits until a peer has refused the seat for `cause`, and sees that it has no secret: it would
    /// have made itself a certificate.
    #[track_caller]
    pub(super) fn assert_locked_out(&mut self, seat: u16, cause: &str) {
        let said = |cluster: &Self| cluster.nodes[&1].stderr().matches(cause).count();
        let refused =
            |cluster: &Self| cluster.status_of(1)["counters"]["refused_handshakes"].as_u64();
        let earlier = refused(self).unwrap();
        wait_until(cause, || said(self) > 0 && refused(self) > Some(earlier + 1));
        let row = self.status_of(seat);
        assert!(row["state"] == "waiting" && row["certificate_expires_at"].is_null(), "{row}");
        wait_until("its own verdict", || self.status_of(seat)["would_be_readmitted"] == false);
    }
}

fn only_fresh_evidence_of_an_allowed_build_gets_the_secrets(tee: Tee) {
    let mut cluster = Attested::serving(tee);
    cluster.set("key", "value");
    cluster.reboot(3, Guest::of_build(NEW));
    cluster.assert_locked_out(3, "is not allowed by the policy");
    cluster.reboot(3, Guest { debug: true, ..Guest::of_build(OLD) });
    cluster.assert_locked_out(3, "debug mode");
    cluster.reboot(3, Guest::of_build(OLD));
    cluster.wait_until_active();

    cluster.kill(3);
    cluster.device(3).set_replaying(true);
    cluster.launch(3);
    cluster.assert_locked_out(3, "made for another handshake");
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn evidence_that_another_cluster_accepted_is_refused() {
    let vendor = Vendor::new(Tee::Tdx);
    let [mut ours, mut theirs] = [(); 2].map(|()| Attested::planned(vendor.clone()));
    for cluster in [&mut ours, &mut theirs] {
        cluster.init();
        cluster.launch_all();
        cluster.start();
    }
    theirs.kill(3);
    theirs.device(3).set_replaying(true);
    ours.kill(3);
    let mut node = ours.node_command(3);
    ours.launch_as(3, node.env("RECIPE_TEE_DIR", theirs.device(3).path()));
    ours.assert_locked_out(3, "made for another handshake");
}

fn a_default_policy_refuses_the_test_root(tee: Tee) {
    let cluster = Attested::planned(Vendor::new(tee));
    run(&mut cluster.init_command()).succeeds();
    run(&mut cluster.node_command(1)).fails_with("is not the trusted one");
}

#[test]
fn the_owner_gives_no_secret_to_a_build_that_is_not_allowed() {
    let mut cluster = Attested::planned(Vendor::new(Tee::Snp));
    cluster.init();
    cluster.devices.iter().for_each(|device| device.set_guest(Guest::of_build(NEW)));
    cluster.launch_all();
    let mut start = Process::spawn(&mut cluster.command("start"));
    for seat in SEATS {
        start.wait_to_say(&format!("seat {seat}: evidence failed: its measurement"));
        assert!(cluster.status_of(seat)["certificate_expires_at"].is_null());
    }
}

fn a_machine_without_the_platform_runs_no_replica(tee: Tee) {
    let cluster = Attested::planned(Vendor::new(tee));
    cluster.init();
    let mut node = cluster.node_command(1);
    run(node.env("RECIPE_TEE_DIR", cluster.scratch().join("absent"))).fails_with("absent");
    assert!(cluster.service.requests().is_empty());
}
