//! Replays that go back to the topic that each park came from.

mod compaction;
mod failures;
mod proof;
pub mod retries;
mod rules;
mod targets;

pub use failures::FailureReader;
pub use proof::NotParkedAgain;
pub use rules::OriginRules;
