//! Reads any topic for the Tail view and command: from some place, through a filter, to its end or for ever.

mod last;
mod report;
mod request;
mod worker;

pub use report::{TailRecord, TailStats};
pub use request::{TailPace, TailRequest, TailStart};
pub use worker::RunningTail;
