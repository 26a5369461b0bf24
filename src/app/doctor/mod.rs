//! Tests everything that a profile names, side by side, and writes nothing.

mod kafka;
mod report;

use self::report::Diagnosis;
use crate::app::App;
use crate::http;
use crate::rollout::pod::PodState;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::prelude::*;
use crate::vendors::ClickHouse;
use crate::vendors::posthog::loops::load;

pub use report::{Checkup, Condition};

/// Far less than a backfill's query may take.
const PATIENCE: Duration = Duration::from_secs(10);

impl App {
    /// The app must be watching the ledger and the metrics.
    pub fn doctor(&self) -> Task<Checkup> {
        let app = self.clone();
        self.context.task(move |job| {
            job.stage("Testing");
            let tests: [&(dyn Fn(&App) -> _ + Sync); 5] =
                [&|app| kafka::test(app, job), &schema_registries, &metrics, &clickhouse, &workflows];
            Ok(Checkup::new(kafka::side_by_side(&tests, |test| test(&app))))
        })
    }
}

fn schema_registries(app: &App) -> Vec<Diagnosis> {
    let registries = app.context.pipelines.schemas.registries.iter().collect_vec();
    kafka::side_by_side(&registries, |(cluster, registry)| {
        let subject = if app.config().clusters.len() > 1 { format!("{cluster} registry") } else { "registry".into() };
        vec![Diagnosis::of(subject, registry.test())]
    })
}

fn metrics(app: &App) -> Vec<Diagnosis> {
    app.await_first_readings();
    let snapshot = app.snapshot();
    let rollouts = snapshot.rollouts(app.config());
    rollouts.iter().filter_map(|rollout| pods(rollout, rollouts.len() > 1)).collect()
}

fn pods(rollout: &Rollout, is_one_of_several: bool) -> Option<Diagnosis> {
    let (fleet, form) = rollout.fleet()?;
    let answering = fleet.pods.len() - fleet.count(PodState::Down);
    let seen = format!("{answering} of {} answer", text::plural(fleet.pods.len() as u64, "pod"));
    let advice = "check the address and the login under [metrics]";
    let none_found = "no pod was found; check `urls` or `selector` under [metrics]";
    let (verdict, detail) = match (fleet.trouble(), fleet.count(PodState::OldCode)) {
        (Some(trouble), _) => (Condition::Failed, format!("{seen}: {trouble}; {advice}")),
        (None, _) if answering == 0 => (Condition::Failed, none_found.into()),
        (None, _) if !fleet.problems.is_empty() => {
            (Condition::Warning, format!("{seen}, but {}", fleet.problems.join("; ")))
        }
        (None, old) if old == 0 || form == RolloutForm::None => (Condition::Ok, seen),
        (None, old) if form == RolloutForm::Own => {
            (Condition::Warning, format!("{seen}, but {old} {}", form.without_series()))
        }
        (None, old) => {
            let causes = "they run the old code, or are not the consumer, or need [metrics.names]";
            (Condition::Warning, format!("{seen}, but {old} without the team-id counters: {causes}"))
        }
    };
    let is_named = is_one_of_several && rollout.form != RolloutForm::TeamId;
    Some(Diagnosis::new(
        if is_named { format!("{} metrics", rollout.name()) } else { "metrics".into() },
        verdict,
        detail,
    ))
}

fn clickhouse(app: &App) -> Vec<Diagnosis> {
    let probes = app.config().clickhouse.iter().map(|(pipeline, settings)| async move {
        let probe = tokio::time::timeout(PATIENCE, async { anyhow::Ok(ClickHouse::new(settings)?.probe().await?) });
        let seen = probe.await.unwrap_or_else(|_| Err(anyhow!("{} does not answer", http::shown(&settings.url))));
        let remedy = "check `url`, `database`, the login and the tables' names under `clickhouse`";
        Diagnosis::of(format!("{pipeline} clickhouse"), seen.map_err(|error| format!("{error:#}; {remedy}")))
    });
    app.context.tokio.block_on(futures_util::future::join_all(probes))
}

fn workflows(app: &App) -> Vec<Diagnosis> {
    let settings = &app.config().loops;
    let Some(origin) = load::origin(settings) else { return Vec::new() };
    let partial = "some definitions are missing or unreadable; `parkwatch loops` says which";
    let advice = "check `url` and `projects` under [loops], and that `token` has the scope hog_flow:read";
    let (verdict, detail) = match app.context.tokio.block_on(load::load(settings)) {
        Ok(flows) if flows.is_whole() => (Condition::Ok, format!("{origin}: every definition was read")),
        Ok(_) => (Condition::Warning, format!("{origin}: {partial}")),
        Err(error) if settings.flows_file.is_some() => (Condition::Failed, format!("{error:#}")),
        Err(error) => (Condition::Failed, format!("{error:#}; {advice}")),
    };
    vec![Diagnosis::new("workflows", verdict, detail)]
}
