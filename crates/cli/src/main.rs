//! The `recipe` command, with the built-in protocols.

use recipe_core::ProtocolKind;

fn main() -> std::process::ExitCode {
    recipe_cli::main(&[
        ProtocolKind::of::<recipe_raft::Raft>(),
        ProtocolKind::of::<recipe_abd::Abd>(),
        ProtocolKind::of::<recipe_chain::Chain>(),
        ProtocolKind::of::<recipe_allconcur::AllConcur>(),
    ])
}
