//! The real peers, started by the benchmark.

use super::{assert_served, bench, column, path_in, results};

#[test]
#[ignore = "needs etcd and valkey-server on the PATH"]
fn recipe_is_compared_with_etcd_and_valkey() {
    let results =
        results(&mut bench("--protocol raft --peers etcd,valkey --pipeline 4 --failover"));
    assert_served(&results, &["raft disk", "etcd", "valkey"]);
    assert_eq!(column(&results, "ratios", "/baseline"), ["etcd", "valkey"]);
    assert_eq!(column(&results, "failovers", "/system"), ["raft disk", "etcd"]);
}

#[test]
#[ignore = "needs JDK 25, and BFT_SMART"]
fn bft_smart_is_warmed_up_and_gives_checked_replies() {
    let mut sweep = bench("--reads 50 --pipeline 4 --level-off 5 --bft-smart");
    let results = results(sweep.arg(path_in("BFT_SMART")));
    assert_served(&results, &["bft-smart"]);
    assert_eq!(column(&results, "warm_ups", "/levelled_off"), ["false"]);
}
