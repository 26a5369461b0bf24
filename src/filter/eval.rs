//! Judges a park or a record by a filter, and says so when that takes the record's own bytes.

use super::check::Comparison;
use super::{Expr, Field, Filter, Operand, Term};
use crate::record::Record;

/// The fields that a bare word is looked for in, before the key, the headers and the body.
const WORDY: [Field; 6] = [Field::Reason, Field::Step, Field::Tenant, Field::Event, Field::Destination, Field::Error];

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Absent,
    /// Only the record can tell.
    Unknown,
    Number(i64),
    Text(&'a str),
    /// Text that many subjects share, so that it is judged once. Its small number is unique among all the fields.
    Shared(u32, &'a str),
}

/// Something that can be filtered. `Key` and `Value` are taken from its record, and `Age` from its `Time`.
pub trait Filterable {
    fn field(&self, field: Field) -> Value<'_>;
    fn record(&self) -> Option<&Record<'_>>;
}

impl Filterable for Record<'_> {
    fn field(&self, field: Field) -> Value<'_> {
        match field {
            Field::Time => Value::Number(self.timestamp),
            Field::Partition => Value::Number(self.partition.into()),
            Field::Offset => Value::Number(self.offset),
            Field::Size => Value::Number(self.size() as i64),
            _ => Value::Absent,
        }
    }

    fn record(&self) -> Option<&Record<'_>> {
        Some(self)
    }
}

/// A filter at work on many subjects.
pub struct Matcher {
    filter: Filter,
    terms: Vec<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By the number of a shared text: whether it passed.
    shared: Vec<Option<bool>>,
    sought: bool,
    found: bool,
}

impl Filter {
    pub fn matcher(&self) -> Matcher {
        Matcher { filter: self.clone(), terms: self.0.terms.iter().map(|_| Memory::default()).collect() }
    }
}

impl Matcher {
    /// `None` if the answer depends on something that the subject does not know.
    pub fn judge(&mut self, subject: &impl Filterable) -> Option<bool> {
        judge(&self.filter.0.root, &self.filter.0.terms, &mut self.terms, subject)
    }

    /// A warning for each header and path that was looked for and that no record had: most likely it is misspelt.
    pub fn warnings(&self) -> Vec<String> {
        let missing = self.filter.0.terms.iter().zip(&self.terms).filter(|(_, memory)| memory.sought && !memory.found);
        missing.map(|(term, _)| format!("no record read has {}", &self.filter.0.text[term.at.clone()])).collect()
    }
}

fn judge(expr: &Expr, terms: &[Term], memories: &mut [Memory], subject: &impl Filterable) -> Option<bool> {
    match expr {
        Expr::Term(index) => memories[*index].judge(&terms[*index], subject),
        Expr::Not(inner) => judge(inner, terms, memories, subject).map(|holds| !holds),
        Expr::Any(parts) => any(parts.iter().map(|part| judge(part, terms, memories, subject))),
        Expr::All(parts) => {
            any(parts.iter().map(|part| judge(part, terms, memories, subject).map(|holds| !holds))).map(|fails| !fails)
        }
    }
}

fn any(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut so_far = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return Some(true),
            Some(false) => {}
            None => so_far = None,
        }
    }
    so_far
}

impl Memory {
    fn judge(&mut self, term: &Term, subject: &impl Filterable) -> Option<bool> {
        let check = &term.check;
        let passes = |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| check.key_or_header(bytes));
        let body_passes = |record: &Record| record.value.as_deref().is_some_and(|body| check.body(body));
        match &term.place {
            Operand::Field(Field::Key) => Some(passes(subject.record()?.key.as_deref())),
            Operand::Field(Field::Value) => Some(body_passes(subject.record()?)),
            Operand::Field(Field::Age) => self.field(check, Field::Time, subject),
            Operand::Field(field) => self.field(check, *field, subject),
            Operand::Anywhere => {
                if WORDY.iter().any(|field| self.field(check, *field, subject) == Some(true)) {
                    return Some(true);
                }
                let record = subject.record()?;
                let headers = record.headers.iter().map(|header| header.value.as_deref());
                Some(headers.chain([record.key.as_deref()]).any(passes) || body_passes(record))
            }
            Operand::Header(name) => {
                let named = subject.record()?.headers.iter().filter(|header| *header.name == *name.as_bytes());
                Some(self.seek(named, |header| matches!(check, Comparison::Present) || passes(header.value.as_deref())))
            }
            Operand::Path(path) => {
                let values = path.find(subject.record()?.value.as_deref().unwrap_or_default());
                Some(self.seek(values.iter(), |json| check.json(json)))
            }
        }
    }

    fn seek<T>(&mut self, mut values: impl Iterator<Item = T>, passes: impl Fn(T) -> bool) -> bool {
        self.sought = true;
        values.any(|value| {
            self.found = true;
            passes(value)
        })
    }

    fn field(&mut self, check: &Comparison, field: Field, subject: &impl Filterable) -> Option<bool> {
        match subject.field(field) {
            Value::Absent => Some(false),
            Value::Unknown => None,
            Value::Number(number) => Some(check.number(number)),
            Value::Text(text) => Some(passes(check, field, text)),
            Value::Shared(number, text) => {
                let number = number as usize;
                if self.shared.len() <= number {
                    self.shared.resize(number + 1, None);
                }
                Some(*self.shared[number].get_or_insert_with(|| passes(check, field, text)))
            }
        }
    }
}

/// A destination is a list, and a reason is a code and a message, so each part counts as well as the whole.
fn passes(check: &Comparison, field: Field, text: &str) -> bool {
    let passes = |part: &str| check.text(part.as_bytes());
    passes(text)
        || match field {
            Field::Destination => text.split(',').map(str::trim).any(passes),
            Field::Reason => text.split_once(": ").is_some_and(|(code, message)| passes(code) || passes(message)),
            _ => false,
        }
}
