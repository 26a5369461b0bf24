//! A profile's own rules for causes.

use std::borrow::Cow;

use regex::{Captures, Regex};
use serde::{Deserialize, Deserializer};

use super::numbers::VALUE;
use super::{Shape, ShapeOrigin, scan};

const LONGEST_NAME: usize = 200;

/// The profile's `[parks.causes]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CauseRules {
    /// What these match is always data. Where one has a group in brackets, only that is.
    #[serde(deserialize_with = "patterns")]
    data: Vec<Regex>,
    /// What these match is never data.
    #[serde(deserialize_with = "patterns")]
    keep: Vec<Regex>,
    /// The first that matches an error names its cause.
    named: Vec<NamedCause>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedCause {
    #[serde(deserialize_with = "name")]
    name: String,
    #[serde(deserialize_with = "pattern")]
    matches: Regex,
}

fn compile<E: serde::de::Error>(source: &str) -> Result<Regex, E> {
    let pattern = Regex::new(source).map_err(|error| {
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        E::custom(format!("`{source}` is not a regular expression: {why}"))
    })?;
    if pattern.is_match("") {
        return Err(E::custom(format!(
            "`{source}` matches the empty text, and so every error; make it need a character"
        )));
    }
    Ok(pattern)
}

fn pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Regex, D::Error> {
    compile(&String::deserialize(from)?)
}

fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Regex>, D::Error> {
    Vec::<String>::deserialize(from)?.iter().map(|source| compile(source)).collect()
}

fn name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    if name.trim().is_empty() || name.chars().count() > LONGEST_NAME {
        return Err(serde::de::Error::custom(format!("a cause's `name` needs 1 to {LONGEST_NAME} characters")));
    }
    Ok(name)
}

impl CauseRules {
    pub(super) fn is_empty(&self) -> bool {
        self.data.is_empty() && self.keep.is_empty() && self.named.is_empty()
    }

    pub(super) fn shape(&self, error: &str) -> Shape {
        if let Some(cause) = self.named.iter().find(|cause| cause.matches.is_match(error)) {
            return Shape::fixed(&cause.name);
        }
        let masked = self.data.iter().fold(Cow::Borrowed(error), without_data);
        let shape = scan::shape(&masked, &self.keep);
        if masked == error { shape } else { Shape { origin: ShapeOrigin::Rewritten, ..shape } }
    }
}

fn without_data<'a>(error: Cow<'a, str>, pattern: &Regex) -> Cow<'a, str> {
    let replace = |found: &Captures| {
        let (all, data) = (found.get_match(), found.get(1).unwrap_or(found.get_match()));
        [&error[all.start()..data.start()], VALUE, &error[data.end()..all.end()]].concat()
    };
    if pattern.is_match(&error) { pattern.replace_all(&error, replace).into_owned().into() } else { error }
}
