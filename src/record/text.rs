//! Untrusted text made safe for a terminal, and how counts, shares, times and tables are written.

use std::borrow::Cow;
use std::fmt::Write;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use super::blocks::{BLOCK, first_block, mask, may_be_unsafe, set_bits};
use super::{Millis, Record, RecordPart, utf8};

/// What stands for a figure that is not known.
pub const UNKNOWN: &str = "–";

/// Whether a character could move the cursor, start an escape sequence or reorder the line.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with each unsafe character as `spell` writes it.
fn respelt(text: &str, spell: impl Fn(char, &mut String)) -> Cow<'_, str> {
    let (mut out, mut copied) = (String::new(), 0);
    for (block, bytes) in text.as_bytes().chunks(BLOCK).enumerate() {
        for at in set_bits(mask(&first_block(bytes), may_be_unsafe)).take_while(|at| *at < bytes.len()) {
            let at = block * BLOCK + at;
            let Some(c) = text[at..].chars().next().filter(|c| is_unsafe(*c)) else { continue };
            out.push_str(&text[copied..at]);
            spell(c, &mut out);
            copied = at + c.len_utf8();
        }
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(out + &text[copied..]) }
}

/// The text on one line, with every unsafe character spelt out.
pub fn clean(text: &str) -> Cow<'_, str> {
    respelt(text, |c, out| match c {
        '\n' | '\r' | '\t' => out.extend(c.escape_default()),
        c if c.is_ascii() => drop(write!(out, "\\x{:02x}", u32::from(c))),
        c => out.extend(c.escape_unicode()),
    })
}

/// As `clean`, with bytes that are not UTF-8 spelt out too.
pub fn clean_bytes(bytes: &[u8]) -> String {
    if let Some(text) = utf8::strict(bytes) {
        return clean(text).into_owned();
    }
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        out.push_str(&clean(chunk.valid()));
        out.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    out
}

/// As `clean`, but line breaks stay.
pub fn clean_lines(text: &str) -> String {
    text.lines().map(clean).join("\n")
}

/// The same JSON, with the control characters that JSON lets through written as escapes.
pub fn clean_json(json: &str) -> String {
    let spell = |c, out: &mut String| match c {
        '\n' => out.push(c),
        c => drop(write!(out, "\\u{:04x}", u32::from(c))),
    };
    respelt(json, spell).into_owned()
}

/// The text as a Markdown code span, in which it can be no link, mention or markup.
pub fn code_span(text: &str) -> String {
    // Two backticks in a row would open a span, and not close one.
    format!("`{}`", clean(if text.is_empty() { " " } else { text }).replace('`', "'"))
}

/// A code span that cannot end its cell of a Markdown table either.
pub fn code_cell(text: &str) -> String {
    code_span(text).replace('|', "\\|")
}

/// The first `most` characters, and `…` if there were more.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// `1,284`
pub fn count(n: u64) -> String {
    indicatif::HumanCount(n).to_string()
}

/// `1 park`, `1,284 parks`
pub fn plural(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// `0.4`, `310`, `11.9k`, `1.2M`. A figure above zero never reads as zero.
pub fn compact(n: f64) -> String {
    match n {
        n if n >= 999_950.0 => format!("{:.1}M", n / 1e6),
        n if n >= 999.5 => format!("{:.1}k", n / 1e3),
        n if n >= 9.95 || n.fract() == 0.0 => format!("{n:.0}"),
        n if n < 0.05 => "<0.1".into(),
        n => format!("{n:.1}"),
    }
}

/// `97.4%` of a fraction. Only all reads as 100%, and only none as 0%.
pub fn share(fraction: f64) -> String {
    match fraction {
        f if f >= 1.0 => "100%".into(),
        f if f <= 0.0 => "0%".into(),
        f if f < 0.0005 => "<0.1%".into(),
        f => format!("{:.1}%", (f * 100.0).min(99.9)),
    }
}

/// `6s`, `4m`, `3h 20m`, `2d 4h`, `45d`, `3y`
pub fn age(millis: Millis) -> String {
    let seconds = millis.max(0) / 1000;
    let two = |big: i64, unit: &str, small: i64, part: &str| match small {
        0 => format!("{big}{unit}"),
        _ => format!("{big}{unit} {small}{part}"),
    };
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86_400 => two(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        86_400..2_592_000 => two(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
        2_592_000..63_072_000 => format!("{}d", seconds / 86_400),
        _ => format!("{}y", seconds / 31_536_000),
    }
}

/// `2026-03-05T08:40:00Z`
pub fn time(at: Millis) -> String {
    formatted(at, |time| format!("{time:.0}"))
}

/// `08:40:00Z`
pub fn clock(at: Millis) -> String {
    formatted(at, |time| time.strftime("%H:%M:%SZ").to_string())
}

fn formatted(at: Millis, write: fn(Timestamp) -> String) -> String {
    match Timestamp::from_millisecond(at) {
        Ok(time) if at >= 0 => write(time),
        _ => UNKNOWN.into(),
    }
}

/// Reads RFC 3339, or a date and time without a zone as UTC.
pub fn parse_time(text: &str) -> Option<Millis> {
    let zoneless = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // A parse that fails is slow, and the shortest time before a zone is `20260305T08`.
    let may_have_zone = text.bytes().skip(10).any(|byte| matches!(byte, b'Z' | b'z' | b'+' | b'-'));
    may_have_zone.then(|| text.parse::<Timestamp>().ok()).flatten().or_else(zoneless).map(Timestamp::as_millisecond)
}

/// The figure as `show` writes it, or `–`.
pub fn or_unknown<T>(figure: Option<T>, show: impl FnOnce(T) -> String) -> String {
    figure.map_or_else(|| UNKNOWN.into(), show)
}

/// Those of `known` that are near a misspelt word, the nearest first. Only what `part` makes of each is compared.
pub fn near<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, part: fn(&str) -> String) -> Vec<&'a str> {
    let word = part(word);
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, &part(name)), name));
    scored.filter(|(score, _)| *score > 0.8).sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name).collect()
}

/// The nearest of `known` to a misspelt word, if any is near.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    near(word, known, str::to_owned).first().copied()
}

/// The end of an error about an unknown name: "; did you mean `x`?", or nothing.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    suggesting(nearest(word, known))
}

/// "; did you mean `a` or `b`?", or nothing.
pub fn suggesting<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = names.into_iter().map(|name| format!("`{name}`")).join(" or ");
    if names.is_empty() { names } else { format!("; did you mean {names}?") }
}

/// Rows as aligned columns. A heading that starts with `>` aligns its column to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let top = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
    let cleaned = |row: Vec<String>| row.iter().map(|cell| clean(cell).into_owned()).collect::<Vec<_>>();
    let rows: Vec<Vec<String>> = std::iter::once(top).chain(rows).map(cleaned).collect();
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(headings).map(|((cell, width), heading)| {
            let gap = " ".repeat(width - cell.width());
            if heading.starts_with('>') { gap + cell } else { format!("{cell}{gap}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).join("\n")
}

/// At most so many bytes of a record's key or value, safe for a terminal.
pub fn excerpt(record: &Record, part: RecordPart, most: usize) -> String {
    let Some(all) = record.readable(part) else { return "(null)".into() };
    let shown = clean_bytes(&all[..all.len().min(most)]);
    match record.decoding(part).failure() {
        Some(failure) => format!("({}) {shown}", clean(&failure.schema)),
        None => shown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(clean("a\x1b[2J\u{9b}\u{202e}\nb"), "a\\x1b[2J\\u{9b}\\u{202e}\\nb");
        assert_eq!(clean_bytes(b"ok\xff\x07"), "ok\\xff\\x07");
    }

    #[test]
    fn no_unsafe_character_gets_through() {
        let unsafe_ones = String::from_iter(('\0'..=char::MAX).filter(|c| is_unsafe(*c)));
        let safe_ones = String::from_iter(('\0'..'\u{3000}').filter(|c| !is_unsafe(*c)));
        assert!(clean(&unsafe_ones).bytes().all(|byte| byte.is_ascii_graphic()));
        assert!(clean(&safe_ones) == safe_ones);
    }

    #[test]
    fn a_share_rounds_to_neither_all_nor_none() {
        assert_eq!([0.99999, 1.0, 0.00001, 0.0, 0.974].map(share), ["99.9%", "100%", "<0.1%", "0%", "97.4%"]);
    }

    #[test]
    fn counts_and_ages() {
        assert_eq!([0, 999, 1284, 1_000_000].map(count), ["0", "999", "1,284", "1,000,000"]);
        assert_eq!([0.0, 0.01, 2.5, 310.2, 11_900.0].map(compact), ["0", "<0.1", "2.5", "310", "11.9k"]);
        assert_eq!([-5, 6_000, 250_000, 12_000_000, 86_400_000].map(age), ["0s", "6s", "4m", "3h 20m", "1d"]);
        assert_eq!([29, 45, 36_499].map(|days| age(days * 86_400_000 + 82_800_000)), ["29d 23h", "45d", "99y"]);
    }

    #[test]
    fn times_without_a_zone_are_utc() {
        for text in ["2026-03-05 08:40:00.120", "2026-03-05T08:40:00.120Z", "2026-03-05T09:40:00.1209+01:00"] {
            assert_eq!(parse_time(text), Some(1_772_700_000_120), "{text}");
        }
        assert_eq!(["20260305T08Z", "20260305T09+01", "20260305T08"].map(parse_time), [Some(1_772_697_600_000); 3]);
        assert_eq!([1_772_700_000_999, 0, -1].map(time), ["2026-03-05T08:40:00Z", "1970-01-01T00:00:00Z", UNKNOWN]);
    }
}
