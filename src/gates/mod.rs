//! The gates. Each is a function of a snapshot and a window, and none passes for lack of data.

use serde::Serialize;

use crate::alerts::rules::whole;
use crate::app::{Config, Snapshot};
use crate::record::Millis;
use crate::record::text::{age, count, or_unknown, plural, share};
use crate::rollout::fleet::FleetReport;
use crate::rollout::pod::PodState;
use crate::rollout::share::{Split, recent};
use crate::rollout::verdict::{Answer, span};
use crate::rollout::{Events, Rollout};
use crate::runtime::millis;

#[derive(Debug, Default, PartialEq, clap::Args)]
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

/// A bare 1 is all, which errs on the side of not passing.
fn parse_share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%');
    match percent.unwrap_or(text).trim().parse::<f64>() {
        Ok(fraction) if percent.is_none() && (0.0..=1.0).contains(&fraction) => Ok(fraction),
        Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err("give a share such as 99.5% or 0.995"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Pass,
    Fail,
    NoData,
}

impl Ruling {
    /// What was seen is enough to fail. To pass, nothing may have gone unseen.
    fn of(failed: bool, saw_all: bool) -> Self {
        match (failed, saw_all) {
            (true, _) => Self::Fail,
            (false, true) => Self::Pass,
            (false, false) => Self::NoData,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "FAIL",
            Self::NoData => "NO DATA",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub gate: &'static str,
    pub result: Ruling,
    pub value: Option<f64>,
    pub limit: Option<f64>,
    pub figure: String,
}

impl Gate {
    fn new(gate: &'static str, result: Ruling, value: Option<u64>, figure: String) -> Self {
        Self { gate, result, value: value.map(|value| value as f64), limit: None, figure }
    }

    pub fn passes(&self) -> bool {
        self.result == Ruling::Pass
    }

    /// A share or a lag can recover, while what the other gates fail on has happened.
    pub fn fails_for_good(&self) -> bool {
        self.result == Ruling::Fail && !matches!(self.gate, "min-share" | "max-lag")
    }

    pub fn flag(&self) -> String {
        format!(
            "--{}{}",
            self.gate,
            self.limit.map(|limit| format!(" {}", (limit * 1e12).round() / 1e12)).unwrap_or_default()
        )
    }
}

/// The least time over which silence is evidence, for the gates that have one. It is 0 where the operator gave `--for`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub verdict: Millis,
    pub loops: Millis,
}

impl Gates {
    /// What the profile's windows ask of these gates.
    pub fn needs(&self, config: &Config) -> Needs {
        Needs {
            verdict: if self.fallback_can_go { millis(config.metrics.window) } else { 0 },
            loops: if self.no_loops { config.loops.time_to_see_a_loop() } else { 0 },
        }
    }

    pub fn is_about_posthog(&self) -> bool {
        self.min_share.is_some() || self.no_mismatch || self.no_loops || self.no_cycles || self.fallback_can_go
    }

    pub fn judge(&self, snapshot: &Snapshot, config: &Config, window: Millis, needs: Needs) -> Vec<Gate> {
        let judge = Judge { snapshot, window, needs };
        let gates = [
            self.min_share.map(|least| Gate { limit: Some(least), ..judge.share(least) }),
            self.no_mismatch.then(|| judge.mismatch()),
            self.max_new_parks.map(|most| Gate { limit: Some(most as f64), ..judge.new_parks(most) }),
            self.max_lag.map(|most| Gate { limit: Some(most as f64), ..judge.lag(most) }),
            self.no_loops.then(|| judge.loops()),
            self.no_cycles.then(|| judge.cycles()),
            self.fallback_can_go.then(|| judge.verdict(config)),
        ];
        gates.into_iter().flatten().collect()
    }
}

/// What one source saw of the window's messages.
struct SourceCounts {
    split: Split,
    /// Why that may not be all of them.
    gap: Option<String>,
    /// How far the share can be off, if that is known.
    margin: Option<f64>,
}

impl SourceCounts {
    fn is_whole(&self) -> bool {
        self.gap.is_none() && self.split.total() > 0.0
    }

    fn describe(&self, source: &str) -> String {
        let gap = self.gap.as_ref().map(|gap| format!(" ({gap})")).unwrap_or_default();
        format!("of {} {source}{gap}", plural(self.split.total().round() as u64, "message"))
    }
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    window: Millis,
    needs: Needs,
}

impl Judge<'_> {
    fn start(&self) -> Millis {
        self.snapshot.now - self.window
    }

    fn counter(&self, fleet: &FleetReport) -> SourceCounts {
        let old = Some(fleet.count(PodState::OldCode)).filter(|&old| old > 0);
        let gap = fleet.trouble().or(old.map(|old| format!("{} on old code", plural(old as u64, "pod"))));
        let late = fleet.last_baseline.filter(|&at| at > self.start());
        let gap = gap.or(late.map(|at| format!("a pod was first read {} ago", age(self.snapshot.now - at))));
        let split = Split::from(&fleet.recent(self.snapshot.now, self.window));
        SourceCounts { split, margin: gap.is_none().then_some(0.0), gap }
    }

    /// Why the watch of the topic does not span the window.
    fn topic_fault(&self, events: &Events) -> Option<String> {
        let late = || format!("the topic was first read {} ago", age(self.snapshot.now - events.since));
        self.snapshot.events_fault().or_else(|| (events.since > self.start()).then(late))
    }

    fn topic(&self, events: &Events) -> SourceCounts {
        let (split, covered) = (recent(&events.wire.windows, self.window), events.coverage.since(self.start()));
        match self.topic_fault(events) {
            Some(fault) => SourceCounts { split, gap: Some(fault), margin: None },
            None if covered.fraction >= 1.0 => SourceCounts { split, gap: None, margin: Some(0.0) },
            None => {
                let gap = format!("from a {} sample, ±{}", share(covered.fraction), or_unknown(covered.margin, share));
                SourceCounts { split, gap: Some(gap), margin: covered.margin.map(|margin| margin.max(f64::EPSILON)) }
            }
        }
    }

    /// The counter first, since it is never sampled.
    fn sightings(&self) -> Vec<(SourceCounts, &'static str)> {
        let counter = self.snapshot.metrics.as_ref().map(|fleet| (self.counter(fleet), "by the counter"));
        let topic = self.snapshot.events.as_ref().map(|events| (self.topic(events), "on the topic"));
        counter.into_iter().chain(topic).collect()
    }

    fn share(&self, least: f64) -> Gate {
        let Some((seen, source)) = self.sightings().into_iter().next() else {
            return Gate::new("min-share", Ruling::NoData, None, UNREAD.into());
        };
        let value = seen.split.share();
        // Spreading an increase over time can cost its share the last digit.
        let least = if least < 1.0 { least - 1e-12 } else { least };
        let result = value
            .zip(seen.margin)
            .map_or(Ruling::NoData, |(share, margin)| Ruling::of(share + margin < least, share - margin >= least));
        let figure = format!("{} {}", or_unknown(value, share), seen.describe(source));
        Gate { value, ..Gate::new("min-share", result, None, figure) }
    }

    fn mismatch(&self) -> Gate {
        let sightings = self.sightings();
        let found =
            |seen: &SourceCounts| (seen.split.total() + seen.split.mismatch > 0.0).then(|| whole(seen.split.mismatch));
        let most = sightings.iter().filter_map(|(seen, _)| found(seen)).max();
        let result = Ruling::of(most > Some(0), sightings.iter().any(|(seen, _)| seen.is_whole()));
        let figures =
            sightings.iter().map(|(seen, by)| format!("{} {}", or_unknown(found(seen), count), seen.describe(by)));
        let figure = if sightings.is_empty() { UNREAD.into() } else { Vec::from_iter(figures).join("; ") };
        Gate::new("no-mismatch", result, most, figure)
    }

    fn new_parks(&self, most: u64) -> Gate {
        let topics = || self.snapshot.new_parks.iter();
        let seen: u64 = topics().map(|parks| parks.after(self.start())).sum();
        let gap = topics().find_map(|parks| parks.gap(self.start()));
        let figure = gap.as_ref().map_or(plural(seen, "new park"), |gap| format!("at least {}: {gap}", count(seen)));
        Gate::new("max-new-parks", Ruling::of(seen > most, gap.is_none()), gap.is_none().then_some(seen), figure)
    }

    fn lag(&self, most: u64) -> Gate {
        let consumers = || self.snapshot.consumers.iter();
        let read = || consumers().filter(|consumer| consumer.error.is_none());
        let saw_all = consumers().all(|consumer| consumer.error.is_none() && consumer.lag.lag.is_some());
        let worst = read().map(|consumer| consumer.lag.known_lag()).max();
        let figures = consumers().map(|consumer| match consumer.error {
            Some(_) => format!("{} cannot be read", consumer.group),
            None => format!("{} on {}, {}", consumer.lag.lag_text(), consumer.group, consumer.lag.outlook()),
        });
        let result = Ruling::of(worst > Some(most), saw_all);
        Gate::new("max-lag", result, worst.filter(|_| saw_all), Vec::from_iter(figures).join("; "))
    }

    fn loops(&self) -> Gate {
        let loops = self.snapshot.loops();
        let Some(events) = &self.snapshot.events else {
            return Gate::new("no-loops", Ruling::NoData, None, UNREAD.into());
        };
        let ended = loops.ended().iter().filter(|one| one.last_lap.as_millisecond() >= self.start());
        let (seen, gap) = (Vec::from_iter(loops.live().iter().chain(ended)), self.loops_gap(events));
        let value = (gap.is_none() || !seen.is_empty()).then_some(seen.len() as u64);
        let result = Ruling::of(!seen.is_empty(), gap.is_none());
        let figure = match (seen.first(), gap) {
            (Some(one), _) => {
                format!("{}: team {}, {}", plural(seen.len() as u64, "loop"), one.team, one.explanation.route())
            }
            (None, Some(gap)) => gap,
            (None, None) => format!("0 loops in {} (all read)", span(self.window)),
        };
        Gate::new("no-loops", result, value, figure)
    }

    /// Why a loop could have gone unseen.
    fn loops_gap(&self, events: &Events) -> Option<String> {
        let (read, unreadable) = (events.coverage.since(self.start()).fraction, events.activity.unreadable_events);
        let gaps = [
            (recent(&events.wire.windows, self.window).total() == 0.0, "no record was read".to_owned()),
            (read < 1.0, format!("a loop can hide in a {} sample; raise --budget", share(read))),
            (unreadable > 0, format!("{} could not be read", plural(unreadable, "tag event"))),
            (
                self.window < self.needs.loops,
                format!("watched for {} of the {} needed", age(self.window), span(self.needs.loops)),
            ),
        ];
        self.topic_fault(events).or(gaps.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why))
    }

    fn cycles(&self) -> Gate {
        let flows = &self.snapshot.flows;
        let found = flows.definitions.as_ref().map(|all| {
            let first = all.cycles.first().map(|it| format!(": {} ({})", it.explanation.route(), it.certainty.word()));
            let (cycles, workflows) = (all.cycles.len() as u64, plural(all.workflows as u64, "workflow"));
            (cycles, format!("{} in {workflows}{}", plural(cycles, "cycle"), first.unwrap_or_default()))
        });
        let (cycles, figure) = found.unzip();
        let figure = figure.into_iter().chain(self.snapshot.loops().caveats(self.snapshot.now));
        Gate::new(
            "no-cycles",
            Ruling::of(cycles > Some(0), flows.is_whole()),
            cycles,
            Vec::from_iter(figure).join("; "),
        )
    }

    fn verdict(&self, config: &Config) -> Gate {
        let verdict = Rollout::over(self.snapshot, config, self.window.max(self.needs.verdict)).verdict;
        let decisive = verdict.evidence.iter().filter(|evidence| evidence.points_to == verdict.answer);
        let reasons = Vec::from_iter(decisive.map(|evidence| evidence.text.as_str())).join("; ");
        let result = Ruling::of(verdict.answer == Answer::StillNeeded, verdict.answer == Answer::CanGo);
        Gate::new("fallback-can-go", result, None, format!("{}: {reasons}", verdict.answer.text()))
    }
}

const UNREAD: &str = "the topic has not been read";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_a_percentage_or_a_fraction() {
        let shares = ["99.5%", "0.995", "99.5", "1", "1%", "100"].map(|text| parse_share(text).unwrap());
        assert_eq!(shares, [0.995, 0.995, 0.995, 1.0, 0.01, 1.0]);
        assert!(["101", "-1", "NaN", "most", ""].iter().all(|text| parse_share(text).is_err()));
    }
}
