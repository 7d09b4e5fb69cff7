//! Many sockets under one task.

use std::collections::HashMap;
use std::hash::Hash;
use std::task::Context;

use tokio::net::TcpStream;

use super::ready::ReadyList;
use super::{Socket, Stream};

/// Sockets by key, each with a state `S`. Only those on which something happened are visited, so
/// idle ones cost nothing.
///
/// Each turn, call [`count_ready`](Self::count_ready), then [`pop_ready`](Self::pop_ready) up to
/// that many times. A socket that is popped and not read stays quiet until [`Socket::revisit`].
pub struct SocketSet<K, S, T = TcpStream> {
    sockets: HashMap<K, Socket<S, T>>,
    ready: ReadyList<K>,
}

impl<K: Copy + Eq + Hash + Send + Sync + 'static, S, T> Default for SocketSet<K, S, T> {
    fn default() -> Self {
        SocketSet { sockets: HashMap::new(), ready: ReadyList::new() }
    }
}

impl<K: Copy + Eq + Hash + Send + Sync + 'static, S, T: Stream> SocketSet<K, S, T> {
    /// Adds a connection, which starts out ready.
    pub fn insert(&mut self, key: K, stream: T, state: S) -> &mut Socket<S, T> {
        stream.prepare();
        let socket = Socket::new(stream, self.ready.waker(key), state);
        socket.revisit();
        self.sockets.entry(key).insert_entry(socket).into_mut()
    }

    /// Closes a connection and returns its state.
    pub fn remove(&mut self, key: K) -> Option<S> {
        self.sockets.remove(&key).map(|socket| socket.state)
    }

    /// The socket under `key`.
    pub fn get_mut(&mut self, key: K) -> Option<&mut Socket<S, T>> {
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
    pub fn pop_ready(&mut self) -> Option<(K, &mut Socket<S, T>)> {
        let key = self.ready.pop()?;
        Some((key, self.sockets.get_mut(&key)?))
    }
}
