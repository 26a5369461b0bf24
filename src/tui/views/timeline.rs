//! The Timeline view: what happened, in order.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct TimelineView {}

impl View for TimelineView {
    fn title(&self) -> String {
        "Timeline".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        panel(area, buf, scene.theme, "Timeline");
    }
}
