//! Getting a cluster ready: finding its pipelines, making parkwatch's topics, and testing a profile.

mod doctor;
mod survey;
mod topics;

pub use doctor::{Check, Verdict};
pub use survey::Survey;
pub use topics::{Made, Staging};
