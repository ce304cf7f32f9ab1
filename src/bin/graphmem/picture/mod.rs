//! `graphmem plan --svg`: physical memory against time.

mod scale;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter, Write};
use std::ops::Range;

use graphmem::trace::Event;

use crate::Outcome;
use crate::explain::PeakReport;
use crate::planned::Planned;
use crate::recording::Lifetime;
use crate::report::Bytes;
use scale::Scale;

const WIDTH: f64 = 1200.0;
const HEIGHT: f64 = 640.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 84.0;
const BOTTOM: f64 = HEIGHT - 48.0;

/// No buffer is drawn thinner than this, so that each can be seen and pointed at when zoomed in.
const THINNEST: f64 = 0.1;
/// An outline would hide a buffer that is thinner than this.
const OUTLINED: f64 = 3.0;
const SHADES: usize = 4;

/// Classes `a` are for the buffers at the peak, `b` for the others, and `o` adds an outline.
const STYLE: &str = "text{font:13px sans-serif;fill:#222}.h{font:bold 16px sans-serif}\
.a0{fill:#e8833a}.a1{fill:#f2a15e}.a2{fill:#d96b27}.a3{fill:#f7bb85}\
.b0{fill:#5b8fc4}.b1{fill:#85aed6}.b2{fill:#4377ae}.b3{fill:#a9c6e3}\
.o{stroke:#fff;stroke-width:.5}#buffers path:hover{fill:#222}\
.g{stroke:#ddd}.l{fill:none;stroke:#222;pointer-events:none}.p{stroke:#b3261e;stroke-dasharray:5 3;pointer-events:none}";

pub(crate) struct Picture<'a> {
    planned: &'a Planned,
    peak: PeakReport,
    peak_rows: HashSet<usize>,
    x: Scale,
    y: Scale,
}

impl<'a> Picture<'a> {
    pub(crate) fn new(planned: &'a Planned) -> Outcome<Self> {
        let (rows, peak) = (&planned.recording.buffers, PeakReport::new(planned)?);
        let first = rows.iter().map(|row| row.lower).min().unwrap_or(0);
        let last = rows.iter().map(|row| row.upper).max().unwrap_or(0);
        Ok(Self {
            planned,
            peak_rows: peak.rows().collect(),
            peak,
            x: Scale::new(first..last, LEFT..RIGHT),
            y: Scale::new(0..planned.layout.footprint_bytes(), BOTTOM..TOP),
        })
    }

    fn heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Planned { name, recording, layout, .. } = self.planned;
        let name = name.rsplit('/').next().unwrap_or(name);
        let (count, footprint) = (recording.buffers.len(), Bytes(layout.footprint_bytes()));
        let title = format!("{name}: {count} buffers in {footprint} of physical memory");
        writeln!(f, r#"<text class="h" x="{LEFT}" y="26">{}</text>"#, XmlText(&title))?;
        let keys =
            [("a0", 12, "live at the peak"), ("b0", 12, "other buffers"), ("l", 0, "live bytes")];
        for ((class, height, meaning), x) in
            keys.into_iter().zip([LEFT, LEFT + 140.0, LEFT + 265.0])
        {
            writeln!(
                f,
                r#"<path class="{class}" d="M{x} {}h12v{height}h-12z"/>"#,
                45 - height / 2
            )?;
            writeln!(f, r#"<text x="{}" y="50">{meaning}</text>"#, x + 18.0)?;
        }
        Ok(())
    }

    fn axes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for bytes in self.y.ticks(2) {
            let (y, label) = (self.y.at(bytes), Bytes(bytes).to_string().replace(".0", ""));
            writeln!(f, r#"<path class="g" d="M{LEFT} {y:.1}H{RIGHT}"/>"#)?;
            let (x, y) = (LEFT - 8.0, y + 4.0);
            writeln!(f, r#"<text x="{x}" y="{y:.1}" text-anchor="end">{label}</text>"#)?;
        }
        for step in self.x.ticks(10) {
            let (x, y) = (self.x.at(step), BOTTOM + 19.0);
            writeln!(f, r#"<path class="l" d="M{x:.1} {BOTTOM}v5"/>"#)?;
            writeln!(f, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{step}</text>"#)?;
        }
        let (x, y) = ((LEFT + RIGHT) / 2.0, HEIGHT - 9.0);
        writeln!(f, r#"<text x="{x}" y="{y}" text-anchor="middle">step</text>"#)
    }

    /// One path for each buffer, with a box for each run of memory under it.
    fn buffer(&self, f: &mut Formatter<'_>, index: usize) -> fmt::Result {
        let Lifetime { id, lower, upper, size, label, .. } = &self.planned.recording.buffers[index];
        let (x, width) = (self.x.at(*lower), self.x.length(upper - lower).max(THINNEST));
        let hue = if self.peak_rows.contains(&index) { 'a' } else { 'b' };
        let outline = if width.min(self.y.length(*size)) >= OUTLINED { " o" } else { "" };
        write!(f, r#"<path class="{hue}{}{outline}" d=""#, index % SHADES)?;
        for run in joined(self.planned.layout.offsets(self.planned.buffers[index]).collect()) {
            let (y, height) =
                (self.y.at(run.start), self.y.length(run.end - run.start).max(THINNEST));
            write!(f, "M{x:.2} {y:.2}h{width:.2}v-{height:.2}H{x:.2}z")?;
        }
        write!(f, r#""><title>{}: {}, steps {lower}..{upper}"#, XmlText(id), Bytes(*size))?;
        if let Some(label) = label {
            write!(f, ", from {}", XmlText(label))?;
        }
        writeln!(f, "</title></path>")
    }

    /// The most bytes live within each column of pixels, as a line.
    fn live_bytes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (rows, mut live) = (&self.planned.recording.buffers, 0);
        // For each column with events: the most that is live in it, and what is left at its end.
        let mut columns: Vec<(u32, u64, u64)> = Vec::new();
        for event in self.planned.recording.events() {
            let step = match event {
                Event::Alloc(row) => {
                    live += rows[row].size;
                    rows[row].lower
                }
                Event::Free(row) => {
                    live -= rows[row].size;
                    rows[row].upper
                }
            };
            let column = self.x.at(step).round() as u32;
            match columns.last_mut().filter(|last| last.0 == column) {
                Some(last) => *last = (column, last.1.max(live), live),
                None => columns.push((column, live, live)),
            }
        }
        write!(f, r#"<path class="l" d="M{LEFT} {BOTTOM}"#)?;
        for (index, &(column, most, left)) in columns.iter().enumerate() {
            write!(f, "H{column}V{:.1}", self.y.at(most))?;
            if columns.get(index + 1).is_none_or(|next| next.0 > column + 1) {
                write!(f, "V{:.1}", self.y.at(left))?;
            }
        }
        writeln!(f, r#""/>"#)
    }

    fn peak(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (step, bytes) = (self.peak.step, Bytes(self.planned.peak_bytes));
        let (x, y) = (self.x.at(step), TOP - 8.0);
        let (anchor, gap) = if x < WIDTH / 2.0 { ("start", 6) } else { ("end", -6) };
        writeln!(f, r#"<path id="peak" class="p" d="M{x:.1} {}V{BOTTOM}"/>"#, TOP - 20.0)?;
        let place = format!(r#"x="{x:.1}" y="{y}" dx="{gap}" text-anchor="{anchor}""#);
        writeln!(f, "<text {place}>peak: {bytes} {}</text>", self.peak.when())
    }
}

impl Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}">"#)?;
        writeln!(f, r##"<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>"##)?;
        self.heading(f)?;
        self.axes(f)?;
        // The smallest are drawn a little too large, so they go last and nothing hides them.
        let rows = &self.planned.recording.buffers;
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|&row| Reverse(rows[row].size));
        writeln!(f, r#"<g id="buffers">"#)?;
        for row in order {
            self.buffer(f, row)?;
        }
        writeln!(f, "</g>")?;
        self.live_bytes(f)?;
        self.peak(f)?;
        writeln!(f, "</svg>")
    }
}

/// The ranges in order, with those that touch joined.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut runs: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match runs.last_mut() {
            Some(run) if run.end == range.start => run.end = range.end,
            _ => runs.push(range),
        }
    }
    runs
}

/// Any text, as XML that shows it.
struct XmlText<'a>(&'a str);

impl Display for XmlText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '\n' | '\t' => write!(f, "&#{};", u32::from(c)),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(c),
        })
    }
}
