//! The consumer's input topic, which is read once for all who observe it. Records are counted on the thread that
//! reads them, and only summaries leave that thread.

mod follow;
mod handle;
mod live;
mod sample;
mod tally;

pub use handle::BusyTopic;
pub use tally::{BusyTopicReport, Observed, Observer};
