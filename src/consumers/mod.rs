//! Consumer groups: their lag, and whether they keep up.

pub mod lag;
mod worker;

pub use lag::{CommittedRange, Consumer, LagState, PartitionLag, TREND, lag_text};
pub use worker::{LagReader, start};
