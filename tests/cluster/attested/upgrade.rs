//! `recipe policy`.

use std::fs;
use std::net::TcpListener;

use recipe_attestation::Tee;
use recipe_test_vendor::{Guest, OLD_FIRMWARE_ADVISORY, Vendor};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Attested, NEW, OLD};
use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Endpoint, Process, SEATS, recipe, run, wait_until};
use crate::members::begin_adding;

for_each_tee!(a_cluster_upgrades_under_load);

/// The client's files, trusting only the first of the authorities that it has now.
fn trusting_only_the_present_authority(cluster: &Cluster) -> Endpoint {
    let credentials = cluster.copy_for_owner("outdated").join("client");
    let bundle = fs::read_to_string(credentials.join("ca.pem")).unwrap();
    assert_eq!(CertificateDer::pem_slice_iter(bundle.as_bytes()).count(), 2);
    let first = bundle.split_inclusive("-----END CERTIFICATE-----\n").next().unwrap();
    fs::write(credentials.join("ca.pem"), first).unwrap();
    Endpoint { credentials, ..cluster.endpoint(1) }
}

fn a_cluster_upgrades_under_load(tee: Tee) {
    let mut cluster = Attested::serving(tee);
    let (old, new) = (cluster.measurement(OLD), cluster.measurement(NEW));
    let owners_copy = cluster.copy_for_owner("copy");
    cluster.set("key", "before");
    let (backup, load) = (cluster.back_up("before"), cluster.load());

    cluster.policy("allow", &[&new]).succeeds();
    let outdated = trusting_only_the_present_authority(&cluster);
    let midway = cluster.copy_for_owner("midway");
    for seat in SEATS {
        if seat == 2 {
            cluster
                .policy("revoke", &[&old])
                .ends_with_error("would leave the cluster without a quorum");
        }
        cluster.reboot(seat, Guest::of_build(NEW));
        cluster.wait_until_active();
        load.wait_for_all();
    }
    let ping = |endpoint: &Endpoint| redis::cmd("PING").exec(&mut endpoint.try_connect()?);
    ping(&outdated).unwrap();
    let (old_disk, mut open) = (snapshot(&cluster.data(3)), cluster.endpoint(1).connect());

    cluster.policy("revoke", &[&old]).succeeds();
    load.wait_for_all();
    redis::cmd("SET").arg(&["key", "after"]).exec(&mut open).unwrap();
    ping(&Endpoint { credentials: midway.join("client"), ..cluster.endpoint(1) }).unwrap();
    assert!(ping(&outdated).is_err());
    let config = fs::read_to_string(cluster.config()).unwrap();
    assert!(config.contains(&new) && !config.contains(&old), "{config}");
    cluster.policy("revoke", &[&old]).fails_with("does not allow");

    cluster.reboot(3, Guest::of_build(OLD));
    cluster.assert_locked_out(3, "is not allowed by the policy");
    let ledger = load.finish();

    // The copy was made before either change, and seat 3's disk before the revocation.
    cluster.kill_all();
    restore(&cluster.data(3), &old_disk);
    cluster.device(3).set_guest(Guest::of_build(NEW));
    cluster.launch_all();
    run(recipe().arg("start").arg(&owners_copy)).succeeds();
    cluster.nodes.get_mut(&3).unwrap().wait_to_say("a key that is no longer in use");
    cluster.wait_until_active();
    ledger.check(&cluster.endpoint(3));
    assert_eq!(cluster.get("key"), "after");

    let revived = Cluster::planned();
    run(&mut revived.restore_command(&cluster.back_up("after"), &midway)).succeeds();
    assert!(!fs::read_to_string(revived.config()).unwrap().contains(&old));
    let revived = Cluster::planned();
    let mut restore = revived.restore_command(&backup, &cluster.directory);
    run(&mut restore).fails_with("a key that has been replaced");
    run(restore.arg("--trust-retired-key")).succeeds();
}

#[test]
fn an_advisory_is_accepted_while_the_cluster_serves_or_waits() {
    let mut cluster = Attested::serving(Tee::Sgx);
    cluster.set("key", "value");
    cluster.vendor.change(|terms| terms.platform = ("OutOfDate", &[OLD_FIRMWARE_ADVISORY]));
    let degraded = cluster.vendor.collateral(&Guest::default()).to_file();
    for seat in SEATS {
        fs::write(cluster.directory.join(format!("node-{seat}/collateral")), &degraded).unwrap();
        wait_until("the status to warn", || {
            cluster.status_of(seat)["would_be_readmitted"] == false
        });
    }
    let table = run(&mut cluster.client_command("status")).succeeds();
    assert!(table.contains("Seat 2 would not be readmitted: its TCB is degraded"), "{table}");
    assert_eq!(cluster.get("key"), "value");
    cluster.policy("set", &["--accept-advisory", OLD_FIRMWARE_ADVISORY]).succeeds();
    wait_until("the warning to end", || cluster.status_of(2)["would_be_readmitted"] == true);

    cluster.kill_all();
    cluster.devices.iter().for_each(|device| device.set_guest(Guest::of_build(NEW)));
    cluster.launch_all();
    let allowed = cluster.policy("allow", &[&cluster.measurement(NEW)]);
    assert!(allowed.stderr.contains("The seats are waiting"), "{}", allowed.stderr);
    allowed.succeeds();
    cluster.start();
    assert_eq!(cluster.get("key"), "value");
}

#[test]
fn bad_policies_are_refused_before_anything_is_signed() {
    let cluster = Attested::planned(Vendor::new(Tee::Tdx));
    run(cluster.founding_command("init").args(["--platform", "tdx"])).fails_with("--measurement");
    run(cluster.founding_command("init").args(["--measurement", "ab"]))
        .fails_with("measures nothing");
    cluster.init();
    cluster.policy("allow", &["abcd"]).fails_with("measurement");
    cluster.policy("allow", &["xyz"]).fails_with("hexadecimal");
    cluster.policy("set", &["--minimum-tcb", "speed=3"]).fails_with("speed");

    let config = fs::read_to_string(cluster.config()).unwrap();
    fs::write(
        cluster.config(),
        config.replace(&cluster.measurement(OLD), &cluster.measurement(NEW)),
    )
    .unwrap();
    run(&mut cluster.node_command(1)).fails_with("needs the owner's signature");

    let software = Cluster::initialised();
    run(software.owner_command("policy", "allow").arg("ab")).fails_with("measures nothing");
}

#[test]
fn a_build_and_a_client_are_revoked_beside_an_unfinished_addition_and_rotation() {
    let mut cluster = Attested::serving(Tee::Tdx);
    let new = cluster.measurement(NEW);
    cluster.set("key", "value");
    cluster.policy("allow", &[&new]).succeeds();
    run(cluster.owner_command("client", "add").arg("leaked")).succeeds();
    let _add = begin_adding(&cluster);
    // Seat 3 serves, but the owner cannot reach it, and so never learns that it has sealed its disk.
    let dead_end = TcpListener::bind("127.0.0.1:0").unwrap();
    let detour = [(3, dead_end.local_addr().unwrap().port())].into_iter();
    let far = cluster.provision("owner", detour);
    let mut rotate = Process::spawn(recipe().args(["policy", "set", "--rotate-keys"]).arg(&far));
    rotate.wait_to_say("sealing their disks");

    run(recipe().args(["client", "revoke"]).arg(&far).arg("leaked")).succeeds();
    cluster.policy("revoke", &[&new]).succeeds();
    assert!(!fs::read_to_string(cluster.config()).unwrap().contains(&new));
    drop(rotate);
    cluster.wait_until_active();
    assert_eq!(cluster.get("key"), "value");
}
