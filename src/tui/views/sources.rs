//! Everything that parkwatch reads from, with the whole error of the one under the cursor.

use crate::runtime::{SourceHealth, SourceId, SourceState};
use crate::tui::prelude::*;

#[derive(Default)]
pub struct SourcesView {
    table: Table<SourceId>,
}

fn key(source: &SourceHealth) -> SourceId {
    source.id.clone()
}

fn cells<'a>(source: &'a SourceHealth, scene: &Scene) -> Vec<Line<'a>> {
    let theme = scene.theme;
    let state = match source.state {
        SourceState::Ok => Line::styled("✓ ok", theme.good),
        SourceState::Connecting => Line::styled("… connecting", theme.warn),
        SourceState::Down => Line::styled("✗ down", theme.bad),
    };
    vec![
        state,
        Line::styled(format!("{:?}", source.id.kind).to_lowercase(), theme.dim),
        Line::raw(clean(&source.label)),
        Line::raw(or_unknown(source.last_ok, |at| format!("{} ago", text::age(scene.now - at)))),
        Line::raw(source.error.as_deref().unwrap_or_default()),
    ]
}

impl View for SourcesView {
    fn title(&self) -> String {
        "Sources".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let (theme, area) = (scene.theme, super::replays::banner(area, buf, scene));
        let mut sources = scene.snapshot.sources.clone();
        sources.sort_by_key(|source| source.state != SourceState::Down);
        let has_errors = sources.iter().any(|source| source.error.is_some());
        let [list, detail] = vertical![*=1, ==if has_errors { (area.height / 2).min(8) } else { 0 }].areas(area);
        let columns = [
            Column::left("State", 12),
            Column::left("Kind", 7).when_wider(60),
            Column::fill("Source", 1),
            Column::right("Answered", 10),
            Column::fill("Error", 2).when_wider(120),
        ];
        let inside = panel(list, buf, theme, "Sources");
        self.table.draw(inside, buf, theme, &columns, &sources, key, |source| cells(source, scene));
        if let Some(source) = self.table.pick(&sources, key) {
            let inside = panel(detail, buf, theme, clean(&source.label));
            lines(inside, buf, wrap(&Line::raw(source.error.as_deref().unwrap_or("No error.")), inside.width));
        }
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let has_error = self.table.pick(&scene.snapshot.sources, key).is_some_and(|source| source.error.is_some());
        has_error.then(|| Action::Copy.labelled("copy error")).into_iter().collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if action != Action::Copy {
            self.table.act(action);
        } else if let Some(error) = self.table.pick(&cx.snapshot.sources, key).and_then(|source| source.error.clone()) {
            cx.copy(error);
        }
    }
}
