//! Header against body over the three windows that the rollout is shown in, whatever counted them.

use serde::Serialize;

use crate::record::Millis;

pub const WINDOW_MINUTES: [i64; 3] = [1, 15, 60];
/// The steps in a window's series.
pub const STEPS: usize = 60;

/// Messages by where their team id came from. Counters' increases are spread over time, so these can be fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    pub header: f64,
    pub body: f64,
    pub mismatch: f64,
}

impl Split {
    pub fn total(&self) -> f64 {
        self.header + self.body
    }

    /// The header's share: unknown without messages, and below 1 while any body is counted.
    pub fn share(&self) -> Option<f64> {
        let most = if self.body > 0.0 { 1.0_f64.next_down() } else { 1.0 };
        (self.total() > 0.0).then(|| (self.header / self.total()).min(most))
    }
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
    pub fn per_second(&self, count: f64) -> Option<f64> {
        (self.covered_seconds >= 1.0).then(|| count / self.covered_seconds)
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
    window.series.iter().rev().take(steps as usize).fold(Split::default(), |sum, step| Split {
        header: sum.header + step.header,
        body: sum.body + step.body,
        mismatch: sum.mismatch + step.mismatch,
    })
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
