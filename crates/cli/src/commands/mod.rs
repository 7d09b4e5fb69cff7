//! One module for each command, with its options.

pub mod bench;
pub mod init;
pub mod keys;
pub mod node;
pub mod start;
pub mod status;
pub mod up;
