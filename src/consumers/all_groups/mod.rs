//! Every group of a cluster, from one worker that asks about many at once, and seldom about those that are idle.

mod group;
mod listing;
mod pace;
mod prober;
#[cfg(test)]
mod tests;
mod worker;

pub use listing::GroupListing;
pub use pace::Attention;
pub(super) use worker::GroupsWatcher;
