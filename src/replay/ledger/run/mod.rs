//! One run, as its entries so far make it.

mod entries;
mod records;

pub use entries::{Batch, Claim, Run, Slot, TrailStep};
