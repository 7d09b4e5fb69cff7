//! `SET`, with its options.

use recipe_core::store::{StoreError, Writer};
use recipe_core::{Command, Reply};

use super::verbs::key_and_value;
use crate::words::is;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition<'a> {
    Always,
    Absent,
    Present,
    Equal(&'a [u8]),
}

pub(super) enum BadOption<'a> {
    Syntax,
    Expiry(&'a [u8]),
}

pub(super) struct Set<'a> {
    key: &'a [u8],
    value: &'a [u8],
    condition: Condition<'a>,
    returns_old: bool,
}

impl<'a> Set<'a> {
    pub fn parse(command: Command<'a>) -> Result<Self, BadOption<'a>> {
        let (key, value) = key_and_value(command);
        let mut set = Set { key, value, condition: Condition::Always, returns_old: false };
        let mut options = command.arguments().skip(2);
        while let Some(option) = options.next() {
            match set.condition {
                Condition::Always | Condition::Absent if is(option, "NX") => {
                    set.condition = Condition::Absent
                }
                Condition::Always | Condition::Present if is(option, "XX") => {
                    set.condition = Condition::Present
                }
                Condition::Always if is(option, "IFEQ") => {
                    set.condition = Condition::Equal(options.next().ok_or(BadOption::Syntax)?)
                }
                _ if is(option, "GET") => set.returns_old = true,
                // No key has a time to live, so there is none to keep.
                _ if is(option, "KEEPTTL") => {}
                _ if ["EX", "PX", "EXAT", "PXAT"].iter().any(|name| is(option, name)) => {
                    return Err(BadOption::Expiry(option));
                }
                _ => return Err(BadOption::Syntax),
            }
        }
        Ok(set)
    }

    /// Whether it writes and replies the same, whatever the key holds.
    pub fn is_blind(&self) -> bool {
        self.condition == Condition::Always && !self.returns_old
    }

    /// Whether it may have to open the old value.
    pub fn reads_old(&self) -> bool {
        self.returns_old || matches!(self.condition, Condition::Equal(_))
    }

    pub fn run(self, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        let old = store.get(self.key);
        let is_met = match (self.condition, old) {
            (Condition::Always, _) | (Condition::Absent, None) | (Condition::Present, Some(_)) => {
                true
            }
            (Condition::Equal(expected), Some(old)) => {
                old.size() == expected.len() && old.to_vec()? == expected
            }
            _ => false,
        };
        match old {
            Some(old) if self.returns_old => reply.value(old)?,
            _ if is_met && !self.returns_old => reply.status("OK"),
            _ => reply.nil(),
        }
        if is_met { store.set(self.key, self.value) } else { Ok(()) }
    }
}
