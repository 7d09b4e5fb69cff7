//! Puts the front's own replies among those to a unit, and turns RESP2 into RESP3.

use recipe_core::Reply;

pub(super) const BEHIND_A_FAILURE: &str = "TRYAGAIN an earlier command on this connection failed";

/// The length of the first element of replies that this replica made, and how many it contains.
#[inline]
fn element(replies: &[u8]) -> (usize, usize) {
    let line = replies.iter().position(|&byte| byte == b'\n').map_or(replies.len(), |at| at + 1);
    let number = || {
        let digits = replies.get(1..line.saturating_sub(2)).unwrap_or_default();
        digits.iter().try_fold(0usize, |number, &byte| {
            number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)? as usize)
        })
    };
    match replies.first() {
        Some(b'$') => (number().map_or(line, |length| replies.len().min(line + length + 2)), 0),
        Some(b'*') => (line, number().unwrap_or(0)),
        Some(b'%') => (line, 2 * number().unwrap_or(0)),
        _ => (line, 0),
    }
}

/// Splits off one whole reply.
pub(super) fn take_reply<'a>(replies: &mut &'a [u8]) -> &'a [u8] {
    let (mut end, mut missing) = (0, 1);
    while missing > 0 && end < replies.len() {
        let (length, contained) = element(&replies[end..]);
        (end, missing) = (end + length, missing - 1 + contained);
    }
    replies.split_off(..end).unwrap_or_default()
}

/// Services answer in RESP2. Of all that they can say, RESP3 spells only nil differently, so
/// this is `None` for replies without one.
pub(super) fn in_resp3(replies: &[u8]) -> Option<Vec<u8>> {
    let (mut out, mut copied, mut at) = (Vec::new(), 0, 0);
    while at < replies.len() {
        let (length, _) = element(&replies[at..]);
        if matches!(replies[at..], [b'$' | b'*', b'-', ..]) {
            out.reserve(replies.len() - copied);
            out.extend_from_slice(&replies[copied..at]);
            out.extend_from_slice(b"_\r\n");
            copied = at + length;
        }
        at += length;
    }
    (copied > 0).then(|| {
        out.extend_from_slice(&replies[copied..]);
        out
    })
}

/// The replies that the front has made while it took a unit, which wait for their turns.
#[derive(Default)]
pub(super) struct OwnReplies {
    bytes: Vec<u8>,
    /// For each: how many of the unit's replies come before it, and where it starts.
    places: Vec<(usize, usize)>,
}

impl OwnReplies {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The buffer to append one reply to, which follows this many of the unit's.
    pub fn after(&mut self, unit_replies: usize) -> &mut Vec<u8> {
        self.places.push((unit_replies, self.bytes.len()));
        &mut self.bytes
    }

    /// Keeps those that come before the first `unit_replies`, and returns the others, to go with the rest.
    pub fn split_off(&mut self, unit_replies: usize) -> OwnReplies {
        let mut places =
            self.places.split_off(self.places.partition_point(|it| it.0 < unit_replies));
        let offset = places.first().map_or(self.bytes.len(), |&(_, start)| start);
        places.iter_mut().for_each(|(before, start)| {
            (*before, *start) = (*before - unit_replies, *start - offset)
        });
        OwnReplies { bytes: self.bytes.split_off(offset), places }
    }

    /// These and the unit's replies, in the order of their commands. If the unit `has_failed`, so
    /// have those of these that come behind its first failure. A transaction that may yet commit
    /// keeps its `QUEUED`s, since an error there would say that the write has no effect.
    pub fn weave(self, mut replies: &[u8], has_failed: bool) -> Vec<u8> {
        if replies.is_empty() {
            return self.bytes;
        }
        let mut out = Vec::with_capacity(self.bytes.len() + replies.len());
        let (mut taken, mut is_behind_failure) = (0, false);
        let ends = self.places.iter().skip(1).map(|&(_, start)| start).chain([self.bytes.len()]);
        for (&(before, start), end) in self.places.iter().zip(ends) {
            for _ in std::mem::replace(&mut taken, before)..before {
                let reply = take_reply(&mut replies);
                is_behind_failure |= has_failed
                    && (reply.starts_with(b"-TRYAGAIN") || reply.starts_with(b"-UNKNOWN"));
                out.extend_from_slice(reply);
            }
            let own = &self.bytes[start..end];
            let is_in_doubt =
                matches!(own, b"+OK\r\n" | b"+QUEUED\r\n") && replies.starts_with(b"-UNKNOWN");
            match is_behind_failure && !is_in_doubt {
                true => Reply::new(&mut out).error(BEHIND_A_FAILURE),
                false => out.extend_from_slice(own),
            }
        }
        out.extend_from_slice(replies);
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_nils_change_in_resp3() {
        let replies = b"$5\r\n$-1\r\n\r\n*2\r\n$-1\r\n:-1\r\n*-1\r\n+OK\r\n";
        assert_eq!(in_resp3(replies).unwrap(), b"$5\r\n$-1\r\n\r\n*2\r\n_\r\n:-1\r\n_\r\n+OK\r\n");
    }

    #[test]
    fn what_was_queued_for_a_transaction_in_doubt_is_not_called_failed() {
        let mut own = OwnReplies::default();
        for (before, text) in [(1, "OK"), (1, "QUEUED"), (2, "behind")] {
            Reply::new(own.after(before)).status(text);
        }
        let woven = own.weave(b"-TRYAGAIN\r\n-UNKNOWN\r\n", true);
        let expected =
            format!("-TRYAGAIN\r\n+OK\r\n+QUEUED\r\n-UNKNOWN\r\n-{BEHIND_A_FAILURE}\r\n");
        assert_eq!(String::from_utf8(woven).unwrap(), expected);
    }

    #[test]
    fn own_replies_keep_their_turns_and_fail_behind_a_failure() {
        let mut own = OwnReplies::default();
        for (before, text) in [(0, "a"), (1, "b"), (1, "c"), (2, "d")] {
            Reply::new(own.after(before)).status(text);
        }
        let woven = own.weave(b"*2\r\n*1\r\n:1\r\n$1\r\n\n\r\n-UNKNOWN\r\n-TRYAGAIN\r\n", true);
        let expected = format!(
            "+a\r\n*2\r\n*1\r\n:1\r\n$1\r\n\n\r\n+b\r\n+c\r\n-UNKNOWN\r\n-{BEHIND_A_FAILURE}\r\n-TRYAGAIN\r\n"
        );
        assert_eq!(String::from_utf8(woven).unwrap(), expected);
    }
}
