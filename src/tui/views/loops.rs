//! The Loops view.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct LoopsView {}

impl View for LoopsView {
    fn title(&self) -> String {
        "Loops".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        notice(panel(area, buf, scene.theme, self.title()), buf, scene.theme, text::UNKNOWN);
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        Vec::new()
    }

    fn act(&mut self, _: Action, _: &mut Cx) {}
}

/// The inside of its panel on the Overview.
pub fn overview(area: Rect, buf: &mut Buffer, scene: &Scene) {
    notice(area, buf, scene.theme, text::UNKNOWN);
}
