//! Workflow loops: caught live from tag events, and predicted from the workflows' definitions.

mod bulk;
mod cycles;
mod definitions;
#[cfg(test)]
mod example_tests;
mod finding;
mod gates;
mod live;
pub mod load;
mod report;
mod settings;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod template_tests;
mod templates;
#[cfg(test)]
mod tests;

pub use bulk::BulkTagging;
pub use definitions::Definitions;
pub use finding::{Basis, Certainty, Cycle, Explanation, LiveLoop, LoopStep, LoopingAccount, TimelineEntry, Workflow};
pub use finding::{ExampleRun, TagChange, WorkflowRun};
pub use live::{Detector, LoopThresholds, TagActivity};
pub use report::LoopsReport;
pub use settings::LoopSettings;
