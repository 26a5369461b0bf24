//! The time that `status`, `rollout` and `loops` report on: `--for` from now, or `--from` up to now.

use crate::cli::prelude::*;
use crate::filter;
use crate::gates::{USUAL_TIME, is_cut_off};
use crate::parks::Selection;
use crate::rollout::Rollout;

#[derive(Clone, Debug, clap::Args)]
pub struct PeriodArgs {
    /// How long to watch [default: 10s]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
    /// Read every event from there up to now, in place of watching
    #[arg(long, value_name = "start|2h|TIMESTAMP", conflicts_with = "duration", value_parser = parse_start)]
    pub from: Option<PeriodStart>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// `None` is the start of the topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeriodStart(pub Option<Millis>);

pub(super) fn parse_start(text: &str) -> Result<PeriodStart, String> {
    filter::period_start(text, now()).map(PeriodStart)
}

pub struct WatchedPeriod {
    pub app: App,
    pub snapshot: Snapshot,
    /// Whether the dead-letter topics were read to their ends, for a deploy.
    pub has_read_parks: bool,
}

impl PeriodArgs {
    /// Starts the app with `watch`, and waits out the period.
    /// A source that failed shows as down in the snapshot.
    pub fn watch(&self, config: Config, watch: Watch) -> Outcome<WatchedPeriod> {
        if let Some((pipeline, _)) = config.busy_topic().filter(|_| watch.events && config.count_busy_topics() > 1) {
            let name = &pipeline.name;
            output::note(format!("Only the events of the pipeline {name} are read; --pipeline picks another."));
        }
        let watch = Watch { only_past: self.from.is_some(), ..watch };
        let app = if watch.discovery { discover_and_start(config, &watch)? } else { App::start(config, &watch)? };
        app.await_first_readings();
        match self.from {
            Some(PeriodStart(from)) => output::wait_for(&app.read_past_events(from))?,
            None => self.wait(&app),
        }
        output::wait_for(&app.finish_events())?;
        let has_read_parks = watch.deploys && await_parks_around_deploy(&app);
        app.await_last_readings();
        let snapshot = app.snapshot();
        Ok(WatchedPeriod { app, snapshot, has_read_parks })
    }

    /// Only a time that the operator chose replaces the profile's window for the verdict.
    pub fn rollouts<'a>(&self, snapshot: &'a Snapshot, config: &'a Config) -> Vec<Rollout<'a>> {
        let is_chosen = self.duration.is_some() || self.from.is_some();
        let over_period = |it: Rollout<'a>| if is_chosen { it.over_what_was_read(snapshot.watched_since) } else { it };
        snapshot.rollouts(config).into_iter().map(over_period).collect()
    }

    /// Gives up early if nothing at all can be reached.
    fn wait(&self, app: &App) {
        let (start, meter) = (Instant::now(), Meter::new());
        while let Some(left) = self.duration.unwrap_or(USUAL_TIME).checked_sub(start.elapsed()) {
            if is_cut_off(&app.snapshot().sources) {
                return;
            }
            let label = format!("Watching for {}s more", left.as_secs() + 1);
            meter.show(&Progress { label, ..Progress::default() });
            std::thread::sleep(left.min(Duration::from_millis(100)));
        }
    }
}

/// Reads the dead-letter topics to their ends, if some deploy is known, and says whether it did. One that cannot be read
/// shows in its row.
pub fn await_parks_around_deploy(app: &App) -> bool {
    let snapshot = app.snapshot();
    let is_known =
        |it: &Rollout| it.deploy.is_some_and(|it| it.deploy.is_some()) || it.pods.is_some_and(|it| it.deploy.is_some());
    let has_deploy = app.config().deployed_at.is_some() || snapshot.rollouts(app.config()).iter().any(is_known);
    let is_wanted = has_deploy && !app.pipelines().all().is_empty() && !is_cut_off(&snapshot.sources);
    if is_wanted {
        drop(output::wait_for(&app.parks.read_to_end(Selection::default())));
    }
    is_wanted
}

/// Fails if the busy topic or the workflows' definitions were wanted and could not be read.
pub fn require_events(snapshot: &Snapshot) -> Outcome {
    let error = snapshot.events_error.as_ref().or(snapshot.flows.error.as_ref());
    error.map_or(Ok(()), |error| Err(Failure::source(error)))
}

/// A file of definitions that cannot be read is a fault of the command line, and not of a source.
pub fn require_flows_file(snapshot: &Snapshot, config: &Config) -> Outcome {
    let error = snapshot.flows.error.as_ref().filter(|_| config.loops.flows_file.is_some());
    error.map_or(Ok(()), |error| Err(Failure::usage(error)))
}
