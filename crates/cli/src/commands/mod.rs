//! One module for each command, with its options.

pub mod attest;
pub mod backup;
pub mod bench;
pub mod call;
pub mod client;
pub mod init;
pub mod keys;
pub mod member;
pub mod node;
pub mod owner;
pub mod policy;
pub mod restore;
pub mod sim;
pub mod start;
pub mod status;
pub mod up;
