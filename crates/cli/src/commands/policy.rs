//! `recipe policy`: which builds and machines may be replicas.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use recipe_attestation::{Measurement, Policy, PolicyEdit};
use recipe_replica::owner::{Steward, TermsChange};
use tokio::time::timeout;

use crate::directory::{CLIENT_FILES, ClusterDirectory};
use crate::options::PolicyOptions;
use crate::options::Without;
use crate::output::{self, note, shell_word};
use crate::owner::{Onlooker, is_steady, lock_for_change, name_seats, refusals};

const MENTION_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Subcommand)]
pub enum Command {
    /// Allow a build, so that seats can be restarted on it one by one
    Allow(Build),
    /// Lock a build out, and replace the storage key and the replicas' certificate authority
    Revoke(Build),
    /// Change the rest of the policy; with no option, only bring its date floor up to today
    Set(Settings),
}

#[derive(Args)]
pub struct Target {
    /// The directory with cluster.toml and owner/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    without: Without,
}

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    target: Target,
    /// The build's measurement, in hexadecimal
    measurement: Measurement,
}

#[derive(Args)]
pub struct Settings {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    additions: PolicyOptions,
    /// No longer accept this advisory
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    refuse_advisory: Vec<String>,
    /// No longer accept a TEE in debug mode; this replaces the keys, as `revoke` does
    #[arg(long, conflicts_with = "dangerous_allow_debug")]
    refuse_debug: bool,
    /// Replace the keys as `revoke` does, after machines that were allowed turn out to be unsafe
    #[arg(long)]
    rotate_keys: bool,
    /// Run this version of the service from now on. Every seat's build must have it
    #[arg(long, value_name = "N")]
    service_version: Option<u32>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Allow(build) => allow(build).await,
        Command::Revoke(build) => revoke(build).await,
        Command::Set(settings) => set(settings).await,
    }
}

async fn allow(Build { target, measurement }: Build) -> Result<()> {
    let edit = move |policy: &mut Policy| _ = policy.measurements.insert(measurement.clone());
    // Every other change of policy may lock someone out, and so waits for no other command.
    let _changing = lock_for_change(&ClusterDirectory::new(&target.directory))?;
    change(&target, Arc::new(edit), |_| Ok(Some(false))).await?;
    output::print_line(format_args!(
        "That build is allowed. Give every client cluster.toml and {}, restart the seats on it \
         one by one, and then revoke the old build.",
        bundle(&target)
    ))
}

async fn revoke(Build { target, measurement }: Build) -> Result<()> {
    let revoked = measurement.clone();
    let edit = move |policy: &mut Policy| _ = policy.measurements.remove(&revoked);
    let decide = |steward: &Steward| {
        let charter = steward.charter().charter();
        match charter.policy().measurements.contains(&measurement) {
            true => Ok(Some(true)),
            false if is_rotating(steward) => Ok(None),
            false => {
                bail!("the policy does not allow {measurement}; cluster.toml lists what it does")
            }
        }
    };
    output::print_line(match change(&target, Arc::new(edit), decide).await? {
        true => "That build is revoked.",
        false => {
            "Nothing more was revoked, as the policy did not list that measurement any more, or ever."
        }
    })
}

async fn set(settings: Settings) -> Result<()> {
    let Settings { target, additions, refuse_advisory, refuse_debug, rotate_keys, service_version } =
        settings;
    let directory = ClusterDirectory::new(&target.directory);
    let changes_policy = additions != PolicyOptions::default()
        || !refuse_advisory.is_empty()
        || refuse_debug
        || rotate_keys;
    if changes_policy || service_version.is_none() {
        let refused = refuse_advisory.clone();
        let edit = move |policy: &mut Policy| {
            additions.apply(policy);
            policy.accepted_advisories.retain(|advisory| !refused.contains(advisory));
            policy.dangerous_allow_debug &= !refuse_debug;
        };
        let decide = |steward: &Steward| {
            let accepted = &steward.charter().charter().policy().accepted_advisories;
            if let Some(unknown) = refuse_advisory.iter().find(|&id| !accepted.contains(id)) {
                bail!("the policy does not accept {unknown:?}; cluster.toml lists what it does");
            }
            Ok(Some(rotate_keys || refuse_debug))
        };
        change(&target, Arc::new(edit), decide).await?;
        output::print_line("The policy is changed.")?;
    }
    if let Some(version) = service_version {
        let _changing = lock_for_change(&directory)?;
        let mut onlooker = Onlooker::of_live_cluster(&directory).await?;
        onlooker.change_terms(TermsChange::ServiceVersion(version)).await?;
        output::print_line(format_args!("The cluster runs version {version} of its service."))?;
    }
    Ok(())
}

/// Signs an edit. `decide` sees the cluster's latest charter, and says whether the edit rotates the
/// keys, or that there is nothing to sign. Returns whether it was signed.
async fn change(
    target: &Target,
    edit: PolicyEdit,
    decide: impl FnOnce(&Steward) -> Result<Option<bool>>,
) -> Result<bool> {
    let directory = ClusterDirectory::new(&target.directory);
    let config = directory.read_config()?;
    let platform = config.platform();
    ensure!(
        platform.has_hardware(),
        "the {} platform measures nothing, so it has no policy; just restart the seats on a new build",
        platform.name()
    );
    let mut edited = config.policy.clone().unwrap_or_default();
    edit(&mut edited);
    platform.check_policy(&edited)?;

    let without = target.without.seats(&config)?;
    let mut onlooker = Onlooker::with_policy_on_trial(&directory, edit, without).await?;
    let decision = decide(onlooker.steward())?;
    if let Some(refusals) = refusals(onlooker.steward()) {
        note(format_args!("Some seats are locked out by this policy ({refusals})."));
    }
    if let Some(rotates_keys) = decision {
        publish_authorities(&directory, onlooker.steward())?;
        onlooker.change_terms(TermsChange::Policy { rotates_keys }).await?;
    }
    // Also a rotation that an earlier run began. A slow seat can hold that up, so it comes last.
    finish_rotation(target, &mut onlooker).await?;
    if onlooker.steward().is_all_waiting() {
        let (recipe, root) = (output::program(), shell_word(directory.root()));
        note(format_args!("The seats are waiting; start them with `{recipe} start {root}`."));
        if is_rotating(onlooker.steward()) {
            note(format_args!("Then run `{recipe} policy set {root}`, to retire the old keys."));
        }
    }
    Ok(decision.is_some())
}

fn is_rotating(steward: &Steward) -> bool {
    steward.charter().charter().rotation().is_under_way()
}

async fn finish_rotation(target: &Target, onlooker: &mut Onlooker<'_>) -> Result<()> {
    if !is_rotating(onlooker.steward()) || onlooker.steward().is_all_waiting() {
        return Ok(());
    }
    note("The seats are sealing their disks afresh. Ctrl-C is safe: run this again to resume.");
    onlooker.await_stragglers().await?;
    let is_sealed = |steward: &Steward| steward.unsealed_seats().is_empty() && is_steady(steward);
    while timeout(MENTION_INTERVAL, onlooker.wait_until(is_sealed))
        .await
        .ok()
        .transpose()?
        .is_none()
    {
        let unsealed = name_seats(onlooker.steward().unsealed_seats());
        note(format_args!(
            "Waiting for {unsealed}. To count one as faulty instead, give --without N."
        ));
    }
    onlooker.change_terms(TermsChange::RetireKeys).await?;
    publish_authorities(&ClusterDirectory::new(&target.directory), onlooker.steward())?;
    note(format_args!(
        "The keys are replaced. Give every client {} again: until then it trusts the old ones.",
        bundle(target)
    ));
    Ok(())
}

fn publish_authorities(directory: &ClusterDirectory, steward: &Steward) -> Result<()> {
    let root = directory.root().display();
    directory
        .write_authorities(&steward.authority_bundle()?)
        .with_context(|| format!("cannot write the clients' ca.pem in {root}"))
}

fn bundle(target: &Target) -> String {
    shell_word(&ClusterDirectory::new(&target.directory).client().join(CLIENT_FILES[0]))
}
