//! The presets: each format with the names that its vendor uses by default.

use std::sync::Arc;

use super::connect::Connect;
use super::spring::Spring;
use super::{Format, Route};
use crate::vendors::lago::LagoFormat;
use crate::vendors::posthog::PostHogFormat;

pub struct Preset {
    pub name: &'static str,
    pub format: Arc<dyn Format>,
    pub topic: Option<&'static str>,
    /// The consumer's group, given its topic.
    pub group: fn(&str) -> Option<String>,
    /// The dead-letter topic, given the consumer's topic if that is known.
    pub dlq_topic: fn(Option<&str>) -> Option<String>,
    pub route: Route,
}

impl Preset {
    /// A format that replays to where each park came from, and has no default names.
    pub fn to_origin(name: &'static str, format: Arc<dyn Format>) -> Self {
        Self { name, format, topic: None, group: |_| None, dlq_topic: |_| None, route: Route::Origin }
    }
}

pub fn presets() -> Vec<Preset> {
    vec![
        Preset {
            name: "posthog",
            format: Arc::new(PostHogFormat),
            topic: Some("clickhouse_events_json"),
            group: |_| Some("cdp-processed-events-consumer".into()),
            dlq_topic: |_| Some("cdp_events_dlq".into()),
            route: Route::Staged {
                topic: "cdp_events_dlq_replay".into(),
                worker_group: "cdp-dlq-replay".into(),
                start_hook: None,
                stop_hook: None,
            },
        },
        Preset {
            name: "lago",
            format: Arc::new(LagoFormat),
            topic: Some("events-raw"),
            group: |topic| Some(format!("lago_dev_{topic}")),
            dlq_topic: |_| Some("events_dead_letter".into()),
            route: Route::Input { enriched: "events_enriched".into(), expanded: "events_enriched_expanded".into() },
        },
        Preset::to_origin("connect", Arc::new(Connect)),
        Preset { dlq_topic: |topic| Some(format!("{}-dlt", topic?)), ..Preset::to_origin("spring", Arc::new(Spring)) },
    ]
}
