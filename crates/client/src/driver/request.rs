//! One call, from its sending until its caller is answered.

use std::sync::Arc;

use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::Instant,
};

use super::link::Link;
use crate::{CallError, Error, Pipeline, Reply};

type Outcome = Result<Vec<Reply>, CallError>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Its commands stand alone, so only those without a reply are sent again.
    Plain,
    /// It asks where the log stands, for a watch.
    Position,
    /// It is sent again from its start.
    Transaction {
        /// How many the client had lost when it began to watch keys.
        lost_sessions: Option<u64>,
    },
}

pub(crate) struct Request {
    pub(super) pipeline: Pipeline,
    pub(super) shape: Shape,
    pub(super) deadline: Instant,
    /// `None` once it has been answered.
    caller: Option<oneshot::Sender<Outcome>>,
    _permit: OwnedSemaphorePermit,
    /// The number of its first command.
    pub(super) first: u64,
    pub(super) replies: Vec<Reply>,
    /// How many replies the present connection owes it.
    pub(super) awaited: usize,
    /// A `RECIPE.NUMBER` went before it, and has no reply yet.
    pub(super) awaits_hint: bool,
    /// A write of it that has no reply may take effect.
    pub(super) is_in_doubt: bool,
}

impl Request {
    pub(crate) fn new(
        pipeline: Pipeline,
        shape: Shape,
        deadline: Instant,
        caller: oneshot::Sender<Outcome>,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        Request {
            pipeline,
            shape,
            deadline,
            caller: Some(caller),
            _permit: permit,
            first: 0,
            replies: Vec::new(),
            awaited: 0,
            awaits_hint: false,
            is_in_doubt: false,
        }
    }

    pub(super) fn is_transaction(&self) -> bool {
        matches!(self.shape, Shape::Transaction { .. })
    }

    pub(super) fn is_finished(&self) -> bool {
        self.caller.is_none()
    }

    /// Notes that a copy of it may have reached the log, if its connection could write.
    pub(super) fn doubt(&mut self, could_write: bool) {
        self.is_in_doubt |= could_write && self.pipeline.may_write;
    }

    /// Why sending it over `link` would do harm, to it or to those who share the connection.
    pub(super) fn objection(&self, link: &Link) -> Option<String> {
        let (Pipeline { longest_bytes, stateful, .. }, most) = (&self.pipeline, link.command_bytes);
        if *longest_bytes > most {
            return Some(format!("a command may have at most {most} bytes; split it up"));
        } else if self.shape != Shape::Plain && !(link.is_ordered && link.is_stateful("MULTI")) {
            return Some("this cluster's service or protocol has no transactions".into());
        }
        let name = stateful.iter().find(|name| link.is_stateful(name))?;
        Some(format!(
            "{name} needs a connection of its own; use the client's `watch` and `exec`, or a Redis client"
        ))
    }

    pub(super) fn finish(&mut self, outcome: Outcome) {
        if let Some(caller) = self.caller.take() {
            _ = caller.send(outcome);
        }
    }

    pub(super) fn fail(&mut self, cause: &Arc<Error>) {
        let has_begun =
            self.pipeline.may_write && !self.replies.is_empty() && !self.is_transaction();
        self.finish(Err(match self.is_in_doubt || has_begun {
            true => CallError::Unknown(cause.clone()),
            false => CallError::Unavailable(cause.clone()),
        }));
    }
}
