//! Makes each broken Raft from the real source, by one replacement.

use std::path::Path;
use std::{env, fs};

const SOURCE: &str = "../../protocols/raft/src/lib.rs";
const TAKES_REQUEST: &str = "cx.append(Entry { rank: self.term, batch });";

/// A module's name, the text to replace, and what takes its place.
const MUTANTS: &[(&str, &str, &str)] = &[
    ("commits_without_quorum", ".count() >= cx.quorum()", ".count() >= 1"),
    ("votes_twice", "*self.voted_for.get_or_insert(to) != to", "false"),
    ("commits_old_terms", "&& cx.rank(index) == Some(self.term)", ""),
    ("reads_before_first_entry", "hold(self.term, first)", "hold(self.term, 0)"),
    ("commits_past_end", TAKES_REQUEST, "cx.commit(cx.last_index() + 1);"),
    ("panics", TAKES_REQUEST, "panic!(\"a planted panic\");"),
    (
        "draws_own_randomness",
        "attempt: 0 }",
        "attempt: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) / 2 }",
    ),
];

fn replace_once(text: &str, old: &str, new: &str) -> String {
    assert_eq!(text.matches(old).count(), 1, "{SOURCE} must contain {old:?} exactly once");
    text.replace(old, new)
}

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let raft = fs::read_to_string(SOURCE).expect("Raft's source is in the workspace");
    let raft = replace_once(&raft, "#[cfg(test)]\nmod tests;", "");
    let modules: String = MUTANTS
        .iter()
        .map(|(name, old, new)| format!("pub mod {name} {{\n{}}}\n", replace_once(&raft, old, new)))
        .collect();
    let out = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&out).join("mutants.rs"), modules).expect("OUT_DIR is writable");
}
