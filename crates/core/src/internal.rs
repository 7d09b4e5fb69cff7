//! Commands that a replica makes from those of its clients.

use crate::command::take;
use crate::{Command, CommandWriter, Index};

/// Stands where a client's command has the length of its name. No name is that long, so no client
/// can send an internal command, and no stored entry has one by chance.
const MARK: [u8; 4] = [0xff; 4];
const LABELLED: u8 = 4;

/// A command that no [`Service`](crate::Service) runs. This is for the replica.
///
/// Its encoding is a command's length, a mark, a byte for its kind, and the rest.
#[derive(Clone, Copy)]
pub enum Internal<'a> {
    /// Reads the index of the last entry whose writes have all run, for `WATCH`.
    Position,
    /// A command in a transaction that has this reply already.
    Answered(&'a [u8]),
    /// `EXEC`.
    Transaction {
        /// It aborts if any of these keys has changed.
        watches: Watches<'a>,
        /// Encoded commands.
        commands: &'a [u8],
    },
    /// Opens a session for the client that these bytes name.
    Open(&'a [u8]),
    /// A session's command, which runs unless it is a repeat.
    Labelled {
        /// Names the session, and the command's number in it.
        label: &'a [u8],
        /// A client's command, or a transaction.
        command: Command<'a>,
    },
    /// Stands in a batch before the commands of one client, and has no reply.
    From {
        /// Names the client.
        holder: &'a [u8],
        /// How many more bytes the batch's replies may have before the rest of it is left out.
        reply_bytes: u32,
    },
}

impl<'a> Internal<'a> {
    /// `None` for a client's command.
    #[inline]
    pub fn read(command: Command<'a>) -> Option<Self> {
        match command.0.strip_prefix(&MARK)?.split_first()? {
            (0, _) => Some(Internal::Position),
            (1, reply) => Some(Internal::Answered(reply)),
            (2, mut rest) => {
                Some(Internal::Transaction { watches: Watches(take(&mut rest)?), commands: rest })
            }
            (3, holder) => Some(Internal::Open(holder)),
            (&LABELLED, mut rest) => {
                Some(Internal::Labelled { label: take(&mut rest)?, command: Command(rest) })
            }
            (5, rest) => {
                let (reply_bytes, holder) = rest.split_first_chunk()?;
                Some(Internal::From { holder, reply_bytes: u32::from_le_bytes(*reply_bytes) })
            }
            _ => None,
        }
    }

    /// Encodes it at the end of `out`.
    pub fn append_to(self, out: &mut Vec<u8>) -> Command<'_> {
        let mut writer = CommandWriter::new(out);
        writer.unframed(&MARK);
        match self {
            Internal::Position => writer.unframed(&[0]),
            Internal::Answered(reply) => {
                writer.unframed(&[1]);
                writer.unframed(reply);
            }
            Internal::Transaction { watches, commands } => {
                writer.unframed(&[2]);
                writer.word(watches.0);
                writer.unframed(commands);
            }
            Internal::Open(holder) => {
                writer.unframed(&[3]);
                writer.unframed(holder);
            }
            Internal::Labelled { label, command } => {
                writer.unframed(&[LABELLED]);
                writer.word(label);
                writer.unframed(command.0);
            }
            Internal::From { holder, reply_bytes } => {
                writer.unframed(&[5]);
                writer.unframed(&reply_bytes.to_le_bytes());
                writer.unframed(holder);
            }
        }
        writer.finish()
    }

    /// Makes the last of `commands`, which is at `start`, [labelled](Self::Labelled) where it lies.
    pub fn label_last(label: &[u8], commands: &mut Vec<u8>, start: usize) {
        let end = commands.len();
        Internal::Labelled { label, command: Command::default() }.append_to(commands);
        // The new length stays behind, and the old one makes way for the sum.
        commands.drain(end..end + 4);
        let (added, length) = (commands.len() - end, commands.len() - start - 4);
        commands[start + 4..].rotate_right(added);
        commands[start..start + 4].copy_from_slice(&(length as u32).to_le_bytes());
    }
}

/// Watched keys. Each `WATCH` is encoded as a command that has its position for a name.
#[derive(Clone, Copy)]
pub struct Watches<'a>(pub &'a [u8]);

impl<'a> Watches<'a> {
    /// Encodes one `WATCH` at the end of `out`.
    pub fn append<'k>(since: Index, keys: impl Iterator<Item = &'k [u8]>, out: &mut Vec<u8>) {
        let mut writer = CommandWriter::new(out);
        writer.word(&since.to_le_bytes());
        keys.for_each(|key| writer.word(key));
        writer.finish();
    }

    /// Each key, with the last entry that may have changed it.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Index)> {
        Command::all_in(self.0).flat_map(|watch| {
            let since = watch.name().try_into().map_or(0, Index::from_le_bytes);
            watch.arguments().map(move |key| (key, since))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_words_spell_an_internal_command() {
        let mut internal = Vec::new();
        Internal::Answered(b"+OK\r\n").append_to(&mut internal);
        let read = |bytes: &[u8]| Command::all_in(bytes).find_map(Internal::read).is_some();
        assert!(read(&internal));
        for start in 0..internal.len() {
            assert!(!read(&Command::encode(&[&internal[start..]])));
            assert!(!read(&Command::encode(&[b"", &internal[start..]])));
        }
    }
}
