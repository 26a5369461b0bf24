//! Scans on a bare `Reader`, for the callers that do not use `Subscription` yet.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;

use super::{Cluster, FetchMode, KafkaError, Reader, ReaderOptions, Span, Subscription};
use crate::record::{Position, Record};
use crate::runtime::{Job, Priority};

impl Reader {
    pub fn for_scans(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Result<Self, KafkaError> {
        Ok(Self::new(cluster, topic, ReaderOptions::new(priority, FetchMode::Scan)))
    }

    pub fn scan(&mut self, spans: &[Span], job: &Job, take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<u64> {
        Subscription::new(self.cluster(), self.topic(), self.options).scan(spans, job, take)
    }

    pub fn visit(&mut self, at: &[Position], job: &Job, take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<()> {
        Subscription::new(self.cluster(), self.topic(), self.options).visit(at, job, take)
    }
}
