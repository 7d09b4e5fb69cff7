//! `recipe get`, `set` and `del`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use recipe_client::Reply;

use crate::arguments::ClusterOption;
use crate::output;
use crate::request::{Effect, call};

#[derive(Args)]
pub struct KeyOptions {
    /// Any bytes; put `--` before one that starts with a dash
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    cluster: ClusterOption,
}

#[derive(Args)]
pub struct SetOptions {
    #[command(flatten)]
    target: KeyOptions,
    /// Any bytes
    #[arg(allow_negative_numbers = true)]
    value: OsString,
}

pub async fn get(options: &KeyOptions) -> Result<ExitCode> {
    let command = [b"GET", options.key.as_bytes()];
    match call(&options.cluster, &command, Effect::Reads).await? {
        Reply::Bulk(mut value) => {
            value.push(b'\n');
            output::print(value).map(|()| ExitCode::SUCCESS)
        }
        Reply::Nil => Ok(ExitCode::from(1)),
        _ => Err(wrong_type()),
    }
}

pub async fn set(options: &SetOptions) -> Result<()> {
    let command = [b"SET", options.target.key.as_bytes(), options.value.as_bytes()];
    match call(&options.target.cluster, &command, Effect::Writes).await? {
        Reply::Simple(status) => output::print_line(status),
        _ => Err(wrong_type()),
    }
}

pub async fn del(options: &KeyOptions) -> Result<()> {
    let command = [b"DEL", options.key.as_bytes()];
    match call(&options.cluster, &command, Effect::Writes).await? {
        Reply::Integer(count) => output::print_line(count),
        _ => Err(wrong_type()),
    }
}

fn wrong_type() -> anyhow::Error {
    anyhow!("the reply is of the wrong type; check that this is a key-value cluster")
}
