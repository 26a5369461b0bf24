//! The Replays view.

use crate::tui::prelude::*;

#[derive(Default)]
pub struct ReplaysView {}

impl View for ReplaysView {
    fn title(&self) -> String {
        "Replays".into()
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

/// Opens the dialog for `action`, which is a replay, a dismissal or its undoing.
pub fn act_on(action: Action, selection: crate::watch::parks::Selection, cx: &mut Cx) {
    cx.error(format!("Cannot {} {} from here", action.row().label, clean(&selection.describe())));
}
