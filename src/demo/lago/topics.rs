//! Lago's topics, by their default names.

pub const RAW: &str = "events-raw";
pub const ENRICHED: &str = "events_enriched";
pub const EXPANDED: &str = "events_enriched_expanded";
pub const DEAD_LETTERS: &str = "events_dead_letter";
pub const PARTITIONS: i32 = 2;
