//! The one filter language, for `/`, `--filter`, tail, export and replay.
//!
//! A filter answers yes, no, or "read the record": the park index settles what it can without a body, and the same
//! terms then judge the rest from their records.

mod check;
#[cfg(test)]
mod escape_tests;
mod eval;
mod field;
mod parse;
#[cfg(test)]
mod tests;
mod when;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use crate::record::Millis;
use crate::record::json_path::JsonPath;
use crate::record::text::clean;

pub use eval::{Filterable, Matcher, Value};
pub use field::{Field, STATES, complete};
pub use when::instant;

/// A parsed filter. Relative times were fixed when it was parsed, so it selects the same records later.
#[derive(Clone, Debug)]
pub struct Filter(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    text: String,
    root: Expr,
    terms: Vec<Term>,
}

#[derive(Debug)]
enum Expr {
    Term(usize),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

#[derive(Debug)]
struct Term {
    place: Operand,
    check: check::Comparison,
    /// Where the place is named in the filter's text.
    at: Range<usize>,
}

#[derive(Debug)]
enum Operand {
    Anywhere,
    Field(Field),
    Header(String),
    Path(JsonPath),
}

impl Filter {
    pub fn parse(text: &str, now: Millis) -> Result<Self, FilterError> {
        parse::parse(text, now).map(|parsed| Self(Arc::new(parsed)))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn uses(&self, field: Field) -> bool {
        self.0.terms.iter().any(|term| matches!(term.place, Operand::Field(used) if used == field))
    }

    /// Refuses the fields that only parks have, for a topic that holds none.
    pub fn check_for_plain_records(&self, topic: &str) -> Result<(), FilterError> {
        let wrong = self.0.terms.iter().find(|term| matches!(term.place, Operand::Field(field) if field.of_parks()));
        wrong.map_or(Ok(()), |term| {
            let name = &self.0.text[term.at.clone()];
            let problem = format!(
                "only parks have `{name}`, and {topic} is no dead-letter topic; try `.{name}` or `header.{name}`"
            );
            Err(FilterError { text: self.0.text.clone(), at: term.at.clone(), problem })
        })
    }
}

/// Two filters are equal only if one is a copy of the other, since the same text can mean other times.
impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What is wrong with a filter, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterError {
    text: String,
    at: Range<usize>,
    pub problem: String,
}

impl FilterError {
    /// Carets that stand under the wrong part when printed below the filter.
    pub fn pointer(&self) -> String {
        let width = |range: Range<usize>| clean(self.text.get(range).unwrap_or_default()).width();
        " ".repeat(width(0..self.at.start)) + &"^".repeat(width(self.at.clone()).max(1))
    }
}

impl fmt::Display for FilterError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "wrong filter: {}", clean(&self.problem))?;
        if self.text.is_empty() { Ok(()) } else { write!(f, "\n  {}\n  {}", clean(&self.text), self.pointer()) }
    }
}

impl std::error::Error for FilterError {}
