//! What a deploy did to one signal: the result, the size of the change and its interval, and the words for them.

use super::estimate::{RatioEstimate, Sides};
use crate::record::text::{UNKNOWN, compact, or_unknown};
use crate::runtime::prelude::*;

/// A change must be shown to be at least this large to be called one.
const MATTERS: f64 = 1.05;
/// `no change` needs an estimate below the first, and an interval that rules out the second.
const ALIKE: f64 = 1.25;
const DOUBLED: f64 = 2.0;
/// A rise of less than this part of all records or requests is too small to measure in a deploy's time.
const NEGLIGIBLE: f64 = 0.001;
/// So few events say nothing of a doubling, however long they took.
const FEW_EVENTS: f64 = 5.0;
const LEAST_EVENTS_FOR_WORSE: f64 = 2.5;
/// After against before, a rise must be more than a blip could make: one that adds this long a time's usual amount.
const BLIP: f64 = 75_000.0;
const GREATEST_BLIP: f64 = 4.0;
const TIME_FOR_RARE_EVENTS: Millis = 60_000;

/// The most worrying first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub enum ChangeResult {
    #[display("worse")]
    Worse,
    #[display("too little data")]
    TooLittleData,
    #[display("better")]
    Better,
    #[display("no change")]
    NoChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Metric,
    Cause,
    Parks,
    Throughput,
    Lag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeUnit {
    Fraction,
    Mean,
    PerSecond,
    Records,
}

impl ChangeUnit {
    /// The base that each side needs, and what it is a number of.
    fn least_base(self) -> (f64, &'static str) {
        match self {
            Self::Mean => (30.0, "measurements"),
            Self::PerSecond => (5.0, "seconds"),
            Self::Fraction | Self::Records => (100.0, "counted"),
        }
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Fraction => format!("{}%", three_digits(value * 100.0)),
            Self::Mean => three_digits(value),
            Self::PerSecond if value < 1.0 => format!("{}/min", compact(value * 60.0)),
            Self::PerSecond => format!("{}/s", compact(value)),
            Self::Records => count(value.round() as u64),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SignalChange {
    pub signal: String,
    pub kind: ChangeKind,
    pub result: ChangeResult,
    /// Pods were compared over the same time, and not the time after the deploy with the time before.
    pub side_by_side: bool,
    pub unit: ChangeUnit,
    pub old: Option<f64>,
    pub new: Option<f64>,
    /// Like its bounds: in records for a lag, and otherwise as a part of `old`.
    pub change: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// A cause that first appeared with the deploy.
    pub is_new: bool,
    /// Whether the gate waits for it. Any signal that is worse fails the gate.
    pub is_required: bool,
    pub note: Option<String>,
}

impl SignalChange {
    /// One without figures, so far.
    pub(super) fn new(signal: String, kind: ChangeKind, unit: ChangeUnit) -> Self {
        let (old, new, change, low, high, note) = Default::default();
        let result = ChangeResult::TooLittleData;
        let (side_by_side, is_new, is_required) = (false, false, true);
        Self { signal, kind, result, side_by_side, unit, old, new, change, low, high, is_new, is_required, note }
    }

    pub(super) fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    pub(super) fn comparing(self, sides: &Sides) -> Self {
        let Some(found) = sides.estimate() else {
            return self.noting("nothing was counted on one side");
        };
        let change = |ratio: f64| Some(ratio - 1.0).filter(|change| change.is_finite());
        let row = Self { side_by_side: sides.are_side_by_side, old: Some(found.old), new: Some(found.new), ..self };
        let (least, noun) = row.unit.least_base();
        let base = found.counted.base.min(found.old_base);
        if base < least {
            return row.noting(format!("only {} {noun} on one side, of the {least} needed", base.floor()));
        }
        let (result, note) = judge(&found, sides, row.unit);
        let (low, high) = (change(found.low), change(found.high));
        Self { result, change: change(found.new / found.old), low, high, note: note.map(String::from), ..row }
    }

    /// This comparison side by side, which has ended, or the `later` one of all the time after the deploy with the time
    /// before. This is the sharper, and the later one alone can show harm that came slowly.
    pub(super) fn or_later(self, later: Self) -> Self {
        match (self.result, later.result) {
            (ChangeResult::Worse, _) => self,
            (ChangeResult::Better | ChangeResult::NoChange, ChangeResult::TooLittleData)
                if later.change.is_some_and(|change| change + 1.0 < ALIKE) =>
            {
                self
            }
            _ => later,
        }
    }

    /// `1.0% → 2.1%`
    pub fn levels(&self) -> String {
        let [old, new] = [self.old, self.new].map(|level| or_unknown(level, |level| self.unit.show(level)));
        format!("{old} → {new}")
    }

    /// `+110% (+60% to +175%)`
    pub fn size(&self) -> String {
        let signed = |change: f64| {
            let sign = if change < 0.0 { "-" } else { "+" };
            match self.unit {
                ChangeUnit::Records => format!("{sign}{}", compact(change.abs().round())),
                _ if change >= 999.0 => "far more".into(),
                _ if change >= 9.0 => format!("×{}", compact((change + 1.0).round())),
                _ => format!("{sign}{:.0}%", change.abs() * 100.0),
            }
        };
        match (self.change, self.low, self.high) {
            (Some(change), Some(low), Some(high)) => {
                format!("{} ({} to {})", signed(change), signed(low), signed(high))
            }
            _ if self.new == Some(0.0) && self.old == Some(0.0) => "none on either side".into(),
            (None, Some(_), _) => "none before".into(),
            (change, ..) => change.map_or(UNKNOWN.into(), signed),
        }
    }

    /// The signal's name, marked if it is a new cause.
    pub fn title(&self) -> String {
        format!("{}{}", if self.is_new { "new cause: " } else { "" }, self.signal)
    }

    /// One line, for an alert or a gate.
    pub fn sentence(&self) -> String {
        let figures = self.new.map(|_| format!(": {}, {}", self.levels(), self.size()));
        let note = self.note.as_ref().map(|note| format!(" ({note})"));
        format!("{}{}{}", self.title(), figures.unwrap_or_default(), note.unwrap_or_default())
    }
}

fn judge(found: &RatioEstimate, sides: &Sides, unit: ChangeUnit) -> (ChangeResult, Option<&'static str>) {
    let (events, base) = (found.counted.amount, found.counted.base);
    let expected = found.old * base;
    let is_as_rare = expected <= FEW_EVENTS
        && events <= expected.ceil()
        && (sides.time >= TIME_FOR_RARE_EVENTS || (events == 0.0 && expected < 0.1));
    let most_events = events + 3.0 * events.sqrt() + 3.0;
    let is_negligible =
        unit == ChangeUnit::Fraction && events < 10.0 * FEW_EVENTS && most_events <= expected + NEGLIGIBLE * base;
    let could_be_blip =
        !sides.are_side_by_side && found.new <= found.old * (1.0 + BLIP / sides.time.max(1) as f64).min(GREATEST_BLIP);
    match () {
        () if found.low > MATTERS && could_be_blip => {
            (ChangeResult::TooLittleData, Some("it has risen, but not for long"))
        }
        () if found.low > MATTERS && (events >= LEAST_EVENTS_FOR_WORSE || !sides.counts_events) => {
            (ChangeResult::Worse, None)
        }
        () if found.high < 1.0 / MATTERS => (ChangeResult::Better, None),
        () if (found.high < DOUBLED && found.new < ALIKE * found.old) || found.high_by_counts < 1.0 => {
            (ChangeResult::NoChange, None)
        }
        () if sides.counts_events && (is_as_rare || is_negligible) => {
            (ChangeResult::NoChange, (events + expected > 0.0).then_some("too rare for a doubling to show"))
        }
        () => (ChangeResult::TooLittleData, None),
    }
}

/// `0.0123`, `1.23`, `123`, `12.3k`
fn three_digits(value: f64) -> String {
    match value {
        ..=0.0 => "0".into(),
        100.0.. => compact(value),
        _ => format!("{value:.*}", (2.0 - value.log10().floor()).min(9.0) as usize),
    }
}
