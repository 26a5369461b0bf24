//! Finds the pipelines that a cluster has.

mod names;
mod survey;

pub use names::{FoundName, FoundPipeline};
pub use survey::Discovery;
