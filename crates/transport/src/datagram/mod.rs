//! Frames as UDP datagrams. This is the part of the DPDK transport that needs no DPDK.

pub mod assembly;
pub mod packet;
