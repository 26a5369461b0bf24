//! What becomes of each record of the busy topic: it is shown to a vendor's observer, and counted for each rollout.

use super::form_filter::{FilterCaveats, FormFilter};
use crate::record::text::age;
use crate::rollout::sampling::Coverage;
use crate::rollout::share::{Split, Window, recent};
use crate::rollout::team_id::TeamIds;
use crate::rollout::wire::{Wire, WireReport};
use crate::runtime::prelude::*;

/// More than a few missed answers from the broker.
const SILENCE: Millis = 10_000;

/// Knows the records' format. It parses each record once, both for the rollout and for findings of its own.
pub trait Observer: Send + 'static {
    type Findings: Send + Sync;

    /// Says where the record names its team. `weight` is the number of records that it stands for in a sample.
    fn observe<'a>(&mut self, record: &'a Record, weight: f64, now: Millis) -> TeamIds<'a>;

    /// Whether something was seen since the last `findings` that should be published early.
    fn has_news(&self) -> bool;

    /// Forgets what is too old to matter. A read of the past never calls this.
    fn expire(&mut self, now: Millis);

    fn findings(&mut self, now: Millis) -> Self::Findings;
}

/// An observer's findings, with the reading that they rest on.
#[derive(Debug)]
pub struct Observed<F> {
    pub topic: BusyTopicReport,
    pub findings: F,
}

/// All who look at one topic.
pub struct Observers<O> {
    pub vendor: Option<O>,
    pub filters: Vec<FormFilter>,
}

/// What each of them found.
pub struct TopicReports<F> {
    pub vendor: Option<Arc<Observed<F>>>,
    /// By the rollout's name.
    pub own: BTreeMap<String, Arc<BusyTopicReport>>,
}

/// One rollout on one topic.
#[derive(Clone, Debug, Default)]
pub struct BusyTopicReport {
    pub wire: WireReport,
    pub caveats: FilterCaveats,
    pub coverage: Coverage,
    /// Records that retention took before they were read. They also count against the coverage.
    pub expired: u64,
    /// Where the watch starts.
    pub since: Millis,
    /// When the broker last said where the topic ends.
    pub as_of: Millis,
    /// False for a read of the past.
    pub is_live: bool,
    /// A read of the past began at the start of a partition whose earlier records have been deleted.
    pub is_cut_short: bool,
}

impl BusyTopicReport {
    /// How long the broker has been silent, if that is long enough to matter.
    pub fn stale_for(&self, now: Millis) -> Option<Millis> {
        Some(now - self.as_of).filter(|&silence| self.is_live && silence > SILENCE)
    }

    /// Why the watch does not span the time from `start` to `now`. `error` is why the topic cannot be read now.
    pub fn gap(&self, error: Option<&str>, start: Millis, now: Millis) -> Option<String> {
        let silent = self.stale_for(now).map(|silence| format!("no answer for {}", age(silence)));
        let late = (self.since > start).then(|| format!("the topic was first read {} ago", age(now - self.since)));
        error.map(str::to_owned).or(silent).or(late)
    }

    /// The records of the last `span`: an estimate, if the topic was sampled.
    pub fn recent(&self, span: Millis) -> Split {
        recent(&self.wire.windows, span)
    }
}

/// One rollout's counts.
#[derive(Default)]
struct FormCounts {
    wire: Wire,
    coverage: Coverage,
    /// What has been counted in the present stretch.
    stretch: Split,
}

/// Adds a stretch to `coverage`. Some of the records `read` may have been in neither form, and so as large a part of
/// the `skipped` ones.
fn cover(coverage: &mut Coverage, now: Millis, stretch: Split, read: u64, skipped: u64) {
    let counted = stretch.total() as u64;
    let skipped = if counted > 0 { skipped.saturating_mul(counted).div_ceil(read) } else { skipped };
    coverage.add(now, counted, stretch.new as u64, skipped);
}

/// Counts in stretches. Within one, the records that were read stand for those that were skipped.
pub struct TopicTally<O> {
    /// Its owner keeps the three times current.
    pub now: Millis,
    pub as_of: Millis,
    pub since: Millis,
    pub is_cut_short: bool,
    vendor: Option<(O, FormCounts)>,
    own: Vec<(FormFilter, FormCounts)>,
    /// The records of the present stretch that were read.
    read: u64,
    /// How many records each one read stood for in the last stretch.
    weight: f64,
    expired: u64,
}

impl<O: Observer> TopicTally<O> {
    pub fn new(Observers { vendor, filters }: Observers<O>, now: Millis) -> Self {
        let vendor = vendor.map(|observer| (observer, FormCounts::default()));
        let own = filters.into_iter().map(|filter| (filter, FormCounts::default())).collect();
        Self { now, as_of: now, since: now, is_cut_short: false, vendor, own, read: 0, weight: 1.0, expired: 0 }
    }

    /// `at` is when the record counts toward the rollouts.
    pub fn add(&mut self, record: &Record, at: Millis) {
        self.read += 1;
        if let Some((observer, counts)) = &mut self.vendor {
            counts.stretch += observer.observe(record, self.weight, self.now).count_in(&mut counts.wire, record, at);
        }
        for (filter, counts) in &mut self.own {
            counts.stretch += filter.count_in(&mut counts.wire, record, at);
        }
    }

    fn counts(&mut self) -> impl Iterator<Item = &mut FormCounts> {
        let own = self.own.iter_mut().map(|(_, counts)| counts);
        self.vendor.iter_mut().map(|(_, counts)| counts).chain(own)
    }

    /// The observer's clock stops here, so that none of its findings ends merely because the broker has gone silent.
    fn heard_until(&self) -> Millis {
        self.now.min(self.as_of + SILENCE)
    }

    pub fn expire_findings(&mut self) {
        let heard_until = self.heard_until();
        self.vendor.iter_mut().for_each(|(observer, _)| observer.expire(heard_until));
    }

    pub fn has_news(&self) -> bool {
        self.vendor.as_ref().is_some_and(|(observer, _)| observer.has_news())
    }

    pub fn read_in_stretch(&self) -> u64 {
        self.read
    }

    pub fn end_stretch(&mut self, skipped: u64) {
        let (now, read) = (self.now, std::mem::take(&mut self.read));
        if read > 0 {
            self.weight = (read + skipped) as f64 / read as f64;
        }
        let weight = self.weight;
        for counts in self.counts() {
            cover(&mut counts.coverage, now, counts.stretch, read, skipped);
            if read > 0 {
                counts.wire.extrapolate(now, std::mem::take(&mut counts.stretch), weight - 1.0);
            }
        }
    }

    /// Counts records that were gone before they could be read. Nothing stands for them.
    pub fn add_expired(&mut self, records: u64) {
        let now = self.now;
        self.expired += records;
        self.counts().for_each(|counts| counts.coverage.add(now, 0, 0, records));
    }

    /// While sampling, `offered` is the number of records in the present stretch, read or not.
    pub fn report(&mut self, offered: Option<u64>, is_live: bool) -> TopicReports<O::Findings> {
        let Self { now, expired, since, as_of, read, is_cut_short, .. } = *self;
        let heard_until = self.heard_until();
        let report = |counts: &FormCounts, caveats: FilterCaveats| {
            let mut coverage = counts.coverage.clone();
            cover(&mut coverage, now, counts.stretch, read, offered.unwrap_or(0).saturating_sub(read));
            let mut wire = counts.wire.report(now);
            if !caveats.problems.is_empty() {
                let WireReport { records, windows, .. } = wire;
                wire = WireReport { records, windows: windows.map(Window::emptied), ..WireReport::default() };
            }
            BusyTopicReport { wire, caveats, coverage, expired, since, as_of, is_live, is_cut_short }
        };
        let vendor = self.vendor.as_mut().map(|(observer, counts)| {
            let topic = report(counts, FilterCaveats::default());
            Arc::new(Observed { topic, findings: observer.findings(heard_until) })
        });
        let own = self.own.iter_mut().map(|(it, counts)| (it.rollout.clone(), Arc::new(report(counts, it.caveats()))));
        TopicReports { vendor, own: own.collect() }
    }
}
