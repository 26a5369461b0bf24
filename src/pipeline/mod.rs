//! What a pipeline is, the presets that describe one, and how the pipelines of a cluster are found.

mod connect;
mod context;
mod custom;
mod definition;
mod discovery;
mod origin;
mod park;
mod presets;
mod spring;
#[cfg(test)]
pub(crate) mod tests;

pub use context::{Context, now};
pub use custom::Custom;
pub use definition::{
    EventFormat, Format, Hook, LagoEvent, NewParksKeep, Pipeline, Route, StoredEvent, is_retry_suffix, works_for,
};
pub use discovery::{Discovery, FoundName, FoundPipeline};
pub use park::{Hazard, HazardKind, Park, ParkKey, Recipient, Undecodable};
pub use presets::{Preset, presets};
