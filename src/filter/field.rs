//! The fields that a filter can name, and completion of their names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Pipeline,
    Reason,
    Step,
    Tenant,
    Event,
    Destination,
    Target,
    State,
    Error,
    Time,
    Age,
    Partition,
    Offset,
    Size,
    Key,
    Value,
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

/// Each field's name first, then the other names that it answers to.
pub(super) const FIELDS: [(Field, &[&str]); 16] = [
    (Field::Pipeline, &["pipeline"]),
    (Field::Reason, &["reason"]),
    (Field::Step, &["step"]),
    (Field::Tenant, &["tenant", "team", "org", "organization"]),
    (Field::Event, &["event", "metric"]),
    (Field::Destination, &["destination", "workflow"]),
    (Field::Target, &["target"]),
    (Field::State, &["state"]),
    (Field::Error, &["error", "message"]),
    (Field::Time, &["time"]),
    (Field::Age, &["age"]),
    (Field::Partition, &["partition"]),
    (Field::Offset, &["offset"]),
    (Field::Size, &["size"]),
    (Field::Key, &["key"]),
    (Field::Value, &["value", "body"]),
];

/// The values of `state`.
pub const STATES: [&str; 5] = ["waiting", "held", "replayed", "dismissed", "unknown"];

impl Field {
    pub fn name(self) -> &'static str {
        FIELDS.iter().find(|(field, _)| *field == self).map_or("", |(_, names)| names[0])
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        FIELDS.iter().find(|(_, names)| names.iter().any(|n| n.eq_ignore_ascii_case(name))).map(|(field, _)| *field)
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
        !matches!(self, Self::Time | Self::Age | Self::Partition | Self::Offset | Self::Size | Self::Key | Self::Value)
    }
}

/// The field that a wrong name most likely meant.
pub(super) fn nearest(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let names = FIELDS.iter().flat_map(|(_, names)| names.iter().copied()).chain(["header"]);
    crate::record::text::nearest(&name, names)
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
        let names =
            FIELDS.iter().flat_map(|(_, names)| names.iter().copied().take(if word.is_empty() { 1 } else { 9 }));
        names.chain(["header.", "has"]).collect()
    } else {
        Vec::new()
    };
    words.into_iter().filter(|name| name.starts_with(&word)).map(|name| format!("{head}{name}")).collect()
}
