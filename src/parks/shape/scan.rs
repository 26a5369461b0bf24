//! Reads the messages of one error from left to right, and writes its shape.

use std::ops::Range;

use regex::Regex;

use super::chain::{root_first, without_frames};
use super::enclosed::{ObjectRole, bracketed, fault_fields, quoted, starts_with_field};
use super::numbers::{VALUE, replace_patterns};
use super::shorten::{LONGEST_SHAPE, shortened};
use super::tokens::{LONGEST_VALUE, continues_a_date, hex_address_length, is_list_of_words, is_quantity};
use super::tokens::{masked, name_length, proper_name_length, starts_statement};
use super::words::{Meaning, is_code, is_exception, is_link_to_a_code, last_meaning, meaning, tells_of_failure};
use super::{ELLIPSIS, NEXT_LINE, Shape, ShapeOrigin, SlotKind, WRAPPED_BY};

/// How deep quotes and objects are looked into.
const DEEPEST: u8 = 3;
/// How often the whole text may be searched for the partners of quotes and brackets, which a hostile one never has.
const MOST_PASSES: usize = 16;
/// How many matches of the profile's `keep` rules count.
const MOST_KEPT: usize = 200;

/// `keep` matches text that is never data.
pub fn shape(written: &str, keep: &[Regex]) -> Shape {
    let error = without_frames(written);
    let mut scanner = Scanner { keep, may_search: MOST_PASSES * error.len().max(4096), ..Scanner::default() };
    // With room for a step before it.
    scanner.shape.text.reserve(error.len().min(LONGEST_SHAPE) + 16);
    scanner.shape.slots.reserve(error.len().min(LONGEST_SHAPE) / 5);
    let chain = root_first(&error);
    for (at, link) in chain.iter().enumerate() {
        scanner.push(if at > 0 { WRAPPED_BY } else { "" });
        scanner.push(link.class);
        scanner.push(if link.class.is_empty() || link.message.is_empty() { "" } else { ": " });
        scanner.in_statement = false;
        scanner.scan(replace_patterns(&link.message).trim(), 0);
        // Jackson names the field after the piece of input that `replace_patterns` cuts off.
        let after_source = link.message.split_once("at [Source: ").map(|(_, source)| source);
        if let Some(field) = after_source.and_then(|it| Some(&it[it.rfind(" (through reference chain: ")?..])) {
            scanner.scan(field, 0);
        }
    }
    let starts_with_frames = error.lines().next().is_some_and(|first| !written.trim_start().starts_with(first.trim()));
    let kept = chain.iter().map(|link| link.class.len() + link.message.len() + 2).sum::<usize>();
    if starts_with_frames || kept < error.len() {
        scanner.shape.mark(ShapeOrigin::Rewritten);
    }
    shortened(scanner.shape)
}

#[derive(Default)]
struct Scanner<'a> {
    shape: Shape,
    keep: &'a [Regex],
    in_statement: bool,
    /// How many more bytes may be searched for partners.
    may_search: usize,
}

impl Scanner<'_> {
    fn push(&mut self, text: &str) {
        self.shape.text.push_str(text);
    }

    fn push_word(&mut self, word: &str, kind: Option<SlotKind>) {
        self.shape.words = self.shape.words.saturating_add(1);
        match kind {
            Some(kind) => self.shape.push_slot(word, kind),
            None => self.push(word),
        }
    }

    /// Writes something in place of a part that is always data.
    fn leave_out(&mut self, mask: &[&str]) {
        self.shape.mark(ShapeOrigin::Rewritten);
        mask.iter().for_each(|part| self.push(part));
    }

    fn scan(&mut self, text: &str, depth: u8) {
        let kept = self.keep.iter().flat_map(|pattern| pattern.find_iter(text)).map(|found| found.range());
        let mut kept: Vec<Range<usize>> = kept.take(MOST_KEPT).collect();
        kept.sort_by_key(|range| std::cmp::Reverse(range.start));
        let (mut at, mut before) = (0, "");
        while let Some(c) = text[at..].chars().next() {
            let rest = &text[at..];
            let name = name_length(rest);
            at += if let Some(range) = kept.pop_if(|range| range.start < at + name.max(1)) {
                let end = range.end.max(at);
                self.leave_out(&[&text[at..end]]);
                end - at
            } else if c.is_whitespace() {
                self.space(rest)
            } else if name > 0 {
                let length = self.name(rest, name, before);
                before = if is_link_to_a_code(&rest[..length], before) { before } else { &rest[..length] };
                before = if before.len() > LONGEST_VALUE { "" } else { before };
                length
            } else if let Some(length) = self.enclosed(rest, c, before, depth) {
                before = "";
                length
            } else {
                self.shape.text.push(c);
                // As in `POST /charge -> 402`.
                before = if c == '→' || self.shape.text.ends_with("->") { "answered" } else { before };
                self.in_statement &= !(matches!(c, ':' | ';' | ']') && rest[1..].starts_with(' '));
                c.len_utf8()
            };
        }
    }

    fn space(&mut self, rest: &str) -> usize {
        let length = rest.len() - rest.trim_start().len();
        if rest[..length].contains('\n') && !self.in_statement {
            self.push(NEXT_LINE);
        } else if !self.shape.text.ends_with(' ') {
            self.push(" ");
        }
        length
    }

    /// Writes the word, path or number that `rest` starts with, and says how much of `rest` that took.
    fn name(&mut self, rest: &str, length: usize, before: &str) -> usize {
        let (name, after) = rest.split_at(length);
        if let Some(length) = hex_address_length(rest).or((length > LONGEST_VALUE).then_some(length)) {
            self.number();
            return length;
        }
        // Most words are such, and need none of the questions below.
        let is_plain = name.bytes().all(|b| b.is_ascii_lowercase());
        let is_hex = length >= 6 && name.bytes().all(|b| b.is_ascii_hexdigit());
        let meaning = meaning(name);
        self.in_statement |= starts_statement(name, after);
        if is_plain && !is_hex && meaning.is_none() && !self.in_statement {
            self.push_word(name, Some(SlotKind::Word));
            return length;
        }
        let masked = masked(name, before, &after[..after.floor_char_boundary(64)]);
        let is_literal = self.in_statement && ["null", "true", "false"].iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_date = meaning == Some(Meaning::Calendar) && continues_a_date(after);
        let is_unit = meaning == Some(Meaning::Unit) && self.shape.text.ends_with("<*> ");
        let is_number = masked.contains(VALUE) && !masked.contains(char::is_alphabetic);
        if is_number || is_literal || is_date || is_unit {
            self.number();
            return length;
        }
        if name.eq_ignore_ascii_case("payload") && after.starts_with('=') && !after[1..].starts_with(['{', '"']) {
            self.leave_out(&[name, "=", ELLIPSIS]);
            return length + after.find([',', '\n']).unwrap_or(after.len());
        }
        let fails =
            if is_plain { meaning == Some(Meaning::Failure) } else { !name.contains('.') && tells_of_failure(name) };
        let has_code = masked.bytes().any(|b| b.is_ascii_digit()) && !masked.contains(['/', '.']);
        let follows_code = !is_plain && super::words::meaning(before) == Some(Meaning::Code) && !masked.contains(VALUE);
        if fails || has_code || follows_code || is_exception(name) {
            self.in_statement &= !["ERROR", "aborted", "failed"].contains(&name);
            self.push_word(&masked, None);
            return length;
        }
        let length = length + proper_name_length(name, after);
        let kind = if masked.contains(['/', '\\', '.', '<', '@']) { SlotKind::Name } else { SlotKind::Word };
        self.push_word(if length > name.len() { &rest[..length] } else { &masked }, Some(kind));
        length
    }

    /// Numbers in a row are one, so that a list of any length, or a time, is one shape.
    fn number(&mut self) {
        let last = self.shape.slots.last().filter(|slot| slot.kind == SlotKind::Number);
        let gap = last.and_then(|slot| self.shape.text.get(slot.range().end..));
        if let Some(gap) = gap.filter(|gap| [", ", ",", " ", ":", ""].contains(gap)) {
            self.shape.text.truncate(self.shape.text.len() - gap.len());
        } else {
            self.push_word(VALUE, Some(SlotKind::Number));
        }
    }

    /// Writes the quoted value or the brackets that `rest` starts with, if it does, and gives their length.
    fn enclosed(&mut self, rest: &str, open: char, before: &str, depth: u8) -> Option<usize> {
        let is_apostrophe = open == '\'' && self.shape.text.ends_with(char::is_alphanumeric) && before != "b";
        if !"\"'`“{([<".contains(open) || is_apostrophe || self.may_search == 0 {
            return None;
        }
        let introduced = last_meaning(before);
        if "{([<".contains(open) {
            return self.brackets(rest, before, introduced, depth);
        }
        let found = quoted(rest);
        self.note_search(found.map_or(rest.len(), |(_, length)| length));
        let (inside, length) = found?;
        if self.in_statement && open == '\'' {
            self.leave_out(&[]);
            self.number();
        } else {
            let quote = if open == '“' { "\"" } else { &rest[..1] };
            self.quoted_value(inside, quote, before, depth);
        }
        Some(length)
    }

    fn quoted_value(&mut self, inside: &str, quote: &str, before: &str, depth: u8) {
        let introduced = last_meaning(before);
        let is_input =
            matches!(introduced, Some(Meaning::Payload | Meaning::Input)) && meaning(inside) != Some(Meaning::Failure);
        // A parser quotes the character that it stumbled on.
        let is_one_character = inside.chars().nth(1).is_none() && introduced != Some(Meaning::Code);
        self.push(quote);
        if is_input || depth >= DEEPEST || is_one_character {
            self.push_word(ELLIPSIS, Some(SlotKind::Quoted));
        } else if is_code(inside, before, "") {
            self.push_word(inside, None);
        } else {
            let mut inner = Scanner { keep: self.keep, may_search: self.may_search, ..Scanner::default() };
            inner.scan(inside, depth + 1);
            self.may_search = inner.may_search;
            let Shape { text, slots, words, .. } = &inner.shape;
            let is_sentence =
                *words > 2 && matches!(introduced, Some(Meaning::Answer | Meaning::Description | Meaning::Failure));
            let is_kept = self.keep.iter().any(|pattern| pattern.is_match(inside));
            let has_fixed_word = usize::from(*words) > slots.len() && tells_of_failure(text);
            if is_sentence || is_kept || has_fixed_word || text.contains('=') && text.starts_with('{') {
                self.shape.append(&inner.shape);
            } else if !text.contains(char::is_alphabetic) || text.len() > LONGEST_VALUE {
                self.shape.mark(ShapeOrigin::Vague);
                self.push_word(ELLIPSIS, Some(SlotKind::Quoted));
            } else {
                let is_code = introduced == Some(Meaning::Code) || before.eq_ignore_ascii_case("error");
                self.push_word(text, (!is_code || text.contains(VALUE)).then_some(SlotKind::Quoted));
            }
        }
        self.push(quote);
    }

    fn note_search(&mut self, bytes: usize) {
        self.may_search = self.may_search.saturating_sub(bytes);
    }

    fn bracketed<'t>(&mut self, rest: &'t str) -> (&'t str, usize) {
        let (inside, length, searched) = bracketed(rest, if self.in_statement { b'\'' } else { b'"' });
        self.note_search(searched);
        (inside, length)
    }

    fn brackets(&mut self, rest: &str, before: &str, introduced: Option<Meaning>, depth: u8) -> Option<usize> {
        let open = &rest[..1];
        if open == "<" && !self.shape.text.ends_with('#') {
            // As in `<1 ms`.
            return rest[1..]
                .starts_with(|c: char| c.is_ascii_digit())
                .then_some(1)
                .filter(|_| self.shape.text.ends_with(' '));
        }
        let (inside, mut length) = self.bracketed(rest);
        let written = &self.shape.text;
        let close = "{([<".find(open).map(|at| &"})]>"[at..=at])?;
        let is_attached = written.trim_end_matches([' ', ':', '=']).ends_with(before);
        let is_payload = introduced == Some(Meaning::Payload) && is_attached && (open == "{" || inside.contains(','));
        let is_values = open == "(" && (self.in_statement || written.ends_with(")="));
        let is_class = before.starts_with(char::is_uppercase) && written.trim_end().ends_with(before);
        let role = ObjectRole::after(before);
        if inside.starts_with("payload=") {
            // Spring prints the payload as it is, with any brackets that it holds.
            let headers = rest.rfind(", headers={").and_then(|at| Some(at + rest[at..].find("}]")? + 2));
            self.note_search(rest.len());
            self.leave_out(&[open, "payload=", ELLIPSIS, close]);
            return Some(headers.unwrap_or(length));
        } else if is_payload || is_values {
            // A statement can have any number of rows.
            while let Some(row) = rest[length..].strip_prefix(',').map(str::trim_start).filter(|_| is_values) {
                if !row.starts_with('(') || self.may_search == 0 {
                    break;
                }
                length = rest.len() - row.len() + self.bracketed(row).1;
            }
            self.leave_out(&[open, ELLIPSIS, close]);
        } else if open == "{" || open == "<" || ((is_class || role == ObjectRole::Subject) && starts_with_field(inside))
        {
            self.object(inside, [open, close], role, depth);
        } else if open == "(" && written.ends_with("<*> ") && is_quantity(inside) {
            // The same amount in another unit.
            self.shape.text.pop();
        } else if inside.is_empty() || (open == "[" && is_list_of_words(inside)) {
            self.push(open);
            self.push_word(inside, Some(SlotKind::Name));
            self.push(close);
        } else {
            return None;
        }
        Some(length)
    }

    fn object(&mut self, inside: &str, [open, close]: [&str; 2], role: ObjectRole, depth: u8) {
        let mut fields = if depth < DEEPEST { fault_fields(inside, role) } else { Vec::new() };
        fields.sort_by_key(|(name, _)| *name);
        let kept = self.keep.iter().filter_map(|pattern| Some(pattern.find(inside)?.as_str()));
        let kept: Vec<_> = kept.filter(|kept| !fields.iter().any(|(_, value)| value.contains(kept))).collect();
        self.leave_out(&[open, &kept.join(", ")]);
        for (at, (name, value)) in fields.iter().enumerate() {
            self.push(if at + kept.len() > 0 { ", " } else { "" });
            self.push(&masked(name, "", ""));
            self.push("=");
            // In a payload, `code` can be a product's or a country's.
            let may_vary = *name == "code" && role == ObjectRole::Unknown && !inside.contains("error");
            let is_word = value.starts_with(char::is_alphabetic) && !is_code(value, name, "");
            self.quoted_value(value, "\"", if may_vary && is_word { "" } else { name }, depth);
        }
        if fields.is_empty() && kept.is_empty() {
            self.shape.mark(ShapeOrigin::Vague);
            self.push(ELLIPSIS);
        }
        self.push(close);
    }
}
