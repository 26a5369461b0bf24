//! Bars, sparklines and charts. An unknown value is a gap, never a zero.

use crate::tui::prelude::*;

/// A full block is left out, since it would run into the sparkline of the row above.
const LEVELS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
const GAP: char = '·';
/// The bits of a braille glyph's left and right dots, from the bottom up.
const DOTS: [[u32; 4]; 2] = [[0x40, 0x04, 0x02, 0x01], [0x80, 0x20, 0x10, 0x08]];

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

/// A [`spark`] as tall as `area`, in braille dots. Returns the value that its top stands for.
pub fn chart(area: Rect, buf: &mut Buffer, values: &[Option<f64>], max: Option<f64>, style: Style) -> f64 {
    let columns = resample(values, area.width.saturating_mul(2));
    let max = max.unwrap_or_else(|| greatest(&columns));
    let all = (usize::from(area.height) * 4).saturating_sub(1);
    for (x, pair) in (area.x..).zip(columns.chunks(2)) {
        for (y, below) in (area.y..area.bottom()).rev().zip((0..).step_by(4)) {
            let dots = |value: &Option<f64>| value.map_or(0, |value| 1 + steps(value / max, all)).saturating_sub(below);
            let bits: u32 = pair.iter().zip(DOTS).flat_map(|(value, side)| side.into_iter().take(dots(value))).sum();
            match (buf.cell_mut((x, y)), char::from_u32(0x2800 + bits)) {
                (Some(cell), Some(glyph)) if bits > 0 => _ = cell.set_char(glyph).set_style(style),
                (Some(cell), _) if below == 0 => _ = cell.set_char(GAP).set_style(style),
                _ => {}
            }
        }
    }
    max
}

/// A glyph that turns while something is under way.
pub fn spinner(now: Millis) -> &'static str {
    ["◐", "◓", "◑", "◒"][(now / 250).rem_euclid(4) as usize]
}

/// How many of `all` steps a share fills, keeping the first and the last for exactly nothing and everything.
fn steps(share: f64, all: usize) -> usize {
    match share {
        _ if share >= 1.0 => all,
        _ if share > 0.0 && all > 1 => ((share * all as f64).round() as usize).clamp(1, all - 1),
        _ => 0,
    }
}

fn greatest(values: &[Option<f64>]) -> f64 {
    values.iter().flatten().copied().fold(0.0, f64::max)
}

/// Stretches or averages `values` to `width` columns, so that a chart always spans its whole window.
fn resample(values: &[Option<f64>], width: u16) -> Vec<Option<f64>> {
    let (len, width) = (values.len(), usize::from(width));
    let column = |at: usize| {
        let start = at * len / width;
        let known = values.get(start..((at + 1) * len / width).max(start + 1))?.iter().flatten();
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        (count > 0.0).then(|| sum / count)
    };
    (0..width).map(column).collect()
}
