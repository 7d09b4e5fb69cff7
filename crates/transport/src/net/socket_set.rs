//! Many sockets under one task.

use std::collections::HashMap;
use std::hash::Hash;
use std::task::Context;

use tokio::net::TcpStream;

use super::Socket;
use super::ready::ReadyList;

/// Sockets by key, each with a state `S`. Only those on which something happened are visited, so
/// idle ones cost nothing.
///
/// Each turn, call [`count_ready`](Self::count_ready), then [`pop_ready`](Self::pop_ready) up to
/// that many times. A socket that is popped and not read stays quiet until [`Socket::revisit`].
pub struct SocketSet<K, S> {
    sockets: HashMap<K, Socket<S>>,
    ready: ReadyList<K>,
}

impl<K: Copy + Eq + Hash + Send + Sync + 'static, S> Default for SocketSet<K, S> {
    fn default() -> Self {
        SocketSet { sockets: HashMap::new(), ready: ReadyList::new() }
    }
}

impl<K: Copy + Eq + Hash + Send + Sync + 'static, S> SocketSet<K, S> {
    /// Adds a connection, which starts out ready.
    pub fn insert(&mut self, key: K, stream: TcpStream, state: S) -> &mut Socket<S> {
        // Output is batched already. This fails only on a dead socket, which the first read finds.
        let _ = stream.set_nodelay(true);
        let socket = Socket::new(stream, self.ready.waker(key), state);
        socket.revisit();
        self.sockets.entry(key).insert_entry(socket).into_mut()
    }

    /// Closes a connection and returns its state.
    pub fn remove(&mut self, key: K) -> Option<S> {
        self.sockets.remove(&key).map(|socket| socket.state)
    }

    /// The socket under `key`.
    pub fn get_mut(&mut self, key: K) -> Option<&mut Socket<S>> {
        self.sockets.get_mut(&key)
    }

    /// Every key with its state, in no order.
    pub fn states(&self) -> impl ExactSizeIterator<Item = (K, &S)> {
        self.sockets.iter().map(|(&key, socket)| (key, &socket.state))
    }

    /// How many sockets are ready. The task is woken whenever another one becomes so.
    pub fn count_ready(&self, cx: &mut Context<'_>) -> usize {
        self.ready.register(cx.waker());
        self.ready.len()
    }

    /// The socket that has been ready the longest, or `None` if it was removed meanwhile.
    pub fn pop_ready(&mut self) -> Option<(K, &mut Socket<S>)> {
        let key = self.ready.pop()?;
        Some((key, self.sockets.get_mut(&key)?))
    }
}
