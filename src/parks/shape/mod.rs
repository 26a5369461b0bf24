//! Reduces an error's text to its shape, so that one cause is one group whatever ids and values it quotes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// How much of an error is looked at, in bytes, and how long a shape can be, in characters.
const READ: usize = 2048;
const KEEP: usize = 240;

/// Parsers quote pieces of the input without escaping them, so no pairing of quotes can find where those end.
static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"(?s)Unexpected token .*?is not valid JSON", "Unexpected token '…', \"…\" is not valid JSON"),
        (r"(?s)Unexpected token .{1,2} in JSON", "Unexpected token '…' in JSON"),
        (r#"(?s)".*" is not valid JSON"#, "\"…\" is not valid JSON"),
        (r"(?s)Unexpected character \('.{1,2}' \(code [^)]*\)\)", "Unexpected character ('…')"),
        (r"(?s)\s+at \[Source: .*", ""),
        (r"(?s)\n\s+at .*", ""),
        (r"(?-u:\b)[a-z][a-z0-9+]*://([^/\s'\x22]*@)?([^/\s'\x22?]*)[^\s'\x22]*", "$2/…"),
        (r"[\w.+-]+@[\w-]+(\.[\w-]+)+", VALUE),
        (r"(?-u)\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z| ?[+-]\d\d:?\d\d)?)?", VALUE),
    ]
    .into_iter()
    .filter_map(|(pattern, shape)| Some((Regex::new(pattern).ok()?, shape)))
    .collect()
});

/// Stands for an id and a number alike, since an id in hex can be all digits.
const VALUE: &str = "<*>";

/// After one of these words a short number names the fault, as in `errno 104`, or an HTTP status does.
const BEFORE_CODES: [&str; 3] = ["code", "errno", "sqlstate"];
const BEFORE_STATUSES: [&str; 7] = ["status", "statuscode", "http", "error", "got", "returned", "responded"];

/// Names that hold digits and are no ids.
const NAMES: [&str; 19] = [
    "utf", "base", "sha", "md", "int", "uint", "float", "i", "u", "f", "ipv", "http", "tls", "iso", "rfc", "x", "s",
    "oauth", "v",
];

pub fn shape(error: &str) -> String {
    let mut text = error[..error.floor_char_boundary(READ)].to_owned();
    for (rule, shape) in RULES.iter() {
        if rule.is_match(&text) {
            text = rule.replace_all(&text, *shape).into_owned();
        }
    }
    let mut shape = String::new();
    let (mut rest, mut last_word) = (text.trim(), "");
    while let Some(c) = rest.chars().next() {
        let taken = if c.is_alphanumeric() || c == '_' {
            let word = &rest[..word_length(rest)];
            push_word(&mut shape, word, last_word, &rest[word.len()..]);
            last_word = if word == "with" { last_word } else { word };
            word.len()
        } else if let Some((length, mask)) = enclosed(rest, c, shape.ends_with(char::is_alphanumeric)) {
            shape.push_str(mask);
            length
        } else {
            if !c.is_whitespace() {
                shape.push(c);
            } else if !shape.ends_with(' ') {
                shape.push(' ');
            }
            c.len_utf8()
        };
        rest = &rest[taken..];
    }
    if let Some((cut, _)) = shape.char_indices().nth(KEEP) {
        shape.replace_range(cut.., "…");
    }
    shape
}

/// A word runs through the hyphens of a uuid or `tx-1`, and the dots of `1.5` or an address.
fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let joins = |at: usize, c: char| match c {
        '-' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        '.' | ':' | ',' => bytes[at - 1].is_ascii_digit() && bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        _ => c.is_alphanumeric() || c == '_',
    };
    text.char_indices().find(|&(at, c)| !joins(at, c)).map_or(text.len(), |(at, _)| at)
}

/// `before` is the word before it, and `after` the rest of the error.
fn push_word(shape: &mut String, word: &str, before: &str, after: &str) {
    let masked = mask(word, before, after);
    if masked == VALUE && shape.ends_with(" -") {
        shape.pop();
    }
    // A list of any length is one shape.
    match [", ", ",", " "].into_iter().find_map(|gap| shape.strip_suffix(gap)) {
        Some(head) if masked == VALUE && head.ends_with(VALUE) => shape.truncate(head.len()),
        _ => shape.push_str(&masked),
    }
}

/// A code of several words, such as `s3_upload_failed` or `user_17_not_found`, loses only the parts that vary.
fn mask<'a>(word: &'a str, before: &str, after: &str) -> Cow<'a, str> {
    let is_one_case = !word.contains(char::is_uppercase) || !word.contains(char::is_lowercase);
    let parts = || word.split('_').zip([before].into_iter().chain(word.split('_')));
    let varies = |(part, before): (&str, &str)| is_value(part, before, after);
    if !parts().any(varies) {
        word.into()
    } else if is_one_case && !word.contains('-') && (word.matches('_').count() > 1) {
        parts().map(|part| if varies(part) { VALUE } else { part.0 }).collect::<Vec<_>>().join("_").into()
    } else {
        VALUE.into()
    }
}

fn is_value(word: &str, before: &str, after: &str) -> bool {
    if word.contains(|c: char| c.is_ascii_digit()) {
        return !is_code(word, before, after) && !is_name(word);
    }
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed_case = (word.len() * 3 / 10..word.len()).contains(&capitals);
    let is_random = word.len() >= 12 && is_mixed_case && !word.contains('-') && !is_name(word);
    is_random || (word.len() >= 6 && word.bytes().all(|b| b.is_ascii_hexdigit()))
}

fn is_code(word: &str, before: &str, after: &str) -> bool {
    let follows = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(before));
    let is_count =
        after.strip_prefix(' ').and_then(|after| after.split(' ').next()).is_some_and(|noun| noun.ends_with('s'));
    let is_status = word.parse().is_ok_and(|status: u16| (300..600).contains(&status)) && !is_count;
    word.starts_with("ORA-") || (follows(&BEFORE_CODES) && word.len() <= 5) || (follows(&BEFORE_STATUSES) && is_status)
}

/// Whether a word with digits is a name such as `utf-8`, `int64` or `S3UploadException`.
fn is_name(word: &str) -> bool {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let known = |stem: &str| NAMES.iter().any(|name| name.eq_ignore_ascii_case(stem.trim_end_matches('-')));
    let size =
        ["2", "3", "4", "5", "6", "8", "16", "32", "64", "256", "509", "3339", "8601"].contains(&&word[stem.len()..]);
    (size && known(stem)) || word.ends_with("Exception") || word.ends_with("Error")
}

/// The length and the mask of a quoted value or a printed object that starts here. One that is cut off runs to the end.
fn enclosed(text: &str, open: char, after_word: bool) -> Option<(usize, &'static str)> {
    let (close, mask) = match open {
        '"' => ('"', "\"…\""),
        '\'' if !after_word => ('\'', "'…'"),
        '`' => ('`', "`…`"),
        '“' => ('”', "\"…\""),
        '{' => ('}', "{…}"),
        _ => return text.starts_with("=(").then(|| (text.find(')').map_or(text.len(), |end| end + 1), "=(…)")),
    };
    let (mut depth, mut escaped) = (1, false);
    for (at, c) in text.char_indices().skip(1) {
        let end = at + c.len_utf8();
        let apostrophe = c == '\'' && text[end..].starts_with(char::is_alphabetic);
        depth += i32::from(c == '{' && open == '{') - i32::from(c == close && !escaped && !apostrophe);
        if depth == 0 {
            return Some((end, mask));
        }
        escaped = c == '\\' && !escaped;
    }
    Some((text.len(), mask))
}

#[cfg(test)]
mod tests;
