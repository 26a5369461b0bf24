//! A pipeline: a format, and the names that it has on the user's cluster.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Park, Recipient, Undecodable};
use crate::record::{Identity, Millis, Outgoing, Record};

/// Everything in which one vendor's records differ from another's.
pub trait Format: Debug + Send + Sync {
    fn park(&self, record: &Record) -> Result<Park, Undecodable>;

    /// A park's whole error, where its `reason` holds only a part. Indexing never asks for it.
    fn whole_error(&self, _park: &Record) -> Option<String> {
        None
    }

    /// The record that replays a park.
    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable>;

    /// The one record that replays several parks of an event, to these recipients and no others. Only a format whose
    /// records choose their recipients needs more than the first park.
    fn outgoing_to(&self, first: &Record, _others: &[Record], _to: &[Recipient]) -> Result<Outgoing, Undecodable> {
        self.outgoing(first)
    }

    /// What a record keeps when it parks again, on pipelines that replay to the origin.
    fn new_parks(&self) -> NewParksKeep {
        NewParksKeep::KeepHeaders
    }

    /// What `outgoing` changes, in the plan's words.
    fn edits(&self) -> &'static str;

    /// Whether the consumer's input carries the team-id header and the tag events.
    fn has_rollout(&self) -> bool {
        false
    }

    /// How to read the consumer's input and outputs, where they prove that an event was processed.
    fn events(&self) -> Option<&dyn EventFormat> {
        None
    }

    /// Whether a replayed event that fails again has the same identity. If not, every park of a replayed identity is
    /// a duplicate.
    fn parks_again_as_itself(&self) -> bool {
        false
    }
}

/// How the new park of a replayed record can be told from other new parks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewParksKeep {
    /// The consumer copies the record's headers, and so those that parkwatch added.
    KeepHeaders,
    /// The park names the record's offset, or holds its bytes.
    KeepOriginOrBytes,
    /// The consumer writes the failure into the value, and does not say which offset failed.
    KeepNothing,
}

/// The records of a consumer whose outputs name the event that they came from.
pub trait EventFormat: Send + Sync {
    /// Reads an input or an output.
    fn event(&self, value: &[u8]) -> Option<LagoEvent>;

    /// The input again, flagged for a partial or a full pass. Every byte but its flags is as it was.
    fn backfill(&self, value: &[u8], partial: bool) -> Option<Vec<u8>>;

    /// The properties of an input or an output, as a JSON object.
    fn properties(&self, value: &[u8]) -> Option<Vec<u8>>;

    /// When an input says that it was ingested.
    fn ingested_at(&self, value: &[u8]) -> Option<Millis>;

    /// For this long after its ingestion, an input that meets a passing error is dropped, and not parked.
    fn parks_after(&self) -> Millis;

    /// The input in a form that bills nothing new even if it gets a full pass. Unless the input is `evaluated`, that
    /// takes the `properties` of one of its outputs.
    fn harmless(&self, value: &[u8], properties: Option<&[u8]>) -> Option<Vec<u8>>;

    /// The input that the vendor's own reprocessing would make of a stored event.
    fn rebuild(&self, stored: &StoredEvent, partial: bool, now: Millis) -> Outgoing;

    /// The vendor's command that removes the duplicate rows that a backfill leaves. An empty list means all.
    fn cleanup_command(&self, tenant: &str, subscription_ids: &[String], codes: &[String]) -> String;
}

/// An event as the vendor's warehouse keeps it.
#[derive(Clone, Debug, Default)]
pub struct StoredEvent {
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Millis,
    pub customer: String,
    /// A JSON object.
    pub properties: Option<Box<serde_json::value::RawValue>>,
    /// A decimal.
    pub amount: Option<String>,
}

impl StoredEvent {
    pub fn identity(&self) -> Identity {
        self.identity_at(self.time)
    }

    /// Each time and identity that the consumer may have given a stored input, likeliest first. The warehouse cuts a
    /// time to milliseconds in decimal and the consumer in floating point, so they can be a millisecond apart.
    pub fn possible_identities(&self) -> [(Millis, Identity); 3] {
        [0, 1, -1].map(|shift| self.time + shift).map(|time| (time, self.identity_at(time)))
    }

    fn identity_at(&self, time: Millis) -> Identity {
        Identity::of_event(
            [&self.tenant, &self.subscription, &self.transaction, &self.code],
            time.to_string().as_bytes(),
        )
    }
}

/// An input or output of the consumer.
#[derive(Clone, Debug, PartialEq)]
pub struct LagoEvent {
    pub identity: Identity,
    pub tenant: String,
    pub subscription: String,
    pub code: String,
    pub transaction: String,
    pub time: Option<Millis>,
    /// An input that asks for the expanded output alone.
    pub partial: bool,
    /// An input that says whether it is partial, as only a reprocessed one does.
    pub reprocessed: bool,
    /// An input on which the consumer evaluates no expression, since its properties already hold any result.
    pub evaluated: bool,
    /// An output whose value is `<nil>`.
    pub valueless: bool,
    /// An expanded output's groups, as JSON.
    pub grouped_by: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub name: String,
    pub preset: String,
    pub format: Arc<dyn Format>,
    /// The cluster of the consumer's input and outputs.
    pub cluster: String,
    /// The consumer's input, where the pipeline has a single one.
    pub topic: Option<String>,
    pub group: Option<String>,
    /// Other names under which `group` appears in parks, such as the name that it had before.
    pub group_aliases: Vec<String>,
    /// Retry topics that cannot be found by their names, each with the group that reads it.
    pub retry_topics: BTreeMap<String, String>,
    pub dlq_topic: String,
    pub dlq_cluster: String,
    pub route: Route,
}

impl Pipeline {
    /// Whether a park that names this group is the pipeline's own.
    pub fn is_own_group(&self, name: &str) -> bool {
        self.group.iter().chain(&self.group_aliases).any(|own| works_for(name, own))
    }

    /// How well a record fits this pipeline, where several share its dead-letter topic. The best fit has the park.
    pub fn fit(&self, record: &Record) -> u8 {
        let Ok(park) = self.format.park(record) else { return 0 };
        let is_own_topic = park.target.is_some() && park.target == self.topic;
        let by_group = match park.recipients.filter(|_| self.route == Route::Origin) {
            Some(group) if self.is_own_group(&group) => 5,
            None => 3,
            Some(_) => 1,
        };
        by_group + u8::from(is_own_topic)
    }
}

/// Whether `name` is the group `main`, or the group of one of its retry topics.
pub fn works_for(name: &str, main: &str) -> bool {
    name.strip_prefix(main).is_some_and(|suffix| suffix.is_empty() || is_retry_suffix(suffix))
}

/// Whether this is what frameworks add to the name of a topic or a group for its retries: `-retry`, `-retry-1000`,
/// `.retry.30s` or `_retry_5000`.
pub fn is_retry_suffix(suffix: &str) -> bool {
    let words: Vec<&str> = suffix.split(['-', '.', '_']).collect();
    matches!(words[..], ["", "retry"])
        || matches!(words[..], ["", "retry", step] if step.starts_with(|c: char| c.is_ascii_digit()))
}

/// Where replays go, and what shows that they worked.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// To the consumer's input. Done when the event shows on an output.
    Input { enriched: String, expanded: String },
    /// To a staging topic beside the dead letters. Done when the worker's group commits past it.
    Staged { topic: String, worker_group: String, start_hook: Option<Hook>, stop_hook: Option<Hook> },
    /// To the topic that the park names, or else the pipeline's. Done when it is consumed and does not park again.
    Origin,
}

/// A program to run. It is an argument list, so no shell reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub command: Vec<String>,
    #[serde(with = "humantime_serde", default = "Hook::default_timeout")]
    pub timeout: Duration,
}

impl Hook {
    fn default_timeout() -> Duration {
        Duration::from_secs(60)
    }

    /// The command as a person would type it.
    pub fn describe(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_else(|_| format!("{:?}", self.command))
    }
}
