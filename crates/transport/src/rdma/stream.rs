//! One connection, as a stream of bytes.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::credits::Credits;
use super::verbs::{Event, Id, QueuePair, SLOT_BYTES, SLOTS};
use crate::net::{Origin, Stream};
use crate::spin::Spin;

/// Short, because the card can wake a sleeper.
const SPIN: Duration = Duration::from_micros(100);
/// With no credit nothing is sent, so no retry would ever find out that the peer's machine is gone.
const LONGEST_STARVATION: Duration = Duration::from_secs(10);

/// A reliable connection. Reading needs a buffer of at least 16 KiB, and is what frees room to
/// write.
pub struct RdmaStream {
    origin: Origin,
    queues: QueuePair,
    is_established: bool,
    credits: Credits,
    spin: Spin,
    /// Runs while there is something to write and no room for it.
    starvation: Option<Pin<Box<Sleep>>>,
}

impl RdmaStream {
    fn new(id: Id) -> io::Result<Self> {
        let (credits, spin) = (Credits::new(SLOTS), Spin::new(SPIN));
        Ok(RdmaStream {
            origin: id.peer().map(Origin::from).unwrap_or_default(),
            queues: QueuePair::new(id)?,
            is_established: false,
            credits,
            spin,
            starvation: None,
        })
    }

    pub(super) fn accept(id: Id) -> io::Result<Self> {
        let mut stream = RdmaStream::new(id)?;
        stream.queues.id().accept()?;
        Ok(stream)
    }

    pub(super) async fn connect(address: SocketAddr) -> io::Result<Self> {
        let mut id = Id::new()?;
        id.resolve_address(address)?;
        step(&mut id).await?;
        id.resolve_route()?;
        step(&mut id).await?;
        let mut stream = RdmaStream::new(id)?;
        stream.queues.id().connect()?;
        step(stream.queues.id()).await?;
        stream.is_established = true;
        Ok(stream)
    }
}

/// Waits for what was last asked of `id`.
async fn step(id: &mut Id) -> io::Result<()> {
    while !matches!(poll_fn(|cx| id.poll_event(cx)).await?, Event::Done) {}
    Ok(())
}

impl Stream for RdmaStream {
    fn origin(&self) -> Origin {
        self.origin
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        while let Poll::Ready(event) = self.queues.id().poll_event(cx)? {
            self.is_established |= matches!(event, Event::Done);
        }
        let is_spinning = self.spin.goes_on();
        if !is_spinning {
            // Before the last look, so that no completion slips in between.
            self.queues.wake_on_completion(cx)?;
        }
        let harvest = self.queues.complete(buffer, |returned| self.credits.receive(returned))?;
        if self.is_established && self.credits.is_return_due() && self.queues.free_slots() > 0 {
            self.queues.send(&[], self.credits.spend(1))?;
        }
        if harvest.completions > 0 {
            self.spin.note_traffic();
        }
        if is_spinning || harvest.completions > 0 {
            cx.waker().wake_by_ref();
        }
        if harvest.bytes > 0 { Poll::Ready(Ok(harvest.bytes)) } else { Poll::Pending }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let slots = self.credits.for_data().min(self.queues.free_slots());
        if !self.is_established || slots == 0 {
            let limit = self.starvation.get_or_insert_with(|| Box::pin(sleep(LONGEST_STARVATION)));
            return limit.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.starvation = None;
        let bytes = &bytes[..bytes.len().min(slots * SLOT_BYTES)];
        self.queues.send(bytes, self.credits.spend(QueuePair::slots_for(bytes)))?;
        self.spin.note_traffic();
        cx.waker().wake_by_ref();
        Poll::Ready(Ok(bytes.len()))
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Seat;
    use recipe_core::transport::{Route, Transport};
    use tokio::time::{interval, timeout};

    use super::*;
    use crate::Network;
    use crate::net::Address;
    use crate::rdma::{RdmaListener, RdmaTransport};

    /// The peer returns credits for receives that it has not posted, and never disconnects.
    #[tokio::test]
    #[ignore = "needs an RDMA card with the address 192.0.2.1"]
    async fn a_queue_pair_that_fails_is_replaced() {
        let address = Address { host: "192.0.2.1".into(), port: 7499 };
        let mut listener = RdmaListener::bind(&address, 1).unwrap();
        let seat = Seat::try_from(1).unwrap();
        let mut transport = RdmaTransport::new([(seat, address)], None);
        let (mut accepted, mut has_lied) = (Vec::new(), false);
        let mut ticks = interval(Duration::from_millis(5));
        let redialled = poll_fn(|cx| {
            if let Poll::Ready(stream) = listener.poll_accept(cx) {
                accepted.push(stream);
                cx.waker().wake_by_ref();
            }
            if !has_lied
                && let Some(liar) = accepted.last_mut()
                && let Poll::Ready(Ok(Event::Done)) = liar.queues.id().poll_event(cx)
            {
                accepted.drain(..accepted.len() - 1);
                has_lied = true;
            }
            while ticks.poll_tick(cx).is_ready() {
                transport.send(Route::Seat(seat), &[0; 3 * SLOT_BYTES]);
                if has_lied && accepted[0].queues.free_slots() > 0 {
                    accepted[0].queues.send(&[], 3).unwrap();
                }
            }
            if transport.poll_receive(cx, &mut |_, _| ()).is_ready() {
                cx.waker().wake_by_ref();
            }
            transport.flush();
            if has_lied && accepted.len() > 1 { Poll::Ready(()) } else { Poll::Pending }
        });
        timeout(Duration::from_secs(60), redialled).await.unwrap();
        assert_eq!(accepted[0].origin(), std::net::IpAddr::from([192, 0, 2, 1]).into());
    }
}
