//! Reads an exception from a park, and words it as a reason. Stack traces are as Java prints them.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::source::{FieldSource, ParkFields};
use crate::record::utf8;
use crate::runtime::prelude::*;

const CAUSED_BY: &str = "\nCaused by: ";
/// Each cause is looked for in those before it, so a hostile stack trace must not have thousands.
const MOST_CAUSES: usize = 100;
static FIND_CAUSED_BY: LazyLock<Finder> = LazyLock::new(|| Finder::new(CAUSED_BY));

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExceptionTable {
    pub class: Option<FieldSource>,
    /// The class of the exception that `class` wraps. Without a `cause_message`, it is shown in its place.
    pub cause: Option<FieldSource>,
    pub cause_message: Option<FieldSource>,
    pub message: Option<FieldSource>,
    pub stack: Option<FieldSource>,
    /// How a wrapper starts its own part of the message, which runs to the first `; `.
    wrapper: Option<String>,
    /// The step that failed, by how the name of `class` ends.
    #[serde(default)]
    steps: BTreeMap<String, String>,
}

impl ExceptionTable {
    pub fn is_empty(&self) -> bool {
        [&self.class, &self.message, &self.stack].iter().all(|source| source.is_none())
    }

    pub fn step(&self, fields: ParkFields) -> Option<String> {
        if self.steps.is_empty() {
            return None;
        }
        let class = fields.text(&self.class)?;
        self.steps.iter().find(|(ending, _)| class.ends_with(*ending)).map(|(_, step)| step.clone())
    }

    /// One line, with the root cause, since one wrapper can hide several faults.
    pub fn reason(&self, fields: ParkFields) -> String {
        let stack = fields.unchecked_text(&self.stack).unwrap_or_default();
        let root = FIND_CAUSED_BY.find_iter(&stack).last().map(|at| {
            let cause = &stack[at + CAUSED_BY.len()..];
            utf8::lossy(&cause[..memchr::memchr(b'\n', cause).map_or(cause.len(), |end| end + 1)])
        });
        let outer = self.in_fields(fields, |message| message.lines().next().unwrap_or_default());
        root.iter().flat_map(|root| root.lines()).fold(outer, add_printed)
    }

    /// Every line of the message, and each cause likewise. Only the frames are left out.
    pub fn whole(&self, fields: ParkFields) -> String {
        let stack = fields.unchecked_text(&self.stack).unwrap_or_default();
        let without_frames = FIND_CAUSED_BY.find_iter(&stack).map(|at| {
            let cause = &stack[at + CAUSED_BY.len()..];
            let ends_it = |end: &usize| {
                ["\n\tat ", "\n\t... ", CAUSED_BY].iter().any(|it| cause[*end..].starts_with(it.as_bytes()))
            };
            utf8::lossy(&cause[..memchr::memchr_iter(b'\n', cause).find(ends_it).unwrap_or(cause.len())])
        });
        let outer = self.in_fields(fields, |message| message);
        without_frames.take(MOST_CAUSES).fold(outer, |error, cause| add_printed(error, &cause))
    }

    /// All but what only the stack trace says.
    fn in_fields(&self, fields: ParkFields, shorten: fn(&str) -> &str) -> String {
        let text = |source| fields.text(source).unwrap_or_default();
        if self.cause_message.is_none() {
            return self.outermost(fields, shorten);
        }
        let outer = exception(&text(&self.class), shorten(&text(&self.message)));
        add_cause(outer, exception(&text(&self.cause), shorten(&text(&self.cause_message))))
    }

    fn outermost(&self, fields: ParkFields, shorten: fn(&str) -> &str) -> String {
        let (cause, message) = (fields.text(&self.cause), fields.text(&self.message).unwrap_or_default());
        let is_wrapped = cause.is_some() && self.wrapper.as_ref().is_some_and(|start| message.starts_with(start));
        let own = if is_wrapped { message.split_once("; ").unwrap_or_default().1 } else { &message };
        let class = cause.or_else(|| fields.text(&self.class)).unwrap_or_default();
        // Some writers give the exception as Java prints it, with the message after the class.
        let alone = class.strip_suffix(&*message).and_then(|start| start.strip_suffix(": "));
        exception(alone.unwrap_or(&class), shorten(own))
    }
}

fn exception(class: &str, message: &str) -> String {
    let (class, message) = (class.rsplit('.').next().unwrap_or(class), message.trim().trim_end_matches(':'));
    [class, if class.is_empty() || message.is_empty() { "" } else { ": " }, message].concat()
}

/// `cause` is as a stack trace prints it.
fn add_printed(error: String, cause: &str) -> String {
    let (class, message) = cause.split_once(": ").unwrap_or((cause, ""));
    add_cause(error, exception(class, message))
}

/// A wrapper often repeats its cause, which is then not added again.
fn add_cause(error: String, cause: String) -> String {
    if error.contains(&cause) { error } else { format!("{error}; caused by {cause}") }
}
