//! What one connection has sent: the unit that is ordered, answered or failed as one.

use std::collections::VecDeque;
use std::time::Duration;

use recipe_core::{Access, Command, Internal, Register, Reply, Service};

use super::ConnectionId;
use super::classify::{STORE_IS_FULL, may_grow};
use crate::Limits;
use crate::state::Holder;

/// Commands or replies of up to this length do not queue behind larger ones for memory.
pub(super) const MODEST_BYTES: usize = 32 << 10;

pub(crate) struct Unit {
    pub connection: ConnectionId,
    /// Its client.
    pub holder: Holder,
    pub commands: Vec<u8>,
    pub accesses: Vec<Access>,
    /// By the stall clock.
    pub deadline: Duration,
    /// About how much it reads from the store.
    pub reply_bytes: usize,
    /// About how much its writes can add to the index, beyond their own length.
    pub index_bytes: usize,
}

/// Only a unit's first commands have run.
#[derive(Clone, Copy)]
pub(crate) struct Shortfall {
    /// How many.
    pub done: usize,
    /// How much the next would have read, if that is known.
    pub value_bytes: usize,
}

impl Unit {
    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        self.commands.len() + 64
    }

    /// How long its replies may get before they count as longer than foreseen.
    pub fn foreseen_bytes(&self) -> usize {
        const BYTES_PER_SHORT_REPLY: usize = 128;
        self.reply_bytes + MODEST_BYTES + BYTES_PER_SHORT_REPLY * self.accesses.len()
    }

    /// At most how much it adds to the store.
    pub fn growth_bytes(&self) -> usize {
        self.commands.len() + self.index_bytes
    }

    /// Answers the commands that may add to the store with `OOM`, in place of running them.
    pub fn refuse_growth(&mut self, service: &dyn Service) {
        let grows = |(command, access): (Command, Access)| {
            access == Access::Write && adds_to_store(command, service)
        };
        if !self.iter().any(grows) {
            return;
        }
        let commands = std::mem::take(&mut self.commands);
        for (command, access) in Command::all_in(&commands).zip(&mut self.accesses) {
            if grows((command, *access)) {
                let mut reply = Vec::new();
                Reply::new(&mut reply).error(STORE_IS_FULL);
                Internal::Answered(&reply).append_to(&mut self.commands);
                *access = Access::None;
            } else {
                command.append_to(&mut self.commands);
            }
        }
    }

    /// Whether it costs too little to hold anyone up.
    pub fn is_modest(&self) -> bool {
        self.has_modest_replies() && self.commands.len() <= MODEST_BYTES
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

fn adds_to_store(command: Command, service: &dyn Service) -> bool {
    match Internal::read(command) {
        None => may_grow(command, service.access(command), service),
        Some(Internal::Labelled { command, .. }) => adds_to_store(command, service),
        Some(Internal::Transaction { commands, .. }) => {
            Command::all_in(commands).any(|command| adds_to_store(command, service))
        }
        Some(_) => false,
    }
}

/// Takes the oldest units, as far as they make one batch.
pub(crate) fn take_batch(waiting: &mut VecDeque<Unit>, limits: &Limits) -> Vec<Unit> {
    let (mut bytes, mut reply_bytes) = (0, 0);
    let fitting = waiting.iter().take_while(|unit| {
        let fits = bytes < limits.message_bytes && reply_bytes < limits.step_reply_bytes();
        (bytes, reply_bytes) = (bytes + unit.commands.len(), reply_bytes + unit.reply_bytes);
        fits
    });
    waiting.drain(..fitting.count()).collect()
}
