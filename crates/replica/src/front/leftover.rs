//! Commands that were handed back to their connection without having run, because the replies before them
//! were longer than foreseen. They form its next units, and so wait until the client has read those.

use std::collections::VecDeque;

use recipe_core::{Access, Command, Reply};

use super::Unit;
use super::buffer::Buffer;
use super::draft::Draft;

#[derive(Default)]
pub(super) struct Leftover {
    commands: Buffer,
    accesses: VecDeque<Access>,
    /// The length that a value is known to have reached, even if the store does not show it yet.
    value_bytes: usize,
}

impl Leftover {
    pub fn is_empty(&self) -> bool {
        self.accesses.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.commands.memory_bytes()
    }

    /// Puts a unit's commands after the first `done` in front of those that are here.
    pub fn put_back(&mut self, unit: &Unit, done: usize, value_bytes: usize) {
        let start: usize = unit.iter().take(done).map(|(command, _)| command.encoded_bytes()).sum();
        let later = std::mem::take(&mut self.commands);
        for part in [&unit.commands[start..], &later] {
            self.commands.room_for(part.len()).extend_from_slice(part);
        }
        unit.accesses[done..].iter().rev().for_each(|&access| self.accesses.push_front(access));
        self.value_bytes = self.value_bytes.max(value_bytes);
    }

    /// Moves commands into a draft until that is full.
    pub fn resume(&mut self, draft: &mut Draft) {
        draft.is_resumed = true;
        draft.forecast.expect_values_of(self.value_bytes);
        while (draft.accesses.is_empty() || !draft.is_full())
            && let Some(access) = self.accesses.pop_front()
        {
            let command = Command::all_in(&self.commands).next().unwrap_or_default();
            draft.forecast.add_resumed(command, access);
            command.append_to(&mut draft.commands);
            draft.accesses.push(access);
            self.commands.advance(command.encoded_bytes());
        }
        self.commands.trim();
        if self.is_empty() {
            self.value_bytes = 0;
        }
    }

    /// Drops all of them, with this error for each at the end of `out`.
    pub fn fail(&mut self, error: &str, out: &mut Vec<u8>) {
        std::mem::take(self).accesses.iter().for_each(|_| Reply::new(out).error(error));
    }
}
