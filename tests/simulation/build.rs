//! Makes variants of the built-in protocols from their real sources, each by one replacement.

use std::path::Path;
use std::{env, fs};

const TAKES_REQUEST: &str = "cx.append(Entry { rank: self.term, batch });";
const ANSWERS: &str = "cx.registers().answer(request);";
const PASSES_ON: &str = "Some(successor) => self.pass_on(successor, synced, cx),";
const NEXT_ROUND: &str = "self.round += 1;";

/// A module's name, the text to replace, and what takes its place.
type Variant = (&'static str, &'static str, &'static str);

const RAFT: &[Variant] = &[
    ("commits_without_quorum", "cx.reached_by_quorum(synced)", "synced.max().unwrap_or(0)"),
    ("votes_twice", "*self.voted_for.get_or_insert(to) != to", "false"),
    ("commits_old_terms", "cx.rank(index) == Some(self.term)", "true"),
    ("reads_before_first_entry", "hold(self.term, first)", "hold(self.term, 0)"),
    ("commits_past_end", TAKES_REQUEST, "cx.commit(cx.last_index() + 1);"),
    ("panics", TAKES_REQUEST, "panic!(\"a planted panic\");"),
    ("decides_twice", TAKES_REQUEST, "cx.decide(0, batch);"),
    ("mixes_storage", TAKES_REQUEST, "cx.record(9, &batch);"),
    (
        "draws_own_randomness",
        "attempt: 0 }",
        "attempt: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) / 2 }",
    ),
];

const ABD: &[Variant] = &[
    ("never_writes_back", "query.disputed(cx)", "Vec::new()"),
    ("ignores_counters", "run(request, query.highest)", "run(request, 0)"),
    // Not a bug in the schedule that it is used for: a write there gets its version with no quorum asked.
    (
        "runs_unasked",
        "it.answered.len() >= quorum",
        "it.answered.len() >= quorum || matches!(it.phase, Phase::Query(_))",
    ),
    // Not a bug: it only has the framework watch the ways between members more closely.
    (
        "needs_all",
        "const REGISTERS: bool = true;",
        "const REGISTERS: bool = true; const NEEDS_ALL: bool = true;",
    ),
    ("answers_twice", ANSWERS, "(0..2).for_each(|_| cx.registers().answer(request));"),
];

const CHAIN: &[Variant] = &[
    (
        "acknowledges_at_the_head",
        PASSES_ON,
        "Some(successor) => {
            cx.commit(if self.synced_before == Index::MAX { synced } else { 0 });
            self.pass_on(successor, synced, cx)
        }",
    ),
    // Not a bug: it shows that every member can hold the lease at once.
    ("reads_anywhere", "let synced_before =", "cx.lease().share(0); let synced_before ="),
];

const ALLCONCUR: &[Variant] =
    &[("applies_early", NEXT_ROUND, "self.round += 1; cx.commit(cx.last_index());")];

fn main() {
    let mut modules = String::new();
    for (protocol, variants) in
        [("raft", RAFT), ("abd", ABD), ("chain", CHAIN), ("allconcur", ALLCONCUR)]
    {
        let path = format!("../../protocols/{protocol}/src/lib.rs");
        println!("cargo::rerun-if-changed={path}");
        let source = fs::read_to_string(&path).expect("the source is in the workspace");
        let source = source.replace("#[cfg(test)]\nmod tests;", "");
        for (name, old, new) in variants {
            assert_eq!(source.matches(old).count(), 1, "{path} must contain {old:?} exactly once");
            modules += &format!("pub mod {name} {{\n{}}}\n", source.replace(old, new));
        }
    }
    let out = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&out).join("mutants.rs"), modules).expect("OUT_DIR is writable");
}
