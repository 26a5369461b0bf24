//! Replays that go back to the topic that each park came from.

mod plan;
pub mod retries;
