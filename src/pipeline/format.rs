//! A park, in terms that are the same for every pipeline, and the format that reads it and makes its replay.

use std::fmt::Debug;

use xxhash_rust::xxh3::xxh3_64;

use super::ParkWords;
use crate::filter::Field;
use crate::record::Outgoing;
use crate::runtime::prelude::*;

/// Everything in which one convention's dead letters differ from another's.
pub trait Format: Debug + Send + Sync {
    fn park(&self, record: &Record) -> Result<Park, Undecodable>;

    /// What it reads from a value that a schema decodes.
    fn path_use(&self) -> PathUse {
        PathUse::Nothing
    }

    /// Whether this very record carries the convention's own marks. It is cheap, and stricter than `park`, which may
    /// take any record of a topic that is known to hold dead letters. Records on retry topics can pass: see `retrying`.
    fn recognises(&self, _record: &Record) -> bool {
        false
    }

    /// Whether the record is still on its way through retry topics. It may say so of one that it does not recognise.
    fn retrying(&self, _record: &Record) -> Retrying {
        Retrying::No
    }

    /// The parts of `outgoing` that are not the original record's, because the writer did not keep them. The original
    /// is at the park's `origin`, if it names one.
    fn lacks(&self, _park: &Record) -> Lacks {
        Lacks::default()
    }

    /// Whether the consumer is a share group, which has no ordinary commits.
    fn is_share_group(&self) -> bool {
        false
    }

    /// A park's whole error, where its `reason` holds only a part. It also spares an export the rest of `park`.
    fn whole_error(&self, _park: &Record) -> Option<String> {
        None
    }

    fn words(&self) -> ParkWords {
        ParkWords::default()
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
    fn edits(&self) -> &str;

    /// The event that a record of the consumer's input names, and whether it asks for a partial pass. Most formats
    /// cannot tell.
    fn event_of(&self, _input: &Record) -> Option<(Identity, bool)> {
        None
    }

    /// Whether a replayed event that fails again has the same identity. If not, every park of a replayed identity is
    /// a duplicate.
    fn parks_again_as_itself(&self) -> bool {
        false
    }
}

/// What depends on paths in a park's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathUse {
    #[default]
    Nothing,
    /// Only how a park is described. It can be replayed without its schema.
    Labels,
    /// Also its identity, or what is sent and where.
    Routing,
}

/// What a record's headers say of whether it is on a retry topic, and so is not a dead letter yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retrying {
    No,
    /// It has retry headers that its writer leaves on dead letters too, so only the topic's name can tell.
    Perhaps,
    Yes,
}

/// The parts of the original record that a park does not hold, or may not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lacks {
    pub key: bool,
    pub value: bool,
    /// The original's own headers.
    pub headers: bool,
}

impl Lacks {
    pub fn anything(self) -> bool {
        self != Self::default()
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

/// What a format reads from a dead letter. All text is untrusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Park {
    /// The stage that failed. May be empty.
    pub step: String,
    /// The error: all of it, unless the format has a `whole_error`. May be empty. Saved filters rest on its wording.
    pub reason: String,
    /// The customer, team or organization.
    pub tenant: Option<String>,
    /// What kind of event it is.
    pub event: Option<String>,
    /// What failed on it, such as a connector or a consumer group.
    pub destination: Option<String>,
    /// When it failed, if the park says so.
    pub failed_at: Option<Millis>,
    /// When its event first came to the consumer, if the park says so.
    pub came_at: Option<Millis>,
    /// Parks of one identity need one replay between them.
    pub identity: Identity,
    pub hazard: Option<&'static Hazard>,
    /// Whether its event asks the consumer for only some of its outputs.
    pub partial: bool,
    /// The topic that the park's own headers name, on pipelines that replay to the origin.
    pub target: Option<String>,
    /// Its partition and offset on that topic, where it names both.
    pub origin: Option<(i32, i64)>,
    /// Who failed on it, where it says: a consumer group, or a comma list of the functions that a worker is to run.
    pub recipients: Option<String>,
    /// Whether it came through a chain of retry topics.
    pub retried: bool,
    /// Whether it `lacks` anything.
    pub incomplete: bool,
    /// How often it was tried, as its writer counts.
    pub attempts: Option<u32>,
    /// The fields that are not known, since they are in a value that could not be decoded.
    pub unknown: Vec<Field>,
}

/// What identifies a park to the ledger.
#[derive(Clone, Copy, Debug)]
pub struct ParkKey<'a> {
    pub position: Position,
    pub identity: Identity,
    pub recipients: Option<&'a str>,
}

/// A group or a function that a park failed in. The ledger keeps this hash of its name: the low 32 bits of XXH3-64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Recipient(u32);

impl Recipient {
    pub fn named(name: &str) -> Self {
        Self(xxh3_64(name.trim().as_bytes()) as u32)
    }

    /// Everyone in some comma lists, once each and in order. Empty if any list is missing, which stands for everyone.
    pub fn all_of<'a>(lists: impl IntoIterator<Item = Option<&'a str>>) -> Vec<Self> {
        let mut all = Vec::new();
        for list in lists {
            let Some(list) = list else { return Vec::new() };
            all.extend(list.split(',').filter(|name| !name.trim().is_empty()).map(Self::named));
        }
        all.sort_unstable();
        all.dedup();
        all
    }
}

/// Why a park must not be replayed, or not without thought.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Hazard {
    pub kind: HazardKind,
    /// Completes "Left out, because …".
    pub why: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HazardKind {
    /// It could reach another tenant. Never sent.
    CrossTenant,
    /// It would stop the consumer. Never sent.
    Poison,
    /// Some of its outputs exist, and would repeat. Sent only if the operator includes it.
    PartlyProcessed,
    /// Its error is not one that is known to come before any output. Sent only if the operator includes it.
    UnknownError,
    /// Likewise, and it is not known either whether the consumer has already changed the event that the park holds.
    UnknownStage,
    /// It may not be the record that first came. Sent only if the operator includes it.
    Inexact,
    /// It is another consumer's park, which must not go where this pipeline sends. Never sent.
    Misplaced,
}

/// Why an edited record must not be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadEdit {
    Hazard(&'static Hazard),
    /// Completes "Left out, because …".
    Refused(&'static str),
}

/// Why a record on a dead-letter topic is not a park of that format. Never holds the record's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Undecodable(pub &'static str);
