//! Where the seats are, which may change.

use std::collections::BTreeMap;

use recipe_core::{Seat, Seats};
use tokio::sync::watch;

use crate::net::Address;

/// Where each seat is dialled.
pub type Addresses = BTreeMap<Seat, Address>;

/// The addresses as of the last call to [`take_moved`](Self::take_moved).
pub struct AddressBook {
    current: Addresses,
    updates: watch::Receiver<Addresses>,
}

impl AddressBook {
    pub fn new(mut updates: watch::Receiver<Addresses>) -> Self {
        let current = updates.borrow_and_update().clone();
        AddressBook { current, updates }
    }

    pub fn get(&self, seat: Seat) -> Option<&Address> {
        self.current.get(&seat)
    }

    #[cfg(feature = "dpdk")]
    pub fn iter(&self) -> impl Iterator<Item = (Seat, &Address)> {
        self.current.iter().map(|(&seat, address)| (seat, address))
    }

    /// Takes on an update, if there is one, and returns the seats that it gives a new address.
    pub fn take_moved(&mut self) -> Option<Seats> {
        if !self.updates.has_changed().unwrap_or(false) {
            return None;
        }
        let old = std::mem::replace(&mut self.current, self.updates.borrow_and_update().clone());
        let moved = self.current.iter().filter(|&(seat, address)| old.get(seat) != Some(address));
        Some(moved.map(|(&seat, _)| seat).collect())
    }
}
