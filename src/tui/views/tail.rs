//! The Tail view.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct TailView {}

impl View for TailView {
    fn title(&self) -> String {
        "Tail".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        notice(panel(area, buf, scene.theme, self.title()), buf, scene.theme, text::UNKNOWN);
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        Vec::new()
    }

    fn act(&mut self, _: Action, _: &mut Cx) {}
}
