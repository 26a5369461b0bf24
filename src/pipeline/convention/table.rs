//! A `format` table as it is written. docs/reference/pipelines.md says what each key means.

use serde::Deserialize;

use super::condition::RecordCondition;
use super::exception::ExceptionTable;
use super::source::{FieldPlace, FieldSource};
use crate::pipeline::{ParkWords, PathUse};

/// Declares the table, so that no method can miss a key.
macro_rules! format_table {
    ($($key:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct FormatTable {
            $(pub(super) $key: Option<$type>,)*
        }

        impl FormatTable {
            /// The keys that are set.
            pub fn keys(&self) -> impl Iterator<Item = &'static str> + use<> {
                [$(self.$key.is_some().then_some(stringify!($key))),*].into_iter().flatten()
            }

            fn or(self, base: Self) -> Self {
                Self { $($key: self.$key.or(base.$key)),* }
            }
        }
    };
}

format_table! {
    reason: FieldSource,
    step: FieldSource,
    tenant: FieldSource,
    event: FieldSource,
    destination: FieldSource,
    words: ParkWords,
    group: FieldSource,
    failed_at: FieldSource,
    origin_topic: FieldSource,
    origin_partition: FieldSource,
    origin_offset: FieldSource,
    id: FieldSource,
    payload: FieldSource,
    payload_encoding: Encoding,
    key: FieldSource,
    remove_headers: Vec<String>,
    prefixes: Vec<String>,
    exceptions: Vec<ExceptionTable>,
    retried: RetriedTable,
    keeps_headers: bool,
    edits: String,
    attempts: FieldSource,
    original_key: FieldSource,
    original_value: FieldSource,
    // How discovery knows a preset's records. It is asked of every topic, so no ordinary record may pass.
    marks: RecordCondition,
    retrying: RetryingTable,
    lacks: LacksTable,
    share_group: bool,
    raw_copies: bool,
    removes_reason: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Plain,
    Base64,
}

/// A park has been on a retry topic if its `attempts` are `above` this number.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetriedTable {
    // With `deserialize_with`, serde needs the key although it is an `Option`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub attempts: Option<FieldSource>,
    pub above: u32,
}

/// How to tell a record of a retry topic from a park.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetryingTable {
    pub surely: Option<RecordCondition>,
    pub perhaps: Option<RecordCondition>,
    /// When its next attempt is due, in milliseconds since 1970.
    pub due: Option<FieldSource>,
}

/// When a part of a park is not the original's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LacksTable {
    pub key: Option<RecordCondition>,
    pub value: Option<RecordCondition>,
    pub headers: Option<RecordCondition>,
}

impl FormatTable {
    /// A preset's table with these keys in place of its own.
    pub(super) fn over(self, mut preset: Self) -> Self {
        let labels = ["reason", "exceptions", "step", "tenant", "event", "destination", "failed_at", "attempts"];
        let facts = ["words", "keeps_headers", "marks", "retrying", "lacks", "share_group", "raw_copies"];
        preset.edits.take_if(|_| self.keys().any(|key| !labels.contains(&key) && !facts.contains(&key)));
        // Whoever says where the payload is knows what the records are.
        preset.raw_copies.take_if(|_| self.payload.is_some());
        preset.reason.take_if(|_| self.exceptions.is_some());
        Self { words: Some(self.words_over(preset.words.take().unwrap_or_default())), ..self }.or(preset)
    }

    /// A preset's word for a field no longer holds once this table reads the field from elsewhere.
    pub(super) fn words_over(&self, preset: ParkWords) -> ParkWords {
        let own = self.words.clone().unwrap_or_default();
        ParkWords {
            tenant: own.tenant.or(preset.tenant.filter(|_| self.tenant.is_none())),
            event: own.event.or(preset.event.filter(|_| self.event.is_none())),
            destination: own.destination.or(preset.destination.filter(|_| self.destination.is_none())),
        }
    }

    /// Whether parks name the topic that they came from. If not, the pipeline must.
    pub fn names_origin(&self) -> bool {
        self.origin_topic.is_some()
    }

    pub(super) fn check_prefixes(&self) -> Result<(), String> {
        let others = [&self.tenant, &self.event, &self.destination, &self.key].into_iter().flatten();
        let has_prefixes = self.prefixes.as_ref().is_some_and(|prefixes| !prefixes.is_empty());
        let sources = self.failure_labels().chain(self.routing()).chain(others);
        sources.flat_map(FieldSource::places).try_for_each(|place| match place {
            FieldPlace::Header { has_prefix: true, name } if !has_prefixes => {
                Err(format!("`header.{{prefix}}{name}` needs `prefixes` in its `format`"))
            }
            _ => Ok(()),
        })
    }

    pub(super) fn path_use(&self) -> PathUse {
        let mut labels =
            self.failure_labels().chain([&self.tenant, &self.event, &self.destination].into_iter().flatten());
        match () {
            () if self.deciding_sources().any(FieldSource::uses_paths) => PathUse::Routing,
            () if self.conditions().any(RecordCondition::has_paths) => PathUse::Routing,
            () if labels.any(FieldSource::uses_paths) => PathUse::Labels,
            () => PathUse::Nothing,
        }
    }

    /// With `conditions`, all that a park's identity and its replay depend on.
    pub(super) fn deciding_sources(&self) -> impl Iterator<Item = &FieldSource> {
        self.routing().chain(&self.key).chain(self.retrying.iter().flat_map(|retrying| &retrying.due))
    }

    pub(super) fn conditions(&self) -> impl Iterator<Item = &RecordCondition> {
        let retrying = self.retrying.iter().flat_map(|it| [&it.surely, &it.perhaps]);
        let lacks = self.lacks.iter().flat_map(|it| [&it.key, &it.value, &it.headers]);
        retrying.chain(lacks).chain([&self.marks]).flatten()
    }

    /// How parking described the failure. The original most likely had the tenant and the event.
    pub(super) fn failure_labels(&self) -> impl Iterator<Item = &FieldSource> {
        let exceptions = self.exceptions.iter().flatten();
        let exceptions = exceptions.flat_map(|it| [&it.class, &it.cause, &it.cause_message, &it.message, &it.stack]);
        [&self.reason, &self.step, &self.failed_at, &self.attempts].into_iter().chain(exceptions).flatten()
    }

    /// What else parking wrote: whose the park is, and how it goes back.
    pub(super) fn routing(&self) -> impl Iterator<Item = &FieldSource> {
        let own = [&self.group, &self.payload, &self.origin_topic, &self.origin_partition, &self.origin_offset];
        let originals = [&self.original_key, &self.original_value];
        own.into_iter().chain(originals).chain(self.retried.iter().map(|retried| &retried.attempts)).flatten()
    }
}
