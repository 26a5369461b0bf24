//! A filter once it is parsed, and the error for one that does not parse.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use super::Field;
use super::comparison::Comparison;
use crate::record::json_path::JsonPath;
use crate::record::text::clean;

/// A parsed filter. Relative times were fixed when it was parsed, so it selects the same records later.
#[derive(Clone, Debug)]
pub struct Filter(pub(super) Arc<Parsed>);

#[derive(Debug)]
pub(super) struct Parsed {
    pub text: String,
    pub root: Expr,
    pub terms: Vec<Term>,
}

#[derive(Debug)]
pub(super) enum Expr {
    /// An index into the terms.
    Term(usize),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

#[derive(Debug)]
pub(super) struct Term {
    pub operand: Operand,
    pub comparison: Comparison,
    /// Where the operand is named in the filter's text.
    pub at: Range<usize>,
}

#[derive(Debug)]
pub(super) enum Operand {
    /// A bare word is looked for in the fields, the key, the headers and the body.
    Anywhere,
    Field(Field),
    Header(String),
    Path(JsonPath),
}

impl Filter {
    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn uses(&self, field: Field) -> bool {
        self.0.terms.iter().any(|term| matches!(term.operand, Operand::Field(used) if used == field))
    }

    /// Refuses the fields that only parks have, for a topic that holds none.
    pub fn check_for_plain_records(&self, topic: &str) -> Result<(), FilterError> {
        let wrong =
            self.0.terms.iter().find(|term| matches!(term.operand, Operand::Field(field) if field.only_for_parks()));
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
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FilterError {
    pub(super) text: String,
    pub(super) at: Range<usize>,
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
