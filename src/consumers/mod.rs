//! Consumer groups: their lag, and whether they keep up.

pub mod lag;
pub mod worker;

pub use lag::{CommittedRange, Consumer, LagState, PartitionLag, TREND, lag_text};
