//! Records, one decoder per format, and the presets that name them.

mod identity;
pub mod lago;
mod park;
mod pipeline;
pub mod posthog;
pub mod presets;
mod record;
pub mod skim;
pub mod team;
pub mod text;

pub use identity::Identity;
pub use park::{Hazard, HazardKind, Park, Undecodable};
pub use pipeline::{Event, EventFormat, Format, Hook, Pipeline, Route};
pub use record::{Delivery, Header, Millis, ORIGIN_HEADER, Outgoing, Position, RUN_HEADER, Record};
