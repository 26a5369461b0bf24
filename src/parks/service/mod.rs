//! Keeps the park index up to date, publishes its summary, and answers requests about it.

mod decode;
mod handle;
mod history;
mod naming;
mod read;
mod retention;
mod shared;
mod turns;

pub use decode::owner_of_park;
pub use handle::{ParkSettings, Parks, TopicsRead};
pub use naming::GroupNamer;
pub use shared::StandingsSource;
