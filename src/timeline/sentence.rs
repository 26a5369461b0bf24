//! A sentence that keeps parkwatch's own words apart from text that came from records, people and servers.

use std::fmt;

use crate::runtime::prelude::*;

/// The most characters of a quoted text.
const LONGEST_QUOTE: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum SentencePart {
    Words(String),
    /// On one line, and safe for a terminal.
    Quoted(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentence(pub Vec<SentencePart>);

pub(super) fn say(words: impl Into<String>) -> Sentence {
    Sentence::default().say(words)
}

pub(super) fn quote(text: impl ToString) -> Sentence {
    Sentence::default().quote(text)
}

impl Sentence {
    /// Only for parkwatch's own words, numbers and times.
    pub(super) fn say(mut self, words: impl Into<String>) -> Self {
        self.0.push(SentencePart::Words(words.into()));
        self
    }

    pub(super) fn quote(mut self, text: impl ToString) -> Self {
        let quoted = text::clean(&text::shorten(&text.to_string(), LONGEST_QUOTE)).into_owned();
        self.0.push(SentencePart::Quoted(quoted));
        self
    }

    /// Adds the words and then the text, unless the text is empty.
    pub(super) fn quote_after(self, words: &str, text: &str) -> Self {
        if text.is_empty() { self } else { self.say(words).quote(text) }
    }

    pub(super) fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub(super) fn markdown(&self) -> String {
        let part = |part: &SentencePart| match part {
            SentencePart::Words(words) => words.clone(),
            SentencePart::Quoted(quoted) => text::code_span(quoted),
        };
        self.0.iter().map(part).collect()
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(SentencePart::Words(text) | SentencePart::Quoted(text))| f.write_str(text))
    }
}

impl Serialize for Sentence {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A time in a sentence about the moment `beside`. It has a date only if that is another.
pub(super) fn time_beside(at: Millis, beside: Millis) -> String {
    const DAY: Millis = 86_400_000;
    if at / DAY == beside / DAY { text::clock(at) } else { text::time(at) }
}

pub(super) fn as_time<S: serde::Serializer>(at: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&text::time(*at))
}
