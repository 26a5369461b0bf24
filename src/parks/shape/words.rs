//! What the words of an error say about themselves, and about the part that follows them.
//!
//! Saved filters rest on these lists, since a wildcard never stands for a word of failure.

use std::sync::LazyLock;

use foldhash::fast::FixedState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// It says what went wrong, so it is never data.
    Failure,
    /// A unit or a time zone, which belongs to the number before it.
    Unit,
    /// A month or a day of the week.
    Calendar,
    /// A printed record follows, or a piece of one.
    Payload,
    /// A quoted piece of the input follows.
    Input,
    /// What another system answered follows.
    Answer,
    /// A code follows.
    Code,
    /// As a key of an answer, it describes the fault.
    Description,
}

const LISTS: [(Meaning, &str); 8] = [
    (
        Meaning::Failure,
        "abort aborted absent already bad banned blank blocked broken busy canceled cancelled cannot closed conflict \
         corrupt corrupted crashed deadline deadlock declined deleted denied deprecated disabled disconnected dropped \
         duplicate duplicated empty eof err error errors exceeded exceeds exception exhausted exists expired fail \
         failed failure fatal fault forbidden frozen full gone illegal inactive incompatible incomplete incorrect \
         insufficient interrupted invalid killed limit limited locked lost malformed mismatch missing negative no not \
         offline outage overflow overloaded panic quota refused rejected required reset revoked stale suspended \
         terminated throttled timed timeout too truncated unable unauthenticated unauthorized unavailable undefined \
         unexpected unhealthy unknown unprocessable unreachable unreadable unrecognized unresolved unsupported \
         unverified violates violation wrong",
    ),
    (
        Meaning::Unit,
        "b kb mb gb tb kib mib gib byte bytes ns ms millis milliseconds sec secs second seconds min mins minute \
         minutes hour hours utc gmt cet cest est edt pst pdt",
    ),
    (Meaning::Calendar, "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"),
    (Meaning::Payload, "payload record row event document parameters params args arguments headers contains"),
    (Meaning::Input, "input string parsing token entry literal"),
    (Meaning::Answer, "said says returned responded response replied reply answered got received body"),
    (Meaning::Code, "code status statuscode errorcode errno sqlstate sqlcode"),
    (
        Meaning::Description,
        "reason cause message msg detail details description desc title type kind result outcome field param rule",
    ),
];

static MEANINGS: LazyLock<std::collections::HashMap<&[u8], Meaning, FixedState>> = LazyLock::new(|| {
    LISTS.iter().flat_map(|(meaning, words)| words.split(' ').map(|word| (word.as_bytes(), *meaning))).collect()
});

/// Of one word, in any case.
pub fn meaning(word: &str) -> Option<Meaning> {
    let mut buffer = [0; 16];
    let lower = buffer.get_mut(..word.len())?;
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    MEANINGS.get(&*lower).copied()
}

/// Of the last word of a name such as `statusCode`.
pub fn last_meaning(name: &str) -> Option<Meaning> {
    parts(name).last().and_then(meaning)
}

/// The words of a text, and of each `snake_case` or `camelCase` name in it.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.bytes().position(|b| b.is_ascii_alphabetic())?..];
        let ends = |pair: &[u8]| {
            !pair[1].is_ascii_alphabetic() || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        };
        let (part, after) = rest.split_at(rest.as_bytes().windows(2).position(ends).map_or(rest.len(), |at| at + 1));
        rest = after;
        Some(part)
    })
}

/// Whether any word of a text says what went wrong. A path says nothing, whatever it is called.
pub fn tells_of_failure(text: &str) -> bool {
    let is_errno = |word: &str| {
        ["ECONN", "ENO", "ETIME", "EHOST", "ENET", "EACCES", "EPIPE", "EPERM"].iter().any(|it| word.starts_with(it))
    };
    let fails = |part| meaning(part) == Some(Meaning::Failure) || is_errno(part);
    text.split(' ').any(|word| is_exception(word) || (!word.contains(['/', '\\']) && parts(word).any(fails)))
}

/// Whether a word is the name of an exception's class.
pub fn is_exception(word: &str) -> bool {
    ["Exception", "Error"].iter().any(|ending| word.len() > ending.len() && word.ends_with(ending))
}

/// Whether a word only leads from the one before it to the next, as in `failed with 503` or `Error Number:2627`.
pub fn is_link_to_a_code(word: &str, before: &str) -> bool {
    ["with", "is", "was"].contains(&word)
        || (word.eq_ignore_ascii_case("number") && before.eq_ignore_ascii_case("error"))
}

/// Whether a word with digits is a status or an error's code, going by the word before it and the text after it.
pub fn is_code(word: &str, before: &str, after: &str) -> bool {
    let digits = word.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == '-' || c == '_');
    let letters = word[..word.len() - digits.len()].trim_end_matches(['-', '_']);
    let next = after.trim_start_matches([' ', '(', ':', '-', ']']);
    let next = &next[..next.bytes().take(24).take_while(u8::is_ascii_alphabetic).count()];
    let is_plural = next.ends_with('s') && !["ss", "us", "is", "as"].iter().any(|ending| next.ends_with(ending));
    let is_count = after.starts_with(' ') && (is_plural || meaning(next) == Some(Meaning::Unit));
    let is_status = word.len() == 3 && word.parse().is_ok_and(|status: u16| (300..600).contains(&status));
    let follows = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(before));
    let is_short = (1..=5).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    if !is_short {
        // SQLSTATE has letters among its digits, as in 40P01.
        return word.len() == 5
            && word.contains(|c: char| c.is_ascii_digit())
            && follows(&["sqlstate", "state", "code"]);
    }
    if !letters.is_empty() {
        return (digits.len() >= 3 && ["E", "ERR", "SQL", "PLS"].contains(&letters))
            || last_meaning(before) == Some(Meaning::Code);
    }
    let names_status = follows(&["http", "success", "failed"])
        || meaning(before) == Some(Meaning::Answer)
        || is_exception(before)
        || (after.starts_with(' ') && ["response", "status", "error"].iter().any(|it| it.eq_ignore_ascii_case(next)));
    let is_named = last_meaning(before) == Some(Meaning::Code);
    let is_numbered = follows(&["error", "err", "state"]) && word.len() >= 3;
    let has_phrase = is_status && STATUS_PHRASES.split(' ').any(|start| start == next);
    let is_bracketed = after.starts_with("] during") || (after.starts_with(')') && follows(&["error"]));
    let is_known = is_named || is_numbered || (is_status && (names_status || has_phrase || is_bracketed));
    (is_named && is_status) || (is_known && !is_count)
}

/// How the phrases of HTTP's statuses start, as in `503 Service Unavailable`.
const STATUS_PHRASES: &str = "Moved Found Temporary Permanent Bad Unauthorized Payment Forbidden Not Method Request \
     Conflict Gone Precondition Payload Unsupported Unprocessable Locked Too Internal Service Gateway Client Server";
