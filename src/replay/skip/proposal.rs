//! What an operator asks for, and what they are shown before they confirm it.

use serde_json::value::RawValue;

use crate::kafka::{Cluster, Topic};
use crate::parks::export::RecordLine;
use crate::record::RecordPart;
use crate::replay::ledger::SkipIntent;
use crate::runtime::Report;
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;

/// How much of the record a plan shows.
const SHOWN_BYTES: usize = 600;
const SHOWN_HEADERS: usize = 8;

#[derive(Clone, Debug)]
pub struct SkipRequest {
    pub topic: Topic,
    pub partition: i32,
    pub group: String,
    /// The dead-letter topic.
    pub to: String,
    /// If given, no other record is skipped.
    pub offset: Option<i64>,
    /// Whether the operator stops and starts the consumer, although the profile has hooks.
    pub skip_hooks: bool,
    /// Whether nobody will read the plan before it is carried out.
    pub is_unattended: bool,
    /// How long the group may take to stop. By default, `worker_wait`.
    pub wait: Option<Duration>,
}

/// The exact record that a confirmation covers.
#[derive(Clone)]
pub struct SkipProposal {
    pub intent: SkipIntent,
    /// The skip that this would finish, in place of starting one.
    pub unfinished: Option<String>,
    /// `None` only where the record of an unfinished skip has gone.
    pub record: Option<Record<'static>>,
    /// Each with its label.
    pub facts: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
    /// Why it cannot be done. Each names its remedy.
    pub refusals: Vec<String>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) dlq_cluster: Arc<Cluster>,
    /// The hooks that start and stop the consumer.
    pub(super) hooks: Option<[Hook; 2]>,
    pub(super) wait: Duration,
    pub(super) seen: i64,
}

fn shown(bytes: Option<&[u8]>, most: usize) -> String {
    match bytes {
        None => "(null)".into(),
        Some([]) => "(empty)".into(),
        Some(bytes) => match text::clean_bytes(&bytes[..bytes.len().min(most)]) {
            all if bytes.len() <= most && all.len() <= most => all,
            start => {
                format!("{}… ({})", String::from_iter(start.chars().take(most)), plural(bytes.len() as u64, "byte"))
            }
        },
    }
}

impl SkipProposal {
    /// The question, which names the record and the cluster.
    pub fn headline(&self) -> String {
        let SkipIntent { topic, record, group, .. } = &self.intent;
        let verb = self.unfinished.as_ref().map_or("Skip".into(), |id| format!("Finish the skip {id} of"));
        format!("{verb} {topic}:{record} for {group} on {}", self.cluster.config.describe())
    }

    /// The record, and then what is to be done with it.
    pub fn all_facts(&self) -> Vec<(&'static str, String)> {
        let SkipIntent { topic, record: position, .. } = &self.intent;
        let Some(record) = &self.record else {
            return [("Record", format!("{topic}:{position}, which is no longer there"))]
                .into_iter()
                .chain(self.facts.clone())
                .collect();
        };
        let (time, size) = (text::time(record.timestamp), plural(record.size() as u64, "byte"));
        let mut facts = vec![
            ("Record", format!("{topic}:{position}, {time}, {size}")),
            ("Key", shown(record.readable(RecordPart::Key), SHOWN_BYTES / 4)),
            ("Value", shown(record.readable(RecordPart::Value), SHOWN_BYTES)),
        ];
        facts.extend(record.decode_failure().map(|why| ("Not decoded", why.to_string())));
        for header in record.headers.iter().take(SHOWN_HEADERS) {
            let [name, value] = [Some(&*header.name), header.value.as_deref()].map(|it| shown(it, SHOWN_BYTES / 8));
            facts.push(("Header", format!("{name}: {value}")));
        }
        let more = record.headers.len().checked_sub(SHOWN_HEADERS).filter(|more| *more > 0);
        facts.extend(more.map(|more| ("Header", format!("and {more} more"))));
        facts.into_iter().chain(self.facts.clone()).collect()
    }
}

impl Serialize for SkipProposal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            cluster: String,
            group: &'a str,
            topic: &'a str,
            partition: i32,
            offset: i64,
            commit: Option<i64>,
            new_commit: i64,
            to: &'a str,
            hooks: bool,
            finishes: &'a Option<String>,
            record: Option<Box<RawValue>>,
            warnings: &'a [String],
            refusals: &'a [String],
        }
        let SkipIntent { group, topic, record: Position { partition, offset, .. }, commit, dlq, .. } = &self.intent;
        let line = |record| RawValue::from_string(RecordLine { topic, record, about: None }.json()).ok();
        let fields = Fields {
            cluster: self.cluster.config.describe(),
            group,
            topic,
            partition: *partition,
            offset: *offset,
            commit: *commit,
            new_commit: self.intent.new_commit(),
            to: &dlq.topic,
            hooks: self.hooks.is_some(),
            finishes: &self.unfinished,
            record: self.record.as_ref().and_then(line),
            warnings: &self.warnings,
            refusals: &self.refusals,
        };
        fields.serialize(serializer)
    }
}

impl Report for SkipProposal {
    fn text(&self) -> String {
        let warnings = self.warnings.iter().map(|warning| ("Warning", warning.clone()));
        let line = |(label, fact): (&str, String)| format!("\n  {label:<13} {}", text::clean(&fact));
        text::clean(&self.headline()).into_owned()
            + &String::from_iter(self.all_facts().into_iter().chain(warnings).map(line))
    }
}
