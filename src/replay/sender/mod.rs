//! Sends each record of a run once, and learns what became of it.
//!
//! It does no I/O and reads no clock. It asks a `World`, which is Kafka in the product, and a seeded simulation of
//! crashes, freezes and lost acknowledgements in the tests.

mod batch;
mod claim;
mod consumer;
mod doubt;
pub mod guards;
mod holder;
mod marks;
mod pace;
mod recognise;
mod tracker;
mod world;

pub use claim::{Ending, Purpose, hold};
pub use holder::Holder;
pub use recognise::{Clue, Fingerprint, SentRecords};
pub use world::{Arrival, Item, LogEnds, Place, SendError, Sight, Sighting, TopicEndsAndIds, WorkerStatus, World};
