//! An incident in order: causes, deploys, replays, skips and dismissals. Nothing in it depends on when this process was
//! launched, so everyone gets the same.

mod actions;
mod causes;
mod deploys;
mod entry;
mod episodes;
mod examples;
mod markdown;
mod narrowing;
mod progress;
mod report;
mod sentence;
#[cfg(test)]
mod tests;
mod totals;

pub use deploys::ServicePods;
pub use entry::{Caveat, CaveatKind, EntrySubject, IncidentEntry, TimelineKind, Tone};
pub use examples::ExampleReader;
pub use progress::ProgressReader;
pub use report::{TimelineBuilder, TimelineReport};
pub use sentence::{Sentence, SentencePart};
