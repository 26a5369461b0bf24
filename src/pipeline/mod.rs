//! What a pipeline is, the presets that describe one, and how the pipelines of a cluster are found.

mod context;
mod convention;
mod definition;
mod discovery;
mod format;
mod park;
mod preset;
mod registry;
#[cfg(test)]
pub(crate) mod tests;
mod watchers;

pub use context::Context;
pub use convention::FormatTable;
pub use definition::{
    NamedTopic, OutputTopic, Pipeline, PipelineId, ReplayTarget, WhyOptional, is_retry_suffix, works_for,
};
pub use discovery::{Discovery, FoundName, FoundPipeline};
pub use format::{Format, NewParksKeep};
pub use park::{Hazard, HazardKind, Park, ParkKey, Recipient, Undecodable};
pub use preset::{CUSTOM, Overrides, Preset, conventions};
pub use registry::Registry;
pub use watchers::{Watcher, Watchers};
