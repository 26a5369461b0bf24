//! Replays: what a plan leaves out, and how a holder sends each record once and learns what became of it.
//!
//! The holder does no I/O and reads no clock. It asks a `World`, which is Kafka in the product, and a seeded
//! simulation of crashes, freezes and lost acknowledgements in the tests.

mod batch;
mod claim;
mod consumer;
mod doubt;
mod guards;
mod holder;
mod marks;
mod pace;
mod pick;
mod plan;
mod probe;
mod recognise;
mod report;
mod settings;
#[cfg(test)]
mod simulation;
mod tracker;
mod worker;
mod world;

pub use claim::{Ending, Purpose, hold};
pub use pick::{CanaryChoice, Copy, Picked, Sieve};
pub use plan::{Candidate, Choices, Indexed, LeftOut, Omissions, Proposal, Reason, group_by_event, retries};
pub use recognise::{Clue, Fingerprint, SentRecords};
pub use report::{Audit, RecordRow, RunState, RunSummary, records};
pub use settings::ReplaySettings;
pub use world::{Arrival, Item, LogEnds, Place, Sight, Sighting, Survey, Trouble, Worker, World};
