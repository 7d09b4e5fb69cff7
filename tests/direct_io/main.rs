//! The `recipe` binary over DPDK and RDMA. `.ci/direct-io` runs these.
//!
//! Each test of `dpdk` and `refusals` makes a network namespace for itself. Those of `rdma` need a
//! card with the addresses 192.0.2.1 to 192.0.2.3, which `.ci/rdma-guest` emulates.

// The tests on TCP use more of the first two.
#[allow(dead_code, unused_imports)]
#[path = "../cluster/harness/mod.rs"]
mod harness;
#[allow(dead_code)]
#[macro_use]
#[path = "../cluster/protocols.rs"]
mod protocols;
#[path = "../../crates/transport/tests/transports/namespace.rs"]
mod namespace;

mod dpdk;
mod rdma;
mod refusals;
mod scenarios;
