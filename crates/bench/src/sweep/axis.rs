//! A chart's axis, linear or logarithmic, with round ticks and short labels.

use std::ops::Range;

use itertools::{Itertools, iproduct};
use plotters::coord::{
    ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter},
    types::RangedCoordf64,
};

/// The share of an axis that is left free at each end.
const MARGIN: f64 = 0.04;
const MOST_TICKS: usize = 10;

pub(super) struct Axis {
    pub(super) title: &'static str,
    pub(super) is_logarithmic: bool,
}

pub(super) struct Scale {
    is_logarithmic: bool,
    /// Over the values' logarithms, if the axis is logarithmic.
    linear: RangedCoordf64,
}

impl Axis {
    pub(super) fn fitted_to(&self, values: impl Iterator<Item = f64>) -> Scale {
        let (least, most) = values.minmax().into_option().unwrap_or((1.0, 1.0));
        let (least, most) = match self.is_logarithmic {
            // Whole decades, so that a small difference does not fill the chart.
            true => (least.log10().floor(), most.log10().floor() + 1.0),
            false => (least, most.max(least + 1.0)),
        };
        let margin = MARGIN * (most - least);
        Scale {
            is_logarithmic: self.is_logarithmic,
            linear: (least - margin..most + margin).into(),
        }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, pixels: (i32, i32)) -> i32 {
        self.linear.map(&if self.is_logarithmic { value.log10() } else { value }, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        if !self.is_logarithmic {
            return self.linear.key_points(MOST_TICKS);
        }
        let Range { start, end } = self.linear.range();
        let decades = start.ceil() as i32..=end.floor() as i32;
        let steps: &[f64] = if end - start < 4.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let ticks = iproduct!(decades, steps).map(|(decade, step)| step * 10f64.powi(decade));
        ticks.filter(|tick| tick.log10() <= end).collect()
    }

    fn range(&self) -> Range<f64> {
        let range = self.linear.range();
        match self.is_logarithmic {
            true => 10f64.powf(range.start)..10f64.powf(range.end),
            false => range,
        }
    }
}

impl ValueFormatter<f64> for Scale {
    fn format(&value: &f64) -> String {
        let (unit, suffix) = [(1e6, "M"), (1e3, "k")]
            .into_iter()
            .find(|(unit, _)| value >= *unit)
            .unwrap_or((1.0, ""));
        // Rounding hides the ticks' floating-point error, and adding zero a negative zero.
        format!("{}{suffix}", (value / unit * 1e6).round() / 1e6 + 0.0)
    }
}
