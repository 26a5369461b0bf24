//! The one filter language, for `/`, `--filter`, tail, export and replay.
//!
//! A filter answers yes, no, or "read the record": the park index settles what it can without a body, and the same
//! terms then judge the rest from their records.

mod comparison;
mod eval;
mod field;
mod grouping;
mod needs;
mod parse;
mod scalar;
#[cfg(test)]
mod tests;
mod time;

pub use eval::{Filterable, Matcher, ReasonShape, Value};
pub use field::{Field, STATES, complete};
pub use grouping::GroupingField;
pub use needs::{BodyNeed, FilterNeeds};
pub use parse::{Filter, FilterError};
pub use time::{instant, period_start};
