//! Follows sent records to their outcomes.

mod evidence;
mod figures;
mod records;

pub use evidence::{Circumstances, Evidence, NOT_SETTLED, OUTPUTS_DELETED, RecordVerdict};
pub use records::{Awaited, Expected, Tracker};
