//! Records, one decoder per format, and the presets that name them.

mod connect;
pub mod custom;
mod identity;
pub mod json_path;
pub mod lago;
mod origin;
mod park;
mod pipeline;
pub mod posthog;
pub mod presets;
pub mod readable;
mod record;
pub mod skim;
mod spring;
pub mod team;
#[cfg(test)]
pub(crate) mod tests;
pub mod text;

pub use identity::Identity;
pub use park::{Hazard, HazardKind, Park, ParkKey, Recipient, Undecodable};
pub use pipeline::{Event, EventFormat, Format, Hook, NewParks, Pipeline, Route, Stored, is_retry_suffix, works_for};
pub use record::{Delivery, Header, Millis, ORIGIN_HEADER, Outgoing, Position, RUN_HEADER, Record};
