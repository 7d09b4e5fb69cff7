//! The event loop of the owner's cold start.

use std::future::poll_fn;
use std::io;
use std::path::PathBuf;
use std::task::{Context, Poll};

use recipe_core::transport::Transport;
use recipe_replica::Stored;
use recipe_replica::owner::{Progress, Steward};

use crate::clock::Ticker;
use crate::{SystemClock, replace_file};

/// Drives a [`Steward`], and keeps the owner's record on disk.
pub struct Owner {
    steward: Steward,
    ticker: Ticker,
    transport: Box<dyn Transport>,
    record_path: PathBuf,
    reported: Option<Progress>,
}

impl Owner {
    /// Attaches a cold start to the clock that it was made with, a way to the seats, and the file
    /// that its record came from. The caller keeps other processes away from that file.
    pub fn new(
        steward: Steward,
        clock: SystemClock,
        transport: Box<dyn Transport>,
        record_path: PathBuf,
    ) -> Self {
        Owner { steward, ticker: Ticker::new(clock), transport, record_path, reported: None }
    }

    /// Runs until the progress differs from what was last returned. It is safe to cancel.
    ///
    /// An error means that the record could not be stored, and the `Owner` must be dropped.
    pub async fn advance(&mut self) -> io::Result<Progress> {
        poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Progress>> {
        let steward = &mut self.steward;
        if let Some(now) = self.ticker.take_due(cx) {
            steward.handle_tick(now);
        }
        let mut deliver = |route, frame: &[u8]| steward.handle_frame(route, frame);
        if self.transport.poll_receive(cx, &mut deliver).is_ready() {
            cx.waker().wake_by_ref();
        }
        steward.step();
        // No seat may hear of a generation that a crash could make the owner take again.
        while let Some(record) = steward.poll_record() {
            replace_file(&self.record_path, &record.to_bytes())?;
        }
        while let Some((route, frame)) = steward.poll_frame() {
            self.transport.send(route, &frame);
        }
        self.transport.flush();

        let progress = steward.progress();
        if self.reported.as_ref() == Some(&progress) {
            return Poll::Pending;
        }
        self.reported = Some(progress.clone());
        Poll::Ready(Ok(progress))
    }
}
