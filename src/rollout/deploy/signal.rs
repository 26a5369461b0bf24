//! One metric's increases in each process, and what a deploy did to them.

use super::change::{ChangeKind, ChangeResult, ChangeUnit, SignalChange};
use super::estimate::{CountedPart, Sides};
use super::processes::{BEFORE, Deploy};
use crate::rollout::series::MetricSignal;
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// The signals share it. The bounds are cautious, so the simulation finds about half of it.
const RISK: f64 = 0.05;
/// Scrapes closer together than this are kept as one.
const SLOT: Millis = 4000;
/// Two pods alone do not show how much pods differ anyway.
const LEAST_PODS: usize = 3;
/// Old pods that counted this lately are still at work. It is longer than Prometheus's longest usual interval.
const AT_WORK: Millis = 75_000;
/// New pods that answer and have counted nothing for this long may be hung.
const SILENCE: Millis = 20_000;

/// One scrape's values of a signal. A rate has no base of its own.
#[derive(Clone, Copy)]
pub struct SignalReading {
    pub process: u32,
    pub at: Millis,
    pub is_warm: bool,
    /// Whether the pod has the amount's metric, with the labels that are asked for.
    pub has_metric: bool,
    pub amount: f64,
    pub base: Option<f64>,
}

#[derive(Debug, Default)]
struct ProcessCounts {
    /// As last scraped, if the process had warmed up by then.
    last: Option<CountedPart>,
    increases: Vec<CountedPart>,
    /// When the first of them began.
    since: Millis,
    has_metric: bool,
}

#[derive(Debug, Default)]
pub struct SignalHistory(BTreeMap<u32, ProcessCounts>);

impl SignalHistory {
    pub fn observe(&mut self, SignalReading { process, at, is_warm, has_metric, amount, base }: SignalReading) {
        let now = CountedPart { at, amount, base: base.unwrap_or(at as f64 / 1000.0) };
        let counts = self.0.entry(process).or_default();
        counts.has_metric |= has_metric;
        if !is_warm || !(now.amount + now.base).is_finite() || counts.last.is_some_and(|last| at <= last.at) {
            return;
        }
        // A counter that fell has lost a series or began again, so this scrape is only a new baseline.
        let before = counts.last.replace(now).filter(|before| before.amount <= now.amount && before.base <= now.base);
        let Some(before) = before else { return };
        let increase = CountedPart { at, amount: now.amount - before.amount, base: now.base - before.base };
        match counts.increases.last_mut() {
            Some(last) if last.at / SLOT == at / SLOT => {
                *last = CountedPart { at, amount: last.amount + increase.amount, base: last.base + increase.base };
            }
            Some(_) => counts.increases.push(increase),
            None => (counts.since, counts.increases) = (before.at, vec![increase]),
        }
    }

    pub fn trim(&mut self, now: Millis) {
        let oldest = now - millis(LONGEST_WINDOW) - BEFORE;
        self.0.retain(|_, counts| {
            counts.increases.drain(..counts.increases.partition_point(|increase| increase.at < oldest));
            counts.last.is_some_and(|last| last.at >= oldest)
        });
    }

    /// A row that says only why the signal cannot be judged.
    pub fn unjudged(name: &str, signal: &MetricSignal, why: &str) -> SignalChange {
        Self::row(name, signal).noting(why)
    }

    fn row(name: &str, signal: &MetricSignal) -> SignalChange {
        let unit = match signal {
            MetricSignal::Ratio(..) => ChangeUnit::Fraction,
            MetricSignal::Mean(_) => ChangeUnit::Mean,
            MetricSignal::Rate(_) => ChangeUnit::PerSecond,
        };
        SignalChange::new(name.to_owned(), ChangeKind::Metric, unit)
    }

    /// `signals` is how many are judged together.
    pub fn judge(&self, name: &str, signal: &MetricSignal, deploy: &Deploy, signals: usize) -> SignalChange {
        let compared = self.compare(Self::row(name, signal), deploy, signals);
        let new = || self.0.iter().filter(|(id, _)| deploy.new.is_empty() || deploy.new.contains(id)).map(|(_, it)| it);
        let increases = || new().flat_map(|counts| &counts.increases);
        let last_scrape = new().filter_map(|counts| counts.increases.last()).map(|increase| increase.at).max();
        let silence =
            last_scrape.zip(increases().filter(|it| it.base > 0.0).map(|it| it.at).max()).map(|(now, then)| now - then);
        let doubt = match silence {
            _ if !matches!(compared.result, ChangeResult::Better | ChangeResult::NoChange) => return compared,
            _ if !new().any(|counts| counts.has_metric) => "no new pod has this metric: was it renamed?".into(),
            Some(silence) if silence > SILENCE => {
                format!("the new pods have counted nothing for {}", text::age(silence))
            }
            _ => return compared,
        };
        SignalChange { result: ChangeResult::TooLittleData, ..compared.noting(doubt) }
    }

    fn compare(&self, row: SignalChange, deploy: &Deploy, signals: usize) -> SignalChange {
        let from = deploy.started_at.map_or(Millis::MIN, |started| started - BEFORE);
        let (mut old, mut new, mut new_since) = (Vec::new(), Vec::new(), Millis::MAX);
        for (process, ProcessCounts { increases, since, .. }) in &self.0 {
            let after = |time: Millis| increases.partition_point(|increase| increase.at <= time);
            let first_new = match deploy.started_at {
                _ if deploy.new.contains(process) => 0,
                Some(started) if deploy.new.is_empty() => after(started),
                _ => increases.len(),
            };
            let (earlier, later) = (&increases[after(from).min(first_new)..first_new], &increases[first_new..]);
            let did_work = |parts: &&[CountedPart]| parts.iter().any(|part| part.base > 0.0);
            old.extend(Some(earlier).filter(did_work));
            new.extend(Some(later).filter(did_work));
            new_since =
                if later.is_empty() { new_since } else { new_since.min(earlier.last().map_or(*since, |it| it.at)) };
        }
        let last_work = |side: &[&[CountedPart]]| {
            side.iter().filter_map(|parts| parts.iter().rfind(|part| part.base > 0.0)).map(|part| part.at).max()
        };
        let Some((last_old, last_new)) = last_work(&old).zip(last_work(&new)) else {
            let why = if new.is_empty() {
                "the new code has counted nothing since it warmed up"
            } else {
                "the old code was not watched"
            };
            return row.noting(why);
        };
        let sides = |are_side_by_side| Sides {
            old: old.clone(),
            new: new.clone(),
            are_side_by_side,
            counts_events: row.unit != ChangeUnit::Mean,
            time: last_new - new_since,
            risk: RISK / signals as f64,
        };
        let do_both_run = deploy.old_pods > 0 && last_new - last_old <= AT_WORK;
        let did_overlap = !deploy.new.is_empty() && last_old > new_since;
        match (do_both_run, did_overlap && old.len() + new.len() >= LEAST_PODS) {
            (true, true) => row.clone().comparing(&sides(true)),
            (true, false) if did_overlap => row.noting("two pods are too few to compare"),
            (false, true) => {
                let [then, since] = [true, false].map(|it| row.clone().comparing(&sides(it)));
                then.or_later(since)
            }
            _ => row.clone().comparing(&sides(false)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rollout::deploy::ProcessLog;

    /// Three old pods fail on 1% of their calls. `new` gives each of three new ones' errors and calls at a second.
    fn judged(has_metric: bool, new: fn(f64) -> (f64, f64)) -> SignalChange {
        let (mut log, mut history) = (ProcessLog::default(), SignalHistory::default());
        for (second, pod) in (20..120).step_by(5).cartesian_product(0..6) {
            let (at, is_new, time) = (second * 1000, pod >= 3, second as f64);
            let process = log.observe(&pod.to_string(), at, Some(if is_new { 0 } else { -86_400_000 }), false);
            let (amount, base) = if is_new { new(time) } else { (10.0 * time, 1000.0 * time) };
            history.observe(SignalReading {
                process,
                at,
                is_warm: true,
                has_metric: has_metric || !is_new,
                amount,
                base: Some(base),
            });
            log.end_round(at, |_| true);
        }
        history.judge("errors", &"a / b".parse().unwrap(), &log.deploy(120_000, false, None).unwrap(), 1)
    }

    #[test]
    fn pods_that_hang_or_have_lost_the_metric_are_not_cleared() {
        assert_eq!(judged(true, |time| (10.0 * time, 1000.0 * time)).result, ChangeResult::NoChange);
        assert_eq!(judged(true, |time| (0.0, 1000.0 * time)).result, ChangeResult::Better);
        let (renamed, hung) = (
            judged(false, |time| (0.0, 1000.0 * time)),
            judged(true, |time| (10.0 * time.min(60.0), 1000.0 * time.min(60.0))),
        );
        assert_eq!([renamed.result, hung.result], [ChangeResult::TooLittleData; 2]);
        assert!(renamed.sentence().contains("renamed") && hung.sentence().contains("counted nothing for 55s"));
    }
}
