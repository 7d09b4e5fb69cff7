//! The calls that are under way, and what each reply or loss means for them. No I/O.
//!
//! Commands are numbered in the order sent, and keep their numbers on every later connection. The
//! cluster runs no number of a session twice. Without a session a write goes out again only if it is
//! certain that it did not run.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::time::Instant;

use super::{
    link::{Link, declined},
    request::{Request, Shape},
};
use crate::{CallError, Error, Reply};

/// Why the rest of a connection's replies do not count.
pub(super) enum Setback {
    /// Nothing behind this point has written. The connection is sound.
    NoSession(Arc<Error>),
    /// The seat is closing the connection.
    Failed(Arc<Error>),
}

#[derive(Default)]
pub(super) struct Backlog {
    /// These three are in the order of their numbers.
    set_back: VecDeque<Request>,
    sent: VecDeque<Request>,
    unsent: VecDeque<Request>,
    next_number: u64,
    pub session: Option<String>,
    lost_sessions: Arc<AtomicU64>,
    /// The protocol has no sessions, so writes go out without one.
    is_unordered: bool,
    pub setback: Option<Setback>,
}

impl Backlog {
    pub fn new(lost_sessions: Arc<AtomicU64>) -> Self {
        Backlog { lost_sessions, ..Backlog::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.set_back.is_empty() && self.sent.is_empty() && self.unsent.is_empty()
    }

    pub fn awaits_replies(&self) -> bool {
        !self.sent.is_empty()
    }

    fn can_write(&self) -> bool {
        self.is_unordered || self.session.is_some()
    }

    pub fn push(&mut self, mut request: Request) {
        request.first = self.next_number;
        self.next_number += request.pipeline.count as u64;
        self.unsent.push_back(request);
    }

    /// Queues on `link` all that waits. With `wants_hint`, it also asks for the coordinator.
    pub fn send(&mut self, link: &mut Link, wants_hint: &mut bool) {
        self.is_unordered = !link.is_ordered;
        // The files may have been replaced by those of a cluster that knows no repeat from a new write.
        if self.is_unordered && self.session.take().is_some() {
            let cause = declined(&link.connection, Reply::Error("NOSESSION it has none".into()));
            self.rewind(&cause.into());
        }
        let mut has_acknowledged = false;
        while let Some(mut request) = self.unsent.pop_front() {
            if !request.is_in_doubt && self.settles_unsent(&mut request, link) {
                continue;
            }
            let (done, pipeline) = (request.replies.len(), &request.pipeline);
            let (number, awaited) = (request.first + done as u64, pipeline.count - done);
            let logs_reads = pipeline.may_overtake_read && !request.is_transaction();
            let is_due = link.numbering != Some((number, logs_reads))
                || pipeline.may_write && !has_acknowledged
                || *wants_hint;
            request.awaits_hint = link.is_ordered && is_due;
            if request.awaits_hint {
                let answered = self.sent.front().map_or(request.first, |oldest| oldest.first);
                link.connection.queue(&[
                    b"RECIPE.NUMBER",
                    self.session.as_deref().unwrap_or("-").as_bytes(),
                    itoa::Buffer::new().format(number).as_bytes(),
                    itoa::Buffer::new().format(answered).as_bytes(),
                    if logs_reads { b"ALL" } else { b"WRITES" },
                ]);
                (has_acknowledged, *wants_hint) = (true, false);
            }
            link.connection.queue_encoded(pipeline.after(done), awaited);
            link.numbering = Some((number + awaited as u64, logs_reads));
            request.awaited = awaited;
            self.sent.push_back(request);
        }
    }

    /// Answers a request that must not be sent, and returns whether it did.
    fn settles_unsent(&self, request: &mut Request, link: &Link) -> bool {
        if let Some(objection) = request.objection(link) {
            request.finish(Err(CallError::Invalid(objection)));
        } else if let Shape::Transaction { lost_sessions: Some(then) } = request.shape
            && then != self.lost_sessions.load(Relaxed)
        {
            // A cluster that keeps its data in memory may have lost that too, and its positions.
            request.finish(Ok(vec![Reply::Nil]));
        }
        request.is_finished()
    }

    /// Takes the next reply on `link`. Returns whether that served a command.
    pub fn receive(&mut self, reply: Reply, link: &mut Link) -> bool {
        let could_write = self.can_write();
        let Some(request) = self.sent.front_mut() else { return false };
        if std::mem::take(&mut request.awaits_hint) {
            match reply {
                Reply::Integer(seat) => link.coordinator = seat,
                other => {
                    let cause = declined(&link.connection, other).into();
                    self.setback.get_or_insert(Setback::Failed(cause));
                }
            }
            return false;
        }
        let kind = if let Reply::Error(text) = &reply { text.split(' ').next() } else { None };
        let cause = |reply| Arc::new(declined(&link.connection, reply));
        match kind {
            Some("NOSESSION") if link.is_ordered => {
                self.setback.get_or_insert(Setback::NoSession(cause(reply)));
                self.lost_sessions.fetch_add(self.session.take().is_some().into(), Relaxed);
            }
            Some(kind @ ("TRYAGAIN" | "NOAUTH" | "UNKNOWN")) => {
                request.doubt(could_write && kind == "UNKNOWN");
                self.setback.get_or_insert(Setback::Failed(cause(reply)));
            }
            _ if self.setback.is_some() => request.doubt(could_write),
            // A seat may refuse by itself, which says nothing of what an earlier copy did.
            Some(kind) if request.is_in_doubt || kind == "NOREPLY" => {
                request.doubt(could_write);
                request.fail(&cause(reply));
            }
            _ => request.replies.push(reply),
        }
        request.awaited -= 1;
        if request.awaited == 0
            && let Some(mut request) = self.sent.pop_front()
        {
            match self.setback {
                Some(_) => self.set_back.push_back(request),
                None => {
                    let replies = std::mem::take(&mut request.replies);
                    request.finish(Ok(replies));
                }
            }
        }
        self.setback.is_none()
    }

    /// Makes all that has no reply wait to be sent again, or fails it where that is not safe.
    pub fn rewind(&mut self, cause: &Arc<Error>) {
        let could_write = self.can_write();
        self.sent.iter_mut().for_each(|request| request.doubt(could_write));
        self.set_back.extend(self.sent.drain(..).chain(self.unsent.drain(..)));
        std::mem::swap(&mut self.set_back, &mut self.unsent);
        self.setback = None;
        self.unsent.retain_mut(|request| {
            if request.is_in_doubt && self.session.is_none() {
                request.fail(cause);
            } else if request.is_transaction() {
                request.replies.clear();
            }
            !request.is_finished()
        });
    }

    /// Fails the calls whose time is up, or all of them if there is no `now`.
    pub fn expire(&mut self, now: Option<Instant>, cause: &Arc<Error>) {
        let is_due = |request: &&mut Request| now.is_none_or(|now| request.deadline <= now);
        let could_write = self.can_write();
        for request in self.sent.iter_mut().filter(is_due) {
            request.doubt(could_write);
            request.fail(cause);
        }
        let waiting = self.set_back.iter_mut().chain(&mut self.unsent);
        waiting.filter(is_due).for_each(|request| request.fail(cause));
        self.unsent.retain(|request| !request.is_finished());
    }
}
