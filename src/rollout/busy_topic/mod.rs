//! The consumer's input topic, which is read once for all who observe it. Records are counted on the thread that
//! reads them, and only summaries leave that thread.

mod follow;
mod live;
mod tally;

pub use live::BusyTopic;
pub use tally::{BusyTopicReport, Observed, Observer};
