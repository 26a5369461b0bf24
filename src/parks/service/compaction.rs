//! Drops the parks that compaction has removed. Unlike retention, it leaves no sign in a topic's offsets.

use std::collections::HashSet;
use std::ops::ControlFlow::Continue;

use anyhow::Result;

use super::Parks;
use crate::kafka::Span;
use crate::pipeline::PipelineId;
use crate::runtime::Job;

impl Parks {
    /// Reads a compacted topic again, as far as it is indexed. It does nothing for any other topic.
    pub fn forget_compacted(&self, number: PipelineId, job: &Job) -> Result<()> {
        let (context, pipeline) = (&self.0.context, &self.0.context.pipelines.get(number));
        let cluster = context.cluster(&pipeline.dlq_cluster)?;
        if !cluster.topic_settings(&pipeline.dlq_topic).is_ok_and(|settings| settings.compacted) {
            return Ok(());
        }
        job.stage(format!("Checking what compaction has left of {}", pipeline.dlq_topic));
        let (horizon, read_to) =
            self.read(|index| (index.horizon(), Vec::from_iter(index.shelves[number.0].cursors())));
        let spans: Vec<_> = read_to.iter().map(|&(partition, end)| Span { partition, start: 0, end }).collect();
        let mut left = HashSet::new();
        self.reader(number)?.scan(&spans, job, |record| {
            left.insert((record.partition, record.offset));
            Continue(())
        })?;
        let is_gone = |partition, offset| {
            spans.iter().any(|span| span.partition == partition && offset < span.end)
                && !left.contains(&(partition, offset))
        };
        let mut index = self.0.index.write();
        if horizon.same_topics(&index.horizon()) && index.shelves[number.0].forget(is_gone) > 0 {
            self.changed();
        }
        Ok(())
    }
}
