//! Draws the end of a trace as a space-time diagram.

use std::time::Duration;

use crate::Trace;
use crate::trace::{Line, party_name, stamp};

const LINES_SHOWN: usize = 120;
const COLUMN_PX: usize = 260;
const ROW_PX: usize = 15;
const MARGIN_PX: usize = 90;

/// Keys and values are a script's own text.
fn escaped(text: &str) -> String {
    let printable = text.replace(char::is_control, " ");
    printable.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn x(party: u8) -> usize {
    MARGIN_PX + usize::from(party) * COLUMN_PX
}

fn text(x: usize, y: usize, class: &str, content: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" class="{class}">{}</text>"#, escaped(content))
}

impl Trace {
    /// The last events before the violation or the end, as an SVG image: a column per party, a row
    /// per event, and time running down.
    pub fn diagram(&self) -> String {
        let all = self.lines.as_deref().unwrap_or_default();
        let end = all.partition_point(|line| self.drawn_until.is_none_or(|end| line.at() <= end));
        let lines = &all[end.saturating_sub(LINES_SHOWN)..end];
        let times: Vec<Duration> = lines.iter().map(Line::at).collect();
        let parties = lines.iter().map(|line| match *line {
            Line::Frame { from, to, .. } => from.max(to),
            Line::Note { party, .. } => party,
        });
        let last_party = parties.max().unwrap_or(0);
        let y = |row: usize| (row + 3) * ROW_PX;
        let (width, height) = (x(last_party) + 2 * COLUMN_PX, y(lines.len() + 1));

        let mut shapes = Vec::new();
        for party in 0..=last_party {
            shapes.push(format!(
                r#"<path d="M{} {}V{height}" class="life"/>"#,
                x(party),
                y(0) - ROW_PX
            ));
            shapes.push(text(x(party) - 20, ROW_PX + 5, "note", &party_name(party)));
        }
        for (row, line) in lines.iter().enumerate() {
            shapes.push(text(4, y(row), "time", &stamp(times[row])));
            match line {
                Line::Note { party, text: note, .. } => {
                    shapes.push(text(x(*party) + 5, y(row), "note", note))
                }
                Line::Frame { from, to, arrives_at, label, .. } => {
                    let (class, end) = match arrives_at {
                        Some(at) => (
                            "sent",
                            (x(*to), y(times.partition_point(|time| time < at)) - ROW_PX / 2),
                        ),
                        None => ("lost", (x(*from).midpoint(x(*to)), y(row) + ROW_PX / 3)),
                    };
                    shapes.push(format!(
                        r#"<path d="M{} {}L{} {}" class="{class}"/>"#,
                        x(*from),
                        y(row),
                        end.0,
                        end.1
                    ));
                    let label = format!("{label} to {}", party_name(*to));
                    shapes.push(text(x(*from) + 5, y(row) - 2, "frame", &label));
                }
            }
        }
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="11">
<style>.life{{stroke:#999}} .sent{{stroke:#8ab4d8;marker-end:url(#tip)}} .lost{{stroke:#d9534f;stroke-dasharray:4 3}} .time{{fill:#888}} .frame{{fill:#357}} .note{{font-weight:bold}}</style>
<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 1L8 4L0 7z" fill="#357"/></marker>
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"##,
            shapes.join("\n")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_text_stays_text() {
        let mut trace = Trace::new(true);
        trace.note(1, Duration::ZERO, || "SET </text><script>&\0".to_owned());
        assert!(trace.diagram().contains(">SET &lt;/text&gt;&lt;script&gt;&amp; </text>"));
    }
}
