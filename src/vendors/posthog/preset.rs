//! The names that PostHog's consumers and its replay worker use by default.

use std::sync::Arc;

use super::park::PostHogFormat;
use crate::pipeline::{Overrides, Preset, ReplayTarget};

/// The CDP events consumer.
pub const EVENTS_TOPIC: &str = "clickhouse_events_json";

pub fn preset() -> Preset {
    let overrides = Overrides::Only(&["reason", "step", "tenant", "event", "destination", "failed_at"]);
    Preset {
        topic: Some(EVENTS_TOPIC.into()),
        group: Some("cdp-processed-events-consumer".into()),
        dlq_topic: Some("cdp_events_dlq".into()),
        target: ReplayTarget::Staging { topic: "cdp_events_dlq_replay".into(), group: "cdp-dlq-replay".into() },
        hints: &[
            "Programs that start and stop the replay worker. The first must point it at the staging topic.",
            r#"start_hook = { command = ["/usr/local/bin/replay-worker", "start"], timeout = "60s" }"#,
            r#"stop_hook = { command = ["/usr/local/bin/replay-worker", "stop"] }"#,
        ],
        ..Preset::new("posthog", Arc::new(PostHogFormat), overrides)
    }
}

/// The ingestion consumer, whose parks go back to their origin.
pub fn ingestion() -> Preset {
    Preset::built_in("posthog-ingestion", include_str!("ingestion.toml"))
}
