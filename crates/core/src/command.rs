//! Commands as they lie in memory and in the log: lists of byte strings.
//!
//! A command is its length in bytes and then its words; a word is its length and then its bytes.
//! Lengths are 32 bits, little-endian.

/// One command from a client: its name and its arguments.
///
/// ```
/// use recipe_core::Command;
///
/// let bytes = Command::encode(&[b"set", b"colour", b"red"]);
/// let command = Command::all_in(&bytes).next().unwrap();
/// assert!(command.is("SET"));
/// assert_eq!(command.exactly(), Some([&b"colour"[..], b"red"]));
/// ```
#[derive(Clone, Copy, Default)]
pub struct Command<'a>(pub(crate) &'a [u8]);

/// Splits off one length-prefixed piece.
#[inline]
pub(crate) fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (piece, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    Some(piece)
}

impl<'a> Command<'a> {
    /// Encodes a command from its name and arguments.
    pub fn encode(words: &[&[u8]]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = CommandWriter::new(&mut bytes);
        words.iter().for_each(|word| writer.word(word));
        writer.finish();
        bytes
    }

    /// The commands that are encoded one after another in `bytes`.
    pub fn all_in(bytes: &'a [u8]) -> Commands<'a> {
        Commands(bytes)
    }

    /// Its name, as the client spelled it.
    #[inline]
    pub fn name(self) -> &'a [u8] {
        take(&mut { self.0 }).unwrap_or_default()
    }

    /// Whether it has this name, in any case.
    #[inline]
    pub fn is(self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name.as_bytes())
    }

    /// The words after its name.
    #[inline]
    pub fn arguments(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let mut rest = self.subcommand().0;
        std::iter::from_fn(move || take(&mut rest))
    }

    /// Its arguments as a command of their own, as `LIST` is in `CLIENT LIST`.
    pub fn subcommand(mut self) -> Command<'a> {
        take(&mut self.0);
        self
    }

    /// Its arguments, if there are exactly `N`.
    #[inline]
    pub fn exactly<const N: usize>(self) -> Option<[&'a [u8]; N]> {
        let (mut arguments, mut found) = (self.arguments(), [&[][..]; N]);
        for place in &mut found {
            *place = arguments.next()?;
        }
        arguments.next().is_none().then_some(found)
    }

    /// The size of its encoding.
    pub fn encoded_bytes(self) -> usize {
        4 + self.0.len()
    }

    /// Appends its encoding to `out`.
    pub fn append_to(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.0.len() as u32).to_le_bytes());
        out.extend_from_slice(self.0);
    }
}

/// Iterates over encoded commands.
#[derive(Clone)]
pub struct Commands<'a>(&'a [u8]);

impl<'a> Iterator for Commands<'a> {
    type Item = Command<'a>;

    #[inline]
    fn next(&mut self) -> Option<Command<'a>> {
        take(&mut self.0).map(Command)
    }
}

/// Encodes one command, of less than 4 GiB, at the end of a buffer.
pub struct CommandWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> CommandWriter<'a> {
    /// Starts a command.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        out.extend_from_slice(&[0; 4]);
        CommandWriter { start: out.len(), out }
    }

    /// Adds the name, or the next argument.
    #[inline]
    pub fn word(&mut self, word: &[u8]) {
        self.out.extend_from_slice(&(word.len() as u32).to_le_bytes());
        self.out.extend_from_slice(word);
    }

    pub(crate) fn unframed(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    /// Ends the command.
    #[inline]
    pub fn finish(self) -> Command<'a> {
        let (before, words) = self.out.split_at_mut(self.start);
        before[self.start - 4..].copy_from_slice(&(words.len() as u32).to_le_bytes());
        Command(words)
    }
}
