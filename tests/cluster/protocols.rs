//! The built-in protocols, for tests that are written once and run for each.

use recipe_core::ProtocolKind;

pub fn raft() -> ProtocolKind {
    ProtocolKind::of::<recipe_raft::Raft>()
}

pub fn abd() -> ProtocolKind {
    ProtocolKind::of::<recipe_abd::Abd>()
}

pub fn chain() -> ProtocolKind {
    ProtocolKind::of::<recipe_chain::Chain>()
}

pub fn allconcur() -> ProtocolKind {
    ProtocolKind::of::<recipe_allconcur::AllConcur>()
}

pub fn all() -> [ProtocolKind; 4] {
    [raft(), abd(), chain(), allconcur()]
}

/// Makes a test of each function for each protocol, or for those that follow it in brackets.
macro_rules! for_each_protocol {
    ($($function:ident $([$($protocol:ident),+])?),* $(,)?) => {
        $(for_each_protocol!(@tests $function $($($protocol)+)?);)*
    };
    (@tests $function:ident) => {
        for_each_protocol!(@tests $function raft abd chain allconcur);
    };
    (@tests $function:ident $($protocol:ident)+) => {
        mod $function {$(
            #[test]
            fn $protocol() {
                super::$function(crate::protocols::$protocol());
            }
        )+}
    };
}
