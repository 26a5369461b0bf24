//! By how much a ratio differs between the old side and the new, with an interval that may be looked at again and again.
//!
//! Three things can make two sides differ by chance, and each widens the interval: few events, pods that differ from
//! one another, and a level that wanders over time. Side by side, the last is the same for both and cancels out.

use crate::runtime::prelude::*;

/// Side by side, pods are compared within stretches this long, or as long as the time between two scrapes.
const STRETCH: Millis = 20_000;
/// The time before a deploy is cut into this many blocks, to see how far the level wanders.
const BLOCKS: i64 = 8;
/// The least that it is taken to wander, and what is assumed where there is too little time to tell.
const LEAST_WANDER: f64 = 0.1;
const ASSUMED_WANDER: f64 = 0.25;
/// The chance of an interval that lies below the truth. Signals need not share it, since a deploy must clear them all.
const RISK_OF_A_MISS: f64 = 0.025;
/// The interval is narrowest when the data spans about ten times this.
const TUNED_FOR: f64 = 10_000.0;

/// What was counted up to a moment: an amount, such as errors, and its base, such as requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CountedPart {
    pub at: Millis,
    pub amount: f64,
    pub base: f64,
}

impl CountedPart {
    fn rate(self) -> f64 {
        if self.base > 0.0 { self.amount / self.base } else { 0.0 }
    }
}

fn total(parts: impl IntoIterator<Item = CountedPart>) -> CountedPart {
    let add = |a: CountedPart, b: CountedPart| CountedPart {
        at: a.at.max(b.at),
        amount: a.amount + b.amount,
        base: a.base + b.base,
    };
    parts.into_iter().reduce(add).unwrap_or_default()
}

/// Each process's counts, the oldest first.
pub struct Sides<'a> {
    pub old: Vec<&'a [CountedPart]>,
    pub new: Vec<&'a [CountedPart]>,
    pub are_side_by_side: bool,
    /// The amounts are numbers of events, and not sums of measurements.
    pub counts_events: bool,
    /// How long the new side has been watched.
    pub time: Millis,
    /// The chance, over the whole watch, of an interval that lies above the truth.
    pub risk: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct RatioEstimate {
    pub old: f64,
    pub new: f64,
    /// Bounds on the new divided by the old.
    pub low: f64,
    pub high: f64,
    /// The upper bound if pods were alike and nothing wandered.
    pub high_by_counts: f64,
    /// What the new side counted in the time that was compared, and the old side's base.
    pub counted: CountedPart,
    pub old_base: f64,
}

/// How the fleet's level and the old side's base go from one stretch to the next.
#[derive(Clone, Copy, Default)]
struct Stretch {
    /// The old pods' rate then, as a multiple of their usual one.
    level: f64,
    old_base: f64,
    new_base: f64,
}

impl Stretch {
    /// A stretch in which the old pods did little of the work says little.
    fn weight(self) -> f64 {
        if self.old_base > 0.0 { self.old_base / (self.old_base + self.new_base) } else { 0.0 }
    }
}

impl Sides<'_> {
    /// `None` unless both sides have counted something.
    pub fn estimate(&self) -> Option<RatioEstimate> {
        let stretch_of = self.cut_into_stretches();
        let stretches = self.stretches(&stretch_of);
        let stretch = |part: &CountedPart| stretches.get(&stretch_of(part)).copied().unwrap_or_default();
        // From here on a base is scaled by its stretch's level, so that a bad minute for everyone blames no one.
        let levelled = |part: &CountedPart| CountedPart { base: part.base * stretch(part).level, ..*part };
        let old = Vec::from_iter(self.old.iter().map(|parts| Vec::from_iter(parts.iter().map(levelled))));
        let noise = self.noise(&old);
        let old_totals = Vec::from_iter(old.iter().map(|parts| total(parts.iter().copied())));
        let weighed =
            |parts: &&[CountedPart]| weighted_total(parts.iter().map(|it| (levelled(it), stretch(it).weight())));
        let new_totals = Vec::from_iter(self.new.iter().map(weighed));
        let between_pods = Spread::of(&[&old_totals, &new_totals], noise);
        let [old_side, new_side] = [&old_totals, &new_totals].map(|it| Pooled::of(it, between_pods.variance, noise));
        let (old_side, new_side) = (old_side?, new_side?);

        let compared = self.new.iter().flat_map(|parts| *parts).filter(|part| stretch(part).weight() > 0.0);
        let (counted, levelled_base) = (total(compared.clone().copied()), total(compared.map(levelled)).base);
        let old_base = old_side.base.min(concurrent_base(stretches.values()));
        let events = [(new_side.rate, new_side.base), (old_side.rate, old_base)];
        let counting = CountedRatio::of(events.map(|(rate, base)| (rate * base / noise, base)));
        let margins = |way: f64, risk: f64| {
            let by_counts = (counting.bound(way, self.sequential_bound(risk)) - counting.centre).abs();
            let pods = between_pods.margin(old_side.unevenness + new_side.unevenness, fixed_bound(risk));
            let wander = if self.are_side_by_side { 0.0 } else { wander(&old, noise, fixed_bound(risk)) };
            [by_counts.hypot(pods.hypot(wander)), by_counts].map(|margin| (counting.centre + way * margin).exp())
        };
        let ([low, _], [high, high_by_counts]) = (margins(-1.0, self.risk), margins(1.0, RISK_OF_A_MISS));
        let level = levelled_base / counted.base;
        Some(RatioEstimate {
            old: old_side.rate * level,
            new: new_side.rate * level,
            low,
            high,
            high_by_counts,
            counted,
            old_base: stretches.values().filter(|it| it.new_base > 0.0).map(|it| it.old_base).sum(),
        })
    }

    /// Prometheus scrapes each pod at a moment of its own, and a stretch must have a scrape of them all.
    fn cut_into_stretches(&self) -> impl Fn(&CountedPart) -> i64 + use<> {
        let gaps = self.old.iter().flat_map(|parts| parts.windows(2)).map(|pair| pair[1].at - pair[0].at);
        let mut gaps = Vec::from_iter(gaps.chain([0]));
        let middle = gaps.len() / 2;
        let seconds = (*gaps.select_nth_unstable(middle).1 + 500) / 1000;
        let length = self.are_side_by_side.then_some(STRETCH.max(seconds * 1000));
        move |part| length.map_or(0, |length| part.at.div_euclid(length))
    }

    /// Fits each stretch's level and each old pod's own factor in turns, so that the level does not seem to move when a
    /// pod with many errors leaves.
    fn stretches(&self, stretch_of: impl Fn(&CountedPart) -> i64) -> BTreeMap<i64, Stretch> {
        let by_stretch = |parts: &&[CountedPart]| {
            let chunks = parts.chunk_by(|a, b| stretch_of(a) == stretch_of(b));
            Vec::from_iter(chunks.map(|chunk| total(chunk.iter().copied())))
        };
        let old = Vec::from_iter(self.old.iter().map(by_stretch));
        let usual = total(old.iter().flatten().copied()).rate();
        let mut stretches = BTreeMap::<i64, Stretch>::new();
        for part in old.iter().flatten() {
            let stretch = stretches.entry(stretch_of(part)).or_insert(Stretch { level: 1.0, ..Stretch::default() });
            stretch.old_base += part.base;
        }
        for part in self.new.iter().flat_map(|parts| *parts) {
            stretches.entry(stretch_of(part)).and_modify(|stretch| stretch.new_base += part.base);
        }
        // A pod or a stretch with a handful of events is taken to be like the others.
        let prior = if self.counts_events { 5.0 } else { usual };
        for _ in 0..if usual > 0.0 && self.are_side_by_side { 4 } else { 0 } {
            let mut sums = BTreeMap::<i64, CountedPart>::new();
            for parts in &old {
                let expected = |part: &CountedPart| usual * part.base * stretches[&stretch_of(part)].level;
                let amount = total(parts.iter().copied()).amount;
                let factor = (amount + prior) / (parts.iter().map(expected).sum::<f64>() + prior);
                for part in parts {
                    let sum = sums.entry(stretch_of(part)).or_default();
                    *sum = total([*sum, CountedPart { base: usual * part.base * factor, ..*part }]);
                }
            }
            for (stretch, sum) in stretches.values_mut().zip(sums.values()) {
                stretch.level = (sum.amount + prior) / (sum.base + prior);
            }
        }
        stretches
    }

    /// The variance of an amount, divided by its mean. It is 1 for events that come one by one, and more for bursts.
    /// It is taken from the old side alone, since a burst on the new one may be the very harm.
    fn noise(&self, old: &[Vec<CountedPart>]) -> f64 {
        let (mut squares, mut expected) = (0.0, 0.0);
        for parts in old.iter().filter(|parts| parts.len() > 1) {
            let (all, size) = (total(parts.iter().copied()), parts.len() as f64);
            squares += parts.iter().map(|part| (part.amount - all.rate() * part.base).powi(2)).sum::<f64>();
            expected += all.amount * (size - 1.0) / size;
        }
        let measured = (expected > 0.0).then(|| squares / expected);
        let mean = total(old.iter().flatten().copied()).rate().max(f64::EPSILON);
        // One measurement is taken to vary by at least a tenth of itself.
        if self.counts_events { measured.unwrap_or(1.0).max(1.0) } else { measured.unwrap_or(mean).max(mean / 100.0) }
    }

    /// In standard errors: Robbins's normal mixture, which a harmless deploy crosses at any time with at most the risk.
    fn sequential_bound(&self, risk: f64) -> f64 {
        let time = (self.time as f64 / TUNED_FOR).max(1.0);
        ((1.0 + 1.0 / time) * ((1.0 + time) / (2.0 * risk).powi(2)).ln()).sqrt()
    }
}

/// The margin for a level that wanders. It does not shrink with a longer watch, since wandering does not average out.
fn wander(old: &[Vec<CountedPart>], noise: f64, bound: f64) -> f64 {
    let parts = || old.iter().flatten();
    let (first, last) = parts().map(|part| part.at).minmax().into_option().unwrap_or_default();
    let mut blocks = [CountedPart::default(); BLOCKS as usize];
    for part in parts() {
        let block = &mut blocks[((part.at - first) * BLOCKS / (last - first + 1)) as usize];
        *block = total([*block, *part]);
    }
    let filled = blocks.iter().filter(|block| block.base > 0.0).count();
    match filled {
        ..3 => ASSUMED_WANDER * bound,
        _ => Spread::of(&[&blocks], noise).margin(1.0 + 1.0 / filled as f64, bound),
    }
    .max(LEAST_WANDER * bound)
}

/// In standard errors. It leaves room for the several different sets of pods that one deploy goes through.
fn fixed_bound(risk: f64) -> f64 {
    (-2.0 * risk.ln()).sqrt()
}

/// A weighted sum, scaled so that it is as certain as a plain count of its size.
fn weighted_total(parts: impl Iterator<Item = (CountedPart, f64)>) -> CountedPart {
    let (mut amount, mut base, mut squares) = (0.0, 0.0, 0.0);
    for (part, weight) in parts {
        (amount, base) = (amount + weight * part.amount, base + weight * part.base);
        squares += weight * weight * part.base;
    }
    let scale = if squares > 0.0 { base / squares } else { 0.0 };
    CountedPart { at: 0, amount: amount * scale, base: base * scale }
}

/// The size of one old count that would be as certain as those that the new side's stretches are compared with.
fn concurrent_base<'a>(stretches: impl Iterator<Item = &'a Stretch>) -> f64 {
    let (mut sum, mut squares) = (0.0, 0.0);
    for stretch in stretches.filter(|stretch| stretch.old_base > 0.0) {
        let used = stretch.weight() * stretch.new_base * stretch.level;
        (sum, squares) = (sum + used, squares + used * used / (stretch.old_base * stretch.level));
    }
    sum * sum / squares
}

/// One side's typical rate. Pods with enough events count equally, so that no busy one decides alone.
struct Pooled {
    rate: f64,
    /// That of one count which would be as certain.
    base: f64,
    /// The part of the variance between pods that remains in their average.
    unevenness: f64,
}

impl Pooled {
    fn of(units: &[CountedPart], variance: f64, noise: f64) -> Option<Self> {
        let plain = total(units.iter().copied()).rate();
        let weight = |unit: &CountedPart| 1.0 / (1.0 + variance * plain * unit.base / noise);
        let all = weighted_total(units.iter().map(|unit| (*unit, weight(unit))));
        let shares = || units.iter().map(|unit| weight(unit) * unit.base);
        let unevenness = shares().map(|share| share * share).sum::<f64>() / shares().sum::<f64>().powi(2);
        (all.base > 0.0).then(|| Self { rate: all.rate(), base: all.base, unevenness })
    }
}

/// How far units differ from their group beyond what their counts explain, relative to its rate.
struct Spread {
    variance: f64,
    degrees_of_freedom: f64,
}

impl Spread {
    /// Paule and Mandel's estimate: the variance at which the units scatter as much as they should.
    fn of(groups: &[&[CountedPart]], noise: f64) -> Self {
        let is_used = |unit: &&CountedPart| unit.base > 0.0;
        let groups = Vec::from_iter(groups.iter().filter(|units| total(units.iter().copied()).rate() > 0.0));
        let degrees_of_freedom = groups.iter().map(|units| units.iter().filter(is_used).count() as f64 - 1.0).sum();
        let scatter = |variance: f64| {
            let of_group = |units: &[CountedPart]| {
                let rate = Pooled::of(units, variance, noise)?.rate;
                let square =
                    |it: &CountedPart| (it.rate() / rate - 1.0).powi(2) / (variance + noise / (rate * it.base));
                Some(units.iter().filter(is_used).map(square).sum::<f64>())
            };
            groups.iter().filter_map(|units| of_group(units)).sum::<f64>()
        };
        let variance = match degrees_of_freedom > 0.0 && scatter(0.0) > degrees_of_freedom {
            true => bisect(-15.0, 8.0, |log| scatter(log.exp()) > degrees_of_freedom).exp(),
            false => 0.0,
        };
        Self { variance, degrees_of_freedom }
    }

    /// On the logarithm of a ratio, of which `part` of this variance is the error.
    fn margin(&self, part: f64, bound: f64) -> f64 {
        // Wallace's approximation of Student's t, since the variance is itself an estimate.
        let freedom = self.degrees_of_freedom.max(1.0);
        let student = (freedom * (bound * bound / (freedom - 0.5)).exp_m1()).sqrt();
        student * (self.variance.ln_1p() * part).sqrt()
    }
}

/// The logarithm of the ratio of two rates, as far as their numbers of events tell it.
struct CountedRatio {
    /// The new side's events and base, and then the old side's.
    sides: [(f64, f64); 2],
    centre: f64,
}

impl CountedRatio {
    fn of(sides: [(f64, f64); 2]) -> Self {
        let [new, old] = sides.map(|(events, base)| if events > 0.0 { events / base } else { 0.5 / base });
        Self { sides, centre: (new / old).ln() }
    }

    /// The likelihood ratio's lower bound for a `way` of -1, or its upper for 1. It holds for a handful of events too.
    fn bound(&self, way: f64, standard_errors: f64) -> f64 {
        let [(new, new_base), (old, old_base)] = self.sides;
        let fits = |log: f64| {
            let odds = log.exp() * new_base / old_base;
            let term =
                |seen: f64, odds: f64| if seen > 0.0 { seen * (seen * (1.0 + odds) / (new + old)).ln() } else { 0.0 };
            2.0 * (term(new, 1.0 / odds) + term(old, odds)) <= standard_errors.powi(2)
        };
        let events = if way < 0.0 { new } else { old };
        if events > 0.0 { bisect(self.centre, self.centre + way * 40.0, fits) } else { way * f64::INFINITY }
    }
}

/// The point between two at which `holds`, which does at the first, stops holding.
fn bisect(mut inside: f64, mut outside: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..20 {
        let middle = f64::midpoint(inside, outside);
        *if holds(middle) { &mut inside } else { &mut outside } = middle;
    }
    outside
}
