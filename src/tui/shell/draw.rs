//! Puts one frame together: the header, the open view, its dialogs, the toast and the footer.

use ratatui::widgets::Clear;

use super::bars;
use super::state::{Shell, Toast};
use crate::tui::prelude::*;
use crate::tui::views;

pub const SMALLEST: Size = Size::new(40, 12);
/// A frame costs memory and time for every cell, and a terminal can claim any size.
const LARGEST: Size = Size::new(1000, 300);

impl Shell {
    pub fn draw(&mut self, size: Size) -> Buffer {
        let area = Rect::new(0, 0, size.width.min(LARGEST.width), size.height.min(LARGEST.height));
        let mut buf = Buffer::empty(area);
        self.is_too_small = size.width < SMALLEST.width || size.height < SMALLEST.height;
        if self.is_too_small {
            let text = format!("Too small: {size}, needs {SMALLEST}");
            notice(area, &mut buf, self.shared.appearance.theme(), &text);
        } else {
            self.draw_all(area, &mut buf);
        }
        self.shared.appearance.fit_to_terminal(&mut buf);
        buf
    }

    fn draw_all(&mut self, area: Rect, buf: &mut Buffer) {
        let scene = self.shared.scene();
        let [header, alert, body, status, footer] = vertical![==1, ==1, *=1, ==1, ==1].areas(area);
        let inset = |row: Rect| row.inner(Margin::new(1, 0));
        let stack = &mut self.stacks[self.tab as usize];
        let room = Size::new(body.width - 4, body.height - 2);
        let screen = stack.iter().rposition(|view| view.dialog(room).is_none()).unwrap_or(0);
        // A toast covers nothing. It gets rows of its own under the view, but none that a dialog needs.
        let dialog_height = stack.last().and_then(|top| top.dialog(room)).map(|size| size.height);
        let spare = dialog_height.map_or(body.height / 2, |height| room.height.saturating_sub(height));
        let toast = self.toast.iter().flat_map(|toast| toast_rows(toast, scene.theme, inset(body).width)).collect_vec();
        let [body, below] = vertical![*=1, ==toast.len().min(spare.min(body.height / 2).into()) as u16].areas(body);
        for view in &mut stack[screen..] {
            let inside = match view.dialog(room) {
                Some(size) => dialog(body, buf, scene.theme, &view.title(), size),
                None => body,
            };
            view.draw(inside, buf, &scene);
        }
        // Last, so that no view can cover the profile's name.
        bars::header(inset(header), buf, &scene, self.tab);
        views::alerts::line(inset(alert), buf, &scene);
        let toast_area = if toast.len() > below.height.into() { below.union(status) } else { below };
        if !toast_area.intersects(status) {
            bars::status(inset(status), buf, &scene, self.shared.frozen_since.map(|since| since.elapsed()));
        }
        let is_cut = draw_toast(inset(toast_area), buf, toast);
        if let Some(toast) = &mut self.toast {
            toast.is_hidden_by_dialog = is_cut && dialog_height.is_some();
        }
        if let Some(top) = stack.last() {
            bars::footer(inset(footer), buf, &scene, top.as_ref(), stack.len() > 1);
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
    Clear.render(area.outer(Margin::new(1, 0)).intersection(body), buf);
    frame(area, buf, theme.accent, Line::styled(clean(title), theme.title))
}

fn toast_rows(toast: &Toast, theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let (style, sign) = if toast.until.is_some() { (theme.accent, "•") } else { (theme.bad, "✗") };
    wrap(&spans![span!(style.bold(); "{sign}  "), span!(style.bold(); "{}", clean(&toast.text))], width)
}

/// Says whether some of it had no room.
fn draw_toast(area: Rect, buf: &mut Buffer, mut rows: Vec<Line<'static>>) -> bool {
    let is_cut = rows.len() > area.height.into();
    rows.truncate(area.height.into());
    if let Some(last) = rows.last_mut().filter(|_| is_cut) {
        last.push_span(" …");
    }
    lines(area, buf, rows);
    is_cut
}
