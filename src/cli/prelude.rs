//! What nearly every command needs.

pub use super::discover::discover_and_start;
pub use super::failure::{Failure, Outcome};
pub(super) use super::output::{self, Meter};
pub use super::profile::{load, load_watched};
pub use crate::app::{App, Config, ImpliedPreset, Options, Snapshot, Watch};
pub use crate::record::text::clean;
pub use crate::runtime::prelude::*;
pub use crate::runtime::{Progress, Report};
pub use serde_json::{Value, json};
