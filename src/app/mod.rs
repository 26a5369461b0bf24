//! Wiring: reads the profile, starts the features and the vendors, and assembles the snapshot.

mod config;
mod features;
mod rollout;
mod setup;
mod snapshot;
mod tail;
mod watch;

pub use config::draft::draft;
pub use config::{ByteRate, Colors, Config, Keys, Options, Placed, Remapped, presets, user_folder};
pub use features::App;
pub use setup::{Checkup, Condition, StagingTopic};
pub use snapshot::Snapshot;
pub use watch::Watch;
