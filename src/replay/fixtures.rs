//! Plans, parks and a pipeline for tests. The simulation in `tests/offline` includes this file too.

use parkwatch::pipeline::{ParkKey, Pipeline, PipelineId, Preset, ReplayTarget};
use parkwatch::record::{Identity, Position};
use parkwatch::replay::plan::{Candidate, Reason};
use parkwatch::replay::{Dlq, DoneWhen, Entry, Event, Listed, Plan, VERSION};

pub fn park(n: u32) -> Position {
    Position { partition: 0, offset: n.into(), timestamp: 1000 }
}

pub fn identity(n: u32) -> Identity {
    Identity::of(&[&n.to_be_bytes()])
}

pub fn listed(events: impl IntoIterator<Item = u32>) -> Vec<Listed> {
    let event = |n| Listed { identity: Some(identity(n)), parks: vec![park(n)], ..Listed::default() };
    events.into_iter().map(event).collect()
}

pub fn dlq(topic: &str) -> Dlq {
    Dlq { topic: topic.into(), cluster: None }
}

pub fn key(position: Position, event: u32) -> ParkKey<'static> {
    ParkKey { position, identity: identity(event), recipients: None }
}

pub fn plan(records: usize) -> Plan {
    Plan {
        pipeline: "orders".into(),
        version: VERSION,
        dlq: dlq("dlq"),
        cluster: "kafka:9092".into(),
        targets: vec!["raw".into()],
        group: "processor".into(),
        proof: DoneWhen::Output { enriched: Some("enriched".into()), expanded: None },
        selection: "every waiting park".into(),
        records: records as u64,
        rate: 500,
        hash: Identity::ALGORITHM.into(),
        ..Plan::default()
    }
}

pub fn entry(id: &str, event: Event) -> Entry {
    Entry { v: VERSION, at: 0, id: id.into(), by: None, claim: None, seq: None, event }
}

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
        discovered: None,
    }
}
