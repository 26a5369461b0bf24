//! Alerts, on the line that every view shows.

use crate::tui::prelude::*;

/// The second row of the screen.
pub fn line(area: Rect, buf: &mut Buffer, scene: &Scene) {
    lines(area, buf, [Line::styled(text::UNKNOWN, scene.theme.dim)]);
}
