//! Groups that have a dead-letter topic each can park the same record, and all of them get whatever one replays.

use crate::replay::ledger::{DoneWhen, Plan, RecordState, Run};
use crate::replay::plan::{Candidate, Reason};
use crate::runtime::prelude::*;

/// Objects to the events that a run from another dead-letter topic has sent to their target, or is about to.
pub fn check_other_runs(plan: &Plan, runs: &[Run], candidates: &mut [Candidate]) {
    let places = candidates.iter().map(|it| it.identity).zip(0..).into_group_map();
    let is_elsewhere = |other: &Plan| {
        matches!(other.proof, DoneWhen::NoPark { .. })
            && !other.dlq.is(&plan.dlq)
            && other.cluster_id == plan.cluster_id
    };
    for run in runs.iter().filter(|run| is_elsewhere(&run.plan)) {
        let Plan { dlq, targets, .. } = &*run.plan;
        let why: Arc<str> = format!(
            "the run {} has the same record, from {}, and every group gets what it sends. Dismiss them once their own \
             group has processed it",
            run.id, dlq.topic
        )
        .into();
        let may_arrive = |state| state != RecordState::Failed && (state != RecordState::Planned || !run.is_over());
        let sent = run.slots.iter().filter(|slot| may_arrive(slot.state));
        for at in sent.filter_map(|slot| places.get(&slot.identity)).flatten() {
            let candidate: &mut Candidate = &mut candidates[*at];
            let is_same_target = candidate.target.as_deref().is_some_and(|own| targets.iter().any(|it| it == own));
            if is_same_target && !candidate.has(Reason::Unknown) {
                candidate.object(Reason::Unknown, why.clone());
            }
        }
    }
}
