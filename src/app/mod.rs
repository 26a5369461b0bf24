//! Wiring: reads the profile, starts the features and the vendors, and assembles the snapshot.

mod config;
mod doctor;
mod features;
mod snapshot;
mod topics;

pub use config::draft::draft;
pub use config::{ByteRate, Colors, Config, Keys, Options, Placed, Remapped, presets, user_folder};
pub use doctor::{Checkup, Condition};
pub use features::{App, Watch};
pub use snapshot::Snapshot;
pub use topics::StagingTopic;
