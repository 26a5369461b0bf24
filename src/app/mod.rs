//! Wiring: reads the profile, starts the features and the vendors, and assembles the snapshot.

mod config;
mod doctor;
mod features;
mod pipelines;
mod rollouts;
mod snapshot;
mod timeline;
mod topics;

pub use config::draft::draft;
pub use config::{
    ByteRate, Colors, Config, ImpliedPreset, Keys, Options, Placed, Remapped, presets, profile_names, user_folder,
};
pub use doctor::{Checkup, Condition};
pub use features::{App, Launch, Watch};
pub use pipelines::{GUESS_MARK, PipelineRow, PipelineSort, PipelinesReport};
pub use snapshot::Snapshot;
pub use topics::{CreatedTopic, StagingTopic};
