//! Seeded deploys on noisy, uneven pods, judged after every scrape as the product judges them.
//!
//! `PARKWATCH_SEEDS=N` runs more, from `PARKWATCH_FIRST_SEED`, and `--nocapture` prints the rates.

use fastrand::Rng;

use super::change::{ChangeKind, ChangeResult, SignalChange};
use super::flow::FlowHistory;
use super::parks::{self, PipelineAround, STEP, STEPS};
use super::processes::ProcessLog;
use super::report::DeployReport;
use super::signal::{SignalHistory, SignalReading};
use crate::consumers::{Consumer, GroupLag, PartitionLag};
use crate::parks::CauseOverTime;
use crate::rollout::series::MetricSignal;
use crate::runtime::prelude::*;

/// The watch begins at 0, this many seconds before the deploy.
const DEPLOY: i64 = 300;
const SCRAPE_EVERY: i64 = 10;
const WARM_UP: i64 = 15;
const DAY: i64 = 86_400;

#[derive(Clone, Copy, PartialEq)]
enum Harm {
    None,
    DoubledErrors,
    HalvedCapacity,
    NewCause,
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn between(random: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(random.f64())
}

fn poisson(random: &mut Rng, mean: f64) -> f64 {
    if mean > 30.0 {
        return (mean + mean.sqrt() * normal(random)).round().max(0.0);
    }
    let mut left = mean;
    std::iter::repeat_with(|| -(1.0 - random.f64()).ln()).take_while(|gap| (left -= gap, left > 0.0).1).count() as f64
}

#[derive(Default)]
struct SimulatedPod {
    started: i64,
    has_new_code: bool,
    /// Its part of the traffic, and how its errors and its speed differ from the others'.
    load: f64,
    bias: [f64; 2],
    /// Requests, errors and milliseconds.
    counters: [f64; 3],
    /// Until when its partitions wait for a rebalance, and what they have waiting.
    stalled_until: i64,
    backlog: f64,
}

struct SimulatedService {
    random: Rng,
    harm: Harm,
    pods: Vec<SimulatedPod>,
    /// How far pods differ, as the standard deviation of a logarithm.
    spread: f64,
    error_rate: f64,
    /// Errors come this many at a time.
    clump: f64,
    /// Requests a second for each pod, and the logarithms of how far that and everyone's errors have wandered.
    traffic: f64,
    wander: [f64; 2],
    /// Seconds from one pod's upgrade to the next, and how many are upgraded.
    pace: i64,
    upgraded: usize,
    /// When a dependency troubles every pod for half a minute, and when a pod crashes.
    outage: i64,
    crash: i64,
    arrived: f64,
    committed: (f64, i64),
    /// For each second from long before the watch: the arrivals, and the parks of two causes.
    seconds: Vec<[f64; 3]>,
}

impl SimulatedService {
    fn new(seed: u64, harm: Harm) -> Self {
        let mut random = Rng::with_seed(seed);
        // A harmless deploy is also tried on fleets too small and too uneven to show anything.
        let (fewest, widest) = if harm == Harm::None { (3, 0.5) } else { (6, 0.2) };
        let pods = random.usize(fewest..=16);
        let is_canary = random.bool() && harm != Harm::HalvedCapacity;
        let mut service = Self {
            harm,
            pods: Vec::new(),
            spread: between(&mut random, 0.05, widest),
            error_rate: between(&mut random, 0.005, 0.03),
            clump: random.u8(1..=3).into(),
            traffic: between(&mut random, 50.0, 400.0),
            wander: [0.0; 2],
            pace: random.i64(5..=20),
            upgraded: if is_canary { pods / 2 } else { pods },
            outage: random.i64(0..3600),
            crash: random.i64(DEPLOY..DEPLOY + 1200),
            arrived: 0.0,
            committed: (0.0, 0),
            seconds: Vec::new(),
            random,
        };
        service.pods = (0..pods).map(|_| service.pod(-DAY, false)).collect();
        (DEPLOY - STEPS as i64 * STEP / 1000..0).for_each(|second| service.advance(second));
        service
    }

    fn pod(&mut self, started: i64, has_new_code: bool) -> SimulatedPod {
        let mut factor = |spread: f64| (spread * normal(&mut self.random)).exp();
        let (load, bias) = (factor(0.4), [factor(self.spread), factor(self.spread)]);
        SimulatedPod { started, has_new_code, load, bias, ..SimulatedPod::default() }
    }

    fn restart(&mut self, place: usize, second: i64, has_new_code: bool) {
        let (backlog, stalled_until) = (self.pods[place].backlog, second + self.random.i64(3..=45));
        self.pods[place] = SimulatedPod { backlog, stalled_until, ..self.pod(second, has_new_code) };
    }

    fn advance(&mut self, second: i64) {
        let turn = usize::try_from((second - DEPLOY).div_euclid(self.pace)).ok();
        if let Some(place) = turn.filter(|place| *place < self.upgraded && (second - DEPLOY) % self.pace == 0) {
            self.restart(place, second, true);
        }
        if second == self.crash {
            let place = self.random.usize(..self.pods.len());
            self.restart(place, second, self.pods[place].has_new_code);
        }
        let random = &mut self.random;
        // Both drift back over minutes. Traffic also jumps now and then.
        let jump = if random.u32(..400) == 0 { 0.5 * normal(random) } else { 0.0 };
        self.wander[0] += jump + 0.015 * normal(random) - self.wander[0] / 300.0;
        self.wander[1] += 0.015 * normal(random) - self.wander[1] / 120.0;
        let level = self.wander[1].exp() * if (0..30).contains(&(second - self.outage)) { 3.0 } else { 1.0 };
        let mut totals = [0.0; 3];
        for pod in &mut self.pods {
            let is_harmed = |harm| self.harm == harm && pod.has_new_code;
            let requests = poisson(random, self.traffic * self.wander[0].exp() * pod.load);
            let cold = if second - pod.started < 10 { 4.0 } else { 1.0 };
            let rate = self.error_rate * level * pod.bias[0] * if is_harmed(Harm::DoubledErrors) { 2.0 } else { 1.0 };
            let errors = self.clump * poisson(random, requests * rate * cold / self.clump);
            let took = 20.0 * level * cold * pod.bias[1] * (requests + 1.5 * requests.sqrt() * normal(random)).max(0.0);
            let capacity = if is_harmed(Harm::HalvedCapacity) { requests / 2.0 } else { 3.0 * self.traffic * pod.load };
            let new_cause = if is_harmed(Harm::NewCause) { poisson(random, requests / 500.0) } else { 0.0 };
            pod.counters = [pod.counters[0] + requests, pod.counters[1] + errors, pod.counters[2] + took];
            pod.backlog =
                (pod.backlog + requests - if second < pod.stalled_until { 0.0 } else { capacity }).max(0.0).round();
            totals = [totals[0] + requests, totals[1] + poisson(random, requests * rate / 20.0), totals[2] + new_cause];
        }
        self.arrived += totals[0];
        self.seconds.push(totals);
        if second % 5 == 0 {
            self.committed = (self.arrived - self.pods.iter().map(|pod| pod.backlog).sum::<f64>(), second);
        }
    }

    fn consumer(&self, second: i64) -> Consumer {
        let partitions = vec![PartitionLag { end: self.arrived as i64, ..PartitionLag::default() }];
        let (lag, moved_at) = (Some((self.arrived - self.committed.0) as u64), Some(self.committed.1 * 1000));
        let lag = GroupLag { lag, partitions, moved_at, read_at: Some(second * 1000), ..GroupLag::default() };
        Consumer { lag, ..Consumer::default() }
    }

    fn parks(&self, started: Millis, second: i64) -> PipelineAround {
        let (before, after) = self.seconds.split_at(self.seconds.len() - (second - started / 1000 + 1) as usize);
        let sums = |column: usize| {
            let steps = before.rchunks(STEP as usize / 1000).take(STEPS).rev().chain([after]);
            Vec::from_iter(steps.map(|step| step.iter().map(|second| second[column]).sum::<f64>()))
        };
        let cause = |column: usize| {
            let mut before = Vec::from_iter(sums(column).into_iter().map(|parks| parks as u32));
            let (after, first) = (before.pop().unwrap(), Some(if column == 1 { -DAY * 1000 } else { started }));
            CauseOverTime { name: format!("cause {column}").into(), before, after, first }
        };
        let causes = [cause(1), cause(2)].into_iter().filter(|cause| cause.first < Some(0) || cause.after > 0);
        PipelineAround { name: "orders".into(), causes: causes.collect(), arrivals: Some(sums(0)) }
    }

    /// Watches for this many seconds after the deploy's start, and gives each judgement that there is a deploy in.
    fn watch(mut self, seconds: i64) -> impl Iterator<Item = DeployReport> {
        let signals = ["errors / requests", "mean(took)"].map(|text| text.parse::<MetricSignal>().unwrap());
        let (mut log, mut flow) = (ProcessLog::default(), FlowHistory::default());
        let mut histories = [SignalHistory::default(), SignalHistory::default()];
        (0..=DEPLOY + seconds).filter_map(move |second| {
            self.advance(second);
            let (at, consumer) = (second * 1000, self.consumer(second));
            flow.observe(&consumer);
            (second % SCRAPE_EVERY == 0).then_some(())?;
            for (name, pod) in self.pods.iter().enumerate().filter(|_| self.random.u8(..50) > 0) {
                let process = log.observe(&name.to_string(), at, Some(pod.started * 1000), false);
                let (is_warm, base) = (second - pod.started >= WARM_UP, Some(pod.counters[0]));
                for (history, &amount) in histories.iter_mut().zip(&pod.counters[1..]) {
                    history.observe(SignalReading { process, at, is_warm, has_metric: true, amount, base });
                }
            }
            log.end_round(at, |_| true);
            let deploy = log.deploy(at, false, None)?;
            let started = deploy.started_at?;
            let judge =
                |(history, signal): (&SignalHistory, _)| history.judge(&format!("{signal}"), signal, &deploy, 2);
            let mut rows = Vec::from_iter(histories.iter().zip(&signals).map(judge));
            rows.extend(flow.judge(&consumer, &deploy, started, at));
            rows.extend(parks::judge(&[self.parks(started, second)], started, at));
            Some(DeployReport::new(deploy, rows, None, at))
        })
    }
}

/// The part of the seeds, `usual` of them unless more are asked for, of which `holds` holds.
fn part_of_seeds(usual: u64, what: &str, holds: impl Fn(u64) -> bool) -> f64 {
    let number = |name, usual| std::env::var(name).map_or(usual, |number| number.parse().unwrap());
    let (first, seeds) = (number("PARKWATCH_FIRST_SEED", 0), number("PARKWATCH_SEEDS", usual));
    let found = (first..first + seeds).filter(|seed| holds(*seed)).count();
    println!("{what}: {found} of {seeds}");
    found as f64 / seeds as f64
}

fn is_ever(harm: Harm, seed: u64, seconds: i64, holds: impl Fn(&SignalChange) -> bool) -> bool {
    SimulatedService::new(seed, harm).watch(seconds).any(|report| report.worse().any(&holds))
}

#[test]
fn a_harmless_deploy_is_seldom_called_worse_however_often_it_is_judged() {
    assert!(part_of_seeds(60, "ever worse in 15 minutes", |seed| is_ever(Harm::None, seed, 900, |_| true)) <= 0.05);
}

#[test]
fn a_doubled_error_rate_is_caught_within_two_minutes_and_never_cleared() {
    let is_caught = |seed| is_ever(Harm::DoubledErrors, seed, 120, |row| row.signal == "errors / requests");
    assert!(part_of_seeds(100, "caught", is_caught) >= 0.95);
    let is_cleared = |report: DeployReport| report.result() > ChangeResult::TooLittleData;
    let is_ever_cleared = |seed| SimulatedService::new(seed, Harm::DoubledErrors).watch(120).any(is_cleared);
    assert!(part_of_seeds(40, "cleared", is_ever_cleared) <= 0.05);
}

#[test]
fn most_harmless_deploys_are_cleared() {
    let is_cleared = |report: DeployReport| report.result() > ChangeResult::TooLittleData;
    let is_ever_cleared = |seed| SimulatedService::new(seed, Harm::None).watch(600).any(is_cleared);
    assert!(part_of_seeds(30, "cleared in 10 minutes", is_ever_cleared) >= 0.6);
}

#[test]
fn a_slow_consumer_and_a_new_cause_are_named() {
    let is_slow = |row: &SignalChange| row.kind == ChangeKind::Throughput;
    assert!(part_of_seeds(10, "slow", |seed| is_ever(Harm::HalvedCapacity, seed, 600, is_slow)) >= 0.9);
    let is_new = |row: &SignalChange| row.is_new && row.signal == "cause 2 (orders)";
    assert!(part_of_seeds(20, "new cause", |seed| is_ever(Harm::NewCause, seed, 120, is_new)) >= 0.9);
}
