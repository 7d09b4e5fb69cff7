//! A `console` block: a command after `$ `, and some of what it prints.

use super::page::Block;

pub struct Transcript {
    pub command: &'static str,
    shown: &'static str,
}

impl Transcript {
    pub fn of(block: &Block) -> Self {
        let (command, shown) = block.text.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
        Transcript { command, shown }
    }

    /// Whether what is shown occurs in `output`, in order. `...` stands for anything, and a number
    /// for any number.
    pub fn matches(&self, output: &str) -> bool {
        let output = blurred(output);
        let mut pieces = self.shown.lines().flat_map(|line| line.split("...")).map(blurred);
        let after = |rest, piece: String| Some(str::split_once(rest, &piece)?.1);
        pieces.try_fold(output.as_str(), after).is_some()
    }
}

/// Without digits, and with single spaces.
fn blurred(text: &str) -> String {
    let mut letters: Vec<_> =
        text.trim().chars().map(|it| if it.is_ascii_digit() { '0' } else { it }).collect();
    letters.dedup_by(|next, last| next == last && matches!(last, '0' | ' '));
    letters.into_iter().collect()
}

#[test]
fn only_numbers_and_gaps_may_differ() {
    let transcript = Transcript { command: "", shown: "seed 7: G3 ... lost\nreplay it\n" };
    assert!(transcript.matches("seed 123: G3 says a write was lost\n  detail\nreplay it with"));
    assert!(!transcript.matches("seed 7: G3 says a write was kept\nreplay it"));
    assert!(!transcript.matches("replay it\nseed 7: G3 lost"));
}
