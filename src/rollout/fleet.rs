//! The whole fleet's counters: increases are taken per pod, and only then added.

use super::pod::{Increase, Pod, PodReport, PodState};
use super::reading::{Counter, Counters, ErrorTexts, REPLAY_COUNTERS, Reading};
use super::share::{Split, Window, windows};
use crate::runtime::prelude::*;

const KEPT_RESTARTS: usize = 2000;
/// The longest window, and a margin since windows end at the last complete scrape.
const KEPT_SECONDS: i64 = 3600 + 300;

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// `watched` counts from here.
    launch: Millis,
    stale_after: Millis,
    pods: BTreeMap<String, Pod>,
    /// The earliest reading.
    since: Option<Millis>,
    before: PhaseTotals,
    after: PhaseTotals,
    /// Stands in for the pods' own, where the source adds them up itself.
    pub errors: Option<ErrorTexts>,
    /// The parts of the report that add up from scrape to scrape. `report` fills in the rest.
    so_far: FleetReport,
}

impl Fleet {
    pub fn new(launch: Millis, stale_after: Millis) -> Self {
        Self { launch, stale_after, ..Self::default() }
    }

    /// Takes in a scrape. One that is no newer than the pod's last is ignored, so a source may repeat itself.
    pub fn observe(&mut self, name: &str, at: Millis, scrape: Result<Reading, String>) {
        let pod = self.pods.entry(name.to_owned()).or_default();
        if at <= pod.last_attempt {
            return;
        }
        let reading = match scrape {
            Ok(reading) => reading,
            Err(error) => return pod.fail(at, error),
        };
        let (reports, has_old) = (reading.reports, reading.counters[Counter::Old] > 0.0);
        let step = pod.read(at, reading, self.so_far.first_round.and(self.since));
        self.since = Some(self.since.map_or(at, |since| since.min(at)));
        match step {
            Increase::Baseline => {
                self.so_far.last_baseline = self.so_far.last_baseline.max(Some(at));
                self.so_far.undated_old = self.so_far.undated_old.max(has_old.then_some(at));
            }
            Increase::Refused => {}
            Increase::Counted { from, restarted, increase } => {
                // A process that is older than the last scrape took its whole life to count this much.
                self.so_far.timeline.spread(from.min(restarted.unwrap_or(from)), at, &increase);
                self.count(from, at, &increase, reports);
                let restarts = &mut self.so_far.restarts;
                restarts.extend(restarted.map(|started| started.clamp(from, at)));
                restarts.drain(..restarts.len().saturating_sub(KEPT_RESTARTS));
            }
        }
    }

    fn count(&mut self, from: Millis, to: Millis, increase: &Counters, reports: bool) {
        let after_launch = (to - from.max(self.launch)).max(0) as f64 / (to - from).max(1) as f64;
        self.so_far.watched += increase.scaled(after_launch);
        if increase[Counter::Old] > 0.0 {
            self.so_far.last_old = self.so_far.last_old.max(Some(to));
        }
        if increase.consumed() > 0.0 || increase[Counter::Batches] > 0.0 {
            let is_after = reports && increase[Counter::New] > increase[Counter::Old];
            let phase = if is_after { &mut self.after } else { &mut self.before };
            phase.millis += to - from;
            phase.increase += *increase;
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.pods.contains_key(name)
    }

    /// Lists a pod, which counts as down until it is read.
    pub fn list(&mut self, name: &str) {
        self.pods.entry(name.to_owned()).or_default();
    }

    /// Ends a round of scrapes. Pods that are no longer listed are forgotten, and what they counted stays.
    pub fn end_round(&mut self, now: Millis, listed: impl Fn(&str) -> bool) {
        self.pods.retain(|name, _| listed(name));
        self.so_far.first_round = self.so_far.first_round.or(self.since.and(Some(now)));
        self.so_far.timeline.trim(now);
    }

    /// Says why the list of pods may be out of date, or that it no longer is.
    pub fn set_fault(&mut self, fault: Option<String>) {
        self.so_far.fault = fault;
    }

    pub fn report(&self, now: Millis) -> FleetReport {
        let mut pods: Vec<_> = self.pods.iter().map(|(name, pod)| pod.report(name, now, self.stale_after)).collect();
        pods.sort_by_key(|pod| pod.state);
        let answering = pods.iter().filter(|pod| pod.state != PodState::Down).filter_map(|pod| pod.scraped_at);
        let as_of = answering.min().or(pods.iter().filter_map(|pod| pod.scraped_at).max());
        let readings = || self.pods.values().filter_map(Pod::last).map(|(_, reading)| reading);
        let mut totals = Counters::default();
        readings().for_each(|reading| totals += reading.counters);
        let total = |counter, known: fn(&Reading) -> bool| readings().any(known).then(|| totals[counter] as u64);
        let since = self.since.unwrap_or(now);
        let between = |from: Millis, to| Split::from(&self.so_far.timeline.sum(from.max(since), to));
        let windows = windows(since, as_of.unwrap_or(since), between);
        FleetReport {
            new: total(Counter::New, |reading| reading.reports),
            old: total(Counter::Old, |reading| reading.reports),
            mismatch: total(Counter::Mismatch, |reading| reading.reports || reading.new_code),
            parse_errors: self.errors.clone().unwrap_or_else(|| ErrorTexts::sum(readings().map(|read| &read.errors))),
            // A short watch can fall between two of a Prometheus server's scrapes.
            share: Split::from(&self.so_far.watched).share().or(windows[0].share),
            windows,
            as_of,
            pods,
            restarts: self.so_far.restarts.iter().copied().filter(|at| now - at <= 3_600_000).collect(),
            before: self.before.report(),
            after: self.after.report(),
            totals,
            ..self.so_far.clone()
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct FleetReport {
    /// As last scraped and summed over pods, like `old`, `mismatch` and `parse_errors`.
    #[serde(rename = "header")]
    pub new: Option<u64>,
    #[serde(rename = "body")]
    pub old: Option<u64>,
    pub mismatch: Option<u64>,
    pub parse_errors: ErrorTexts,
    /// The new form's share of the increase since launch.
    pub share: Option<f64>,
    pub windows: [Window; 3],
    /// Every pod that answers has been read up to here.
    pub as_of: Option<Millis>,
    /// Why the list of pods may be out of date.
    pub fault: Option<String>,
    pub pods: Vec<PodReport>,
    pub restarts: Vec<Millis>,
    /// Pods while they took most teams from the body, as the old code always does.
    pub before: PhaseReport,
    /// Pods while they took most teams from the header.
    pub after: PhaseReport,
    #[serde(rename = "last_body")]
    pub last_old: Option<Millis>,
    /// When a pod last turned up with old messages that it had counted at unknown times.
    #[serde(skip)]
    pub undated_old: Option<Millis>,
    /// When a pod last gave a reading that no earlier one compares with. Increases before then may lack that pod's.
    #[serde(skip)]
    pub last_baseline: Option<Millis>,
    /// When the first round that read any pod ended.
    #[serde(skip)]
    pub first_round: Option<Millis>,
    #[serde(skip)]
    pub totals: Counters,
    /// The increase since launch.
    #[serde(skip)]
    pub watched: Counters,
    #[serde(skip)]
    pub timeline: Timeline,
    /// Why the rollout's selectors give no figures.
    #[serde(skip)]
    pub problems: Vec<String>,
    /// Why old messages may have gone uncounted.
    #[serde(skip)]
    pub doubt: Option<String>,
}

impl FleetReport {
    /// Keeps what is known of the pods themselves, and none of the counts, which `problems` would make wrong.
    pub fn spoilt_by(self, problems: Vec<String>) -> Self {
        if problems.is_empty() {
            return self;
        }
        let Self { as_of, fault, pods, restarts, first_round, windows, .. } = self;
        let blank = |pod| PodReport { share: None, rate: None, new: None, old: None, ..pod };
        let (pods, windows) = (pods.into_iter().map(blank).collect(), windows.map(Window::emptied));
        Self { as_of, fault, pods, restarts, first_round, windows, problems, ..Self::default() }
    }

    pub fn pods_in(&self, state: PodState) -> impl Iterator<Item = &PodReport> {
        self.pods.iter().filter(move |pod| pod.state == state)
    }

    pub fn count(&self, state: PodState) -> usize {
        self.pods_in(state).count()
    }

    /// The consumer's pods, in whatever state.
    pub fn size(&self) -> usize {
        self.pods.len() - self.count(PodState::Worker)
    }

    /// Whether the last round as a whole failed, so that the figures are those of `as_of`.
    pub fn is_stale(&self) -> bool {
        self.fault.is_some() || self.count(PodState::Down) == self.pods.len()
    }

    /// A label, and the figure before and after.
    pub fn impact(&self) -> [(&'static str, String, String); 3] {
        let row = |label, figure: fn(&PhaseReport) -> Option<String>| {
            let shown = |phase| figure(phase).unwrap_or(text::UNKNOWN.into());
            (label, shown(&self.before), shown(&self.after))
        };
        [
            row("batch time", |phase| Some(format!("{} ms", text::compact(phase.batch_ms?)))),
            row("parse parks per pod-min", |phase| phase.parse_parks_per_pod_minute.map(text::compact)),
            row("pod-minutes seen", |phase| Some(text::compact(phase.pod_minutes))),
        ]
    }

    /// What the pods have failed on since they started, the most frequent first.
    pub fn failures(&self) -> Vec<(u64, String)> {
        let writes = [(Counter::ParkFailures, "failed park writes"), (Counter::BatchFailures, "failed batches")];
        let writes = writes.map(|(counter, words)| (self.totals[counter] as u64, words.to_owned()));
        let errors = self.parse_errors.iter().map(|(text, n)| (n, format!("parse error: {text}")));
        let errors = errors.sorted_by_key(|(count, _)| std::cmp::Reverse(*count));
        writes.into_iter().chain(errors).filter(|(count, _)| *count > 0).collect()
    }

    pub fn has_replayed(&self) -> bool {
        self.count(PodState::Worker) > 0 || REPLAY_COUNTERS.into_iter().any(|counter| self.most_counted(counter) > 0)
    }

    /// The count since the pods started or since launch, whichever is more. A replay worker is often first scraped
    /// after it has begun, and gone soon after it has finished.
    pub fn most_counted(&self, counter: Counter) -> u64 {
        self.totals[counter].max(self.watched[counter].round()) as u64
    }

    /// Why some or all of the pods were not read in the last round.
    pub fn trouble(&self) -> Option<String> {
        let down = self.pods_in(PodState::Down).next();
        let first = down.map(|pod| format!("{}: {}", pod.name, pod.error.as_deref().unwrap_or("not scraped yet")));
        let more = self.count(PodState::Down).saturating_sub(1);
        self.fault.clone().or(first.map(|text| if more > 0 { format!("{text} (and {more} more)") } else { text }))
    }

    /// The increase over the `span` up to now.
    pub fn recent(&self, now: Millis, span: Millis) -> Counters {
        self.timeline.sum(now - span, now + 1)
    }
}

/// What pods counted before they switched to the header, or after.
#[derive(Clone, Copy, Debug, Default)]
struct PhaseTotals {
    millis: Millis,
    increase: Counters,
}

impl PhaseTotals {
    fn report(&self) -> PhaseReport {
        let (batches, minutes) = (self.increase[Counter::Batches], self.millis as f64 / 60_000.0);
        PhaseReport {
            pod_minutes: minutes,
            batch_ms: (batches > 0.0).then(|| self.increase[Counter::BatchMs] / batches),
            parse_parks_per_pod_minute: (minutes > 0.0).then(|| self.increase[Counter::ParseParks] / minutes),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct PhaseReport {
    pub pod_minutes: f64,
    pub batch_ms: Option<f64>,
    pub parse_parks_per_pod_minute: Option<f64>,
}

/// The fleet's increases over the last hour, second by second.
#[derive(Clone, Debug, Default)]
pub struct Timeline(BTreeMap<i64, Counters>);

impl Timeline {
    /// Spreads an increase evenly over the time that it took, so that a missed scrape makes no spike.
    pub fn spread(&mut self, from: Millis, to: Millis, increase: &Counters) {
        if *increase == Counters::default() {
            return;
        }
        let from = from.min(to - 1);
        let last = (to - 1).div_euclid(1000);
        for second in from.div_euclid(1000).max(last - KEPT_SECONDS)..=last {
            let part = overlap(second, from, to) as f64 / (to - from) as f64;
            *self.0.entry(second).or_default() += increase.scaled(part);
        }
    }

    /// The increase in whole seconds, from the one that holds `from` to the one that ends at or after `to`.
    pub fn sum(&self, from: Millis, to: Millis) -> Counters {
        self.weighted(from, to, |_| 1.0)
    }

    /// The increase between two moments, taking the seconds at either end in part.
    pub fn between(&self, from: Millis, to: Millis) -> Counters {
        self.weighted(from, to, |second| overlap(second, from, to) as f64 / 1000.0)
    }

    fn weighted(&self, from: Millis, to: Millis, weight: impl Fn(i64) -> f64) -> Counters {
        let mut sum = Counters::default();
        if from < to {
            for (&second, increase) in self.0.range(from.div_euclid(1000)..=(to - 1).div_euclid(1000)) {
                sum += increase.scaled(weight(second));
            }
        }
        sum
    }

    pub fn trim(&mut self, now: Millis) {
        self.0 = self.0.split_off(&(now.div_euclid(1000) - KEPT_SECONDS));
    }
}

fn overlap(second: i64, from: Millis, to: Millis) -> Millis {
    to.min((second + 1) * 1000) - from.max(second * 1000)
}

#[cfg(test)]
pub(crate) mod tests;
