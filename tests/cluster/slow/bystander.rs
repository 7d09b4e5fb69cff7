//! A client that goes about its small business while another is heavy.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use redis::Commands;

use crate::harness::Endpoint;

const PAUSE: Duration = Duration::from_millis(2);

pub struct Bystander {
    /// Dropping it stops the thread.
    running: Sender<()>,
    thread: JoinHandle<Duration>,
}

impl Bystander {
    /// Writes a key and reads it back, over and over.
    pub fn at(endpoint: &Endpoint) -> Self {
        let (mut connection, key) = (endpoint.connect(), format!("bystander-{}", endpoint.port));
        let (running, stop) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (mut longest, mut number, mut is_last) = (Duration::ZERO, 0, false);
            while !is_last {
                is_last = stop.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout);
                number += 1;
                let start = Instant::now();
                assert_eq!(connection.set(&key, number), Ok(()));
                let writing = start.elapsed();
                assert_eq!(connection.get(&key), Ok(number));
                longest = longest.max(writing).max(start.elapsed() - writing);
            }
            longest
        });
        Bystander { running, thread }
    }

    /// Asserts that one more round and all before it got the right replies. Returns the longest wait.
    #[track_caller]
    pub fn finish(self) -> Duration {
        drop(self.running);
        self.thread.join().expect("a bystander got an error")
    }
}
