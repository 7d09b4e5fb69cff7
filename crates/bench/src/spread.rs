//! A figure, with how it varied.

use serde::Serialize;

/// One figure from each of several runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spread {
    /// The figure to quote.
    pub median: f64,
    /// The lowest.
    pub min: f64,
    /// The highest.
    pub max: f64,
    /// Each run's, in order.
    pub runs: Vec<f64>,
}

impl Spread {
    /// `None` if there are no runs.
    pub(crate) fn of(runs: impl IntoIterator<Item = f64>) -> Option<Self> {
        let runs: Vec<_> = runs.into_iter().collect();
        let mut sorted = runs.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Some(Self { median, min: sorted[0], max: sorted[last], runs })
    }

    /// Half of the range, as a percentage of the median.
    pub(crate) fn percent(&self) -> Option<f64> {
        (self.runs.len() > 1 && self.median > 0.0)
            .then(|| 50.0 * (self.max - self.min) / self.median)
    }
}
