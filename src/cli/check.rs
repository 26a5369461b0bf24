//! `parkwatch check`: gates for a deploy script.

use super::discover::discover_again;
use super::period::{await_parks_around_deploy, require_flows_file};
use crate::cli::prelude::*;
use crate::gates::{CheckFailure, CheckPlan, Gates, USUAL_TIME, is_cut_off};
use crate::rollout::verdict::span;
use crate::rollout::{RolloutFlags, RolloutSpec};
use crate::runtime::millis;
use crate::vendors::ROLLOUT_PRESET;

const STEP: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    /// The time to judge over [default: 10s, 2m for --no-regression, or what the profile's windows ask of --fallback-can-go
    /// and --no-loops]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    window: Option<Duration>,
    /// Keep judging the last --for until every gate passes, for up to this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    rollout: RolloutFlags,
}

pub fn run(options: &Options, args: &CheckArgs) -> Outcome {
    let gates = &args.gates;
    let implied = match gates.are_about_workflows() || gates.no_mismatch {
        true => Some(ImpliedPreset::Named(ROLLOUT_PRESET)),
        false => gates.are_about_rollout().then_some(ImpliedPreset::ForRollout),
    };
    let mut config = load(&options.with_rollout(&args.rollout), implied)?;
    if gates.no_regression && !config.has_rollout() {
        config.rollouts.push(RolloutSpec::of_deploy(options.group.clone()));
    }
    let plan = CheckPlan::new(gates.clone(), args.window, args.wait, &config.check_setup()).map_err(Failure::usage)?;
    if args.window.is_none() && plan.window > USUAL_TIME {
        let time = span(millis(plan.window));
        let why = if gates.fallback_can_go || gates.no_loops { ", by the profile's windows" } else { "" };
        output::note(format!("These gates need {time} to pass{why}. --for sets another time."));
    }
    let watch = Watch {
        metrics: gates.are_about_rollout() || gates.no_regression,
        lag: gates.max_lag.is_some() || gates.fallback_can_go || gates.no_regression,
        events: plan.reads_events,
        own_topics: plan.reads_own_topics,
        parks: gates.no_regression,
        deploys: gates.no_regression,
        assumes_deploy: true,
        flows: gates.are_about_workflows(),
        new_parks: gates.max_new_parks.is_some(),
        discovery: gates.max_new_parks.is_some()
            || gates.no_regression
            || (gates.max_lag.is_some() && config.picks_discovered_pipelines()),
        ..Watch::default()
    };
    let app = if watch.discovery { discover_and_start(config, &watch)? } else { App::start(config, &watch)? };
    let (snapshot, window) = watch_gates(&app, args, &plan)?;
    require_flows_file(&snapshot, app.config())?;
    let report = snapshot.check(app.config(), &plan, window);
    output::report(&report, args.json)?;
    report.conclude(&snapshot.sources).map_err(|failure| match failure {
        CheckFailure::NotPassed(why) => Failure::incomplete(why),
        CheckFailure::SourceDown(why) => Failure::source(why),
    })
}

/// Watches until the gates pass or time is up, and gives the snapshot to judge with the window that it covers.
fn watch_gates(app: &App, args: &CheckArgs, plan: &CheckPlan) -> Outcome<(Snapshot, Millis)> {
    let (since, window) = (app.await_first_readings(), millis(plan.window));
    let (start, meter) = (Instant::now(), Meter::new());
    let deadline = args.wait.unwrap_or(if plan.takes_time() { plan.window } else { Duration::ZERO });
    let judge = |snapshot: &Snapshot, window| snapshot.check(app.config(), plan, window);
    while let Some(left) = deadline.checked_sub(start.elapsed()) {
        let mut label = format!("Watching for up to {}s more", left.as_secs() + 1);
        let snapshot = app.snapshot();
        if args.wait.is_none() {
            // Without --for nobody asked for a long watch, so it ends once it cannot pass.
            let may_end = args.window.is_none() && start.elapsed() >= USUAL_TIME;
            if is_cut_off(&snapshot.sources)
                || (may_end && judge(&snapshot, snapshot.now - since).has_failed_for_good())
            {
                break;
            }
        } else if start.elapsed() >= plan.window {
            let report = judge(&snapshot, window);
            let Some(gate) = report.first_not_passing() else {
                take_last_readings(app, args)?;
                match app.snapshot() {
                    fresh if judge(&fresh, window).first_not_passing().is_none() => return Ok((fresh, window)),
                    _ => continue,
                }
            };
            label += &format!("; {}: {}", gate.flag(), gate.figure);
        }
        meter.show(&Progress { label, ..Progress::default() });
        std::thread::sleep(left.min(STEP));
    }
    output::wait_for(&app.finish_events())?;
    take_last_readings(app, args)?;
    let snapshot = app.snapshot();
    // The last readings take time, which must not push the first moments out of the window.
    let window = if args.wait.is_some() { window } else { snapshot.now - since };
    Ok((snapshot, window))
}

/// A consumer's first failure often makes its dead-letter topic, so one may have appeared a moment ago.
fn take_last_readings(app: &App, args: &CheckArgs) -> Outcome {
    if args.gates.max_new_parks.is_some() || args.gates.no_regression {
        discover_again(app)?;
    }
    if args.gates.no_regression {
        await_parks_around_deploy(app);
    }
    app.await_last_readings();
    Ok(())
}
