//! Draws sequences of commands for two connections.

use recipe_core::Entropy;

use crate::harness::wire::encode;

const KEYS: &[&[u8]] = &[b"a", b"b", b"ab", b"n", b"", b"\0\xff\r\n", b"[a]*", b"b-\\"];
const NUMBERS: &[&[u8]] = &[
    b"0",
    b"1",
    b"-7",
    b"42",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"9223372036854775808",
    b"-0",
    b"01",
    b"+1",
    b" 1",
    b"1.5",
];
const TEXTS: &[&[u8]] = &[b"", b"x", b"NX", b"$-1\r\n", b"\xfe\0", b"'a \"b\"", &[b'v'; 300]];
/// Exact in binary as well as in decimal.
const DECIMALS: &[&[u8]] = &[b"0.5", b"-1.25", b"3", b"2e2", b"+.125", b"25E-2", b"1x", b""];
const PATTERN_PIECES: &[&[u8]] =
    &[b"*", b"*", b"?", b"a", b"b", b"[", b"]", b"^", b"-", b"\\", b"[a-c]", b"[^a]", b"\0"];

/// In these, `k` stands for a key, `v` for a value, `n` for a number, `f` for a decimal and `p` for
/// a pattern. Words in brackets may be left out.
const ON_DATA: &[&str] = &[
    "GET k",
    "GET k",
    "SET k v",
    "SET k n",
    "SET k v [NX] [GET] [XX] [KEEPTTL] [GET]",
    "SET k v [GET] IFEQ v [GET] [XX]",
    "SET k n IFEQ n",
    "SETNX k v",
    "GETDEL k",
    "MGET k [k] [k]",
    "MSET k v k v",
    "MSETNX k v k n",
    "APPEND k v",
    "STRLEN k",
    "INCR k",
    "DECR k",
    "INCRBY k n",
    "DECRBY k n",
    "DEL k [k]",
    "UNLINK k [k]",
    "EXISTS k [k] [k]",
    "TYPE k",
    "DBSIZE",
    "ECHO v",
];
/// Odd arguments would take these to where we differ on purpose.
const AS_THEY_ARE: &[&str] = &[
    "INCRBYFLOAT decimal f",
    "PING [v]",
    "SELECT 0",
    "NOSUCH [word] [more]",
    "UNWATCH [x]",
    "WATCH",
    "DISCARD x",
    "EXEC x",
    "MULTI x",
];
const SCANS: &[&str] = &[
    "SCAN 0 COUNT 1000 [MATCH]",
    "SCAN 0 COUNT 1000 MATCH p",
    "SCAN 0 MATCH p COUNT 1000 TYPE string",
    "SCAN 0 COUNT 1000 TYPE hash",
    "SCAN 0 COUNT 1000 TYPE nothing",
    "SCAN 0 COUNT 0",
    "SCAN 0 COUNT x",
    "SCAN -1",
];
const OUTSIDE_TRANSACTIONS: &[&str] = &[
    "HELLO [2]",
    "HELLO 3 [SETNAME] [name]",
    "HELLO n",
    "CLIENT SETNAME v",
    "CLIENT GETNAME [x]",
    "CLIENT SETINFO lib-name v",
    "PING v v",
];

/// Commands that one connection sends at once.
pub struct Burst {
    pub connection: usize,
    pub commands: Vec<Vec<u8>>,
}

pub struct Script {
    pub bursts: Vec<Burst>,
    pub has_scanned: bool,
    random: Entropy,
    has_watched: bool,
    may_be_queueing: [bool; 2],
    /// Fewer keys make more conflicts.
    keys: &'static [&'static [u8]],
}

impl Script {
    pub fn draw(seed: u64) -> Script {
        let mut random = Entropy::dangerous_from_seed(seed);
        let keys = &KEYS[..random.within(2..KEYS.len() as u64 + 1) as usize];
        let (bursts, has_scanned, has_watched, may_be_queueing) = Default::default();
        let mut script = Script { bursts, has_scanned, random, has_watched, may_be_queueing, keys };
        // A sequence leaves nothing to the next, so that a seed fails by itself.
        for connection in 0..2 {
            let hello = script.pick(&["HELLO 2 SETNAME first", "HELLO 3 SETNAME first"]);
            let lines = ["DISCARD", "UNWATCH", hello, "FLUSHDB"];
            let commands = lines.map(|line| encode(&script.words(line))).into();
            script.bursts.push(Burst { connection, commands });
        }
        for _ in 0..script.random.within(3..12) {
            let (connection, length) = (script.pick(&[0, 1]), script.random.within(1..8));
            let commands = (0..length).map(|_| script.command(connection)).collect();
            script.bursts.push(Burst { connection, commands });
        }
        for connection in 0..2 {
            let commands = vec![encode(&["EXEC"]), encode(&[&[&b"MGET"[..]], KEYS].concat())];
            script.bursts.push(Burst { connection, commands });
        }
        script
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.within(0..choices.len() as u64) as usize]
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.random.within(0..count) == 0
    }

    fn word(&mut self, form: &str) -> Vec<u8> {
        match form {
            "k" => self.pick(self.keys).into(),
            "v" if self.one_in(3) => self.word("n"),
            "v" => self.pick(TEXTS).into(),
            "n" => self.pick(NUMBERS).into(),
            "f" => self.pick(DECIMALS).into(),
            "p" => (0..self.random.within(0..5))
                .flat_map(|_| self.pick(PATTERN_PIECES))
                .copied()
                .collect(),
            _ if self.one_in(4) => form.to_lowercase().into(),
            _ => form.into(),
        }
    }

    fn words(&mut self, form: &str) -> Vec<Vec<u8>> {
        let words = form.split(' ').filter_map(|form| {
            let is_left_out = form.starts_with('[') && self.one_in(2);
            (!is_left_out).then(|| self.word(form.trim_matches(['[', ']'])))
        });
        words.collect()
    }

    fn command(&mut self, connection: usize) -> Vec<u8> {
        let is_queueing = self.may_be_queueing[connection];
        let form = match self.random.within(0..100) {
            0..20 if is_queueing => "EXEC",
            0..10 => "MULTI",
            10..20 => "WATCH k [k]",
            20..22 => self.pick(&["MULTI", "EXEC", "DISCARD", "WATCH k"]),
            22..28 => self.pick(AS_THEY_ARE),
            28..35 => self.pick(SCANS),
            35..39 if !is_queueing => self.pick(OUTSIDE_TRANSACTIONS),
            39..41 if !self.has_watched => self.pick(&["FLUSHDB [ASYNC] [SYNC]", "FLUSHALL"]),
            _ => self.pick(ON_DATA),
        };
        self.has_scanned |= form.starts_with("SCAN");
        // A flush that is queued runs later, when a key may be watched.
        let flushes_later = is_queueing && form.starts_with("FLUSH");
        self.has_watched |= form.starts_with("WATCH");
        self.may_be_queueing[connection] =
            form == "MULTI" || is_queueing && !matches!(form, "EXEC" | "DISCARD");

        let mut words = self.words(if flushes_later { "DBSIZE" } else { form });
        if ON_DATA.contains(&form) && self.one_in(12) {
            match words.len() > 1 && self.one_in(2) {
                true => drop(words.pop()),
                false => words.push(self.word("v")),
            }
        }
        if self.one_in(8) { inline(&words) } else { encode(&words) }
    }
}

fn inline(words: &[Vec<u8>]) -> Vec<u8> {
    let spelled = words.iter().map(|word| match word.escape_ascii().to_string() {
        plain if !word.is_empty() && word.iter().all(u8::is_ascii_alphanumeric) => plain,
        plain if plain.len() == word.len() => format!("'{plain}'"),
        escaped => format!("\"{escaped}\""),
    });
    (spelled.collect::<Vec<_>>().join("  ") + "\r\n").into()
}
