//! The steps that every kind of plan takes.

use super::other_readers::other_readers;
use super::readiness::ledger_problems;
use crate::kafka::{Group, GroupState};
use crate::parks::{ParkEntry, Selection};
use crate::pipeline::{Discovered, Pipeline};
use crate::replay::ledger::Twins;
use crate::replay::plan::{Candidate, Choices, IndexedPark, Omissions, PlanLineKind, Proposal, group_by_event};
use crate::replay::{Plan, Proof, ReplayContext, VERSION};
use crate::runtime::prelude::*;

impl ReplayContext {
    /// A proposal with no records yet.
    pub fn begin_proposal(
        &self,
        pipeline: &Arc<Pipeline>,
        proof: &dyn Proof,
        selection: String,
        choices: &Choices,
    ) -> Result<Proposal> {
        let cluster = self.target_cluster(pipeline)?;
        self.context.clusters.learn_id(&pipeline.dlq_cluster);
        let plan = Plan {
            pipeline: pipeline.name.clone(),
            version: VERSION,
            dlq: self.dlq(pipeline),
            cluster: cluster.config.describe(),
            cluster_id: cluster.id(),
            targets: Vec::from_iter(pipeline.target_topic().map(String::from)),
            group: pipeline.target_group().unwrap_or_default().to_owned(),
            edit: Some(choices.edit.clone()).filter(|edit| !edit.is_empty()),
            proof: proof.done_when(),
            selection,
            included: choices.include.iter().map(|reason| reason.name().into()).collect(),
            rate: choices.rate.unwrap_or(self.settings.rate),
            canary: choices.canary.unwrap_or(self.settings.canary),
            hash: Identity::ALGORITHM.into(),
            ..Plan::default()
        };
        Ok(Proposal::new(pipeline.clone(), plan, choices.note.clone()))
    }

    /// Waits until the index has every park of a pipeline's topic. Gives how many are past its limit.
    pub fn await_parks(&self, pipeline: &Pipeline, job: &Job) -> Result<u64> {
        let unlisted = |sharer: &Arc<Pipeline>| {
            Ok(self.parks.resolve(&Selection::matching(Some(sharer.id), None), job, |_| None::<()>)?.reach.unlisted)
        };
        self.context.sharing_dlq(pipeline).iter().map(unlisted).sum()
    }

    /// The events of the chosen parks, and how much of the ledger they were judged by.
    ///
    /// Pipelines that share its topic have their parks here too, though none of those is chosen.
    pub fn candidates(
        &self,
        pipeline: &Pipeline,
        chosen: impl Fn(&ParkEntry) -> bool,
        left_out: &mut Omissions,
    ) -> (Vec<Candidate>, i64) {
        let (dlq, twins, all) = (&self.dlq(pipeline), Twins::of(pipeline), self.context.pipelines.all());
        let is_other =
            |group: &&str| twins == Twins::Broadcast && pipeline.group.is_some() && !pipeline.is_own_group(group);
        let present_name = |name: &str| {
            let owner = all.iter().find(|other| other.dlq_topic == dlq.topic && other.is_own_group(name));
            owner?.group.as_deref()
        };
        let sharing = self.context.sharing_dlq(pipeline);
        self.ledger.last_known(|ledger| {
            self.parks.read(|index| {
                let mut parks = Vec::new();
                for (owner, indexed) in sharing.iter().map(|sharer| (sharer.id, index.of(sharer.id))) {
                    parks.reserve(indexed.listed() as usize);
                    parks.extend(indexed.entries().map(|entry| {
                        let key = indexed.key(entry);
                        IndexedPark {
                            entry,
                            standing: ledger.standing(dlq, twins, key),
                            selected: owner == pipeline.id && chosen(entry),
                            target: indexed.target(entry),
                            recipients: key.recipients,
                            has_recipients: indexed.has_recipients(entry),
                            other_group: key.recipients.filter(is_other).map(|name| present_name(name).unwrap_or(name)),
                        }
                    }));
                }
                (group_by_event(parks, ledger.runs(), twins, left_out), ledger.next_offset())
            })
        })
    }

    /// Adds what every plan says last: who else reads the target, and whether the ledger would take it.
    pub fn finish_proposal(&self, proposal: &mut Proposal, proof: &dyn Proof, job: &Job) -> Result<()> {
        if proposal.is_empty() {
            proposal.facts.retain(|line| line.label == "Source");
            return Ok(());
        }
        if !proposal.pipeline.guesses().is_empty() {
            let kind =
                if self.is_named_by_parks(&proposal.pipeline) { PlanLineKind::Routine } else { PlanLineKind::Risk };
            proposal.facts.push(kind.line("Guessed", proposal.pipeline.guesses().join("; ")));
        }
        job.stage("Looking for other readers of the target");
        let (cluster, plan) = (self.target_cluster(&proposal.pipeline)?, &proposal.plan);
        let reader = Some(plan.reader()).filter(|_| !plan.is_copy());
        let (ledger, readers) = std::thread::scope(|scope| {
            let readers = scope.spawn(|| other_readers(cluster, &plan.targets, reader));
            (ledger_problems(self), readers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        proposal.refusals.splice(0..0, ledger?);
        let race = self.ledger.last_known(|ledger| ledger.check(&proposal.plan, &proposal.events, proposal.seen));
        proposal.refusals.extend(race.err().map(|why| format!("{why}; finish or abort that, and plan again")));
        // The consumer of a staging topic is started for the run.
        let is_empty = |group: Group| group.state == GroupState::Empty;
        let is_expected = !proposal.pipeline.is_staged() && !proposal.plan.is_copy();
        if is_expected && cluster.group(proposal.plan.reader()).is_ok_and(is_empty) {
            let why = "has no members now. If it is stopped, these records wait until it starts";
            proposal.warn("No consumer", format!("{} {why}", proposal.plan.reader()));
        }
        // Of all the risks, this is the one that cannot be undone.
        proposal.facts.insert(if readers.kind == PlanLineKind::Risk { 0 } else { proposal.facts.len() }, readers);
        proof.other_effects().into_iter().for_each(|effect| proposal.say("Side effect", effect));
        Ok(())
    }

    /// Whether a discovered topic's parks name their own origin and group, so that nothing rests on how a topic is named.
    fn is_named_by_parks(&self, narrowed: &Pipeline) -> bool {
        let whole = self.context.pipelines.get(narrowed.id);
        let names_group = |found: &Discovered| found.is_group_given || found.routes.iter().all(|route| route.is_named);
        whole.replays_to_origin() && whole.topic.is_none() && whole.discovered.as_ref().is_some_and(names_group)
    }
}
