//! From parks to events: one candidate for each, however many parks it has.

use std::sync::Arc;

use super::{Omissions, Reason};
use crate::formats::{HazardKind, Identity, Millis, Position};
use crate::ledger::{Listed, Run, Standing};
use crate::watch::parks::Entry;

/// A park of the index, with what the ledger and the operator say of it.
pub struct Indexed<'a> {
    pub entry: &'a Entry,
    pub standing: Standing,
    pub selected: bool,
}

/// An event that some selected park of is still open.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub identity: Identity,
    /// Its open parks, selected or not. The first is the one that is sent.
    pub parks: Vec<Position>,
    /// How many of them were selected.
    pub selected: u32,
    /// When the earliest of them failed.
    pub failed_at: Millis,
    pub partial: bool,
    pub target: Option<Arc<str>>,
    /// Everything that speaks against it.
    pub objections: Vec<(Reason, Arc<str>)>,
}

impl Candidate {
    pub fn object(&mut self, reason: Reason, why: impl Into<Arc<str>>) {
        self.objections.push((reason, why.into()));
    }

    pub fn has(&self, reason: Reason) -> bool {
        self.objections.iter().any(|(objection, _)| *objection == reason)
    }

    /// The objection that keeps it out. One that cannot be overruled comes first.
    pub fn barred(&self, include: &[Reason]) -> Option<&(Reason, Arc<str>)> {
        let standing = self.objections.iter().filter(|(reason, _)| !(reason.is_doubt() && include.contains(reason)));
        standing.min_by_key(|(reason, _)| reason.is_doubt())
    }

    pub fn into_listed(self) -> Listed {
        Listed { identity: Some(self.identity), parks: self.parks }
    }
}

/// The candidates, in the order of their identities. Selected parks that are not open go to `left_out`.
pub fn group_by_event(
    mut parks: Vec<Indexed>,
    runs: &[Run],
    target_of: impl Fn(&Entry) -> Option<Arc<str>>,
    left_out: &mut Omissions,
) -> Vec<Candidate> {
    parks.sort_unstable_by_key(|park| (park.entry.identity, !park.selected, park.entry.partial, park.entry.position));
    let is_open = |park: &&Indexed| matches!(park.standing, Standing::Waiting | Standing::Unknown(_));
    let mut candidates = Vec::new();
    for event in parks.chunk_by(|a, b| a.entry.identity == b.entry.identity) {
        for park in event.iter().filter(|park| park.selected) {
            let mut leave = |reason, why: &str| left_out.add(reason, why, 1, Some(park.entry.position));
            match park.standing {
                Standing::Held(run) => {
                    leave(Reason::Held, &format!("they belong to the run {}", runs[run].describe_hold()))
                }
                Standing::Replayed(run) => {
                    leave(Reason::AlreadyReplayed, &format!("the run {} replayed them", runs[run].id))
                }
                Standing::Dismissed => leave(Reason::Dismissed, "an operator dismissed them"),
                Standing::Waiting | Standing::Unknown(_) => {}
            }
        }
        let mut open: Vec<&Indexed> = event.iter().filter(is_open).collect();
        let Some(first) = open.first().filter(|park| park.selected).map(|park| park.entry) else { continue };
        // A partial pass makes no enriched record, so it cannot stand in for a park that needs one.
        open.retain(|park| park.entry.partial || !first.partial);
        let mut candidate = Candidate {
            identity: first.identity,
            parks: open.iter().map(|park| park.entry.position).collect(),
            selected: open.iter().filter(|park| park.selected).count() as u32,
            failed_at: open.iter().map(|park| park.entry.failed_at).min().unwrap_or(first.failed_at),
            partial: first.partial,
            target: target_of(first),
            objections: Vec::new(),
        };
        if !first.readable {
            candidate.object(Reason::Unreadable, "they cannot be decoded");
        }
        if event.iter().any(|park| park.standing == Standing::Dismissed) {
            candidate.object(Reason::Dismissed, "another park of the same event was dismissed");
        }
        for hazard in open.iter().filter_map(|park| park.entry.hazard) {
            let reason = match hazard.kind {
                HazardKind::CrossTenant => Reason::CrossTenant,
                HazardKind::Poison => Reason::CrashesWorker,
                HazardKind::PartlyProcessed => Reason::PartlyProcessed,
            };
            if !candidate.has(reason) {
                candidate.object(reason, hazard.why);
            }
        }
        if open.iter().any(|park| matches!(park.standing, Standing::Unknown(_))) {
            candidate.object(
                Reason::Unknown,
                "an earlier run may have delivered them, and could not learn what became of them",
            );
        }
        candidates.push(candidate);
    }
    candidates
}
