//! `parkwatch status`: the Overview, as text or JSON.

use serde_json::{Value, json};

use super::period::Period;
use super::{Failure, Outcome, consumers, loops, output, replay, rollout};
use crate::app::{App, Config, Options, Snapshot, Watch};
use crate::parks::{PipelineParks, Selection, Unsettled};
use crate::record::text::{clean, count, plural};
use crate::replay::LedgerHealth;
use crate::rollout::{Rollout, events_pipeline};
use crate::runtime::SourceState;

const TOP_REASONS: usize = 3;
/// How many runs the text lists, and how many the JSON.
const LATEST_RUNS: usize = 5;
const MOST_RUNS: usize = 200;

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, args: &StatusArgs) -> Outcome {
    let config = super::load_watched(options)?;
    let (app, _) = args.period.watch(config, Watch::everything())?;
    let config = app.config();
    let is_lost = |Snapshot { sources, .. }| {
        sources.iter().any(|source| source.error.is_some()) && sources.iter().all(|source| source.last_ok.is_none())
    };
    // A topic that cannot be read shows among the sources, and hides nothing else.
    if !config.pipelines.is_empty() && !is_lost(app.snapshot()) {
        drop(output::finish(&app.parks.whole(Selection::default())));
        app.replays.await_readiness();
    }
    let snapshot = last_snapshot(&app);
    let parks = &snapshot.parks;
    app.stop();
    let rollout = Rollout::is_set(config).then(|| args.period.rollout(&snapshot, config));
    match args.json {
        true => output::json(&as_json(&snapshot, config, rollout.as_ref(), parks))?,
        false => output::print(as_text(&snapshot, config, rollout.as_ref(), parks))?,
    }
    snapshot.sources.iter().find_map(|source| source.error.as_ref()).map_or(Ok(()), |why| Err(Failure::source(why)))
}

/// The workers publish at intervals, and a short watch can end before the parks and the runs have raised their alerts.
fn last_snapshot(app: &App) -> Snapshot {
    let mut snapshot = Snapshot { parks: app.parks.summaries().into(), ..app.snapshot() };
    if has_runs(&snapshot)
        && let Ok(mut runs) = output::finish(&app.replays.list())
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
    let is_known = !parks.is_empty() && parks.iter().all(PipelineParks::is_current);
    let total = is_known.then(|| parks.iter().map(|parks| parks.summary.tally.count).sum::<u64>());
    let unsettled = parks.iter().map(|parks| parks.summary.unsettled()).sum::<Option<Unsettled>>().filter(|_| is_known);
    json!({
        "total": total,
        "waiting": unsettled.map(|parks| parks.waiting),
        "held": unsettled.map(|parks| parks.held),
        "unknown": unsettled.map(|parks| parks.unknown),
    })
}

fn as_json(snapshot: &Snapshot, config: &Config, rollout: Option<&Rollout>, parks: &[PipelineParks]) -> Value {
    let pipeline = |parks: &PipelineParks| {
        let mut figures = park_figures(std::slice::from_ref(parks));
        figures["pipeline"] = json!(parks.summary.pipeline);
        figures
    };
    let mut all_parks = park_figures(parks);
    all_parks["pipelines"] = parks.iter().map(pipeline).collect();
    let replays = &snapshot.replays;
    json!({
        "profile": config.name,
        "read_only": config.read_only,
        "sources": snapshot.sources,
        "alerts": snapshot.alerts.list,
        "rollout": rollout.map(rollout::Report::new),
        "parks": all_parks,
        "replays": {
            "ready": (!replays.readiness.is_empty()).then(|| !config.read_only && replays.readiness.iter().all(|it| it.ready)),
            "readiness": replays.readiness,
            "runs": has_runs(snapshot).then_some(&replays.runs),
            "outside": replays.outside,
        },
        "loops": loops::as_json(snapshot),
        "consumers": snapshot.consumers,
    })
}

fn as_text(snapshot: &Snapshot, config: &Config, rollout: Option<&Rollout>, parks: &[PipelineParks]) -> String {
    let alerts = snapshot
        .alerts
        .list
        .iter()
        .map(|alert| clean(&format!("{}  {}", alert.finding.rule.label(), alert.finding.summary)).into_owned());
    let source = |source: &crate::runtime::SourceHealth| {
        let state = source.error.as_ref().map(|why| format!("down: {why}"));
        vec![
            source.label.clone(),
            state.unwrap_or_else(|| if source.state == SourceState::Ok { "ok" } else { "connecting" }.into()),
        ]
    };
    let loops = events_pipeline(config).map(|_| loops::headlines(&snapshot.loops()).join("\n"));
    let sections = [
        ("Alerts", alerts.collect::<Vec<_>>().join("\n")),
        ("Team id source", rollout.map(rollout::summary).unwrap_or_default()),
        ("Parks", parks.iter().map(parks_text).collect::<Vec<_>>().join("\n")),
        ("Replays", if parks.is_empty() { String::new() } else { replays_text(snapshot, config) }),
        ("Loops", loops.unwrap_or_default()),
        (
            "Consumers",
            if snapshot.consumers.is_empty() { String::new() } else { consumers::summary(&snapshot.consumers) },
        ),
        ("Sources", output::table(&["SOURCE", "STATE"], snapshot.sources.iter().map(source))),
    ];
    let section = |(title, body): &(&str, String)| format!("{title}\n  {}", body.replace('\n', "\n  "));
    sections.iter().filter(|(_, body)| !body.is_empty()).map(section).collect::<Vec<_>>().join("\n\n")
}

fn parks_text(parks: &PipelineParks) -> String {
    let summary = &parks.summary;
    if !parks.is_current() {
        return format!("{}: unknown, since its dead letters could not be read", summary.pipeline);
    }
    let top = summary
        .reasons
        .iter()
        .take(TOP_REASONS)
        .map(|it| format!("\n{:>9}  {}", count(it.tally.count), clean(&it.reason)));
    format!(
        "{}: {} of {}{}",
        summary.pipeline,
        Unsettled::describe(summary.unsettled()),
        plural(summary.tally.count, "park"),
        String::from_iter(top)
    )
}

fn replays_text(snapshot: &Snapshot, config: &Config) -> String {
    let replays = &snapshot.replays;
    let mut lines = Vec::from_iter(config.read_only.then(|| "read-only".to_owned()));
    lines.extend(replays.readiness.iter().map(|it| match it.ready {
        true => format!("{}: ready", it.pipeline),
        false => format!("{}: not ready: {}", it.pipeline, clean(&it.problems.join("; "))),
    }));
    lines.push(match has_runs(snapshot) {
        true => replay::table(&replays.runs[..replays.runs.len().min(LATEST_RUNS)]),
        false => "The runs are unknown, since the ledger could not be read.".into(),
    });
    lines.extend(
        replays.outside.iter().map(|run| format!("started elsewhere: {}: {}", clean(&run.what), run.figures())),
    );
    lines.join("\n")
}
