//! What an operator asks for, and what they are shown before they confirm it.

use serde_json::value::RawValue;

use crate::kafka::{Cluster, Topic};
use crate::parks::export::RecordLine;
use crate::record::RecordPart;
use crate::replay::ledger::SkipIntent;
use crate::replay::plan::PlanLineKind::{Risk, Routine};
use crate::replay::plan::{PlanLine, PlanSheet};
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
    pub facts: Vec<PlanLine>,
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
    pub fn sheet(&self) -> PlanSheet {
        let SkipIntent { topic, record, group, dlq, .. } = &self.intent;
        let what = format!("{topic}:{record} for {group} on {}", self.cluster.config.describe());
        let headline = match &self.unfinished {
            Some(id) => format!("Finish the skip {id} of {what}"),
            None => format!("Skip {what}, and park it on {}", dlq.topic),
        };
        let refusals = self.refusals.iter().map(PlanLine::refusal);
        let risks = self.warnings.iter().map(|warning| Risk.line("Warning", warning));
        let record = self.describe_record().into_iter().map(|(label, fact)| Routine.line(label, fact));
        PlanSheet::new(&headline, true, refusals.chain(risks).chain(record).chain(self.facts.clone()).collect())
    }

    pub(super) fn say(&mut self, label: &'static str, fact: String) {
        self.facts.push(Routine.line(label, fact));
    }

    fn describe_record(&self) -> Vec<(&'static str, String)> {
        let SkipIntent { topic, record: position, .. } = &self.intent;
        let Some(record) = &self.record else {
            return vec![("Record", format!("{topic}:{position}, which is no longer there"))];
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
        facts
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
