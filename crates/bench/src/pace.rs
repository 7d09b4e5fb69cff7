//! A fixed rate. Each request has its time whatever happened to those before it, and its latency
//! counts from then, so a stall cannot hide the requests that it held up.

use std::{io, os::fd::OwnedFd, time::Duration};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::{io::unix::AsyncFd, time::Instant};

/// Lets a connection with a slow pace notice that the benchmark is over.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// When the requests of a batch were due.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    pub(crate) first: Instant,
    pub(crate) gap_ns: u64,
}

impl Due {
    pub(crate) fn now() -> Self {
        Self { first: Instant::now(), gap_ns: 0 }
    }
}

/// One connection's timetable. The connections take turns, so together they are evenly spaced.
pub(crate) struct Pace {
    gap_s: f64,
    /// When its next request is due, from the start of the load.
    next_s: f64,
    /// tokio's own timer rounds up to a millisecond, which would pass for the server's latency.
    timer: AsyncFd<OwnedFd>,
}

impl Pace {
    pub(crate) fn new(rate: f64, index: usize, connections: usize) -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        // Deprecated over descriptors that change while registered, which an owned one cannot.
        #[allow(deprecated)]
        let timer = AsyncFd::new(timerfd_create(TimerfdClockId::Monotonic, flags)?)?;
        Ok(Self { gap_s: connections as f64 / rate, next_s: index as f64 / rate, timer })
    }

    /// How many requests are due and have not been taken.
    pub(crate) fn backlog(&self, start: Instant) -> u64 {
        ((start.elapsed().as_secs_f64() - self.next_s) / self.gap_s + 1.0) as u64
    }

    /// Takes up to `most` requests that are due. With none, it waits a while and returns `None`.
    pub(crate) async fn take_due(&mut self, start: Instant, most: usize) -> Option<(usize, Due)> {
        let first = start + Duration::from_secs_f64(self.next_s);
        let count = most.min(self.backlog(start) as usize);
        if count == 0 {
            let wait = (first - Instant::now()).clamp(Duration::from_nanos(1), LONGEST_SLEEP);
            self.sleep(wait).await.expect("a timer that exists can be set");
            return None;
        }
        self.next_s += count as f64 * self.gap_s;
        Some((count, Due { first, gap_ns: (self.gap_s * 1e9) as u64 }))
    }

    async fn sleep(&self, wait: Duration) -> io::Result<()> {
        let it_value = Timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        // Setting the timer also forgets its last expiry, so it never has to be read.
        timerfd_settime(self.timer.get_ref(), TimerfdTimerFlags::empty(), &setting)?;
        self.timer.readable().await?.clear_ready();
        Ok(())
    }
}
