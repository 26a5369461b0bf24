//! The log, newest first, with the whole of the line under the cursor below it.

use log::Level;

use crate::tui::logs::{self, LogLine};
use crate::tui::prelude::*;

#[derive(Default)]
pub struct Logs {
    entries: Vec<LogLine>,
    table: Table<u64>,
}

impl View for Logs {
    fn title(&self) -> String {
        "Log".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        if !cx.frozen || self.entries.is_empty() {
            let was_newest = self.table.selected() == self.entries.first().map(|entry| &entry.number);
            self.entries = logs::entries();
            if let Some(newest) = self.entries.first().filter(|_| was_newest) {
                self.table.select(newest.number);
            }
        }
        false
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        if self.entries.is_empty() {
            return notice(panel(area, buf, theme, "Log"), buf, theme, "Nothing has been logged.");
        }
        let [list, detail] = vertical![*=1, ==(area.height / 3).min(8)].areas(area);
        let columns = [Column::left("Time", 9), Column::left("Level", 5), Column::fill("Message", 1)];
        let inside = panel(list, buf, theme, "Log");
        let cells = |entry: &LogLine| {
            let style = match entry.level {
                Level::Error => theme.bad,
                Level::Warn => theme.warn,
                _ => theme.dim,
            };
            let level = Line::styled(entry.level.as_str().to_lowercase(), style);
            vec![Line::styled(text::clock(entry.at), theme.dim), level, entry.text.clone().into()]
        };
        self.table.draw(inside, buf, theme, &columns, &self.entries, |entry| entry.number, cells);
        if let Some(entry) = self.table.pick(&self.entries, |entry| entry.number) {
            let inside = panel(detail, buf, theme, text::time(entry.at));
            lines(inside, buf, wrap(&Line::raw(&entry.text), inside.width));
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        vec![Action::Copy.hint()]
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if action != Action::Copy {
            self.table.act(action);
        } else if let Some(entry) = self.table.pick(&self.entries, |entry| entry.number) {
            cx.copy(&entry.text);
        }
    }
}
