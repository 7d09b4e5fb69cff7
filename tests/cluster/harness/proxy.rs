//! A TCP proxy that records what passes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// One recording for each direction of each connection, so that nothing is split by interleaving.
type Recordings = Arc<Mutex<Vec<Vec<u8>>>>;

pub struct Proxy {
    pub port: u16,
    recordings: Recordings,
    closed: Arc<AtomicBool>,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Proxy {
            port: listener.local_addr().unwrap().port(),
            recordings: Recordings::default(),
            closed: Arc::default(),
        };
        let (recordings, closed) = (Arc::clone(&proxy.recordings), Arc::clone(&proxy.closed));
        thread::spawn(move || {
            for caller in listener.incoming().flatten().take_while(|_| !closed.load(SeqCst)) {
                if let Ok(target) = TcpStream::connect((Ipv4Addr::LOCALHOST, target_port)) {
                    relay(&caller, &target, &recordings);
                    relay(&target, &caller, &recordings);
                }
            }
        });
        proxy
    }

    /// Everything that has passed so far.
    pub fn captured(&self) -> Vec<u8> {
        self.recordings.lock().unwrap().concat()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn relay(from: &TcpStream, to: &TcpStream, recordings: &Recordings) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    let recordings = Arc::clone(recordings);
    let index = {
        let mut all = recordings.lock().unwrap();
        all.push(Vec::new());
        all.len() - 1
    };
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            recordings.lock().unwrap()[index].extend(&buffer[..count]);
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
