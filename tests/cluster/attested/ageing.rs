//! More than a year without the owner. It needs libfaketime, which `FAKETIME_LIBRARY` names.

use std::{env, fs};

use recipe_attestation::Tee;
use recipe_test_vendor::Vendor;

use super::Attested;
use crate::harness::{SEATS, run, wait_until};

for_each_tee!(
    #[ignore = "needs libfaketime"]
    a_cluster_looks_after_itself_for_400_days
);

impl Attested {
    /// Moves the date for the vendor, and for every process of the cluster.
    fn set_days_ahead(&self, days: i64) {
        self.vendor.set_days_ahead(days);
        let (next, file) = (self.scratch().join("next date"), self.scratch().join("date"));
        fs::write(&next, format!("+{days}d")).unwrap();
        fs::rename(next, file).unwrap();
    }

    fn days_left(&self, seat: u16, what: &str) -> Option<i64> {
        self.status_of(seat)["days_left"][what].as_i64()
    }
}

fn a_cluster_looks_after_itself_for_400_days(tee: Tee) {
    let mut cluster = Attested::planned(Vendor::new(tee));
    let library = env::var_os("FAKETIME_LIBRARY").expect("FAKETIME_LIBRARY is not set");
    let date = cluster.scratch().join("date");
    cluster.environment.extend([
        ("LD_PRELOAD", library),
        ("FAKETIME_TIMESTAMP_FILE", date.into()),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ]);
    cluster.set_days_ahead(0);
    cluster.init();
    cluster.launch_all();
    cluster.start();
    let (owner, safe) = (cluster.directory.join("owner"), cluster.scratch().join("safe"));
    fs::rename(&owner, &safe).unwrap();

    // Seat 1 runs all that time. Collateral lasts 30 days.
    for (day, restarted) in (25..=400).step_by(25).zip([2, 3].into_iter().cycle()) {
        cluster.set_days_ahead(day);
        for seat in SEATS {
            wait_until(&format!("seat {seat} to renew on day {day}"), || {
                cluster.days_left(seat, "client_certificate") == Some(729 - day)
                    && cluster.days_left(seat, "collateral") == Some(29)
                    && cluster.days_left(seat, "server_certificate") >= Some(60)
            });
        }
        assert_eq!(cluster.status_of(restarted)["would_be_readmitted"], true);
        cluster.terminate(restarted);
        cluster.launch(restarted);
        cluster.wait_until_active();
        cluster.set("day", &day.to_string());
    }

    cluster.service.set_down(true);
    cluster.set_days_ahead(440);
    wait_until("a warning", || cluster.status_of(1)["would_be_readmitted"] == false);
    let table = run(&mut cluster.client_command("status")).succeeds();
    assert!(table.contains("expired"), "{table}");
    assert_eq!(cluster.get("day"), "400");

    // Once the owner has signed a date, no clock brings the collateral from before it back.
    let stale = fs::read(cluster.directory.join("node-3/collateral")).unwrap();
    cluster.service.set_down(false);
    SEATS.iter().for_each(|&seat| {
        wait_until("renewal", || cluster.days_left(seat, "collateral") == Some(29))
    });
    fs::rename(&safe, &owner).unwrap();
    cluster.policy("set", &[]).succeeds();
    wait_until("the new charter", || cluster.status_of(3)["charter_version"] == 2);
    cluster.terminate(3);
    fs::write(cluster.directory.join("node-3/collateral"), stale).unwrap();
    let mut node = cluster.node_command(3);
    node.env("FAKETIME", "+401d").env("RECIPE_COLLATERAL_FROM", "offline");
    run(&mut node).fails_with("expired");
}
