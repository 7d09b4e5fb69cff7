//! The numbers that a client with a session gives its commands.

use recipe_core::{Access, Command, Internal};

use crate::state::{Holder, Label, SessionId};
use crate::words::is;

/// A holder, five numbers of up to ten bytes, and a flag.
const MAX_LABEL_BYTES: usize = size_of::<Holder>() + 5 * 10 + 1;

/// Where a connection stands since its last `RECIPE.NUMBER`. The default refuses every write.
#[derive(Default)]
pub(super) struct Numbering {
    session: Option<SessionId>,
    next: u64,
    answered: u64,
    /// Reads go through the log too, so that a repeat cannot see the writes behind it.
    logs_reads: bool,
}

pub(super) fn number(word: &[u8]) -> Option<u64> {
    str::from_utf8(word).ok()?.parse().ok()
}

impl Numbering {
    /// Reads `RECIPE.NUMBER session next answered WRITES|ALL`, where `-` stands for no session.
    pub fn parse(command: Command, may_write: bool) -> Option<Self> {
        let [session, next, answered, logged] = command.exactly()?;
        let session = if session == b"-" { None } else { Some(SessionId::parse(session)?) };
        let (next, answered, logs_reads) = (number(next)?, number(answered)?, is(logged, "ALL"));
        // No connection lives to count from here to the end.
        let next = Some(next).filter(|&next| next < 1 << 63)?;
        let session = session.filter(|_| may_write);
        (logs_reads || is(logged, "WRITES")).then_some(Numbering {
            session,
            next,
            answered,
            logs_reads,
        })
    }

    /// Whether it gives no number that `earlier` may have given.
    pub fn continues(&self, earlier: &Numbering) -> bool {
        self.session == earlier.session && self.next >= earlier.next
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    pub fn advance(&mut self) {
        self.next = self.next.saturating_add(1);
    }

    /// Labels the last of `commands`, which is at `start`, if it goes through the log. Returns the
    /// access that it then has.
    pub fn label(
        &self,
        holder: Holder,
        access: Access,
        commands: &mut Vec<u8>,
        start: usize,
    ) -> Access {
        let reads = access == Access::Read;
        let is_logged = access == Access::Write || reads && self.logs_reads;
        let Some(session) = self.session.filter(|_| is_logged) else { return access };
        let label = Label { holder, session, number: self.next, answered: self.answered, reads };
        let mut buffer = [0; MAX_LABEL_BYTES];
        let label = postcard::to_slice(&label, &mut buffer).expect("the longest label fits");
        Internal::label_last(label, commands, start);
        Access::Write
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_label_fits_and_leaves_the_command_whole() {
        let most = u64::MAX;
        let session = Some(SessionId { generation: most, index: most, place: most });
        let numbering = Numbering { session, next: most, answered: most, logs_reads: true };
        let mut commands = Command::encode(&[b"GET", b"k"]);
        assert_eq!(numbering.label([9; 16], Access::Read, &mut commands, 0), Access::Write);
        let Some(Internal::Labelled { label, command }) =
            Command::all_in(&commands).find_map(Internal::read)
        else {
            panic!("it has no label");
        };
        assert_eq!((label.len(), command.exactly()), (MAX_LABEL_BYTES, Some([&b"k"[..]])));
    }
}
