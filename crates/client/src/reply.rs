//! Whole, owned replies, and their assembly from frames.

use crate::CallError;
use crate::resp::{Frame, Malformed};

/// Dropping or printing a reply recurses, so a server must not choose how deep.
const MAX_DEPTH: usize = 32;

/// A server's answer to one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A status, such as `OK`.
    Simple(String),
    /// A refusal, whose first word is its kind: `ERR`, `TRYAGAIN`, `UNKNOWN` and so on.
    Error(String),
    /// A number.
    Integer(i64),
    /// A binary string.
    Bulk(Vec<u8>),
    /// No value, as for a missing key.
    Nil,
    /// A list of replies.
    Array(Vec<Reply>),
}

/// A type that a command's reply has.
pub(crate) trait FromReply: Sized {
    /// Gives back a reply of another type.
    fn from_reply(reply: Reply) -> Result<Self, Reply>;
}

macro_rules! from_reply {
    ($($type:ty { $($pattern:pat => $value:expr),+ })+) => {$(
        impl FromReply for $type {
            fn from_reply(reply: Reply) -> Result<Self, Reply> {
                match reply {
                    $($pattern => Ok($value),)+
                    other => Err(other),
                }
            }
        }
    )+};
}

from_reply! {
    () { Reply::Simple(_) => () }
    bool { Reply::Simple(_) | Reply::Integer(1) => true, Reply::Nil | Reply::Integer(0) => false }
    i64 { Reply::Integer(number) => number }
    u64 { Reply::Integer(number @ 0..) => number.cast_unsigned() }
    Vec<u8> { Reply::Bulk(bytes) => bytes }
    Option<Vec<u8>> { Reply::Bulk(bytes) => Some(bytes), Reply::Nil => None }
    Option<Vec<Reply>> { Reply::Array(items) => Some(items), Reply::Nil => None }
}

impl<T: FromReply> FromReply for Vec<T> {
    fn from_reply(reply: Reply) -> Result<Self, Reply> {
        match reply {
            Reply::Array(items) => items.into_iter().map(T::from_reply).collect(),
            other => Err(other),
        }
    }
}

impl FromReply for Reply {
    fn from_reply(reply: Reply) -> Result<Self, Reply> {
        Ok(reply)
    }
}

impl Reply {
    pub(crate) fn into_result<T: FromReply>(self) -> Result<T, CallError> {
        match self {
            Reply::Error(message) => Err(CallError::Refused(message)),
            reply => T::from_reply(reply).map_err(CallError::Unexpected),
        }
    }
}

/// Builds a [`Reply`] as its frames arrive, so that a long array is parsed only once.
#[derive(Default)]
pub(crate) struct Assembler {
    /// The unfinished arrays, outermost first, each with the length that it will reach.
    open: Vec<(Vec<Reply>, usize)>,
}

impl Assembler {
    /// Returns the reply if `frame` completes it.
    pub(crate) fn push(&mut self, frame: Frame<'_>) -> Result<Option<Reply>, Malformed> {
        let mut reply = match frame {
            Frame::Simple(text) => Reply::Simple(String::from_utf8_lossy(text).into_owned()),
            Frame::Error(text) => Reply::Error(String::from_utf8_lossy(text).into_owned()),
            Frame::Integer(number) => Reply::Integer(number),
            Frame::Bulk(bytes) => Reply::Bulk(bytes.to_vec()),
            Frame::Nil => Reply::Nil,
            Frame::Array(0) => Reply::Array(Vec::new()),
            Frame::Array(_) if self.open.len() == MAX_DEPTH => return Err(Malformed::Depth),
            Frame::Array(length) => {
                // The length is only the server's claim, so nothing is reserved for it.
                self.open.push((Vec::new(), length));
                return Ok(None);
            }
        };
        while let Some((mut elements, length)) = self.open.pop() {
            elements.push(reply);
            if elements.len() < length {
                self.open.push((elements, length));
                return Ok(None);
            }
            reply = Reply::Array(elements);
        }
        Ok(Some(reply))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assembles_nested_arrays() {
        let mut assembler = Assembler::default();
        for frame in [Frame::Array(2), Frame::Nil, Frame::Array(2), Frame::Array(0)] {
            assert_eq!(assembler.push(frame), Ok(None));
        }
        let inner = Reply::Array(vec![Reply::Array(vec![]), Reply::Integer(7)]);
        assert_eq!(
            assembler.push(Frame::Integer(7)),
            Ok(Some(Reply::Array(vec![Reply::Nil, inner])))
        );
    }

    #[test]
    fn refuses_endless_nesting() {
        let mut assembler = Assembler::default();
        for _ in 0..MAX_DEPTH {
            assert_eq!(assembler.push(Frame::Array(1)), Ok(None));
        }
        assert_eq!(assembler.push(Frame::Array(1)), Err(Malformed::Depth));
    }
}
