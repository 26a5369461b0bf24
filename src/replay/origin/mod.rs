//! Replays that go back to the topic that each park came from.

mod compaction;
mod failures;
mod followers;
mod guessed_target;
mod incomplete;
mod originals;
mod other_topics;
mod proof;
pub mod retries;
mod rules;
mod share_group;
mod targets;

pub use compaction::{LatestValues, check_compaction};
pub use failures::FailureReader;
pub use followers::GroupSearch;
pub use incomplete::{IncompletePark, LoadedPark, load_originals};
pub use other_topics::check_other_topics;
pub use proof::{NotParkedAgain, check_redirected, say_originals};
pub use rules::OriginRules;
pub use targets::target_flaw;
