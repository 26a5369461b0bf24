//! The rollout of the team-id header, as the consumer's counters and the topic each tell it.

pub mod busy_topic;
pub mod fleet;
mod metric_names;
pub mod page;
pub mod pod;
pub mod query;
pub mod reading;
mod report;
mod sampling;
mod scrape;
mod settings;
pub mod share;
mod team;
pub mod timeline;
pub mod verdict;
pub mod wire;

pub use busy_topic::{Events, EventsSlot, events_pipeline, follow, has_other_events};
pub use report::Rollout;
pub use scrape::Scrapers;
pub use settings::Metrics;
pub use team::{BodyTeam, TeamHeader};
