//! Judges a park or a record by a filter, and says so when that takes the record's own bytes.

use super::Field;
use super::comparison::Comparison;
use super::parse::{Expr, Filter, Operand, Term};
use crate::record::{Decoding, Record, RecordPart, SchemaId};

/// The fields that a bare word is looked for in, before the key, the headers and the body.
const WORD_FIELDS: [Field; 6] =
    [Field::Reason, Field::Step, Field::Tenant, Field::Event, Field::Destination, Field::Error];

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Absent,
    /// Only the record can tell.
    Unknown,
    Number(i64),
    Text(&'a str),
    /// Text that many parks share, with a small id that is unique across fields. It is judged once for each id.
    Shared(u32, &'a str),
}

/// The shape of a park's error, which `reason` is compared with as well as with its field. Each answer is `None` if
/// only the record can tell.
pub trait ReasonShape {
    fn text(&self) -> Option<&str>;
    /// Whether a group of this name takes it in.
    fn is_named(&self, name: &str) -> Option<bool>;
}

/// Something that can be filtered. `Key` and `Value` are taken from its record, and `Age` from its `Time`.
pub trait Filterable {
    fn field(&self, field: Field) -> Value<'_>;
    fn record(&self) -> Option<&Record<'_>>;

    fn decoding(&self, part: RecordPart) -> &Decoding {
        self.record().map_or(&Decoding::Plain, |record| record.decoding(part))
    }

    /// With a small id, if many parks share it. It is judged once for each id.
    fn shape(&self) -> Option<(&dyn ReasonShape, Option<u32>)> {
        None
    }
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

/// Applies a filter to many parks or records, and remembers what it can between them.
pub struct Matcher {
    filter: Filter,
    terms: Vec<TermState>,
}

#[derive(Default)]
struct TermState {
    /// Whether each shared text passed, by its id.
    shared: Vec<Option<bool>>,
    /// Likewise for each shape.
    shapes: Vec<Option<Option<bool>>>,
    was_looked_for: bool,
    was_found: bool,
}

impl Filter {
    pub fn matcher(&self) -> Matcher {
        Matcher { filter: self.clone(), terms: self.0.terms.iter().map(|_| TermState::default()).collect() }
    }
}

impl Matcher {
    /// `None` if the answer depends on something that the subject does not know, or that could not be decoded.
    pub fn judge(&mut self, subject: &impl Filterable) -> Option<bool> {
        judge(&self.filter.0.root, &self.filter.0.terms, &mut self.terms, subject)
    }

    /// Each header, path or schema id that was looked for and that no record had: most likely it is misspelt.
    pub fn never_found(&self) -> impl Iterator<Item = &str> {
        let terms = self.filter.0.terms.iter().zip(&self.terms);
        let missing = terms.filter(|(_, state)| state.was_looked_for && !state.was_found);
        missing.map(|(term, _)| &self.filter.0.text[term.at.clone()])
    }

    pub fn warnings(&self) -> Vec<String> {
        self.never_found().map(|name| format!("no record read has {name}")).collect()
    }
}

fn judge(expr: &Expr, terms: &[Term], states: &mut [TermState], subject: &impl Filterable) -> Option<bool> {
    match expr {
        Expr::Term(index) => states[*index].judge(&terms[*index], subject),
        Expr::Not(inner) => judge(inner, terms, states, subject).map(|holds| !holds),
        Expr::Any(parts) => any(parts.iter().map(|part| judge(part, terms, states, subject))),
        Expr::All(parts) => {
            any(parts.iter().map(|part| judge(part, terms, states, subject).map(|holds| !holds))).map(|fails| !fails)
        }
    }
}

/// True if any is true, false if all are false, and otherwise unknown.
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

impl TermState {
    fn judge(&mut self, term: &Term, subject: &impl Filterable) -> Option<bool> {
        let comparison = &term.comparison;
        let passes = |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| comparison.key_or_header(bytes));
        match &term.operand {
            Operand::Field(Field::Key) => part_passes(comparison, RecordPart::Key, subject),
            Operand::Field(Field::Value) => part_passes(comparison, RecordPart::Value, subject),
            Operand::Field(Field::Schema) => {
                let id = SchemaId::of_value(subject.record()?);
                Some(self.any_passes(id.into_iter(), |id| comparison.text(id.bare().as_bytes())))
            }
            Operand::Field(Field::Age) => self.field(comparison, Field::Time, subject),
            Operand::Field(field) => self.field(comparison, *field, subject),
            Operand::Anywhere => {
                if WORD_FIELDS.iter().any(|field| self.field(comparison, *field, subject) == Some(true)) {
                    return Some(true);
                }
                let headers = subject.record()?.headers.iter().map(|header| Some(passes(header.value.as_deref())));
                let parts = [RecordPart::Key, RecordPart::Value].into_iter();
                any(headers.chain(parts.map(|part| part_passes(comparison, part, subject))))
            }
            Operand::Header(name) => {
                let named = subject.record()?.headers.iter().filter(|header| *header.name == *name.as_bytes());
                Some(self.any_passes(named, |header| {
                    matches!(comparison, Comparison::Present) || passes(header.value.as_deref())
                }))
            }
            Operand::Path(part, path) => {
                let body = match subject.decoding(*part) {
                    Decoding::Plain => subject.record()?.bytes(*part).unwrap_or_default(),
                    decoding => decoding.json()?,
                };
                // Until the path has been found once, any value at it is news.
                let is_wanted = |json: &[u8]| !self.was_found || comparison.json(json);
                let values = if path.surely_lacks(body, is_wanted) { Vec::new() } else { path.find(body) };
                Some(self.any_passes(values.iter(), |json| comparison.json(json)))
            }
        }
    }

    fn any_passes<T>(&mut self, mut values: impl Iterator<Item = T>, passes: impl Fn(T) -> bool) -> bool {
        self.was_looked_for = true;
        values.any(|value| {
            self.was_found = true;
            passes(value)
        })
    }

    fn field(&mut self, comparison: &Comparison, field: Field, subject: &impl Filterable) -> Option<bool> {
        let by_value = self.value(comparison, field, subject.field(field));
        let shape = (field == Field::Reason && by_value != Some(true)).then(|| subject.shape()).flatten();
        let Some((shape, id)) = shape else { return by_value };
        let judge = || match comparison {
            Comparison::Equals(name) => shape.is_named(name),
            _ => shape.text().map(|text| passes(comparison, field, text)),
        };
        any([by_value, id.map_or_else(judge, |id| remembered(&mut self.shapes, id, judge))].into_iter())
    }

    fn value(&mut self, comparison: &Comparison, field: Field, value: Value) -> Option<bool> {
        match value {
            Value::Absent => Some(false),
            Value::Unknown => None,
            Value::Number(number) => Some(comparison.number(number)),
            Value::Text(text) => Some(passes(comparison, field, text)),
            Value::Shared(id, text) => Some(remembered(&mut self.shared, id, || passes(comparison, field, text))),
        }
    }
}

/// Whether a whole key or value passes. Of one that could not be decoded, that is not known.
fn part_passes(comparison: &Comparison, part: RecordPart, subject: &impl Filterable) -> Option<bool> {
    let Some(bytes) = subject.record()?.bytes(part) else { return Some(false) };
    let bytes_pass = || if part == RecordPart::Key { comparison.key_or_header(bytes) } else { comparison.body(bytes) };
    match subject.decoding(part) {
        _ if matches!(comparison, Comparison::Present) => Some(true),
        Decoding::Plain | Decoding::PerhapsNumber => Some(bytes_pass()),
        // Text in a field of bytes is only base64 in the JSON.
        Decoding::Json(_) if matches!(comparison, Comparison::Pattern(..)) && bytes_pass() => Some(true),
        Decoding::Json(decoded) => Some(comparison.json(&decoded.json)),
        Decoding::Failed(failure) => (failure.has_no_source && bytes_pass()).then_some(true),
    }
}

fn remembered<T: Copy>(answers: &mut Vec<Option<T>>, id: u32, judge: impl FnOnce() -> T) -> T {
    if answers.len() <= id as usize {
        answers.resize(id as usize + 1, None);
    }
    *answers[id as usize].get_or_insert_with(judge)
}

/// A destination is a list, and a reason is a code and a message, so each part counts as well as the whole.
fn passes(comparison: &Comparison, field: Field, text: &str) -> bool {
    let passes = |part: &str| comparison.text(part.as_bytes());
    passes(text)
        || match field {
            Field::Destination => text.split(',').map(str::trim).any(passes),
            Field::Reason => text.split_once(": ").is_some_and(|(code, message)| passes(code) || passes(message)),
            _ => false,
        }
}
