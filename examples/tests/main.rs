//! The examples' tests, in one binary because each takes long to link.

mod harness;
mod pin_vault;
mod protocols;
mod shield;
mod tutorial;
