//! The task that carries a client's calls to a seat, and to another when that one fails.

mod backlog;
mod dialer;
mod files;
mod link;
mod request;

use std::{
    pin::pin,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::{
    select,
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::{Instant, Interval, MissedTickBehavior, interval_at, sleep},
};

pub(crate) use self::request::{Request, Shape};
use self::{
    backlog::{Backlog, Setback},
    dialer::Dialer,
    link::Link,
};
use crate::{Error, Options};

/// How often deadlines and the coordinator are looked at, while calls are under way.
const TICK: Duration = Duration::from_millis(100);
/// How long a seat may be silent where sending again is harmless. It doubles while none answers. A
/// seat that is working on a call is not silent: it sends pulses.
const PATIENCE: Duration = Duration::from_secs(2);
/// Elsewhere a seat has longer than the five seconds within which a live one answers.
const PATIENCE_WITHOUT_SESSIONS: Duration = Duration::from_secs(7);
/// A distant seat has this many of its round trips on top.
const ROUND_TRIPS: u32 = 4;
const MOST_DOUBLINGS: u32 = 5;
/// The pause after a connection has failed. It doubles too.
const PAUSE: Duration = Duration::from_millis(10);

/// Every clone of the client is gone.
struct Abandoned;

/// What goes on whether there is a connection or not.
struct Desk {
    requests: UnboundedReceiver<Request>,
    backlog: Backlog,
    ticks: Interval,
    /// Why a call has failed, if its time runs out now.
    cause: Arc<Error>,
    /// The time that does not count towards deadlines, and the most that it may grow to.
    overtime: (Duration, Duration),
    /// Whether the calls are with a seat that can be expected to answer them.
    is_promising: bool,
}

impl Desk {
    /// Waits for new calls, or for a tick, which it returns the time of. It is safe to cancel.
    async fn attend(&mut self) -> Result<Option<Instant>, Abandoned> {
        let is_busy = !self.backlog.is_empty();
        select! {
            biased;
            _ = self.ticks.tick(), if is_busy => {
                let now = Instant::now();
                let (overtime, most) = &mut self.overtime;
                if self.is_promising {
                    *overtime = (*overtime + TICK).min(*most);
                }
                self.backlog.expire(Some(now - *overtime), &self.cause);
                Ok(Some(now))
            }
            request = self.requests.recv() => {
                self.backlog.push(request.ok_or(Abandoned)?);
                while let Ok(request) = self.requests.try_recv() {
                    self.backlog.push(request);
                }
                Ok(None)
            }
        }
    }

    async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Abandoned> {
        let mut work = pin!(work);
        loop {
            _ = select! {
                done = &mut work => return Ok(done),
                attended = self.attend() => attended?,
            };
        }
    }
}

pub(crate) struct Driver {
    desk: Desk,
    dialer: Dialer,
    timeout: Duration,
    /// Connections that have failed, and those of them that fell silent, since a seat last served.
    failures: u32,
    silences: u32,
}

impl Driver {
    pub async fn spawn(
        options: Options,
        lost_sessions: Arc<AtomicU64>,
    ) -> Result<UnboundedSender<Request>, Error> {
        let overtime = (Duration::ZERO, options.overtime);
        let (timeout, dialer) = (options.timeout, Dialer::new(options)?);
        let link = dialer.dial().await?;
        let (sender, requests) = mpsc::unbounded_channel();
        let mut ticks = interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let cause = silence(&link, timeout).into();
        let desk = Desk {
            requests,
            backlog: Backlog::new(lost_sessions),
            ticks,
            cause,
            overtime,
            is_promising: false,
        };
        tokio::spawn(Driver { desk, dialer, timeout, failures: 0, silences: 0 }.run(link));
        Ok(sender)
    }

    async fn run(mut self, mut link: Link) -> Result<(), Abandoned> {
        loop {
            let was_never_refused = self.failures == self.silences;
            self.desk.is_promising = link.is_active && was_never_refused;
            let cause = self.serve(&mut link).await?;
            self.desk.is_promising = false;
            self.desk.cause = match self.desk.backlog.setback.take() {
                Some(Setback::Failed(said) | Setback::NoSession(said)) => said,
                None => cause,
            };
            self.desk.backlog.rewind(&self.desk.cause);
            self.dialer.shun(link.seat);
            drop(link);
            link = self.reconnect().await?;
        }
    }

    async fn reconnect(&mut self) -> Result<Link, Abandoned> {
        loop {
            while self.desk.backlog.is_empty() {
                self.desk.attend().await?;
            }
            self.desk.during(sleep(PAUSE * (1 << self.failures.min(MOST_DOUBLINGS)))).await?;
            self.failures = self.failures.saturating_add(1);
            let flaw = self.dialer.reload();
            match self.desk.during(self.dialer.dial()).await? {
                Ok(link) => return Ok(link),
                Err(error) if error.is_revocation() => self.desk.cause = error.into(),
                // The files that could not be read may well have led to a seat.
                Err(error) => self.desk.cause = flaw.unwrap_or(error).into(),
            }
            if self.desk.cause.is_revocation() {
                self.desk.backlog.expire(None, &self.desk.cause);
            }
        }
    }

    fn patience(&self, link: &Link) -> Duration {
        let least = if link.is_ordered { PATIENCE } else { PATIENCE_WITHOUT_SESSIONS };
        (least + link.round_trip * ROUND_TRIPS) * (1 << self.silences.min(MOST_DOUBLINGS))
    }

    /// Uses `link`, or a better one, until it fails, and returns why it did.
    async fn serve(&mut self, link: &mut Link) -> Result<Arc<Error>, Abandoned> {
        let (mut following, mut better) = (None::<BoxFuture<Option<Link>>>, None);
        let (mut heard_at, mut wants_hint) = (Instant::now(), false);
        loop {
            if let Err(error) = link.check_generation() {
                return Ok(error.into());
            }
            if !self.desk.backlog.awaits_replies() {
                match self.desk.backlog.setback.take() {
                    Some(Setback::Failed(cause)) => return Ok(cause),
                    Some(Setback::NoSession(cause)) => {
                        self.desk.backlog.rewind(&cause);
                        let patience = self.patience(link);
                        match self.desk.during(link.open_session(patience)).await? {
                            Ok(id) => self.desk.backlog.session = Some(id),
                            Err(Error::Timeout { .. }) => return Ok(self.note_silence(link)),
                            Err(error) => return Ok(error.into()),
                        }
                    }
                    None => {}
                }
                if let Some(better) = better.take() {
                    *link = better;
                    self.desk.cause = silence(link, self.timeout).into();
                }
                heard_at = Instant::now();
            }
            // One connection keeps the order, so the next waits until this one owes nothing.
            if better.is_none() && self.desk.backlog.setback.is_none() {
                self.desk.backlog.send(link, &mut wants_hint);
            }
            select! {
                // An idle connection is read too, so that no write is sent on one that has closed.
                exchanged = link.connection.exchange() => {
                    heard_at = Instant::now();
                    if let Err(error) = exchanged.and_then(|()| self.take_replies(link)) {
                        return Ok(error.into());
                    }
                }
                attended = self.desk.attend() => if let Some(now) = attended? {
                    if now - heard_at >= self.patience(link) {
                        return Ok(self.note_silence(link));
                    }
                    wants_hint = true;
                    if following.is_none() && better.is_none() {
                        following = self.dialer.follow(link);
                    }
                },
                Some(found) = OptionFuture::from(following.as_mut()) => {
                    (following, better) = (None, found);
                }
            }
        }
    }

    fn note_silence(&mut self, link: &Link) -> Arc<Error> {
        let error = silence(link, self.patience(link));
        self.silences = self.silences.saturating_add(1);
        error.into()
    }

    fn take_replies(&mut self, link: &mut Link) -> Result<(), Error> {
        let mut is_served = false;
        while let Some(reply) = link.connection.take_reply()? {
            is_served |= self.desk.backlog.receive(reply, link);
        }
        if is_served && self.failures > 0 {
            (self.failures, self.silences) = (0, 0);
            self.desk.cause = silence(link, self.timeout).into();
        }
        // A seat speaks out of turn only as it closes.
        match link.connection.awaits_replies() || link.connection.is_idle() {
            true => Ok(()),
            false => Err(Error::Closed { address: link.connection.address.clone() }),
        }
    }
}

fn silence(link: &Link, waited: Duration) -> Error {
    Error::Timeout { address: link.connection.address.clone(), waited }
}
