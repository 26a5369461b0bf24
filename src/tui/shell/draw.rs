//! Puts one frame together: the chrome, the open view, its dialogs and the toast.

use ratatui::widgets::Clear;

use super::{Shell, Toast, chrome, status};
use crate::tui::prelude::*;
use crate::tui::views;

pub const SMALLEST: Size = Size::new(40, 12);
/// A frame costs memory and time for every cell, and a terminal can claim any size.
const LARGEST: Size = Size::new(1000, 300);

impl Shell {
    pub fn draw(&mut self, size: Size) -> Buffer {
        let area = Rect::new(0, 0, size.width.min(LARGEST.width), size.height.min(LARGEST.height));
        let mut buf = Buffer::empty(area);
        self.cramped = size.width < SMALLEST.width || size.height < SMALLEST.height;
        if self.cramped {
            let text =
                format!("Too small: {}x{}, needs {}x{}", size.width, size.height, SMALLEST.width, SMALLEST.height);
            notice(area, &mut buf, self.stage.look.theme(), &text);
        } else {
            self.draw_all(area, &mut buf);
        }
        self.stage.look.finish(&mut buf);
        buf
    }

    fn draw_all(&mut self, area: Rect, buf: &mut Buffer) {
        let scene = self.stage.scene();
        let [header, alert, body, status, footer] = vertical![==1, ==1, *=1, ==1, ==1].areas(area);
        let inset = |row: Rect| row.inner(ratatui::layout::Margin::new(1, 0));
        let stack = &mut self.stacks[self.tab as usize];
        let room = Size::new(body.width - 4, body.height - 2);
        let screen = stack.iter().rposition(|view| view.dialog(room).is_none()).unwrap_or(0);
        for view in &mut stack[screen..] {
            let inside = match view.dialog(room) {
                Some(size) => dialog(body, buf, scene.theme, &view.title(), size),
                None => body,
            };
            view.draw(inside, buf, &scene);
        }
        if let Some(toast) = &self.toast {
            draw_toast(body, buf, scene.theme, toast);
        }
        // Last, so that no view can cover the profile's name.
        chrome::header(inset(header), buf, &scene, self.tab);
        views::alerts::line(inset(alert), buf, &scene);
        status::draw(inset(status), buf, &scene, self.stage.frozen_since.map(|since| since.elapsed()));
        if let Some(top) = stack.last() {
            chrome::footer(inset(footer), buf, &scene, top.as_ref(), stack.len() > 1);
        }
    }
}

/// Fades what is behind a dialog, draws its border, and returns its inside.
fn dialog(body: Rect, buf: &mut Buffer, theme: &Theme, title: &str, inside: Size) -> Rect {
    buf.set_style(body, Style::reset().patch(theme.border));
    let (width, height) = (inside.width.saturating_add(4), inside.height.saturating_add(2));
    // A sliver of the view at each side would only be noise.
    let width = if width.saturating_add(10) >= body.width { body.width } else { width };
    let area = body.centered(Constraint::Length(width), Constraint::Length(height));
    Clear.render(area.outer(ratatui::layout::Margin::new(1, 0)).intersection(body), buf);
    frame(area, buf, theme.accent, Line::styled(clean(title), theme.title))
}

fn draw_toast(body: Rect, buf: &mut Buffer, theme: &Theme, toast: &Toast) {
    let (style, sign) = if toast.until.is_some() { (theme.accent, "•") } else { (theme.bad, "✗") };
    let text = spans![span!(style; "{sign}  "), clean(&toast.text)];
    let rows = wrap(&text, (body.width - 8).min(72));
    let width = rows.iter().map(Line::width).max().unwrap_or(0) as u16 + 4;
    let height = (rows.len() + 2).min(usize::from(body.height) - 1) as u16;
    let area = Rect::new(body.right() - width - 2, body.bottom() - height - 1, width, height);
    Clear.render(area, buf);
    lines(frame(area, buf, style, Line::default()), buf, rows);
}
