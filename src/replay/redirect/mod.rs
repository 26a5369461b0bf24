//! Replays to a topic that the operator chooses: which topics may be chosen, and who then settles the parks.

mod allowed;
mod copies;
mod route;

pub use copies::{Copies, CopyRules, check_earlier_copies};
pub use route::{drop_unused_origins, refuse_several_groups};
