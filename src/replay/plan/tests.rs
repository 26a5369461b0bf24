//! Parks and a pipeline for the tests of every proof.

use super::{Candidate, Reason};
use crate::pipeline::{Pipeline, PipelineId, Preset, ReplayTarget, Route};
use crate::replay::ledger::tests::{identity, park};

/// One selected park of the event `n`, which failed at the time 1000.
pub fn candidate(n: u32) -> Candidate {
    let parks = vec![park(n)];
    Candidate { identity: identity(n), parks, selected: 1, failed_at: 1000, came_at: 1000, ..Candidate::default() }
}

pub fn reasons(candidate: &Candidate) -> Vec<Reason> {
    candidate.objections.iter().map(|(reason, _)| *reason).collect()
}

/// A pipeline of the group `processor`, which reads `raw` and parks on `dlq`.
pub fn pipeline() -> Pipeline {
    Pipeline {
        id: PipelineId::default(),
        name: "orders".into(),
        preset: "custom".into(),
        format: Preset::custom(toml::from_str(r#"reason = "header.error""#).unwrap()).unwrap().format,
        cluster: "kafka".into(),
        topic: Some("raw".into()),
        group: Some("processor".into()),
        group_aliases: Vec::new(),
        retry_topics: Default::default(),
        dlq_topic: "dlq".into(),
        dlq_cluster: "kafka".into(),
        target: ReplayTarget::Origin,
        outputs: Vec::new(),
        start_hook: None,
        stop_hook: None,
        route: Route::Origin,
    }
}
