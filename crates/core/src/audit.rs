//! Lets the simulator see what no host can: the nonces that seal, the order of register writes, and what
//! a protocol says.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::marker::PhantomData;

use serde::Serialize;

use crate::Seats;
use crate::cipher::Tag;
use crate::{Command, Slot, ViewId};

type Use = ([u8; 16], u64);

thread_local! {
    static AUDITING: Cell<bool> = const { Cell::new(false) };
    static REUSES: Cell<u64> = const { Cell::new(0) };
    static TAGS: RefCell<HashMap<Use, Tag>> = RefCell::default();
    static WRITES: RefCell<Vec<IssuedWrite>> = RefCell::default();
    /// `None` unless a readable trace is kept.
    static NOTES: RefCell<Option<Vec<String>>> = RefCell::default();
}

/// A write to a register has been given its version. Those of one slot are listed in order.
pub struct IssuedWrite {
    /// The view.
    pub view: ViewId,
    /// The slot of its request.
    pub slot: Slot,
    /// The command's name, without its key or value.
    pub name: Vec<u8>,
}

/// Watches this thread until it is dropped. It learns no key or value.
pub struct Audit(PhantomData<*const ()>);

impl Audit {
    /// Starts an audit, in place of any that runs on this thread.
    pub fn begin() -> Self {
        AUDITING.set(true);
        REUSES.set(0);
        TAGS.take();
        WRITES.take();
        NOTES.take();
        Audit(PhantomData)
    }

    /// Whether an audit runs on this thread, as it does in the simulator.
    #[inline]
    pub fn is_running() -> bool {
        AUDITING.get()
    }

    /// Keeps protocols' messages and [notes](crate::Context::trace) from now on.
    pub fn keep_notes(&self) {
        NOTES.set(Some(Vec::new()));
    }

    /// Those since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        NOTES.with_borrow_mut(|notes| notes.as_mut().map(std::mem::take).unwrap_or_default())
    }

    /// The writes to registers since the last call.
    pub fn take_writes(&self) -> Vec<IssuedWrite> {
        WRITES.take()
    }

    /// How many distinct pairs of key and nonce were used.
    pub fn seals(&self) -> u64 {
        TAGS.with_borrow(|tags| tags.len() as u64)
    }

    /// How often a pair sealed something other than it had before.
    pub fn reuses(&self) -> u64 {
        REUSES.get()
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        AUDITING.set(false);
        TAGS.take();
    }
}

#[inline]
pub(crate) fn note_seal(key: [u8; 16], nonce: u64, tag: Tag) {
    if AUDITING.get() {
        let earlier = TAGS.with_borrow_mut(|tags| tags.insert((key, nonce), tag));
        if earlier.is_some_and(|earlier| earlier != tag) {
            REUSES.set(REUSES.get() + 1);
        }
    }
}

#[inline]
pub(crate) fn note(text: impl FnOnce() -> String) {
    if AUDITING.get() && NOTES.with_borrow(Option::is_some) {
        let text = text();
        NOTES.with_borrow_mut(|notes| notes.get_or_insert_default().push(text));
    }
}

#[inline]
#[cfg_attr(not(feature = "describe-messages"), expect(unused_variables))]
pub(crate) fn note_message(to: Seats, message: &impl Serialize) {
    #[cfg(feature = "describe-messages")]
    note(|| format!("to {to}: {}", crate::describe::describe(message)));
}

pub(crate) fn note_writes(view: ViewId, slot: Slot, commands: &[u8]) {
    if AUDITING.get() {
        let issued = |command: Command| IssuedWrite { view, slot, name: command.name().to_vec() };
        WRITES.with_borrow_mut(|writes| writes.extend(Command::all_in(commands).map(issued)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entropy;
    use crate::cipher::{Cipher, Secret};

    #[test]
    fn only_a_second_plaintext_under_one_key_and_nonce_is_a_reuse() {
        let secret = Secret::generate(&mut Entropy::from_system());
        let audit = Audit::begin();
        Cipher::new(&secret, &[b"a"]).seal(1, &[], &mut [1]);
        Cipher::new(&secret, &[b"a"]).seal(1, &[], &mut [1]);
        Cipher::new(&secret, &[b"a"]).seal(2, &[], &mut [2]);
        Cipher::new(&secret, &[b"b"]).seal(1, &[], &mut [2]);
        assert_eq!((audit.seals(), audit.reuses()), (3, 0));
        Cipher::new(&secret, &[b"a"]).seal(1, &[], &mut [2]);
        assert_eq!(audit.reuses(), 1);
    }
}
