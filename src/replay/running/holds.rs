//! The runs that this process holds: a thread for each, and their orderly end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{HeldRun, Hold, HoldStatus, Overruled};
use crate::pipeline::Pipeline;
use crate::replay::redirect::Copies;
use crate::replay::sender::Purpose;
use crate::replay::source::ReplaySource;
use crate::replay::{Dlq, Plan, Proof, Replays, RunRecords, SendError};
use crate::runtime::prelude::*;

/// How many ended holds are remembered.
const KEPT: usize = 50;
/// How long a holder that is quitting may go on with a long read.
const READS_END_AFTER: Duration = Duration::from_secs(2);

impl Replays {
    /// Oldest first.
    pub fn holds(&self) -> Vec<HoldStatus> {
        self.holds.lock().iter().map(|hold| hold.status()).collect()
    }

    /// Starts to claim a run and work on it, unless this process is already doing so.
    pub fn hold(
        &self,
        id: &str,
        purpose: Purpose,
        source: Option<Arc<dyn ReplaySource>>,
        overruled: Overruled,
    ) -> Result<()> {
        let plan = self.with_run(id, |run| run.plan.clone())?;
        let (pipeline, proof) = self.retrying(|| self.pipeline_for(&plan))?;
        let mut holds = self.holds.lock();
        if holds.iter().any(|hold| hold.id == id && hold.is_active()) {
            ensure!(
                purpose == Purpose::Settle,
                "this process holds the run {id} already; if it is pausing, try again in a moment"
            );
            return Ok(());
        }
        ensure!(!self.context.is_stopping(), "parkwatch is quitting");
        let (hold, records) = (Arc::new(Hold::new(id)), RunRecords::new(self, id, &pipeline)?);
        let mut excess = holds.len().saturating_sub(KEPT);
        holds.retain(|old| old.is_active() || excess.checked_sub(1).inspect(|left| excess = *left).is_none());
        holds.push(hold.clone());
        self.context.spawn("holder", move |_| {
            let run = HeldRun { records, hold: hold.clone(), purpose, overruled, source };
            let broken = |_| Err(SendError::Lasting("the holder failed, and its lease will run out".into()));
            hold.end(catch_unwind(AssertUnwindSafe(|| proof.hold(run))).unwrap_or_else(broken));
        });
        Ok(())
    }

    /// The profile, and not the ledger, says where records may go.
    fn pipeline_for(&self, plan: &Plan) -> Result<(Arc<Pipeline>, Arc<dyn Proof>)> {
        let fits = |pipeline: &Arc<Pipeline>| {
            let cluster_id = || self.target_cluster(pipeline).ok()?.id();
            // Why a proof cannot be made is told below.
            let proof = self.proof(pipeline).map_or_else(|_| plan.proof.clone(), |proof| proof.done_when());
            self.dlq(pipeline).is(&plan.dlq) && plan.fits(pipeline, &proof, cluster_id)
        };
        let all = self.context.pipelines.all();
        let pipeline = self.find_pipeline(plan).into_iter().chain(all.iter().cloned()).find(fits).with_context(|| {
            let Plan { dlq: Dlq { topic: dlq_topic, .. }, targets, cluster, group, .. } = plan;
            format!(
                "no pipeline here fits this run, which sends from {dlq_topic} to {} on {cluster} for the group {group}; use the \
                 profile that planned it",
                targets.join(", ")
            )
        })?;
        let proof = if plan.is_copy() { Copies::proof(self, &pipeline) } else { self.proof(&pipeline)? };
        proof.check_run(plan)?;
        Ok((pipeline, proof))
    }

    /// Ends each batch in flight, and leaves the runs paused and unclaimed. It waits no longer than that can take.
    pub fn leave(&self) {
        let (holds, pipelines, started) = (self.holds.lock().clone(), self.context.pipelines.all(), Instant::now());
        holds.iter().for_each(|hold| hold.leave());
        let hooks: Duration =
            pipelines.iter().flat_map(|pipeline| pipeline.hooks()).flatten().map(|hook| hook.timeout).sum();
        let patience = self.settings.lease.max(Duration::from_secs(10)) + hooks;
        while holds.iter().any(|hold| hold.is_active()) && started.elapsed() < patience {
            if started.elapsed() > READS_END_AFTER {
                holds.iter().for_each(|hold| hold.job.cancel());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
