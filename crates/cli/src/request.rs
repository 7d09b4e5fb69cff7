//! One command from a client, to whichever seat will answer it.

use std::time::Duration;

use anyhow::{Result, bail};
use recipe_client::{Connection, Credentials, Reply};
use tokio::time::{Instant, sleep, timeout};

use crate::arguments::ClusterOption;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A live replica answers within five seconds, if only with an error.
const REPLY_TIMEOUT: Duration = Duration::from_secs(7);
/// How long to go round the seats while some say TRYAGAIN.
const PATIENCE: Duration = Duration::from_secs(10);
const ROUND_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Writes,
}

/// Why one seat gave no answer.
enum Setback {
    /// The command was not sent.
    Unreachable(String),
    /// It did not take effect, and never will.
    TryAgain(String),
    /// It may or may not take effect.
    Unknown(String),
}

/// Tries the seats in turn until one answers. A reply that is an error becomes one here.
pub async fn call(cluster: &ClusterOption, command: &[&[u8]], effect: Effect) -> Result<Reply> {
    let config = cluster.directory().read_config()?;
    let credentials = cluster.read_credentials()?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let (mut unreachable, mut busy) = (None, None);
        for seat in &config.seats {
            let id = seat.id;
            match ask(&seat.client_address(), &credentials, command).await {
                Ok(Reply::Error(message)) => bail!("the cluster refused: {message}"),
                Ok(reply) => return Ok(reply),
                Err(Setback::Unknown(cause)) if effect == Effect::Writes => bail!(
                    "the write may or may not take effect (seat {id}: {cause}); \
                     read the key before you repeat it"
                ),
                Err(Setback::Unknown(cause) | Setback::TryAgain(cause)) => busy = Some((id, cause)),
                Err(Setback::Unreachable(cause)) => unreachable = Some((id, cause)),
            }
        }
        let hopeless = busy.is_none() || Instant::now() >= deadline;
        if hopeless && let Some((id, cause)) = busy.or(unreachable) {
            bail!(
                "no seat is serving, and nothing was changed (seat {id}: {cause}); \
                 see `recipe status` for whether the cluster is running and started"
            );
        }
        sleep(ROUND_DELAY).await;
    }
}

async fn ask(
    address: &str,
    credentials: &Credentials,
    command: &[&[u8]],
) -> Result<Reply, Setback> {
    let connect = async {
        let mut connection = Connection::open(address, Some(credentials)).await?;
        // In TLS 1.3 a client learns that it was refused only when it reads. Finding out now keeps
        // that from leaving a write's outcome unknown.
        Ok((connection.call(&[b"PING"]).await?, connection))
    };
    let mut connection = match within(CONNECT_TIMEOUT, connect).await {
        Ok((Reply::Error(message), _)) if message.starts_with("NOAUTH") => {
            return Ok(Reply::Error(message));
        }
        connected => connected.map_err(Setback::Unreachable)?.1,
    };
    match within(REPLY_TIMEOUT, connection.call(command)).await.map_err(Setback::Unknown)? {
        Reply::Error(message) if message.starts_with("TRYAGAIN") => Err(Setback::TryAgain(message)),
        Reply::Error(message) if message.starts_with("UNKNOWN") => Err(Setback::Unknown(message)),
        reply => Ok(reply),
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, recipe_client::Error>>,
) -> Result<T, String> {
    let result = timeout(limit, work).await.map_err(|_| format!("no answer in {limit:?}"))?;
    // The client's own advice is about one connection, and the caller has better.
    result.map_err(|error| error.to_string().split(';').next().unwrap_or_default().to_owned())
}
