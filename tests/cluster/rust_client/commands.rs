//! What the client's methods mean.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use futures_util::future::join_all;
use recipe_client::{CallError, Pipeline, Reply};

use super::{connect, options, wait};
use crate::harness::{Cluster, run};
use crate::protocols::abd;

fn some(text: &str) -> Option<Vec<u8>> {
    Some(text.into())
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, CallError>, text: &str) {
    let error = outcome.err().unwrap();
    assert!(error.is_outcome_known() && error.to_string().contains(text), "{error}");
}

#[test]
fn each_method_has_its_commands_meaning() -> Result<(), CallError> {
    let cluster = Cluster::serving();
    let client = connect(&cluster);
    wait(async {
        client.mset(&[("a", "1"), ("b", "x")]).await?;
        assert_eq!(client.mget(["a", "none"]).await?, [some("1"), None]);
        assert_eq!([client.incr("a").await?, client.incr_by("a", -5).await?], [2, -3]);
        assert_eq!([client.append("b", "yz").await?, client.strlen("b").await?], [3, 3]);
        assert!(!client.set_if_absent("b", "0").await? && client.set_if_absent("c", "0").await?);
        assert!(!client.set_if_present("d", "1").await? && client.set_if_present("c", "1").await?);
        assert!(!client.compare_and_set("c", "0", "2").await?);
        assert!(client.compare_and_set("c", "1", "2").await?);
        assert_eq!(
            [client.swap("c", "3").await?, client.get_del("c").await?],
            [some("2"), some("3")]
        );
        assert_eq!([client.exists(["a", "b", "c"]).await?, client.dbsize().await?], [2, 2]);
        assert_fails(client.incr("b").await, "not an integer");
        assert_eq!(client.del(["a", "b", "c"]).await?, 2);

        let (mut pipeline, keys) = (Pipeline::new(), (0..3000).map(|it| format!("k{it}")));
        pipeline.get("k0").call(&["FLY"]).set("other", "");
        keys.clone().for_each(|key| _ = pipeline.set(key, "v"));
        let replies = client.run(pipeline).await?;
        assert!(matches!(replies[..2], [Reply::Nil, Reply::Error(_)]) && replies.len() == 3003);
        let (mut scan, mut found) = (client.scan("k*"), BTreeSet::new());
        while let Some(key) = scan.next_key().await? {
            assert!(found.insert(String::from_utf8(key).unwrap()));
        }
        assert_eq!(found, keys.collect());
        Ok(())
    })
}

#[test]
fn calls_keep_their_order_past_the_budget_and_may_be_dropped() {
    let cluster = Cluster::serving();
    let client = connect(&cluster);
    wait(async {
        assert!(client.incr("n").now_or_never().is_none_or(|sum| sum.is_ok()));
        let sums = join_all((0..40_000).map(|_| client.incr("n"))).await;
        assert!(sums.into_iter().map(Result::unwrap).eq(2..40_002));
    });
}

#[test]
fn what_would_harm_the_shared_connection_is_not_sent() {
    let cluster = Cluster::serving();
    let client = connect(&cluster);
    wait(async {
        for name in ["multi", "HELLO", "QUIT", "WATCH"] {
            assert_fails(client.call(&[name]).await, "a connection of its own");
        }
        assert_fails(client.call(&["RECIPE.OPEN"]).await, "the client's own");
        assert_fails(client.call(&[""; 0]).await, "needs a name");
        assert_fails(client.set("k", vec![0; 18 << 20]).await, "at most");
        let mut escape = Pipeline::new();
        escape.call(&["DISCARD"]).incr("n");
        assert_fails(client.exec(escape).await, "DISCARD");
        assert_eq!(client.incr("n").await.unwrap(), 1);
    });
}

#[test]
fn a_watch_outlasts_its_seat_and_aborts_on_a_change() {
    let mut cluster = Cluster::serving();
    let client = wait(options(&cluster).first_seat(cluster.coordinator() as u8).connect()).unwrap();
    let [kept, changed] = ["kept", "changed"].map(|key| wait(client.watch([key])).unwrap());
    cluster.kill(cluster.coordinator());
    cluster.set("changed", "1");
    let mut commands = Pipeline::new();
    commands.incr("n").get("n");
    assert_eq!(wait(changed.exec(commands.clone())).unwrap(), None);
    let replies = wait(kept.exec(commands.clone())).unwrap().unwrap();
    assert_eq!(replies, [Reply::Integer(1), Reply::Bulk("1".into())]);
    commands.call(&["EXPIRE", "n", "1"]);
    assert_fails(wait(client.exec(commands)), "expiry needs a clock");
    assert_eq!(cluster.get("n"), "1");
}

#[test]
fn a_client_has_its_rights_and_no_more() {
    let cluster = Cluster::serving();
    let added = |arguments: &[&str]| {
        run(cluster.owner_command("client", "add").args(arguments)).succeeds();
        let files = cluster.directory.join("clients").join(arguments[0]);
        let options = options(&cluster).credentials(files);
        crate::harness::wait_for("a seat to know it", || wait(options.clone().connect()).ok())
    };
    let (reader, shop) = (added(&["reader", "--read-only"]), added(&["shop", "--prefix", "shop/"]));
    let mut beyond = Pipeline::new();
    beyond.get("secret").set("shop/b", "1");
    wait(async {
        shop.set("shop/a", "1").await.unwrap();
        assert_fails(shop.set("secret", "1").await, "NOPERM");
        assert_fails(shop.exec(beyond.clone()).await, "NOPERM");
        assert_fails(shop.watch(["secret"]).await.unwrap().exec(Pipeline::new()).await, "NOPERM");
        assert!(matches!(shop.run(beyond).await.unwrap()[..], [Reply::Error(_), Reply::Simple(_)]));
        assert_eq!(reader.call(&["GET", "shop/a"]).await.unwrap(), Reply::Bulk("1".into()));
        assert_fails(reader.del(["shop/a"]).await, "NOPERM");
    });
    run(cluster.owner_command("client", "revoke").arg("shop")).succeeds();
    let error = crate::harness::wait_for("the revocation", || wait(shop.get("shop/a")).err());
    assert!(matches!(&error, CallError::Unavailable(cause) if cause.is_revocation()), "{error}");
}

#[test]
fn abd_serves_single_keys_and_refuses_the_rest() {
    let cluster = Cluster::serving_with(abd());
    let client = connect(&cluster);
    wait(async {
        client.set("k", "1").await.unwrap();
        assert_eq!(client.get("k").await.unwrap(), some("1"));
        assert_fails(client.incr("k").await, "total order");
        assert_fails(client.watch(["k"]).await, "no transactions");
    });
}
