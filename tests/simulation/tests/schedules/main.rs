//! Scripted schedules: attacks on the design, and faults that users of other systems have met.
//!
//! Each is a function of the protocol. It asserts along the way that the schedule really came about.

/// Makes a test of each schedule for each protocol.
macro_rules! for_each_protocol {
    ($($schedule:ident),* $(,)?) => {
        for_each_protocol!(raft = recipe_raft::Raft: $($schedule)*);
    };
    ($module:ident = $protocol:ty: $($schedule:ident)*) => {
        mod $module {$(
            #[test]
            fn $schedule() {
                super::$schedule(recipe_core::ProtocolKind::of::<$protocol>());
            }
        )*}
    };
}

mod admission;
mod cold_start;
mod failover;
mod progress;
mod rotation;
mod stage;
mod stalling;
mod storage;
mod transfer;
