//! Stock client libraries, with nothing but TLS set. `.ci/clients` installs those in
//! `tests/libraries`, and names a directory with a program for each in `RECIPE_LIBRARIES`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use redis::{Commands, ExistenceCheck, SetOptions};

use crate::harness::{Cluster, run};

fn works_at_every_seat(library: &str) {
    let programs = std::env::var_os("RECIPE_LIBRARIES").expect("run this by .ci/clients");
    let cluster = Cluster::serving();
    for endpoint in cluster.endpoints() {
        let mut program = Command::new(Path::new(&programs).join(library));
        let finished = run(program.arg(endpoint.port.to_string()).arg(&endpoint.credentials));
        assert_eq!(finished.stderr, "");
        finished.succeeds();
        assert_eq!(cluster.get("finished"), format!("{library} at {}", endpoint.port));
    }
}

#[test]
#[ignore = "needs redis-py"]
fn redis_py() {
    works_at_every_seat("redis-py");
}

#[test]
#[ignore = "needs go-redis"]
fn go_redis() {
    works_at_every_seat("go-redis");
}

#[test]
#[ignore = "needs ioredis"]
fn ioredis() {
    works_at_every_seat("ioredis");
}

#[test]
fn the_redis_crate() -> redis::RedisResult<()> {
    let cluster = Cluster::serving();
    let [mut client, mut other] = [2, 3].map(|seat| cluster.endpoint(seat).connect());
    let () = client.mset(&[("a", 1), ("b", 2)])?;
    let if_absent = SetOptions::default().conditional_set(ExistenceCheck::NX);
    assert_eq!(client.set_options::<_, _, Option<String>>("a", 9, if_absent)?, None);
    assert_eq!(client.mget::<_, Vec<Option<u8>>>(&["a", "none"])?, [Some(1), None]);
    assert_eq!(client.incr::<_, _, f64>("b", 0.5)?, 2.5);
    assert!(client.set_ex::<_, _, ()>("c", 1, 10).unwrap_err().to_string().contains("expiry"));

    let mut attempts = 0;
    let (doubled,): (u8,) = redis::transaction(&mut client, &["a"], |client, writes| {
        let old: u8 = client.get("a")?;
        attempts += 1;
        if attempts == 1 {
            let () = other.set("a", 21)?;
        }
        writes.set("a", 2 * old).ignore().get("a").query(client)
    })?;
    assert_eq!((doubled, attempts), (42, 2));
    let keys: BTreeSet<String> = client.scan_match("?")?.collect::<Result<_, _>>()?;
    assert_eq!(keys, ["a", "b"].map(String::from).into());
    Ok(())
}
