//! The duties that a replica can see its protocol break.

#[cfg(doc)]
use crate::{Context, Protocol, registers::Registers};

/// A duty that a protocol broke. Its replica stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    /// See [`Context::commit`].
    #[error("it committed an entry that it never appended")]
    CommittedPastEnd,
    /// See [`Context::truncate_after`].
    #[error("it truncated a committed entry")]
    TruncatedCommitted,
    /// See [`Context::append`].
    #[error("it appended an entry of a lower rank than the one before")]
    RankFell,
    /// See [`MAX_RANK`](crate::MAX_RANK).
    #[error("it used a rank or a slot above MAX_RANK")]
    RankTooHigh,
    /// See [`Context::members`].
    #[error("it sent a message to a seat that is not a member of the view")]
    SentToNonMember,
    /// Postcard cannot carry self-describing serde types, such as untagged enums.
    #[error("its message type does not survive encoding with postcard")]
    BadEncoding,
    /// See [`Context::record`].
    #[error("its handover cannot read its records as the type that it asks for")]
    BadRecord,
    /// See [`Context::decide`].
    #[error("it decided a slot twice, or after a later one")]
    DecidedTwice,
    /// See [`Protocol::handover`].
    #[error("it keeps records, but has no handover")]
    NoHandover,
    /// See [`Protocol`].
    #[error(
        "it used more than one of the log, records and registers, or registers without declaring them"
    )]
    MixedStorage,
    /// See [`Registers::run`].
    #[error("it ran a request twice")]
    RanTwice,
    /// See [`Registers::answer`].
    #[error("it answered a request twice")]
    AnsweredTwice,
    /// See [`Registers::answer`].
    #[error("it answered a request that it never ran")]
    AnsweredEarly,
}
