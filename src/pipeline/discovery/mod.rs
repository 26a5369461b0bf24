//! Finds a cluster's dead-letter topics, by their names and by their newest records.

mod evidence;
mod groups;
mod names;
mod placing;
mod readers;
mod report;
mod sample;
mod search;
mod service;
mod settings;
mod survey;
mod verdict;
mod words;

pub use groups::FailedGroup;
pub use names::{FoundName, FoundPipeline};
pub use readers::TopicReaders;
pub use report::DiscoveryReport;
pub use service::{Discovery, NoSuchPipeline};
pub use settings::DiscoverySettings;
pub use survey::Survey;
pub use words::is_named_as_dead_letters;
