//! Reads the messages of one error from left to right, and writes its shape.

use std::ops::Range;

use regex::Regex;

use super::chain::{root_first, without_frames};
use super::enclosed::{bracketed, fault_fields, quoted, starts_with_field};
use super::numbers::{VALUE, mask, replace_patterns, word_length};
use super::words::{Meaning, is_code, is_exception, last_meaning, meaning, tells_of_failure};
use super::{ELLIPSIS, NEXT_LINE, Shape, ShapeOrigin, SlotKind, WRAPPED_BY};

/// A shape of more bytes than this keeps only so many words of its start and of its end.
const LONGEST_SHAPE: usize = 1500;
const WORDS_AT_EACH_END: usize = 50;
/// Starts what stands for the rest.
pub const DIGEST: &str = " [… #";
/// A quoted value or a word that is longer than this is data.
const LONGEST_VALUE: usize = 400;
/// How deep quotes and objects are looked into.
const DEEPEST: u8 = 3;
/// How often the whole text may be searched for the partners of quotes and brackets, which a hostile one never has.
const MOST_PASSES: usize = 16;
/// How many matches of the profile's `keep` rules count.
const MOST_KEPT: usize = 200;

/// `keep` matches text that is never data.
pub fn shape(error: &str, keep: &[Regex]) -> Shape {
    let error = without_frames(error);
    let mut scanner = Scanner { keep, may_search: MOST_PASSES * error.len().max(4096), ..Scanner::default() };
    scanner.shape.text.reserve(error.len().min(LONGEST_SHAPE));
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
    if chain.iter().map(|link| link.class.len() + link.message.len() + 2).sum::<usize>() < error.len() {
        scanner.shape.origin = ShapeOrigin::Rewritten;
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
        self.shape.origin = ShapeOrigin::Rewritten;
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
                before = if ["with", "is", "was"].contains(&&rest[..length]) { before } else { &rest[..length] };
                before = if before.len() > LONGEST_VALUE { "" } else { before };
                length
            } else if let Some(length) = self.enclosed(rest, c, before, depth) {
                before = "";
                length
            } else {
                self.shape.text.push(c);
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
        let is_input = matches!(introduced, Some(Meaning::Payload | Meaning::Input));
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
        let close = ["})]>"].iter().find_map(|all| all.get("{([<".find(open)?..)?.get(..1))?;
        let is_attached = written.trim_end_matches([' ', ':', '=']).ends_with(before);
        let is_payload = introduced == Some(Meaning::Payload) && is_attached && (open == "{" || inside.contains(','));
        let is_values = open == "(" && (self.in_statement || written.ends_with(")="));
        let is_class = before.starts_with(char::is_uppercase) && written.trim_end().ends_with(before);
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
        } else if open == "{" || open == "<" || (is_class && starts_with_field(inside)) {
            let is_answer = introduced == Some(Meaning::Answer) || is_code(before, "http", "");
            self.object(inside, [open, close], is_answer, depth);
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

    fn object(&mut self, inside: &str, [open, close]: [&str; 2], is_answer: bool, depth: u8) {
        let mut fields = if depth < DEEPEST { fault_fields(inside, is_answer) } else { Vec::new() };
        fields.sort_by_key(|(name, _)| *name);
        let kept = self.keep.iter().filter_map(|pattern| Some(pattern.find(inside)?.as_str()));
        let kept: Vec<_> = kept.filter(|kept| !fields.iter().any(|(_, value)| value.contains(kept))).collect();
        self.leave_out(&[open, &kept.join(", ")]);
        for (at, (name, value)) in fields.iter().enumerate() {
            self.push(if at + kept.len() > 0 { ", " } else { "" });
            self.push(&masked(name, "", ""));
            self.push("=");
            self.quoted_value(value, "\"", name, depth);
        }
        self.push(if fields.is_empty() && kept.is_empty() { ELLIPSIS } else { "" });
        self.push(close);
    }
}

/// The length of the word, number, host or path that `text` starts with.
fn name_length(text: &str) -> usize {
    let (mut at, mut end) = (0, 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        if c.is_alphanumeric() || c == '_' {
            at += word_length(rest);
        } else if rest.starts_with(VALUE) {
            at += VALUE.len();
        } else if matches!(c, '/' | '…') {
            at += c.len_utf8();
        } else if c == ':'
            && at < LONGEST_VALUE
            && text[..at].contains('.')
            && rest[1..].starts_with(|c: char| c.is_ascii_digit())
        {
            // A host's port.
            at += 1;
        } else if matches!(c, '.' | '\\' | '-' | '+' | '~' | '@' | '$' | '%' | '&') && at < end + 4 {
            at += 1;
            continue;
        } else {
            break;
        }
        end = at;
    }
    end
}

/// A name without its numbers and ids.
fn masked<'a>(name: &'a str, before: &str, after: &str) -> std::borrow::Cow<'a, str> {
    let starts_word = |c: char| c.is_alphanumeric() || c == '_';
    if name.bytes().any(|b| b.is_ascii_digit()) && is_code(name, before.split('/').next().unwrap_or(before), after) {
        return name.into();
    }
    if name.starts_with(starts_word) && word_length(name) == name.len() {
        return mask(name, before, after);
    }
    let (mut masked, mut rest) = (String::new(), name);
    while let Some(start) = rest.find(starts_word) {
        let end = start + word_length(&rest[start..]);
        masked.extend([&rest[..start], &mask(&rest[start..end], "", "")]);
        rest = &rest[end..];
    }
    // A path of any depth of numbered folders is one.
    while masked.contains("<*>/<*>") {
        masked = masked.replace("<*>/<*>", VALUE);
    }
    (masked + rest).into()
}

/// The length of the IPv6 or MAC address that `text` starts with.
fn hex_address_length(text: &str) -> Option<usize> {
    let length = text.bytes().take(48).take_while(|b| b.is_ascii_hexdigit() || *b == b':').count();
    let address = text[..length].trim_end_matches(':');
    let is_whole = !text[length..].starts_with(|c: char| c.is_alphanumeric() || c == '.');
    (length > 8 && is_whole && address.matches(':').count() >= 3).then_some(address.len())
}

/// The length of the further words of a name such as `Ana Maria Lopez`.
fn proper_name_length(first: &str, after: &str) -> usize {
    let is_capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().is_some_and(char::is_uppercase) && word.len() > 1 && letters.all(char::is_lowercase)
    };
    let mut length = 0;
    while let Some(next) = after[length..].strip_prefix(' ').filter(|_| length < 40 && is_capitalised(first)) {
        let word = &next[..name_length(next)];
        if !is_capitalised(word) || meaning(word) == Some(Meaning::Failure) {
            break;
        }
        length += 1 + word.len();
    }
    length
}

fn continues_a_date(after: &str) -> bool {
    let next = after.trim_start_matches([',', ' ']);
    next.starts_with(|c: char| c.is_ascii_digit())
        || (next.get(3..4) == Some(" ") && next.get(..3).and_then(meaning) == Some(Meaning::Calendar))
}

fn is_quantity(text: &str) -> bool {
    text.split_once(' ')
        .is_some_and(|(number, unit)| number.parse::<f64>().is_ok() && meaning(unit) == Some(Meaning::Unit))
}

fn is_list_of_words(text: &str) -> bool {
    let is_word = |item: &str| item.chars().all(|c| c.is_alphabetic() || c == '_') && !tells_of_failure(item);
    text.len() <= LONGEST_VALUE && text.contains(", ") && text.split(", ").all(is_word)
}

/// Whether an SQL statement starts with `word`.
fn starts_statement(word: &str, after: &str) -> bool {
    let is = |keyword: &str| word.eq_ignore_ascii_case(keyword);
    let comes = |place: usize, keyword: &str| {
        let near = &after[..after.floor_char_boundary(120)];
        near.split_whitespace().nth(place).is_some_and(|word| word.eq_ignore_ascii_case(keyword))
    };
    word.len() <= 6
        && (word == "SELECT"
            || ((is("insert") || is("merge") || is("upsert")) && comes(0, "into"))
            || (is("update") && comes(1, "set"))
            || (is("delete") && comes(0, "from") && comes(2, "where"))
            || (is("where") && comes(1, "=")))
}

/// The fault can be at either end of a long error. A digest of the middle keeps the faults there apart too.
fn shortened(shape: Shape) -> Shape {
    if shape.text.len() <= LONGEST_SHAPE {
        return shape;
    }
    // Spaces are counted and not bytes, so that the cut is at the same word however long the values before it are.
    let spaces = || shape.text.match_indices(' ').map(|(at, _)| at);
    let head = spaces().nth(WORDS_AT_EACH_END).unwrap_or(usize::MAX).min(LONGEST_SHAPE / 2);
    let tail = shape.text.rmatch_indices(' ').nth(WORDS_AT_EACH_END).map_or(0, |(at, _)| at);
    let [head, tail] =
        [head, tail.max(shape.text.len() - LONGEST_SHAPE / 2)].map(|at| shape.text.floor_char_boundary(at));
    let digest = xxhash_rust::xxh3::xxh3_64(&shape.text.as_bytes()[head..tail]) as u32;
    let mut short = Shape { words: shape.words, origin: ShapeOrigin::Rewritten, ..Shape::default() };
    for (part, then) in [(0..head, format!("{DIGEST}{digest:08x}]")), (tail..shape.text.len(), String::new())] {
        let mut at = part.start;
        for slot in shape.slots.iter().filter(|slot| part.start <= slot.range().start && slot.range().end <= part.end) {
            short.text.push_str(&shape.text[at..slot.range().start]);
            short.push_slot(&shape.text[slot.range()], slot.kind);
            at = slot.range().end;
        }
        short.text.extend([&shape.text[at..part.end], &then]);
    }
    short
}
