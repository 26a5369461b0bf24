//! What a run is to do, as the ledger records it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RecordState;
use crate::formats::{Event, Identity, Millis, Position, Stored, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The planner's name for the pipeline. Other operators find theirs by `dlq_topic`.
    pub pipeline: String,
    pub dlq_topic: String,
    /// The target's cluster, as the confirmation named it, and its id.
    pub cluster: String,
    pub cluster_id: Option<String>,
    pub targets: Vec<String>,
    /// The group whose commits show that a record was consumed.
    pub group: String,
    pub proof: Proof,
    /// The selection, in words.
    pub selection: String,
    pub records: u64,
    pub backfill: Option<Backfill>,
    /// The reasons for leaving parks out that the operator overruled.
    pub included: Vec<String>,
    /// Records a second. 0 is no cap.
    pub rate: u32,
    pub canary: u32,
    /// The algorithm of the identities.
    pub hash: String,
}

/// What shows that a record is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Proof {
    /// Its event shows on `enriched`, or on `expanded` if it asks for a partial pass. A topic that no record of the run
    /// needs is left out.
    Output { enriched: Option<String>, expanded: Option<String> },
    /// The group commits past it, and it does not park again.
    NoPark,
    /// A replay worker commits past it. `passed` are that worker's commits on the dead-letter topic itself.
    Worker { passed: Vec<i64> },
}

impl Plan {
    pub fn is_staged(&self) -> bool {
        matches!(self.proof, Proof::Worker { .. })
    }

    /// Whether a record in this state has been sent, and has yet to settle.
    pub fn is_pending(&self, state: RecordState) -> bool {
        state == RecordState::Sent || (state == RecordState::Consumed && !self.is_staged())
    }

    /// Whether an event may rightly have no output.
    pub fn is_partial(&self) -> bool {
        self.backfill.as_ref().is_some_and(|backfill| backfill.partial)
    }

    /// The topics that are read for outcomes.
    pub fn outputs(&self) -> Vec<&str> {
        match &self.proof {
            Proof::Output { enriched, expanded } => {
                enriched.iter().chain(expanded).chain([&self.dlq_topic]).map(String::as_str).collect()
            }
            Proof::NoPark => vec![&self.dlq_topic],
            Proof::Worker { .. } => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    pub scope: Scope,
    pub partial: bool,
    pub source: Source,
}

/// A backfill's source, fixed at planning because the backfill adds to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    /// The target itself, between these offsets of each partition.
    Kafka {
        starts: Vec<i64>,
        ends: Vec<i64>,
        id: Option<String>,
    },
    Clickhouse {
        ingested_until: Millis,
    },
}

/// Which events a backfill selects. An empty list means all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub organization: String,
    pub subscriptions: Vec<String>,
    pub codes: Vec<String>,
    /// The event's own time, from `since` up to, and without, `until`.
    pub since: Option<Millis>,
    pub until: Option<Millis>,
}

impl Scope {
    pub fn holds(&self, event: &Event) -> bool {
        let among = |list: &[String], name| list.is_empty() || list.contains(name);
        event.tenant == self.organization
            && among(&self.subscriptions, &event.subscription)
            && among(&self.codes, &event.code)
            && self.since.is_none_or(|since| event.time.is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| event.time.is_some_and(|time| time < until))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: &[String], b: &[String]| a.is_empty() || b.is_empty() || a.iter().any(|name| b.contains(name));
        let starts_before_end = |a: &Self, b: &Self| a.since.zip(b.until).is_none_or(|(since, until)| since < until);
        self.organization == other.organization
            && meet(&self.subscriptions, &other.subscriptions)
            && meet(&self.codes, &other.codes)
            && starts_before_end(self, other)
            && starts_before_end(other, self)
    }

    pub fn describe(&self) -> String {
        let list = |what: &str, names: &[String]| (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")));
        let parts = [
            Some(format!("organization {}", self.organization)),
            list("subscriptions", &self.subscriptions),
            list("codes", &self.codes),
            self.since.map(|since| format!("since {}", text::time(since))),
            self.until.map(|until| format!("until {}", text::time(until))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

/// How far through its source a run is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    #[default]
    Start,
    /// This many of the listed parks are behind.
    Slot(u32),
    /// Up to and with this partition and offset.
    Offset(i32, i64),
    /// Up to and with this subscription, code, transaction and time.
    Key(String, String, String, Millis),
}

impl Cursor {
    pub fn past(record: Position) -> Self {
        Self::Offset(record.partition, record.offset)
    }

    pub fn after(event: &Stored) -> Self {
        Self::Key(event.subscription.clone(), event.code.clone(), event.transaction.clone(), event.time)
    }

    pub fn slot(&self) -> usize {
        if let Self::Slot(slot) = self { *slot as usize } else { 0 }
    }
}

/// An offset for each partition of some topics. A partition that is not listed is at 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ends(pub BTreeMap<String, Vec<i64>>);

impl Ends {
    pub fn at(&self, topic: &str, partition: i32) -> i64 {
        self.0.get(topic).and_then(|offsets| offsets.get(usize::try_from(partition).ok()?)).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, topic: &str, partition: i32, offset: i64) {
        let Ok(partition) = usize::try_from(partition) else { return };
        if !self.0.contains_key(topic) {
            self.0.insert(topic.to_owned(), Vec::new());
        }
        if let Some(offsets) = self.0.get_mut(topic) {
            offsets.resize(offsets.len().max(partition + 1), 0);
            offsets[partition] = offsets[partition].max(offset);
        }
    }

    pub fn of<'a>(&'a self, topic: &str) -> impl Iterator<Item = (i32, i64)> + use<'a> {
        (0..).zip(self.0.get(topic).into_iter().flatten().copied())
    }

    /// Whether every partition of `topic` is at `goal` or past it.
    pub fn reaches(&self, goal: &Self, topic: &str) -> bool {
        goal.of(topic).all(|(partition, end)| self.at(topic, partition) >= end)
    }
}

/// One event of a plan or a dismissal, with its parks. A replay sends the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct Listed {
    /// `None` for a park that cannot be decoded, which can only be dismissed.
    pub identity: Option<Identity>,
    pub parks: Vec<Position>,
}

type Written = (Option<Identity>, Vec<(i32, i64, Millis)>);

impl From<Written> for Listed {
    fn from((identity, parks): Written) -> Self {
        let position = |(partition, offset, timestamp)| Position { partition, offset, timestamp };
        Self { identity, parks: parks.into_iter().map(position).collect() }
    }
}

impl From<Listed> for Written {
    fn from(listed: Listed) -> Self {
        (listed.identity, listed.parks.iter().map(|at| (at.partition, at.offset, at.timestamp)).collect())
    }
}
