use anstyle_lossy::palette::Palette;
use ratatui::layout::Rect;
use ratatui::style::Modifier;

use super::*;
use crate::tui::paint::ansi_color;

fn appearance(name: &str, colors: Colors) -> Appearance {
    Appearance::load(Some(name), None, colors, false).unwrap()
}

/// A terminal's own colours.
struct Scheme {
    fg: RgbColor,
    bg: RgbColor,
    palette: Palette,
}

fn scheme(fg: u32, bg: u32, palette: [u32; 16]) -> Scheme {
    let rgb = |hex: u32| RgbColor((hex >> 16) as u8, (hex >> 8) as u8, hex as u8);
    Scheme { fg: rgb(fg), bg: rgb(bg), palette: palette.map(rgb).into() }
}

/// A typical dark and a typical light terminal.
#[rustfmt::skip]
fn schemes() -> [Scheme; 2] {
    [
        scheme(0xcccccc, 0x1e1e1e, [
            0x000000, 0xcd3131, 0x0dbc79, 0xe5e510, 0x2472c8, 0xbc3fbc, 0x11a8cd, 0xe5e5e5,
            0x666666, 0xf14c4c, 0x23d18b, 0xf5f543, 0x3b8eea, 0xd670d6, 0x29b8db, 0xffffff,
        ]),
        scheme(0x333333, 0xffffff, [
            0x000000, 0xcd3131, 0x107c10, 0x949800, 0x0451a5, 0xbc05bc, 0x0598bc, 0x555555,
            0x666666, 0xcd3131, 0x14ce14, 0xb5ba00, 0x0451a5, 0xbc05bc, 0x0598bc, 0xa5a5a5,
        ]),
    ]
}

/// The WCAG contrast ratio of a style, as the terminal would get it.
fn contrast(appearance: &Appearance, style: Style, scheme: &Scheme) -> f64 {
    let mut frame = Buffer::empty(Rect::new(0, 0, 1, 1));
    frame.set_string(0, 0, "x", style);
    appearance.fit_to_terminal(&mut frame);
    let luminance = |color, default| {
        let RgbColor(r, g, b) =
            ansi_color(color).map_or(default, |color| anstyle_lossy::color_to_rgb(color, scheme.palette));
        let linear = |byte: u8| match f64::from(byte) / 255.0 {
            low if low <= 0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        };
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05
    };
    let (fg, bg) = (luminance(frame[(0, 0)].fg, scheme.fg), luminance(frame[(0, 0)].bg, scheme.bg));
    fg.max(bg) / fg.min(bg)
}

#[test]
fn every_theme_has_enough_contrast_on_dark_and_light_terminals() {
    let mut faults = Vec::new();
    for (name, _) in BUILT_IN {
        for colors in [Colors::True, Colors::Indexed, Colors::Basic, Colors::None] {
            let least = match (name, colors) {
                // The terminal picks these shades, so only the WCAG floor for large text can be asked of them.
                ("terminal", _) | (_, Colors::Basic) => 3.0,
                ("high-contrast", _) => 7.0,
                _ => 4.5,
            };
            let appearance = appearance(name, colors);
            let t = appearance.theme();
            let text = [t.text, t.dim, t.accent, t.good, t.warn, t.bad, t.info, t.title, t.heading, t.key];
            let styles = text.into_iter().chain(text.map(|style| style.patch(t.selected))).chain([t.badge, t.alarm]);
            for style in styles {
                let ratio = schemes().iter().map(|scheme| contrast(&appearance, style, scheme)).fold(21.0, f64::min);
                if ratio < least {
                    faults.push(format!("{name} in {colors:?}: {style:?} has {ratio:.2}, under {least}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_file_in_the_themes_folder_is_built_in() {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("themes");
    assert_eq!(Appearance::load(None, Some(&files), Colors::True, false).unwrap().themes.len(), BUILT_IN.len());
}

#[test]
fn the_cursor_shows_without_colour_in_every_theme() {
    for (name, _) in BUILT_IN {
        assert!(appearance(name, Colors::None).theme().selected.add_modifier.contains(Modifier::REVERSED), "{name}");
    }
}

#[test]
fn a_users_theme_reads_the_same_with_a_byte_order_mark_and_windows_line_ends() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mine.toml"), "\u{feff}[styles]\r\naccent = \"Bold #FF0000 on blue\"\r\n")
        .unwrap();
    let mine = Appearance::load(Some("mine"), Some(folder.path()), Colors::True, false).unwrap();
    assert_eq!(mine.theme().accent, Style::new().bold().fg(Color::Rgb(255, 0, 0)).bg(Color::Blue));
    assert_eq!(mine.theme().good, appearance("terminal", Colors::True).theme().good);
}

#[test]
fn a_wrong_theme_names_the_cause_and_stops_only_those_who_ask_for_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("role.toml"), "[styles]\nacent = \"red\"\n").unwrap();
    std::fs::write(folder.path().join("word.toml"), "[styles]\n\naccent = \"redd\"\n").unwrap();
    let load = |name| Appearance::load(Some(name), Some(folder.path()), Colors::True, false);
    let role = load("role").unwrap_err().to_string();
    assert!(role.contains("role.toml") && role.contains("line 2") && role.contains("mean `accent`"), "{role}");
    let word = load("word").unwrap_err().to_string();
    assert!(word.contains("line 3") && word.contains("\"redd\" is no colour"), "{word}");
    assert!(load("color-blind").unwrap_err().to_string().contains("did you mean `colour-blind`"));
    assert_eq!(load("dark").unwrap().theme().name, "dark");
}

#[test]
fn a_finished_frame_holds_no_control_character_and_only_ascii_when_asked() {
    let mut frame = Buffer::with_lines(["╭─▲→█é漢 x"]);
    frame[(8, 0)].set_symbol("\u{1b}");
    Appearance::load(None, None, Colors::True, true).unwrap().fit_to_terminal(&mut frame);
    assert_eq!(frame, Buffer::with_lines(["+-!>#?? ?x"]));
}
