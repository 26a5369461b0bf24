//! The park index: a few fields of every dead letter, and the questions that are asked of them. Bodies stay in Kafka.

pub mod arrivals;
mod cause_times;
mod causes;
mod decoded;
pub mod export;
mod figures;
mod group_key;
mod groups;
mod horizon;
mod index;
mod listing;
mod names;
mod over_time;
mod packed;
mod partition;
mod report;
mod rows;
mod search;
mod selection;
mod service;
mod shape;
mod shape_pool;
mod shared_causes;
mod summary;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod texts;
mod totals;

pub use arrivals::{ArrivalCounter, NewParks};
pub use cause_times::{CauseTimes, ParkOrigin, ParkTimes, TimedPark};
pub use causes::Causes;
pub use decoded::Decoded;
pub use figures::ParkFigures;
pub use group_key::{GroupBy, GroupKey};
pub use groups::{GroupOrder, GroupSort, Groups, ParkGroup, TREND};
pub use horizon::Horizon;
pub use index::{FoundPark, Index, ParkEntry, PipelineIndex, Retention};
pub use over_time::CauseOverTime;
pub use report::ParksReport;
pub use rows::{ParkRow, ParkRows, RowSort};
pub use search::{Search, judge_record};
pub use selection::{Pick, Reach, Selection};
pub use service::{GroupNamer, ParkSettings, Parks, StandingsSource, TopicsRead, owner_of_park};
pub use summary::{PipelineParks, ReasonSummary, Summary};
pub use tally::{ParkCounts, ParkState, Standings, Unsettled};
