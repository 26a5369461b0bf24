//! Tells a topic's new records from its old ones by the user's filter, and names who sends the old ones.

use serde_json::Value;

use crate::filter::{BodyNeed, Field, Filter, FilterNeeds, GroupingField, Matcher};
use crate::record::{RecordPart, UndecodedCount};
use crate::rollout::near_names::suggest;
use crate::rollout::share::Split;
use crate::rollout::wire::{SenderName, Wire, short};
use crate::runtime::prelude::*;
use crate::schema::TopicDecoder;

/// While a field is missing, the names in the first records are kept to suggest, and then those of one now and then.
const FIRST_LOOKS: u64 = 100;
const LOOK_EVERY: u64 = 1000;
const MOST_NAMES: usize = 1000;
const DEEPEST_NAME: usize = 4;

/// What the counts of a filter leave out, or cannot be trusted for.
#[derive(Clone, Debug, Default)]
pub struct FilterCaveats {
    /// Fields of the filter that no record had. There is then no share.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    /// Records that could not be decoded, and so are neither new nor old.
    pub unjudged: u64,
    pub last_unjudged: Option<Millis>,
}

pub struct FormFilter {
    pub rollout: String,
    matcher: Matcher,
    needs: FilterNeeds,
    /// A tombstone has no value to be in either form.
    reads_value: bool,
    /// Each with whether an old record has had it.
    by: Vec<(GroupingField, bool)>,
    by_needs: FilterNeeds,
    decoder: TopicDecoder,
    /// The sender of the latest old record, in a buffer that is used again.
    sender: String,
    records: u64,
    has_old: bool,
    tombstones: u64,
    unjudged: UndecodedCount,
    last_unjudged: Option<Millis>,
    names: BTreeSet<String>,
}

impl FormFilter {
    pub fn new(rollout: &str, new: &Filter, by: &[GroupingField], decoder: TopicDecoder) -> Self {
        let needs = new.needs();
        Self {
            rollout: rollout.to_owned(),
            matcher: new.matcher(),
            reads_value: needs.value != BodyNeed::Nothing || new.uses(Field::Schema),
            needs,
            by: by.iter().map(|field| (field.clone(), false)).collect(),
            by_needs: GroupingField::needs(by),
            decoder,
            sender: String::new(),
            records: 0,
            has_old: false,
            tombstones: 0,
            unjudged: UndecodedCount::default(),
            last_unjudged: None,
            names: BTreeSet::new(),
        }
    }

    /// Gives what the record counted as, which may be nothing.
    pub(super) fn count_in(&mut self, wire: &mut Wire, raw: &Record, at: Millis) -> Split {
        if self.reads_value && raw.value.is_none() {
            self.tombstones += 1;
            return Split::default();
        }
        let record = self.decoder.decode_for(raw, &self.needs);
        let counts = match self.matcher.judge(&*record) {
            Some(true) => wire.add_new(at),
            Some(false) => {
                self.name_sender(raw);
                wire.add_old(raw, at, &self.sender, || SenderName::Fields { by: self.sender.clone() })
            }
            None => {
                self.unjudged.add(record.decode_failure());
                self.last_unjudged = self.last_unjudged.max(Some(at));
                Split::default()
            }
        };
        self.records += 1;
        let is_due = self.records <= FIRST_LOOKS || self.records.is_multiple_of(LOOK_EVERY);
        if is_due && self.matcher.never_found().chain(self.never_in_old()).next().is_some() {
            self.keep_names(raw);
        }
        counts
    }

    fn name_sender(&mut self, raw: &Record) {
        let record = self.decoder.decode_for(raw, &self.by_needs);
        self.has_old = true;
        self.sender.clear();
        for (place, (field, was_found)) in self.by.iter_mut().enumerate() {
            let value = field.read(&record);
            *was_found |= value.is_some();
            self.sender += if place > 0 { ", " } else { "" };
            self.sender += &short(value.as_deref().unwrap_or("(none)"));
        }
        if self.by.is_empty() {
            self.sender += "(all)";
        }
    }

    fn never_in_old(&self) -> impl Iterator<Item = &str> {
        self.by.iter().filter(|(_, was_found)| self.has_old && !was_found).map(|(field, _)| field.name())
    }

    fn keep_names(&mut self, raw: &Record) {
        let record = self.decoder.decode(raw);
        let mut names = Vec::from_iter(raw.headers.iter().map(|it| format!("header.{}", text::clean_bytes(&it.name))));
        for (part, root) in [(RecordPart::Key, "key"), (RecordPart::Value, "")] {
            let json = record.readable(part).and_then(|json| serde_json::from_slice(json).ok());
            list_paths(&json.unwrap_or_default(), root, DEEPEST_NAME, &mut names);
        }
        let room = MOST_NAMES.saturating_sub(self.names.len());
        self.names.extend(names.iter().take(room).map(|name| short(name)));
    }

    pub(super) fn caveats(&mut self) -> FilterCaveats {
        self.decoder.review();
        let missing = |of: &str, name: &str| match Field::named(name) {
            Some(Field::Schema) => format!("no {of} names a schema"),
            _ => format!("no {of} has `{name}`{}", suggest(name, self.names.iter().map(String::as_str))),
        };
        let tombstones = (self.tombstones > 0).then(|| format!("{} left out", plural(self.tombstones, "tombstone")));
        let unjudged = self.unjudged.sentence("record", ", and count as neither new nor old");
        let notes = self.never_in_old().map(|name| missing("old record", name));
        FilterCaveats {
            problems: self.matcher.never_found().unique().map(|name| missing("record read", name)).collect(),
            notes: notes.chain(unjudged).chain(tombstones).collect(),
            unjudged: self.unjudged.count,
            last_unjudged: self.last_unjudged,
        }
    }
}

fn list_paths(json: &Value, path: &str, depth: usize, names: &mut Vec<String>) {
    match json {
        _ if depth == 0 || names.len() >= MOST_NAMES => {}
        Value::Object(members) => members.iter().for_each(|(name, member)| {
            let path = format!("{path}.{name}");
            list_paths(member, &path, depth - 1, names);
            names.push(path);
        }),
        Value::Array(items) => items.iter().take(1).for_each(|it| list_paths(it, &format!("{path}[]"), depth, names)),
        _ => {}
    }
}
