//! The handle that applications hold.

use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    task::coop::unconstrained,
    time::{Instant, timeout_at},
};

use crate::{
    CallError, Error, Options, Pipeline, Reply,
    driver::{Driver, Request, Shape},
    reply::FromReply,
};

/// How many bytes of commands may be under way. A larger request goes alone.
const BUDGET_BYTES: usize = 64 << 20;
/// What a request counts for at least, which allows 16,384 of them.
const REQUEST_BYTES: usize = 4 << 10;

/// A client of one cluster. Its clones share a connection and a session, which end with the last.
///
/// A call is sent when its future is first polled, and writes take effect in the order sent. A read
/// sees every write that was sent before it; to be sure that it sees none sent after it, await it
/// first or use a [`Pipeline`]. If a future is dropped, its write takes effect once or not at all.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    requests: mpsc::UnboundedSender<Request>,
    /// Bounds that channel, and all that the driver holds.
    budget: Arc<Semaphore>,
    /// Keeps a new call from passing one that has waited for the budget.
    turnstile: Mutex<()>,
    timeout: Duration,
    lost_sessions: Arc<AtomicU64>,
}

impl Client {
    /// Connects with the default [`Options`] to the cluster whose `cluster.toml` and `client/` are
    /// in `directory`.
    pub async fn connect(directory: impl Into<PathBuf>) -> Result<Client, Error> {
        Options::new(directory).connect().await
    }

    pub(crate) async fn start(options: Options) -> Result<Client, Error> {
        let (timeout, lost_sessions) = (options.timeout, Arc::default());
        let requests = Driver::spawn(options, Arc::clone(&lost_sessions)).await?;
        let (budget, turnstile) = (Semaphore::new(BUDGET_BYTES).into(), Mutex::new(()));
        Ok(Client(Arc::new(Shared { requests, budget, turnstile, timeout, lost_sessions })))
    }

    /// Runs any command of any service. A reply that is an error becomes [`CallError::Refused`].
    pub async fn call(&self, words: &[impl AsRef<[u8]>]) -> Result<Reply, CallError> {
        let mut pipeline = Pipeline::new();
        pipeline.call(words);
        self.one(pipeline, Shape::Plain).await
    }

    /// Runs commands in order, though not as one, and returns a reply to each. A command that is
    /// refused has a [`Reply::Error`] in its place, and the others still run.
    pub async fn run(&self, pipeline: Pipeline) -> Result<Vec<Reply>, CallError> {
        match pipeline.is_empty() {
            true => Ok(Vec::new()),
            false => self.submit(pipeline, Shape::Plain).await,
        }
    }

    /// The reply to the last command.
    pub(crate) async fn one<T: FromReply>(
        &self,
        pipeline: Pipeline,
        shape: Shape,
    ) -> Result<T, CallError> {
        self.submit(pipeline, shape).await?.pop().unwrap_or(Reply::Nil).into_result()
    }

    pub(crate) fn lost_sessions(&self) -> &AtomicU64 {
        &self.0.lost_sessions
    }

    pub(crate) async fn submit(
        &self,
        pipeline: Pipeline,
        shape: Shape,
    ) -> Result<Vec<Reply>, CallError> {
        if let Some(flaw) = pipeline.flaw {
            return Err(CallError::Invalid(flaw.into()));
        }
        let Shared { requests, budget, turnstile, timeout, .. } = &*self.0;
        let deadline = Instant::now() + *timeout;
        let cost = pipeline.bytes.len().clamp(REQUEST_BYTES, BUDGET_BYTES) as u32;
        let (caller, outcome) = oneshot::channel();
        let send = |permit: OwnedSemaphorePermit| {
            requests.send(Request::new(pipeline, shape, deadline, caller, permit)).is_ok()
        };
        let at_once = turnstile
            .try_lock()
            .ok()
            .and_then(|_turn| budget.clone().try_acquire_many_owned(cost).ok());
        let is_sent = match at_once {
            Some(permit) => send(permit),
            None => {
                // Yielding before it has joined the queue would cost a call its place.
                let in_turn = unconstrained(async {
                    let _turn = turnstile.lock().await;
                    budget.clone().acquire_many_owned(cost).await.is_ok_and(send)
                });
                let waited = timeout_at(deadline, Box::pin(in_turn)).await;
                waited.map_err(|_| CallError::Unavailable(Error::Backlog.into()))?
            }
        };
        match is_sent {
            true => {
                outcome.await.unwrap_or_else(|_| Err(CallError::Unknown(Error::Stopped.into())))
            }
            false => Err(CallError::Unavailable(Error::Stopped.into())),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
