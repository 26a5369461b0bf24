//! Bordered panels, and what is drawn on their borders.

use ratatui::widgets::{Block, BorderType, Padding};

use crate::tui::prelude::*;

/// Draws a titled border, and returns the area inside it.
pub fn panel<'a>(area: Rect, buf: &mut Buffer, theme: &Theme, title: impl Into<Line<'a>>) -> Rect {
    frame(area, buf, theme.border, title.into().patch_style(theme.title))
}

/// A panel that can have the focus.
pub fn pane(area: Rect, buf: &mut Buffer, theme: &Theme, title: &str, is_focused: bool) -> Rect {
    match is_focused {
        true => frame(area, buf, theme.accent, Line::styled(format!("▸ {title}"), theme.key)),
        false => panel(area, buf, theme, title),
    }
}

/// A panel whose border has a style of its own.
pub fn frame(area: Rect, buf: &mut Buffer, border: Style, title: Line) -> Rect {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border).padding(Padding::horizontal(1));
    let inner = block.inner(area);
    block.render(area, buf);
    on_border(area, buf, title.left_aligned());
    inner
}

/// Writes a note at the right of a panel's top border, if the title leaves room for it.
pub fn corner<'a>(area: Rect, buf: &mut Buffer, note: impl Into<Line<'a>>) {
    let note = note.into();
    let free = (area.x..area.right().saturating_sub(2)).rev().map_while(|x| buf.cell((x, area.y)));
    if free.take_while(|cell| cell.symbol() == "─").count() > note.width() + 2 {
        on_border(area, buf, note.right_aligned());
    }
}

fn on_border(area: Rect, buf: &mut Buffer, text: Line) {
    let text = fit(text, area.width.saturating_sub(6));
    if text.width() == 0 || area.height == 0 {
        return;
    }
    let width = text.width() as u16 + 2;
    let x = if text.alignment == Some(Alignment::Right) { area.right() - width - 2 } else { area.x + 1 };
    ratatui::widgets::Clear.render(Rect::new(x, area.y, width, 1), buf);
    buf.set_line(x + 1, area.y, &text, width - 2);
}
