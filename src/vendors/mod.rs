//! All that is true of one vendor alone.

pub mod lago;
pub mod posthog;

use self::lago::{ClickHouseSettings, Processor, is_lago};
use self::posthog::staging::worker::Worker;
use crate::pipeline::{BadEdit, Pipeline, Preset, Registry};
use crate::record::Outgoing;
use crate::replay::{NotParkedAgain, Proof, Proofs};
use crate::runtime::prelude::*;

pub use lago::{BackfillRequest, Cleanup, ClickHouse, SourceChoice};

/// Whether an error came from a vendor's own server.
pub fn is_source_error(error: &(dyn std::error::Error + 'static)) -> bool {
    error.is::<lago::clickhouse::ClickHouseError>()
}

/// The preset whose pipelines have a rollout and workflows.
pub const ROLLOUT_PRESET: &str = "posthog";
/// Whose preset that is, for messages.
pub const ROLLOUT_VENDOR: &str = "PostHog";

/// The presets whose dead letters a vendor's own program reads, so that nothing else may be parked among them.
pub fn own_presets() -> Vec<Preset> {
    vec![posthog::preset::preset(), posthog::preset::ingestion(), lago::preset::preset()]
}

/// An empty registry, whose pipelines never send a park of PostHog's CDP consumer anywhere but to a staging topic.
pub fn registry() -> Registry {
    Registry::new(posthog::park::only_staged, posthog::preset::EVENTS_TOPIC).with_edit_judge(judge_edit)
}

fn judge_edit(pipeline: &Pipeline, park: &Record, old: &Outgoing, new: &mut Outgoing) -> Result<(), BadEdit> {
    if is_lago(pipeline) {
        lago::records::judge_edit(old, new)
    } else {
        posthog::edits::judge(pipeline, park, old, new)
    }
}

/// Gives each pipeline the proof that its preset calls for. `clickhouse` is by the pipeline's name.
pub fn proofs(clickhouse: BTreeMap<String, ClickHouseSettings>) -> Proofs {
    Arc::new(move |replays, pipeline| {
        if let Some(problem) = pipeline.problem().filter(|_| !pipeline.replays_to_origin()) {
            bail!("{} cannot be replayed: {problem}", pipeline.name);
        }
        Ok(match () {
            () if pipeline.preset == "posthog" => Arc::new(Worker::new(replays, pipeline)?) as Arc<dyn Proof>,
            () if is_lago(&pipeline) => Arc::new(Processor::new(replays, pipeline, &clickhouse)?),
            () => Arc::new(NotParkedAgain { replays: replays.clone(), pipeline }),
        })
    })
}
