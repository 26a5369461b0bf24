//! Looks at the values of one key by searching for its name. That is far quicker than a skim, and settles most records.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::escapes::without_short_escapes;
use super::skim;

/// Values can hold each other, and each is read whole.
const MOST_MATCHES: usize = 8;

/// Whether JSON has a `\u`, which can stand for any character.
pub fn has_unicode_escape(json: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br"\u"));
    ESCAPE.find(json).is_some()
}

#[derive(Clone, Debug)]
pub struct KeySearch {
    /// Finds the key with its first quote. `None` for a key that has other spellings than with a `\u`.
    finder: Option<Finder<'static>>,
}

impl KeySearch {
    pub fn new(key: &str) -> Self {
        let is_plain = !key.is_empty() && !key.contains(|c: char| matches!(c, '"' | '\\' | '/') || c.is_control());
        Self { finder: is_plain.then(|| Finder::new(format!("\"{key}").as_bytes()).into_owned()) }
    }

    /// Whether it is sure that every value of the key passes, at any depth, provided that `json` is valid.
    ///
    /// With `in_strings`, the JSON that strings hold counts too. Without it, `passes` sees only values of this key.
    pub fn all_pass(&self, json: &[u8], in_strings: bool, mut passes: impl FnMut(&[u8]) -> bool) -> bool {
        let Some(finder) = &self.finder else { return false };
        let mut is_sure = |at: usize| match &json[at + finder.needle().len()..] {
            [b'"', b':', value @ ..] if !json[..at].ends_with(b"\\") => {
                skim::first_value(value).is_some_and(&mut passes)
            }
            [b'\\', b'"', b':', value @ ..] if in_strings => {
                skim::first_quoted_value(value).and_then(without_short_escapes).is_some_and(|value| passes(&value))
            }
            [b'"', b',' | b']' | b'}', ..] => true,
            [b'"', ..] => false,
            [b'\\', ..] => !in_strings,
            _ => true,
        };
        finder.find_iter(json).enumerate().all(|(count, at)| count < MOST_MATCHES && is_sure(at))
            && !has_unicode_escape(json)
    }
}
