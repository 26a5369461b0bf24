//! The rollout of a team-id header, as the consumer's counters and its input topic each show it.

pub mod busy_topic;
pub mod fleet;
pub mod page;
pub mod pod;
pub mod reading;
mod report;
mod sampling;
mod scrape;
mod settings;
pub mod share;
pub mod verdict;
pub mod wire;

pub use scrape::Scrapers;
pub use settings::Metrics;
pub use verdict::Rollout;
pub use wire::{BodyTeam, TeamHeader, TeamIds};
