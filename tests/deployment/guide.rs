//! The commands in `docs/deployment.md`.

const PAGE: &str = include_str!("../../docs/deployment.md");

/// The blocks that begin with the comment `# On {place}`, which must be `N` in number.
pub fn blocks<const N: usize>(place: &str) -> [&'static str; N] {
    let heading = format!("sh\n# On {place}\n");
    let found: Vec<_> = PAGE.split("```").filter_map(|it| it.strip_prefix(&heading)).collect();
    found.try_into().expect("the test should follow every block for this place")
}
