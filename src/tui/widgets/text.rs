//! Styled text, cut or wrapped to the room that it has, and the panels around it.

use ratatui::widgets::{Block, BorderType, Padding};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::tui::prelude::*;

/// Cuts a line to `width` cells, with an ellipsis if anything was lost.
pub fn fit(mut line: Line<'_>, width: u16) -> Line<'_> {
    if line.width() <= usize::from(width) {
        return line;
    }
    let spans = std::mem::take(&mut line.spans);
    let Some(mut room) = usize::from(width).checked_sub(1) else { return line };
    for span in spans {
        if span.width() <= room {
            room -= span.width();
            line.spans.push(span);
            continue;
        }
        let fits = |glyph: &&str| room.checked_sub(glyph.width()).map(|left| room = left).is_some();
        let kept: String = span.content.graphemes(true).take_while(fits).collect();
        line.spans.push(Span::styled(kept + "…", span.style));
        break;
    }
    line
}

/// Draws lines from the top of `area`, each cut to fit.
pub fn lines<'a, L: Into<Line<'a>>>(area: Rect, buf: &mut Buffer, lines: impl IntoIterator<Item = L>) {
    for (row, line) in area.rows().zip(lines) {
        let mut line = fit(line.into(), row.width);
        // A line's own style would fill the whole row, and tint whatever else is drawn on it.
        let style = std::mem::take(&mut line.style);
        line.spans.iter_mut().for_each(|span| span.style = style.patch(span.style));
        line.render(row, buf);
    }
}

/// Draws `right` at the right of one row, and `left` in the room that remains.
pub fn split_line<'a>(area: Rect, buf: &mut Buffer, left: impl Into<Line<'a>>, right: impl Into<Line<'a>>) {
    let right = right.into().right_aligned();
    let taken = if right.width() == 0 { 0 } else { u16::try_from(right.width() + 2).unwrap_or(u16::MAX) };
    lines(Rect { width: area.width.saturating_sub(taken), ..area }, buf, [left]);
    lines(area, buf, [right]);
}

/// A label in a column of `width` cells, then a value. [`wrap`] continues such a line under the value.
pub fn field<'a>(theme: &Theme, label: &str, width: usize, value: impl Into<Line<'a>>) -> Line<'a> {
    let value = value.into();
    let label = Span::styled(format!("{label:<0$}  ", width.saturating_sub(2)), theme.dim);
    let spans = value.spans.into_iter().map(|span| Span::styled(span.content, value.style.patch(span.style)));
    std::iter::once(label).chain(spans).collect()
}

/// Breaks a line between words. If its first span ends in two spaces, later rows start under the second span.
pub fn wrap(line: &Line, width: u16) -> Vec<Line<'static>> {
    let width = usize::from(width.max(2));
    let label = line.spans.first().filter(|span| span.content.ends_with("  "));
    let indent = label.map(Span::width).filter(|indent| *indent <= width / 2).unwrap_or(0);
    let (mut rows, mut row, mut used) = (Vec::new(), Line::default(), 0);
    for span in &line.spans {
        for word in span.content.split_inclusive(' ') {
            let is_long = word.trim_end().width() > width - indent;
            for piece in if is_long { word.graphemes(true).collect() } else { vec![word] } {
                if used + piece.trim_end().width() > width && piece != " " {
                    rows.push(std::mem::replace(&mut row, Line::raw(" ".repeat(indent))));
                    used = indent;
                }
                let piece = if used + piece.width() > width { piece.trim_end() } else { piece };
                row.push_span(Span::styled(piece.to_owned(), line.style.patch(span.style)));
                used += piece.width();
            }
        }
    }
    rows.push(row);
    rows
}

pub fn wrapped_height(text: &[Line], width: u16) -> u16 {
    text.iter().map(|line| wrap(line, width).len() as u16).fold(0, u16::saturating_add)
}

/// Says, in the middle of an area, why there is nothing else in it.
pub fn notice(area: Rect, buf: &mut Buffer, theme: &Theme, text: &str) {
    let rows: Vec<_> = text.lines().flat_map(|line| wrap(&Line::styled(line, theme.dim), area.width.min(72))).collect();
    let top = area.height.saturating_sub(u16::try_from(rows.len()).unwrap_or(u16::MAX)) / 2;
    lines(Rect { y: area.y + top, height: area.height - top, ..area }, buf, rows.into_iter().map(Line::centered));
}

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
