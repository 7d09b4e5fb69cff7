//! Output that never blocks its writer, for the processes that a cluster needs to keep running.
//!
//! A write to a pipe that nobody reads waits for ever, so a thread makes it. Once too much waits for
//! that thread, lines are dropped, and a later one says how many.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

const MAX_LINES: usize = 4096;
/// How long an ending process waits for its reader to take another line.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where a line goes.
#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Error,
}

struct Queue {
    /// The first stays until it has been written.
    lines: VecDeque<(Stream, Vec<u8>)>,
    dropped: u64,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: VecDeque::new(), dropped: 0 });
static CHANGED: Condvar = Condvar::new();
static IS_RUNNING: OnceLock<bool> = OnceLock::new();

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, no write to a [`Stream`] blocks.
pub fn start() {
    IS_RUNNING.get_or_init(|| std::thread::Builder::new().name("log".into()).spawn(run).is_ok());
}

/// Waits for the lines to be written, for as long as their reader takes any.
pub fn finish() {
    let mut queue = queue();
    while !queue.lines.is_empty() {
        match CHANGED.wait_timeout(queue, PATIENCE) {
            Ok((later, waited)) if !waited.timed_out() => queue = later,
            _ => return,
        }
    }
}

fn run() {
    loop {
        let waited = CHANGED.wait_while(queue(), |queue| queue.lines.is_empty());
        let (stream, line) = waited.unwrap_or_else(PoisonError::into_inner).lines[0].clone();
        stream.write_now(&line);
        let mut queue = queue();
        queue.lines.pop_front();
        if queue.dropped > 0 && queue.lines.len() < MAX_LINES / 2 {
            let count = std::mem::take(&mut queue.dropped);
            let line =
                format!("dropped {count} lines of the log, because nothing was reading it\n");
            queue.lines.push_back((Stream::Error, line.into()));
        }
        CHANGED.notify_all();
    }
}

impl Stream {
    /// Writes a line in one piece, because other processes may share the stream.
    pub fn send(self, line: &[u8]) {
        if IS_RUNNING.get() != Some(&true) {
            return self.write_now(line);
        }
        let mut queue = queue();
        if queue.lines.len() < MAX_LINES {
            queue.lines.push_back((self, line.into()));
            CHANGED.notify_all();
        } else {
            queue.dropped += 1;
        }
    }

    fn write_now(self, line: &[u8]) {
        let _ = match self {
            Stream::Out => io::stdout().write_all(line),
            Stream::Error => io::stderr().write_all(line),
        };
    }
}

/// `tracing` writes each line with one call.
impl Write for Stream {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
