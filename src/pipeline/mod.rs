//! What a pipeline is, the presets that describe one, and how the pipelines of a cluster are found.

mod amended;
mod context;
mod convention;
mod decoding;
mod definition;
mod discovery;
mod format;
mod mixed;
mod preset;
mod skipped;
#[cfg(test)]
pub(crate) mod tests;
mod watchers;
mod words;

pub use context::{Context, Registry};
pub use convention::identities_of_original;
pub use convention::table::FormatTable;
pub use definition::{
    Discovered, FailureRoute, NamedTopic, OutputTopic, Pipeline, PipelineId, ReplayTarget, WhyOptional,
    is_retry_suffix, works_for,
};
pub use discovery::{
    Discovery, DiscoveryReport, DiscoverySettings, FailedGroup, FoundName, FoundPipeline, NoSuchPipeline, Survey,
    TopicReaders, is_named_as_dead_letters,
};
pub use format::{
    BadEdit, Format, Hazard, HazardKind, Lacks, NewParksKeep, Park, ParkKey, PathUse, Recipient, Retrying, Undecodable,
};
pub use mixed::MixedFormat;
pub use preset::{CUSTOM, Overrides, PLAIN, Preset, SKIPPED, conventions};
pub use skipped::{SkipLabels, is_park_of_skip, is_skipped};
pub use watchers::{Watcher, Watchers};
pub use words::ParkWords;
