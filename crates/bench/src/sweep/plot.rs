//! A line chart as SVG. Colours and markers both tell lines apart, so it survives printing in grey.

use anyhow::Result;

use plotters::{coord::Shift, prelude::*};

use super::axis::Axis;
use crate::Spread;

const PLOT_WIDTH: u32 = 640;
const LEAST_HEIGHT: u32 = 400;
const FONT: (&str, u32) = ("sans-serif", 18);
const LEGEND_STEP: i32 = 24;
/// No font is loaded, so the legend's width rests on this estimate.
const LETTER_WIDTH: u32 = 8;
/// Okabe and Ito's palette, which colour-blind readers can tell apart, without its yellow.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const MARKERS: [&[(i32, i32)]; 4] = [
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -6), (5, 4), (-5, 4)],
    &[(0, -6), (5, 0), (0, 6), (-5, 0)],
    &[(0, 6), (5, -4), (-5, -4)],
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub(super) struct Chart {
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) series: Vec<Series>,
    pub(super) has_markers: bool,
}

pub(super) struct Series {
    pub(super) label: String,
    pub(super) points: Vec<Point>,
}

pub(super) struct Point {
    x: f64,
    y: f64,
    /// The ends of its error bar.
    range: [f64; 2],
}

impl Point {
    pub(super) fn at(x: f64, y: f64) -> Self {
        Self { x, y, range: [y, y] }
    }

    pub(super) fn with_range(x: f64, y: &Spread, scale: f64) -> Self {
        Self { x, y: y.median * scale, range: [y.min * scale, y.max * scale] }
    }
}

impl Chart {
    /// A line's style follows from its label's place among `labels`.
    pub(super) fn to_svg(&self, labels: &[String]) -> Result<String> {
        let longest = self.series.iter().map(|series| series.label.len() as u32).max().unwrap_or(0);
        let height = LEAST_HEIGHT.max(LEGEND_STEP as u32 * (self.series.len() as u32 + 1));
        let mut svg = String::new();
        let size = (PLOT_WIDTH + 50 + LETTER_WIDTH * longest, height);
        self.draw(SVGBackend::with_string(&mut svg, size).into_drawing_area(), labels)?;
        Ok(svg)
    }

    fn draw(&self, page: Area<'_>, labels: &[String]) -> Result<()> {
        page.fill(&WHITE)?;
        let (plot, legend) = page.split_horizontally(PLOT_WIDTH);
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = self.x.fitted_to(points().map(|point| point.x));
        let y = self.y.fitted_to(points().flat_map(|point| point.range));
        let mut chart = ChartBuilder::on(&plot)
            .margin(16)
            .x_label_area_size(48)
            .y_label_area_size(72)
            .build_cartesian_2d(x, y)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.x.title).y_desc(self.y.title).label_style(FONT).axis_desc_style(FONT);
        mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.12)).draw()?;

        for (line, Series { label, points }) in (1..).zip(&self.series) {
            let style = labels.iter().position(|known| known == label).unwrap_or(0);
            let colour = COLOURS[style % COLOURS.len()];
            let marker = || Polygon::new(MARKERS[style % MARKERS.len()], colour.filled());
            let path = points.iter().map(|point| (point.x, point.y));
            chart.draw_series(LineSeries::new(path.clone(), colour.stroke_width(2)))?;
            let sample = EmptyElement::at((18, line * LEGEND_STEP))
                + PathElement::new([(-14, 0), (14, 0)], colour.stroke_width(2))
                + Text::new(label.clone(), (22, -7), FONT);
            legend.draw(&sample)?;
            if self.has_markers {
                let bar =
                    |point: &Point| PathElement::new(point.range.map(|y| (point.x, y)), colour);
                chart.draw_series(points.iter().map(bar))?;
                chart.draw_series(path.map(|at| EmptyElement::at(at) + marker()))?;
                legend.draw(&(EmptyElement::at((18, line * LEGEND_STEP)) + marker()))?;
            }
        }
        Ok(page.present()?)
    }
}
