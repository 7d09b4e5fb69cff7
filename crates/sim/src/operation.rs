//! What simulated clients ask, and what they are told.

use std::fmt;

use recipe_client::Frame;

/// A command of the key-value service, or of a user's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// `GET key`
    Get(String),
    /// `SET key value`
    Set(String, String),
    /// `DEL key`
    Del(String),
    /// `EXISTS key`
    Exists(String),
    /// `INCR key`
    Incr(String),
    /// Writes this many keys that nothing reads, so that the store has several pages.
    Fill(usize),
    /// Reads a digest of the whole store.
    Digest,
    /// A command for the service of [`Settings::service`](crate::Settings::service).
    Call {
        /// Its name and arguments.
        words: Vec<String>,
        /// Whether the service says that it writes.
        writes: bool,
    },
    /// Any command of the key-value service, such as `MULTI`. The checks do not see what it does,
    /// so a script has to judge the outcome itself, and keep its keys from other operations.
    Unchecked(Vec<String>),
}

impl Op {
    /// `GET key`
    pub fn get(key: &str) -> Op {
        Op::Get(key.to_owned())
    }

    /// `SET key value`
    pub fn set(key: &str, value: &str) -> Op {
        Op::Set(key.to_owned(), value.to_owned())
    }

    /// `INCR key`
    pub fn incr(key: &str) -> Op {
        Op::Incr(key.to_owned())
    }

    /// An [`Op::Unchecked`] with the words of this line.
    pub fn unchecked(line: &str) -> Op {
        Op::Unchecked(line.split(' ').map(str::to_owned).collect())
    }

    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Op::Get(key) | Op::Set(key, _) | Op::Del(key) | Op::Exists(key) | Op::Incr(key) => {
                Some(key)
            }
            Op::Fill(_) | Op::Digest | Op::Call { .. } | Op::Unchecked(_) => None,
        }
    }

    pub(crate) fn writes(&self) -> bool {
        !matches!(
            self,
            Op::Get(_)
                | Op::Exists(_)
                | Op::Digest
                | Op::Call { writes: false, .. }
                | Op::Unchecked(_)
        )
    }

    /// The command, as it is sent.
    pub fn words(&self) -> Vec<String> {
        let (name, last) = match self {
            Op::Get(_) => ("GET", None),
            Op::Set(_, value) => ("SET", Some(value.clone())),
            Op::Del(_) => ("DEL", None),
            Op::Exists(_) => ("EXISTS", None),
            Op::Incr(_) => ("INCR", None),
            Op::Fill(count) => ("FILL", Some(count.to_string())),
            Op::Digest => ("DIGEST", None),
            Op::Call { words, .. } => return [&["CALL".to_owned()], &words[..]].concat(),
            Op::Unchecked(words) => return words.clone(),
        };
        [name].into_iter().chain(self.key()).map(str::to_owned).chain(last).collect()
    }

    /// The sequential specification: what it does to its key's value, and what it returns.
    pub(crate) fn apply_to(&self, value: &mut Option<String>) -> Outcome {
        match self {
            Op::Get(_) => value.clone().map_or(Outcome::Nil, Outcome::Value),
            Op::Exists(_) => Outcome::Integer(value.is_some().into()),
            Op::Del(_) => Outcome::Integer(value.take().is_some().into()),
            Op::Set(_, new) => {
                *value = Some(new.clone());
                Outcome::Ok
            }
            Op::Incr(_) => match value.as_deref().map_or(Ok(0), str::parse::<i64>) {
                Ok(old) => {
                    *value = Some((old + 1).to_string());
                    Outcome::Integer(old + 1)
                }
                Err(_) => Outcome::Error,
            },
            Op::Fill(_) | Op::Digest | Op::Call { .. } | Op::Unchecked(_) => Outcome::Ok,
        }
    }
}

/// The key of one of the entries that [`Op::Fill`] writes. Each holds its own key.
pub(crate) fn filler(number: usize) -> String {
    format!("{}-filler-{number}", crate::checks::MARKER)
}

/// Leaves out the padding of generated values.
fn short(text: &str) -> &str {
    text.trim_end_matches('.')
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(short(&self.words().join(" ")))
    }
}

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// `OK`.
    Ok,
    /// No value.
    Nil,
    /// A value.
    Value(String),
    /// A number.
    Integer(i64),
    /// The reply to an [`Op::Call`] or [`Op::Unchecked`], in RESP with escapes and without its last
    /// line break.
    Raw(String),
    /// The service refused it.
    Error,
    /// It did not take effect, and never will.
    TryAgain,
    /// It may or may not take effect: the replica said so, or the connection ended.
    Unknown,
}

impl Outcome {
    /// A value.
    pub fn value(text: &str) -> Outcome {
        Outcome::Value(text.to_owned())
    }

    /// Whether the service ran the operation and its reply came back.
    pub fn is_ok(&self) -> bool {
        !matches!(self, Outcome::TryAgain | Outcome::Unknown)
    }

    pub(crate) fn raw(reply: &[u8]) -> Outcome {
        Outcome::Raw(reply.strip_suffix(b"\r\n").unwrap_or(reply).escape_ascii().to_string())
    }

    pub(crate) fn of(frame: Frame) -> Outcome {
        match frame {
            Frame::Simple(_) => Outcome::Ok,
            Frame::Nil => Outcome::Nil,
            Frame::Bulk(bytes) => Outcome::Value(String::from_utf8_lossy(bytes).into_owned()),
            Frame::Integer(number) => Outcome::Integer(number),
            Frame::Error(text) if text.starts_with(b"TRYAGAIN") => Outcome::TryAgain,
            Frame::Error(text) if text.starts_with(b"UNKNOWN") => Outcome::Unknown,
            _ => Outcome::Error,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Value(text) => f.write_str(short(text)),
            Outcome::Raw(text) => f.write_str(text),
            Outcome::Integer(number) => number.fmt(f),
            other => f.write_str(&format!("{other:?}").to_uppercase()),
        }
    }
}
