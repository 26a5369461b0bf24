//! Rollouts: how far messages have moved to a new form, by a topic and by the pods' counters, and whether the deploy
//! hurt. The team id is the built-in one.

pub mod busy_topic;
pub mod catalog;
pub mod deploy;
pub mod fleet;
mod near_names;
mod own_report;
mod own_verdict;
pub mod page;
pub mod pod;
pub mod pod_page;
mod pod_set;
pub mod reading;
mod report;
mod sampling;
mod scrape;
pub mod series;
mod settings;
pub mod share;
mod spec;
mod team_id;
pub mod verdict;
pub mod wire;

pub use pod_set::PodsReport;
pub use report::RolloutsReport;
pub use scrape::{PodScraper, Scrapers};
pub use settings::Metrics;
pub use spec::{RolloutFlags, RolloutForm, RolloutPods, RolloutSpec, TEAM_ID};
pub use team_id::{BodyTeam, TeamHeader, TeamIds};
pub use verdict::Rollout;
