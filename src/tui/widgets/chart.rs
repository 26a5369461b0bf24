//! A chart over time, with its scale, its time axis and marks for what happened. An unknown value is a gap, never a zero.

use std::ops::Range;

use super::spark::{GAP, greatest, resample, steps};
use crate::tui::prelude::*;

/// The bits of a braille glyph's left and right dots, from the bottom up.
const DOTS: [[u32; 4]; 2] = [[0x40, 0x04, 0x02, 0x01], [0x80, 0x20, 0x10, 0x08]];
/// Every other dot. The rest of a share is drawn in these, so that colour is not the only sign.
const CHEQUERED: u32 = 0x95;
/// From this height on, the times have a row of their own under the axis.
const TALL: u16 = 7;

/// Something that happened, shown on the time axis.
#[derive(Clone, Copy, Debug)]
pub struct ChartMark {
    pub at: Millis,
    pub sign: char,
    pub name: &'static str,
    pub style: Style,
}

#[derive(Clone, Copy, Debug)]
pub enum ChartScale {
    /// From 0 to the greatest value.
    Count,
    /// From 0 to 100%. What a known value leaves of the whole is drawn above it, in a second colour.
    Share,
}

pub struct Chart<'a> {
    /// One for each equal step of `period`, oldest first.
    pub values: &'a [Option<f64>],
    pub period: Range<Millis>,
    pub scale: ChartScale,
    /// The current value, in words. It gets the top row, unless it is empty.
    pub caption: Line<'a>,
    pub marks: Vec<ChartMark>,
}

impl Chart<'_> {
    /// A caption, two rows of dots and the axis.
    pub const LEAST_HEIGHT: u16 = 4;

    pub fn draw(self, area: Rect, buf: &mut Buffer, theme: &Theme, now: Millis) {
        let (top, label): (f64, fn(f64) -> String) = match self.scale {
            ChartScale::Count => (greatest(self.values).max(1.0), text::compact),
            ChartScale::Share => (1.0, |share| format!("{:.0}%", share * 100.0)),
        };
        let (has_caption, is_tall) = (self.caption.width() > 0, area.height >= TALL);
        let [caption, body, axis, times] =
            vertical![==u16::from(has_caption), *=1, ==1, ==u16::from(is_tall)].areas(area);
        // The middle of an odd count would be no whole number.
        let has_middle =
            body.height >= 6 && (matches!(self.scale, ChartScale::Share) || top % 2.0 == 0.0 || top > 20.0);
        let gutter = label(top).len().max(if has_middle { label(top / 2.0).len() } else { 0 }) as u16 + 2;
        let right_of_scale = |row: Rect| horizontal![==gutter, *=1].areas::<2>(row)[1];
        let tick = |row: u16| match row {
            0 => format!("{} ┤", label(top)),
            _ if has_middle && row == body.height / 2 => format!("{} ┤", label(top / 2.0)),
            _ => "│".into(),
        };
        let ticks = (0..body.height).map(tick).chain(["0 └".into()]);
        let scale = Rect { width: gutter.min(area.width), ..body.union(axis) };
        lines(scale, buf, ticks.map(|tick| Line::styled(tick, theme.dim).right_aligned()));
        self.draw_dots(right_of_scale(body), buf, theme, top);
        let axis = right_of_scale(axis);
        lines(axis, buf, [Line::styled("─".repeat(axis.width.into()), theme.dim)]);
        self.draw_times(if is_tall { right_of_scale(times) } else { axis }, buf, theme, now);
        self.draw_marks(axis, buf);
        lines(caption, buf, [self.caption]);
    }

    fn draw_dots(&self, area: Rect, buf: &mut Buffer, theme: &Theme, top: f64) {
        let columns = resample(self.values, area.width.saturating_mul(2));
        let all = usize::from(area.height) * 4;
        // Zero has a dot, which tells it from a gap.
        let heights = |value: &Option<f64>| match (value, self.scale) {
            (None, _) => (0, 0),
            (Some(value), ChartScale::Count) => (1 + steps(value / top, all.saturating_sub(1)), 0),
            (Some(value), ChartScale::Share) => (steps(*value, all), all),
        };
        for (x, pair) in (area.x..).zip(columns.chunks(2)) {
            for (y, below) in (area.y..area.bottom()).rev().zip((0..).step_by(4)) {
                let bits = |height: &dyn Fn((usize, usize)) -> usize| -> u32 {
                    let dots = |(value, side): (_, [u32; 4])| {
                        side.into_iter().take(height(heights(value)).saturating_sub(below))
                    };
                    pair.iter().zip(DOTS).flat_map(dots).sum()
                };
                let (own, whole) = (bits(&|(own, _)| own), bits(&|(_, whole)| whole));
                // A cell has one colour. The top one goes to the rest, however little of that there is.
                let rest = whole & !own;
                let (bits, style) = match rest.count_ones() {
                    0 => (own, theme.accent),
                    _ if y == area.y && own != 0 => (rest, theme.warn),
                    dots if dots > own.count_ones() => (own | rest & CHEQUERED, theme.warn),
                    _ => (own | rest & CHEQUERED, theme.accent),
                };
                match (buf.cell_mut((x, y)), char::from_u32(0x2800 + bits)) {
                    (Some(cell), Some(glyph)) if bits > 0 => _ = cell.set_char(glyph).set_style(style),
                    (Some(cell), _) if below == 0 => _ = cell.set_char(GAP).set_style(theme.dim),
                    _ => {}
                }
            }
        }
    }

    fn draw_times(&self, row: Rect, buf: &mut Buffer, theme: &Theme, now: Millis) {
        let Range { start, end } = self.period;
        // A chart that has missed a step or two is still up to date.
        let is_current = now - end <= ((end - start) / self.values.len().max(1) as Millis * 2).max(15_000);
        let ago = |at: Millis| format!("{} ago", text::age(if is_current { end } else { now } - at));
        // Ages are shown in whole minutes, so a short period is cut only where that is exact.
        let (span, unit) = (end - start, if end - start > 60_000 { 60_000 } else { 1000 });
        let fits = |parts: &Millis| parts * 16 <= row.width.into() && (span / parts % unit == 0 || span > 30 * 60_000);
        let parts = [4, 5, 3, 2].into_iter().find(fits).unwrap_or(1);
        for part in 0..=parts {
            let words =
                if part == parts && is_current { "now".into() } else { ago(start + (end - start) * part / parts) };
            let room = row.width.saturating_sub(words.len() as u16);
            let x = row.x + (Millis::from(room) * part / parts) as u16;
            lines(Rect { x, width: row.right() - x, ..row }, buf, [Line::styled(words, theme.dim)]);
        }
    }

    /// The signs go first, so that a name takes only room that nothing else needs.
    fn draw_marks(&self, axis: Rect, buf: &mut Buffer) {
        let Range { start, end } = self.period;
        let shown = self.marks.iter().filter(|mark| mark.at >= start && end > start && !axis.is_empty());
        let column = |at: Millis| (at.min(end) - start) * Millis::from(axis.width) / (end - start);
        // A flat chart has its times on the axis, and a sign steps aside for them.
        let place = |at: Millis| {
            let exact = (axis.x + column(at) as u16).min(axis.right() - 1);
            let free = (axis.x..axis.right()).filter(|x| buf[(*x, axis.y)].symbol() == "─");
            free.min_by_key(|x| x.abs_diff(exact)).unwrap_or(exact)
        };
        let placed = shown.map(|mark| (place(mark.at), mark)).collect_vec();
        for (x, mark) in placed.iter().rev() {
            buf[(*x, axis.y)].set_char(mark.sign).set_style(Style::new().not_dim().patch(mark.style));
        }
        for (x, mark) in &placed {
            let width = mark.name.len() as u16;
            let is_free = |from: &u16| {
                (*from..from + width).all(|x| (axis.x..axis.right()).contains(&x) && buf[(x, axis.y)].symbol() == "─")
            };
            let is_shown = buf[(*x, axis.y)].symbol().starts_with(mark.sign);
            if let Some(from) = [x + 1, x.saturating_sub(width)].into_iter().find(is_free).filter(|_| is_shown) {
                buf.set_string(from, axis.y, mark.name, Style::new().not_dim().patch(mark.style));
            }
        }
    }
}

/// Such as "4 in the last 3 min, peak 22 per 3 min", for counts in equal steps of `period`.
pub fn count_caption(counts: &[Option<f64>], period: &Range<Millis>, theme: &Theme) -> Line<'static> {
    let (size, unit) = match (period.end - period.start) as f64 / counts.len().max(1) as f64 / 1000.0 {
        seconds @ ..100.0 => (seconds.round(), "s"),
        seconds @ ..6000.0 => (seconds / 60.0, "min"),
        seconds => (seconds / 3600.0, "h"),
    };
    let step = format!("{} {unit}", (size * 10.0).round() / 10.0);
    let last = or_unknown(counts.last().copied().flatten(), |last| count(last as u64));
    let words = format!(" in the last {step}, peak {} per {step}", count(greatest(counts) as u64));
    spans![span!(theme.accent.bold(); last), span!(theme.dim; words)]
}
