//! The rollout of a team-id header, as the consumer's counters and its input topic each show it.

pub mod busy_topic;
pub mod fleet;
pub mod metric_names;
pub mod page;
pub mod pod;
mod progress;
mod query;
pub mod reading;
mod report;
mod sampling;
mod scrape;
mod settings;
pub mod share;
mod team;
mod timeline;
pub mod verdict;
pub mod wire;

pub use progress::Rollout;
pub use scrape::Scrapers;
pub use settings::Metrics;
pub use team::{BodyTeam, TeamHeader, TeamIds};
