//! Registers: the ready-made storage for protocols that order each key by itself, such as ABD.
//!
//! Each key holds the [`Write`] with the highest [`Version`] that this member has been given. A
//! protocol that declares [`REGISTERS`](crate::Protocol::REGISTERS) coordinates its own replica's
//! requests: it learns what it needs from the other members, [runs](Registers::run) the request,
//! spreads the result, and [answers](Registers::answer).
//!
//! In the background, writes that every member has synced are *settled*: they move to the log in
//! the order of their versions, and from there to the store. So only recent writes have versions, a
//! deleted key leaves nothing behind, and a new view takes over only what had not settled. No
//! request waits for this.

mod encoding;
mod settling;
mod table;
#[cfg(test)]
mod tests;

pub use self::encoding::{Keys, Update, Version, Write};
#[doc(hidden)]
pub use self::encoding::{RequestWriter, Written};
pub(crate) use self::settling::handover;
#[doc(hidden)]
pub use self::table::Outcome;
pub(crate) use self::table::Table;
use crate::Batch;
use crate::breach::Breach;
use crate::log::Log;

/// The part of a version that a writer chooses.
pub type Counter = u64;

/// One member's registers, from [`Context::registers`](crate::Context::registers).
///
/// Whatever is stored is durable: [`send`](crate::Context::send) waits until it is synced.
///
/// # Duties
/// - Every [`Update`] goes to every peer, in the order in which they were made.
/// - Before a request is answered, a quorum has stored and synced its update, and each write that
///   it read. Where the protocol has to send such values, they go before or with the update.
pub struct Registers<'a> {
    pub(crate) table: &'a mut Table,
    /// The first duty that the protocol broke.
    pub(crate) breach: &'a mut Option<Breach>,
    pub(crate) log: &'a mut Log,
}

impl Registers<'_> {
    /// The keys that a request reads.
    pub fn keys(&self, request: &Batch) -> Keys {
        encoding::Request::read(request).keys
    }

    /// The highest counter of any write that this member has stored.
    pub fn counter(&self) -> Counter {
        self.table.settling.counter()
    }

    /// The version of a key here.
    #[inline]
    pub fn version(&self, key: &[u8]) -> Version {
        self.latest(key).map_or(self.table.settled, Write::version)
    }

    /// The last write to a key. `None` if it has settled, so that every member has it already.
    #[inline]
    pub fn latest(&self, key: &[u8]) -> Option<&Write> {
        self.table.latest(key)
    }

    /// Stores a write. Its key takes it, unless it has a later one.
    pub fn store(&mut self, write: Write) {
        self.table.store(write, self.log);
    }

    /// Stores all the writes of another member's request.
    pub fn store_update(&mut self, update: Update) {
        self.table.store_update(update, self.log);
    }

    /// Runs a request on the registers as they stand. Its replies are kept until it is
    /// [answered](Self::answer). If it writes, its versions have a counter above `above` and above
    /// any here; they are stored here, and returned for the other members.
    pub fn run(&mut self, request: &Batch, above: Counter) -> Option<Update> {
        let outcome = self.table.run(request, above, self.log);
        outcome.inspect_err(|&breach| _ = self.breach.get_or_insert(breach)).ok()?
    }

    /// Sends a request's replies to its clients.
    pub fn answer(&mut self, request: &Batch) {
        if let Err(breach) = self.table.answer(request) {
            self.breach.get_or_insert(breach);
        }
    }
}
