//! Broken copies of Raft, which the build script makes from the real one.

#![allow(unused, clippy::all, reason = "a mutation leaves odd code behind")]

include!(concat!(env!("OUT_DIR"), "/mutants.rs"));
