//! Header against body over time: the consumer's counter beside the topic.

use crate::rollout::Rollout;
use crate::rollout::share::Window;
use crate::tui::prelude::*;

const TWO_COLUMNS: u16 = 70;
/// Room for `15m  97.4% `.
const LABEL: u16 = 11;
/// The rows that three sparklines, the restarts and the rates take.
const FIGURES: u16 = 5;

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, rollout: &Rollout, window: usize) {
    let widths = match rollout.metrics {
        _ if area.width >= TWO_COLUMNS => horizontal![*=1, *=1],
        Some(_) => horizontal![*=1, ==0],
        None => horizontal![==0, *=1],
    };
    let ([left, right], theme) = (widths.areas(area), scene.theme);
    let inside = panel(left, buf, theme, "Counter");
    corner(left, buf, super::summary::pods(scene, rollout));
    match rollout.scraped() {
        Some(fleet) => draw_source(inside, buf, theme, &fleet.windows, &fleet.restarts, window),
        None => notice(inside, buf, theme, &rollout.why_no_metrics()),
    }
    let inside = panel(right, buf, theme, "Topic");
    corner(right, buf, super::summary::coverage(scene, rollout));
    match rollout.wire() {
        Some(wire) => draw_source(inside, buf, theme, &wire.windows, &[], window),
        None => notice(inside, buf, theme, "The topic is not being read."),
    }
}

fn draw_source(area: Rect, buf: &mut Buffer, theme: &Theme, windows: &[Window; 3], restarts: &[Millis], chosen: usize) {
    let (window, width) = (&windows[chosen], area.width.saturating_sub(LABEL));
    let tall = if area.height >= FIGURES + 4 { area.height - FIGURES } else { 0 };
    let [plot, figures] = vertical![==tall, *=1].areas(area);
    let row = |(index, window): (usize, &Window)| {
        let (pointer, style) = if index == chosen { ("▸", theme.key) } else { (" ", theme.dim) };
        let share = or_unknown(window.share, text::share);
        let series = spark(&window.shares(), width, Some(1.0));
        let label = span!(style; "{pointer}{:<3}", format!("{}m", window.minutes));
        spans![label, span!("{share:>6} "), span!(theme.accent; series)]
    };
    let mut rows: Vec<_> = windows.iter().enumerate().map(row).collect();
    rows.insert(if tall > 0 { 0 } else { chosen + 1 }, restart_marks(theme, restarts, window, width));
    if restarts.is_empty() && tall == 0 {
        rows[chosen + 1..].rotate_left(1);
    }
    rows.push(rates(theme, window));
    lines(figures, buf, rows);
    if tall > 0 {
        let [axis, plot] = horizontal![==LABEL, *=1].areas(plot);
        chart(plot, buf, &window.shares(), Some(1.0), theme.accent);
        let label = |row| match row {
            0 => "100% ┤".into(),
            _ if row == tall - 1 => "0% ┤".into(),
            _ if row == tall / 2 => format!("last {}m │", window.minutes),
            _ => "│".into(),
        };
        lines(axis, buf, (0..tall).map(|row| Line::styled(label(row), theme.dim).right_aligned()));
    }
}

/// A mark under each column of the window in which a pod started.
fn restart_marks(theme: &Theme, restarts: &[Millis], window: &Window, width: u16) -> Line<'static> {
    let mut marks = vec![' '; usize::from(width)];
    for at in restarts.iter().filter(|&&at| at >= window.start()) {
        let column = (at - window.start()) * Millis::from(width) / (window.end - window.start());
        if let Some(mark) = marks.get_mut((column as usize).min(usize::from(width).saturating_sub(1))) {
            *mark = '▴';
        }
    }
    let label = if marks.contains(&'▴') { "restarts" } else { "" };
    spans![span!(theme.dim; "{label:>10} "), span!(theme.info; String::from_iter(marks))]
}

fn rates(theme: &Theme, window: &Window) -> Line<'static> {
    let rate = |count| window.describe_rate(count);
    let body = if window.split.body > 0.0 { theme.warn } else { theme.text };
    let (header, body) = (span!(rate(window.split.header)), span!(body; rate(window.split.body)));
    spans![span!(theme.dim; "header "), header, span!(theme.dim; "  body "), body]
}
