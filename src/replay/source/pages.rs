//! A run's source, read a page at a time from its cursor.

use std::ops::ControlFlow::{Break, Continue};

use crate::kafka::Subscription;
use crate::replay::{Cursor, RunRecords, SourceItem};
use crate::runtime::prelude::*;

/// The most records and bytes of a page.
pub const PAGE_RECORDS: usize = 20_000;
pub const PAGE_BYTES: usize = 12_000_000;
pub const EXPIRED: &str = "it expired, or its topic was made again, after the plan";

/// Gives the same records for the same cursor on any host, so that any holder can carry on.
pub trait ReplaySource: Send + Sync {
    /// The next records after `from`, in the order of their cursors. Empty only at the source's end.
    fn page(&self, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>>;
}

/// The page that a holder is sending from.
#[derive(Default)]
pub struct CurrentPage {
    from: Cursor,
    items: Vec<SourceItem>,
}

impl CurrentPage {
    /// The records after `from`, stamped with the run's headers. They come from `source` if this page has none.
    pub fn after(
        &mut self,
        from: &Cursor,
        source: &dyn ReplaySource,
        run: &RunRecords,
        job: &Job,
    ) -> Result<&[SourceItem]> {
        if *from < self.from || self.items.last().is_none_or(|last| *from >= last.after) {
            self.items.clear();
            (self.items, self.from) = (source.page(run, from, job)?, from.clone());
            for item in &mut self.items {
                item.load.iter_mut().for_each(|(_, record)| record.stamp(&run.id, &item.origin));
            }
        }
        Ok(&self.items[self.items.partition_point(|item| item.after <= *from)..])
    }
}

/// The first of `wanted`, as many as fit in `most_bytes`, each with what `make` makes of its record unless that is gone.
/// They are on the pipeline's dead-letter topic, or else on its input.
pub fn fetch_page<T>(
    run: &RunRecords,
    topic: &str,
    wanted: &[Position],
    most_bytes: usize,
    job: &Job,
    make: impl Fn(usize, &Record) -> T,
) -> Result<Vec<Option<T>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (context, pipeline) = (&run.replays.context, &run.pipeline);
    let mut reader = match topic == pipeline.dlq_topic {
        true => Subscription::scanning(context.cluster(&pipeline.dlq_cluster)?, topic, Priority::Outcomes),
        false => Subscription::scanning(context.cluster(&pipeline.cluster)?, topic, Priority::Outcomes).uncommitted(),
    };
    let spans = reader.cluster().spans(topic)?;
    let is_kept = |at: &&Position| {
        spans.iter().any(|span| span.partition == at.partition && (span.start..span.end).contains(&at.offset))
    };
    let (mut found, mut bytes) = (Vec::new(), 0);
    for rising in wanted.chunk_by(|a, b| a.partition == b.partition && a.offset < b.offset) {
        let first = found.len();
        reader.visit(&rising.iter().filter(is_kept).copied().collect::<Vec<_>>(), job, |record| {
            found.resize_with(first + rising.partition_point(|at| *at < record.position()), || None);
            found.push(Some(make(found.len(), record)));
            bytes += record.size();
            if bytes < most_bytes { Continue(()) } else { Break(()) }
        })?;
        if bytes >= most_bytes {
            break;
        }
        found.resize_with(first + rising.len(), || None);
    }
    Ok(found)
}
