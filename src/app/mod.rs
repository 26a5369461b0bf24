//! Wiring: reads the profile, starts the features and the vendors, and assembles the snapshot.

mod alerts;
mod config;
mod features;
mod setup;

pub use config::draft::draft;
pub use config::{
    ByteRate, ClickHouseSettings, Colors, Config, Keys, LedgerConfig, Options, Placed, Remapped, user_folder,
};
pub use features::{App, Snapshot, Watch};
pub use setup::{Condition, Diagnosis, Staging};
