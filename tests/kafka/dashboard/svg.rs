//! Screens as SVG pictures.

use std::fmt::Write;

/// A cell's width and height, and the margin around the screen, in pixels.
const W: u16 = 8;
const H: u16 = 18;
const MARGIN: u16 = 12;
/// How long each screen of an animation stays.
const SECONDS: usize = 4;

#[derive(PartialEq)]
struct Ink {
    fg: String,
    bg: String,
    bold: bool,
}

fn ink(cell: &vt100::Cell) -> Ink {
    let hex = |color| match color {
        vt100::Color::Rgb(r, g, b) => format!("#{r:02x}{g:02x}{b:02x}"),
        // The demo's name is the one thing in a colour of the terminal's own.
        _ => "#8fd694".into(),
    };
    let (fg, bg) = if cell.inverse() { (cell.bgcolor(), cell.fgcolor()) } else { (cell.fgcolor(), cell.bgcolor()) };
    Ink { fg: hex(fg), bg: hex(bg), bold: cell.bold() }
}

/// The outline of a line or block glyph at `x`, `y`, and its stroke's width. Fonts leave gaps between such glyphs.
fn shape(glyph: char, x: u16, y: u16) -> Option<(String, u16)> {
    let (middle, centre) = (y + H / 2, x + W / 2);
    let corner = |dx: i16, dy: i16| {
        let (from, bend) = (middle.saturating_add_signed(dy * 9), middle.saturating_add_signed(dy * 4));
        (format!("M{centre} {from}V{bend}q0 {0} {1} {0}", -dy * 4, dx * 4), 1)
    };
    Some(match glyph {
        '─' => (format!("M{x} {middle}h{W}"), 1),
        '│' => (format!("M{centre} {y}v{H}"), 1),
        '━' => (format!("M{x} {middle}h{W}"), 4),
        '╸' => (format!("M{x} {middle}h{}", W / 2), 4),
        '╭' => corner(1, 1),
        '╮' => corner(-1, 1),
        '╰' => corner(1, -1),
        '╯' => corner(-1, -1),
        '▁'..='█' => (format!("M{centre} {}v-{}", y + H, (glyph as u16 - '▀' as u16) * H / 8), W),
        '\u{2800}'..='\u{28ff}' => {
            let dots = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)].into_iter().enumerate();
            let set = dots.filter(|(bit, _)| glyph as u32 >> bit & 1 == 1);
            (set.map(|(_, (across, down))| format!("M{} {}h2", x + 1 + across * 4, y + 2 + down * H / 4)).collect(), 2)
        }
        _ => return None,
    })
}

fn drawing(screen: &vt100::Screen) -> String {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let base = ink(screen.cell(0, 0).unwrap()).bg;
    let mut paths = std::collections::BTreeMap::<_, String>::new();
    let (mut fills, mut words) = (String::new(), String::new());
    for row in 0..rows {
        let y = MARGIN + row * H;
        let cells: Vec<_> = (0..columns).map(|at| (MARGIN + at * W, screen.cell(row, at).unwrap())).collect();
        for run in cells.chunk_by(|a, b| ink(a.1) == ink(b.1)) {
            let Ink { fg, bg, bold } = ink(run[0].1);
            if bg != base {
                let (x, width) = (run[0].0, run.len() as u16 * W);
                writeln!(fills, r#"<rect x="{x}" y="{y}" width="{width}" height="{H}" rx="3" fill="{bg}"/>"#).unwrap();
            }
            let (mut letters, mut next) = (String::new(), None);
            for (x, glyph) in run.iter().filter_map(|(x, cell)| Some((*x, cell.contents().trim().chars().next()?))) {
                if let Some((outline, stroke)) = shape(glyph, x, y) {
                    *paths.entry((fg.clone(), stroke)).or_default() += &outline;
                    continue;
                }
                // Each word is placed outright, since the reader's font may have another width.
                if next.replace(if glyph.is_ascii() { x + W } else { 0 }) != Some(x) {
                    let end = if letters.is_empty() { "" } else { "</tspan>" };
                    write!(letters, r#"{end}<tspan x="{x}">"#).unwrap();
                }
                match glyph {
                    '<' | '&' => write!(letters, "&#{};", glyph as u32).unwrap(),
                    _ => letters.push(glyph),
                }
            }
            if !letters.is_empty() {
                let weight = if bold { r#" font-weight="bold""# } else { "" };
                writeln!(words, r#"<text y="{}" fill="{fg}"{weight}>{letters}</tspan></text>"#, y + H - 4).unwrap();
            }
        }
    }
    for ((color, stroke), outline) in paths {
        writeln!(fills, r#"<path d="{outline}" fill="none" stroke="{color}" stroke-width="{stroke}"/>"#).unwrap();
    }
    format!("<rect width=\"100%\" height=\"100%\" rx=\"10\" fill=\"{base}\"/>\n{fills}{words}")
}

/// Shows the screens in turn, which are of one size. A viewer that cannot animate shows the first.
pub fn picture(title: &str, screens: &[vt100::Screen]) -> String {
    let (rows, columns) = screens[0].size();
    let (width, height, all) = (columns.get() * W + 2 * MARGIN, rows.get() * H + 2 * MARGIN, screens.len());
    let mut layers = drawing(&screens[0]);
    for (turn, screen) in screens.iter().enumerate().skip(1) {
        let values = Vec::from_iter((0..all).map(|at| if at == turn { "inline" } else { "none" })).join(";");
        let timing = format!(r#"values="{values}" dur="{}s" repeatCount="indefinite""#, all * SECONDS);
        writeln!(layers, r#"<g display="none"><animate attributeName="display" {timing}/>{}</g>"#, drawing(screen))
            .unwrap();
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"
 font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="13.3">
<title>{title}</title>
{layers}</svg>
"#
    )
}
