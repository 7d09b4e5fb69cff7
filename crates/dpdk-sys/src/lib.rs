//! Raw bindings to the parts of the system's DPDK that Recipe uses, made at build time.
//!
//! The crate is empty without its `system` feature. `recipe-transport` has the safe layer.

#![cfg(feature = "system")]
#![allow(missing_docs, nonstandard_style, unsafe_code, unnecessary_transmutes, clippy::all)]
#![allow(clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
