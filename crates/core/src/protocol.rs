//! What a protocol's author writes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::breach::Breach;
use crate::{Batch, Context, Handover, Seat};

/// A crash-tolerant replication protocol: the algorithm, and nothing else.
///
/// # What it can rely on
/// - The members are fixed. Each view gets a fresh instance, and all start from the same state
///   with an empty log.
/// - A member may stop or fall silent, but never lies, and never comes back with amnesia: a
///   restarted replica takes no part until a later view. So the protocol's own fields need not be
///   durable.
/// - Messages from one member arrive once each and in the order in which they left. They may stop
///   arriving, but none is skipped.
/// - Except with registers, the framework offers each batch again until it has been committed, and
///   ignores it when it is committed twice. A protocol may drop a batch at any time.
///
/// # Storage
/// A protocol uses exactly one of these.
///
/// | Storage | Suits | The next view starts from |
/// |---|---|---|
/// | The log: [`append`](Context::append) and [`commit`](Context::commit) | Raft, chain replication, primary-backup | The highest log of a quorum |
/// | Records: [`record`](Context::record) and [`decide`](Context::decide) | Multi-Paxos, and other logs with holes | The protocol's [`handover`](Self::handover) |
/// | [Registers](crate::registers) | ABD | The latest write to each key on a quorum |
///
/// # Duties
/// - **Agreement:** all members commit the same entry at each index, or decide the same slots with
///   the same batches.
/// - **Durability:** an entry is committed only when a quorum has synced it and all before it. A slot
///   is decided only when a quorum has synced records from which the handover would decide it too.
/// - **Ranks:** ranks never fall along a log. Two logs with the same rank at an index are the same
///   up to there. Among any quorum's logs, the one that ends highest (by rank, then index) holds
///   every committed entry. A protocol that ranks a whole log by its ballot gets there as Raft does:
///   a new leader appends an entry, and commits nothing before that one is on a quorum.
/// - **Determinism:** time and randomness come from the [`Context`] alone.
///
/// # Order of calls
/// [`start`](Self::start) comes first. After that the replica works in rounds: it passes on all that
/// has happened, then calls [`on_flush`](Self::on_flush), then starts one sync for all new entries,
/// seals one frame per peer and applies what was committed.
pub trait Protocol: Sized + 'static {
    /// What members send each other.
    type Message: Serialize + DeserializeOwned;

    /// The name that selects it on the command line.
    const NAME: &'static str;

    /// Whether it keeps its [`Lease`](crate::lease::Lease) up to date, so that reads can bypass the
    /// log. Otherwise each group of reads waits for an entry of its own.
    const LEASES: bool = false;

    /// Whether it replaces a failed coordinator by itself. Otherwise a new view does. The simulator
    /// holds a protocol to this by keeping views from changing.
    const ELECTS: bool = false;

    /// Whether it waits for every member, and not just for a quorum. The framework then watches the
    /// ways between members, and leaves out of the next view whoever holds the others up.
    const NEEDS_ALL: bool = false;

    /// Whether it orders each key by itself, on [registers](crate::registers). Every member then
    /// coordinates its own requests, reads included, and gets each of them once.
    const REGISTERS: bool = false;

    /// Whether it keeps working, and keeps its coordinator, on slow links and disks. It does if it has no
    /// timeouts, or if they follow [`Context::round_trip`]. The simulator holds a protocol to this.
    const BEARS_SLOWNESS: bool = false;

    /// Makes this member's instance for a new view.
    fn start(cx: &mut Context<'_, Self>) -> Self;

    /// Takes clients' requests to be ordered. Only the [coordinator](Context::coordinator) gets
    /// them: the other members forward theirs.
    fn on_request(&mut self, batch: Batch, cx: &mut Context<'_, Self>);

    /// Takes a message from a member.
    fn on_message(&mut self, from: Seat, message: Self::Message, cx: &mut Context<'_, Self>);

    /// More of the log is now [synced](Context::synced).
    fn on_synced(&mut self, _cx: &mut Context<'_, Self>) {}

    /// Some [time](Context::now) has passed, usually 40 ms.
    fn on_tick(&mut self, _cx: &mut Context<'_, Self>) {}

    /// The round is over: the place to send one message for all that it brought.
    fn on_flush(&mut self, _cx: &mut Context<'_, Self>) {}

    /// Decides what a stopped view's [records](Context::record) leave open. A protocol that keeps
    /// records has to have this. It runs on one replica, with no instance, when the view changes or
    /// the cluster is cold-started.
    ///
    /// Up to the last slot that any member may have decided, it must decide exactly what that member
    /// did, and skip what it skipped. After that it is free.
    fn handover(handover: &mut Handover) {
        handover.breach = Some(Breach::NoHandover);
    }
}
