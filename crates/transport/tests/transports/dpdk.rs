//! The DPDK transport, on `af_packet` devices behind a bridge.

use std::fs;
use std::time::Duration;

use recipe_core::transport::Dropped;
use recipe_transport::Addresses;
use recipe_transport::dpdk::{DpdkTransport, Settings};
use recipe_transport::net::Address;
use tokio::net::UdpSocket;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::end::{End, beside, block_on, seat, to};
use crate::namespace::{add_switch, isolated, shell};
use crate::suite::Fabric;

const PORT: u16 = 7500;

struct Switch;

fn settings(place: u8) -> Settings {
    Settings::new(format!("port{place}").as_str().into())
}

impl Fabric for Switch {
    fn address(&self, place: u8) -> Address {
        Address { host: format!("192.0.2.{place}"), port: PORT }
    }

    fn open(&self, place: u8, addresses: watch::Receiver<Addresses>) -> End {
        End::new(DpdkTransport::open(&settings(place), &self.address(place), addresses).unwrap())
    }
}

fn on_switch(case: impl AsyncFnOnce(&Switch)) {
    isolated(|| {
        add_switch();
        block_on(case(&Switch));
    });
}

suite!(on_switch);

/// A UDP payload, as the docs describe it.
fn piece(frame: u64, frame_bytes: u16, offset: u16, bytes: &[u8]) -> Vec<u8> {
    [b"rcp\x01", &frame.to_be_bytes()[..], &frame_bytes.to_be_bytes(), &offset.to_be_bytes(), bytes]
        .concat()
}

#[test]
fn it_talks_with_the_kernels_own_udp_and_counts_the_junk_that_comes_from_there() {
    on_switch(async |switch| {
        shell("ip address add 192.0.2.9/24 dev switch");
        let (mut one, socket) = (switch.end(1), UdpSocket::bind("192.0.2.9:0").await.unwrap());
        let send =
            async |payload: &[u8]| _ = socket.send_to(payload, ("192.0.2.1", PORT)).await.unwrap();
        send(&piece(1, 5, 2, b"llo")).await;
        send(&piece(1, 5, 0, b"he")).await;
        let back = one.receive(b"hello").await;
        one.transport.send(back, b"reply");
        let mut reply = [0; 100];
        let length = beside(one.run(), socket.recv(&mut reply)).await.unwrap();
        assert_eq!(reply[12..length], piece(0, 5, 0, b"reply")[12..]);

        // The link's own chatter is foreign too, so that count has no exact value.
        let before = one.transport.dropped().foreign;
        for _ in 0..100 {
            send(b"GET / HTTP/1.1").await;
        }
        send(&piece(1, 5, 0, b"he")).await;
        send(&piece(2, 5, 0, b"")[..10]).await;
        send(&piece(3, 5, 0, b"too long")).await;
        send(&piece(4, 60_000, 0, b"too long")).await;
        send(&piece(5, 3000, 0, &[0; 3000])).await;
        send(&piece(6, 4, 0, b"last")).await;
        one.receive(b"last").await;
        let Dropped { truncated, oversized, duplicated, foreign, .. } = one.transport.dropped();
        assert_eq!((truncated, oversized, duplicated), (1, 3, 1));
        assert!(foreign >= before + 100 && one.inbox.is_empty());
    });
}

#[test]
fn of_a_crowd_of_addresses_few_are_heard_at_a_time_and_a_seat_always_is() {
    on_switch(async |switch| {
        shell("ip address add 192.0.2.9/24 dev switch; ip address add 192.0.2.2/24 dev switch");
        let mut one = switch.end(1);
        let send = async |from: (&str, u16), number, frame: &[u8]| {
            let (socket, payload) =
                (UdpSocket::bind(from).await.unwrap(), piece(number, 4, 0, frame));
            socket.send_to(&payload, ("192.0.2.1", PORT)).await.unwrap();
        };
        // Once this is through, ARP has been answered.
        send(("192.0.2.2", PORT), 0, b"open").await;
        one.receive(b"open").await;
        for number in 1..=100 {
            send(("192.0.2.9", PORT + number), number.into(), b"junk").await;
        }
        send(("192.0.2.2", PORT), 101, b"seat").await;
        one.receive(b"seat").await;
        assert!((16..100).contains(&one.inbox.len()), "{}", one.inbox.len());
    });
}

#[test]
fn names_may_resolve_late_and_change() {
    on_switch(async |switch| {
        shell(
            "touch /run/hosts; mount --bind /run/hosts /etc/hosts
             echo 'hosts: files' >/run/nsswitch; mount --bind /run/nsswitch /etc/nsswitch.conf",
        );
        let named = |host: &str| Address { host: host.into(), port: PORT };
        let addresses = watch::channel([(seat(2), named("peer.test"))].into()).1;
        let mut one =
            End::new(DpdkTransport::open(&settings(1), &named("own.test"), addresses).unwrap());
        one.transport.send(to(2), b"too early");
        beside(one.run(), sleep(Duration::from_millis(100))).await;
        for place in [2, 3] {
            fs::write("/run/hosts", format!("192.0.2.1 own.test\n192.0.2.{place} peer.test\n"))
                .unwrap();
            let mut peer = switch.end(place);
            let back = one.insist(to(2), &[place], &mut peer).await;
            assert_eq!(peer.insist(back, &[place], &mut one).await, to(2));
        }
    });
}

#[test]
fn a_small_mtu_is_kept_to_and_a_peers_new_card_is_found() {
    on_switch(async |switch| {
        shell("for n in 1 2 3; do ip link set wire$n mtu 576; done");
        let open = |place, own| {
            let (settings, addresses) =
                (Settings { mtu: 576, ..settings(place) }, switch.addresses());
            DpdkTransport::open(&settings, &switch.address(own), watch::channel(addresses).1)
        };
        let mut one = End::new(open(1, 1).unwrap());
        assert!(open(1, 1).err().unwrap().to_string().contains("has it open already"));
        for place in [2, 3] {
            one.insist(to(2), &[place; 4096], &mut End::new(open(place, 2).unwrap())).await;
        }
    });
}

#[test]
fn it_leaves_the_thread_free_to_run_on_any_core() {
    on_switch(async |switch| {
        let cores = || std::thread::available_parallelism().unwrap();
        let before = cores();
        let _one = switch.end(1);
        assert_eq!(cores(), before);
    });
}
