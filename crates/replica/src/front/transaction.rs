//! What a connection has watched and queued.

use recipe_core::{Access, Command, Index, Internal, Watches};

#[derive(Default)]
pub(super) struct Transaction {
    /// Encoded as [`Watches`].
    watches: Vec<u8>,
    /// A `WATCH` that waits to learn its position.
    unplaced: Vec<u8>,
    /// `MULTI` has been sent.
    pub is_open: bool,
    commands: Vec<u8>,
    writes: bool,
    /// Of its commands and of those that watch its keys.
    pub words: usize,
    /// One of its commands may add to the store.
    pub may_grow: bool,
    /// A command or a `WATCH` that belongs to it was refused, so it must not run.
    pub is_spoilt: bool,
}

impl Transaction {
    pub fn held_bytes(&self) -> usize {
        self.watches.len() + self.unplaced.len() + self.commands.len()
    }

    pub fn awaits_position(&self) -> bool {
        !self.unplaced.is_empty()
    }

    pub fn watch(&mut self, watch: Command) {
        watch.append_to(&mut self.unplaced);
    }

    /// Takes the answer to the last `WATCH`: `None` if it failed.
    pub fn place(&mut self, position: Option<Index>) {
        for watch in Command::all_in(&std::mem::take(&mut self.unplaced)) {
            // From position 0, any key that has ever changed counts as changed.
            Watches::append(position.unwrap_or(0), watch.arguments(), &mut self.watches);
        }
    }

    /// Watches keys from a position that the client has read, on any connection.
    pub fn watch_since<'a>(&mut self, position: Index, keys: impl Iterator<Item = &'a [u8]>) {
        Watches::append(position, keys, &mut self.watches);
    }

    pub fn writes(&self) -> bool {
        self.writes
    }

    pub fn queue(&mut self, command: Command, access: Access) {
        if !self.is_spoilt {
            command.append_to(&mut self.commands);
            self.writes |= access == Access::Write;
        }
    }

    pub fn queue_reply(&mut self, reply: &[u8]) {
        if !self.is_spoilt {
            Internal::Answered(reply).append_to(&mut self.commands);
        }
    }

    /// Its encoded commands.
    pub fn commands(&self) -> &[u8] {
        &self.commands
    }

    /// Encodes it as one command at the end of `out`.
    pub fn append_to(&self, out: &mut Vec<u8>) -> Access {
        let (watches, commands) = (Watches(&self.watches), &self.commands[..]);
        Internal::Transaction { watches, commands }.append_to(out);
        if self.writes { Access::Write } else { Access::Read }
    }
}
