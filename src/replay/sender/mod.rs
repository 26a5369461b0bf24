//! Sends each record of a run once, and learns what became of it.
//!
//! It does no I/O and reads no clock. It asks a `World`, which is Kafka in the product, and a seeded simulation of
//! crashes, freezes and lost acknowledgements in the tests.

mod batch;
mod claim;
mod consumer;
pub mod guards;
mod holder;
mod marks;
mod pace;
mod recognise;
mod reconcile;
mod state;
mod tracker;
mod uncertain;
mod world;

pub use claim::hold;
pub use recognise::{Fingerprint, OriginHint, SentRecords, TargetOffset};
pub use state::{Holder, RunRules};
pub use tracker::{Circumstances, Evidence, NOT_SETTLED, OUTPUTS_DELETED, RecordVerdict};
pub(super) use uncertain::LeadersAnswering;
pub use world::{
    Arrival, Ending, LogEnds, OutputEvent, OutputRecord, Purpose, SendError, SourceItem, TopicEndsAndIds, World,
};
