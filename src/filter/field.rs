//! The fields that a filter can name, and completion of their names.

use strum::{EnumMessage, VariantArray};

/// Where a field has several names, the first is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Field {
    Pipeline,
    Reason,
    Step,
    #[strum(serialize = "tenant", serialize = "team", serialize = "org", serialize = "organization")]
    Tenant,
    #[strum(serialize = "event", serialize = "metric")]
    Event,
    #[strum(serialize = "destination", serialize = "workflow")]
    Destination,
    Target,
    State,
    #[strum(serialize = "error", serialize = "message")]
    Error,
    Time,
    Age,
    Partition,
    Offset,
    Size,
    Key,
    #[strum(serialize = "value", serialize = "body")]
    Value,
    #[strum(serialize = "schema", serialize = "schema_id")]
    Schema,
}

/// What a field holds, which decides the comparisons that make sense on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FieldKind {
    Name,
    /// Text in which `:` looks for a word.
    Prose,
    Number,
    Bytes,
    Time,
    Age,
}

/// The values of `state`.
pub const STATES: [&str; 5] = ["waiting", "held", "replayed", "dismissed", "unknown"];

impl Field {
    pub fn name(self) -> &'static str {
        self.get_serializations()[0]
    }

    pub fn named(name: &str) -> Option<Self> {
        let is_named = |field: &Self| field.get_serializations().iter().any(|own| own.eq_ignore_ascii_case(name));
        Self::VARIANTS.iter().copied().find(is_named)
    }

    pub(super) fn kind(self) -> FieldKind {
        match self {
            Self::Reason | Self::Error | Self::Value => FieldKind::Prose,
            Self::Partition | Self::Offset => FieldKind::Number,
            Self::Size => FieldKind::Bytes,
            Self::Time => FieldKind::Time,
            Self::Age => FieldKind::Age,
            _ => FieldKind::Name,
        }
    }

    /// Whether only a record of a dead-letter topic has this field.
    pub(super) fn only_for_parks(self) -> bool {
        let is_place = matches!(self, Self::Time | Self::Age | Self::Partition | Self::Offset);
        !is_place && !matches!(self, Self::Size | Self::Key | Self::Value | Self::Schema)
    }
}

fn all_names() -> impl Iterator<Item = &'static str> {
    Field::VARIANTS.iter().flat_map(|field| field.get_serializations()).copied()
}

/// The field that a wrong name most likely meant.
pub(super) fn nearest(name: &str) -> Option<&'static str> {
    crate::record::text::nearest(&name.to_lowercase(), all_names().chain(["header"]))
}

/// Each way to finish the last word of `text`, as the whole new text.
pub fn complete(text: &str) -> Vec<String> {
    let head = text.trim_end_matches(|c: char| c.is_alphabetic());
    let word = text[head.len()..].to_lowercase();
    let before = head.trim_end();
    let subject = before.trim_end_matches(['=', ':', '!']);
    let words: Vec<&str> = if subject.len() < before.len() {
        if subject.trim_end().ends_with("state") { STATES.to_vec() } else { Vec::new() }
    } else if head.is_empty() || head.ends_with([' ', '(']) {
        let is_offered = |name: &&str| !word.is_empty() || Field::VARIANTS.iter().any(|field| field.name() == *name);
        all_names().filter(is_offered).chain(["header.", "has"]).collect()
    } else {
        Vec::new()
    };
    words.into_iter().filter(|name| name.starts_with(&word)).map(|name| format!("{head}{name}")).collect()
}
