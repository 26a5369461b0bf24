//! How a park is read, and how the record that replays it is made.

use std::fmt::Debug;

use super::{Park, Recipient, Undecodable};
use crate::record::{Identity, Outgoing, Record};

/// Everything in which one convention's dead letters differ from another's.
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
