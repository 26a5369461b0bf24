//! A run's source, read a page at a time from its cursor.

mod parks;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use anyhow::Result;

use super::{Cursor, Item, Plan, Replays, RunRecords};
use crate::kafka::{Reader, Span};
use crate::pipeline::{Pipeline, PipelineId};
use crate::record::{Position, Record};
use crate::runtime::{Job, Priority};
use crate::vendors::Picked;

/// The most records and bytes of a page.
pub const PAGE: (usize, usize) = (20_000, 12_000_000);
pub const EXPIRED: &str = "it expired, or its topic was made again, after the plan";

pub struct Feed {
    pub replays: Replays,
    pub id: String,
    pub number: PipelineId,
    pub pipeline: Arc<Pipeline>,
    pub plan: Arc<Plan>,
    pub picked: Option<Arc<Picked>>,
    pub records: RunRecords,
    /// Of the dead letters, or of the raw topic for a backfill that reads it.
    reader: Option<Reader>,
    /// The items after a cursor.
    page: (Cursor, Vec<Item>),
}

impl Feed {
    pub fn new(replays: &Replays, id: &str, number: PipelineId, plan: &Arc<Plan>, picked: Option<Arc<Picked>>) -> Self {
        let pipeline = replays.context.pipelines.get(number);
        Self {
            records: RunRecords::new(replays, id, &pipeline, plan),
            replays: replays.clone(),
            id: id.to_owned(),
            number,
            pipeline,
            plan: plan.clone(),
            picked,
            reader: None,
            page: Default::default(),
        }
    }

    pub fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize, job: &Job) -> Result<Vec<Item>> {
        if to.is_some_and(|to| from >= to) {
            return Ok(Vec::new());
        }
        if *from < self.page.0 || self.page.1.last().is_none_or(|last| *from >= last.after) {
            self.page.1.clear();
            let mut items = match &self.plan.clone().backfill {
                None => self.read_parks(from.slot(), job)?,
                Some(backfill) => self.read_backfill(backfill, from, job)?,
            };
            for item in &mut items {
                item.load.iter_mut().for_each(|(_, record)| record.stamp(&self.id, &item.origin));
            }
            self.page = (from.clone(), items);
        }
        let rest = &self.page.1[self.page.1.partition_point(|item| item.after <= *from)..];
        Ok(rest.iter().take_while(|item| to.is_none_or(|to| item.after <= *to)).take(most).cloned().collect())
    }

    /// The first of `wanted`, as many as fit in `most_bytes`, each with what `make` makes of its record unless that is gone.
    pub fn fetch<T>(
        &mut self,
        topic: &str,
        wanted: &[Position],
        most_bytes: usize,
        job: &Job,
        make: impl Fn(usize, &Record) -> T,
    ) -> Result<Vec<Option<T>>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let context = &self.replays.context;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none if topic == self.pipeline.dlq_topic => {
                none.insert(Reader::for_scans(context.cluster(&self.pipeline.dlq_cluster)?, topic, Priority::Outcomes)?)
            }
            none => none.insert(Reader::uncommitted(context.cluster(&self.pipeline.cluster)?, topic)?),
        };
        let spans = reader.cluster().spans(topic)?;
        let holds = |at: &&Position| {
            spans
                .iter()
                .any(|span: &Span| span.partition == at.partition && (span.start..span.end).contains(&at.offset))
        };
        let (mut found, mut bytes) = (Vec::new(), 0);
        for rising in wanted.chunk_by(|a, b| a.partition == b.partition && a.offset < b.offset) {
            let first = found.len();
            reader.visit(&rising.iter().filter(holds).copied().collect::<Vec<_>>(), job, |record| {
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
}
