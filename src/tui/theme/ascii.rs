//! The ASCII character that stands in for each glyph, one cell for one.

const STAND_INS: &[(&str, char)] = &[
    ("─╌┄–—−", '-'),
    ("│▌▏▕▐┊╎", '|'),
    ("━═≈▅▆", '='),
    ("╸╺▂▃▄", '-'),
    ("▁⣀", '_'),
    ("░·…○◌", '.'),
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

pub fn stand_in(symbol: &str) -> char {
    let glyph = symbol.chars().next().unwrap_or('?');
    match STAND_INS.iter().find(|(glyphs, _)| glyphs.contains(glyph)) {
        Some((_, stand_in)) => *stand_in,
        None if ('\u{2500}'..='\u{257f}').contains(&glyph) => '+',
        None if ('\u{2800}'..='\u{28ff}').contains(&glyph) => ':',
        None => '?',
    }
}
