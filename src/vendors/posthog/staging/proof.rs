//! The proof for a staged replay: the worker commits past each record, which is all that can be known. This checks the
//! plan, and watches the worker and runs its hooks during the run.

use super::delivered::{has_passed_since, object_to_passed};
use super::outside::watch_worker;
use super::rules::{StagingRules, WorkerStatus, WorkerWorld, why_busy};
use super::worker::Worker;
use crate::kafka::{Fault, Offsets, Span};
use crate::pipeline::Recipient;
use crate::replay::plan::{Candidate, Proposal};
use crate::replay::sender::Ending;
use crate::replay::{
    DoneWhen, HeldRun, HookKind, KafkaWorld, OtherWriters, OutsideWatch, Proof, RUN_INIT, RunChecks, RunRecords,
    SendError, SourceItem, answered, withhold, write_problem,
};
use crate::runtime::hook::{self, Hook};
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

    fn check_plan(&self, proposal: &mut Proposal, found: &mut [Candidate], job: &Job) -> Result<HashSet<Identity>> {
        self.check_recipients(proposal, found, job)?;
        let (group, dlq, commits) = (&self.group, &self.pipeline.dlq_topic, self.commits_on_dead_letters()?);
        let (passed, topic_id) = self.passed(&proposal.plan.dlq, &commits)?;
        object_to_passed(found, &proposal.plan, &passed, &commits, now());
        proposal.plan.proof = DoneWhen::Worker { passed, topic_id };
        self.replays.check_edits(proposal, found, job, |_, _| {})?;
        if proposal.refusals.is_empty() {
            proposal.refusals.extend(self.would_repeat(job)?);
        }
        for (label, kind) in [("Start worker", HookKind::Start), ("Stop worker", HookKind::Stop)] {
            let by_hook = |hook: &Hook| {
                format!("runs {}, for at most {}", hook.describe(), humantime::format_duration(hook.timeout))
            };
            match self.hook(kind) {
                Some(hook) => proposal.say(label, by_hook(hook)),
                None if kind == HookKind::Start => {
                    proposal.advise(label, format!("after your yes, {}", self.steps(kind)))
                }
                None => proposal.advise(label, format!("when the run ends, {}", self.steps(kind))),
            }
        }
        let once = format!(
            "for earlier replays, in the ledger and the worker's commits. A worker that later reads {dlq} would deliver these again"
        );
        proposal.say("Checked", once);
        let assigned = self.cluster.assigned_topics(group).unwrap_or_default();
        let busy = self.replays.ledger.last_known(|ledger| why_busy(&proposal.plan, &assigned, ledger.runs(), now()));
        proposal.refusals.extend(busy);
        let left = self.backlog().map_or(0, |(_, spans)| spans.iter().map(Span::offsets).sum());
        if left > 0 && proposal.refusals.is_empty() {
            let left = plural(left, "unconsumed record");
            proposal.warn(
                "Backlog",
                format!("the staging topic has {left} from before, which the worker will deliver too"),
            );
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
            proposal.facts.retain(|line| line.label != "Edits");
            let edit = "the lists of functions and `dlq_kinds` are set to those that failed in any park of the event, and \
                        have not had it yet. All else is copied; each record gets two headers of parkwatch, and a new timestamp";
            proposal.say("Edits", format!("in {}, {edit}", plural(edited, "record")));
        }
        Ok(())
    }
}

struct StagingChecks {
    worker: Arc<Worker>,
    /// The worker's commits on the dead-letter topic when this hold began.
    commits_at_start: Option<Offsets>,
}

impl RunChecks for StagingChecks {
    fn recheck(&mut self, run: &RunRecords, _: &mut OtherWriters, items: &mut [SourceItem], _: &Job) -> Result<bool> {
        let DoneWhen::Worker { passed: then, .. } = &run.plan.proof else { bail!("this run is not a staged one") };
        let (now, _) = self.worker.passed(&run.plan.dlq, &self.worker.commits_on_dead_letters()?)?;
        run.with_run(|run| {
            withhold(items, "the worker has read it from the dead-letter topic since the plan", |item| {
                let mut parks = item.slot.into_iter().flat_map(|slot| run.slots.parks_of(slot));
                parks.any(|park| has_passed_since(then, &now, &park))
            });
            false
        })
    }
}

impl WorkerWorld for KafkaWorld<StagingChecks> {
    async fn hook(&mut self, kind: HookKind) -> Option<(bool, String)> {
        let (worker, hold) = (&self.checks.worker, &self.run.hold);
        if kind == HookKind::Start {
            self.checks.commits_at_start = worker.commits_on_dead_letters().ok();
        }
        let (hook, context) = (worker.hook(kind).filter(|_| !self.run.overruled.skip_hooks), &worker.replays.context);
        let (Some(hook), Some(permit)) = (hook, &context.permit) else {
            hold.ask_for(format!("Now {}.", worker.steps(kind)));
            return None;
        };
        hold.set_status(Some(format!("Running the {kind} hook")));
        let env = [
            ("PARKWATCH_RUN", hold.id.clone()),
            ("PARKWATCH_STAGING_TOPIC", worker.staging.clone()),
            ("PARKWATCH_WORKER_GROUP", worker.group.clone()),
        ];
        hold.allow_silence(hook.timeout);
        let result = context.tokio.block_on(hook::run(permit, hook, &env));
        hold.set_status(None);
        // What a hook prints may hold a secret, so it is shown here and kept out of the ledger.
        if !result.ok {
            let printed = if result.output.is_empty() { " nothing.".into() } else { format!(":\n{}", result.output) };
            hold.say(format!("The {kind} hook failed ({}). It printed{printed}", result.status));
        }
        Some((result.ok, result.status))
    }

    async fn worker(&mut self) -> WorkerStatus {
        let StagingChecks { worker, commits_at_start } = &mut self.checks;
        let (assigned, commits) =
            (worker.cluster.assigned_topics(&worker.group).ok(), worker.commits_on_dead_letters().ok());
        *commits_at_start = commits_at_start.take().or_else(|| commits.clone());
        WorkerStatus::new(
            [&worker.staging, &worker.pipeline.dlq_topic],
            assigned,
            commits_at_start.as_ref().zip(commits.as_ref()),
        )
    }

    async fn worker_would_repeat(&mut self) -> Result<Option<String>, SendError> {
        self.with_progress(|world, job| world.checks.worker.would_repeat(job))
    }

    async fn describe_stuck(&mut self) -> String {
        let described = self.checks.worker.describe_stuck(&self.run.hold.job);
        described.unwrap_or_else(|error| format!("The record cannot be read: {error:#}"))
    }
}
