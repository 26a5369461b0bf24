//! Tests the sources that are read over HTTP.

use super::{Check, Verdict};
use crate::engine::{Context, Engine, flows};
use crate::formats::text;
use crate::watch::rollout::pod::PodState;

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
