//! Catches loops in tag events. An event fires only on a real change, so a workflow that makes the same change to the
//! same account again and again is going round.
//!
//! A change is a fingerprint until it is seen twice. Only then does its account get a full record.
//!
//! On a cycle that can make up a new tag for every lap, all of a workflow's new tags also count as one change.

mod explain;
mod group;
mod made_up;
mod track;

use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use self::track::{Edit, FirstSightings, MadeUpTags, TaggedAccount, TimedChange, Track};
use super::bulk::TagWrites;
use super::templates::{TemplateCycles, TemplateLaps, TemplateRole};
use super::{BulkTagging, Definitions, LiveLoop};
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::{Actor, Change, TagEvent, Tagging};

pub use track::LoopThresholds;

/// How far ahead of our clock a producer's may run and still be believed.
const CLOCK_SKEW: Millis = 60_000;
/// How long a loop stays listed as ended.
const ENDED_FOR: Millis = 60 * 60_000;
const ACCOUNT_BYTES: usize = 12 << 20;
const TRACKS_AN_ACCOUNT: usize = 128;

/// What the tag events show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TagActivity {
    pub live: Vec<LiveLoop>,
    pub ended: Vec<LiveLoop>,
    pub bulk: Vec<BulkTagging>,
    pub tag_events: u64,
    pub unreadable_events: u64,
    pub window: Millis,
}

/// An `Edit` that owns nothing.
type EditKey<'a> = (&'a Actor, Change, Option<&'a str>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Novelty {
    FirstTime,
    Repeated,
    /// The very same event was counted before.
    Redelivered,
}

#[derive(Default)]
pub struct Detector {
    rules: LoopThresholds,
    template_cycles: Arc<TemplateCycles>,
    first: FirstSightings,
    accounts: HashMap<u64, TaggedAccount>,
    /// Shared by the many accounts that one loop catches.
    edits: HashSet<Arc<Edit>>,
    bytes: usize,
    /// When each team last had accounts dropped for want of room.
    capped: HashMap<u32, Millis>,
    writes: TagWrites,
    tag_events: u64,
    unreadable_events: u64,
}

impl Detector {
    pub fn new(rules: LoopThresholds) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Made-up tags are counted only from here on, and only for the cycles in these definitions.
    pub fn learn(&mut self, definitions: &Definitions) {
        self.template_cycles = definitions.template_cycles.clone();
    }

    /// `produced` is the record's own timestamp, and `weight` the number of records that it stands for in a sample.
    pub fn add(&mut self, tagging: Tagging, produced: Option<Millis>, weight: f64, now: Millis) {
        let Tagging::Event(event) = tagging else {
            self.unreadable_events += 1;
            return;
        };
        self.tag_events += 1;
        let believable = |time: &Millis| (1..=now + CLOCK_SKEW).contains(time);
        let time = event.time.filter(believable).or(produced.filter(believable)).unwrap_or(now);
        let identity = event.uuid.as_ref().map_or_else(|| hash(event.time.unwrap_or(time)), hash);
        let sighting = TimedChange::new(time, identity);
        let novelty = self.count(&event, (&event.actor, event.change, Some(&event.tag)), sighting, None);
        if novelty == Novelty::Redelivered {
            return;
        }
        self.writes.add(event.team, &event.actor, time, weight, now);
        let shared = match self.template_cycles.role(&event, novelty == Novelty::FirstTime) {
            Some(TemplateRole::Lap(laps)) => {
                let novelty = self.count(&event, (&event.actor, event.change, None), sighting, Some(laps));
                (novelty == Novelty::FirstTime).then_some(Edit::FIRST_MADE_UP_TAGS)
            }
            Some(TemplateRole::OutsideTrigger) => Some(Edit::OUTSIDE_TRIGGERS),
            None => None,
        };
        if let Some(edit) = shared {
            self.count(&event, (&edit.actor, edit.change, None), sighting, None);
        }
        if self.bytes > ACCOUNT_BYTES {
            self.make_room(now);
        }
    }

    fn count(&mut self, event: &TagEvent, edit: EditKey, sighting: TimedChange, laps: Option<TemplateLaps>) -> Novelty {
        let (key, rules) = (hash((event.team, &event.account)), self.rules);
        let add_to = |track: &mut Track| {
            let is_new = track.add(sighting, &rules);
            track.made_up.iter_mut().filter(|_| is_new).for_each(|made_up| made_up.add(sighting, &event.tag));
            if is_new { Novelty::Repeated } else { Novelty::Redelivered }
        };
        let same_edit = |track: &&mut Track| (&track.edit.actor, track.edit.change, track.edit.tag.as_deref()) == edit;
        if let Some(track) = self.accounts.get_mut(&key).and_then(|account| account.tracks.iter_mut().find(same_edit)) {
            let before = track.bytes();
            let novelty = add_to(track);
            self.bytes = (self.bytes + track.bytes()).saturating_sub(before);
            return novelty;
        }
        match self.first.earlier_or_insert(hash((key, edit)), sighting) {
            None => Novelty::FirstTime,
            Some(first) if first.is_same_event(sighting) => Novelty::Redelivered,
            Some(first) => {
                let mut track = Track::new(self.shared(edit), first);
                track.made_up = laps.map(|laps| Box::new(MadeUpTags { laps, latest: Vec::new() }));
                let novelty = add_to(&mut track);
                self.keep(key, event, track);
                novelty
            }
        }
    }

    fn shared(&mut self, (actor, change, tag): EditKey) -> Arc<Edit> {
        let edit = Edit { actor: actor.clone(), change, tag: tag.map(str::to_owned) };
        let edit = self.edits.get(&edit).cloned().unwrap_or_else(|| Arc::new(edit));
        self.edits.insert(edit.clone());
        edit
    }

    fn keep(&mut self, key: u64, event: &TagEvent, track: Track) {
        self.bytes += track.bytes();
        let account = self.accounts.entry(key).or_insert_with(|| {
            let (id, name) = (event.account.clone(), event.account_name.clone());
            let account = TaggedAccount { team: event.team, id, name, tracks: Vec::new() };
            self.bytes += account.bytes();
            account
        });
        if account.tracks.len() >= TRACKS_AN_ACCOUNT {
            account.tracks.sort_by_key(|track| Reverse(track.last()));
            account.tracks.pop();
        }
        account.tracks.reserve_exact(1);
        account.tracks.push(track);
    }

    /// Drops accounts from the workflows that hold most of them, so that one wide loop cannot crowd out a small one.
    fn make_room(&mut self, now: Millis) {
        let rules = self.rules;
        let mut ranked = Vec::with_capacity(self.accounts.len());
        for (&key, account) in &mut self.accounts {
            account.tracks.iter_mut().for_each(|track| track.trim(rules.laps.max(16), &rules));
            let runs = account.tracks.iter().flat_map(|track| track.runs(&rules));
            let best = runs.map(|run| (now - run.last <= rules.window, run.is_loop, run.laps)).max();
            let holder = hash((account.team, account.tracks.iter().map(|track| &track.edit.actor).min()));
            ranked.push((holder, Reverse(best.unwrap_or_default()), key));
        }
        ranked.sort_unstable();
        let by_holder = ranked.chunk_by(|a, b| a.0 == b.0).flat_map(|held| held.iter().enumerate());
        let mut ranked: Vec<_> = by_holder.map(|(rank, &(_, best, key))| (!best.0.0, rank, best, key)).collect();
        ranked.sort_unstable();
        let mut bytes = 0;
        for (_, _, Reverse((is_recent, ..)), key) in ranked {
            bytes += self.accounts.get(&key).map_or(0, TaggedAccount::bytes);
            if bytes > ACCOUNT_BYTES * 3 / 4
                && let Some(account) = self.accounts.remove(&key)
                && is_recent
            {
                self.capped.insert(account.team, now);
            }
        }
        self.recount();
    }

    fn recount(&mut self) {
        self.edits.retain(|edit| Arc::strong_count(edit) > 1);
        self.bytes = self.accounts.values().map(TaggedAccount::bytes).sum();
    }

    /// Forgets what can no longer be part of a loop. A read of history never calls this, since its partitions can be
    /// hours apart.
    pub fn expire(&mut self, now: Millis) {
        let rules = self.rules;
        let horizon = now - rules.window - CLOCK_SKEW;
        self.first.expire(horizon);
        self.accounts.retain(|_, account| {
            let looped = account.tracks.iter().any(|track| track.runs(&rules).any(|run| run.is_loop));
            let is_recent = |track: &Track| track.last() >= horizon - if looped { ENDED_FOR } else { 0 };
            // Made-up tags would look like laps if the changes that triggered them were forgotten first.
            let has_made_up = account.tracks.iter().any(|track| track.made_up.is_some() && is_recent(track));
            account.tracks.retain(|track| is_recent(track) || (has_made_up && track.edit.tag.is_none()));
            !account.tracks.is_empty()
        });
        self.capped.retain(|_, at| *at >= horizon);
        self.writes.expire(now);
        self.recount();
    }

    pub fn report(&self, definitions: &Definitions, now: Millis) -> TagActivity {
        let rings = self.accounts.values().flat_map(|account| {
            group::loops_on_account(account, self.capped.contains_key(&account.team), &self.rules, definitions)
        });
        let (running, stopped) = rings.partition(|ring| now - ring.last() <= self.rules.window);
        let loops = |rings| {
            let explained = group::across_accounts(rings, definitions).into_iter().filter_map(|rings| {
                let capped = self.capped.contains_key(&rings.first()?.account.team);
                explain::describe(rings, capped, self.rules.window, definitions, now)
            });
            explained.sorted_by(|a, b| (a.team, &a.workflows).cmp(&(b.team, &b.workflows))).collect_vec()
        };
        let (live, mut ended) = (loops(running), loops(stopped));
        let going: HashSet<_> = live.iter().flat_map(|one| one.workflows.iter().map(|id| (one.team, id))).collect();
        ended.retain(|one| !one.workflows.iter().any(|id| going.contains(&(one.team, id))));
        TagActivity {
            live,
            ended,
            bulk: self.writes.surges(self.rules.bulk_per_minute, definitions, now),
            tag_events: self.tag_events,
            unreadable_events: self.unreadable_events,
            window: self.rules.window,
        }
    }

    /// The fingerprints that there is room for, and the bytes of the full records.
    #[cfg(test)]
    pub fn size(&self) -> (usize, usize) {
        (self.first.shards.iter().map(HashMap::capacity).sum(), self.accounts.values().map(TaggedAccount::bytes).sum())
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
