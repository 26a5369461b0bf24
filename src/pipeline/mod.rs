//! What a pipeline is, the presets that describe one, and how the pipelines of a cluster are found.

mod connect;
mod context;
mod custom;
mod definition;
mod discovery;
mod format;
mod origin;
mod park;
mod presets;
mod registry;
mod spring;
#[cfg(test)]
pub(crate) mod tests;

pub use context::Context;
pub use custom::Custom;
pub use definition::{Pipeline, PipelineId, Route, is_retry_suffix, works_for};
pub use discovery::{Discovery, FoundName, FoundPipeline};
pub use format::{Format, NewParksKeep};
pub use park::{Hazard, HazardKind, Park, ParkKey, Recipient, Undecodable};
pub use presets::{Preset, presets};
pub use registry::Registry;
