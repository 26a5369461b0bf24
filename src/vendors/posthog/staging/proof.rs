//! The proof for a staged replay: the worker commits past each record, which is all that can be known.

use super::delivered::object_to_passed;
use super::outside::watch_worker;
use super::rules::StagingRules;
use super::running::StagingChecks;
use super::worker::Worker;
use crate::kafka::{Fault, Span};
use crate::pipeline::Recipient;
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::sender::Ending;
use crate::replay::{
    DoneWhen, HeldRun, HookKind, KafkaWorld, OutsideWatch, Proof, RUN_INIT, RunState, SendError, answered,
    write_problem,
};
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;

impl Proof for Worker {
    fn done_when(&self) -> DoneWhen {
        DoneWhen::Worker { passed: Vec::new(), topic_id: None }
    }

    fn problems(&self) -> Result<Vec<String>> {
        let topic = &self.staging;
        Ok(Vec::from_iter(match answered(self.cluster.partitions(topic))? {
            Err(error) if error.fault == Fault::Missing => {
                Some(format!("the staging topic `{topic}` does not exist; {RUN_INIT}"))
            }
            Err(error) => Some(error.message),
            Ok(_) => write_problem(&self.replays, &self.cluster, topic),
        }))
    }

    fn check_plan(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        _: &[Reason],
        job: &Job,
    ) -> Result<HashSet<Identity>> {
        self.check_recipients(proposal, candidates, job)?;
        let (group, dlq, commits) = (&self.group, &self.pipeline.dlq_topic, self.commits_on_dead_letters()?);
        let (passed, topic_id) = self.passed(&proposal.plan.dlq, &commits)?;
        object_to_passed(candidates, &proposal.plan, &passed, &commits, now());
        proposal.plan.proof = DoneWhen::Worker { passed, topic_id };
        if proposal.refusals.is_empty() {
            proposal.refusals.extend(self.would_repeat(job)?);
        }
        for (label, kind) in [("Start", HookKind::Start), ("Stop", HookKind::Stop)] {
            let by_hook = |hook: &Hook| {
                format!("runs {}, for at most {}", hook.describe(), humantime::format_duration(hook.timeout))
            };
            proposal.say(label, self.hook(kind).map_or_else(|| format!("by hand: {}", self.steps(kind)), by_hook));
        }
        let once = format!(
            "against the ledger and the worker's commits. A worker that later reads {dlq} would deliver these again"
        );
        proposal.say("Checked", once);
        if self.cluster.assigned_topics(group).is_ok_and(|topics| topics.contains(dlq)) {
            proposal.refusals.push(format!(
                "the worker {group} is reading {dlq} now, and will deliver these parks itself; stop it first"
            ));
        }
        proposal.refusals.extend(self.replays.ledger.last_known(|ledger| {
            let mut rivals = ledger.runs().iter().filter(|run| run.plan.shares_targets(&proposal.plan));
            let run = rivals.find(|run| RunState::of(run, now()) == RunState::Running)?;
            Some(format!("the run {} of {} is using the worker; wait for it, or pause it", run.id, run.by))
        }));
        let left = self.backlog().map_or(0, |(_, spans)| spans.iter().map(Span::offsets).sum());
        if left > 0 && proposal.refusals.is_empty() {
            let left = plural(left, "unconsumed record");
            proposal
                .say("Also", format!("the staging topic has {left} from before, which the worker will deliver too"));
        }
        Ok(HashSet::new())
    }

    fn hold(self: Arc<Self>, run: HeldRun) -> Result<Ending, SendError> {
        KafkaWorld::hold::<StagingRules>(run, StagingChecks { worker: self, commits_at_start: None })
    }

    fn watch_outside(self: Arc<Self>) -> Option<OutsideWatch> {
        Some(watch_worker(self))
    }
}

impl Worker {
    /// Each function is to get an event once, however many parks name it and whichever run sends them.
    fn check_recipients(&self, proposal: &mut Proposal, candidates: &mut [Candidate], job: &Job) -> Result<()> {
        let mut lists = BTreeMap::<usize, Vec<Option<String>>>::new();
        let unsure = candidates.iter().zip(0..).filter(|(candidate, _)| !candidate.agrees_on_recipients);
        let parks = unsure.flat_map(|(candidate, at)| candidate.parks.iter().map(move |park| (*park, at)));
        self.replays.read_parks(&self.pipeline, parks, job, |at, record| {
            lists.entry(at).or_default().extend(self.pipeline.format.park(record).map(|park| park.recipients));
        })?;
        let mut edited = 0;
        for (at, candidate) in candidates.iter_mut().enumerate() {
            if let Some(lists) = lists.get(&at) {
                candidate.recipients = Recipient::all_of(lists.iter().map(Option::as_deref));
            }
            let served = self.replays.ledger.last_known(|ledger| ledger.served(&proposal.plan.dlq, candidate.identity));
            let is_united = lists.get(&at).is_some_and(|lists| lists.len() > 1) && !candidate.recipients.is_empty();
            edited += u64::from((candidate.leave_out_served(&served) || is_united) && candidate.is_sendable());
        }
        if edited > 0 {
            proposal.facts.retain(|(label, _)| *label != "Edits");
            let edit = "the lists of functions and `dlq_kinds` are set to those that failed in any park of the event, and \
                        have not had it yet. All else is copied; parkwatch adds two headers, and the time of sending";
            proposal.say("Edits", format!("in {}, {edit}", plural(edited, "record")));
        }
        Ok(())
    }
}
