//! The guarantees, as checks.

mod history;
mod linearizability;
mod observed;
mod placement;
mod registers;
mod sequential;
mod serializability;
mod witness;

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;

pub(crate) use self::history::{History, Record};
pub use self::observed::{Observation, check_observations};
pub use self::serializability::{Fate, Step, Transaction, check_transactions};
pub(crate) use self::witness::{Execution, Witness};

/// Generated keys and values contain this, and no host should ever see it.
pub(crate) const MARKER: &str = "secret";

/// The keys of lists contain this. Their own check follows them, and the store's digest leaves them out.
pub(crate) const LIST_MARKER: &str = "secret-list";

/// Points out the line of evidence that is wrong.
pub(crate) fn marked(line: impl fmt::Display) -> String {
    format!("==> {line}")
}

pub(crate) fn shows_plaintext(bytes: &[u8]) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARKER));
    FINDER.find(bytes).is_some()
}

/// What a cluster promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// G1: operations are linearizable, each connection's in order, and replicas agree.
    Linearizable,
    /// G2: with at most f faulty seats, operations complete.
    Live,
    /// G3: what was acknowledged or read survives power loss.
    Durable,
    /// G4: a cold start succeeds when at most f disks are faulty.
    ColdStart,
    /// G5: no key or value leaves a replica in clear, and no nonce repeats.
    Confidential,
    /// G6: a write takes effect at most once, and not at all after `TRYAGAIN`.
    ExactlyOnce,
    /// G7: no input makes a replica panic or grow without bound.
    Bounded,
    /// G8: a client does nothing beyond its rights, and nothing once it is revoked.
    Rights,
    /// A user's service behaves in a cluster as it does alone, and as its model says.
    Sequential,
    /// A protocol or a service keeps the duties that its trait states.
    Duty,
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Guarantee::Linearizable => "G1 (linearizability)",
            Guarantee::Live => "G2 (progress)",
            Guarantee::Durable => "G3 (durability)",
            Guarantee::ColdStart => "G4 (cold start)",
            Guarantee::Confidential => "G5 (confidentiality)",
            Guarantee::ExactlyOnce => "G6 (exactly once)",
            Guarantee::Bounded => "G7 (no panic, bounded memory)",
            Guarantee::Rights => "G8 (rights)",
            Guarantee::Sequential => "the service's sequential behaviour",
            Guarantee::Duty => "a duty",
        })
    }
}

/// A guarantee that did not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which one.
    pub guarantee: Guarantee,
    /// What went wrong.
    pub summary: String,
    /// The few operations or facts that show it, a line each.
    pub evidence: Vec<String>,
    /// When it happened, if it was found only later.
    pub at: Option<Duration>,
}

impl Violation {
    pub(crate) fn new(guarantee: Guarantee, summary: impl Into<String>) -> Self {
        Violation { guarantee, summary: summary.into(), evidence: Vec::new(), at: None }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is violated: {}", self.guarantee, self.summary)?;
        self.evidence.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl std::error::Error for Violation {}
