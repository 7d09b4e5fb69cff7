//! Scripted schedules: attacks on the design, and faults that users of other systems have met.
//!
//! Each is a function of the protocol. It asserts along the way that the schedule really came about.

/// Makes a test of each schedule for each protocol, or for those that follow it in brackets.
macro_rules! for_each_protocol {
    ($($schedule:ident $([$($protocol:ident),+])?),* $(,)?) => {
        $(for_each_protocol!(@tests $schedule $($($protocol)+)?);)*
    };
    (@tests $schedule:ident) => {
        for_each_protocol!(@tests $schedule raft abd chain allconcur);
    };
    (@tests $schedule:ident $($protocol:ident)+) => {
        mod $schedule {$(
            #[test]
            fn $protocol() {
                super::$schedule(recipe_core::ProtocolKind::of::<crate::protocols::$protocol>());
            }
        )+}
    };
}

/// The protocols, by the names of their tests.
mod protocols {
    pub use recipe_abd::Abd as abd;
    pub use recipe_allconcur::AllConcur as allconcur;
    pub use recipe_chain::Chain as chain;
    pub use recipe_raft::Raft as raft;
}

mod admission;
mod clients;
mod cold_start;
mod failover;
mod forks;
mod leases;
mod members;
mod progress;
mod registers;
mod revocation;
mod room;
mod rotation;
mod rounds;
mod sessions;
mod slowness;
mod stage;
mod stalling;
mod storage;
mod transactions;
mod transfer;
