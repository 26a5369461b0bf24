//! What the `replay` commands share: arguments, starting the app, and finding a run.

use crate::cli::confirm::ConfirmArgs;
use crate::cli::discover::discover_topics;
use crate::cli::parks::parse_filter;
use crate::cli::prelude::*;
use crate::parks::Selection;
use crate::replay::{ParkChoice, RecordState, RunSummary};

/// Which parks a command is about.
#[derive(Debug, clap::Args)]
pub struct ParkArgs {
    /// Only the parks that match
    #[arg(long, value_name = "FILTER")]
    filter: Option<String>,
    /// Only the parks of the events that this run left over
    #[arg(long, value_name = "ID", conflicts_with = "filter")]
    run: Option<String>,
    /// With --run, the states to take
    #[arg(long, value_name = "STATE", value_delimiter = ',', requires = "run")]
    #[arg(default_value = "planned,reparked,no-output,unknown,failed")]
    state: Vec<RecordState>,
}

impl ParkArgs {
    pub fn choice(&self) -> Outcome<ParkChoice> {
        Ok(match &self.run {
            Some(id) => ParkChoice::Run { id: id.clone(), states: self.state.clone() },
            None => ParkChoice::Parks(Selection::matching(None, parse_filter(self.filter.as_deref())?)),
        })
    }
}

/// What every command that writes takes.
#[derive(Debug, clap::Args)]
pub struct WriteArgs {
    #[command(flatten)]
    pub confirm: ConfirmArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn start_app(config: Config, read_parks: bool) -> Outcome<App> {
    let watch = Watch { ledger: true, ..Watch::default() };
    if !read_parks {
        return Ok(App::start(config, &watch)?);
    }
    config.require_pipeline().map_err(Failure::usage)?;
    discover_and_start(config, &watch).inspect(|app| app.parks.start_reading())
}

/// Discovers the pipelines of these runs alone, which is quick on any cluster.
pub fn discover_for(app: &App, runs: &[RunSummary]) -> Outcome {
    let dlq_topic = |run: &RunSummary| app.replays.with_run(&run.id, |run| run.plan.dlq.topic.clone()).ok();
    discover_topics(app.discovery.as_ref(), runs.iter().filter_map(dlq_topic).unique().collect())
}

/// The only run whose id starts with `id`. Its pipeline is discovered, if need be.
pub fn find_run(app: &App, id: &str) -> Outcome<RunSummary> {
    let runs = output::wait_for(&app.replays.list())?;
    let mut matching = runs.into_iter().filter(|run| id.len() > 3 && run.id.starts_with(id));
    match (matching.next(), matching.next()) {
        (Some(run), None) => discover_for(app, std::slice::from_ref(&run)).map(|()| run),
        (Some(_), Some(_)) => Err(Failure::usage(format!("several runs start with `{id}`; give more of the id"))),
        (None, _) => Err(Failure::usage(format!("the ledger has no run `{id}`; `parkwatch replay list` shows them"))),
    }
}

impl WriteArgs {
    /// A script must not take a filter's work for done while there are parks that the filter could not judge.
    pub fn check_all_judged(&self, undecodable: u64) -> Outcome {
        if undecodable == 0 || self.confirm.dry_run {
            return Ok(());
        }
        let parks = plural(undecodable, "park");
        Err(Failure::incomplete(format!("{parks} could not be decoded, and may match the filter. The plan says why")))
    }
}
