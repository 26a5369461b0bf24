//! The rollout of the team-id header, as the consumer's counters and the topic each tell it.

pub mod fleet;
pub mod page;
pub mod pod;
pub mod query;
pub mod reading;
pub mod share;
pub mod timeline;
pub mod verdict;
pub mod wire;
