//! What one connection has sent: the unit that is ordered, answered or failed as one.

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::{Access, Command, Register, Service};

use super::ConnectionId;
use crate::Limits;

/// Commands or replies of up to this length do not queue behind larger ones for memory.
pub(super) const MODEST_BYTES: usize = 32 << 10;

pub(crate) struct Unit {
    pub connection: ConnectionId,
    pub commands: Vec<u8>,
    pub accesses: Vec<Access>,
    pub deadline: Duration,
    /// About how much it reads from the store.
    pub reply_bytes: usize,
    /// About how much its writes can add to the index, beyond their own length.
    pub index_bytes: usize,
}

impl Unit {
    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        self.commands.len() + 64
    }

    pub fn has_modest_replies(&self) -> bool {
        self.reply_bytes <= MODEST_BYTES
    }

    /// Each command, with what it does to a register if it needs the store and can.
    pub fn registers<'a>(
        &'a self,
        service: &'a dyn Service,
    ) -> impl Iterator<Item = (Command<'a>, Option<Register<'a>>)> {
        self.iter().map(|(command, access)| {
            (command, (access != Access::None).then(|| service.register(command)).flatten())
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Command<'_>, Access)> + Clone {
        Command::all_in(&self.commands).zip(self.accesses.iter().copied())
    }

    pub fn has(&self, access: Access) -> bool {
        self.accesses.contains(&access)
    }

    pub fn writes(&self) -> impl Iterator<Item = Command<'_>> + Clone {
        self.iter().filter(|&(_, access)| access == Access::Write).map(|(command, _)| command)
    }
}

/// Takes the oldest units, as far as they make one batch.
pub(crate) fn take_batch(waiting: &mut VecDeque<Unit>, limits: &Limits) -> Vec<Unit> {
    let mut bytes = 0;
    let fitting = waiting.iter().take_while(|unit| {
        let fits = bytes < limits.message_bytes;
        bytes += unit.commands.len();
        fits
    });
    waiting.drain(..fitting.count()).collect()
}
