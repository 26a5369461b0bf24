//! A topic that rollouts watch, which is read once for all who observe it. Records are counted on the thread that
//! reads them, and only summaries leave that thread.

mod follow;
mod form_filter;
mod live;
mod tally;

pub use form_filter::FormFilter;
pub use live::BusyTopic;
pub use tally::{BusyTopicReport, Observed, Observer, Observers, TopicReports};
