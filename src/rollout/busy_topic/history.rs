//! Reads the busy topic's past, every record of it, as slowly as the budget demands.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;

use super::fold::Fold;
use crate::kafka::{Cluster, scan};
use crate::pipeline::Context;
use crate::record::Millis;
use crate::runtime::{Job, Priority, now};

/// The fold's clock stays at the launch, so that a long read does not outlast the loops that it finds.
pub fn read(context: &Context, cluster: &Arc<Cluster>, topic: &str, from: Option<Millis>, job: &Job) -> Result<Fold> {
    job.stage(format!("Reading {topic}"));
    let spans = from.map_or_else(|| cluster.spans(topic), |time| cluster.spans_since(topic, time))?;
    let mut fold = Fold::new(topic, &context.config.loops, now());
    let expired = scan(cluster, topic, &spans, Priority::Events, job, |record| {
        let at = if (0..fold.now).contains(&record.timestamp) { record.timestamp } else { fold.now };
        fold.since = fold.since.min(at);
        fold.add(record, at);
        ControlFlow::Continue(())
    })?;
    fold.since = from.unwrap_or(fold.since);
    fold.lose(expired);
    Ok(fold)
}
