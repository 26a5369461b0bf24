//! From parks to events: one candidate for each event and group, however many parks it has.

use std::cell::LazyCell;

use super::{Omissions, Reason};
use crate::parks::ParkEntry;
use crate::pipeline::{Pipeline, Recipient};
use crate::replay::ledger::{Listed, ListedEdit, Run, Standing, Twins};
use crate::replay::sender::Fingerprint;
use crate::runtime::prelude::*;

/// A park of the index, with what the ledger and the operator say of it.
pub struct IndexedPark<'a> {
    pub entry: &'a ParkEntry,
    pub standing: Standing,
    pub selected: bool,
    pub target: Option<Arc<str>>,
    pub recipients: Option<&'a str>,
    /// False if the list was too long for the index, so that only the record can tell it.
    pub has_recipients: bool,
    /// The group that failed on it, where that is not the pipeline's own.
    pub other_group: Option<&'a str>,
}

/// The open parks of one event in one group.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub identity: Identity,
    /// All of them, selected or not. The first is the one that is sent.
    pub parks: Vec<Position>,
    /// How many of them were selected. It is 0 only where another group's park of the event was.
    pub selected: u32,
    /// The unselected parks that name a recipient which no selected park names.
    pub for_others: Vec<Position>,
    /// When the earliest of them failed.
    pub failed_at: Millis,
    /// Roughly the earliest time at which its event can have reached the consumer.
    pub came_at: Millis,
    pub partial: bool,
    pub retried: bool,
    /// Whether the park that is sent lacks a part of its record.
    pub incomplete: bool,
    /// The record that goes in place of such a park, once it has been found.
    pub original: Option<Fingerprint>,
    /// What the plan's edit makes of its record, and whether that differs from the record.
    pub edit: Option<(ListedEdit, bool)>,
    pub target: Option<Arc<str>>,
    pub recipients: Vec<Recipient>,
    /// Whether each of its parks names exactly those recipients.
    pub agrees_on_recipients: bool,
    pub other_group: Option<Arc<str>>,
    /// Everything that speaks against it.
    pub objections: Vec<(Reason, Arc<str>)>,
}

impl Candidate {
    pub fn object(&mut self, reason: Reason, why: impl Into<Arc<str>>) {
        self.objections.push((reason, why.into()));
    }

    /// The topic that it came from: the one that its parks name, or else the pipeline's.
    pub fn origin<'a>(&'a self, pipeline: &'a Pipeline) -> Option<&'a str> {
        self.target.as_deref().or(pipeline.topic.as_deref())
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.objections.iter().any(|(objection, _)| *objection == reason)
    }

    /// The identity that the plan's edit gives its event, if that is another.
    pub fn becomes(&self) -> Option<Identity> {
        self.edit.and_then(|(edit, _)| edit.becomes)
    }

    /// Whether it was selected, and failed in the pipeline's own group.
    pub fn is_asked_for(&self) -> bool {
        self.selected > 0 && self.other_group.is_none()
    }

    /// Whether it is sent, as far as it has been checked, if the operator has overruled `include`.
    pub fn goes(&self, include: &[Reason]) -> bool {
        self.is_asked_for() && self.barred(include).is_none()
    }

    /// Whether nothing speaks against it but what an operator may overrule.
    pub fn is_sendable(&self) -> bool {
        self.objections.iter().all(|(reason, _)| reason.can_be_overruled())
    }

    /// The objection that keeps it out, if the operator has overruled `include`. One that cannot be overruled comes first.
    pub fn barred(&self, include: &[Reason]) -> Option<&(Reason, Arc<str>)> {
        let remaining =
            self.objections.iter().filter(|(reason, _)| !(reason.can_be_overruled() && include.contains(reason)));
        remaining.min_by_key(|(reason, _)| reason.can_be_overruled())
    }

    /// Drops the recipients that earlier runs gave the event to. True if that changes whom it goes to.
    pub fn leave_out_served(&mut self, served: &[Recipient]) -> bool {
        let named = self.recipients.len();
        self.recipients.retain(|recipient| !served.contains(recipient));
        if !served.is_empty() && named == 0 {
            self.object(
                Reason::PartlyProcessed,
                "they are for every function, and an earlier run gave the event to some of them",
            );
        } else if !served.is_empty() && self.recipients.is_empty() {
            self.object(Reason::AlreadyReplayed, "earlier runs gave the event to each function that they name");
        }
        self.recipients.len() < named
    }

    /// A dismissal takes the event's other parks too, unless another function would lose the event by that.
    pub fn into_dismissed(mut self) -> Listed {
        self.parks.retain(|park| !self.for_others.contains(park));
        Listed { recipients: Vec::new(), ..self.into_listed() }
    }

    pub fn into_listed(self) -> Listed {
        let edit = self.edit.map(|(edit, _)| edit);
        Listed { identity: Some(self.identity), parks: self.parks, recipients: self.recipients, rider: None, edit }
    }
}

fn is_open(park: &&IndexedPark) -> bool {
    matches!(park.standing, Standing::Waiting | Standing::Unknown(_))
}

/// The candidates of the events that have a selected open park, in the order of their identities. Selected parks that are
/// not open go to `left_out`.
pub fn group_by_event<'a>(
    mut parks: Vec<IndexedPark<'a>>,
    runs: &[Run],
    twins: Twins,
    left_out: &mut Omissions,
) -> Vec<Candidate> {
    // A park that names no recipient is for all of them, so it goes before those that name some.
    let in_event = |&IndexedPark { entry, selected, other_group, recipients, .. }: &IndexedPark<'a>| {
        let is_for_some = twins == Twins::ByRecipient && recipients.is_some();
        (other_group, is_for_some, !selected, entry.partial, entry.position)
    };
    parks.sort_by_cached_key(|park| park.entry.identity);
    for event in parks.chunk_by_mut(|a, b| a.entry.identity == b.entry.identity) {
        event.sort_unstable_by_key(in_event);
    }
    for park in parks.iter().filter(|park| park.selected) {
        let (reason, why) = match park.standing {
            Standing::Held(run) => (Reason::Held, format!("they belong to the run {}", runs[run].describe_hold())),
            Standing::Replayed(run) => (Reason::AlreadyReplayed, format!("the run {} replayed them", runs[run].id)),
            Standing::Dismissed => (Reason::Dismissed, "an operator dismissed them".into()),
            Standing::Waiting | Standing::Unknown(_) => continue,
        };
        left_out.add(reason, &why, 1, Some(park.entry.position));
    }
    let events = parks.chunk_by(|a, b| a.entry.identity == b.entry.identity);
    let chosen = events.filter(|event| event.iter().filter(is_open).any(|park| park.selected));
    let groups = chosen.flat_map(|event| event.chunk_by(|a, b| a.other_group == b.other_group));
    let mut candidates = Vec::with_capacity(parks.iter().filter(|park| park.selected && is_open(park)).count());
    candidates.extend(groups.filter_map(|parks| candidate(parks, twins)));
    candidates
}

fn for_others(open: &[&IndexedPark]) -> Vec<Position> {
    let selected =
        LazyCell::new(|| Recipient::all_of(open.iter().filter(|park| park.selected).map(|park| park.recipients)));
    let is_for_others = |park: &&&IndexedPark| {
        let own = Recipient::all_of([park.recipients]);
        !selected.is_empty() && (own.is_empty() || own.iter().any(|it| !selected.contains(it)))
    };
    open.iter().filter(|park| !park.selected).filter(is_for_others).map(|park| park.entry.position).collect()
}

fn candidate(parks: &[IndexedPark], twins: Twins) -> Option<Candidate> {
    let mut open: Vec<&IndexedPark> = parks.iter().filter(is_open).collect();
    let first = *open.first()?;
    // A partial pass makes no enriched record, so it cannot stand in for a park that needs one.
    open.retain(|park| park.entry.partial || !first.entry.partial);
    let mut candidate = Candidate {
        for_others: if twins == Twins::ByRecipient { for_others(&open) } else { Vec::new() },
        identity: first.entry.identity,
        parks: open.iter().map(|park| park.entry.position).collect(),
        selected: open.iter().filter(|park| park.selected).count() as u32,
        failed_at: open.iter().map(|park| park.entry.failed_at).min()?,
        came_at: open.iter().map(|park| park.entry.came_at()).min()?,
        partial: first.entry.partial,
        retried: first.entry.retried,
        incomplete: first.entry.incomplete,
        original: None,
        edit: None,
        target: first.target.clone(),
        recipients: Recipient::all_of(open.iter().map(|park| park.recipients)),
        agrees_on_recipients: open.iter().all(|park| park.has_recipients && park.recipients == first.recipients),
        other_group: first.other_group.map(Arc::from),
        objections: Vec::new(),
    };
    if !first.entry.readable {
        candidate.object(Reason::Unreadable, "they cannot be decoded");
    }
    let overlaps = |park: &IndexedPark| {
        let (own, theirs) = (&candidate.recipients, Recipient::all_of([park.recipients]));
        twins != Twins::ByRecipient || own.is_empty() || theirs.is_empty() || theirs.iter().any(|it| own.contains(it))
    };
    if parks.iter().filter(|park| park.standing == Standing::Dismissed).any(overlaps) {
        candidate.object(Reason::Dismissed, "another park of the same event was dismissed");
    }
    // If the topic had another format at that replay, the identities differed, and the ledger has not linked the parks.
    if twins == Twins::Broadcast && parks.iter().any(|park| matches!(park.standing, Standing::Replayed(_))) {
        candidate.object(Reason::Unknown, "a run replayed another park of the same record");
    }
    for hazard in open.iter().filter_map(|park| park.entry.hazard) {
        for reason in Reason::of(hazard.kind) {
            if !candidate.has(*reason) {
                candidate.object(*reason, hazard.why);
            }
        }
    }
    if open.iter().any(|park| matches!(park.standing, Standing::Unknown(_))) && !candidate.has(Reason::Unknown) {
        let why = "an earlier run may have delivered them, and could not learn what became of them";
        candidate.object(Reason::Unknown, why);
    }
    Some(candidate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::{candidate, reasons};

    #[test]
    fn an_operator_can_overrule_only_some_reasons() {
        let mut park = candidate(1);
        park.object(Reason::Unverified, "");
        assert!(park.barred(&[]).is_some() && park.barred(&[Reason::Unverified]).is_none());
        park.object(Reason::CrossTenant, "");
        assert_eq!(park.barred(&[Reason::Unverified, Reason::CrossTenant]).unwrap().0, Reason::CrossTenant);
    }

    #[test]
    fn no_recipient_gets_an_event_twice() {
        let after = |named, served| {
            let mut park = Candidate { recipients: Recipient::all_of([named]), ..candidate(1) };
            park.leave_out_served(&Recipient::all_of([Some(served)]));
            (reasons(&park), park.recipients)
        };
        assert_eq!(after(Some("a,b"), "a"), (vec![], vec![Recipient::named("b")]));
        assert_eq!(after(Some("a"), "a").0, [Reason::AlreadyReplayed]);
        assert_eq!(after(None, "a").0, [Reason::PartlyProcessed]);
    }
}
