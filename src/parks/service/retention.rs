//! Learns how long each topic keeps its parks, and drops those that compaction has removed.

use std::ops::ControlFlow::Continue;

use super::shared::SharedIndex;
use crate::kafka::{Cluster, Span};
use crate::parks::Retention;
use crate::pipeline::{Pipeline, PipelineId, Watcher, Watchers};
use crate::runtime::prelude::*;

/// Apart from the readers of parks, since a cluster that will not tell can take seconds to say so.
pub(super) fn start(shared: &Arc<SharedIndex>) -> Watchers<RetentionReader> {
    let parks = shared.clone();
    let make = move |pipeline: &Arc<Pipeline>, cluster: &Arc<Cluster>| {
        let (parks, pipeline, cluster) = (parks.clone(), pipeline.clone(), cluster.clone());
        Some(RetentionReader { parks, pipeline, cluster, retention: Retention::Unknown, compaction_due: None })
    };
    Watchers::start(&shared.context, "park retention", |pipeline| &pipeline.dlq_cluster, make)
}

pub(super) struct RetentionReader {
    parks: Arc<SharedIndex>,
    pipeline: Arc<Pipeline>,
    cluster: Arc<Cluster>,
    retention: Retention,
    /// `None` in the first round, when the topic has only just been read.
    compaction_due: Option<Instant>,
}

impl Watcher for RetentionReader {
    type Reading = ();

    fn begin(&mut self) -> Option<String> {
        let (settings, started) = (self.cluster.topic_settings(&self.pipeline.dlq_topic).ok(), Instant::now());
        self.retention = settings.as_ref().map_or(Retention::Unknown, Retention::of);
        self.parks.edit(self.pipeline.id, |index| index.retention = self.retention);
        let is_due =
            self.compaction_due.replace(self.compaction_due.unwrap_or(started)).is_some_and(|at| started >= at);
        if is_due && settings.is_some_and(|settings| settings.compacted) {
            drop(self.parks.read_compacted_again(self.pipeline.id, &Job::default()));
            // Reading a compacted topic again may take a twentieth of the time.
            self.compaction_due = Some(started + started.elapsed() * 20);
        }
        None
    }

    fn reading(&self) {}

    fn interval(&self) -> Duration {
        Duration::from_secs(if self.retention == Retention::Unknown { 15 } else { 60 })
    }
}

impl SharedIndex {
    /// Drops the parks that compaction has removed. It does nothing for a topic that is not compacted.
    pub fn forget_compacted(&self, pipeline: PipelineId, job: &Job) -> Result<()> {
        let dlq = self.context.pipelines.get(pipeline).dlq();
        let settings = self.context.cluster(&dlq.cluster)?.topic_settings(&dlq.name);
        let is_compacted = settings.is_ok_and(|settings| settings.compacted);
        if is_compacted { self.read_compacted_again(pipeline, job) } else { Ok(()) }
    }

    /// Unlike retention, compaction leaves no sign in a topic's offsets.
    fn read_compacted_again(&self, pipeline: PipelineId, job: &Job) -> Result<()> {
        let (mut reader, mut left) = (self.reader(pipeline)?, HashSet::new());
        job.stage(format!("Checking what compaction has left of {}", reader.topic()));
        let (epoch, read_to) = self.read(|index| (index.of(pipeline).epoch, index.of(pipeline).cursors()));
        let spans: Vec<_> = read_to.iter().map(|(&partition, &end)| Span { partition, start: 0, end }).collect();
        reader.scan(&spans, job, |record| {
            left.insert((record.partition, record.offset));
            Continue(())
        })?;
        let is_gone = |partition, offset| {
            read_to.get(&partition).is_some_and(|end| offset < *end) && !left.contains(&(partition, offset))
        };
        self.edit(pipeline, |index| {
            if index.epoch == epoch {
                index.forget(is_gone);
            }
        });
        Ok(())
    }
}
