//! An edit can change what names an event. Lago would bill it once under each name, so both must be new to it.

use crate::replay::RecordState::{self, NoOutput, Reparked, Unknown};
use crate::replay::plan::{Candidate, Reason};
use crate::replay::{Dlq, Ledger, Run};
use crate::runtime::prelude::*;

/// The other identities of events, each with the places of the candidates that have it.
pub type OtherIdentities = HashMap<Identity, Vec<usize>>;

/// What a record in this state, which was or may be sent, means for another record of its event.
fn objection(run: &Run, state: RecordState) -> Option<(Reason, String)> {
    Some(match state {
        _ if run.holds(state) => {
            (Reason::Held, format!("their events, by another name, belong to the run {}", run.describe_hold()))
        }
        Reparked | NoOutput => return None,
        Unknown => (Reason::Unknown, format!("the run {} may have delivered their events by another name", run.id)),
        _ => (Reason::AlreadyReplayed, format!("the run {} delivered their events by another name", run.id)),
    })
}

/// The run that last sent this event, if it gave it another identity. Whatever became of it, it lives on under that one.
pub fn went_on_renamed<'a>(ledger: &'a Ledger, dlq: &'a Dlq, identity: Identity) -> Option<&'a Run> {
    let latest = ledger.renamings(dlq, identity).find(|renaming| renaming.state != NoOutput)?;
    (latest.from == identity).then_some(latest.run)
}

/// Objects to the events that a run has had under another identity, or whose new identity a run has had. Gives the
/// identities to look for on the outputs, besides the candidates' own.
pub fn check_ledger(ledger: &Ledger, dlq: &Dlq, candidates: &mut [Candidate]) -> OtherIdentities {
    let (mut others, has_renamings) = (OtherIdentities::new(), ledger.renamed_identities().next().is_some());
    let is_at_stake = |it: &Candidate| !it.partial && it.is_sendable() && (has_renamings || it.becomes().is_some());
    for (at, candidate) in candidates.iter_mut().enumerate().filter(|(_, it)| is_at_stake(it)) {
        let (own, new) = (candidate.identity, candidate.becomes());
        let renamings = [own].into_iter().chain(new).flat_map(|it| ledger.renamings(dlq, it)).collect_vec();
        let names = renamings.iter().flat_map(|it| [it.from, it.to]).chain(new).filter(|name| *name != own);
        names.unique().for_each(|name| others.entry(name).or_default().push(at));
        let listed = new.into_iter().flat_map(|new| ledger.listings(dlq, new)).map(|(run, _, slot)| (run, slot.state));
        let sent = renamings.iter().map(|it| (it.run, it.state)).chain(listed.filter(|(run, it)| run.may_deliver(*it)));
        let mut objections = sent.filter_map(|(run, state)| objection(run, state)).collect_vec();
        if let Some(run) = went_on_renamed(ledger, dlq, own).filter(|_| objections.is_empty()) {
            objections.push((
                Reason::Duplicate,
                format!("the run {} edited their events, and the new parks stand for them", run.id),
            ));
        }
        for (reason, why) in objections {
            if !candidate.has(reason) {
                candidate.object(reason, why);
            }
        }
    }
    others
}

/// Leaves out each event that the edit makes the same as another of the plan. Gives how many others it renames.
pub fn check_collisions(candidates: &mut [Candidate], include: &[Reason]) -> u64 {
    if candidates.iter().all(|candidate| candidate.becomes().is_none()) {
        return 0;
    }
    let mut going = candidates.iter_mut().filter(|candidate| candidate.goes(include)).collect_vec();
    going.sort_by_key(|candidate| candidate.parks.first().copied());
    let (mut taken, mut renamed) = (HashSet::<Identity>::from_iter(going.iter().map(|it| it.identity)), 0);
    for candidate in going {
        match candidate.becomes().map(|new| taken.insert(new)) {
            Some(true) => renamed += 1,
            Some(false) => {
                let why = "the edit gives them the identity of another event of this plan. If it is the same event, dismiss them";
                candidate.object(Reason::Duplicate, why)
            }
            None => {}
        }
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::RecordState::{Confirmed, Failed, Sent};
    use crate::replay::fixtures::{candidate, dlq, entry, identity, listed, plan, reasons};
    use crate::replay::ledger::{ListedEdit, Mark};
    use crate::replay::{Cursor, Entry, Event, Listed};

    fn edit(to: u32) -> ListedEdit {
        ListedEdit { bytes: Identity::default(), becomes: Some(identity(to)) }
    }

    fn renamed(from: u32, to: u32) -> Candidate {
        Candidate { edit: Some((edit(to), true)), ..candidate(from) }
    }

    /// A run has sent the event 1 as the event 2.
    fn ledger(state: RecordState) -> Ledger {
        let marks = |state| vec![Mark { state, records: 1, slots: vec![(0, 1)], origins: Vec::new(), why: None }];
        let (to, ends, ids) = (Cursor::Slot(1), Default::default(), Default::default());
        let events = [
            Event::Listed { part: 0, events: vec![Listed { edit: Some(edit(2)), ..listed([1]).remove(0) }] },
            Event::Planned { plan: Box::new(plan(1)), note: String::new(), parts: 1, seen: 0 },
            Event::Claimed { after: None, token: 0, lease_ms: 0, delivery_timeout_ms: 0, proxy_wait_ms: None },
            Event::Sending { to: to.clone(), records: 1, ends, ids, clear: false },
            Event::Sent { to, until: Default::default(), marks: marks(Sent) },
            Event::Outcomes { batch: 0, marks: marks(state) },
        ];
        let mut ledger = Ledger::default();
        for (offset, event) in (0..).zip(events) {
            let (claim, seq) = (offset > 2).then_some((2, offset as u64)).unzip();
            ledger.apply(offset, Entry { claim, seq, ..entry("r", event) });
        }
        ledger
    }

    #[test]
    fn an_event_that_a_run_renamed_does_not_go_again_under_either_name() {
        let objections = |state| {
            let mut all = [candidate(1), candidate(2), renamed(3, 2), renamed(3, 4)];
            check_ledger(&ledger(state), &dlq("dlq"), &mut all);
            all.map(|candidate| reasons(&candidate).first().copied())
        };
        for (state, reason) in [(Sent, Reason::Held), (Confirmed, Reason::AlreadyReplayed), (Unknown, Reason::Unknown)]
        {
            assert_eq!(objections(state), [Some(reason), Some(reason), Some(reason), None]);
        }
        assert_eq!(objections(Reparked), [Some(Reason::Duplicate), None, None, None]);
        assert_eq!([NoOutput, Failed].map(objections), [[None; 4]; 2]);
    }

    #[test]
    fn a_rival_plan_is_refused_under_either_name() {
        let becoming = |to| [Listed { edit: Some(edit(to)), ..listed([3]).remove(0) }];
        let is_refused = |events: &[Listed]| ledger(Sent).check(&plan(1), events, 9).is_err();
        assert!(is_refused(&listed([2])) && is_refused(&becoming(1)) && is_refused(&becoming(2)));
        assert!(!is_refused(&becoming(4)));
    }

    #[test]
    fn one_plan_sends_an_identity_once() {
        let mut all = [renamed(1, 2), candidate(2), renamed(3, 5), renamed(4, 5)];
        assert_eq!(check_collisions(&mut all, &[]), 1);
        assert_eq!(all.map(|candidate| candidate.goes(&[])), [false, true, true, false]);
    }
}
