//! `pin_vault/`, on real clusters.

#[path = "../pin_vault/client.rs"]
mod client;
#[path = "../pin_vault/service.rs"]
mod service;
#[path = "../pin_vault/specification.rs"]
mod specification;

use recipe_sdk::client::Credentials;
use recipe_sdk::tokio;

use self::client::{Opening, VaultClient};
use crate::harness::files::{restore, snapshot};
use crate::harness::{Cluster, Process, example, run};

const VAULT: &str = "pin_vault";

async fn connect(cluster: &Cluster, seat: u16) -> client::Result<VaultClient> {
    let credentials = Credentials::load(&cluster.path("client"))?;
    VaultClient::connect(&cluster.address(seat), &credentials).await
}

#[tokio::test(crate = "tokio")]
async fn wrong_guesses_in_a_row_destroy_the_secret() -> client::Result<()> {
    let cluster = Cluster::serving(VAULT, 3);
    let mut vault = connect(&cluster, 2).await?;
    assert_eq!(vault.open("alice", "1234").await?, Opening::NoDeposit);
    assert_eq!(vault.guesses_left("alice").await?, None);
    assert!(vault.deposit("alice", "1234", b"key").await?);
    assert!(!vault.deposit("alice", "0000", b"another").await?);

    for (pin, opening) in [
        ("0000", Opening::WrongPin { guesses_left: 2 }),
        ("1234", Opening::Secret(b"key".into())),
        ("123", Opening::WrongPin { guesses_left: 2 }),
        ("12345", Opening::WrongPin { guesses_left: 1 }),
        ("", Opening::Destroyed),
        ("1234", Opening::Destroyed),
    ] {
        assert_eq!(vault.open("alice", pin).await?, opening, "PIN {pin:?}");
    }
    assert!(!vault.deposit("alice", "0000", b"another").await?);
    Ok(())
}

#[tokio::test(crate = "tokio")]
async fn an_old_disk_gives_no_guesses_back() -> client::Result<()> {
    let mut cluster = Cluster::serving(VAULT, 3);
    assert!(connect(&cluster, 1).await?.deposit("alice", "1234", b"key").await?);
    let disk = cluster.path("node-1/data");
    cluster.kill(1);
    let before_any_guess = snapshot(&disk);
    cluster.start();

    // First the seat rejoins the live cluster; then all lose power, and only disks are left.
    for (guesses_left, loses_power) in [(2, false), (1, true)] {
        let opening = connect(&cluster, 1).await?.open("alice", "0000").await?;
        assert_eq!(opening, Opening::WrongPin { guesses_left });
        if loses_power {
            cluster.kill_all()
        } else {
            cluster.kill(1)
        }
        restore(&disk, &before_any_guess);
        cluster.start();
        for seat in 1..=3 {
            let left = connect(&cluster, seat).await?.guesses_left("alice").await?;
            assert_eq!(left, Some(guesses_left), "at seat {seat}");
        }
    }
    Ok(())
}

#[test]
fn up_suggests_call_and_call_reaches_the_service() {
    let cluster = Cluster::initialised(VAULT, 3);
    let mut up = Process::spawn(&mut cluster.command("up"));
    up.wait_to_say("Ctrl-C");
    let welcome = up.stdout();
    assert!(welcome.contains("pin_vault call ") && !welcome.contains(" set "), "{welcome}");

    assert_eq!(cluster.ask(&["call", "deposit", "bob", "-1", "his key"]), "1\n");
    assert_eq!(cluster.ask(&["call", "OPEN", "bob", "-1"]), "his key\n");
    for words in [&["call", "OPEN", "bob"][..], &["call", "GUESSES"], &["get", "secret:bob"]] {
        run(cluster.client().args(words)).fails_with("the cluster refused: ERR use DEPOSIT");
    }
}

#[test]
fn help_and_errors_name_the_program() {
    let help = run(example(VAULT).arg("--help")).succeeds();
    assert!(help.contains("pin_vault up demo") && help.contains("  call "), "{help}");
    assert!(!help.contains("  bench ") && !help.contains("recipe"), "{help}");
    run(example(VAULT).arg("call")).fails_with("see `pin_vault call --help`");
    let cluster = Cluster::initialised(VAULT, 3);
    run(cluster.client().args(["call", "GUESSES", "bob"])).fails_with("see `pin_vault status`");
}
