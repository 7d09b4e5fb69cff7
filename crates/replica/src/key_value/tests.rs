use recipe_core::Entropy;
use recipe_core::cipher::Secret;
use recipe_core::store::{MappedArena, Store};

use super::*;

fn encode(line: &str) -> Vec<u8> {
    Command::encode(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>())
}

#[test]
fn replies_are_redis_s() {
    const NOT_A_NUMBER: &str = "-ERR value is not an integer or out of range";
    const NO_EXPIRY: &str = "-ERR 'EX' is not supported, because expiry needs a clock that hosts cannot bend; nothing was changed, so delete keys yourself when they are due";
    let entropy = &mut Entropy::from_system();
    let mut store =
        Store::new(Box::new(MappedArena::anonymous()), &Secret::generate(entropy), entropy);
    for (line, expected) in [
        ("ping", "+PONG"),
        ("PING hi", "$2\r\nhi"),
        ("PING a b", "-ERR wrong number of arguments for 'ping' command"),
        ("GET k", "$-1"),
        ("set k v", "+OK"),
        ("GET k", "$1\r\nv"),
        ("GET", "-ERR wrong number of arguments for 'get' command"),
        ("SET k", "-ERR wrong number of arguments for 'set' command"),
        ("SET k other EX 10", NO_EXPIRY),
        ("GET k", "$1\r\nv"),
        ("EXISTS k k none", ":2"),
        ("INCR k", NOT_A_NUMBER),
        ("DEL k k none", ":1"),
        ("INCR k", ":1"),
        ("SET k -1", "+OK"),
        ("INCR k", ":0"),
        ("SET k 01", "+OK"),
        ("INCR k", NOT_A_NUMBER),
        ("SET k +1", "+OK"),
        ("INCR k", NOT_A_NUMBER),
        ("SET k 9223372036854775807", "+OK"),
        ("INCR k", "-ERR increment or decrement would overflow"),
        ("SET k a NX", "$-1"),
        ("SET n a XX GET", "$-1"),
        ("MSETNX n a k b", ":0"),
        ("MSET n a k b", "+OK"),
        ("SET k c IFEQ a", "$-1"),
        ("SET k c IFEQ b GET", "$1\r\nb"),
        ("APPEND k d", ":2"),
        ("MGET k none", "*2\r\n$2\r\ncd\r\n$-1"),
        ("GETDEL k", "$2\r\ncd"),
        ("DECRBY k 5", ":-5"),
        ("INCRBYFLOAT k 5.1", "$3\r\n0.1"),
        ("INCRBYFLOAT k 0.2", "$3\r\n0.3"),
        ("SCAN 0 MATCH n*", "*2\r\n$1\r\n0\r\n*1\r\n$1\r\nn"),
        ("DBSIZE", ":2"),
        ("FLUSHDB", "+OK"),
        ("TYPE k", "+none"),
        ("LPUSH\r\n k v", "-ERR unknown command 'LPUSH\\r\\n', with args beginning with: 'k' 'v' "),
    ] {
        let bytes = encode(line);
        let (command, mut out) = (Command::all_in(&bytes).next().unwrap(), Vec::new());
        match KeyValue.access(command) {
            Access::Write => KeyValue.write(command, &mut store.writer(1), Reply::new(&mut out)),
            _ => KeyValue.read(command, &store, Reply::new(&mut out)),
        }
        .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("{expected}\r\n"), "{line}");
    }
}

#[test]
fn a_scope_has_every_key_that_a_command_names() {
    for (line, expected) in [
        ("GET a", Some("a")),
        ("SET a 1 IFEQ 2", Some("a")),
        ("MSET a 1 b 2", Some("a b")),
        ("MSETNX a 1 b", Some("a b")),
        ("MGET a b c", Some("a b c")),
        ("UNLINK a b", Some("a b")),
        ("PING a", Some("")),
        ("NOSUCH a", Some("")),
        ("SCAN 0", None),
        ("DBSIZE", None),
        ("FLUSHDB", None),
    ] {
        let bytes = encode(line);
        let command = Command::all_in(&bytes).next().unwrap();
        let keys = KeyValue.scope(command).keys(command);
        let joined = keys.map(|keys| keys.collect::<Vec<_>>().join(&b' '));
        assert_eq!(joined.as_deref(), expected.map(str::as_bytes), "{line}");
    }
}

#[test]
fn what_commands_read_is_known_before_they_run() {
    for (lines, expected) in [
        ("GET a; MGET a b; GETDEL a", 400),
        ("SET a 1; STRLEN b; DEL b; EXISTS b; INCR c; INCR c", 0),
        ("SET a 123; GET a; APPEND a 45; GET a", 3 + 5),
        ("SET a 1 NX GET; SET a 1 IFEQ 2", 200),
    ] {
        let bytes: Vec<_> = lines.split("; ").flat_map(encode).collect();
        assert_eq!(
            KeyValue.bytes_read(&mut Command::all_in(&bytes), &|_| 100),
            expected,
            "{lines}"
        );
    }
}
