//! Workflow loops: caught live from tag events, and predicted from the workflows' definitions.

mod bulk;
mod cycles;
mod definitions;
mod finding;
mod live;
pub mod load;
mod report;
mod settings;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use bulk::Bulk;
pub use definitions::Definitions;
pub use finding::{Basis, Caught, Certainty, Cycle, Explanation, Live, LoopStep, Moment, Workflow};
pub use live::{Activity, Detector, LoopThresholds};
pub use report::Loops;
pub use settings::LoopSettings;
