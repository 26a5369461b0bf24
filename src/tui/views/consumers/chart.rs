//! One consumer's lag over the last minutes.

use super::words::rate;
use crate::consumers::{Consumer, TREND_SPAN};
use crate::tui::prelude::*;
use crate::tui::views::chart_marks;

pub fn draw(area: Rect, buf: &mut Buffer, scene: &Scene, consumer: &Consumer) {
    let (theme, lag) = (scene.theme, &consumer.lag);
    let inside = panel(area, buf, theme, "Lag");
    let Some(read_at) = lag.read_at.filter(|_| lag.trend.iter().any(Option::is_some)) else {
        return notice(inside, buf, theme, "Its lag is not known.");
    };
    let caption =
        spans![span!(theme.accent.bold(); lag.lag_text()), span!(theme.dim; " behind, consuming {}", rate(lag.rate))];
    // The trend has each step's least lag, which hides the wait between two commits. The chart ends on the true figure.
    corner(area, buf, Line::styled("lowest of each 5 s", theme.dim));
    let mut values = lag.trend.clone();
    values.last_mut().into_iter().for_each(|last| *last = lag.lag.map(|lag| lag as f64));
    let marks = chart_marks(scene, |pipeline| consumer.pipeline.as_deref() == Some(pipeline));
    let chart =
        Chart { values: &values, period: read_at - TREND_SPAN..read_at, scale: ChartScale::Count, caption, marks };
    chart.draw(inside, buf, theme, scene.now);
}
