//! The check of the key-value service.

use recipe_client::Frame;
use recipe_core::fuzzing::{Target, listing, store};
use recipe_core::store::{Store, Value};
use recipe_core::{Access, Command, Register, Reply, Service};
use recipe_replica::KeyValue;
use recipe_replica::fuzzing::commands;

/// Each command gets one reply, and does what the service says of it beforehand: the replica orders,
/// limits and permits commands by that. One that is refused changes nothing.
pub const SERVICE: Target = Target { name: "service", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    [
        "SET a 1\nGET a\nSET a 2 XX GET\nSET b 3 NX\nSET a 4 IFEQ 2\nAPPEND a 5\nGETDEL b\nPING hi\n",
        "INCR n\nDECR n\nINCRBY n 9223372036854775807\nDECRBY n 7\nINCRBYFLOAT f -1.5e3\nSTRLEN f\n",
        "MSET a 1 b 2\nMSETNX c 3\nSETNX d 4\nMGET a z\nEXISTS a\nTYPE a\nDEL a\nUNLINK b c\n",
        "MSET a 1\nSCAN 0 MATCH [a-c]* COUNT 5 TYPE string\nDBSIZE\nFLUSHDB ASYNC\nFLUSHALL\n",
    ]
    .map(Vec::from)
    .into()
}

pub fn run(command: Command, store: &mut Store, version: u64) -> Vec<u8> {
    let mut out = Vec::new();
    match KeyValue.access(command) {
        Access::Write => KeyValue.write(command, &mut store.writer(version), Reply::new(&mut out)),
        _ => KeyValue.read(command, store, Reply::new(&mut out)),
    }
    .unwrap();
    out
}

/// The frames of what must be exactly one reply.
pub fn frames(mut reply: &[u8]) -> Vec<Frame<'_>> {
    let (mut frames, mut count) = (Vec::new(), 1);
    while frames.len() < count {
        let (frame, length) = recipe_client::resp::parse(reply).unwrap().unwrap();
        count += if let Frame::Array(elements) = frame { elements } else { 0 };
        frames.push(frame);
        reply = &reply[length..];
    }
    assert_eq!(reply, b"");
    frames
}

fn check_register(register: Register, reply: Frame, store: &Store) {
    let value = store.get_vec(register.key()).unwrap();
    let value = value.as_deref();
    match register {
        Register::Get(_) => assert_eq!(reply, value.map_or(Frame::Nil, Frame::Bulk)),
        Register::Exists(_) => assert_eq!(reply, Frame::Integer(value.is_some().into())),
        Register::Length(_) => {
            assert_eq!(reply, Frame::Integer(value.map_or(0, <[_]>::len) as i64))
        }
        Register::Type(_) => assert_eq!(reply == Frame::Simple(b"none"), value.is_none()),
        Register::Set(_, new) => assert_eq!((reply, value), (Frame::Simple(b"OK"), Some(new))),
        Register::Del(_) => assert_eq!(value, None),
    }
}

fn check(input: &[u8]) -> bool {
    let (commands, mut store) = (commands(input), store());
    // Each is checked against all the store, and may repeat all its values.
    let commands = Command::all_in(&commands).filter(|it| it.arguments().count() <= 32).take(32);
    let (mut before, mut read_bytes, mut is_accepted) = (Vec::new(), 0, None);
    for (command, version) in commands.clone().zip(1..) {
        let size_of = |key: &[u8]| store.get(key).map_or(0, Value::size);
        let reckoned_bytes = KeyValue.bytes_read(&mut [command].into_iter(), &size_of);
        let reply = run(command, &mut store, version);
        let (frames, after) = (frames(&reply), listing(&store));
        let is_refused = matches!(frames[0], Frame::Error(_));
        assert!(!is_refused || after == before);
        assert!(!KeyValue.only_removes(command) || after.iter().all(|it| before.contains(it)));

        if let Some(keys) = KeyValue.scope(command).keys(command).map(Vec::from_iter) {
            let is_outside = |(key, ..): &&(Vec<u8>, _, _)| !keys.contains(&&key[..]);
            assert!(before.iter().filter(is_outside).eq(after.iter().filter(is_outside)));
        }
        KeyValue.register(command).into_iter().for_each(|it| check_register(it, frames[0], &store));
        if KeyValue.access(command) == Access::Read {
            let length = |frame: &Frame| if let Frame::Bulk(it) = frame { it.len() } else { 0 };
            let bytes: usize = frames.iter().map(length).sum();
            assert!(bytes <= reckoned_bytes);
            // What a counter holds is too short to be reckoned with.
            read_bytes += bytes.saturating_sub(40 * frames.len());
        }
        (before, is_accepted) = (after, Some(!is_refused && is_accepted != Some(false)));
    }
    assert!(read_bytes <= KeyValue.bytes_read(&mut { commands }, &|_| 0));
    is_accepted == Some(true)
}
