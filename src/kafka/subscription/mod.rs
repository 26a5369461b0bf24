//! The one way to follow or scan a topic.
//!
//! It alone deals with what a log does to its readers: retention, truncation, a topic that is made again, new
//! partitions, transaction markers and open transactions.

mod check;
mod read;
mod scan;

pub use check::Layout;
pub use read::{Renewal, Subscription, TopicEvent};
pub use scan::{fetch, scan};
