//! The built-in service: Redis's commands on strings.

use recipe_core::store::{Contents, StoreError, Writer};
use recipe_core::{Access, Command, Register, Reply, Service};

/// The key-value service: `GET`, `SET`, `DEL`, `EXISTS`, `INCR` and `PING`, with Redis's replies.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyValue;

/// A command, understood.
enum Request<'a> {
    Get(&'a [u8]),
    Set(&'a [u8], &'a [u8]),
    Del,
    Exists,
    Incr(&'a [u8]),
    Ping(Option<&'a [u8]>),
    Refused(String),
}

/// A client's word, made fit to stand in an error.
pub(crate) fn quoted(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(64)].escape_ascii())
}

impl<'a> Request<'a> {
    #[inline]
    fn parse(command: Command<'a>) -> Self {
        let mut arguments = command.arguments();
        let request = if command.is("GET") {
            command.exactly().map(|[key]| Request::Get(key))
        } else if command.is("SET") {
            arguments.next().zip(arguments.next()).map(|(key, value)| match arguments.next() {
                None => Request::Set(key, value),
                Some(option) => Request::Refused(format!(
                    "ERR SET's option {} is not supported",
                    quoted(option)
                )),
            })
        } else if command.is("DEL") {
            arguments.next().map(|_| Request::Del)
        } else if command.is("EXISTS") {
            arguments.next().map(|_| Request::Exists)
        } else if command.is("INCR") {
            command.exactly().map(|[key]| Request::Incr(key))
        } else if command.is("PING") {
            Some(Request::Ping(arguments.next())).filter(|_| arguments.next().is_none())
        } else {
            Some(Request::Refused(format!("ERR unknown command {}", quoted(command.name()))))
        };
        request.unwrap_or_else(|| {
            let name = quoted(&command.name().to_ascii_lowercase());
            Request::Refused(format!("ERR wrong number of arguments for {name} command"))
        })
    }
}

/// Redis counts only the canonical spelling as a number: no sign, space or zero to spare.
fn parse_integer(bytes: &[u8]) -> Option<i64> {
    let number: i64 = str::from_utf8(bytes).ok()?.parse().ok()?;
    (number.to_string().as_bytes() == bytes).then_some(number)
}

fn increment(key: &[u8], store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
    const LONGEST_INTEGER: usize = "-9223372036854775808".len();
    let old = match store.get(key) {
        Some(value) if value.size() > LONGEST_INTEGER => None,
        Some(value) => parse_integer(&value.to_vec()?),
        None => Some(0),
    };
    match old.map(|old| old.checked_add(1)) {
        Some(Some(new)) => {
            store.set(key, new.to_string().as_bytes()).map(|()| reply.integer(new))?
        }
        Some(None) => reply.error("ERR increment or decrement would overflow"),
        None => reply.error("ERR value is not an integer or out of range"),
    }
    Ok(())
}

impl Service for KeyValue {
    fn name(&self) -> &str {
        "key-value"
    }

    fn access(&self, command: Command) -> Access {
        match Request::parse(command) {
            Request::Get(_) | Request::Exists => Access::Read,
            Request::Set(..) | Request::Del | Request::Incr(_) => Access::Write,
            Request::Ping(_) | Request::Refused(_) => Access::None,
        }
    }

    fn read(&self, command: Command, store: &Contents, reply: Reply) -> Result<(), StoreError> {
        match Request::parse(command) {
            Request::Get(key) => match store.get(key) {
                Some(value) => reply.value(value)?,
                None => reply.nil(),
            },
            Request::Exists => {
                reply.integer(command.arguments().filter_map(|key| store.get(key)).count() as i64)
            }
            Request::Ping(Some(message)) => reply.bytes(message),
            Request::Ping(None) => reply.status("PONG"),
            Request::Refused(reason) => reply.error(&reason),
            Request::Set(..) | Request::Del | Request::Incr(_) => {
                reply.error("ERR this command writes")
            }
        }
        Ok(())
    }

    fn write(&self, command: Command, store: &mut Writer, reply: Reply) -> Result<(), StoreError> {
        match Request::parse(command) {
            Request::Set(key, value) => store.set(key, value).map(|()| reply.status("OK")),
            Request::Del => {
                reply.integer(command.arguments().filter(|key| store.remove(key)).count() as i64);
                Ok(())
            }
            Request::Incr(key) => increment(key, store, reply),
            _ => self.read(command, store, reply),
        }
    }

    fn register<'a>(&self, command: Command<'a>) -> Option<Register<'a>> {
        match Request::parse(command) {
            Request::Get(key) => Some(Register::Get(key)),
            Request::Set(key, value) => Some(Register::Set(key, value)),
            Request::Del => command.exactly().map(|[key]| Register::Del(key)),
            Request::Exists => command.exactly().map(|[key]| Register::Exists(key)),
            Request::Incr(_) | Request::Ping(_) | Request::Refused(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use recipe_core::Entropy;
    use recipe_core::cipher::Secret;
    use recipe_core::store::{MappedArena, Store};

    use super::*;

    #[test]
    fn replies_are_redis_s() {
        const NOT_A_NUMBER: &str = "-ERR value is not an integer or out of range";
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
            ("SET k other EX 10", "-ERR SET's option 'EX' is not supported"),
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
            ("LPUSH\r\n k v", "-ERR unknown command 'LPUSH\\r\\n'"),
        ] {
            let bytes = Command::encode(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
            let (command, mut out) = (Command::all_in(&bytes).next().unwrap(), Vec::new());
            match KeyValue.access(command) {
                Access::Write => {
                    KeyValue.write(command, &mut store.writer(1), Reply::new(&mut out))
                }
                _ => KeyValue.read(command, &store, Reply::new(&mut out)),
            }
            .unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), format!("{expected}\r\n"), "{line}");
        }
    }
}
