//! The RDMA transport, on a card that has the addresses 192.0.2.1 to 192.0.2.3.

use std::sync::atomic::{AtomicU16, Ordering};

use recipe_transport::Addresses;
use recipe_transport::net::Address;
use recipe_transport::rdma::{RdmaListener, RdmaTransport};
use tokio::sync::watch;

use crate::end::{End, block_on};
use crate::suite::Fabric;

struct Card {
    base_port: u16,
}

impl Fabric for Card {
    fn address(&self, place: u8) -> Address {
        Address { host: format!("192.0.2.{place}"), port: self.base_port + u16::from(place) }
    }

    fn open(&self, place: u8, addresses: watch::Receiver<Addresses>) -> End {
        let listener = RdmaListener::bind(&self.address(place), 2).unwrap();
        End::new(RdmaTransport::following(addresses, Some(listener)))
    }
}

fn on_card(case: impl AsyncFnOnce(&Card)) {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(7500);
    block_on(case(&Card { base_port: NEXT_PORT.fetch_add(10, Ordering::Relaxed) }));
}

suite!(on_card);

#[test]
fn a_port_in_use_and_an_address_without_a_card_are_refused() {
    on_card(async |card| {
        let refusal = |address| RdmaListener::bind(&address, 2).err().unwrap().to_string();
        let _first = card.end(1);
        assert!(refusal(card.address(1)).contains("cannot listen on RDMA port"));
        assert!(refusal(card.address(4)).contains("has the address 192.0.2.4"));
    });
}
