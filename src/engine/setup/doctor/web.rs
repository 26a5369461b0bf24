//! Tests the sources that are read over HTTP.

use std::time::Duration;

use anyhow::anyhow;

use super::{Check, Verdict};
use crate::engine::{Context, Engine, flows};
use crate::formats::text;
use crate::io::clickhouse::Warehouse;
use crate::io::http;
use crate::watch::rollout::pod::PodState;

/// Far less than a backfill's query may take.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn metrics(engine: &Engine) -> Vec<Check> {
    engine.await_first_readings();
    let Some(fleet) = engine.snapshot().metrics else { return Vec::new() };
    let answering = fleet.pods.len() - fleet.count(PodState::Down);
    let seen = format!("{answering} of {} answer", text::plural(fleet.pods.len() as u64, "pod"));
    let (verdict, detail) = match (fleet.trouble(), fleet.count(PodState::OldCode)) {
        (Some(trouble), _) => {
            (Verdict::Failed, format!("{seen}: {trouble}; check the address and the login under [metrics]"))
        }
        (None, _) if answering == 0 => {
            (Verdict::Failed, "no pod was found; check `urls` or `selector` under [metrics]".into())
        }
        (None, 0) => (Verdict::Ok, seen),
        (None, old) => {
            let causes = "they run the old code, or are not the consumer, or need [metrics.names]";
            (Verdict::Warning, format!("{seen}, but {old} without the team-id counters: {causes}"))
        }
    };
    vec![Check::new("metrics", verdict, detail)]
}

pub(super) fn clickhouse(context: &Context) -> Vec<Check> {
    let probes = context.config.clickhouse.iter().map(|(pipeline, settings)| async move {
        let probe = tokio::time::timeout(PATIENCE, async { anyhow::Ok(Warehouse::new(settings)?.probe().await?) });
        let seen = probe.await.unwrap_or_else(|_| Err(anyhow!("{} does not answer", http::shown(&settings.url))));
        let remedy = "check `url`, `database`, the login and the tables' names under `clickhouse`";
        Check::of(
            format!("{pipeline} clickhouse"),
            seen.map_err(|error| format!("{error:#}; {remedy}")),
            Verdict::Failed,
        )
    });
    context.tokio.block_on(futures_util::future::join_all(probes))
}

pub(super) fn workflows(context: &Context) -> Vec<Check> {
    let settings = &context.config.loops;
    let Some(origin) = flows::origin(settings) else { return Vec::new() };
    let (verdict, detail) = match context.tokio.block_on(flows::load(settings)) {
        Ok(flows) if flows.is_whole() => (Verdict::Ok, format!("{origin}: every definition was read")),
        Ok(_) => (
            Verdict::Warning,
            format!("{origin}: some definitions are missing or unreadable; `parkwatch loops` says which"),
        ),
        Err(error) if settings.flows_file.is_some() => (Verdict::Failed, format!("{error:#}")),
        Err(error) => (
            Verdict::Failed,
            format!(
                "{error:#}; check `url` and `projects` under [loops], and that `token` has the scope hog_flow:read"
            ),
        ),
    };
    vec![Check::new("workflows", verdict, detail)]
}
