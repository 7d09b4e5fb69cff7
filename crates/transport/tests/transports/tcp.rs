//! The TCP transport over real loopback sockets.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use recipe_core::Seat;
use recipe_core::transport::{Route, Transport};
use recipe_transport::TcpTransport;
use recipe_transport::net::{Address, Listener};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PATIENCE: Duration = Duration::from_secs(30);
const PREAMBLE: &[u8] = b"\0recipe\x01";

/// A transport and the frames that it has received.
struct End {
    transport: TcpTransport,
    inbox: Vec<(Route, Vec<u8>)>,
}

impl End {
    fn listening(address: SocketAddr) -> (End, SocketAddr) {
        let listener = Listener::bind(address).unwrap();
        let address = listener.local_address().unwrap();
        (End::new(TcpTransport::new([], Some(listener))), address)
    }

    fn dialling(address: SocketAddr) -> End {
        let address = Address { host: "localhost".into(), port: address.port() };
        End::new(TcpTransport::new([(seat(), address)], None))
    }

    fn new(transport: TcpTransport) -> End {
        let inbox = Vec::new();
        End { transport, inbox }
    }

    /// Drives the transport for ever, only when it is woken, so that a lost wake-up fails a test.
    async fn run(&mut self) {
        self.run_until(|_| false).await;
    }

    async fn run_until(&mut self, done: impl Fn(&End) -> bool) {
        let turns = poll_fn(|cx| {
            let mut deliver = |route, frame: &[u8]| self.inbox.push((route, frame.to_vec()));
            if self.transport.poll_receive(cx, &mut deliver).is_ready() {
                cx.waker().wake_by_ref();
            }
            self.transport.flush();
            if done(self) { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            () = tokio::time::sleep(PATIENCE) => panic!("gave up waiting"),
            () = turns => {}
        }
    }

    /// Sends one frame, and returns the route on which `other` got it.
    async fn pass(&mut self, to: Route, frame: &[u8], other: &mut End) -> Route {
        self.transport.send(to, frame);
        let arrived = |end: &End| end.inbox.last().is_some_and(|(_, last)| last == frame);
        beside(self.run(), other.run_until(arrived)).await;
        other.inbox.pop().unwrap().0
    }
}

async fn beside<T>(background: impl Future<Output = ()>, work: impl Future<Output = T>) -> T {
    tokio::select! {
        () = background => unreachable!(),
        result = work => result,
    }
}

fn seat() -> Seat {
    Seat::try_from(1).unwrap()
}

fn to_seat() -> Route {
    Route::Seat(seat())
}

fn pair() -> (End, End, SocketAddr) {
    let (server, address) = End::listening(([127, 0, 0, 1], 0).into());
    (End::dialling(address), server, address)
}

#[tokio::test]
async fn a_connection_carries_frames_both_ways() {
    let (mut client, mut server, _) = pair();
    let largest = vec![7; client.transport.max_frame_bytes()];
    let back = client.pass(to_seat(), &largest, &mut server).await;
    assert!(matches!(back, Route::Return(_)));
    assert_eq!(server.pass(back, b"reply", &mut client).await, to_seat());
}

#[tokio::test]
async fn it_reconnects_by_itself() {
    let (mut client, mut server, address) = pair();
    client.pass(to_seat(), b"first", &mut server).await;
    drop(server);
    let outage = tokio::time::sleep(Duration::from_millis(200));
    beside(client.run(), outage).await;

    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    let (mut stream, _) = beside(client.run(), listener.accept()).await.unwrap();
    let greeting = [PREAMBLE, b"\x02\0\0\0hi"].concat();
    stream.write_all(&greeting).await.unwrap();
    client.run_until(|end| !end.inbox.is_empty()).await;
    assert_eq!(client.inbox, [(to_seat(), b"hi".to_vec())]);
}

#[tokio::test]
async fn output_is_bounded_by_dropping_whole_frames() {
    let (mut client, mut server, _) = pair();
    client.pass(to_seat(), b"first", &mut server).await;
    for number in 0..1000 {
        client.transport.send(to_seat(), &[number as u8; 60_000]);
    }
    client.pass(to_seat(), b"last", &mut server).await;

    assert_eq!(server.inbox.len(), 16 * 1024 * 1024 / 60_004);
    for (number, (_, frame)) in server.inbox.iter().enumerate() {
        assert!(*frame == [number as u8; 60_000]);
    }
}

#[tokio::test]
async fn junk_costs_its_own_connection_only() {
    let (mut client, mut server, address) = pair();
    let back = client.pass(to_seat(), b"before", &mut server).await;
    for junk in [b"GET / HTTP/1.1\r\n".to_vec(), [PREAMBLE, &[0xff; 4]].concat()] {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(&junk).await.unwrap();
        let _closed = beside(server.run(), stream.read_to_end(&mut Vec::new())).await;
    }
    assert_eq!(client.pass(to_seat(), b"after", &mut server).await, back);
    assert!(server.inbox.is_empty());
}

#[tokio::test]
async fn a_crowd_displaces_no_peer_and_keeps_none_out() {
    let framed_junk = [PREAMBLE, b"\x01\0\0\0x"].concat();
    for greeting in [&[][..], PREAMBLE, &framed_junk] {
        let (mut client, mut server, address) = pair();
        let back = client.pass(to_seat(), b"hello", &mut server).await;
        server.pass(back, b"welcome", &mut client).await;

        let mut crowd = Vec::new();
        for _ in 0..3 * TcpTransport::MAX_ACCEPTED {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(greeting).await.unwrap();
            let mut preamble = [0; PREAMBLE.len()];
            let _accepted = beside(server.run(), stream.read_exact(&mut preamble)).await;
            crowd.push(stream);
            if crowd.len() % (TcpTransport::MAX_ACCEPTED + 8) == 0 {
                assert_eq!(client.pass(to_seat(), b"alive", &mut server).await, back);
            }
        }
        let _evicted = beside(server.run(), crowd[0].read_to_end(&mut Vec::new())).await;
        End::dialling(address).pass(to_seat(), b"newcomer", &mut server).await;
    }
}
