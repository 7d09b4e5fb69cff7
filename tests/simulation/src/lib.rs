//! Altered copies of the built-in protocols, which the build script makes from the real ones.

#![allow(unused, clippy::all, reason = "a mutation leaves odd code behind")]

include!(concat!(env!("OUT_DIR"), "/mutants.rs"));
