//! The progress bar. indicatif draws it on stderr, and only if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often the bar moves.
pub(crate) const TICK: Duration = Duration::from_millis(100);

/// A bar for one phase of `steps` steps, which clears itself when it is dropped.
pub(crate) fn bar(phase: &str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:<12} {bar:32} {percent:>3}%  {msg}")
        .expect("the template is constant and valid");
    ProgressBar::new(steps)
        .with_style(style)
        .with_prefix(phase.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
