//! Finds where a word, a path or an address ends, and what kind of thing starts at some place in an error.

use std::borrow::Cow;

use super::numbers::{VALUE, mask, word_length};
use super::words::{Meaning, is_code, meaning, tells_of_failure};

/// A quoted value or a word that is longer than this is data.
pub const LONGEST_VALUE: usize = 400;

/// The length of the word, number, host or path that `text` starts with.
pub fn name_length(text: &str) -> usize {
    let (mut at, mut end) = (0, 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        if c.is_alphanumeric() || c == '_' {
            at += word_length(rest);
        } else if rest.starts_with(VALUE) {
            at += VALUE.len();
        } else if c == '\'' && at == end && at > 0 && &text[..at] != "b" && rest[1..].starts_with(char::is_alphabetic) {
            // An apostrophe, and not the start of Python's bytes.
            at += 1;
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
pub fn masked<'a>(name: &'a str, before: &str, after: &str) -> Cow<'a, str> {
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
pub fn hex_address_length(text: &str) -> Option<usize> {
    let length = text.bytes().take(48).take_while(|b| b.is_ascii_hexdigit() || *b == b':').count();
    let address = text[..length].trim_end_matches(':');
    let is_whole = !text[length..].starts_with(|c: char| c.is_alphanumeric() || c == '.');
    (length > 8 && is_whole && address.matches(':').count() >= 3).then_some(address.len())
}

/// The length of the further words of a name such as `Ana Maria Lopez`.
pub fn proper_name_length(first: &str, after: &str) -> usize {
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

pub fn continues_a_date(after: &str) -> bool {
    let next = after.trim_start_matches([',', ' ']);
    next.starts_with(|c: char| c.is_ascii_digit())
        || (next.get(3..4) == Some(" ") && next.get(..3).and_then(meaning) == Some(Meaning::Calendar))
}

pub fn is_quantity(text: &str) -> bool {
    text.split_once(' ')
        .is_some_and(|(number, unit)| number.parse::<f64>().is_ok() && meaning(unit) == Some(Meaning::Unit))
}

pub fn is_list_of_words(text: &str) -> bool {
    let is_word = |item: &str| item.chars().all(|c| c.is_alphabetic() || c == '_') && !tells_of_failure(item);
    text.len() <= LONGEST_VALUE && text.contains(", ") && text.split(", ").all(is_word)
}

/// Whether an SQL statement starts with `word`.
pub fn starts_statement(word: &str, after: &str) -> bool {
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
