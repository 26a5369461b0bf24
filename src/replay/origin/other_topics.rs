//! Groups that have a dead-letter topic each can park the same record, and all of them get whatever one replays.

use super::incomplete::read_candidates;
use super::originals::WantedOriginal;
use crate::pipeline::{Pipeline, identities_of_original};
use crate::replay::ReplayContext;
use crate::replay::ledger::{Ledger, Plan};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::runtime::prelude::*;

/// A run or a plan for another dead-letter topic.
struct OtherSender {
    targets: Vec<String>,
    events: HashSet<Identity>,
    reason: Reason,
    why: Arc<str>,
}

/// Objects to the events that a run from another dead-letter topic has sent to their target, or that it or one of the
/// `earlier` plans is about to.
pub fn check_other_topics(
    replays: &ReplayContext,
    proposal: &Proposal,
    earlier: &[Proposal],
    candidates: &mut [Candidate],
    job: &Job,
) -> Result<()> {
    let pipeline = &*proposal.pipeline;
    let chosen = proposal.plan.targets.first().filter(|_| proposal.plan.redirect.is_some()).map(String::as_str);
    let targets = BTreeSet::from_iter(candidates.iter().filter_map(|it| it.origin(pipeline)).chain(chosen));
    let is_rival = |other: &Plan| {
        other.may_send_the_same_records(&proposal.plan) && other.reach(&proposal.plan).any(|it| targets.contains(&**it))
    };
    let mut senders = Vec::from_iter(
        earlier.iter().filter(|other| is_rival(&other.plan)).map(|other| planned(other, &proposal.plan)),
    );
    senders.extend(replays.ledger.last_known(|ledger| running(ledger, &proposal.plan, is_rival)));
    let is_at_stake = |it: &Candidate| {
        let target = it.origin(pipeline);
        it.is_asked_for() && it.is_sendable() && senders.iter().any(|sender| sender.sends_to([target, chosen]))
    };
    let at_stake = candidates.iter().positions(is_at_stake).collect_vec();
    let mut found = BTreeMap::new();
    each_identity(replays, pipeline, candidates, &at_stake, job, |at, identity| {
        let target = candidates[at].origin(pipeline);
        let sender =
            senders.iter().find(|sender| sender.sends_to([target, chosen]) && sender.events.contains(&identity));
        sender.into_iter().for_each(|sender| _ = found.entry(at).or_insert(sender));
    })?;
    for (at, sender) in found {
        if !candidates[at].has(sender.reason) {
            candidates[at].object(sender.reason, sender.why.clone());
        }
    }
    Ok(())
}

impl OtherSender {
    fn sends_to(&self, targets: [Option<&str>; 2]) -> bool {
        self.targets.iter().any(|own| targets.contains(&Some(own.as_str())))
    }
}

fn planned(other: &Proposal, own: &Plan) -> OtherSender {
    OtherSender {
        targets: other.plan.reach(own).cloned().collect(),
        events: other.events.iter().filter_map(|event| event.identity).collect(),
        reason: Reason::Duplicate,
        why: other.why_it_takes_an_event(),
    }
}

fn running(ledger: &Ledger, own: &Plan, is_rival: impl Fn(&Plan) -> bool) -> Vec<OtherSender> {
    let runs = ledger.runs().iter().filter(|run| is_rival(&run.plan));
    let senders = runs.map(|run| OtherSender {
        targets: run.plan.reach(own).cloned().collect(),
        events: run.slots.iter().filter(|slot| run.may_deliver(slot.state)).map(|slot| slot.identity).collect(),
        reason: Reason::Unknown,
        why: format!(
            "the run {} has the same record, from {}, and every group gets what it sends. Dismiss them once their own \
             group has processed it",
            run.id, run.plan.dlq.topic
        )
        .into(),
    });
    senders.collect()
}

/// Gives `take` each identity that another writer's park of a candidate's record could have. A writer may keep more of
/// the record than this one does, so the original is read for that.
fn each_identity(
    replays: &ReplayContext,
    pipeline: &Pipeline,
    candidates: &[Candidate],
    places: &[usize],
    job: &Job,
    mut take: impl FnMut(usize, Identity),
) -> Result<()> {
    places.iter().for_each(|at| take(*at, candidates[*at].identity));
    let mut incomplete = BTreeMap::<&str, (Vec<usize>, Vec<WantedOriginal>)>::new();
    read_candidates((replays, pipeline), candidates, places, job, |at, record, origin, held| {
        let Some((topic, origin)) = candidates[at].origin(pipeline).zip(origin) else { return };
        identities_of_original(topic, origin, held.key.as_deref(), held.value.as_deref()).for_each(|it| take(at, it));
        if let Some(lacks) = Some(pipeline.format.lacks(record)).filter(|lacks| lacks.key || lacks.value) {
            incomplete.entry(topic).or_default().extend([(at, WantedOriginal::new(record, origin, lacks, &held))]);
        }
    })?;
    for (topic, (places, wanted)) in incomplete {
        if replays.forbidden_target(pipeline, topic)?.is_some() {
            continue;
        }
        _ = replays.read_originals_if_able(pipeline, topic, &wanted, job, |at, original| {
            let Ok(Record { partition, offset, key, value, .. }) = original else { return };
            let identities = identities_of_original(topic, (*partition, *offset), key.as_deref(), value.as_deref());
            identities.for_each(|identity| take(places[at], identity));
        })?;
    }
    Ok(())
}
