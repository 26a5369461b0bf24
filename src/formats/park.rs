//! A dead letter, in terms that are the same for every pipeline.

use super::{Identity, Millis};

/// What a format reads from a dead letter. All text is untrusted.
#[derive(Clone, Debug, PartialEq)]
pub struct Park {
    /// The stage that failed, such as `filter` or `build_enriched_event`. May be empty.
    pub step: String,
    /// The error that it is grouped by: all of it, unless the format has a `whole_error`. May be empty.
    pub reason: String,
    /// The team or organization.
    pub tenant: Option<String>,
    /// The event's name, or the metric's code.
    pub event: Option<String>,
    /// The destinations, workflows or connector that failed.
    pub destination: Option<String>,
    /// When it failed, if the park says so.
    pub failed_at: Option<Millis>,
    /// Parks of one identity need one replay between them.
    pub identity: Identity,
    pub hazard: Option<&'static Hazard>,
    /// Whether its event asks for the expanded output alone.
    pub partial: bool,
    /// The topic that the park's own headers name, on pipelines that replay to the origin.
    pub target: Option<String>,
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
}

/// Why a record on a dead-letter topic is not a park of that format. Never holds the record's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Undecodable(pub &'static str);
