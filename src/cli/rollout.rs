//! `parkwatch rollout`: the Rollout view's content, as text or JSON.

use super::period::{PeriodArgs, PeriodStart, WatchedPeriod};
use crate::cli::prelude::*;
use crate::rollout::{Rollout, RolloutFlags, RolloutForm, RolloutSpec, RolloutsReport};
use crate::vendors::ROLLOUT_PRESET;

const OWN_FORMS: &str = "--topic TOPIC --new FILTER, or --metrics URL --new-series SELECTOR --old-series SELECTOR";

#[derive(Clone, Debug, clap::Args)]
pub struct RolloutArgs {
    #[command(flatten)]
    pub period: PeriodArgs,
    #[command(flatten)]
    pub flags: RolloutFlags,
}

pub fn run(options: &Options, RolloutArgs { period, flags }: &RolloutArgs) -> Outcome {
    let mut config = load(&options.with_rollout(flags), Some(ImpliedPreset::ForRollout))?;
    let is_own = |spec: &RolloutSpec| spec.form != RolloutForm::TeamId;
    let has_signals = !config.metrics.signals.is_empty() || config.metrics.new_pods.is_some();
    let is_asked = flags.ask_about_a_deploy() || has_signals;
    // The built-in rollout has a before and after of its own. Without its preset, the pods may be any program's.
    let is_judged = |spec: &RolloutSpec| config.can_know_deploy(spec) && (is_own(spec) || !config.names_team_id);
    let deploys = is_asked || config.rollouts.iter().any(is_judged);
    let shows_something = |spec: &RolloutSpec| spec.form != RolloutForm::None || spec.has_pods() || deploys;
    if !config.rollouts.iter().any(shows_something) {
        let sources = format!("{OWN_FORMS}, or -b HOST:PORT with the {ROLLOUT_PRESET} preset");
        return Err(Failure::usage(format!("nothing to watch: give {sources}")));
    }
    let has_own = config.rollouts.iter().any(is_own);
    if !deploys && !has_own {
        config.pipelines.retain(|pipeline| pipeline.preset == ROLLOUT_PRESET);
    }
    let names_group = config.rollouts.iter().any(|spec| spec.group.is_some());
    let watch = Watch {
        metrics: true,
        lag: deploys || config.metrics.is_set() || (has_own && (names_group || period.from != Some(PeriodStart(None)))),
        events: config.team_id_rollout().is_some(),
        own_topics: true,
        parks: deploys,
        discovery: deploys && config.discovery.is_some(),
        deploys,
        ..Watch::default()
    };
    let WatchedPeriod { app, snapshot, .. } = period.watch(config, watch)?;
    let mut report = RolloutsReport(period.rollouts(&snapshot, app.config()));
    for rollout in report.0.iter_mut().filter(|it| it.form == RolloutForm::TeamId && !is_asked) {
        // Nobody asked, so that there was no deploy is no news.
        rollout.deploy = rollout.deploy.filter(|report| report.deploy.is_some());
    }
    output::report(&report, period.json)?;
    report.0.iter().map(conclude).fold(Ok(()), Outcome::and)
}

/// Fails if one of its sources could not be read at all, and notes any lesser trouble.
fn conclude(rollout: &Rollout) -> Outcome {
    rollout.problems().for_each(|problem| output::note(format!("parkwatch: no share: {}", clean(problem))));
    if rollout.form == RolloutForm::None {
        output::note(format!("To follow a change of form as well, give {OWN_FORMS}."));
    }
    match rollout.fleet().and_then(|(fleet, _)| Some((fleet.is_stale(), fleet.trouble()?))) {
        Some((true, why)) => return Err(Failure::source(format!("cannot read the metrics: {why}"))),
        Some((false, why)) => output::note(format!("parkwatch: a scrape failed: {why}")),
        None => {}
    }
    if rollout.topic_error.is_some() && rollout.topic.is_none() && rollout.form == RolloutForm::TeamId {
        output::note(format!("For a rollout of your own, give {OWN_FORMS}."));
    }
    rollout.topic_error.map_or(Ok(()), |error| Err(Failure::source(error)))
}
