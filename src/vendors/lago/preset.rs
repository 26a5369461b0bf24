//! The names that Lago's events processor uses by default.

use std::sync::Arc;

use super::records::LagoFormat;
use crate::pipeline::{OutputTopic, Overrides, Preset, ReplayTarget, WhyOptional};

pub fn preset() -> Preset {
    // Not `failed_at`: a plan compares it with the times of outputs, to leave out what was already processed.
    let overrides = Overrides::Only(&["reason", "step", "tenant", "event", "destination"]);
    let optional = Some(WhyOptional {
        for_init: "not on this cluster, as is right for the newest Lago; only partial backfills need it",
        for_doctor: "Only partial backfills need it, and the newest Lago has no such topic",
    });
    Preset {
        topic: Some("events-raw".into()),
        group: Some("lago_dev_{topic}".into()),
        dlq_topic: Some("events_dead_letter".into()),
        target: ReplayTarget::Input,
        outputs: vec![
            OutputTopic { key: "enriched_topic", topic: "events_enriched".into(), optional: None },
            OutputTopic { key: "expanded_topic", topic: "events_enriched_expanded".into(), optional },
        ],
        own_keys: &["clickhouse"],
        hints: &[
            "For backfills of events that Kafka no longer has.",
            r#"clickhouse = { url = "http://clickhouse:8123", username = "default", password = { env = "CLICKHOUSE_PASSWORD" } }"#,
        ],
        ..Preset::new("lago", Arc::new(LagoFormat), overrides)
    }
}
