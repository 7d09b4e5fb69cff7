//! The TCP transport over real loopback sockets.

use std::net::SocketAddr;
use std::time::Duration;

use recipe_core::transport::{Dropped, Route};
use recipe_transport::net::{Address, Listener};
use recipe_transport::{Addresses, TcpTransport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::end::{End, beside, block_on, sealed, seat, to};
use crate::suite::Fabric;

const PREAMBLE: &[u8] = b"\0recipe\x01";

/// Sockets that never listen. Each keeps its port from being given to anyone who asks for any.
pub struct Loopback([TcpSocket; 3]);

impl Loopback {
    pub fn new() -> Self {
        Loopback([(); 3].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        }))
    }

    fn socket_address(&self, place: u8) -> SocketAddr {
        self.0[usize::from(place - 1)].local_addr().unwrap()
    }

    pub fn listener(&self, place: u8) -> Listener {
        Listener::bind(self.socket_address(place)).unwrap()
    }
}

impl Fabric for Loopback {
    fn address(&self, place: u8) -> Address {
        Address { host: "localhost".into(), port: self.socket_address(place).port() }
    }

    fn open(&self, place: u8, addresses: watch::Receiver<Addresses>) -> End {
        End::new(TcpTransport::following(addresses, Some(self.listener(place))))
    }
}

fn on_loopback(case: impl AsyncFnOnce(&Loopback)) {
    block_on(case(&Loopback::new()));
}

suite!(on_loopback);

fn dialling(address: SocketAddr) -> End {
    let address = Address { host: "localhost".into(), port: address.port() };
    End::new(TcpTransport::new([(seat(1), address)], None))
}

fn pair() -> (End, End, SocketAddr) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_address().unwrap();
    (dialling(address), End::new(TcpTransport::new([], Some(listener))), address)
}

#[tokio::test]
async fn it_reconnects_by_itself() {
    let (mut client, mut server, address) = pair();
    client.pass(to(1), b"first", &mut server).await;
    drop(server);
    let outage = tokio::time::sleep(Duration::from_millis(200));
    beside(client.run(), outage).await;

    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    let (mut stream, _) = beside(client.run(), listener.accept()).await.unwrap();
    let greeting = [PREAMBLE, b"\x02\0\0\0hi"].concat();
    stream.write_all(&greeting).await.unwrap();
    client.run_until(|end| !end.inbox.is_empty()).await;
    assert_eq!(client.inbox, [(to(1), b"hi".to_vec())]);
}

#[tokio::test]
async fn output_is_bounded_by_dropping_whole_frames() {
    let (mut client, mut server, _) = pair();
    client.pass(to(1), b"first", &mut server).await;
    for number in 0..1000 {
        client.transport.send(to(1), &[number as u8; 60_000]);
    }
    client.pass(to(1), b"last", &mut server).await;

    assert_eq!(server.inbox.len(), 16 * 1024 * 1024 / 60_004);
    for (number, (_, frame)) in server.inbox.iter().enumerate() {
        assert!(*frame == [number as u8; 60_000]);
    }
}

#[tokio::test]
async fn junk_costs_its_own_connection_only() {
    let (mut client, mut server, address) = pair();
    let back = client.pass(to(1), b"before", &mut server).await;
    for junk in [b"GET / HTTP/1.1\r\n".to_vec(), [PREAMBLE, &[0xff; 4]].concat()] {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(&junk).await.unwrap();
        let _closed = beside(server.run(), stream.read_to_end(&mut Vec::new())).await;
    }
    assert_eq!(client.pass(to(1), b"after", &mut server).await, back);
    assert!(server.inbox.is_empty());

    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(&[PREAMBLE, b"\x02\0\0\0h"].concat()).await.unwrap();
    stream.shutdown().await.unwrap();
    let expected = Dropped { foreign: 1, oversized: 1, truncated: 1, ..Default::default() };
    server.run_until(|end| end.transport.dropped() == expected).await;
}

#[tokio::test]
async fn a_crowd_displaces_no_peer_and_keeps_none_out() {
    let framed_junk = [PREAMBLE, b"\x01\0\0\0x"].concat();
    for greeting in [&[][..], PREAMBLE, &framed_junk] {
        let (mut client, mut server, address) = pair();
        let back = client.pass(to(1), b"hello", &mut server).await;
        server.pass(back, &sealed(1, 2), &mut client).await;

        let mut crowd = Vec::new();
        for _ in 0..3 * TcpTransport::MAX_ACCEPTED {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(greeting).await.unwrap();
            let mut preamble = [0; PREAMBLE.len()];
            let _accepted = beside(server.run(), stream.read_exact(&mut preamble)).await;
            crowd.push(stream);
            if crowd.len() % (TcpTransport::MAX_ACCEPTED + 8) == 0 {
                assert_eq!(client.pass(to(1), b"alive", &mut server).await, back);
            }
        }
        let _evicted = beside(server.run(), crowd[0].read_to_end(&mut Vec::new())).await;
        dialling(address).pass(to(1), b"newcomer", &mut server).await;
    }
}

/// A stranger at 127.0.0.2 that has sent a frame, and the route back to it.
async fn stranger(server: &mut End, address: SocketAddr) -> (TcpStream, Route) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    stream.write_all(&[PREAMBLE, b"\x01\0\0\0x"].concat()).await.unwrap();
    (stream, server.receive(b"x").await)
}

#[tokio::test]
async fn a_crowd_that_draws_replies_displaces_neither_a_peer_nor_a_handshake_from_elsewhere() {
    let (mut peer, mut server, address) = pair();
    let mut newcomer = dialling(address);
    let to_peer = peer.pass(to(1), b"hello", &mut server).await;
    server.pass(to_peer, &sealed(1, 2), &mut peer).await;
    let to_newcomer = newcomer.pass(to(1), b"hello", &mut server).await;

    let mut crowd = Vec::new();
    for _ in 0..2 * TcpTransport::MAX_ACCEPTED {
        let (stream, back) = stranger(&mut server, address).await;
        server.transport.send(back, b"no such link");
        crowd.push(stream);
    }
    let _evicted = beside(server.run(), crowd[0].read_to_end(&mut Vec::new())).await;
    assert_eq!(peer.insist(to(1), b"alive", &mut server).await, to_peer);
    assert_eq!(newcomer.insist(to(1), b"finish", &mut server).await, to_newcomer);
}

#[tokio::test]
async fn a_stranger_that_never_reads_is_kept_a_sixteenth_of_what_a_peer_is() {
    for (is_admitted, kept_bytes) in [(false, 1 << 20), (true, 16 << 20)] {
        let (_, mut server, address) = pair();
        let (_stream, back) = stranger(&mut server, address).await;
        if is_admitted {
            server.transport.send(back, &sealed(1, 2));
        }
        (0..1000).for_each(|_| server.transport.send(back, &[0; 60_000]));
        assert_eq!(server.transport.dropped().overflowed, 1000 - kept_bytes / 60_004);
    }
}

#[tokio::test]
async fn a_stranger_gets_a_small_share_of_each_turn() {
    let (_, mut server, address) = pair();
    let (mut stream, _) = stranger(&mut server, address).await;
    stream.write_all(&b"\x04\0\0\0junk".repeat(5000)).await.unwrap();
    server.run_until(|end| !end.inbox.is_empty()).await;
    assert!(server.inbox.len() <= (16 << 10) / 8);
    server.run_until(|end| end.inbox.len() == 5000).await;
}
