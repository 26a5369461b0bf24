//! What the workers of every feature share.

use std::ops::Deref;

use super::{Pipeline, Registry};
use crate::kafka::{Cluster, Clusters, Writer};
use crate::runtime::Runtime;
use crate::runtime::prelude::*;

pub struct Context {
    pub runtime: Arc<Runtime>,
    pub clusters: Clusters,
    pub pipelines: Registry,
}

impl Deref for Context {
    type Target = Arc<Runtime>;

    fn deref(&self) -> &Self::Target {
        &self.runtime
    }
}

impl Context {
    /// As `Runtime::spawn`, for a worker that needs the clusters or the pipelines.
    pub fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let context = self.clone();
        self.runtime.spawn(name, move |_| work(&context));
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Cluster>> {
        self.clusters.get(name)
    }

    /// The pipelines that have this one's dead-letter topic, itself among them. Two names can be of one cluster.
    pub fn sharing_dlq(&self, pipeline: &Pipeline) -> Vec<Arc<Pipeline>> {
        let brokers = |pipeline: &Pipeline| self.cluster(&pipeline.dlq_cluster).ok().map(|it| &it.config.brokers);
        let shares =
            |other: &&Arc<Pipeline>| other.dlq_topic == pipeline.dlq_topic && brokers(other) == brokers(pipeline);
        self.pipelines.all().iter().filter(shares).cloned().collect()
    }

    /// `None` with `--read-only`.
    pub fn writer(&self) -> Option<Writer> {
        self.permit.as_ref().map(Writer::new)
    }
}
