//! Wrapped text that scrolls.

use ratatui::prelude::*;

use super::panel::scrollbar;
use super::table::rows_moved;
use super::{lines, wrap};
use crate::record::text::plural;
use crate::tui::keys::{Action, Keymap};
use crate::tui::theme::Theme;

/// A scroll position. The text is wrapped on every draw, so use a `Table` past a few thousand lines.
#[derive(Debug, Default)]
pub struct Pager {
    offset: usize,
    height: usize,
    below: usize,
}

impl Pager {
    /// Scrolls if `action` is a vertical move, and says whether it was.
    pub fn act(&mut self, action: Action) -> bool {
        let Some(rows) = rows_moved(action, self.height) else { return false };
        self.offset = self.offset.saturating_add_signed(rows);
        true
    }

    /// Such as "↓ 3 lines more (j)", or nothing if the last draw reached the end of the text.
    pub fn more_below(&self, keys: &Keymap) -> String {
        match self.below {
            0 => String::new(),
            rows => format!("↓ {} more ({})", plural(rows as u64, "line"), keys.name(Action::Down)),
        }
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme, text: &[Line]) {
        let rows: Vec<_> = text.iter().flat_map(|line| wrap(line, area.width)).collect();
        self.height = usize::from(area.height);
        let last = rows.len().saturating_sub(self.height);
        self.offset = self.offset.min(last);
        self.below = last - self.offset;
        scrollbar(area, buf, theme, self.offset, rows.len());
        lines(area, buf, rows.into_iter().skip(self.offset));
    }
}
