//! The record of a run: always as a digest, and on request in full.

use std::fmt;
use std::hash::Hasher;
use std::time::Duration;

use siphasher::sip::SipHasher13;

/// One thing that happened. Parties are numbered as on the wire: 0 is the owner.
pub(crate) enum Line {
    Frame { from: u8, to: u8, sent_at: Duration, arrives_at: Option<Duration>, label: String },
    Note { party: u8, at: Duration, text: String },
}

impl Line {
    pub fn at(&self) -> Duration {
        let (Line::Frame { sent_at: at, .. } | Line::Note { at, .. }) = *self;
        at
    }
}

/// What happened in a run. It displays as a line per event.
pub struct Trace {
    hasher: SipHasher13,
    pub(crate) lines: Option<Vec<Line>>,
    /// Where the diagram ends, if what matters is not at the end.
    pub(crate) drawn_until: Option<Duration>,
}

pub(crate) fn party_name(party: u8) -> String {
    if party == 0 { "owner".to_owned() } else { format!("seat {party}") }
}

pub(crate) fn stamp(at: Duration) -> String {
    format!("{:.4} s", at.as_secs_f64())
}

impl Trace {
    pub(crate) fn new(keeps_lines: bool) -> Self {
        Trace { hasher: SipHasher13::new(), lines: keeps_lines.then(Vec::new), drawn_until: None }
    }

    /// A digest of every byte that a replica sent to a peer, a client or its disk, and of when.
    pub fn digest(&self) -> u64 {
        self.hasher.finish()
    }

    pub(crate) fn absorb(&mut self, at: Duration, bytes: &[u8]) {
        self.hasher.write(&(at.as_micros() as u64).to_le_bytes());
        self.hasher.write(bytes);
    }

    pub(crate) fn add(&mut self, line: impl FnOnce() -> Line) {
        if let Some(lines) = &mut self.lines {
            lines.push(line());
        }
    }

    pub(crate) fn note(&mut self, party: u8, at: Duration, text: impl FnOnce() -> String) {
        self.add(|| Line::Note { party, at, text: text() });
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().flatten().try_for_each(|line| match line {
            Line::Note { party, at, text } => {
                writeln!(f, "{:>10}  {}: {text}", stamp(*at), party_name(*party))
            }
            Line::Frame { from, to, sent_at, arrives_at, label } => {
                let fate =
                    arrives_at.map_or("lost".to_owned(), |at| format!("arrives at {}", stamp(at)));
                writeln!(
                    f,
                    "{:>10}    {} -> {}: {label}, {fate}",
                    stamp(*sent_at),
                    party_name(*from),
                    party_name(*to)
                )
            }
        })
    }
}
