//! A TCP proxy that can record what passes, or lose it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy)]
pub enum Way {
    ToTarget,
    ToCaller,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// One for each way of each connection, so that nothing is split by interleaving.
    recordings: Option<Mutex<Vec<Vec<u8>>>>,
    is_cut: [AtomicBool; 2],
    lost_bytes: AtomicUsize,
    is_closed: AtomicBool,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        Proxy::start(target_port, Shared::default())
    }

    pub fn recording(target_port: u16) -> Self {
        Proxy::start(
            target_port,
            Shared { recordings: Some(Mutex::default()), ..Shared::default() },
        )
    }

    fn start(target_port: u16, shared: Shared) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), shared: shared.into() };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            let callers = listener.incoming().flatten();
            for caller in callers.take_while(|_| !shared.is_closed.load(SeqCst)) {
                if let Ok(target) = TcpStream::connect((Ipv4Addr::LOCALHOST, target_port)) {
                    relay(&caller, &target, Way::ToTarget, Arc::clone(&shared));
                    relay(&target, &caller, Way::ToCaller, Arc::clone(&shared));
                }
            }
        });
        proxy
    }

    /// Everything that has been recorded so far.
    pub fn captured(&self) -> Vec<u8> {
        self.shared.recordings.as_ref().unwrap().lock().unwrap().concat()
    }

    /// Loses all that goes this way, and tells neither end.
    pub fn cut(&self, way: Way) {
        self.shared.is_cut[way as usize].store(true, SeqCst);
    }

    /// A connection that has lost bytes ends at its next ones, since TCP never shows a gap.
    pub fn mend(&self) {
        self.shared.is_cut.iter().for_each(|is_cut| is_cut.store(false, SeqCst));
    }

    pub fn lost_bytes(&self) -> usize {
        self.shared.lost_bytes.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn relay(from: &TcpStream, to: &TcpStream, way: Way, shared: Arc<Shared>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let recording = shared.recordings.as_ref().map(|recordings| {
            let mut all = recordings.lock().unwrap();
            all.push(Vec::new());
            (recordings, all.len() - 1)
        });
        let (mut buffer, mut has_gap) = (vec![0; 64 * 1024], false);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if let Some((recordings, index)) = recording {
                recordings.lock().unwrap()[index].extend(&buffer[..count]);
            }
            if shared.is_cut[way as usize].load(SeqCst) {
                shared.lost_bytes.fetch_add(count, SeqCst);
                has_gap = true;
            } else if has_gap || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
