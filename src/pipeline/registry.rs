//! The pipelines that are being watched. More can be added at any time, and none is ever taken away.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{Pipeline, PipelineId};
use crate::kafka::Topic;

#[derive(Default)]
pub struct Registry(ArcSwap<Vec<Arc<Pipeline>>>);

impl Registry {
    /// Gives the pipeline its id. If its dead-letter topic already has a pipeline of that name, that one stays.
    pub fn add(&self, pipeline: &Pipeline) -> Arc<Pipeline> {
        let is_same = |known: &Arc<Pipeline>| known.name == pipeline.name && known.dlq() == pipeline.dlq();
        let before = self.0.rcu(|all| {
            let new = (!all.iter().any(is_same)).then(|| Pipeline { id: PipelineId(all.len()), ..pipeline.clone() });
            Vec::from_iter(all.iter().cloned().chain(new.map(Arc::new)))
        });
        self.get(PipelineId(before.iter().position(is_same).unwrap_or(before.len())))
    }

    /// In the order in which they were added.
    pub fn all(&self) -> Arc<Vec<Arc<Pipeline>>> {
        self.0.load_full()
    }

    pub fn get(&self, id: PipelineId) -> Arc<Pipeline> {
        self.0.load()[id.0].clone()
    }

    /// The pipelines whose dead letters are on this topic. Several groups can share one.
    pub fn parking_on(&self, topic: &Topic) -> Vec<Arc<Pipeline>> {
        self.0.load().iter().filter(|pipeline| pipeline.dlq() == *topic).cloned().collect()
    }

    /// The pipeline of this dead-letter topic that a park's name for its group stands for, if any does.
    pub fn owner_of_group(&self, dlq_topic: &str, name: &str) -> Option<Arc<Pipeline>> {
        self.0.load().iter().find(|pipeline| pipeline.dlq_topic == dlq_topic && pipeline.is_own_group(name)).cloned()
    }

    /// The present name of the group that a park names.
    pub fn group_now(&self, dlq_topic: &str, name: &str) -> String {
        self.owner_of_group(dlq_topic, name).and_then(|owner| owner.group.clone()).unwrap_or_else(|| name.to_owned())
    }
}
