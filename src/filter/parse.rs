//! Turns a filter's text into terms joined by `and`, `or` and `not`.

use std::cmp::Ordering::{Greater, Less};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use super::comparison::{Comparison, Op};
use super::field::{self, Field};
use crate::record::json_path::JsonPath;
use crate::record::text::clean;
use crate::record::{Millis, RecordPart};

const MAX_LENGTH: usize = 16_384;
const MAX_DEPTH: usize = 32;

/// Longer spellings first. The flag negates the comparison.
const OPERATORS: [(&str, Op, bool); 11] = [
    ("==", Op::Is, false),
    ("=~", Op::Matches, false),
    ("!=", Op::Is, true),
    ("!~", Op::Matches, true),
    ("<=", Op::Order(Less, true), false),
    (">=", Op::Order(Greater, true), false),
    ("=", Op::Is, false),
    ("~", Op::Matches, false),
    (":", Op::Colon, false),
    ("<", Op::Order(Less, false), false),
    (">", Op::Order(Greater, false), false),
];

type Parse<T> = Result<T, FilterError>;
type BuiltComparison = Result<Comparison, String>;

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
    Path(RecordPart, JsonPath),
}

impl Filter {
    pub fn parse(text: &str, now: Millis) -> Parse<Self> {
        if text.len() > MAX_LENGTH {
            let problem = format!("a filter has at most {MAX_LENGTH} bytes, and this one has {}", text.len());
            return Err(FilterError { text: String::new(), at: 0..0, problem });
        }
        let mut parser = Parser { text, at: 0, now, terms: Vec::new() };
        let root = parser.or_list(0)?;
        if !parser.rest().is_empty() {
            return Err(parser.error_here("this `)` closes nothing"));
        }
        Ok(Self(Arc::new(Parsed { text: text.to_owned(), root, terms: parser.terms })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn uses(&self, field: Field) -> bool {
        self.0.terms.iter().any(|term| matches!(term.operand, Operand::Field(used) if used == field))
    }

    /// Refuses the fields that only parks have, for a topic that holds none.
    pub fn check_for_plain_records(&self, topic: &str) -> Result<(), FilterError> {
        let is_wrong = |term: &&Term| matches!(term.operand, Operand::Field(field) if field.only_for_parks());
        let Some(term) = self.0.terms.iter().find(is_wrong) else { return Ok(()) };
        let name = &self.0.text[term.at.clone()];
        let problem =
            format!("only parks have `{name}`, and {topic} is no dead-letter topic; try `.{name}` or `header.{name}`");
        Err(FilterError { text: self.0.text.clone(), at: term.at.clone(), problem })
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

struct Parser<'a> {
    text: &'a str,
    at: usize,
    now: Millis,
    terms: Vec<Term>,
}

impl<'a> Parser<'a> {
    fn or_list(&mut self, depth: usize) -> Parse<Expr> {
        let mut choices = vec![self.and_list(depth)?];
        while self.keyword("or") || self.symbol("||") {
            choices.push(self.and_list(depth)?);
        }
        Ok(Expr::Any(choices))
    }

    fn and_list(&mut self, depth: usize) -> Parse<Expr> {
        let mut parts = vec![self.part(depth)?];
        while !(self.at_end_of_list() || self.rest().starts_with("||") || self.at_word("or")) {
            let _ = self.keyword("and") || self.symbol("&&");
            parts.push(self.part(depth)?);
        }
        Ok(Expr::All(parts))
    }

    fn part(&mut self, depth: usize) -> Parse<Expr> {
        if depth > MAX_DEPTH {
            return Err(self.error_here(&format!("a filter nests at most {MAX_DEPTH} deep")));
        }
        if self.keyword("not") || self.symbol("!") {
            return Ok(Expr::Not(Box::new(self.part(depth + 1)?)));
        }
        let start = self.at;
        if self.symbol("(") {
            let inner = self.or_list(depth + 1)?;
            let never_closed = "this `(` is never closed";
            return self.symbol(")").then_some(inner).ok_or_else(|| self.error_at(start..start + 1, never_closed));
        }
        if self.rest().starts_with(['&', '|', ',']) {
            return Err(self.error_here("join terms with `and` or `or`"));
        }
        if self.at_end_of_list() || self.at_word("and") || self.at_word("or") {
            return Err(self.error_here("a word or a comparison, such as `tenant = 42`, is missing here"));
        }
        self.term()
    }

    fn term(&mut self) -> Parse<Expr> {
        let start = self.at;
        if self.rest().starts_with('/') {
            let source = self.quoted()?;
            return self.add_term(Operand::Anywhere, start..self.at, start, Comparison::regex(&source));
        }
        if self.rest().starts_with(is_quote) {
            let words = self.quoted()?;
            return self.add_term(Operand::Anywhere, start..self.at, start, Comparison::contains(&words));
        }
        if self.keyword("has") {
            let at = self.name();
            return self.add_term(self.operand(at.clone())?, at, start, Ok(Comparison::Present));
        }
        let at = self.name();
        let name = &self.text[at.clone()];
        let rest = self.rest();
        let Some((spelling, op, negated)) = OPERATORS.into_iter().find(|(spelling, ..)| rest.starts_with(spelling))
        else {
            return self.bare_word(at);
        };
        if name.is_empty() {
            return Err(self.error_here(&format!("a field is missing before `{spelling}`")));
        }
        let operand = self.operand(at.clone())?;
        self.at += spelling.len();
        let (from, value) = self.value(op)?;
        let field = if let Operand::Field(field) = operand { Some(field) } else { None };
        let comparison = Comparison::build(field, op, &value, self.now);
        let term = self.add_term(operand, at, from, comparison)?;
        Ok(if negated { Expr::Not(Box::new(term)) } else { term })
    }

    fn bare_word(&mut self, at: Range<usize>) -> Parse<Expr> {
        let word = &self.text[at.clone()];
        if word.starts_with('.') || word.starts_with("$.") || word.starts_with("header.") {
            return Err(self.error_at(at, &format!("compare it, as in `{word} = 1`, or write `has {word}`")));
        }
        let is_operator_in_words =
            ["is", "in", "like", "contains", "matches"].into_iter().any(|operator| self.at_word(operator));
        if is_operator_in_words && Field::named(word).is_some() {
            return Err(self.error_here("compare with =, !=, :, ~, < or >, or put a phrase in quotes"));
        }
        if word.len() > 1 && word.starts_with('-') && word.parse::<f64>().is_err() {
            return Err(self.error_at(at, &format!("write `not {}`, or put the word in quotes", &word[1..])));
        }
        self.add_term(Operand::Anywhere, at.clone(), at.start, Comparison::contains(word))
    }

    fn add_term(&mut self, operand: Operand, at: Range<usize>, from: usize, built: BuiltComparison) -> Parse<Expr> {
        let comparison = built.map_err(|problem| self.error_at(from..self.at, &problem))?;
        self.terms.push(Term { operand, comparison, at });
        Ok(Expr::Term(self.terms.len() - 1))
    }

    fn operand(&self, at: Range<usize>) -> Parse<Operand> {
        let name = &self.text[at.clone()];
        let under = |prefixes: [&str; 2]| prefixes.into_iter().find_map(|prefix| name.strip_prefix(prefix));
        if let Some(header) = under(["header.", "headers."]).filter(|header| !header.is_empty()) {
            return Ok(Operand::Header(header.trim_matches('"').to_owned()));
        }
        let is_path = |path: &&str| path.starts_with(['.', '[']);
        let (part, path) = match name.strip_prefix("key").filter(is_path) {
            Some(path) => (RecordPart::Key, path),
            None => (RecordPart::Value, under(["value", "body"]).filter(is_path).unwrap_or(name)),
        };
        if path.starts_with(['.', '[']) || path.starts_with("$.") {
            let path = path.parse().map_err(|problem: String| self.error_at(at, &problem))?;
            return Ok(Operand::Path(part, path));
        }
        Field::named(name).map(Operand::Field).ok_or_else(|| self.error_at(at, &unknown_field(name)))
    }

    /// Takes a field, header or path name, or a bare word. Quotes after a dot belong to the name.
    fn name(&mut self) -> Range<usize> {
        let rest = self.rest();
        let (mut quoted, mut last) = (false, ' ');
        let end = rest.char_indices().find(|&(index, c)| {
            quoted ^= c == '"' && (quoted || last == '.');
            last = c;
            !quoted && (ends_word(&rest[index..]) || OPERATORS.iter().any(|(op, ..)| rest[index..].starts_with(op)))
        });
        let start = self.at;
        self.at += end.map_or(rest.len(), |(index, _)| index);
        start..self.at
    }

    fn value(&mut self, op: Op) -> Parse<(usize, String)> {
        let rest = self.rest();
        let start = self.at;
        if rest.starts_with(is_quote) || (op == Op::Matches && rest.starts_with('/')) {
            return Ok((start, self.quoted()?));
        }
        let length = rest.char_indices().find(|&(index, _)| ends_word(&rest[index..])).map_or(rest.len(), |end| end.0);
        if length == 0 || rest.starts_with(['=', '<', '>', '~']) || self.at_word("and") || self.at_word("or") {
            return Err(self.error_here("a value is missing here; one with spaces or signs goes in quotes"));
        }
        self.at += length;
        let value = &rest[..length];
        if rest[length..].starts_with('(') || (op != Op::Matches && value.contains([',', '*', '|'])) {
            let advice = "for several values use `or`, for a pattern `~ /…/`, and for this very text, quotes";
            return Err(self.error_at(start..self.at, advice));
        }
        Ok((start, value.to_owned()))
    }

    /// Takes text between quotes or slashes. A backslash escapes only the closing mark, and in quotes a backslash.
    fn quoted(&mut self) -> Parse<String> {
        let start = self.at;
        let mut chars = self.text[start..].char_indices().peekable();
        let close = match chars.next().map_or('"', |(_, c)| c) {
            '“' => '”',
            '‘' => '’',
            open => open,
        };
        let mut value = String::new();
        while let Some((index, c)) = chars.next() {
            if c == close {
                self.at = start + index + c.len_utf8();
                if !self.text[self.at..].is_empty() && !ends_word(&self.text[self.at..]) {
                    return Err(self.error_here(&format!("a space is missing after the closing {close}")));
                }
                return Ok(value);
            }
            match chars.next_if(|&(_, next)| c == '\\' && (next == close || next == '\\')) {
                Some((_, '\\')) if close == '/' => value.push_str(r"\\"),
                Some((_, escaped)) => value.push(escaped),
                None => value.push(c),
            }
        }
        Err(self.error_at(start..self.text.len(), &format!("the closing {close} is missing")))
    }

    /// What is left to parse, after skipping white space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn at_end_of_list(&mut self) -> bool {
        self.rest().is_empty() || self.rest().starts_with(')')
    }

    fn at_word(&mut self, word: &str) -> bool {
        let split = self.rest().split_at_checked(word.len());
        split.is_some_and(|(head, tail)| head.eq_ignore_ascii_case(word) && (tail.is_empty() || ends_word(tail)))
    }

    fn keyword(&mut self, word: &str) -> bool {
        let found = self.at_word(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn error_at(&self, at: Range<usize>, problem: &str) -> FilterError {
        FilterError { text: self.text.to_owned(), at, problem: problem.to_owned() }
    }

    fn error_here(&self, problem: &str) -> FilterError {
        self.error_at(self.at..self.at, problem)
    }
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '\'' | '“' | '‘')
}

fn ends_word(rest: &str) -> bool {
    rest.starts_with(|c: char| c.is_whitespace() || c == '(' || c == ')') || matches!(rest.get(..2), Some("&&" | "||"))
}

fn unknown_field(name: &str) -> String {
    if name.is_empty() {
        return "a field, `header.NAME` or `.json.path` is missing here".to_owned();
    }
    let head = name.split_once('.').map(|(head, _)| head);
    let advice = match field::nearest(head.unwrap_or(name)) {
        Some("header") => "did you mean `header.NAME`?".to_owned(),
        Some(field) if head.is_none() => format!("did you mean `{field}`, or `.{name}` in the body?"),
        _ => format!("write `.{name}` for the body, `header.{name}` for a header, or put text in quotes"),
    };
    format!("no field `{name}`; {advice}")
}
