//! Where the records of a run come from.

mod pages;
mod parks;

pub use pages::{CurrentPage, EXPIRED, PAGE_BYTES, PAGE_RECORDS, ReplaySource, fetch_page};
pub use parks::ListedParks;
