//! A one-line text field.

use ratatui::widgets::Paragraph;
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use crate::tui::prelude::*;

/// The most characters that a field holds.
pub const LIMIT: usize = 4096;

/// What a key or a paste did to a [`Prompt`]. History and completion are its owner's, on `Up`, `Down` and `Tab`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typed {
    Changed,
    Submit,
    Cancel,
    Tab,
    BackTab,
    Up,
    Down,
    Nothing,
}

#[derive(Debug, Default)]
pub struct Prompt {
    input: Input,
    overflowed: bool,
}

impl Prompt {
    pub fn new(value: impl Into<String>) -> Self {
        Self { input: Input::new(value.into()), overflowed: false }
    }

    pub fn value(&self) -> &str {
        self.input.value()
    }

    pub fn handle(&mut self, event: &Event) -> Typed {
        self.overflowed = false;
        match event {
            Event::Paste(text) => self.paste(text.trim_end_matches(['\r', '\n'])),
            Event::Key(key) => match key.code {
                KeyCode::Enter => Typed::Submit,
                KeyCode::Esc => Typed::Cancel,
                KeyCode::Tab => Typed::Tab,
                KeyCode::BackTab => Typed::BackTab,
                KeyCode::Up => Typed::Up,
                KeyCode::Down => Typed::Down,
                _ if self.input.handle_event(event).is_some_and(|changed| changed.value) => Typed::Changed,
                _ => Typed::Nothing,
            },
            _ => Typed::Nothing,
        }
    }

    /// A paste that is too long is refused whole: part of a filter could select the wrong records.
    fn paste(&mut self, text: &str) -> Typed {
        self.overflowed = self.value().chars().count() + text.chars().count() > LIMIT;
        if self.overflowed {
            return Typed::Nothing;
        }
        for letter in text.chars() {
            self.input.handle(InputRequest::InsertChar(if letter.is_control() { ' ' } else { letter }));
        }
        Typed::Changed
    }

    /// Draws `label`, then the text and its cursor, on the first row of `area`.
    pub fn draw(&self, area: Rect, buf: &mut Buffer, theme: &Theme, label: &str) {
        let label = Span::styled(label, theme.key);
        let [head, field] = horizontal![==label.width() as u16, *=1].areas(Rect { height: area.height.min(1), ..area });
        label.render(head, buf);
        if self.overflowed {
            Span::styled(format!("Not pasted: over {LIMIT} characters"), theme.bad).render(field, buf);
        } else if !field.is_empty() {
            let scroll = self.input.visual_scroll(usize::from(field.width - 1));
            Paragraph::new(self.value()).scroll((0, scroll as u16)).render(field, buf);
            let x = field.x + (self.input.visual_cursor().saturating_sub(scroll) as u16).min(field.width - 1);
            buf.set_style(Rect::new(x, field.y, 1, 1), Style::new().reversed());
        }
    }
}
