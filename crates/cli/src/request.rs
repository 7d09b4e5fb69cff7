//! One command from a client, with advice for a person if it fails.

use std::time::Duration;

use anyhow::{Result, anyhow};
use recipe_client::{CallError, Client, Error, Options};

use crate::directory::{CLIENT_FILES, check_access};
use crate::options::ClusterOption;

/// Long enough for two seats to give up on a quorum, and for a third to answer.
const PATIENCE: Duration = Duration::from_secs(14);
/// On top of that, for a seat that is working on it: a large value on a slow link, or slow disks.
const OVERTIME: Duration = Duration::from_secs(300);

pub async fn request<T>(
    cluster: &ClusterOption,
    call: impl AsyncFnOnce(Client) -> Result<T, CallError>,
) -> Result<T> {
    let directory = cluster.directory();
    let first = directory.read_config()?.seats[0].id;
    CLIENT_FILES.iter().try_for_each(|name| check_access(&cluster.credentials().join(name)))?;
    let options = Options::new(directory.root()).credentials(cluster.credentials());
    // Like a stock client, it relies on the cluster's authority to certify only attested replicas.
    let options = options.dangerous_skip_evidence().first_seat(first.number()).timeout(PATIENCE);
    let outcome = match options.overtime(OVERTIME).connect().await {
        Ok(client) => call(client).await,
        Err(error @ (Error::Config(_) | Error::Credentials { .. })) => return Err(error.into()),
        Err(error) => Err(CallError::Unavailable(error.into())),
    };
    outcome.map_err(advise)
}

fn advise(error: CallError) -> anyhow::Error {
    // The client's own advice is about one connection.
    let brief = |cause: &Error| cause.to_string().split(';').next().unwrap_or_default().to_owned();
    match error {
        CallError::Unavailable(cause) => match &*cause {
            Error::Declined { message, .. } if cause.is_revocation() => {
                CallError::Refused(message.clone()).into()
            }
            cause if cause.is_about_certificates() => anyhow!("{cause}"),
            cause => anyhow!(
                "no seat is serving, and nothing was changed ({}); \
                 see `recipe status` for whether the cluster is running and started",
                brief(cause)
            ),
        },
        CallError::Unknown(cause) => anyhow!(
            "the write may or may not take effect ({}); read the key before you repeat it",
            brief(&cause)
        ),
        error => error.into(),
    }
}
