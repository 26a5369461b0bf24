//! What planning and running a replay both stand on.

use std::ops::ControlFlow::Continue;

use super::ledger_topic::LedgerWriter;
use super::{Dlq, LedgerHealth, Plan, ReplaySettings, Run, SharedLedger, dlq_of};
use crate::kafka::{Cluster, Fault, KafkaError, Offsets, Span, Subscription};
use crate::parks::Parks;
use crate::pipeline::{Context, FailedGroup, Pipeline};
use crate::runtime::prelude::*;

/// The longest note, which keeps every entry small.
const MAX_NOTE: usize = 2000;

/// A cheap handle.
#[derive(Clone)]
pub struct ReplayContext {
    pub context: Arc<Context>,
    pub ledger: SharedLedger,
    pub parks: Parks,
    pub settings: Arc<ReplaySettings>,
}

impl ReplayContext {
    pub fn with_run<T>(&self, id: &str, read: impl FnOnce(&Run) -> T) -> Result<T> {
        self.ledger
            .last_known(|ledger| ledger.run(id).map(read))
            .with_context(|| format!("the ledger has no run `{id}`"))
    }

    pub fn dlq(&self, pipeline: &Pipeline) -> Dlq {
        dlq_of(&self.context, pipeline)
    }

    pub fn target_cluster(&self, pipeline: &Pipeline) -> Result<&Arc<Cluster>> {
        self.context.cluster(pipeline.target_cluster())
    }

    /// Reads the ledger to its end, and refuses unless it can take a write.
    pub fn ledger_writer(&self, id: &str, job: &Job) -> Result<LedgerWriter> {
        ensure!(self.context.permit.is_some(), "read-only: nothing is written");
        self.ledger.sync(job)?;
        ensure!(
            self.ledger.health() != LedgerHealth::Missing,
            "the ledger does not exist; run `parkwatch init --create-topics`"
        );
        job.stage("Writing to the ledger");
        Ok(LedgerWriter::new(&self.context, &self.ledger, id))
    }

    /// Tries again while Kafka cannot be reached, for as long as a run would.
    pub fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let result = attempt();
            let is_unreachable = result.as_ref().is_err_and(|error| fault_of(error) == Some(Fault::Unreachable));
            if !is_unreachable
                || started.elapsed() >= self.settings.ride_out
                || !self.context.sleep(Duration::from_millis(500))
            {
                return result;
            }
        }
    }

    /// The pipeline of a plan. One topic name can be on several clusters, so this asks them for their ids.
    pub fn find_pipeline(&self, plan: &Plan) -> Option<Arc<Pipeline>> {
        for pipeline in self.context.pipelines.all().iter().filter(|pipeline| pipeline.dlq_topic == plan.dlq.topic) {
            self.context.clusters.learn_id(&pipeline.dlq_cluster);
            self.context.clusters.learn_id(pipeline.target_cluster());
        }
        self.guess_pipeline(plan)
    }

    /// As `find_pipeline`, by what is known of the clusters without asking them.
    pub fn guess_pipeline(&self, plan: &Plan) -> Option<Arc<Pipeline>> {
        let fit = |pipeline: &&Arc<Pipeline>| {
            let is_same_cluster = self.context.clusters.known_id(pipeline.target_cluster()) == plan.cluster_id;
            (is_same_cluster, pipeline.group.as_ref() == Some(&plan.group), pipeline.name == plan.pipeline)
        };
        let all = self.context.pipelines.all();
        let found = all.iter().filter(|pipeline| self.dlq(pipeline).is(&plan.dlq)).rev().max_by_key(fit)?;
        let as_planned =
            || FailedGroup::Guessed { group: plan.group.clone(), why: "as in the plan".into() }.narrow(found);
        Some(if found.is_for_any_group() { as_planned() } else { found.clone() })
    }

    /// Reads parks again for what the index does not keep, and hands each to `take` with the value that came with it.
    pub fn read_parks<T: Copy>(
        &self,
        pipeline: &Pipeline,
        parks: impl Iterator<Item = (Position, T)>,
        job: &Job,
        mut take: impl FnMut(T, &Record),
    ) -> Result<()> {
        let parks: HashMap<Position, T> = parks.collect();
        let positions = parks.keys().copied().sorted().collect_vec();
        if positions.is_empty() {
            return Ok(());
        }
        let cluster = self.context.cluster(&pipeline.dlq_cluster)?;
        Subscription::scanning(cluster, &pipeline.dlq_topic, Priority::Parks).visit(&positions, job, |record| {
            take(parks[&record.position()], record);
            Continue(())
        })
    }
}

pub fn fault_of(error: &anyhow::Error) -> Option<Fault> {
    error.chain().find_map(|cause| Some(cause.downcast_ref::<KafkaError>()?.fault))
}

/// What a group has yet to commit on a topic, given its commits.
pub fn unconsumed(cluster: &Cluster, topic: &str, commits: &Offsets) -> Result<Vec<Span>> {
    let unread =
        |span: Span| Span { start: span.start.max(commits.get(&span.partition).copied().unwrap_or(0)), ..span };
    Ok(cluster.spans(topic)?.into_iter().map(unread).collect())
}

pub fn check_note(note: &str) -> Result<()> {
    ensure!(note.chars().count() <= MAX_NOTE, "a note has at most {MAX_NOTE} characters");
    Ok(())
}

pub fn new_id(prefix: char) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}
