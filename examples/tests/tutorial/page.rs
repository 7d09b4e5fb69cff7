//! Reads `docs/tutorial.md` as a list of things to do. The build script shares this file.

const PAGE: &str = include_str!("../../../docs/tutorial.md");

/// One fenced block.
pub struct Block {
    /// What follows the opening fence.
    pub kind: &'static str,
    pub text: &'static str,
}

pub fn blocks() -> impl Iterator<Item = Block> {
    PAGE.split("```").skip(1).step_by(2).map(|block| {
        let (kind, text) = block.split_once('\n').unwrap();
        Block { kind, text }
    })
}

impl Block {
    /// Does to the reader's `main.rs` what the block says, if anything.
    pub fn edit(&self, source: &mut String) {
        match self.kind {
            "rust" if source.is_empty() => source.push_str(self.text),
            "rust" => source.extend(["\n", self.text]),
            "diff" => {
                let (old, new) = (self.side_without('+'), self.side_without('-'));
                assert_eq!(source.matches(&old).count(), 1, "the diff does not fit:\n{old}");
                *source = source.replace(&old, &new);
            }
            _ => {}
        }
    }

    fn side_without(&self, sign: char) -> String {
        let lines = self.text.split_inclusive('\n').filter(|line| !line.starts_with(sign));
        lines.map(|line| &line[1..]).collect()
    }
}

/// The reader's `main.rs` after these blocks.
pub fn source_after(blocks: impl Iterator<Item = Block>) -> String {
    let mut source = String::new();
    blocks.for_each(|block| block.edit(&mut source));
    source
}
