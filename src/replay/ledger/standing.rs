//! Whether a park still waits for its replay.

use super::RecordState::{self, Confirmed, Consumed, NothingDue, Reparked, Unknown, Valueless};
use super::run::Listing;
use super::{Dlq, DoneWhen, Ledger, Plan, Run, Standing, Twins};
use crate::pipeline::{ParkKey, Recipient};
use crate::record::{Identity, Position};

fn was_processed(state: RecordState) -> bool {
    matches!(state, Confirmed | Consumed | NothingDue | Valueless)
}

impl Ledger {
    /// Goes by every run that listed the park or, as far as `twins` allows, another park of its event.
    pub fn standing(&self, dlq: &Dlq, twins: Twins, park: ParkKey) -> Standing {
        let (mut held, mut replayed, mut unknown, mut unserved) = (None, None, None, None);
        for (run, number, slot) in self.listings_of(dlq, park.position, park.identity) {
            let is_listed = slot.park == park.position || run.slots.parks_of(slot.place).any(|it| it == park.position);
            let was_for_another_group = || {
                let (served, own) = (run.slots.recipients_of(slot.place), Recipient::all_of([park.recipients]));
                !served.is_empty() && !own.is_empty() && !own.iter().any(|group| served.contains(group))
            };
            match slot.state {
                state if run.holds(state) && is_listed => return Standing::Held(number),
                state if run.holds(state) => held = held.or(Some(number)),
                state if is_listed && (was_processed(state) || state == Reparked) => return Standing::Replayed(number),
                _ if !is_listed && run.plan.is_private() && was_for_another_group() => {}
                Unknown if is_listed || twins != Twins::Separate => unknown = unknown.or(Some(number)),
                _ if is_listed || twins == Twins::Separate => {}
                state if was_processed(state) || state == Reparked => {
                    let unserved: &mut Vec<_> = unserved.get_or_insert_with(|| Recipient::all_of([park.recipients]));
                    let (served, before) = (run.slots.recipients_of(slot.place), unserved.len());
                    let is_served = |recipient: &Recipient| served.contains(recipient);
                    if twins == Twins::Broadcast && !served.is_empty() && !unserved.iter().any(is_served) {
                        unknown = unknown.or(Some(number));
                    } else if state != Reparked {
                        unserved.retain(|recipient| !is_served(recipient));
                        replayed =
                            replayed.or((served.is_empty() || (before > 0 && unserved.is_empty())).then_some(number));
                    }
                }
                _ => {}
            }
        }
        match (replayed, held) {
            (Some(run), _) => Standing::Replayed(run),
            (_, Some(run)) => Standing::Held(run),
            _ if self.dismissal_of(dlq, park.position).is_some() => Standing::Dismissed,
            _ => unknown.map_or(Standing::Waiting, Standing::Unknown),
        }
    }

    /// The recipients that earlier runs have served with an event.
    pub fn served(&self, dlq: &Dlq, identity: Identity) -> Vec<Recipient> {
        let served = self.listings(dlq, identity).filter(|(.., slot)| was_processed(slot.state));
        served.flat_map(|(run, _, slot)| run.slots.recipients_of(slot.place)).copied().collect()
    }

    /// The highest commits that any run saw this worker make on the dead-letter topic that has this id now.
    pub fn worker_passed(&self, dlq: &Dlq, group: &str, id: Option<&str>) -> Vec<i64> {
        let mut highest = Vec::new();
        for run in self.runs.iter().filter(|run| run.plan.dlq.is(dlq) && run.plan.group == group) {
            let DoneWhen::Worker { passed, topic_id } = &run.plan.proof else { continue };
            if topic_id.as_deref().zip(id).is_none_or(|(then, now)| then == now) {
                [passed, &run.worker_passed].into_iter().for_each(|passed| raise(&mut highest, passed));
            }
        }
        highest
    }

    /// The runs that listed an event, those of copies too, and what became of it in each.
    pub fn history<'a>(&'a self, dlq: &'a Dlq, identity: Identity) -> Vec<(&'a Run, RecordState)> {
        let copies = self.copies_of(identity).filter(|(run, ..)| run.plan.dlq.is(dlq));
        let all = self.listings(dlq, identity).chain(copies).chain(self.renamed_listings(dlq, identity));
        all.map(|(run, _, slot)| (run, slot.state)).collect()
    }

    /// Where else an event is listed for one of a plan's targets, as far as its parks' standing does not show that: in
    /// runs of copies, in another group's runs to a private target, and for a plan of copies in any run.
    pub fn copies_on_targets<'a>(&'a self, plan: &'a Plan, identity: Identity) -> impl Iterator<Item = Listing<'a>> {
        let replays = self.listings_on_any_topic(identity).filter(|_| plan.is_copy() || plan.redirect.is_some());
        let replays =
            replays.filter(|(run, ..)| plan.is_copy() || (run.plan.is_private() && run.plan.group != plan.group));
        self.copies_of(identity).chain(replays).filter(|(run, ..)| {
            run.plan.may_share_cluster(plan) && run.plan.targets.iter().any(|topic| plan.targets.contains(topic))
        })
    }

    /// The identity under which a park was last listed. Another description of its topic gives it another identity.
    pub fn listed_as(&self, dlq: &Dlq, park: Position) -> Option<Identity> {
        self.slot_at(self.listed.all(dlq).find_map(|parks| parks.find(park).next())?).map(|(.., slot)| slot.identity)
    }

    /// The listings of a park's event, under the identity that it has now and under the one that it was listed with.
    pub(super) fn listings_of<'a>(
        &'a self,
        dlq: &'a Dlq,
        park: Position,
        identity: Identity,
    ) -> impl Iterator<Item = Listing<'a>> {
        let former = self.listed_as(dlq, park).filter(|former| *former != identity);
        former.into_iter().chain([identity]).flat_map(move |identity| self.listings(dlq, identity))
    }

    /// The runs that listed an event for a replay, latest first.
    pub fn listings<'a, 'b>(
        &'a self,
        dlq: &'b Dlq,
        identity: Identity,
    ) -> impl Iterator<Item = Listing<'a>> + use<'a, 'b> {
        self.listings_on_any_topic(identity).filter(move |(run, ..)| run.plan.dlq.is(dlq))
    }

    pub(super) fn listings_on_any_topic(&self, identity: Identity) -> impl Iterator<Item = Listing<'_>> {
        self.replays.find(identity).filter_map(|at| self.slot_at(at))
    }

    fn copies_of(&self, identity: Identity) -> impl Iterator<Item = Listing<'_>> {
        self.copies.find(identity).filter_map(|at| self.slot_at(at))
    }

    pub(super) fn slot_at(&self, (run, place): (u32, u32)) -> Option<Listing<'_>> {
        let found = self.runs.get(run as usize)?;
        Some((found, run as usize, found.slots.get(place)?))
    }
}

/// Raises each partition's offset to that of `other`.
pub fn raise(offsets: &mut Vec<i64>, other: &[i64]) {
    offsets.resize(offsets.len().max(other.len()), 0);
    offsets.iter_mut().zip(other).for_each(|(offset, other)| *offset = (*offset).max(*other));
}
