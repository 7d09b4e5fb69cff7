//! A seat whose syncs never return.

use std::time::Duration;

use recipe_core::ProtocolKind;

use super::site::{Conditions, Site};
use crate::harness::{Load, wait_until};
use crate::monitoring::http_get;

for_each_protocol!(it_is_not_ready_and_the_others_are_not_safe_to_restart);

fn it_is_not_ready_and_the_others_are_not_safe_to_restart(protocol: ProtocolKind) {
    let site = Site::serving(protocol, Conditions::default());
    let (cluster, ranked) = (&site.cluster, site.by_rank());
    let (others, stalled) = ([ranked[0], ranked[1]], ranked[2]);
    let is_safe_to_restart = |seat| cluster.status_of(seat)["would_be_readmitted"] == true;
    wait_until("all to be well", || others.into_iter().all(is_safe_to_restart));

    let load = Load::start(protocol, others.map(|seat| cluster.endpoint(seat)).into());
    site.disk(stalled).set_sync_time(Duration::from_hours(1));
    wait_until("the stall to show", || site.status(stalled)["hindrance"] == "disk_stalled");
    assert_eq!(http_get(cluster, stalled, "/readyz").0, 503);
    load.wait_for_all();
    assert_eq!(others.map(is_safe_to_restart), [false; 2]);
    let ledger = load.finish();

    site.disk(stalled).set_sync_time(Duration::ZERO);
    site.wait_until_active();
    ledger.check(&cluster.endpoint(stalled));
}
