//! The event loop of the owner's commands.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use recipe_core::transport::Transport;
use recipe_replica::SignedCharter;
use recipe_replica::owner::{OwnerRecord, Steward};

use crate::SystemClock;
use crate::clock::Ticker;

/// Where the owner keeps what it learns. Each call returns once that is durable.
pub trait OwnerStore {
    /// Keeps the record.
    fn store_record(&mut self, record: OwnerRecord) -> io::Result<()>;

    /// Keeps a charter.
    fn store_charter(&mut self, charter: &SignedCharter) -> io::Result<()>;
}

/// Drives a [`Steward`].
pub struct Owner {
    /// The owner's state machine.
    pub steward: Steward,
    ticker: Ticker,
    transport: Box<dyn Transport>,
    store: Box<dyn OwnerStore>,
}

impl Owner {
    /// Attaches a steward to the clock that it was made with, a way to the seats, and its files.
    pub fn new(
        steward: Steward,
        clock: SystemClock,
        transport: Box<dyn Transport>,
        store: Box<dyn OwnerStore>,
    ) -> Self {
        Owner { steward, ticker: Ticker::new(clock, Steward::TICK), transport, store }
    }

    /// Runs until `probe`, which is called after each turn, gives a value. It is safe to cancel.
    ///
    /// An error means that a file could not be stored, and the `Owner` must be dropped.
    pub async fn run_until<T>(
        &mut self,
        mut probe: impl FnMut(&mut Steward) -> Option<T>,
    ) -> io::Result<T> {
        poll_fn(|cx| {
            self.turn(cx)?;
            probe(&mut self.steward).map_or(Poll::Pending, |value| Poll::Ready(Ok(value)))
        })
        .await
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let steward = &mut self.steward;
        if let Some(now) = self.ticker.take_due(cx) {
            steward.handle_tick(now);
        }
        let mut deliver = |route, frame: &[u8]| steward.handle_frame(route, frame);
        if self.transport.poll_receive(cx, &mut deliver).is_ready() {
            cx.waker().wake_by_ref();
        }
        steward.step();
        // The record speaks of the charter's versions, so it must never be ahead of it.
        if let Some(charter) = steward.poll_charter() {
            self.store.store_charter(&charter)?;
        }
        // No seat may hear of a generation that a crash could make the owner take again.
        while let Some(record) = steward.poll_record() {
            self.store.store_record(record)?;
        }
        while let Some((route, frame)) = steward.poll_frame() {
            self.transport.send(route, &frame);
        }
        self.transport.flush();
        Ok(())
    }
}
