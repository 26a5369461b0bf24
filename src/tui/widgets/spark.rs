//! Bars and sparklines, which take one row. An unknown value is a gap, never a zero.

use crate::tui::prelude::*;

/// A full block is left out, since it would run into the sparkline of the row above.
const LEVELS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
pub(super) const GAP: char = '·';

/// A bar of `width` cells. It is full only at 1, and empty only at 0.
pub fn bar(share: f64, width: u16, style: Style, theme: &Theme) -> [Span<'static>; 2] {
    let width = usize::from(width);
    let halves = steps(share, width * 2);
    let filled = "━".repeat(halves / 2) + if halves % 2 == 1 { "╸" } else { "" };
    [Span::styled(filled, style), Span::styled("─".repeat(width - halves.div_ceil(2)), theme.border)]
}

/// One row of `width` cells for `values`, oldest first. The scale runs from 0 to `max`, or else to the greatest.
pub fn spark(values: &[Option<f64>], width: u16, max: Option<f64>) -> String {
    let columns = resample(values, width);
    let max = max.unwrap_or_else(|| greatest(&columns));
    columns.iter().map(|value| value.map_or(GAP, |value| LEVELS[steps(value / max, LEVELS.len() - 1)])).collect()
}

/// A glyph that turns while something is under way.
pub fn spinner(now: Millis) -> &'static str {
    ["◐", "◓", "◑", "◒"][(now / 250).rem_euclid(4) as usize]
}

/// How many of `all` steps a share fills, keeping the first and the last for exactly nothing and everything.
pub(super) fn steps(share: f64, all: usize) -> usize {
    match share {
        _ if share >= 1.0 => all,
        _ if share > 0.0 && all > 1 => ((share * all as f64).round() as usize).clamp(1, all - 1),
        _ => 0,
    }
}

pub(super) fn greatest(values: &[Option<f64>]) -> f64 {
    values.iter().flatten().copied().fold(0.0, f64::max)
}

/// Stretches or averages `values` to `width` columns, so that a chart always spans its whole window.
pub(super) fn resample(values: &[Option<f64>], width: u16) -> Vec<Option<f64>> {
    let (len, width) = (values.len(), usize::from(width));
    let column = |at: usize| {
        let start = at * len / width;
        let known = values.get(start..((at + 1) * len / width).max(start + 1))?.iter().flatten();
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        (count > 0.0).then(|| sum / count)
    };
    (0..width).map(column).collect()
}
