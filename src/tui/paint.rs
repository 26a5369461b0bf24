//! Turns the difference between two frames into the bytes for the terminal.
//!
//! ratatui's crossterm backend would spell even the 16 basic colours as 256-colour codes, and write on every frame
//! whether or not it changed.

use std::io::{self, Write};

use anstyle::{Ansi256Color, AnsiColor, Effects, RgbColor};
use crossterm::cursor::MoveTo;
use crossterm::queue;
use crossterm::terminal::{Clear, ClearType};
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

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
    let effects = [
        (Modifier::BOLD, Effects::BOLD),
        (Modifier::DIM, Effects::DIMMED),
        (Modifier::ITALIC, Effects::ITALIC),
        (Modifier::UNDERLINED, Effects::UNDERLINE),
        (Modifier::REVERSED, Effects::INVERT),
    ];
    let plain = anstyle::Style::new().fg_color(ansi_color(cell.fg)).bg_color(ansi_color(cell.bg));
    effects.into_iter().filter(|(modifier, _)| cell.modifier.contains(*modifier)).fold(plain, |style, (_, e)| style | e)
}

pub(super) fn ansi_color(color: Color) -> Option<anstyle::Color> {
    Some(match color {
        Color::Reset => return None,
        Color::Black => AnsiColor::Black.into(),
        Color::Red => AnsiColor::Red.into(),
        Color::Green => AnsiColor::Green.into(),
        Color::Yellow => AnsiColor::Yellow.into(),
        Color::Blue => AnsiColor::Blue.into(),
        Color::Magenta => AnsiColor::Magenta.into(),
        Color::Cyan => AnsiColor::Cyan.into(),
        Color::Gray => AnsiColor::White.into(),
        Color::DarkGray => AnsiColor::BrightBlack.into(),
        Color::LightRed => AnsiColor::BrightRed.into(),
        Color::LightGreen => AnsiColor::BrightGreen.into(),
        Color::LightYellow => AnsiColor::BrightYellow.into(),
        Color::LightBlue => AnsiColor::BrightBlue.into(),
        Color::LightMagenta => AnsiColor::BrightMagenta.into(),
        Color::LightCyan => AnsiColor::BrightCyan.into(),
        Color::White => AnsiColor::BrightWhite.into(),
        Color::Indexed(index) => Ansi256Color(index).into_ansi().map_or(index.into(), Into::into),
        Color::Rgb(r, g, b) => RgbColor(r, g, b).into(),
    })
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
