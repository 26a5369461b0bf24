//! Bulk tagging: a team whose tag writes surge. It is no loop, but each write holds up a PostHog request thread.

use jiff::Timestamp;

use super::Definitions;
use super::finding::timestamp;
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Actor;

const SLOT: Millis = 10_000;
const SLOTS_A_MINUTE: Millis = 60_000 / SLOT;
/// How long a surge stays listed.
const REMEMBERED: Millis = 10 * 60_000;
const MOST_WRITERS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BulkTagging {
    pub team: u32,
    /// Who wrote most during the surge, and that workflow's name if it is known.
    pub actor: Actor,
    pub actor_name: Option<String>,
    /// The team's writes in its busiest minute. An estimate while the topic is sampled.
    pub per_minute: u64,
    /// The last time that a minute's writes were over the limit.
    pub until: Timestamp,
    pub ongoing: bool,
}

impl BulkTagging {
    /// Names the surge from one report to the next.
    pub fn key(&self) -> String {
        format!("bulk/{}", self.team)
    }

    pub fn describe(&self, now: Millis) -> String {
        let ago = format!(", until {} ago", text::age(now - self.until.as_millisecond()));
        let when = if self.ongoing { "" } else { &ago };
        format!("{} tag writes a minute, most by {}{when}", text::count(self.per_minute), self.who())
    }

    pub fn who(&self) -> String {
        match &self.actor {
            Actor::Workflow(id) => format!("workflow {}", self.actor_name.as_ref().unwrap_or(id)),
            Actor::User => "a user".into(),
            Actor::System => "the system".into(),
            Actor::Unknown => "an unknown actor".into(),
        }
    }
}

/// The writes that were read, and how many they stand for.
#[derive(Clone, Copy, Default)]
struct WriteCount {
    seen: f64,
    estimate: f64,
}

impl WriteCount {
    fn plus(self, other: &Self) -> Self {
        Self { seen: self.seen + other.seen, estimate: self.estimate + other.estimate }
    }

    /// The estimate less two standard errors. In a thin sample a few writes would otherwise look like a surge.
    fn at_least(self) -> f64 {
        self.estimate * (1.0 - 2.0 * ((1.0 - self.seen / self.estimate) / self.seen).sqrt())
    }
}

type Slots = BTreeMap<Millis, WriteCount>;

fn in_minute(slots: &Slots, end: Millis) -> WriteCount {
    slots.range(end - SLOTS_A_MINUTE + 1..=end).map(|(_, count)| count).fold(WriteCount::default(), WriteCount::plus)
}

#[derive(Default)]
pub struct TagWrites(HashMap<(u32, Actor), Slots>);

impl TagWrites {
    /// `weight` is how many writes this one stands for: more than 1 in a sample.
    pub fn add(&mut self, team: u32, actor: &Actor, time: Millis, weight: f64, now: Millis) {
        if time < now - REMEMBERED {
            return;
        }
        if self.0.len() >= MOST_WRITERS {
            self.forget_the_quiet_half();
        }
        let count = self.0.entry((team, actor.clone())).or_default().entry(time / SLOT).or_default();
        *count = count.plus(&WriteCount { seen: 1.0, estimate: weight });
    }

    fn forget_the_quiet_half(&mut self) {
        let mut writers: Vec<_> = self.0.drain().collect();
        writers
            .sort_by_cached_key(|(_, slots)| slots.values().fold(WriteCount::default(), WriteCount::plus).seen as u64);
        self.0.extend(writers.drain(MOST_WRITERS / 2..));
    }

    pub fn expire(&mut self, now: Millis) {
        self.0.retain(|_, slots| {
            slots.retain(|&slot, _| slot >= (now - REMEMBERED) / SLOT);
            !slots.is_empty()
        });
    }

    pub fn surges(&self, limit: u64, definitions: &Definitions, now: Millis) -> Vec<BulkTagging> {
        let teams = self.0.iter().map(|((team, actor), slots)| (*team, (actor, slots))).into_group_map();
        let surge = |(team, writers): (u32, Vec<(&Actor, &Slots)>)| {
            let mut all = Slots::new();
            for (slot, writes) in writers.iter().flat_map(|writer| writer.1) {
                let count = all.entry(*slot).or_default();
                *count = count.plus(writes);
            }
            let minutes = all.keys().map(|&end| (in_minute(&all, end), end));
            let over = minutes.filter(|(writes, _)| writes.at_least() >= limit as f64);
            let over: Vec<_> = over.map(|(writes, end)| (writes.estimate.round() as u64, end)).collect();
            let (&(per_minute, peak), &(_, last)) = (over.iter().max()?, over.last()?);
            let &(actor, _) =
                writers.iter().max_by_key(|(actor, slots)| (in_minute(slots, peak).seen as u64, *actor))?;
            let actor_name = match actor {
                Actor::Workflow(id) => definitions.workflow(team, id).name,
                _ => None,
            };
            let until = now.min((last + 1) * SLOT);
            let (actor, ongoing) = (actor.clone(), now - until < 60_000);
            Some(BulkTagging { team, actor, actor_name, per_minute, until: timestamp(until), ongoing })
        };
        teams.into_iter().sorted_by_key(|(team, _)| *team).filter_map(surge).collect()
    }
}
