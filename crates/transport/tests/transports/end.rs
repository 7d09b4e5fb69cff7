//! Driving a transport as a host does.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use recipe_core::shield::{Channel, Sender};
use recipe_core::transport::{Route, Transport};
use recipe_core::{Entropy, Seat};
use tokio::time::sleep;

const PATIENCE: Duration = Duration::from_secs(60);
const REPEAT_AFTER: Duration = Duration::from_millis(100);

/// A transport and the frames that it has received.
pub struct End {
    pub transport: Box<dyn Transport>,
    pub inbox: Vec<(Route, Vec<u8>)>,
    /// How many turns it has taken, and how many of them ended in sleep.
    pub turns: u64,
    pub sleeps: u64,
}

impl End {
    pub fn new(transport: impl Transport + 'static) -> End {
        End { transport: Box::new(transport), inbox: Vec::new(), turns: 0, sleeps: 0 }
    }

    /// Drives the transport for ever, only when it is woken, so that a lost wake-up fails a test.
    pub async fn run(&mut self) {
        self.run_until(|_| false).await;
    }

    pub async fn run_until(&mut self, done: impl Fn(&End) -> bool) {
        patiently(poll_fn(|cx| {
            let mut deliver = |route, frame: &[u8]| self.inbox.push((route, frame.to_vec()));
            match self.transport.poll_receive(cx, &mut deliver) {
                Poll::Ready(()) => cx.waker().wake_by_ref(),
                Poll::Pending => self.sleeps += 1,
            }
            self.transport.flush();
            self.turns += 1;
            if done(self) { Poll::Ready(()) } else { Poll::Pending }
        }))
        .await;
    }

    /// Sends a frame once, and returns the route on which `other` got it.
    pub async fn pass(&mut self, to: Route, frame: &[u8], other: &mut End) -> Route {
        self.transport.send(to, frame);
        beside(self.run(), other.receive(frame)).await
    }

    /// Like [`pass`](Self::pass), and sends it again until it arrives.
    pub async fn insist(&mut self, to: Route, frame: &[u8], other: &mut End) -> Route {
        let repeat = async {
            loop {
                self.transport.send(to, frame);
                beside(self.run(), sleep(REPEAT_AFTER)).await;
            }
        };
        beside(repeat, other.receive(frame)).await
    }

    /// Waits for a frame, and takes it out of the inbox.
    pub async fn receive(&mut self, frame: &[u8]) -> Route {
        let place = |end: &End| end.inbox.iter().rposition(|(_, arrived)| arrived == frame);
        self.run_until(|end| place(end).is_some()).await;
        self.inbox.remove(place(self).unwrap()).0
    }
}

pub async fn beside<T>(background: impl Future<Output = ()>, work: impl Future<Output = T>) -> T {
    tokio::select! {
        () = background => unreachable!(),
        result = work => result,
    }
}

async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        () = sleep(PATIENCE) => panic!("gave up waiting"),
        result = work => result,
    }
}

pub fn seat(number: u8) -> Seat {
    Seat::try_from(number).unwrap()
}

pub fn to(number: u8) -> Route {
    Route::Seat(seat(number))
}

pub fn sealed(from: u8, to: u8) -> Vec<u8> {
    let channel = Channel { link: 1, from, to, lane: 0 };
    Sender::new(channel, &mut Entropy::from_system()).0.shield(b"payload")
}

pub fn block_on(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}
