//! `recipe get`, `set` and `del`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::options::ClusterOption;
use crate::output;
use crate::request::request;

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

pub async fn get(KeyOptions { key, cluster }: &KeyOptions) -> Result<ExitCode> {
    match request(cluster, async |client| client.get(key.as_bytes()).await).await? {
        Some(mut value) => {
            value.push(b'\n');
            output::print_stored(&value).map(|()| ExitCode::SUCCESS)
        }
        None => Ok(ExitCode::from(1)),
    }
}

pub async fn set(SetOptions { target, value }: &SetOptions) -> Result<()> {
    let (key, value) = (target.key.as_bytes(), value.as_bytes());
    request(&target.cluster, async |client| client.set(key, value).await).await?;
    output::print_line("OK")
}

pub async fn del(KeyOptions { key, cluster }: &KeyOptions) -> Result<()> {
    output::print_line(request(cluster, async |client| client.del([key.as_bytes()]).await).await?)
}
