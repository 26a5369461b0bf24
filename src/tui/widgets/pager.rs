//! Wrapped text that scrolls.

use ratatui::prelude::*;

use super::panel::scrollbar;
use super::table::rows_moved;
use super::{lines, wrap};
use crate::tui::keys::Action;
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

    /// How many rows lay below the window at the last draw.
    pub fn below(&self) -> usize {
        self.below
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
