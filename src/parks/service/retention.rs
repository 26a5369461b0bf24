//! Learns how long each topic keeps its parks, and drops those that compaction has removed.

use std::ops::ControlFlow::Continue;

use super::shared::SharedIndex;
use crate::kafka::Cluster;
use crate::parks::Retention;
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime};

/// How soon a pipeline that has been added is asked about.
const TICK: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_secs(60);
const EVERY_WHILE_UNKNOWN: Duration = Duration::from_secs(15);
const TOPICS_PER_REQUEST: usize = 100;

/// One for each cluster. Apart from the readers of parks, since a cluster that will not tell can take seconds to say so.
pub(super) fn start(shared: &Arc<SharedIndex>) -> Vec<PeriodicWorker<()>> {
    let start = |cluster: &Arc<Cluster>| {
        let (parks, cluster, (due, compacted)) = (shared.clone(), cluster.clone(), Default::default());
        let mut reader = RetentionReader {
            parks,
            cluster,
            due,
            compacted,
            compaction: None,
            compaction_due: Instant::now() + EVERY,
        };
        PeriodicWorker::start(
            &shared.context,
            "park retention",
            |()| TICK,
            (),
            move |_: &Runtime| {
                reader.ask_for_settings();
                reader.follow_compaction();
            },
        )
    };
    shared.context.clusters.iter().map(start).collect()
}

struct RetentionReader {
    parks: Arc<SharedIndex>,
    cluster: Arc<Cluster>,
    /// When each pipeline's topic is next asked about.
    due: BTreeMap<PipelineId, Instant>,
    compacted: BTreeSet<PipelineId>,
    /// The reading of the compacted topics, which gives how long it took.
    compaction: Option<Task<Duration>>,
    compaction_due: Instant,
}

impl RetentionReader {
    fn ask_for_settings(&mut self) {
        let (all, began) = (self.parks.context.pipelines.all(), Instant::now());
        let own = all.iter().filter(|pipeline| pipeline.dlq_cluster == self.cluster.config.name);
        let due = Vec::from_iter(own.filter(|pipeline| self.due.get(&pipeline.id).is_none_or(|at| *at <= began)));
        for pipelines in due.chunks(TOPICS_PER_REQUEST) {
            let topics = Vec::from_iter(pipelines.iter().map(|pipeline| &*pipeline.dlq_topic).unique());
            let found = self.cluster.settings_of(&topics).unwrap_or_default();
            for pipeline in pipelines {
                let settings = found.get(&pipeline.dlq_topic);
                let retention = settings.map_or(Retention::Unknown, Retention::of);
                self.parks.edit(pipeline.id, |index| index.retention = retention);
                self.due.insert(pipeline.id, began + if settings.is_some() { EVERY } else { EVERY_WHILE_UNKNOWN });
                match settings.is_some_and(|settings| settings.compacted) {
                    true => self.compacted.insert(pipeline.id),
                    false => self.compacted.remove(&pipeline.id),
                };
            }
        }
    }

    fn follow_compaction(&mut self) {
        if let Some(took) = self.compaction.as_ref().and_then(Task::poll) {
            // Reading compacted topics again may take a twentieth of the time.
            self.compaction_due = Instant::now() + EVERY.max(took.unwrap_or_default() * 20);
            self.compaction = None;
        }
        if self.compaction.is_none() && !self.compacted.is_empty() && Instant::now() >= self.compaction_due {
            let (parks, compacted, began) = (self.parks.clone(), self.compacted.clone(), Instant::now());
            self.compaction = Some(self.parks.context.task(move |job| {
                compacted.into_iter().for_each(|pipeline| drop(parks.read_compacted_again(pipeline, job)));
                Ok(began.elapsed())
            }));
        }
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
        let (mut reader, mut left) = (self.reader(pipeline)?, BTreeMap::<i32, Vec<i64>>::new());
        job.stage(format!("Checking what compaction has left of {}", reader.topic()));
        let (epoch, spans) = self.read(|index| (index.of(pipeline).epoch, index.of(pipeline).known_spans()));
        reader.scan(&spans, job, |record| {
            left.entry(record.partition).or_default().push(record.offset);
            Continue(())
        })?;
        self.edit(pipeline, |index| {
            if index.epoch == epoch {
                spans.iter().for_each(|span| index.keep_only(*span, left.entry(span.partition).or_default()));
            }
        });
        Ok(())
    }
}
