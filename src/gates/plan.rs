//! Which gates were asked for, whether they could ever have data, and for how long they must be watched.

use super::report::{CheckReport, Gate};
use super::rules;
use crate::consumers::Consumer;
use crate::parks::NewParks;
use crate::rollout::Rollout;
use crate::rollout::verdict::span;
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// How long a command watches without `--for`.
pub const USUAL_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// At least this share of team ids came from the header, as 99.5% or 0.995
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
    /// The verdict is that the body fallback can go
    #[arg(long)]
    pub fallback_can_go: bool,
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
    pub reads_topic: bool,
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
        let window = chosen.unwrap_or(USUAL_TIME.max(Duration::from_millis(verdict_needs.max(loops_need) as u64)));
        let (has_topic, of_rollout) = (setup.busy_topics > 0, gates.are_about_rollout());
        let reads_topic = gates.no_mismatch || gates.fallback_can_go || gates.no_loops || (of_rollout && !has_metrics);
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
            (reads_topic && setup.busy_topics > 1, &ambiguous),
            (of_rollout && !has_topic && !has_metrics, &format!("these gates need {topic}, or --metrics URL")),
            (gates.fallback_can_go && !(has_topic && has_metrics), "--fallback-can-go needs both brokers and metrics"),
            (gates.no_loops && !has_topic, &format!("--no-loops needs {topic}")),
            (gates.no_cycles && !setup.has_workflows, "--no-cycles needs --flows FILE, or [loops] url"),
            (gates.max_new_parks.is_some() && !setup.has_pipelines, "--max-new-parks needs brokers and a --preset"),
            (gates.max_lag.is_some() && !setup.has_groups, no_groups),
        ];
        faults.iter().find(|(wrong, _)| *wrong).map_or(Ok(()), |(_, fault)| Err(fault.to_string()))?;
        Ok(Self { gates, window, reads_topic, verdict_needs, loops_need })
    }

    /// Definitions alone can be judged at once.
    pub fn takes_time(&self) -> bool {
        self.gates != Gates { no_cycles: true, ..Gates::default() }
    }

    /// Judges over the rollout's window. The two gates about workflows are judged by whoever knows them. `unlisted` says
    /// why groups may be missing from the consumers, and `unexamined` why dead-letter topics may be.
    pub fn judge(
        &self,
        rollout: Rollout,
        (new_parks, unexamined): (&[Arc<NewParks>], Option<&str>),
        (consumers, unlisted): (&[Arc<Consumer>], Option<&str>),
        [no_loops, no_cycles]: [Gate; 2],
    ) -> CheckReport {
        let (asked, window) = (&self.gates, rollout.window);
        let for_verdict = Rollout { window: window.max(self.verdict_needs), ..rollout };
        let gates = [
            asked.min_share.map(|least| rules::min_share(&rollout, least)),
            asked.no_mismatch.then(|| rules::no_mismatch(&rollout)),
            asked.max_new_parks.map(|most| rules::max_new_parks(new_parks, unexamined, rollout.start(), most)),
            asked.max_lag.map(|most| rules::max_lag(consumers, unlisted, most)),
            asked.no_loops.then_some(no_loops),
            asked.no_cycles.then_some(no_cycles),
            asked.fallback_can_go.then(|| rules::fallback_can_go(&for_verdict)),
        ];
        CheckReport { gates: gates.into_iter().flatten().collect(), window }
    }
}
