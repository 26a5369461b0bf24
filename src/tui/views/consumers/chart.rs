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
    let marks = chart_marks(scene, |pipeline| consumer.pipeline.as_deref() == Some(pipeline));
    let chart =
        Chart { values: &lag.trend, period: read_at - TREND_SPAN..read_at, scale: ChartScale::Count, caption, marks };
    chart.draw(inside, buf, theme, scene.now);
}
