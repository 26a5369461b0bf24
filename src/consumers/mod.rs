//! Consumer groups: their lag, and whether they keep up.

pub mod lag;
mod report;
mod worker;

pub use lag::TREND;
pub use report::{CommittedRange, Consumer, ConsumersReport, GroupLag, LagState, PartitionLag};
pub use worker::{LagReader, start};
