//! PostHog's topics and consumer group, by their default names.

pub const EVENTS: &str = "clickhouse_events_json";
pub const DEAD_LETTERS: &str = "cdp_events_dlq";
pub const STAGING: &str = "cdp_events_dlq_replay";
pub const GROUP: &str = "cdp-processed-events-consumer";
/// One for each pod.
pub const PARTITIONS: i32 = 3;
