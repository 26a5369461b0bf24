//! Turns the difference between two frames into the bytes for the terminal.
//!
//! ratatui's crossterm backend would spell even the 16 basic colours as 256-colour codes, and write on every frame
//! whether or not it changed.

use std::io::{self, Write};

use anstyle::Ansi256Color;
use crossterm::cursor::MoveTo;
use crossterm::queue;
use crossterm::terminal::{Clear, ClearType};
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::Color;

/// Remembers what the terminal shows.
#[derive(Default)]
pub struct Painter {
    shown: Buffer,
}

impl Painter {
    /// Writes what changed, in one piece, and nothing if nothing did.
    pub fn paint(&mut self, frame: Buffer, out: &mut impl Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        if self.shown.area != frame.area {
            queue!(bytes, Clear(ClearType::All))?;
            self.shown = Buffer::empty(frame.area);
        }
        let (mut current, mut next) = (anstyle::Style::new(), None);
        for (x, y, cell) in self.shown.diff_iter(&frame) {
            if next != Some((x, y)) {
                queue!(bytes, MoveTo(x, y))?;
            }
            // Terminals disagree on the width of emoji and the like, so the cell after one is placed outright.
            let is_narrow =
                matches!(cell.symbol().parse(), Ok(' '..='~' | '\u{2500}'..='\u{259f}' | '\u{2800}'..='\u{28ff}'));
            next = is_narrow.then_some((x + 1, y));
            let style = style_of(cell);
            if style != current {
                write!(bytes, "{current:#}{style}")?;
                current = style;
            }
            bytes.extend_from_slice(cell.symbol().as_bytes());
        }
        write!(bytes, "{current:#}")?;
        self.shown = frame;
        out.write_all(&bytes)?;
        out.flush()
    }
}

fn style_of(cell: &Cell) -> anstyle::Style {
    anstyle::Style::new().fg_color(ansi_color(cell.fg)).bg_color(ansi_color(cell.bg)).effects(cell.modifier.into())
}

pub(super) fn ansi_color(color: Color) -> Option<anstyle::Color> {
    match color {
        Color::Reset => None,
        Color::Indexed(index @ ..16) => Ansi256Color(index).into_ansi().map(Into::into),
        color => Some(color.into()),
    }
}

#[cfg(test)]
mod tests {
    use ratatui::style::Stylize;

    use super::*;

    #[test]
    fn only_changes_are_written_and_basic_colours_stay_basic() {
        let mut painter = Painter::default();
        let mut paint = |line: ratatui::text::Span<'static>| {
            let mut out = Vec::new();
            painter.paint(Buffer::with_lines([line]), &mut out).unwrap();
            String::from_utf8(out).unwrap()
        };
        assert_eq!(paint("lag 12".red()), "\x1b[2J\x1b[1;1H\x1b[31mlag 12\x1b[0m");
        assert_eq!(paint("lag 12".red()), "");
        assert_eq!(paint("lag 13".red()), "\x1b[1;6H\x1b[31m3\x1b[0m");
    }
}
