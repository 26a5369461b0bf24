//! The ledger on Kafka: following its topic, and appending to it.

mod follow;
mod shared;
mod writer;

pub use follow::follow_ledger;
pub use shared::{LedgerHealth, SharedLedger};
pub use writer::LedgerWriter;
