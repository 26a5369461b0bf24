//! Consumer groups: their members, their lag, and whether they keep up.

mod all_groups;
mod consumer;
mod figures;
pub mod lag;
mod membership;
mod named;
mod report;
pub mod unread;
mod watch;

pub use all_groups::{Attention, GroupListing};
pub use consumer::{Consumer, ConsumerKey};
pub use figures::{CommittedRange, GroupLag, LagState, PartitionLag};
pub use lag::TREND_SPAN;
pub use report::ConsumersReport;
pub use watch::{ConsumerSettings, ConsumerWatch};
