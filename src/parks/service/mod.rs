//! Keeps the park index up to date, publishes its summary, and answers requests about it.

mod handle;
mod history;
mod naming;
mod read;
mod retention;
mod shared;
mod turns;

pub use handle::{ParkSettings, Parks, TopicsRead};
pub use naming::GroupNamer;
pub use shared::StandingsSource;
