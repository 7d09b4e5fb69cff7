//! Faults that tests plant in the framework, to show that the simulator catches them.
//!
//! They exist only with both the `planted-faults` feature and debug assertions. In any other build
//! [`Fault::is_planted`] is a constant `false`, and nothing can plant one.

/// A safeguard to leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Entries count as synced as soon as they are handed to the disk.
    AckBeforeSync,
    /// A batch runs as often as it is committed.
    NoDeduplication,
    /// A restarted replica passes for its former self.
    VoteAfterRestart,
    /// The lease's holder answers reads without a round.
    ReadWithoutLease,
    /// Frames are neither encrypted nor checked.
    NoShield,
    /// A member that has promised to back a lease's holder does not wait for the promise to end.
    BrokenPromise,
    /// A new view takes over the highest log, and leaves the records behind.
    NoHandover,
    /// A client's rights are judged only by the seat that takes its commands.
    RightsOnlyAtEntry,
    /// The owner takes any later generation for a later state.
    AnyLaterGeneration,
    /// A seat that has not heard a quorum's room goes by its own.
    SilenceIsRoom,
    /// The log that is kept for a seat that catches up may grow as long as the store.
    EndlessCatchUpLog,
    /// Bytes that move do not count as progress.
    BytesAreNoProgress,
    /// Timeouts do not grow with round trips and syncs.
    FixedTimeouts,
}

#[cfg(not(all(feature = "planted-faults", debug_assertions)))]
impl Fault {
    /// Never, in this build.
    #[inline(always)]
    pub const fn is_planted(self) -> bool {
        false
    }
}

#[cfg(all(feature = "planted-faults", debug_assertions))]
thread_local! {
    static PLANTED: std::cell::Cell<Option<Fault>> = const { std::cell::Cell::new(None) };
}

#[cfg(all(feature = "planted-faults", debug_assertions))]
impl Fault {
    /// Whether it is planted on this thread.
    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }

    /// Plants it on this thread while `run` runs.
    pub fn dangerous_plant<T>(self, run: impl FnOnce() -> T) -> T {
        PLANTED.set(Some(self));
        let outcome = run();
        PLANTED.set(None);
        outcome
    }
}
