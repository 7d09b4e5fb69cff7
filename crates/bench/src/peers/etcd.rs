//! etcd: three durable members. It is spared TLS, which Recipe is not.

use std::{path::Path, process::Command};

use anyhow::Result;
use itertools::Itertools;

use crate::{
    Api, Target,
    load::block_on,
    local::{Role, Yard, find_program, version_of},
    sweep::{Deployment, Leaders},
    wire::etcd::Etcd,
};

const MEMBERS: u16 = 3;
/// Room for large values and long sweeps. Old revisions go, as they would in production.
const SETTINGS: [&str; 5] = [
    "--quota-backend-bytes=8589934592",
    "--max-request-bytes=10485760",
    "--auto-compaction-mode=revision",
    "--auto-compaction-retention=100000",
    "--log-level=error",
];

pub(super) fn deploy(parent: &Path) -> Result<Deployment> {
    let program = find_program("etcd")?;
    let mut yard = Yard::open(parent, MEMBERS)?;
    let peer_url = |yard: &Yard, member| format!("http://{}", yard.address(100 + member));
    let cluster =
        (1..=MEMBERS).map(|member| format!("m{member}={}", peer_url(&yard, member))).join(",");
    for member in 1..=MEMBERS {
        let (client, peer) = (format!("http://{}", yard.address(member)), peer_url(&yard, member));
        let mut command = Command::new(&program);
        // It reads its flags from the environment too.
        command.env_clear().args(SETTINGS);
        command.args(["--name", &format!("m{member}"), "--initial-cluster", &cluster]);
        command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        // Apart from its HTTP port, gRPC is served without a multiplexer in the way.
        command
            .args(["--listen-client-http-urls", &format!("http://{}", yard.address(200 + member))]);
        yard.spawn(&format!("etcd member {member}"), Role::Server, &mut command)?;
    }
    let addresses = (1..=MEMBERS).map(|member| yard.address(member)).collect();
    let target = Target { addresses, credentials: None, api: Api::Etcd };
    let leaders = leaders(target.clone());
    yard.wait_for("etcd's leader", |_| leaders().is_ok_and(|found| !found.is_empty()))?;
    let settings = format!(
        "{}, {MEMBERS} members, linearizable reads, gRPC without TLS, {}",
        version_of(&program)?,
        SETTINGS.join(" ")
    );
    Ok(Deployment { leaders: Some(leaders), ..Deployment::local(target, yard, settings) })
}

pub(super) fn leaders(target: Target) -> Leaders {
    Box::new(move || {
        block_on(async {
            let mut leaders = Vec::new();
            for (index, address) in target.addresses.iter().enumerate() {
                let member = Etcd::open(address, target.credentials.as_ref()).await?;
                if member.is_leader().await? {
                    leaders.push(index);
                }
            }
            Ok(leaders)
        })?
    })
}
