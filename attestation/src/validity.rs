//! The time in which all of some certificates and collateral hold.

use chrono::DateTime;

use crate::EvidenceError;

/// How far ahead of the verifier's clock collateral may be dated. A seat uses its collateral as
/// soon as it is issued, and its peers' clocks may lag. Expiry has no such allowance.
pub const CLOCK_SKEW_SECONDS: u64 = 600;

/// The latest start and the earliest end so far, each with the name of what has it.
pub(crate) struct Validity {
    start: (u64, &'static str),
    end: (u64, &'static str),
}

impl Validity {
    pub const ALWAYS: Self = Validity { start: (0, ""), end: (u64::MAX, "") };

    pub fn narrow(&mut self, what: &'static str, (start, end): (u64, u64)) {
        self.start = self.start.max((start, what));
        self.end = self.end.min((end, what));
    }

    pub fn start(&self) -> u64 {
        self.start.0
    }

    pub fn end(&self) -> u64 {
        self.end.0
    }

    /// Returns a moment at which everything holds: `now`, or up to the allowed skew later.
    pub fn check(&self, now: u64) -> Result<u64, EvidenceError> {
        if self.start() > now.saturating_add(CLOCK_SKEW_SECONDS) {
            return Err(EvidenceError::NotYetValid { what: self.start.1, until: self.start() });
        }
        let moment = now.max(self.start());
        if moment >= self.end() {
            return Err(EvidenceError::Expired { what: self.end.1, at: self.end() });
        }
        Ok(moment)
    }
}

/// RFC 3339 text as a Unix time.
pub(crate) fn parse_date(text: &str) -> Result<u64, EvidenceError> {
    let time = DateTime::parse_from_rfc3339(text);
    let time = time.map_err(|error| EvidenceError::malformed("a date", error))?;
    Ok(time.timestamp().try_into().unwrap_or(0))
}
