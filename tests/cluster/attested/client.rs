//! `recipe-client` checks the seats' evidence.

use std::fs;

use recipe_attestation::{EvidenceError, Tee};
use recipe_client::{Error, Options};
use recipe_test_vendor::Guest;

use super::{Attested, NEW, OLD};
use crate::harness::files::edit;
use crate::harness::{SEATS, run, wait_for, wait_until};
use crate::rust_client::{connect, options, wait};

for_each_tee!(a_client_refuses_a_build_that_its_policy_lacks);

fn refusal(options: Options) -> Option<EvidenceError> {
    match wait(options.connect()) {
        Err(Error::Evidence { cause, .. }) => Some(cause),
        _ => None,
    }
}

fn a_client_refuses_a_build_that_its_policy_lacks(tee: Tee) {
    let cluster = Attested::serving(tee);
    let (copy, quotes) = (cluster.copy_for_owner("copy"), || cluster.device(1).quotes());
    let (config, before) = (copy.join("cluster.toml"), quotes());
    for count in 1..=20 {
        let client = wait(options(&cluster).first_seat(1).connect()).unwrap();
        assert_eq!(wait(client.incr("n")).unwrap(), count);
    }
    assert!((1..10).contains(&(quotes() - before)));

    edit(&config, &cluster.measurement(OLD), &cluster.measurement(NEW));
    assert!(matches!(refusal(Options::new(&copy)), Some(EvidenceError::UnlistedMeasurement(_))));
    assert!(wait(Options::new(&copy).dangerous_skip_evidence().connect()).is_ok());

    let text = fs::read_to_string(cluster.config()).unwrap();
    for (key, digits) in [("cluster", 32), ("owner", 64)] {
        let line = text.lines().find(|line| line.starts_with(&format!("{key} ="))).unwrap();
        fs::write(&config, text.replace(line, &format!("{key} = \"{:0digits$}\"", 0))).unwrap();
        assert_eq!(refusal(Options::new(&copy)), Some(EvidenceError::WrongBinding));
    }
}

#[test]
fn a_long_lived_client_takes_up_the_files_for_a_new_build() {
    let mut cluster = Attested::serving(Tee::Tdx);
    let (client, outdated) = (connect(&cluster), cluster.copy_for_owner("outdated"));
    assert_eq!(wait(client.incr("n")).unwrap(), 1);
    cluster.policy("allow", &[&cluster.measurement(NEW)]).succeeds();
    for seat in SEATS {
        cluster.reboot(seat, Guest::of_build(NEW));
        cluster.wait_until_active();
    }
    assert!(matches!(refusal(Options::new(outdated)), Some(EvidenceError::UnlistedMeasurement(_))));
    assert_eq!(wait(client.incr("n")).unwrap(), 2);

    // New keys for the owner, on top of a rotation of those that it had.
    cluster.policy("revoke", &[&cluster.measurement(OLD)]).succeeds();
    run(&mut cluster.owner_command("owner", "rotate")).succeeds();
    assert_eq!(wait(connect(&cluster).incr("n")).unwrap(), 3);
}

#[test]
fn a_client_refuses_collateral_that_has_expired_by_its_date() {
    let cluster = Attested::serving(Tee::Sgx);
    let config = cluster.copy_for_owner("later").join("cluster.toml");
    let mut document: toml_edit::DocumentMut =
        fs::read_to_string(&config).unwrap().parse().unwrap();
    let later = cluster.vendor.now() + 40 * 24 * 3600;
    document["policy"]["date_floor"] = toml_edit::value(later.cast_signed());
    fs::write(&config, document.to_string()).unwrap();
    let options = Options::new(config.parent().unwrap());
    let cause = wait_for("a verdict", || refusal(options.clone()));
    assert!(matches!(cause, EvidenceError::Expired { .. }), "{cause}");
    wait_until("a connection", || {
        wait(options.clone().dangerous_skip_evidence().connect()).is_ok()
    });
}
