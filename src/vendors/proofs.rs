//! Gives each pipeline the proof that its preset calls for.

use super::lago::clickhouse::ClickHouseSettings;
use super::lago::{Processor, is_lago};
use super::posthog::staging::worker::Worker;
use crate::replay::{NotParkedAgain, Proof, Proofs};
use crate::runtime::prelude::*;

/// `clickhouse` is by the pipeline's name.
pub fn proofs(clickhouse: BTreeMap<String, ClickHouseSettings>) -> Proofs {
    Arc::new(move |replays, pipeline| {
        Ok(match () {
            () if pipeline.preset == "posthog" => Arc::new(Worker::new(replays, pipeline)?) as Arc<dyn Proof>,
            () if is_lago(&pipeline) => Arc::new(Processor::new(replays, pipeline, &clickhouse)?),
            () => Arc::new(NotParkedAgain { replays: replays.clone(), pipeline }),
        })
    })
}
