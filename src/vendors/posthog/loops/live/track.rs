//! The times at which one actor made one change to one account.

use crate::runtime::prelude::*;
use crate::vendors::posthog::event::{Actor, Change};
use crate::vendors::posthog::loops::templates::TemplateLaps;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopThresholds {
    /// This many laps, two at least, within `window` make a loop.
    pub laps: usize,
    pub window: Millis,
    pub bulk_per_minute: u64,
}

/// An account on which some change has been seen twice.
pub struct TaggedAccount {
    pub team: u32,
    pub id: String,
    pub name: Option<String>,
    pub tracks: Vec<Track>,
}

impl TaggedAccount {
    pub fn bytes(&self) -> usize {
        let names = self.id.len() + self.name.as_ref().map_or(0, String::len);
        3 * size_of::<Self>() + names + self.tracks.iter().map(Track::bytes).sum::<usize>()
    }
}

/// An event's time and a fingerprint of its uuid, in one word that sorts by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimedChange(u64);

impl TimedChange {
    const PRINT_BITS: u32 = 22;
    const PRINT: u64 = (1 << Self::PRINT_BITS) - 1;

    pub fn new(time: Millis, uuid_hash: u64) -> Self {
        Self((time.max(0) as u64) << Self::PRINT_BITS | uuid_hash & Self::PRINT)
    }

    pub fn time(self) -> Millis {
        (self.0 >> Self::PRINT_BITS) as Millis
    }

    pub fn is_same_event(self, other: Self) -> bool {
        (self.0 ^ other.0) & Self::PRINT == 0
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edit {
    pub actor: Actor,
    pub change: Change,
    /// `None` for all the tags that a workflow makes up, and for the two counts that all actors share.
    pub tag: Option<String>,
}

impl Edit {
    /// The changes that trigger a cycle with templates and are no made-up tags, whoever made them.
    pub const OUTSIDE_TRIGGERS: Self = Self { actor: Actor::Unknown, change: Change::Added, tag: None };
    /// The first tag that each workflow made up. One that makes up no second has no track of its own.
    pub const FIRST_MADE_UP_TAGS: Self = Self { actor: Actor::Unknown, change: Change::Removed, tag: None };
}

/// What a track of made-up tags has beside its times.
pub struct MadeUpTags {
    pub laps: TemplateLaps,
    /// The latest few, in event time.
    pub latest: Vec<(TimedChange, String)>,
}

impl MadeUpTags {
    const KEPT: usize = 16;

    pub fn add(&mut self, sighting: TimedChange, tag: &str) {
        self.latest.insert(self.latest.partition_point(|(other, _)| *other < sighting), (sighting, tag.into()));
        if self.latest.len() > Self::KEPT {
            self.latest.remove(0);
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.latest.iter().map(|entry| 2 * size_of_val(entry) + entry.1.len()).sum::<usize>()
    }
}

pub struct Track {
    pub edit: Arc<Edit>,
    /// In event time.
    sightings: Vec<TimedChange>,
    /// What was trimmed from the run that the first sighting is in.
    trimmed: Option<Trimmed>,
    pub made_up: Option<Box<MadeUpTags>>,
}

#[derive(Clone, Copy)]
struct Trimmed {
    sightings: u64,
    since: Millis,
    is_loop: bool,
}

/// A series of laps in which no gap is longer than the window.
#[derive(Clone, Copy)]
pub struct LapRun<'a> {
    pub edit: &'a Edit,
    pub made_up: Option<&'a MadeUpTags>,
    pub sightings: &'a [TimedChange],
    /// The number of sightings, with those that were trimmed.
    seen: u64,
    pub laps: u64,
    pub since: Millis,
    pub last: Millis,
    /// At some time, enough laps fell within one window.
    pub is_loop: bool,
}

impl LapRun<'_> {
    pub fn changes_between(&self, from: Millis, to: Millis) -> usize {
        let before = |time| self.sightings.partition_point(|sighting| sighting.time() < time);
        before(to + 1).saturating_sub(before(from))
    }

    pub fn laps_between(&self, from: Millis, to: Millis) -> usize {
        self.changes_between(from, to).div_ceil(sightings_a_lap(self.made_up))
    }

    /// One sighting of each lap.
    pub fn lap_times(self) -> impl Iterator<Item = Millis> {
        self.sightings.iter().step_by(sightings_a_lap(self.made_up)).map(|sighting| sighting.time())
    }

    /// The mean time from one lap to the next.
    pub fn period(&self) -> f64 {
        (self.last - self.since) as f64 / self.laps.saturating_sub(1).max(1) as f64
    }
}

fn sightings_a_lap(made_up: Option<&MadeUpTags>) -> usize {
    made_up.map_or(1, |made_up| made_up.laps.tags_a_lap)
}

impl Track {
    pub const MOST_SIGHTINGS: usize = 1024;

    pub fn new(edit: Arc<Edit>, first: TimedChange) -> Self {
        Self { edit, sightings: vec![first], trimmed: None, made_up: None }
    }

    /// False for an event that was counted before, or that is too old to tell.
    pub fn add(&mut self, sighting: TimedChange, rules: &LoopThresholds) -> bool {
        let at = self.sightings.partition_point(|&other| other < sighting);
        if (at == 0 && self.trimmed.is_some()) || self.sightings.iter().any(|other| other.is_same_event(sighting)) {
            return false;
        }
        self.sightings.insert(at, sighting);
        if self.sightings.len() >= Self::MOST_SIGHTINGS {
            self.trim(Self::MOST_SIGHTINGS / 2, rules);
        }
        true
    }

    /// Keeps the latest sightings, and only a count of those before them.
    pub fn trim(&mut self, keep: usize, rules: &LoopThresholds) {
        let Some(cut) = self.sightings.len().checked_sub(keep).filter(|&cut| cut > 0) else { return };
        let first_kept = self.sightings[cut];
        let run = self.runs(rules).find(|run| run.last >= first_kept.time());
        self.trimmed = run.map(|run| Trimmed {
            sightings: run.seen - run.sightings.iter().filter(|&&sighting| sighting >= first_kept).count() as u64,
            since: run.since,
            is_loop: run.is_loop,
        });
        self.sightings = self.sightings.split_off(cut);
    }

    pub fn runs<'a>(&'a self, rules: &LoopThresholds) -> impl Iterator<Item = LapRun<'a>> + use<'a> {
        let (window, made_up) = (rules.window, self.made_up.as_deref());
        let needed = ((rules.laps - 1) * sightings_a_lap(made_up) + 1).min(Self::MOST_SIGHTINGS / 2);
        let can_loop = self.edit.tag.is_some() || made_up.is_some();
        let mut trimmed = self.trimmed;
        self.sightings.chunk_by(move |a, b| b.time() - a.time() <= window).map(move |sightings| {
            let span = |some: &[TimedChange]| (some[0].time(), some[some.len() - 1].time());
            let (first, last) = span(sightings);
            let earlier = trimmed.take().unwrap_or(Trimmed { sightings: 0, since: first, is_loop: false });
            let is_quick = || sightings.windows(needed).map(span).any(|(from, to)| to - from <= window);
            let is_loop = can_loop && (earlier.is_loop || is_quick());
            let seen = earlier.sightings + sightings.len() as u64;
            let laps = seen.div_ceil(sightings_a_lap(made_up) as u64);
            LapRun { edit: &self.edit, made_up, sightings, seen, laps, since: earlier.since, last, is_loop }
        })
    }

    pub fn last(&self) -> Millis {
        self.sightings.last().map_or(0, |sighting| sighting.time())
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let tags = self.edit.tag.as_ref().map_or(0, String::len) + self.made_up.as_ref().map_or(0, |it| it.bytes());
        2 * size_of::<Self>() + tags + size_of::<TimedChange>() * self.sightings.capacity()
    }
}

/// Shards keep each rebuild short, and its spare copy small.
const SHARDS: usize = 16;
/// Just under what a table of 2¹⁷ buckets holds before it doubles. All shards together take 36 MB at most.
const SHARD_SIZE: usize = 114_000;

/// Changes that were seen just once, which is nearly all of them, at 16 bytes each.
#[derive(Default)]
pub struct FirstSightings {
    pub shards: [HashMap<u64, TimedChange>; SHARDS],
}

impl FirstSightings {
    /// Gives the earlier sighting of `key`, or else remembers this one.
    pub fn earlier_or_insert(&mut self, key: u64, sighting: TimedChange) -> Option<TimedChange> {
        let shard = &mut self.shards[key as usize % SHARDS];
        if let Some(&earlier) = shard.get(&key) {
            return Some(earlier);
        }
        if shard.len() >= SHARD_SIZE {
            // At random and not by age: a flood that outruns the oldest-first order would hide every loop for good.
            let mut random = fastrand::Rng::with_seed(key);
            rebuild(shard, |_| random.u8(..4) > 0);
        }
        shard.insert(key, sighting);
        None
    }

    pub fn expire(&mut self, before: Millis) {
        for shard in &mut self.shards {
            if shard.values().any(|sighting| sighting.time() < before) {
                rebuild(shard, |sighting| sighting.time() >= before);
            }
        }
    }
}

/// `retain` would leave tombstones, which make a nearly full table double.
fn rebuild(shard: &mut HashMap<u64, TimedChange>, mut keep: impl FnMut(TimedChange) -> bool) {
    *shard = std::mem::take(shard).into_iter().filter(|&(_, sighting)| keep(sighting)).collect();
}
