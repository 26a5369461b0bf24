//! Watches for replays that were started elsewhere.

use super::proof::{OutsideWatch, Proof, Proofs};
use super::{OutsideRun, ReplayContext};
use crate::kafka::Cluster;
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

pub const OUTSIDE_EVERY: Duration = Duration::from_secs(2);

/// One worker for each cluster, so that one which is down holds up no other.
pub fn watch_outside(replays: &ReplayContext, proofs: &Proofs) -> Vec<PeriodicWorker<Vec<OutsideRun>>> {
    let watch = |cluster: &Arc<Cluster>| {
        let (shared, proofs, cluster) = (replays.clone(), proofs.clone(), cluster.config.name.clone());
        let mut watched = BTreeMap::<PipelineId, (Option<OutsideWatch>, Vec<OutsideRun>)>::new();
        let round = move |_: &Runtime| {
            for pipeline in shared.context.pipelines.all().iter().filter(|it| it.target_cluster() == cluster) {
                let begin = || (proofs(&shared, pipeline.clone()).ok().and_then(Proof::watch_outside), Vec::new());
                let (Some(watch), runs) = watched.entry(pipeline.id).or_insert_with(begin) else { continue };
                match watch() {
                    Ok(found) => {
                        *runs = Vec::from_iter(
                            found.into_iter().map(|run| OutsideRun { pipeline: pipeline.name.clone(), ..run }),
                        )
                    }
                    // The list of sources already shows these topics and groups as down.
                    Err(_) => runs.iter_mut().for_each(|run| (run.rate, run.whole) = (None, run.whole && !run.active)),
                }
            }
            watched.values().flat_map(|(_, runs)| runs.clone()).collect()
        };
        PeriodicWorker::start(&replays.context, "outside runs", |_| OUTSIDE_EVERY, Vec::new(), round)
    };
    replays.context.clusters.iter().map(watch).collect()
}
