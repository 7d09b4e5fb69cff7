//! Checks the view change and the cold start exhaustively, within bounds, with stateright.
//!
//! The decisions are the real code's: each replica is a real [`Views`](crate::views::Views), and the
//! owner is a real [`Steward`](crate::owner::Steward). What lies around them is modelled: the member
//! that feeds the views, its log, disk and transfers, the links, and a protocol with a fixed leader.
//! Records and their handover, leases, damaged files and timers are left to the simulator.

mod actions;
mod bounds;
mod cast;
mod machines;
mod properties;
mod replica;
mod scenarios;
mod world;
