//! `recipe attest`: evidence and collateral, apart from any cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use itertools::Itertools;
use recipe_attestation::{
    Binding, Collateral, EvidenceError, Findings, Machine, Measurement, Platform, Policy, Tee,
};
use recipe_host::collateral::{self, CollateralError, Source, unix_time};
use serde_json::{Map, Value, json};

use crate::options::{PolicyOptions, TeeDirectory, parse_hex};
use crate::output::{self, printable};

#[derive(Subcommand)]
pub enum Command {
    /// Check a quote offline, and print what it shows; exit 1 if it is refused
    Verify(VerifyOptions),
    /// Print this machine's measurement
    Measure(MachineOptions),
    /// Write a quote of this machine to a file
    Save(SaveOptions),
    /// Fetch the collateral for a saved quote, on any machine; exit 1 if it does not verify
    Collateral(CollateralOptions),
}

#[derive(Args)]
pub struct MachineOptions {
    /// sgx, tdx or snp
    #[arg(long, value_parser = parse_tee)]
    platform: Tee,
    #[command(flatten)]
    directory: TeeDirectory,
}

#[derive(Args)]
pub struct SaveOptions {
    #[command(flatten)]
    machine: MachineOptions,
    /// The file to write
    evidence: PathBuf,
}

#[derive(Args)]
struct QuoteOptions {
    /// sgx, tdx or snp
    #[arg(long, value_parser = parse_tee)]
    platform: Tee,
    /// A file with the quote or report, in binary or hexadecimal
    evidence: PathBuf,
    /// The collateral's file: JSON for Intel, PEM for AMD
    #[arg(long, value_name = "PATH")]
    collateral: PathBuf,
}

#[derive(Args)]
pub struct VerifyOptions {
    #[command(flatten)]
    quote: QuoteOptions,
    /// Check it as of this time [default: now]
    #[arg(long, value_name = "UNIX_TIME")]
    at: Option<u64>,
    /// Accept only this measurement [default: any]
    #[arg(long, value_name = "HEX", value_delimiter = ',')]
    measurement: Vec<Measurement>,
    /// Accept only these 64 bytes of report data [default: any]
    #[arg(long, value_name = "HEX", value_parser = parse_hex::<64>)]
    report_data: Option<Binding>,
    #[command(flatten)]
    policy: PolicyOptions,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct CollateralOptions {
    #[command(flatten)]
    quote: QuoteOptions,
    /// `vendor`, or the URL of a PCCS or of a mirror of AMD's KDS
    #[arg(long, value_name = "SOURCE", default_value = "vendor")]
    from: Source,
    /// Trust the root certificate with this SHA-256 in place of the vendor's
    #[arg(long, value_name = "SHA256", value_parser = parse_hex::<32>)]
    dangerous_root: Option<[u8; 32]>,
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Verify(options) => return verify(options),
        Command::Collateral(options) => return fetch(options),
        Command::Measure(machine) => {
            output::print_line(machine.platform.claimed_measurement(&machine.quote()?)?)?;
        }
        Command::Save(SaveOptions { machine, evidence }) => {
            write(evidence, &machine.quote()?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn verify(options: &VerifyOptions) -> Result<ExitCode> {
    let (tee, path) = (options.quote.platform, &options.quote.collateral);
    let mut policy = Policy::default();
    policy.measurements.extend(options.measurement.iter().cloned());
    options.policy.apply(&mut policy);
    tee.check_policy(&policy)?;
    let quote = options.quote.read()?;
    let collateral = Collateral::from_file(tee, &read(path)?)
        .with_context(|| format!("cannot use {} as {tee} collateral", path.display()))?;

    let found = tee.examine(&quote, &collateral, &policy, options.at.unwrap_or_else(unix_time));
    let verdict = found.as_ref().map_err(Clone::clone).and_then(|found| {
        if policy.measurements.is_empty() {
            policy.measurements.insert(found.measurement().clone());
        }
        found.judge(options.report_data.as_ref().unwrap_or(found.report_data()), &policy)
    });
    let mut facts = vec![("platform", json!(tee.name())), ("accepted", json!(verdict.is_ok()))];
    facts.extend(verdict.as_ref().err().map(|reason| ("reason", json!(reason.to_string()))));
    facts.extend(found.iter().flat_map(describe));
    output::print_line(if options.json {
        Value::Object(facts.into_iter().map(|(name, fact)| (name.into(), fact)).collect())
            .to_string()
    } else {
        facts.iter().map(|(name, fact)| format!("{name:<14} {}", plain(fact))).join("\n")
    })?;
    Ok(verdict.map_or_else(|reason| refused(&reason), |_| ExitCode::SUCCESS))
}

fn describe(found: &Findings) -> Vec<(&'static str, Value)> {
    let summary = found.summary();
    let tcb: Map<_, _> = summary.tcb.into_iter().map(|(part, svn)| (part, svn.into())).collect();
    let mut facts = vec![
        ("measurement", json!(found.measurement().to_string())),
        ("tcb_status", json!(summary.tcb_status)),
        ("advisories", json!(summary.advisories)),
        ("expires_at", json!(summary.expires_at)),
        ("report_data", json!(hex::encode(found.report_data()))),
    ];
    facts.extend(found.registers().iter().map(|(name, value)| (*name, json!(hex::encode(value)))));
    facts.push(("tcb", tcb.into()));
    facts
}

/// Lists come out as the flags take them.
fn plain(fact: &Value) -> String {
    match fact {
        Value::String(text) => printable(text),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(plain).join(","),
        Value::Object(parts) => parts.iter().map(|(part, svn)| format!("{part}={svn}")).join(","),
        other => other.to_string(),
    }
}

fn fetch(options: &CollateralOptions) -> Result<ExitCode> {
    let (tee, quote) = (options.quote.platform, options.quote.read()?);
    let policy = Policy { dangerous_root: options.dangerous_root, ..Policy::default() };
    let (collateral, _) = match collateral::fetch(tee, &quote, &options.from, &policy) {
        Err(CollateralError::Refused(reason)) => return Ok(refused(&reason)),
        fetched => fetched?,
    };
    write(&options.quote.collateral, &collateral.to_file()).map(|()| ExitCode::SUCCESS)
}

fn refused(reason: &EvidenceError) -> ExitCode {
    output::note(printable(&format!("the evidence is refused: {reason}")));
    ExitCode::from(1)
}

impl MachineOptions {
    /// It vouches for zeros. If a caller could choose, this measured program would vouch for a
    /// handshake that its host has made.
    fn quote(&self) -> Result<Vec<u8>> {
        let machine = Machine::open(self.platform, self.directory.tee_dir.as_deref())?;
        Ok(machine.quote(&[0; 64])?)
    }
}

impl QuoteOptions {
    fn read(&self) -> Result<Vec<u8>> {
        let contents = read(&self.evidence)?;
        let digits = contents.iter().copied().filter(|byte| !byte.is_ascii_whitespace());
        Ok(hex::decode(digits.collect_vec()).unwrap_or(contents))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    collateral::read_file(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

fn parse_tee(name: &str) -> Result<Tee, &'static str> {
    name.parse().map_err(|_| "choose sgx, tdx or snp")
}
