//! The check of the parser of replies.

use std::pin::Pin;
use std::task::{Context, Waker};

use recipe_core::fuzzing::{Target, reads};

use crate::Reply;
use crate::inbox::Inbox;
use crate::reply::Assembler;
use crate::resp::Malformed;

/// Replies are the same however they are split, and read back as a replica would write them.
pub const REPLIES: Target = Target { name: "replies", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let nested = "*1\r\n".repeat(32) + "$0\r\n\r\n";
    [
        "+OK\r\n-ERR no\r\n:-12\r\n$-1\r\n",
        "*3\r\n$4\r\na\r\nb\r\n*0\r\n*2\r\n*-1\r\n:7\r\n",
        &nested,
    ]
    .map(Vec::from)
    .into()
}

fn parse<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Reply>, Result<(), Malformed>) {
    let (mut inbox, mut assembler, mut replies) =
        (Inbox::default(), Assembler::default(), Vec::new());
    let cx = &mut Context::from_waker(Waker::noop());
    let outcome = reads.into_iter().try_for_each(|mut bytes| {
        while !bytes.is_empty() {
            assert!(inbox.poll_fill(cx, Pin::new(&mut bytes)).is_ready());
            while let Some(frame) = inbox.next_frame()? {
                replies.extend(assembler.push(frame)?);
            }
        }
        Ok(())
    });
    (replies, outcome)
}

/// Returns what should be read back: a replica puts no carriage return within a line.
fn write(reply: Reply, out: &mut Vec<u8>) -> Reply {
    let writer = recipe_core::Reply::new(out);
    match &reply {
        Reply::Simple(text) => writer.status(text),
        Reply::Error(text) => writer.error(text),
        Reply::Integer(number) => writer.integer(*number),
        Reply::Bulk(bytes) => writer.bytes(bytes),
        Reply::Nil => writer.nil(),
        Reply::Array(items) => writer.start_list(items.len()),
    }
    match reply {
        Reply::Simple(text) => Reply::Simple(text.replace('\r', " ")),
        Reply::Error(text) => Reply::Error(text.replace('\r', " ")),
        Reply::Array(items) => Reply::Array(items.into_iter().map(|it| write(it, out)).collect()),
        other => other,
    }
}

fn check(input: &[u8]) -> bool {
    let whole = parse([input]);
    assert_eq!(parse(reads(input)), whole);
    let (replies, outcome) = whole;
    let mut written = Vec::new();
    let expected: Vec<_> = replies.into_iter().map(|reply| write(reply, &mut written)).collect();
    let is_accepted = outcome.is_ok() && !expected.is_empty();
    assert_eq!(parse([&written[..]]), (expected, Ok(())));
    is_accepted
}
