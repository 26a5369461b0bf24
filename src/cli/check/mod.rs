//! `parkwatch check`: gates for a deploy script.

use std::time::{Duration, Instant};

use super::output::{self, Meter};
use super::period::USUAL_TIME;
use super::{Failure, Outcome};
use crate::app::{App, Config, Options, Snapshot, Watch};
use crate::gates::{Gate, Gates, Needs, Ruling};
use crate::record::Millis;
use crate::rollout::verdict::span;
use crate::rollout::{Rollout, events_pipeline, has_other_events};
use crate::runtime::{LONGEST_WINDOW, Progress, SourceState, millis};
use crate::vendors::posthog::loops::load;

const STEP: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct CheckArgs {
    /// The time to judge over [default: 10s, or what the profile's windows ask of --fallback-can-go and --no-loops]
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
}

impl CheckArgs {
    fn needs(&self, config: &Config) -> Needs {
        if self.window.is_some() { Needs::default() } else { self.gates.needs(config) }
    }

    fn window(&self, config: &Config) -> Duration {
        let Needs { verdict, loops } = self.needs(config);
        self.window.unwrap_or(USUAL_TIME.max(Duration::from_millis(verdict.max(loops) as u64)))
    }

    fn judge(&self, snapshot: &Snapshot, config: &Config, window: Millis) -> Vec<Gate> {
        self.gates.judge(snapshot, config, window, self.needs(config))
    }
}

pub fn run(options: &Options, args: &CheckArgs) -> Outcome {
    let config = super::load(options, args.gates.is_about_posthog().then_some("posthog"))?;
    let watch = sources(args, &config).map_err(Failure::usage)?;
    if args.window.is_none() && args.window(&config) > USUAL_TIME {
        let time = span(millis(args.window(&config)));
        output::note(format!("These gates need {time} to pass, by the profile's windows. --for sets another time."));
    }
    let from_file = config.loops.flows_file.is_some();
    let app = App::start(config, &watch)?;
    let (snapshot, window) = judge(&app, args, &watch)?;
    if let Some(error) = snapshot.flows.error.as_ref().filter(|_| from_file) {
        return Err(Failure::usage(error));
    }
    let gates = args.judge(&snapshot, app.config(), window);
    if args.json {
        let (passed, seconds) = (gates.iter().all(Gate::passes), window / 1000);
        output::json(&serde_json::json!({ "passed": passed, "window_seconds": seconds, "gates": gates }))?;
    } else {
        let rows = gates.iter().map(|gate| vec![gate.result.word().into(), gate.flag(), gate.figure.clone()]);
        output::print(output::table(&["RESULT", "GATE", &format!("FIGURE OVER {}", span(window))], rows))?;
    }
    conclude(&gates, &snapshot)
}

/// What the gates need to be watched, unless one of them could never have data.
fn sources(args: &CheckArgs, config: &Config) -> Result<Watch, String> {
    let (gates, window) = (&args.gates, args.window(config));
    let too_short = format!(
        "--wait is the deadline, so it must be at least the {} that is judged; --for sets that",
        span(millis(window))
    );
    let (has_topic, has_metrics) = (events_pipeline(config).is_some(), config.metrics.is_set());
    let has_groups = config.pipelines.iter().any(|pipeline| pipeline.group.is_some() && pipeline.topic.is_some());
    let of_rollout = gates.min_share.is_some() || gates.no_mismatch || gates.fallback_can_go;
    let reads_topic = gates.no_mismatch || gates.fallback_can_go || gates.no_loops || (of_rollout && !has_metrics);
    let faults = [
        (gates == &Gates::default(), "name at least one gate, such as --no-mismatch; `check --help` lists them"),
        (args.window > Some(LONGEST_WINDOW), "--for can be at most 1h"),
        (window > LONGEST_WINDOW, "the slowest loop that [loops] allows takes over 1h to show; give --for, up to 1h"),
        (args.wait.is_some_and(|wait| wait < window), too_short.as_str()),
        (reads_topic && has_other_events(config), "these gates watch one PostHog pipeline; choose it with --pipeline"),
        (
            of_rollout && !Rollout::is_set(config),
            "these gates need -b HOST:PORT and --preset posthog, or --metrics URL",
        ),
        (gates.fallback_can_go && !(has_topic && has_metrics), "--fallback-can-go needs both brokers and metrics"),
        (gates.no_loops && !has_topic, "--no-loops needs -b HOST:PORT and --preset posthog"),
        (gates.no_cycles && load::origin(&config.loops).is_none(), "--no-cycles needs --flows FILE, or [loops] url"),
        (gates.max_new_parks.is_some() && config.pipelines.is_empty(), "--max-new-parks needs brokers and a --preset"),
        (gates.max_lag.is_some() && !has_groups, "--max-lag needs brokers, and a pipeline with a topic and a group"),
    ];
    faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(fault.to_string()))?;
    Ok(Watch {
        metrics: of_rollout,
        lag: gates.max_lag.is_some() || gates.fallback_can_go,
        events: reads_topic,
        flows: gates.no_cycles || gates.no_loops,
        new_parks: gates.max_new_parks.is_some(),
        ..Watch::default()
    })
}

/// Watches until the gates pass or time is up, and gives the snapshot to judge with the window that it covers.
fn judge(app: &App, args: &CheckArgs, watch: &Watch) -> Outcome<(Snapshot, Millis)> {
    let (config, since) = (app.config(), app.await_first_readings());
    let (window, start, meter) = (args.window(config), Instant::now(), Meter::default());
    let takes_time = watch.metrics || watch.lag || watch.events || watch.new_parks;
    let deadline = args.wait.unwrap_or(if takes_time { window } else { Duration::ZERO });
    let open =
        |snapshot: &Snapshot| args.judge(snapshot, config, millis(window)).into_iter().find(|gate| !gate.passes());
    // Nobody asked for a long watch, so it ends once it cannot pass.
    let is_decided = |snapshot: &Snapshot| {
        args.window.is_none()
            && start.elapsed() >= USUAL_TIME
            && args.judge(snapshot, config, snapshot.now - since).iter().any(Gate::fails_for_good)
    };
    while let Some(left) = deadline.checked_sub(start.elapsed()) {
        let mut label = format!("Watching for up to {}s more", left.as_secs() + 1);
        let snapshot = app.snapshot();
        if args.wait.is_none() && (snapshot.is_cut_off() || is_decided(&snapshot)) {
            break;
        } else if args.wait.is_some() && start.elapsed() >= window {
            let Some(gate) = open(&snapshot) else {
                app.await_last_readings();
                match app.snapshot() {
                    fresh if open(&fresh).is_none() => return Ok((fresh, millis(window))),
                    _ => continue,
                }
            };
            label += &format!("; {}: {}", gate.flag(), gate.figure);
        }
        meter.show(&Progress { label, ..Progress::default() });
        std::thread::sleep(left.min(STEP));
    }
    output::finish(&app.finish_events())?;
    app.await_last_readings();
    let snapshot = app.snapshot();
    // The last readings take time, which must not push the first moments out of the window.
    let window = if args.wait.is_some() { millis(window) } else { snapshot.now - since };
    Ok((snapshot, window))
}

fn conclude(gates: &[Gate], snapshot: &Snapshot) -> Outcome {
    let named = |result| Vec::from_iter(gates.iter().filter(|gate| gate.result == result).map(Gate::flag)).join(", ");
    let (failed, unknown) = (named(Ruling::Fail), named(Ruling::NoData));
    let down = snapshot.sources.iter().find(|source| source.state == SourceState::Down);
    match down.and_then(|source| source.error.as_ref()) {
        _ if !failed.is_empty() => Err(Failure::incomplete(format!("failed: {failed}"))),
        _ if unknown.is_empty() => Ok(()),
        Some(error) => Err(Failure::source(format!("no data for {unknown}: {error}"))),
        None => Err(Failure::incomplete(format!("no data for {unknown}"))),
    }
}
