//! Which gates were asked for, whether they could ever have data, and for how long they must be watched.

use super::report::{CheckReport, Gate, Ruling};
use super::rules;
use crate::consumers::Consumer;
use crate::parks::NewParks;
use crate::rollout::verdict::span;
use crate::rollout::{Rollout, RolloutForm};
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// How long a command watches without `--for`.
pub const USUAL_TIME: Duration = Duration::from_secs(10);
/// How long `--no-regression` does, which is the time that it takes to see an error rate double.
const TIME_FOR_HARM: Millis = 120_000;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// At least this share of messages was in the new form, as 99.5% or 0.995
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub min_share: Option<f64>,
    /// No event's header and body named different teams
    #[arg(long)]
    pub no_mismatch: bool,
    /// No more than N records were parked
    #[arg(long, value_name = "N")]
    pub max_new_parks: Option<u64>,
    /// No group's lag is above N at the end
    #[arg(long, value_name = "N")]
    pub max_lag: Option<u64>,
    /// No workflows were seen going round
    #[arg(long)]
    pub no_loops: bool,
    /// The workflows' definitions hold no cycle that can sustain itself
    #[arg(long)]
    pub no_cycles: bool,
    /// The verdict is that everything has moved, so the code for the old form can go
    #[arg(long, visible_alias = "all-moved")]
    pub fallback_can_go: bool,
    /// The deploy made no signal worse
    #[arg(long)]
    pub no_regression: bool,
}

impl Gates {
    pub fn are_about_rollout(&self) -> bool {
        self.min_share.is_some() || self.no_mismatch || self.fallback_can_go
    }

    pub fn are_about_workflows(&self) -> bool {
        self.no_loops || self.no_cycles
    }
}

/// A bare 1 is all, which errs on the side of not passing.
pub(super) fn parse_share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%');
    match percent.unwrap_or(text).trim().parse::<f64>() {
        Ok(fraction) if percent.is_none() && (0.0..=1.0).contains(&fraction) => Ok(fraction),
        Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err("give a share such as 99.5% or 0.995"),
    }
}

/// What the profile and the flags give the gates to work with.
#[derive(Default)]
pub struct CheckSetup {
    pub busy_topics: usize,
    pub has_metrics: bool,
    /// Whether the built-in rollout is among those that are judged, and whether any other has two forms.
    pub has_team_id: bool,
    pub has_own_forms: bool,
    pub has_own_pods: bool,
    pub has_workflows: bool,
    pub has_pipelines: bool,
    pub has_groups: bool,
    pub verdict_window: Millis,
    pub time_to_see_a_loop: Millis,
    /// The preset that has a busy topic, and whose it is, for messages.
    pub preset: &'static str,
    pub vendor: &'static str,
}

pub struct CheckPlan {
    gates: Gates,
    pub window: Duration,
    /// Whether it reads the vendor's busy topic, and those of the user's own rollouts.
    pub reads_events: bool,
    pub reads_own_topics: bool,
    /// The least time over which silence is evidence, for the two gates that have one. It is 0 with `--for`.
    verdict_needs: Millis,
    pub loops_need: Millis,
}

impl CheckPlan {
    /// `chosen` is `--for`, and `wait` is `--wait`. It fails if some gate could never have data.
    pub fn new(
        gates: Gates,
        chosen: Option<Duration>,
        wait: Option<Duration>,
        setup: &CheckSetup,
    ) -> Result<Self, String> {
        let CheckSetup { has_metrics, preset, vendor, .. } = *setup;
        let verdict_needs = if chosen.is_none() && gates.fallback_can_go { setup.verdict_window } else { 0 };
        let loops_need = if chosen.is_none() && gates.no_loops { setup.time_to_see_a_loop } else { 0 };
        let least = verdict_needs.max(loops_need).max(if gates.no_regression { TIME_FOR_HARM } else { 0 });
        let window = chosen.unwrap_or(USUAL_TIME.max(Duration::from_millis(least as u64)));
        let of_own = setup.has_own_forms && (gates.min_share.is_some() || gates.fallback_can_go);
        let (has_topic, of_team_id) = (setup.busy_topics > 0, gates.are_about_rollout() && setup.has_team_id);
        let needs_verdict = of_team_id && gates.fallback_can_go;
        let reads_events = gates.no_mismatch || needs_verdict || gates.no_loops || (of_team_id && !has_metrics);
        let lacks_rollout = !setup.has_team_id && (gates.no_mismatch || (gates.are_about_rollout() && !of_own));
        let or_own =
            if gates.no_mismatch { "" } else { ", or a rollout of your own: --topic with --new, or --new-series" };
        let (judged, topic) = (span(millis(window)), format!("-b HOST:PORT and --preset {preset}"));
        let too_short =
            format!("--wait is the deadline, so it must be at least the {judged} that is judged; --for sets that");
        let ambiguous = format!("these gates watch one {vendor} pipeline; choose it with --pipeline");
        let too_long = "the slowest loop that [loops] allows takes over 1h to show; give --for, up to 1h";
        let no_groups = "--max-lag needs brokers, and a pipeline with a topic and a group";
        let faults = [
            (gates == Gates::default(), "name at least one gate, such as --no-mismatch; `check --help` lists them"),
            (chosen > Some(LONGEST_WINDOW), "--for can be at most 1h"),
            (window > LONGEST_WINDOW, too_long),
            (wait.is_some_and(|wait| wait < window), &too_short),
            (reads_events && setup.busy_topics > 1, &ambiguous),
            (lacks_rollout, &format!("these gates need {topic}, or --metrics URL{or_own}")),
            (
                gates.no_regression && !has_metrics && !setup.has_pipelines && !setup.has_own_pods,
                "--no-regression needs brokers or metrics",
            ),
            (needs_verdict && !(has_topic && has_metrics), "--fallback-can-go needs both brokers and metrics"),
            (gates.no_loops && !has_topic, &format!("--no-loops needs {topic}")),
            (gates.no_cycles && !setup.has_workflows, "--no-cycles needs --flows FILE, or [loops] url"),
            (gates.max_new_parks.is_some() && !setup.has_pipelines, "--max-new-parks needs brokers and a --preset"),
            (gates.max_lag.is_some() && !setup.has_groups, no_groups),
        ];
        faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(fault.to_string()))?;
        Ok(Self { gates, window, reads_events, reads_own_topics: of_own, verdict_needs, loops_need })
    }

    /// Definitions alone can be judged at once.
    pub fn takes_time(&self) -> bool {
        self.gates != Gates { no_cycles: true, ..Gates::default() }
    }

    /// Judges over the window up to `now`. The two gates about workflows are judged by whoever knows them. `unlisted` says
    /// why groups may be missing from the consumers, and `unexamined` why dead-letter topics may be.
    pub fn judge(
        &self,
        (rollouts, now, window): (&[Rollout], Millis, Millis),
        (new_parks, unexamined): (&[Arc<NewParks>], Option<&str>),
        (consumers, unlisted): (&[Arc<Consumer>], Option<&str>),
        [no_loops, no_cycles]: [Gate; 2],
    ) -> CheckReport {
        let asked = &self.gates;
        let each = |name, forms: &[RolloutForm], gate: &dyn Fn(&Rollout) -> Gate| {
            let judged = Vec::from_iter(rollouts.iter().filter(|rollout| forms.contains(&rollout.form)));
            let gates =
                judged.iter().map(|it| gate(&Rollout { window, ..**it }).of_rollout(it.name(), judged.len() > 1));
            let formless = "the pods count no team ids; name their counters with --new-series and --old-series";
            gates.pad_using(1, |_| Gate::new(name, Ruling::NoData, None, formless.into())).collect_vec()
        };
        let with_forms = [RolloutForm::TeamId, RolloutForm::Own];
        let verdict = |it: &Rollout| rules::fallback_can_go(&Rollout { window: window.max(self.verdict_needs), ..*it });
        let gates = [
            asked.min_share.map(|least| each("min-share", &with_forms, &|it| rules::min_share(it, least))),
            asked.no_mismatch.then(|| each("no-mismatch", &[RolloutForm::TeamId], &rules::no_mismatch)),
            asked.max_new_parks.map(|most| vec![rules::max_new_parks(new_parks, unexamined, now - window, most)]),
            asked.max_lag.map(|most| vec![rules::max_lag(consumers, unlisted, most)]),
            asked.no_loops.then(|| vec![no_loops]),
            asked.no_cycles.then(|| vec![no_cycles]),
            asked.fallback_can_go.then(|| each("fallback-can-go", &with_forms, &verdict)),
            asked.no_regression.then(|| {
                each(
                    "no-regression",
                    &[RolloutForm::TeamId, RolloutForm::Own, RolloutForm::None],
                    &rules::no_regression,
                )
            }),
        ];
        CheckReport { gates: gates.into_iter().flatten().flatten().collect(), window }
    }
}
