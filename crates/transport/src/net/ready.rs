//! The list of sockets that need attention, fed by one waker per socket.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// Keys in the order that their wakers fired, each at most once.
///
/// Wakers must be `Sync`, hence the lock. On a current-thread runtime it is never contended.
pub(super) struct ReadyList<K>(Arc<Shared<K>>);

struct Shared<K>(Mutex<Queue<K>>);

struct Queue<K> {
    entries: VecDeque<Arc<Entry<K>>>,
    task: Waker,
}

struct Entry<K> {
    key: K,
    listed: AtomicBool,
    list: Arc<Shared<K>>,
}

impl<K> Shared<K> {
    fn lock(&self) -> MutexGuard<'_, Queue<K>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Copy + Send + Sync + 'static> ReadyList<K> {
    pub fn new() -> Self {
        ReadyList(Arc::new(Shared(Mutex::new(Queue {
            entries: VecDeque::new(),
            task: Waker::noop().clone(),
        }))))
    }

    /// A waker that lists `key` and wakes the registered task.
    pub fn waker(&self, key: K) -> Waker {
        Waker::from(Arc::new(Entry {
            key,
            listed: AtomicBool::new(false),
            list: Arc::clone(&self.0),
        }))
    }

    pub fn register(&self, task: &Waker) {
        self.0.lock().task.clone_from(task);
    }

    pub fn len(&self) -> usize {
        self.0.lock().entries.len()
    }

    pub fn pop(&self) -> Option<K> {
        let entry = self.0.lock().entries.pop_front()?;
        entry.listed.store(false, Ordering::Release);
        Some(entry.key)
    }
}

impl<K> Drop for ReadyList<K> {
    fn drop(&mut self) {
        // Listed entries point back at the list.
        self.0.lock().entries.clear();
    }
}

impl<K: Send + Sync + 'static> Wake for Entry<K> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.listed.swap(true, Ordering::AcqRel) {
            let mut queue = self.list.lock();
            queue.entries.push_back(Arc::clone(self));
            queue.task.wake_by_ref();
        }
    }
}
