//! A TCP relay that misleads, and never says so: its connections stay open whatever becomes of them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

pub struct Detour {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// 0 ends the relay.
    target_port: AtomicU16,
    connections: AtomicUsize,
    /// How many of the first connections have lost their far side.
    stranded: AtomicUsize,
    /// The pause after each 16 KiB on their way to the target.
    pause: Duration,
}

impl Detour {
    pub fn to(target_port: u16, pause: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared =
            Arc::new(Shared { target_port: target_port.into(), pause, ..Shared::default() });
        let detour = Detour { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let port @ 1.. = shared.target_port.load(SeqCst) else { return };
                if let Ok(target) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
                    let number = shared.connections.fetch_add(1, SeqCst);
                    carry(&caller, &target, number, shared.pause, shared.clone());
                    carry(&target, &caller, number, Duration::ZERO, shared.clone());
                }
            }
        });
        detour
    }

    /// Only new connections go there.
    pub fn lead_to(&self, target_port: u16) {
        self.shared.target_port.store(target_port, SeqCst);
    }

    /// The connections so far carry nothing any more, not even their end.
    pub fn strand(&self) {
        self.shared.stranded.store(self.connections(), SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        self.lead_to(0);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn carry(from: &TcpStream, to: &TcpStream, number: usize, pause: Duration, shared: Arc<Shared>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let (mut buffer, is_carried) = ([0; 16 << 10], || number >= shared.stranded.load(SeqCst));
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if is_carried() && to.write_all(&buffer[..count]).is_err() {
                break;
            }
            thread::sleep(pause);
        }
        if is_carried() {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
