//! A pipeline's parks after a deploy against before it, in all and by cause.

use std::cmp::Reverse;

use super::change::{ChangeKind, ChangeUnit, SignalChange};
use super::estimate::{CountedPart, Sides};
use super::processes::BEFORE;
use crate::parks::CauseOverTime;
use crate::runtime::prelude::*;

pub const STEP: Millis = 30_000;
pub const STEPS: usize = (BEFORE / STEP) as usize;
/// All rows of parks share it. It is small, since parks cannot be compared side by side, and anything else that happens
/// after a deploy adds to them.
const RISK: f64 = 0.002;
const MOST_CAUSES: usize = 10;
/// With fewer records than this on either side, parks are compared by the second.
const LEAST_RECORDS: f64 = 100.0;

pub struct PipelineAround {
    pub name: String,
    pub causes: Vec<CauseOverTime>,
    /// The records that reached its input in each step, and then after the deploy, where that is known.
    pub arrivals: Option<Vec<f64>>,
}

impl PipelineAround {
    pub fn parks_after(&self) -> u32 {
        self.causes.iter().map(|cause| cause.after).sum()
    }

    /// The causes that get a row: new ones first, and then those with the most parks since the deploy.
    fn listed(&self, started: Millis) -> impl Iterator<Item = (&CauseOverTime, bool)> {
        let causes = self.causes.iter().filter(|cause| cause.after > 0).map(move |it| (it, it.first >= Some(started)));
        let causes = causes.sorted_by_key(|(cause, is_new)| (!is_new, Reverse(cause.after), &cause.name));
        // The only cause is its pipeline's total.
        causes.filter(|(_, is_new)| *is_new || self.causes.len() > 1).take(MOST_CAUSES)
    }

    /// The unit, and the base of each step and of the time after them. Steps before the traffic began are left out.
    fn bases(&self, all: &[u32], started: Millis, time: Millis) -> (ChangeUnit, Vec<f64>) {
        let has_enough = |arrivals: &&Vec<f64>| arrivals[STEPS].min(arrivals[..STEPS].iter().sum()) >= LEAST_RECORDS;
        if let Some(arrivals) = self.arrivals.as_ref().filter(has_enough) {
            return (ChangeUnit::Fraction, arrivals[arrivals.iter().take_while(|it| **it == 0.0).count()..].to_vec());
        }
        let is_young = self.causes.iter().all(|cause| cause.first >= Some(started - BEFORE));
        let unused = all.iter().position(|parks| *parks > 0).filter(|_| is_young).unwrap_or(0);
        let seconds = std::iter::repeat_n(STEP, STEPS - unused).chain([time]).map(|time| time as f64 / 1000.0);
        (ChangeUnit::PerSecond, seconds.collect())
    }
}

/// A row for each pipeline that has parked around the deploy, and for its causes.
pub fn judge(pipelines: &[PipelineAround], started: Millis, now: Millis) -> Vec<SignalChange> {
    let risk = RISK / pipelines.iter().map(|it| 1 + it.listed(started).count()).sum::<usize>().max(1) as f64;
    let mut rows = Vec::new();
    for pipeline in pipelines {
        let all = Vec::from_iter((0..STEPS).map(|step| pipeline.causes.iter().map(|it| it.before[step]).sum::<u32>()));
        let (unit, bases) = pipeline.bases(&all, started, now - started);
        let compare = |signal: String, kind, before: &[u32], after: u32| {
            let parks = before[STEPS + 1 - bases.len()..].iter().chain([&after]).zip(&bases).zip(0..);
            let parts =
                parks.map(|((parks, &base), step)| CountedPart { at: step * STEP, amount: (*parks).into(), base });
            let parts = Vec::from_iter(parts);
            let (old, new) = parts.split_at(parts.len() - 1);
            let (old, new, time) = (vec![old], vec![new], now - started);
            let sides = Sides { old, new, are_side_by_side: false, counts_events: true, time, risk };
            let row = SignalChange::new(signal, kind, unit).comparing(&sides);
            let seen = (after > 0).then(|| format!("{} since the deploy", plural(after.into(), "park")));
            SignalChange { note: seen.into_iter().chain(row.note.clone()).reduce(|a, b| format!("{a}; {b}")), ..row }
        };
        rows.push(compare(format!("parks of {}", pipeline.name), ChangeKind::Parks, &all, pipeline.parks_after()));
        for (cause, is_new) in pipeline.listed(started) {
            let row =
                compare(format!("{} ({})", cause.name, pipeline.name), ChangeKind::Cause, &cause.before, cause.after);
            rows.push(SignalChange { is_new, is_required: is_new, ..row });
        }
    }
    rows
}
