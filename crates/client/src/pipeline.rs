//! Commands that are sent together.

use std::fmt;

use crate::resp;

/// The commands that change what later ones on their connection mean, unless a service has its own.
pub(crate) const STATEFUL: [&str; 7] =
    ["MULTI", "EXEC", "DISCARD", "WATCH", "UNWATCH", "HELLO", "QUIT"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    MayWrite,
}

/// Commands to [`run`](crate::Client::run) in order, or to [`exec`](crate::Client::exec) as one.
///
/// ```no_run
/// # async fn example(client: recipe_client::Client) -> Result<(), recipe_client::CallError> {
/// let mut pipeline = recipe_client::Pipeline::new();
/// pipeline.set("a", "1").incr("a").call(&["TYPE", "a"]);
/// assert_eq!(client.run(pipeline).await?[1], recipe_client::Reply::Integer(2));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Pipeline {
    /// In RESP.
    pub(crate) bytes: Vec<u8>,
    pub(crate) count: usize,
    pub(crate) may_write: bool,
    /// A command that may be a read has another behind it that may be a write.
    pub(crate) may_overtake_read: bool,
    may_read: bool,
    pub(crate) longest_bytes: usize,
    /// Those of [`STATEFUL`] that it holds.
    pub(crate) stateful: Vec<&'static str>,
    /// Why it cannot be sent.
    pub(crate) flaw: Option<&'static str>,
}

impl Pipeline {
    /// One with no commands.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many commands it has.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds any command of any service: its name, and then its arguments.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> &mut Self {
        match words.first().map(AsRef::as_ref) {
            None => self.flaw = Some("a command needs a name"),
            Some(name) if name.starts_with(b"RECIPE.") => {
                self.flaw = Some("commands that start with RECIPE. are the client's own")
            }
            Some(name) => {
                let found =
                    STATEFUL.into_iter().find(|it| name.eq_ignore_ascii_case(it.as_bytes()));
                self.stateful.extend(found.filter(|it| !self.stateful.contains(it)));
            }
        }
        self.push_words(Effect::MayWrite, words);
        self.may_read = true;
        self
    }

    pub(crate) fn push(&mut self, effect: Effect, words: &[&[u8]]) -> &mut Self {
        self.push_words(effect, words)
    }

    fn push_words(&mut self, effect: Effect, words: &[impl AsRef<[u8]>]) -> &mut Self {
        let start = self.bytes.len();
        resp::encode_words(words, &mut self.bytes);
        self.count += 1;
        self.longest_bytes = self.longest_bytes.max(self.bytes.len() - start);
        self.may_overtake_read |= self.may_read && effect == Effect::MayWrite;
        self.may_write |= effect == Effect::MayWrite;
        self.may_read |= effect == Effect::Reads;
        self
    }

    /// Its encoding, without the first `count` commands.
    pub(crate) fn after(&self, count: usize) -> &[u8] {
        let (mut rest, mut frames) = (&self.bytes[..], count);
        while frames > 0
            && let Ok(Some((frame, length))) = resp::parse(rest)
        {
            frames += if let resp::Frame::Array(words) = frame { words } else { 0 };
            (rest, frames) = (&rest[length..], frames - 1);
        }
        rest
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("len", &self.count).finish_non_exhaustive()
    }
}
