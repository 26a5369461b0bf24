//! Getting a cluster ready: finding its pipelines, making parkwatch's topics, and testing a profile.

mod doctor;
mod topics;

pub use doctor::{Condition, Diagnosis};
pub use topics::Staging;
