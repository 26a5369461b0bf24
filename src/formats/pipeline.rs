//! A pipeline: a format, and the names that it has on the user's cluster.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Identity, Millis, Outgoing, Park, Record, Undecodable};

/// Everything in which one vendor's records differ from another's.
pub trait Format: Debug + Send + Sync {
    fn park(&self, record: &Record) -> Result<Park, Undecodable>;

    /// A park's whole error, where its `reason` holds only a part. Indexing never asks for it.
    fn whole_error(&self, _park: &Record) -> Option<String> {
        None
    }

    /// The record that replays a park.
    fn outgoing(&self, park: &Record) -> Result<Outgoing, Undecodable>;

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

/// The records of a consumer whose outputs name the event that they came from.
pub trait EventFormat: Send + Sync {
    /// Reads an input or an output.
    fn event(&self, value: &[u8]) -> Option<Event>;

    /// The input again, flagged for a partial or a full pass, with every other byte as it was.
    fn backfill(&self, value: &[u8], partial: bool) -> Option<Outgoing>;

    /// The input that the vendor's own reprocessing would make of a stored event.
    fn rebuild(&self, stored: &Stored, partial: bool, now: Millis) -> Outgoing;

    /// The vendor's command that removes the duplicate rows that a backfill leaves. An empty list means all.
    fn cleanup_command(&self, tenant: &str, subscription_ids: &[String], codes: &[String]) -> String;
}

/// An event as the vendor's warehouse keeps it.
#[derive(Clone, Debug, Default)]
pub struct Stored {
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

impl Stored {
    pub fn identity(&self) -> Identity {
        Identity::of_event(
            [&self.tenant, &self.subscription, &self.transaction, &self.code],
            self.time.to_string().as_bytes(),
        )
    }
}

/// An input or output of the consumer.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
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
    /// An output that was made without the value that it needed.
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
    pub dlq_topic: String,
    pub dlq_cluster: String,
    pub route: Route,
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
