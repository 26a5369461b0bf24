//! Copies of parks, for a topic on which nobody settles them. Each is sent once, and its park keeps waiting.

use crate::pipeline::Pipeline;
use crate::replay::origin::{LatestValues, check_compaction, check_redirected, say_originals};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::sender::{Circumstances, Ending, Evidence, RecordVerdict, RunRules};
use crate::replay::{
    DoneWhen, HeldRun, KafkaWorld, Ledger, OtherWriters, Plan, Proof, RecordState, ReplayContext, Run, RunChecks,
    RunRecords, SendError, SourceItem, World,
};
use crate::runtime::prelude::*;

pub struct Copies {
    replays: ReplayContext,
    pipeline: Arc<Pipeline>,
}

impl Copies {
    pub fn proof(replays: &ReplayContext, pipeline: &Arc<Pipeline>) -> Arc<dyn Proof> {
        Arc::new(Self { replays: replays.clone(), pipeline: pipeline.clone() })
    }
}

impl Proof for Copies {
    fn done_when(&self) -> DoneWhen {
        DoneWhen::Copied
    }

    fn problems(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check_plan(&self, proposal: &mut Proposal, found: &mut [Candidate], job: &Job) -> Result<HashSet<Identity>> {
        // A copy is of one park as it is, and for nobody in particular.
        found.iter_mut().for_each(|candidate| candidate.recipients.clear());
        if self.pipeline.replays_to_origin() {
            check_redirected(&self.replays, proposal, found, job)?;
        }
        check_compaction(&self.replays, proposal, found, job)?;
        self.replays.check_edits(proposal, found, job, |_, _| {})?;
        say_originals(proposal, found);
        Ok(HashSet::new())
    }

    fn check_run(&self, plan: &Plan) -> Result<()> {
        self.replays.check_chosen_target(&self.pipeline, &plan.targets[0])
    }

    fn hold(self: Arc<Self>, run: HeldRun) -> Result<Ending, SendError> {
        KafkaWorld::hold::<CopyRules>(run, CopyChecks::default())
    }
}

#[derive(Default)]
struct CopyChecks(LatestValues);

impl RunChecks for CopyChecks {
    fn recheck(
        &mut self,
        run: &RunRecords,
        others: &mut OtherWriters,
        items: &mut [SourceItem],
        job: &Job,
    ) -> Result<bool> {
        self.0.recheck(run, others, items, job).map(|()| false)
    }
}

/// A copy has its last state once the target has it, so nothing is followed.
pub struct CopyRules;

impl<W: World> RunRules<W> for CopyRules {
    fn new(_: &Run, _: bool) -> Self {
        Self
    }

    fn verdict(_: &Plan, _: &Evidence, _: Circumstances) -> RecordVerdict {
        (RecordState::Copied, None)
    }
}

/// Objects to the events that the target has already, or will have, from a run that left these parks waiting. `usual` is
/// the origin of parks that name none.
pub fn check_earlier_copies(ledger: &Ledger, plan: &Plan, usual: Option<&str>, candidates: &mut [Candidate]) {
    let mut plans = HashMap::<Option<Arc<str>>, Plan>::new();
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_asked_for()) {
        let own =
            plans.entry(candidate.target.clone().filter(|_| plan.targets.is_empty())).or_insert_with_key(|origin| {
                let origin = origin.as_deref().or(usual).filter(|_| plan.targets.is_empty()).map(String::from);
                Plan { targets: plan.targets.iter().cloned().chain(origin).collect(), ..plan.clone() }
            });
        let earlier =
            ledger.copies_on_targets(own, candidate.identity).filter(|(run, _, it)| run.may_deliver(it.state));
        match earlier.max_by_key(|(run, _, slot)| run.holds(slot.state)) {
            Some((run, _, slot)) if run.holds(slot.state) => {
                candidate.object(Reason::Held, format!("the run {} sends them there too", run.describe_hold()))
            }
            Some((run, ..)) => {
                let why = format!("the run {} has sent them to {} already", run.id, run.plan.targets.join(", "));
                candidate.object(Reason::AlreadyCopied, why)
            }
            None => {}
        }
    }
}
