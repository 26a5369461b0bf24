//! Everything that is followed on one set of pods, from the same scrapes: each rollout's counters, and the signals.

use super::catalog::MetricCatalog;
use super::deploy::{Deploy, ProcessLog, SignalChange, SignalHistory, SignalReading};
use super::fleet::{Fleet, FleetReport};
use super::near_names::suggest;
use super::pod_page::{PodPage, SeriesFound, WantedSeries};
use super::reading::{Counter, ErrorTexts, MetricNames, Reading};
use super::series::{MetricSignal, SeriesSelector};
use super::settings::Metrics;
use crate::runtime::millis;
use crate::runtime::prelude::*;

const CATALOG_EVERY: Millis = 60_000;
/// A start that is further in the future than this is no time at all.
const CLOCK_SKEW: Millis = 60_000;

#[derive(Clone, Debug, Default)]
pub struct PodsReport {
    /// It also says which pods answer, whatever they run.
    pub team_id: Arc<FleetReport>,
    /// By the rollout's name.
    pub own: BTreeMap<String, Arc<FleetReport>>,
    pub deploy: Option<Deploy>,
    pub signals: Vec<SignalChange>,
    pub has_start_times: bool,
    pub has_marker: bool,
    /// Names what the marker of new pods asks for, if no pod has had it.
    pub unseen_marker: Option<String>,
    pub catalog: Arc<MetricCatalog>,
}

/// A selector, with what the latest scrape had of it and what any scrape has had.
struct WatchedSeries {
    selector: SeriesSelector,
    latest: SeriesFound,
    ever: SeriesFound,
}

impl WatchedSeries {
    fn new(selector: SeriesSelector) -> Self {
        Self { selector, latest: SeriesFound::default(), ever: SeriesFound::default() }
    }

    fn take(&mut self, found: &SeriesFound) {
        let ever = &mut self.ever;
        self.latest = *found;
        ever.sum = found.sum.or(ever.sum);
        ever.labels |= found.labels;
        ever.has_series |= found.has_series;
        ever.is_declared |= found.is_declared;
        ever.is_gauge |= found.is_gauge;
        ever.overlaps |= found.overlaps;
        ever.has_stray |= found.has_stray;
    }

    /// Whether the latest scrape had its metric, with each label that it asks for.
    fn is_there(&self) -> bool {
        let SeriesFound { has_series, is_declared, labels, .. } = self.latest;
        if has_series { labels.count_ones() as usize == self.selector.labels().count() } else { is_declared }
    }

    /// Why an old selector's count of nothing may be a typo.
    fn doubt(&self) -> Option<String> {
        let selector = &self.selector;
        (self.ever.has_stray && self.ever.sum.is_none())
            .then(|| format!("nothing matches {selector}, and some series of that metric match neither selector"))
    }

    /// Names its metric or label, if no scrape has had it. Label values that no series has are no fault.
    fn unseen(&self, catalog: &MetricCatalog) -> Option<String> {
        let (metric, ever) = (&self.selector.metric, self.ever);
        if !ever.has_series {
            let near = || suggest(metric, catalog.metrics());
            return (!ever.is_declared).then(|| format!("no pod has the metric `{metric}`{}", near()));
        }
        let (_, label) = self.selector.labels().enumerate().find(|(bit, _)| ever.labels >> bit & 1 == 0)?;
        Some(format!("no series of `{metric}` has the label `{label}`{}", suggest(label, catalog.labels(metric))))
    }

    /// Why its sum cannot be taken for a count.
    fn problem(&self, catalog: &MetricCatalog) -> Option<String> {
        let metric = &self.selector.metric;
        let gauge = self.ever.is_gauge.then(|| format!("`{metric}` is a gauge, and a counter is needed"));
        let overlap =
            self.ever.overlaps.then(|| format!("a series of `{metric}` matches both the new selector and the old"));
        self.unseen(catalog).or(gauge).or(overlap)
    }
}

struct OwnFleet {
    rollout: String,
    sides: [WatchedSeries; 2],
    fleet: Fleet,
}

impl OwnFleet {
    fn reading(&self, started: Option<f64>) -> Result<Reading, String> {
        let sums = self.sides.each_ref().map(|side| side.latest.sum);
        let mut reading = Reading { started, reports: sums != [None; 2], ..Reading::default() };
        [reading.counters[Counter::New], reading.counters[Counter::Old]] = sums.map(Option::unwrap_or_default);
        if reading.counters.consumed().is_nan() { Err("a counter's value is no count".into()) } else { Ok(reading) }
    }
}

struct WatchedSignal {
    signal: MetricSignal,
    /// Its amount, and its base if it has one.
    series: Vec<WatchedSeries>,
    history: SignalHistory,
}

impl WatchedSignal {
    fn new(signal: MetricSignal) -> Self {
        let selectors = match &signal {
            MetricSignal::Ratio(part, whole) => vec![part.clone(), whole.clone()],
            MetricSignal::Mean(histogram) => vec![histogram.with_suffix("_sum"), histogram.with_suffix("_count")],
            MetricSignal::Rate(counter) => vec![counter.clone()],
        };
        Self {
            signal,
            series: selectors.into_iter().map(WatchedSeries::new).collect(),
            history: SignalHistory::default(),
        }
    }
}

pub struct PodSet {
    names: MetricNames,
    warm_up: Millis,
    deployed_at: Option<Millis>,
    team_id: Fleet,
    own: Vec<OwnFleet>,
    marker: Option<WatchedSeries>,
    signals: BTreeMap<String, WatchedSignal>,
    processes: ProcessLog,
    catalog: Arc<MetricCatalog>,
    /// When the next pod is to be catalogued, and whose turn it is.
    catalog_due: (Millis, usize),
}

impl PodSet {
    /// Each of the `rollouts` is a name with its two selectors. `fleet` has yet to see a scrape.
    pub fn new(
        settings: &Metrics,
        rollouts: &[(&str, &[SeriesSelector; 2])],
        deployed_at: Option<Millis>,
        fleet: Fleet,
    ) -> Self {
        let own = |&(rollout, sides): &(&str, &[SeriesSelector; 2])| OwnFleet {
            rollout: rollout.to_owned(),
            sides: sides.clone().map(WatchedSeries::new),
            fleet: fleet.clone(),
        };
        Self {
            names: settings.names.clone(),
            warm_up: millis(settings.warm_up),
            deployed_at,
            own: rollouts.iter().map(own).collect(),
            team_id: fleet,
            marker: settings.new_pods.clone().map(WatchedSeries::new),
            signals: BTreeMap::new(),
            processes: ProcessLog::default(),
            catalog: Arc::default(),
            catalog_due: (0, 0),
        }
    }

    /// Follows these signals from now on, and says whether any of them is new.
    pub fn watch(&mut self, signals: &BTreeMap<String, MetricSignal>) -> bool {
        self.signals.retain(|name, _| signals.contains_key(name));
        let known = self.signals.len();
        for (name, signal) in signals {
            self.signals.entry(name.clone()).or_insert_with(|| WatchedSignal::new(signal.clone()));
        }
        self.signals.len() > known
    }

    fn series(&mut self) -> impl Iterator<Item = &mut WatchedSeries> {
        let of_signals = self.signals.values_mut().flat_map(|signal| &mut signal.series);
        self.own.iter_mut().flat_map(|own| &mut own.sides).chain(&mut self.marker).chain(of_signals)
    }

    fn fleets(&mut self) -> impl Iterator<Item = &mut Fleet> {
        self.own.iter_mut().map(|own| &mut own.fleet).chain([&mut self.team_id])
    }

    pub fn wanted(&mut self) -> WantedSeries {
        let selectors = self.series().map(|series| series.selector.clone()).collect();
        WantedSeries { names: self.names.clone(), selectors, pairs: self.own.len() }
    }

    /// The place among `pods` of the one to catalogue in this round, if one is due.
    pub fn pod_to_catalogue(&mut self, now: Millis, pods: usize) -> Option<usize> {
        let (due, turn) = &mut self.catalog_due;
        *turn += usize::from(now >= *due);
        turn.checked_rem(pods).filter(|_| now >= *due)
    }

    pub fn add_to_catalog(&mut self, now: Millis, page: MetricCatalog) {
        Arc::make_mut(&mut self.catalog).merge(page);
        self.catalog_due.0 = now + CATALOG_EVERY;
    }

    /// Takes in a scrape of what is `wanted`. One that is no newer than the pod's last is ignored.
    pub fn observe(&mut self, pod: &str, at: Millis, scrape: Result<PodPage, String>) {
        scrape.iter().for_each(|page| self.observe_signals(pod, at, page));
        for own in &mut self.own {
            let reading = scrape.as_ref().map_err(String::clone).and_then(|page| own.reading(page.reading.started));
            own.fleet.observe(pod, at, reading);
        }
        self.team_id.observe(pod, at, scrape.map(|page| page.reading));
    }

    /// As `observe`, for a scrape that the rollouts have had already.
    pub fn observe_signals(&mut self, pod: &str, at: Millis, page: &PodPage) {
        self.series().zip(&page.found).for_each(|(series, found)| series.take(found));
        let started = page.reading.started_at().filter(|started| *started <= at + CLOCK_SKEW);
        let is_marked = self.marker.as_ref().is_some_and(|marker| marker.latest.sum.is_some());
        let process = self.processes.observe(pod, at, started, is_marked);
        let is_warm = started.is_none_or(|started| at.saturating_sub(started) >= self.warm_up);
        for WatchedSignal { series, history, .. } in self.signals.values_mut() {
            let sum = |place: usize| series.get(place).map(|series| series.latest.sum.unwrap_or_default());
            history.observe(SignalReading {
                process,
                at,
                is_warm,
                has_metric: series[0].is_there(),
                amount: sum(0).unwrap_or_default(),
                base: sum(1),
            });
        }
    }

    pub fn knows(&self, pod: &str) -> bool {
        self.team_id.knows(pod)
    }

    /// Lists a pod, which counts as down until it is read.
    pub fn list(&mut self, pod: &str) {
        self.fleets().for_each(|fleet| fleet.list(pod));
    }

    /// Ends a round of scrapes. Pods that are no longer listed are forgotten, and what they counted stays.
    pub fn end_round(&mut self, now: Millis, listed: impl Fn(&str) -> bool) {
        self.fleets().for_each(|fleet| fleet.end_round(now, &listed));
        self.processes.end_round(now, listed);
        self.signals.values_mut().for_each(|signal| signal.history.trim(now));
    }

    /// Says why the list of pods may be out of date, or that it no longer is.
    pub fn set_fault(&mut self, fault: Option<String>) {
        self.fleets().for_each(|fleet| fleet.set_fault(fault.clone()));
    }

    /// Stands in for the pods' own parse errors, where the source adds them up itself.
    pub fn set_parse_errors(&mut self, errors: ErrorTexts) {
        self.team_id.errors = Some(errors);
    }

    pub fn report(&self, now: Millis) -> PodsReport {
        let team_id = self.team_id.report(now);
        let problems = |series: &[WatchedSeries]| {
            let problems = series.iter().filter_map(|series| series.problem(&self.catalog));
            Vec::from_iter(problems.filter(|_| team_id.as_of.is_some()).unique())
        };
        let own = |it: &OwnFleet| {
            let report = FleetReport { doubt: it.sides[1].doubt(), ..it.fleet.report(now) };
            (it.rollout.clone(), Arc::new(report.spoilt_by(problems(&it.sides))))
        };
        let deploy = self.processes.deploy(now, self.marker.is_some(), self.deployed_at);
        let judge = |(name, it): (&String, &WatchedSignal)| match (problems(&it.series).first(), &deploy) {
            (Some(problem), _) => SignalHistory::unjudged(name, &it.signal, problem),
            (None, Some(deploy)) => it.history.judge(name, &it.signal, deploy, self.signals.len()),
            (None, None) => SignalHistory::unjudged(name, &it.signal, "the pods show no deploy"),
        };
        PodsReport {
            own: self.own.iter().map(own).collect(),
            signals: self.signals.iter().map(judge).collect(),
            team_id: Arc::new(team_id),
            deploy,
            has_start_times: self.processes.has_start_times(),
            has_marker: self.marker.is_some(),
            unseen_marker: self.marker.as_ref().and_then(|marker| marker.unseen(&self.catalog)),
            catalog: self.catalog.clone(),
        }
    }
}
