//! Links with a delay and a bandwidth, made of threads that relay TCP on loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;

const PACKET_BYTES: usize = 16 << 10;
/// How many packets of one connection may be under way, as TCP's window would allow.
const WINDOW_PACKETS: usize = 1024;
/// How much may wait for a busy line. Beyond it, the sender's own socket fills up.
const QUEUE: Duration = Duration::from_millis(50);
/// The kernel would otherwise let the relay's socket hold many seconds of a slow line's traffic.
const SOCKET_BYTES: usize = 128 << 10;

/// What a link is like. The default is loopback itself.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub round_trip: Duration,
    /// Each way.
    pub megabits_per_second: Option<u32>,
}

/// One way between two machines. All their connections share its bandwidth.
pub struct Line {
    shape: Shape,
    free_at: Mutex<Instant>,
}

impl Line {
    pub fn new(shape: Shape) -> Arc<Self> {
        Arc::new(Line { shape, free_at: Instant::now().into() })
    }

    /// Queues a packet, waiting while the queue is full, and returns when it will arrive.
    fn transmit(&self, bytes: usize) -> Instant {
        let duration = |megabits| Duration::from_micros(8 * bytes as u64) / megabits;
        let sent_at = {
            let mut free_at = self.free_at.lock().unwrap();
            *free_at = Instant::now().max(*free_at)
                + self.shape.megabits_per_second.map_or(Duration::ZERO, duration);
            *free_at
        };
        sleep_until(sent_at - QUEUE);
        sent_at + self.shape.round_trip / 2
    }
}

/// A port that leads to another over a pair of lines. It stands for a name that one machine has for
/// another.
pub struct Relay {
    pub port: u16,
    /// Zero once the relay is dropped.
    target: Arc<AtomicU16>,
}

impl Relay {
    /// With lines of its own.
    pub fn new(target_port: u16, shape: Shape) -> Self {
        Relay::over(target_port, Line::new(shape), Line::new(shape))
    }

    pub fn over(target_port: u16, there: Arc<Line>, back: Arc<Line>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), Arc::new(target_port.into()));
        let relay = Relay { port, target: Arc::clone(&target) };
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let port @ 1.. = target.load(SeqCst) else { return };
                if let Ok(callee) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                    carry(&caller, &callee, Arc::clone(&there));
                    carry(&callee, &caller, Arc::clone(&back));
                }
            }
        });
        relay
    }

    /// As after a change in DNS, connections that are open stay where they are.
    pub fn point_at(&self, target_port: u16) {
        self.target.store(target_port, SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.point_at(0);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn carry(from: &TcpStream, to: &TcpStream, line: Arc<Line>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    // Either end may have closed already.
    let _ = SockRef::from(&from).set_recv_buffer_size(SOCKET_BYTES);
    let _ = to.set_nodelay(true);
    let (sender, under_way) = mpsc::sync_channel(WINDOW_PACKETS);
    thread::spawn(move || {
        // Nothing passes before TCP's own handshake would be over.
        thread::sleep(line.shape.round_trip);
        let mut packet = [0; PACKET_BYTES];
        while let Ok(count @ 1..) = from.read(&mut packet)
            && sender.send((line.transmit(count), packet[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let _ = under_way.iter().try_for_each(|(due, packet)| {
            sleep_until(due);
            to.write_all(&packet)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}
