//! One suite for every transport, and what is peculiar to each.
//!
//! The modules `dpdk` and `rdma` come with the features of those names. `.ci/direct-io` runs them.

#[macro_use]
mod suite;

#[cfg(feature = "dpdk")]
mod dpdk;
mod end;
#[cfg(feature = "dpdk")]
mod namespace;
mod owner_port;
#[cfg(feature = "rdma")]
mod rdma;
mod tcp;
