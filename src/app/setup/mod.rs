//! Getting a cluster ready: finding its pipelines, making parkwatch's topics, and testing a profile.

mod doctor;
mod topics;

pub use doctor::{Checkup, Condition};
pub use topics::StagingTopic;
