//! Finds the numbers, ids, times and addresses in an error. Outlines are made with these rules, so they cannot change.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// Stands for an id and a number alike, since an id in hex can be all digits.
pub const VALUE: &str = "<*>";

/// After one of these words a short number names the fault, as in `errno 104`, or an HTTP status does.
const BEFORE_CODES: [&str; 3] = ["code", "errno", "sqlstate"];
const BEFORE_STATUSES: [&str; 7] = ["status", "statuscode", "http", "error", "got", "returned", "responded"];

/// Names that hold digits and are no ids.
const NAMES: [&str; 19] = [
    "utf", "base", "sha", "md", "int", "uint", "float", "i", "u", "f", "ipv", "http", "tls", "iso", "rfc", "x", "s",
    "oauth", "v",
];
const SIZES: [&str; 13] = ["2", "3", "4", "5", "6", "8", "16", "32", "64", "256", "509", "3339", "8601"];

/// A character that every match has, which spares most texts the search; a pattern; and what replaces a match.
type Replacement = (u8, Regex, &'static str);

/// Parsers quote pieces of the input without escaping them, so no pairing of quotes can find where those end.
pub static REPLACEMENTS: LazyLock<Vec<Replacement>> = LazyLock::new(|| {
    [
        (b'J', r"(?s)Unexpected token .*?is not valid JSON", "Unexpected token '…', \"…\" is not valid JSON"),
        (b'J', r"(?s)Unexpected token .{1,2} in JSON", "Unexpected token '…' in JSON"),
        (b'J', r#"(?s)".*" is not valid JSON"#, "\"…\" is not valid JSON"),
        (b'U', r"(?s)Unexpected character \('.{1,2}' \(code [^)]*\)\)", "Unexpected character ('…')"),
        (b'[', r"(?s)\s+at \[Source: .*", ""),
        (b'\n', r"(?s)\n\s+at .*", ""),
        (b'/', r"(?-u:\b)[a-z][a-z0-9+]*://([^/\s'\x22]*@)?([^/\s'\x22?]*)[^\s'\x22]*", "$2/…"),
        (b'@', r"[\w.+-]+@[\w-]+(\.[\w-]+)+", VALUE),
        (b'-', r"(?-u)\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z| ?[+-]\d\d:?\d\d)?)?", VALUE),
    ]
    .into_iter()
    .filter_map(|(sign, pattern, shape)| Some((sign, Regex::new(pattern).ok()?, shape)))
    .collect()
});

/// Takes out what is found by a pattern, and not word by word.
pub fn replace_patterns(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for (sign, pattern, shape) in REPLACEMENTS.iter() {
        if memchr::memchr(*sign, text.as_bytes()).is_some() && pattern.is_match(&text) {
            text = pattern.replace_all(&text, *shape).into_owned().into();
        }
    }
    text
}

/// Whether a byte is an ASCII letter, a digit or `_`.
static IS_IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

/// A word runs through the hyphens of a uuid or `tx-1`, and the dots of `1.5` or an address.
pub fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let joins = |at: usize, c: char| match c {
        '-' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        '.' | ':' | ',' => bytes[at - 1].is_ascii_digit() && bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        _ => c.is_alphanumeric() || c == '_',
    };
    let mut at = 0;
    loop {
        at += bytes[at..].iter().take_while(|b| IS_IN_WORD[usize::from(**b)]).count();
        match text[at..].chars().next() {
            Some(c) if c != ' ' && joins(at, c) => at += c.len_utf8(),
            _ => return at,
        }
    }
}

/// A code of several words, such as `s3_upload_failed` or `user_17_not_found`, loses only the parts that vary.
pub fn mask<'a>(word: &'a str, before: &str, after: &str) -> Cow<'a, str> {
    // Most words are letters, with too few capitals to be random, and are not hex.
    let is_plain =
        word.bytes().skip(1).all(|b| b.is_ascii_lowercase()) && word.starts_with(|c: char| c.is_ascii_alphabetic());
    if is_plain && (word.len() < 6 || !word.bytes().all(|b| b.is_ascii_hexdigit())) {
        return word.into();
    }
    let is_one_case = || !word.contains(char::is_uppercase) || !word.contains(char::is_lowercase);
    let parts = || word.split('_').zip([before].into_iter().chain(word.split('_')));
    let varies = |(part, before): (&str, &str)| is_value(part, before, after);
    if !parts().any(varies) {
        word.into()
    } else if is_one_case() && !word.contains('-') && (word.matches('_').count() > 1) {
        parts().map(|part| if varies(part) { VALUE } else { part.0 }).collect::<Vec<_>>().join("_").into()
    } else {
        VALUE.into()
    }
}

fn is_value(word: &str, before: &str, after: &str) -> bool {
    if word.contains(|c: char| c.is_ascii_digit()) {
        return !names_the_fault(word, before, after) && !is_name(word);
    }
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed_case = (word.len() * 3 / 10..word.len()).contains(&capitals);
    let is_random = word.len() >= 12 && is_mixed_case && !word.contains('-') && !is_name(word);
    is_random || (word.len() >= 6 && word.bytes().all(|b| b.is_ascii_hexdigit()))
}

fn names_the_fault(word: &str, before: &str, after: &str) -> bool {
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
    (SIZES.contains(&&word[stem.len()..]) && known(stem)) || word.ends_with("Exception") || word.ends_with("Error")
}

/// No name has this digit.
pub const FILLER: char = '7';

/// The same text with `FILLER` for the digits of its numbers and ids. The rules above must find the same in both, so
/// statuses and the sizes in names stay, and so does whether an id starts and ends with a letter.
pub fn with_filler(text: &str) -> String {
    let (original, mut bytes, mut at) = (text.as_bytes(), text.as_bytes().to_vec(), 0);
    let run = |from: usize, holds: fn(&u8) -> bool| from + original[from..].iter().take_while(|b| holds(b)).count();
    let is_hex = |b: &u8| matches!(b, b'0'..=b'9' | b'a'..=b'f' | b'-');
    while let Some(start) = original[at..].iter().position(u8::is_ascii_digit).map(|found| at + found) {
        let id = start - original[at..start].iter().rev().take_while(|b| is_hex(b)).count()..run(start, is_hex);
        let is_alone = [id.start.wrapping_sub(1), id.end]
            .iter()
            .all(|at| original.get(*at).is_none_or(|b| b" \"'/=,()[]:.".contains(b)));
        let dashes = || original[id.clone()].iter().positions(|b| *b == b'-');
        let is_id = is_alone && id.len() >= 16 && (dashes().next().is_none() || dashes().eq([8, 13, 18, 23]));
        if is_id {
            bytes[id.clone()].iter_mut().filter(|b| **b != b'-').for_each(|b| *b = FILLER as u8);
            [id.start, id.end - 1].into_iter().filter(|at| original[*at] > b'9').for_each(|at| bytes[at] = b'a');
        }
        at = id.end;
        let mut next = if is_id { at } else { start };
        while next < at {
            let end = run(next, u8::is_ascii_digit);
            let follows_letter = text[..next].trim_end_matches('-').ends_with(|c: char| c.is_ascii_alphabetic());
            let is_status = text[next..end].parse().is_ok_and(|status: u16| (300..600).contains(&status));
            if !(is_status || (follows_letter && SIZES.contains(&&text[next..end]))) {
                bytes[next..end].fill(FILLER as u8);
            }
            next = run(end, |b| !b.is_ascii_digit());
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.to_owned())
}
