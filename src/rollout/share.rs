//! The new form against the old over the three windows that the rollout is shown in, whatever counted them.

use std::ops::AddAssign;

use crate::runtime::prelude::*;

pub const WINDOW_MINUTES: [i64; 3] = [1, 15, 60];
/// The steps in a window's series.
const STEPS: usize = 60;

/// Messages by their form. Counters' increases are spread over time, so these can be fractions.
/// Like the other reports' `Serialize`, this one is in the team id's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    #[serde(rename = "header")]
    pub new: f64,
    #[serde(rename = "body")]
    pub old: f64,
    /// A part of `new`, which only the team id has.
    pub mismatch: f64,
}

impl Split {
    pub fn total(&self) -> f64 {
        self.new + self.old
    }

    /// The new form's share: unknown without messages, and below 1 while any old one is counted.
    pub fn share(&self) -> Option<f64> {
        let most = if self.old > 0.0 { 1.0_f64.next_down() } else { 1.0 };
        (self.total() > 0.0).then(|| (self.new / self.total()).min(most))
    }

    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { new: change(self.new), old: change(self.old), mismatch: change(self.mismatch) }
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.old += other.old;
        self.mismatch += other.mismatch;
    }
}

/// An increase that straddles a window's start counts only in part, yet at least one of it happened.
pub fn round_up(increase: f64) -> u64 {
    (increase - 1e-6).ceil() as u64
}

pub fn sum<'a>(splits: impl Iterator<Item = &'a Split>) -> Split {
    let mut sum = Split::default();
    splits.for_each(|split| sum += *split);
    sum
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Window {
    pub minutes: i64,
    /// How much of the window there is data for.
    pub covered_seconds: f64,
    #[serde(flatten)]
    pub split: Split,
    pub share: Option<f64>,
    #[serde(skip)]
    pub end: Millis,
    /// Equal steps, the oldest first.
    #[serde(skip)]
    pub series: Vec<Split>,
}

impl Window {
    pub fn emptied(self) -> Self {
        Self { minutes: self.minutes, end: self.end, series: vec![Split::default(); STEPS], ..Self::default() }
    }

    /// `12/s`, for a count within this window.
    pub fn describe_rate(&self, count: f64) -> String {
        let rate = (self.covered_seconds >= 1.0 && self.share.is_some()).then(|| count / self.covered_seconds);
        text::or_unknown(rate, |rate| format!("{}/s", text::compact(rate)))
    }

    pub fn step(&self) -> Millis {
        self.minutes * 60_000 / STEPS as Millis
    }

    pub fn start(&self) -> Millis {
        self.end - self.minutes * 60_000
    }

    pub fn shares(&self) -> Vec<Option<f64>> {
        self.series.iter().map(Split::share).collect()
    }
}

/// The last `span`, to within a step of the shortest window that holds it.
pub fn recent(windows: &[Window; 3], span: Millis) -> Split {
    let window = windows.iter().find(|window| window.minutes * 60_000 >= span).unwrap_or(&windows[2]);
    let steps = (span as u64).div_ceil(window.step().max(1) as u64);
    sum(window.series.iter().rev().take(steps as usize))
}

/// The windows that end at `end`, over data that starts at `since`. `between` is only asked for whole seconds.
pub fn windows(since: Millis, end: Millis, between: impl Fn(Millis, Millis) -> Split) -> [Window; 3] {
    let covered = end.saturating_sub(since).max(0);
    let end = (end + 999).div_euclid(1000) * 1000;
    WINDOW_MINUTES.map(|minutes| {
        let span = minutes * 60_000;
        let step = span / STEPS as Millis;
        let starts = (0..STEPS as Millis).map(|index| end - span + index * step);
        let split = between(end - span, end);
        Window {
            minutes,
            covered_seconds: covered.min(span) as f64 / 1000.0,
            split,
            share: split.share(),
            end,
            series: starts.map(|from| between(from, from + step)).collect(),
        }
    })
}
