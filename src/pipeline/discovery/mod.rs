//! Finds a cluster's dead-letter topics, by their names and by their newest records.

mod report;
mod settings;

pub use report::DiscoveryReport;
pub use settings::DiscoverySettings;
