//! Themes: the style of each role on screen, read from the files in `themes/` and the user's own.

mod file;
#[cfg(test)]
mod tests;

use std::path::Path;

use anstyle::RgbColor;
use anyhow::{Result, anyhow};
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use crate::app::Colors;
use crate::record::text::{clean, did_you_mean};
use crate::runtime::TomlFile;

pub use file::{Theme, color};

const BUILT_IN: [(&str, &str); 5] = [
    ("terminal", include_str!("../../../themes/terminal.toml")),
    ("dark", include_str!("../../../themes/dark.toml")),
    ("light", include_str!("../../../themes/light.toml")),
    ("high-contrast", include_str!("../../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../../themes/colour-blind.toml")),
];

/// The themes on offer, the one in use, and what the terminal can show of them.
#[derive(Debug)]
pub struct Appearance {
    themes: Vec<Theme>,
    current: usize,
    colors: Colors,
    ascii: bool,
}

impl Appearance {
    /// Loads the built-in themes and those in `folder`. `wanted` is a theme's name or the path of its file.
    pub fn load(wanted: Option<&str>, folder: Option<&Path>, colors: Colors, ascii: bool) -> Result<Self> {
        let mut appearance = Self { themes: Vec::new(), current: 0, colors, ascii };
        for (name, text) in BUILT_IN {
            let file = TomlFile::new(Path::new(name), text.into());
            appearance.add(Theme::parse(name, &file, appearance.themes.first(), colors)?);
        }
        let wanted = wanted.unwrap_or(BUILT_IN[0].0);
        let entries = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
        for path in paths {
            match appearance.add_file(&path) {
                Err(error) if path.file_stem().is_some_and(|stem| stem == wanted) => return Err(error),
                // A theme that nobody asked for must not keep an engineer from the dashboard.
                Err(error) => log::warn!("{error:#}"),
                Ok(_) => {}
            }
        }
        let is_path = wanted.contains('/') || wanted.ends_with(".toml");
        appearance.current = if is_path { appearance.add_file(Path::new(wanted))? } else { appearance.find(wanted)? };
        Ok(appearance)
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.themes.iter().position(|theme| theme.name == name).ok_or_else(|| {
            let names: Vec<_> = self.themes.iter().map(|theme| theme.name.as_str()).collect();
            let advice = did_you_mean(name, names.iter().copied());
            anyhow!("there is no theme `{}` among {}{advice}", clean(name), names.join(", "))
        })
    }

    fn add_file(&mut self, path: &Path) -> Result<usize> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let theme = Theme::parse(&clean(&name), &TomlFile::read(path)?, self.themes.first(), self.colors)?;
        Ok(self.add(theme))
    }

    /// Adds a theme, in place of any of the same name.
    fn add(&mut self, theme: Theme) -> usize {
        let at = self.themes.iter().position(|other| other.name == theme.name).unwrap_or(self.themes.len());
        self.themes.splice(at..self.themes.len().min(at + 1), [theme]);
        at
    }

    pub fn theme(&self) -> &Theme {
        &self.themes[self.current]
    }

    pub fn next_theme(&mut self) {
        self.current = (self.current + 1) % self.themes.len();
    }

    /// Fits a finished frame to the terminal. Doing it here lets views use any glyph and colour, and means that
    /// no slip in a view can send a control character.
    pub fn fit_to_terminal(&self, frame: &mut Buffer) {
        let Style { fg, bg, .. } = self.theme().base;
        let or_base = |color, base: Option<Color>| if color == Color::Reset { base.unwrap_or(color) } else { color };
        for cell in &mut frame.content {
            cell.fg = reduce(or_base(cell.fg, fg), self.colors);
            cell.bg = reduce(or_base(cell.bg, bg), self.colors);
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(stand_in(cell.symbol()));
            } else if cell.symbol().contains(char::is_control) {
                cell.set_char('?');
            }
        }
    }
}

/// The nearest colour that the terminal has.
fn reduce(color: Color, colors: Colors) -> Color {
    let basic = |color| {
        let ansi = anstyle_lossy::color_to_ansi(color, anstyle_lossy::palette::VGA);
        Color::Indexed(anstyle::Ansi256Color::from_ansi(ansi).0)
    };
    match (colors, color) {
        (Colors::None, _) => Color::Reset,
        (Colors::Basic, Color::Rgb(r, g, b)) => basic(RgbColor(r, g, b).into()),
        (Colors::Basic, Color::Indexed(index)) => basic(index.into()),
        (Colors::Indexed, Color::Rgb(r, g, b)) => Color::Indexed(anstyle_lossy::rgb_to_xterm(RgbColor(r, g, b)).0),
        _ => color,
    }
}

/// The ASCII character that stands in for each glyph, one cell for one.
const STAND_INS: &[(&str, char)] = &[
    ("─╌┄–—−", '-'),
    ("│▌▏▕▐┊╎¶", '|'),
    ("━═≈▅▆", '='),
    ("╸╺▂▃▄", '-'),
    ("▁⣀", '_'),
    ("░·…○◌⢕", '.'),
    ("┃█▇▉▊▋▍▎▓▒■", '#'),
    ("→▶▸►›»↵↳⇒≥", '>'),
    ("←◀◂◄‹«≤", '<'),
    ("↑▴", '^'),
    ("↓▼▾", 'v'),
    ("▲△⚠≠", '!'),
    ("✓✔±", '+'),
    ("✗✘×✕", 'x'),
    ("●•◆◉★", '*'),
    ("◇◐◓◑◒", 'o'),
    ("↻↺⟳", '@'),
    ("“”", '"'),
    ("‘’", '\''),
];

fn stand_in(symbol: &str) -> char {
    let glyph = symbol.chars().next().unwrap_or('?');
    match STAND_INS.iter().find(|(glyphs, _)| glyphs.contains(glyph)) {
        Some((_, stand_in)) => *stand_in,
        None if ('\u{2500}'..='\u{257f}').contains(&glyph) => '+',
        None if ('\u{2800}'..='\u{28ff}').contains(&glyph) => ':',
        None => '?',
    }
}
