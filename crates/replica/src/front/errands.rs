//! What clients send on connecting.

use recipe_core::{Access, Command, Reply, Scope, Service, Signature};

use super::classify::{Errand, signatures};
use crate::words::{NOT_AN_INTEGER, integer, is, quoted, wrong_arity};

/// Clients choose commands by the version of Redis that a server names.
const REDIS_VERSION: &str = "7.2.4";
const MAX_NAME_BYTES: usize = 1024;
/// The most names in one `COMMAND INFO`, whose reply is far longer than they are.
const MAX_DESCRIBED: usize = 1024;

/// What a connection has said about itself.
pub(super) struct Profile {
    id: u64,
    name: Vec<u8>,
    pub speaks_resp3: bool,
    /// Its last `SELECT` was refused. The commands behind that were meant for another database.
    pub has_no_database: bool,
}

/// An error is the text of the reply. Nothing has then been written or changed.
type Outcome = Result<(), String>;

fn check_name(what: &str, name: &[u8]) -> Outcome {
    if !name.iter().all(u8::is_ascii_graphic) {
        Err(format!("ERR {what} cannot contain spaces, newlines or special characters."))
    } else if name.len() > MAX_NAME_BYTES {
        Err(format!("ERR {what} cannot have more than {MAX_NAME_BYTES} bytes."))
    } else {
        Ok(())
    }
}

fn unknown_subcommand(command: Command, known: &str) -> String {
    format!("ERR unknown subcommand {}. Try {known}.", quoted(command.name()))
}

fn arguments_of<'a, const N: usize>(
    command: Command<'a>,
    name: &str,
) -> Result<[&'a [u8]; N], String> {
    command.exactly().ok_or_else(|| wrong_arity(name))
}

impl Profile {
    pub fn new(id: u64) -> Self {
        Profile { id, name: Vec::new(), speaks_resp3: false, has_no_database: false }
    }

    /// Answers at the end of `out`.
    pub fn run(
        &mut self,
        errand: Errand,
        command: Command,
        service: &dyn Service,
        out: &mut Vec<u8>,
    ) {
        let first = command.arguments().next().unwrap_or_default();
        let mut outcome = Ok(());
        match errand {
            Errand::Hello => outcome = self.hello(command, out),
            Errand::Client => outcome = self.client(command.subcommand(), Reply::new(out)),
            Errand::Command => outcome = self.describe(command, service, out),
            Errand::Info => Reply::new(out).bytes(info(command).as_bytes()),
            Errand::Echo => Reply::new(out).bytes(first),
            Errand::Quit => Reply::new(out).status("OK"),
            Errand::Select => {
                self.has_no_database = integer(first) != Some(0);
                match integer(first) {
                    Some(0) => Reply::new(out).status("OK"),
                    Some(_) => Reply::new(out).error("ERR DB index is out of range"),
                    None => Reply::new(out).error(NOT_AN_INTEGER),
                }
            }
        }
        outcome.unwrap_or_else(|text| Reply::new(out).error(&text));
    }

    fn start_map(&self, length: usize, out: &mut Vec<u8>) {
        match self.speaks_resp3 {
            true => out.extend_from_slice(format!("%{length}\r\n").as_bytes()),
            false => Reply::new(out).start_list(2 * length),
        }
    }

    fn hello(&mut self, command: Command, out: &mut Vec<u8>) -> Outcome {
        let (mut arguments, mut name) = (command.arguments(), None);
        let version = match arguments.next().map(integer) {
            None => 2 + i64::from(self.speaks_resp3),
            Some(Some(version @ 2..=3)) => version,
            Some(Some(_)) => return Err("NOPROTO unsupported protocol version".into()),
            Some(None) => {
                return Err("ERR Protocol version is not an integer or out of range".into());
            }
        };
        while let Some(option) = arguments.next() {
            match arguments.next() {
                Some(word) if is(option, "SETNAME") => {
                    check_name("Client names", word)?;
                    name = Some(word);
                }
                _ if is(option, "AUTH") => {
                    return Err("ERR 'AUTH' is not supported, because a client is known by its certificate; give no password".into());
                }
                _ => return Err(format!("ERR Syntax error in HELLO option {}", quoted(option))),
            }
        }
        self.speaks_resp3 = version == 3;
        if let Some(name) = name {
            self.name = name.into();
        }

        let words = |words: &[&str], out: &mut Vec<u8>| {
            words.iter().for_each(|word| Reply::new(out).bytes(word.as_bytes()))
        };
        self.start_map(7, out);
        words(&["server", "recipe", "version", REDIS_VERSION, "proto"], out);
        Reply::new(out).integer(version);
        words(&["id"], out);
        Reply::new(out).integer(self.id as i64);
        words(&["mode", "standalone", "role", "master", "modules"], out);
        Reply::new(out).start_list(0);
        Ok(())
    }

    fn client(&mut self, command: Command, reply: Reply) -> Outcome {
        if command.is("ID") {
            let [] = arguments_of(command, "client|id")?;
            reply.integer(self.id as i64);
        } else if command.is("GETNAME") {
            let [] = arguments_of(command, "client|getname")?;
            if self.name.is_empty() { reply.nil() } else { reply.bytes(&self.name) }
        } else if command.is("SETNAME") {
            let [name] = arguments_of(command, "client|setname")?;
            check_name("Client names", name)?;
            self.name = name.into();
            reply.status("OK");
        } else if command.is("SETINFO") {
            let [attribute, value] = arguments_of(command, "client|setinfo")?;
            if !is(attribute, "LIB-NAME") && !is(attribute, "LIB-VER") {
                return Err(format!("ERR Unrecognized option {}", quoted(attribute)));
            }
            check_name(&String::from_utf8_lossy(attribute), value)?;
            reply.status("OK");
        } else {
            return Err(unknown_subcommand(command, "ID, GETNAME, SETNAME or SETINFO"));
        }
        Ok(())
    }

    fn describe(&self, command: Command, service: &dyn Service, out: &mut Vec<u8>) -> Outcome {
        let (all, asked) = (signatures(service), command.subcommand());
        let names = asked.arguments().count();
        if command.exactly::<0>().is_some() || asked.is("INFO") && names == 0 {
            Reply::new(out).start_list(all.len());
            all.iter().for_each(|signature| write_signature(signature, out));
        } else if asked.is("INFO") && names <= MAX_DESCRIBED {
            Reply::new(out).start_list(names);
            for name in asked.arguments() {
                match all.iter().find(|signature| is(name, signature.name)) {
                    Some(signature) => write_signature(signature, out),
                    None => Reply::new(out).nil(),
                }
            }
        } else if asked.is("INFO") {
            return Err(wrong_arity("command|info"));
        } else if asked.is("COUNT") {
            let [] = arguments_of(asked, "command|count")?;
            Reply::new(out).integer(all.len() as i64);
        } else if asked.is("DOCS") {
            self.start_map(0, out);
        } else {
            return Err(unknown_subcommand(asked, "COUNT, INFO or DOCS"));
        }
        Ok(())
    }
}

fn write_signature(signature: &Signature, out: &mut Vec<u8>) {
    Reply::new(out).start_list(10);
    Reply::new(out).bytes(signature.name.as_bytes());
    Reply::new(out).integer(signature.arity.into());
    Reply::new(out).start_list(1);
    Reply::new(out).status(match signature.access {
        Access::None => "fast",
        Access::Read => "readonly",
        Access::Write => "write",
    });
    // The places of its first and last keys among its words, and the step between them.
    let places = match signature.scope {
        Scope::Keyspace | Scope::Arguments { most: 0, .. } => [0; 3],
        Scope::Arguments { first, gap, most } => {
            let (first, step) = (first as i64 + 1, gap as i64 + 1);
            [first, u16::try_from(most - 1).map_or(-1, |more| first + step * i64::from(more)), step]
        }
    };
    places.into_iter().for_each(|place| Reply::new(out).integer(place));
    // No categories, tips, key specifications or subcommands.
    (0..4).for_each(|_| Reply::new(out).start_list(0));
}

/// What clients look for. It says nothing of the data, which would take a quorum.
fn info(command: Command) -> String {
    let server = format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nserver_name:recipe\r\nrecipe_version:{}",
        env!("CARGO_PKG_VERSION")
    );
    let is_wanted = |section: &str| {
        let names = [section, "all", "default", "everything"];
        command.exactly::<0>().is_some()
            || command.arguments().any(|word| names.iter().any(|name| is(word, name)))
    };
    let sections = [
        ("Server", &*server),
        ("Persistence", "loading:0"),
        ("Replication", "role:master"),
        ("Cluster", "cluster_enabled:0"),
    ];
    let wanted = sections.into_iter().filter(|(section, _)| is_wanted(section));
    let texts = wanted.map(|(section, fields)| format!("# {section}\r\n{fields}\r\n"));
    texts.collect::<Vec<_>>().join("\r\n")
}
