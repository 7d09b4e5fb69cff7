//! A thread for work that can block, which the event loop must never do itself.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::{io, thread};

/// Dropping it waits for the work that it was given, so that none overlaps the next incarnation's.
pub(crate) struct Worker<T> {
    jobs: Sender<T>,
    /// Last, because it ends once the sender is dropped.
    _thread: Joined,
}

struct Joined(Option<thread::JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(thread::JoinHandle::join);
    }
}

impl<T: Send + 'static> Worker<T> {
    pub fn start(name: &str, serve: impl FnOnce(Receiver<T>) + Send + 'static) -> io::Result<Self> {
        let ((jobs, inbox), span) = (channel(), tracing::Span::current());
        let run = move || span.in_scope(|| serve(inbox));
        let thread = thread::Builder::new().name(name.into()).spawn(run)?;
        Ok(Worker { jobs, _thread: Joined(Some(thread)) })
    }

    pub fn submit(&self, job: T) {
        // A thread that has ended has reported why.
        let _ = self.jobs.send(job);
    }
}
