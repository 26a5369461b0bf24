//! Finds what came after a run had ended. Nobody holds the run to record that, so each reader looks for itself.

mod parks;
mod records;
mod search;

pub use search::LateSearch;
