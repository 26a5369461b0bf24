//! `parkwatch status`: the Overview, as text or JSON.

use serde::Serializer;

use super::period::WatchedPeriod;
use super::rollout::RolloutArgs;
use crate::alerts::Alert;
use crate::app::{PipelineSort, PipelinesReport};
use crate::cli::prelude::*;
use crate::consumers::ConsumersReport;
use crate::gates::is_cut_off;
use crate::parks::{ParkFigures, PipelineParks, Selection, Unsettled};
use crate::record::text::table;
use crate::replay::LedgerHealth;
use crate::replay::report::run_table;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::{SourceHealth, SourceKind, SourceState};

const TOP_REASONS: usize = 3;
/// How many runs the text lists, and how many the JSON.
const LATEST_RUNS: usize = 5;
const MOST_RUNS: usize = 200;
/// With more pipelines than this, the text has a table of those that need attention most.
const FEW_PIPELINES: usize = 5;
const TOP_PIPELINES: usize = 10;
/// With more sources than this, the text only counts those that are well.
const FEW_SOURCES: usize = 20;

struct StatusReport<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
    rollouts: Vec<Rollout<'a>>,
    pipelines: PipelinesReport<'a>,
}

pub fn run(options: &Options, RolloutArgs { period: args, flags }: &RolloutArgs) -> Outcome {
    let WatchedPeriod { app, snapshot, has_read_parks } =
        args.watch(load_watched(&options.with_rollout(flags))?, Watch::everything())?;
    let config = app.config();
    let was_tried = |it: &&SourceHealth| it.id.kind == SourceKind::Kafka && it.state != SourceState::Connecting;
    let tried = snapshot.sources.iter().filter(was_tried).cloned().collect_vec();
    // A topic that cannot be read shows among the sources, and hides nothing else.
    if !app.pipelines().all().is_empty() && !is_cut_off(&tried) {
        if !has_read_parks {
            drop(output::wait_for(&app.parks.read_to_end(Selection::default())));
        }
        app.replays.await_readiness();
    }
    let mut snapshot = last_snapshot(&app);
    if args.json {
        snapshot.consumers = super::consumers::with_blocking_records(&app, snapshot.consumers)?;
    }
    app.stop();
    let rollouts = args.rollouts(&snapshot, config);
    let all = app.pipelines().all();
    let pipelines = PipelinesReport::new(all.iter(), &snapshot, config, PipelineSort::default());
    output::report(&StatusReport { snapshot: &snapshot, config, rollouts, pipelines }, args.json)?;
    snapshot.sources.iter().find_map(|source| source.error.as_ref()).map_or(Ok(()), |why| Err(Failure::source(why)))
}

/// The workers publish at intervals, and a short watch can end before the parks and the runs have raised their alerts.
fn last_snapshot(app: &App) -> Snapshot {
    let mut snapshot = Snapshot { parks: app.parks.summaries().into(), ..app.snapshot() };
    if has_runs(&snapshot)
        && let Ok(mut runs) = output::wait_for(&app.replays.list())
    {
        runs.truncate(MOST_RUNS);
        snapshot.replays.runs = runs.into();
    }
    snapshot.alerts = app.alerts_for(&snapshot);
    snapshot
}

fn has_runs(snapshot: &Snapshot) -> bool {
    matches!(snapshot.replays.ledger, LedgerHealth::Readable | LedgerHealth::Missing)
}

/// The sums over some pipelines, which are null unless every one was read.
fn park_figures(parks: &[PipelineParks]) -> Value {
    let figures = (!parks.is_empty()).then(|| ParkFigures::of(parks.iter().map(Some)));
    let (total, unsettled) = figures.map_or((None, None), |figures| (figures.parks(), figures.unsettled()));
    json!({
        "total": total,
        "waiting": unsettled.map(|parks| parks.waiting),
        "held": unsettled.map(|parks| parks.held),
        "unknown": unsettled.map(|parks| parks.unknown),
    })
}

impl Serialize for StatusReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { snapshot, config, rollouts, .. } = self;
        let pipeline = |parks: &PipelineParks| {
            let mut figures = park_figures(std::slice::from_ref(parks));
            figures["pipeline"] = json!(parks.summary.pipeline);
            figures
        };
        let mut all_parks = park_figures(&snapshot.parks);
        all_parks["pipelines"] = snapshot.parks.iter().map(pipeline).collect();
        let replays = &snapshot.replays;
        let others = json!({
            "profile": config.name,
            "read_only": config.read_only,
            "sources": snapshot.sources,
            "alerts": snapshot.alerts.list,
            "rollout": rollouts.first(),
            "other_rollouts": rollouts.get(1..).unwrap_or_default(),
            "parks": all_parks,
            "replays": {
                "ready": (!replays.readiness.is_empty()).then(|| !config.read_only && replays.readiness.iter().all(|it| it.ready)),
                "readiness": replays.readiness,
                "runs": has_runs(snapshot).then_some(&replays.runs),
                "outside": replays.outside,
            },
            "loops": snapshot.loops(),
        });
        // As a `Value`, a stuck record's decimals would lose digits.
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            consumers: ConsumersReport<'a>,
            #[serde(flatten)]
            others: serde_json::Value,
        }
        Fields { consumers: ConsumersReport { consumers: &snapshot.consumers, listing: None }, others }
            .serialize(serializer)
    }
}

impl Report for StatusReport<'_> {
    fn text(&self) -> String {
        let Self { snapshot, config, rollouts, pipelines } = self;
        let alert = |alert: &Alert| format!("{}  {}", alert.finding.rule.label(), clean(&alert.finding.summary));
        let consumers = ConsumersReport { consumers: &snapshot.consumers, listing: None };
        let alerts = ("Alerts", Some(snapshot.alerts.list.iter().map(alert).join("\n")));
        let titles = Vec::from_iter(rollouts.iter().map(Rollout::title));
        let rollouts =
            titles.iter().zip(rollouts).map(|(title, rollout)| (title.as_str(), Some(rollout_text(rollout))));
        let sections = [
            ("Parks", Some(all_parks_text(snapshot, pipelines))),
            ("Replays", (!snapshot.parks.is_empty()).then(|| replays_text(snapshot, config, pipelines))),
            ("Loops", config.busy_topic().map(|_| snapshot.loops().summary())),
            ("Consumers", (!snapshot.consumers.is_empty()).then(|| consumers.summary())),
            ("Sources", Some(sources_text(&snapshot.sources))),
        ];
        let section = |(title, body): (&str, Option<String>)| {
            body.filter(|body| !body.is_empty()).map(|body| format!("{title}\n  {}", body.replace('\n', "\n  ")))
        };
        [alerts].into_iter().chain(rollouts).chain(sections).filter_map(section).join("\n\n")
    }
}

fn rollout_text(rollout: &Rollout) -> String {
    let summary = (rollout.form != RolloutForm::None).then(|| rollout.summary());
    let deploy = rollout.deploy.filter(|report| report.deploy.is_some() || summary.is_none());
    summary.into_iter().chain(deploy.map(|it| format!("Did it hurt? {}", clean(&it.headline())))).join("\n")
}

fn sources_text(sources: &[SourceHealth]) -> String {
    let (counted, listed): (Vec<_>, Vec<_>) =
        sources.iter().partition(|source| sources.len() > FEW_SOURCES && source.state == SourceState::Ok);
    let row = |source: &SourceHealth| {
        let state = if source.state == SourceState::Ok { "ok" } else { "connecting" };
        vec![source.label.clone(), source.error.as_ref().map_or(state.into(), |why| format!("down: {why}"))]
    };
    let counted = (!counted.is_empty()).then(|| vec![plural(counted.len() as u64, "source"), "ok".into()]);
    table(&["SOURCE", "STATE"], listed.into_iter().map(row).chain(counted))
}

fn all_parks_text(snapshot: &Snapshot, pipelines: &PipelinesReport) -> String {
    let mut lines = match pipelines.rows.len() {
        0 if pipelines.discovery.is_some() => vec![pipelines.headline()],
        ..=FEW_PIPELINES => snapshot.parks.iter().map(parks_text).collect(),
        _ => vec![pipelines.headline(), pipelines.table(TOP_PIPELINES)],
    };
    lines.extend(and_more(pipelines.rows.len()));
    let discovery = pipelines.discovery.iter().flat_map(|it| [it.headline()].into_iter().chain(it.caveats()));
    lines.into_iter().chain(discovery.map(|sentence| clean(&sentence).into_owned())).join("\n")
}

/// The line after the first `TOP_PIPELINES` of a list.
fn and_more(all: usize) -> Option<String> {
    let more = all.checked_sub(TOP_PIPELINES).filter(|more| *more > 0)?;
    Some(format!("… and {} more, which `parkwatch pipelines` lists", count(more as u64)))
}

fn parks_text(parks: &PipelineParks) -> String {
    let summary = &parks.summary;
    if !parks.is_current() {
        return format!("{}: unknown, since its dead letters could not be read", summary.pipeline);
    }
    let top = summary.reasons.iter().take(TOP_REASONS);
    let top = String::from_iter(top.map(|it| format!("\n{:>9}  {}", count(it.tally.count), clean(&it.reason))));
    let (unsettled, all) = (Unsettled::describe(summary.unsettled()), plural(summary.tally.count, "park"));
    format!("{}: {unsettled} of {all}{top}", summary.pipeline)
}

fn replays_text(snapshot: &Snapshot, config: &Config, pipelines: &PipelinesReport) -> String {
    let replays = &snapshot.replays;
    let mut lines = Vec::from_iter(config.read_only.then(|| "read-only".to_owned()));
    if pipelines.rows.len() > FEW_PIPELINES {
        let problems = pipelines.problems();
        lines.push(format!("{} pipelines are ready", pipelines.ready_text()));
        lines.extend(problems.iter().take(TOP_PIPELINES).cloned().chain(and_more(problems.len())));
    } else {
        lines.extend(replays.readiness.iter().map(|it| match it.ready {
            true => format!("{}: ready", it.pipeline),
            false => format!("{}: not ready: {}", it.pipeline, clean(&it.problems.join("; "))),
        }));
    }
    match has_runs(snapshot) {
        true if replays.runs.is_empty() && !replays.outside.is_empty() => {}
        true => lines.push(run_table(&replays.runs[..replays.runs.len().min(LATEST_RUNS)], snapshot.now)),
        false => lines.push("The runs are unknown, since the ledger could not be read.".into()),
    }
    let outside = replays.outside.iter().map(|it| format!("started elsewhere: {}: {}", clean(&it.what), it.figures()));
    lines.into_iter().chain(outside).join("\n")
}
