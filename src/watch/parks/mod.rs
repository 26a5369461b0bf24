//! The park index: a few fields of every dead letter, and the questions that are asked of them. Bodies stay in Kafka.

pub mod export;
mod groups;
mod heap;
mod index;
mod names;
mod rows;
mod search;
mod selection;
mod shape;
mod summary;
mod tally;
#[cfg(test)]
mod tests;

pub use groups::{Group, GroupBy, GroupKey, GroupOrder, GroupSort, Groups, TREND};
pub use index::{Entry, Horizon, Index, Retention, Shelf};
pub use rows::{Row, RowSort, Rows};
pub use search::{Decoded, Search};
pub use selection::{Found, Pick, Reach, Selection};
pub use summary::{Reason, Summary};
pub use tally::{Standings, State, Tally, Unsettled};
