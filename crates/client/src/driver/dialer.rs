//! Choosing a seat.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, timeout};

use super::{files::Files, link::Link};
use crate::{Error, Options};

/// How long one seat is tried alone, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a seat that is not active waits for a better one.
const FALL_BACK_AFTER: Duration = Duration::from_secs(3);
/// How long no hint leads to a seat that has let this client down.
const SHUNNED_FOR: Duration = Duration::from_secs(10);

pub(super) struct Dialer {
    options: Options,
    files: Arc<Files>,
    /// The files have since become unusable.
    is_outdated: bool,
    /// When each seat last let this client down.
    failures: BTreeMap<u8, Instant>,
    /// Spreads clients over the seats where there is no coordinator.
    spread: RandomState,
}

/// How much an error tells a person, who is shown only one for all the seats.
fn interest(error: &Error) -> u8 {
    match error {
        _ if error.is_revocation() => 6,
        Error::Superseded { .. } => 5,
        Error::Evidence { .. } => 4,
        Error::Declined { .. } => 3,
        _ if error.is_about_certificates() => 2,
        Error::Tls { .. } => 1,
        _ => 0,
    }
}

impl Dialer {
    pub fn new(options: Options) -> Result<Self, Error> {
        let files = Files::read(&options, None)?.into();
        let (failures, spread) = (BTreeMap::new(), RandomState::new());
        Ok(Dialer { options, files, is_outdated: false, failures, spread })
    }

    /// Files that are being replaced may be unusable for a moment, and the old ones then stand.
    /// Returns what is wrong with the new ones.
    pub fn reload(&mut self) -> Option<Error> {
        let flaw = Files::read(&self.options, Some(&self.files))
            .map(|files| self.files = files.into())
            .err();
        if let Some(flaw) = flaw.as_ref().filter(|_| !self.is_outdated) {
            tracing::warn!("keeping the cluster's earlier files: {flaw}");
        }
        self.is_outdated = flaw.is_some();
        flaw
    }

    pub fn shun(&mut self, seat: u8) {
        self.failures.insert(seat, Instant::now());
    }

    /// Tries each seat at most once. One that is not active is taken only for want of one that is.
    pub async fn dial(&self) -> Result<Link, Error> {
        let mut seats = self.files.seats.clone();
        seats.sort_by_key(|seat| {
            let (number, first) = (seat.id.number(), self.options.first_seat);
            let place =
                first.map_or(self.spread.hash_one(number), |it| number.wrapping_sub(it).into());
            (self.failures.get(&number), place)
        });
        let mut untried = seats.into_iter().map(|seat| Link::open(self.files.clone(), seat));
        let (mut attempts, mut fallback, mut errors) = (FuturesUnordered::new(), None, Vec::new());
        let start = Instant::now();
        while fallback.is_none() || start.elapsed() < FALL_BACK_AFTER {
            attempts.extend(untried.next());
            match timeout(HEAD_START, attempts.next()).await {
                Ok(Some(Ok(link))) if link.is_active => return Ok(link),
                Ok(Some(Ok(link))) => _ = fallback.get_or_insert(link),
                Ok(Some(Err(error))) => errors.push(error),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        fallback.ok_or_else(|| errors.into_iter().max_by_key(interest).expect("there is a seat"))
    }

    /// Connects to the seat that `link` calls the coordinator, if that is worth trying.
    pub fn follow(&mut self, link: &Link) -> Option<BoxFuture<'static, Option<Link>>> {
        let hint = u8::try_from(link.coordinator).ok().filter(|&it| it != 0 && it != link.seat)?;
        if self.failures.get(&hint).is_some_and(|at| at.elapsed() < SHUNNED_FOR) {
            return None;
        }
        // However this ends, seats that disagree must not send the client back and forth.
        self.shun(hint);
        self.reload();
        let seat = self.files.seats.iter().find(|seat| seat.id.number() == hint)?;
        let opening = Link::open(self.files.clone(), seat.clone());
        Some(Box::pin(
            async move { opening.await.ok().filter(|it| it.coordinator == i64::from(hint)) },
        ))
    }
}
