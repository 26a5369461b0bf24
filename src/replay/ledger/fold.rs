//! The fold of all entries: runs, dismissals, and who was first.

use std::borrow::Borrow;

use super::dlq::ByDlq;
use super::packed_events::PackedEvents;
use super::run::Listing;
use super::slot_index::SlotIndex;
use super::{Dlq, Entry, Event, Listed, Plan, RecordState, Run, SkipFold, Standing, Twins, VERSION, Who};
use crate::pipeline::ParkKey;
use crate::replay::quick_map::QuickMap;
use crate::runtime::prelude::*;

/// An entry that this release cannot fold. What follows it cannot be trusted either.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnreadableEntry {
    #[error(
        "the entry at offset {offset} has format version {version}, and this parkwatch reads up to {VERSION}; upgrade parkwatch"
    )]
    Newer { offset: i64, version: u64 },
    #[error(
        "the record at offset {offset} is no ledger entry; look at it with `parkwatch tail`, and if parkwatch did not \
         write it, set `skip = [{offset}]` under [ledger] in the profile"
    )]
    Foreign { offset: i64 },
}

#[derive(Clone, Debug, Serialize)]
pub struct Dismissal {
    pub id: String,
    /// Whether this undid earlier dismissals.
    pub undo: bool,
    pub at: Millis,
    pub offset: i64,
    pub by: Who,
    #[serde(flatten)]
    pub dlq: Dlq,
    pub note: String,
    /// The parks that it changed. Any that a run held were left alone.
    pub parks: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The offset after the last entry that was folded.
    next: i64,
    pub(super) runs: Vec<Run>,
    run_of: QuickMap<String, usize>,
    /// The runs that hold a slot, and the offset of the last entry that began a run or a batch.
    holding: BTreeSet<usize>,
    last_begun: Option<i64>,
    /// Plans that lost a race, and why.
    refused: QuickMap<String, String>,
    /// The parts of plans and dismissals whose last entry has not come.
    parts: QuickMap<String, BTreeMap<u32, PackedEvents>>,
    /// The slots that list each identity.
    pub(super) replays: SlotIndex<Identity>,
    /// The same among runs of copies. They are listed apart, since a copy says nothing of its park's standing.
    pub(super) copies: SlotIndex<Identity>,
    /// The runs and the slots in which an edit changed an identity, oldest first, under both the old one and the new.
    pub(super) renamed: QuickMap<Identity, Vec<(u32, u32)>>,
    dismissals: Vec<Dismissal>,
    /// The slots that list each park.
    pub(super) listed: ByDlq<SlotIndex<Position>>,
    /// Each dismissed park's dismissal.
    dismissed: ByDlq<QuickMap<Position, usize>>,
    pub skips: SkipFold,
}

impl Entry {
    pub fn decode(offset: i64, bytes: &[u8]) -> Result<Self, UnreadableEntry> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        match serde_json::from_slice::<Self>(bytes) {
            Ok(entry) if (1..=VERSION).contains(&entry.v) => Ok(entry),
            _ => match serde_json::from_slice(bytes) {
                Ok(Versioned { v }) if v > u64::from(VERSION) => Err(UnreadableEntry::Newer { offset, version: v }),
                _ => Err(UnreadableEntry::Foreign { offset }),
            },
        }
    }
}

impl Ledger {
    pub fn next_offset(&self) -> i64 {
        self.next
    }

    /// Oldest first.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn run(&self, id: &str) -> Option<&Run> {
        self.runs.get(*self.run_of.get(id)?)
    }

    /// Why the plan of this id became no run.
    pub fn refusal(&self, id: &str) -> Option<&str> {
        self.refused.get(id).map(String::as_str)
    }

    pub fn dismissals(&self) -> &[Dismissal] {
        &self.dismissals
    }

    pub fn dismissal_of(&self, dlq: &Dlq, park: Position) -> Option<&Dismissal> {
        self.dismissals.get(*self.dismissed.all(dlq).find_map(|parks| parks.get(&park))?)
    }

    /// A run that nobody holds, and so nobody can record late parks or records for. Only this process knows of a change.
    pub(in crate::replay) fn unheld_run(&mut self, id: &str) -> Option<&mut Run> {
        self.runs.get_mut(*self.run_of.get(id)?).filter(|run| run.holder.is_none())
    }

    pub fn apply(&mut self, offset: i64, entry: Entry) {
        self.next = offset + 1;
        if let Some(&run) = self.run_of.get(&entry.id) {
            self.runs[run].apply(offset, entry);
            return self.note_rival(run);
        }
        // A writer that got no acknowledgement writes again, so any of these may come twice.
        if self.refused.contains_key(&entry.id) || self.dismissals.iter().any(|earlier| earlier.id == entry.id) {
            return;
        }
        match entry.event {
            Event::Listed { part, events } => {
                drop(self.parts.entry(entry.id).or_default().insert(part, PackedEvents::of(&events)))
            }
            Event::Planned { ref plan, ref note, parts, seen } => {
                let (events, plan) =
                    (self.take_parts(&entry.id, parts), Plan { version: entry.v, ..Plan::clone(plan) });
                let check = |parts: Vec<PackedEvents>| {
                    self.check_events(&plan, parts.iter().flat_map(PackedEvents::unpack), seen).map(|()| parts)
                };
                match events.and_then(check) {
                    Ok(parts) => self.add_run(Run::new(offset, &entry, plan, note.clone(), seen, parts)),
                    Err(why) => drop(self.refused.insert(entry.id, why)),
                }
            }
            Event::Dismissed { ref dlq, ref note, parts } | Event::Restored { ref dlq, ref note, parts } => {
                let undo = matches!(entry.event, Event::Restored { .. });
                let (id, by) = (entry.id.clone(), entry.by.unwrap_or_default());
                let dismissal =
                    Dismissal { id, offset, undo, at: entry.at, by, dlq: dlq.clone(), note: note.clone(), parks: 0 };
                match self.take_parts(&entry.id, parts) {
                    Ok(parts) => self.dismiss(dismissal, &parts),
                    Err(why) => drop(self.refused.insert(entry.id, why)),
                }
            }
            Event::Skip(_) => self.skips.apply(offset, entry),
            _ => {}
        }
    }

    /// Keeps track of whether a run could be in a plan's way.
    fn note_rival(&mut self, number: usize) {
        let run = &self.runs[number];
        self.last_begun = self.last_begun.max(Some(run.batches.last().map_or(run.offset, |(offset, ..)| *offset)));
        match run.slots.states().any(|state| run.holds(state)) {
            true => self.holding.insert(number),
            false => self.holding.remove(&number),
        };
    }

    fn take_parts(&mut self, id: &str, count: u32) -> Result<Vec<PackedEvents>, String> {
        let parts = self.parts.remove(id).unwrap_or_default();
        if !parts.keys().copied().eq(0..count) {
            return Err("a part of its list did not reach the ledger".into());
        }
        Ok(parts.into_values().collect())
    }

    /// Why a plan cannot become a run, if it cannot. The confirmation covered the whole plan, so none of it goes.
    pub fn check(&self, plan: &Plan, events: &[Listed], seen: i64) -> Result<(), String> {
        self.check_events(plan, events.iter(), seen)
    }

    fn check_events(&self, plan: &Plan, events: impl Iterator<Item: Borrow<Listed>>, seen: i64) -> Result<(), String> {
        if let Some(backfill) = &plan.backfill {
            let overlaps = |run: &&Run| {
                let theirs = run.plan.backfill.as_ref().filter(|_| run.plan.shares_targets(plan));
                theirs.is_some_and(|theirs| theirs.scope.overlaps(&backfill.scope))
            };
            let is_rival = |run: &&Run| {
                let sent_since = run.batches.last().is_some_and(|(offset, ..)| *offset >= seen);
                run.holds(RecordState::Planned) || !run.unsettled.is_empty() || sent_since
            };
            if let Some(run) = self.runs.iter().filter(overlaps).find(is_rival) {
                return Err(format!("it overlaps the backfill {}", run.describe_hold()));
            }
        }
        // Most plans have no rival, and most of their events are new to the ledger. Both are quick to tell.
        let may_have_rival = !self.holding.is_empty() || self.last_begun >= Some(seen);
        let (listed, dismissed) =
            (self.listed.all(&plan.dlq).collect_vec(), self.dismissed.all(&plan.dlq).collect_vec());
        let is_listed = |event: &Listed, identity| {
            event.edit.is_some_and(|edit| edit.becomes.is_some())
                || self.replays.has(identity)
                || self.copies.has(identity)
                || self.renamed.contains_key(&identity)
                || event.parks.iter().any(|park| listed.iter().any(|parks| parks.has(*park)))
        };
        let is_dismissed = |park: &Position| dismissed.iter().any(|parks| parks.contains_key(park));
        for event in events {
            let event = event.borrow();
            let Some(identity) = event.identity.filter(|_| !event.parks.is_empty()) else {
                return Err("it lists an event without an identity or a park".into());
            };
            if (may_have_rival && is_listed(event, identity)) || event.parks.iter().any(is_dismissed) {
                self.check_event(plan, event, identity, seen)?;
            }
        }
        Ok(())
    }

    pub(super) fn check_event(&self, plan: &Plan, event: &Listed, identity: Identity, seen: i64) -> Result<(), String> {
        let listings = event.parks.iter().flat_map(|park| self.listings_of(&plan.dlq, *park, identity));
        let becomes = event.edit.and_then(|edit| edit.becomes).into_iter();
        let edited = [identity].into_iter().chain(becomes.clone()).flat_map(|it| self.renamed_listings(&plan.dlq, it));
        let listings = listings.chain(becomes.flat_map(|it| self.listings(&plan.dlq, it))).chain(edited);
        let has_taken = |(run, _, slot): &Listing| {
            let sent_since = run.batches.get(slot.batch as usize).is_some_and(|(offset, ..)| *offset >= seen);
            run.holds(slot.state) || (sent_since && slot.state != RecordState::Planned)
        };
        let mut rivals = listings.filter(|_| !plan.is_copy()).chain(self.copies_on_targets(plan, identity));
        if let Some((run, ..)) = rivals.find(has_taken) {
            return Err(format!("its parks belong to the run {}", run.describe_hold()));
        }
        // Version 1 let such a plan run. An earlier run is one that the planner has weighed.
        for (run, _, slot) in self.listings_on_any_topic(identity).filter(|_| plan.version > 1) {
            let is_rival = run.offset >= seen && run.plan.may_send_the_same_records(plan);
            if is_rival
                && run.may_deliver(slot.state)
                && run.plan.reach(plan).any(|theirs| plan.reach(&run.plan).contains(theirs))
            {
                return Err(format!(
                    "some of its records, as parks of {}, belong to the run {}",
                    run.plan.dlq.topic, run.id
                ));
            }
        }
        if let Some(dismissal) = event.parks.iter().find_map(|park| self.dismissal_of(&plan.dlq, *park)) {
            return Err(format!("{} dismissed some of its parks", dismissal.by));
        }
        Ok(())
    }

    fn add_run(&mut self, run: Run) {
        let (number, listed) = (self.runs.len() as u32, self.listed.of(&run.plan.dlq));
        if run.plan.is_copy() {
            self.copies.add(number, &run.slots);
        } else {
            listed.add(number, &run.slots);
            self.replays.add(number, &run.slots);
        }
        for (place, becomes) in run.slots.renamed() {
            let both = run.slots.get(place).into_iter().flat_map(|slot| [slot.identity, becomes]);
            both.for_each(|identity| self.renamed.entry(identity).or_default().push((number, place)));
        }
        self.run_of.insert(run.id.clone(), self.runs.len());
        self.runs.push(run);
        self.note_rival(number as usize);
    }

    fn dismiss(&mut self, mut dismissal: Dismissal, parts: &[PackedEvents]) {
        let (dlq, number) = (&dismissal.dlq, self.dismissals.len());
        for Listed { identity, parks, .. } in parts.iter().flat_map(PackedEvents::unpack) {
            for position in parks {
                let park =
                    ParkKey { position, identity: identity.unwrap_or_else(|| Identity::of(&[])), recipients: None };
                dismissal.parks += u64::from(match self.standing(dlq, Twins::Separate, park) {
                    _ if dismissal.undo => {
                        self.dismissed.all_mut(dlq).filter_map(|it| it.remove(&position)).count() > 0
                    }
                    Standing::Waiting | Standing::Unknown(_) => {
                        self.dismissed.of(dlq).insert(position, number).is_none()
                    }
                    _ => false,
                });
            }
        }
        self.dismissals.push(dismissal);
    }
}
