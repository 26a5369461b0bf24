//! Replays that go back to the topic that each park came from.

mod compaction;
mod failures;
mod guessed_target;
mod incomplete;
mod originals;
mod other_topics;
mod proof;
pub mod retries;
mod rules;
mod share_group;
mod targets;

pub use failures::FailureReader;
pub use incomplete::{IncompletePark, LoadedPark, load_originals};
pub use other_topics::check_other_topics;
pub use proof::NotParkedAgain;
pub use rules::OriginRules;
