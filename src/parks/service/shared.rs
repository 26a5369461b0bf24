//! The index and the ledger, as the workers and the requests share them.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use crate::kafka::Subscription;
use crate::parks::shape::Shaper;
use crate::parks::{Decoded, Index, ParkState, PipelineIndex, Standings};
use crate::pipeline::{Context, Format, Pipeline, PipelineId};
use crate::runtime::prelude::*;
use crate::schema::SchemaWait;

/// Says what has become of each park. The ledger does.
pub trait StandingsSource: Send + Sync {
    /// Changes whenever the state of a park may have.
    fn version(&self) -> u64;

    /// Lends the states as they are now. Whoever needs the index too takes it inside `work`.
    fn lend(&self, work: &mut dyn FnMut(&dyn Standings));

    /// Waits until the states are up to date. A failure only leaves them unknown, and shows among the sources.
    fn catch_up(&self, job: &Job);
}

pub struct SharedIndex {
    pub(super) context: Arc<Context>,
    pub(super) shaper: Shaper,
    pub(super) ledger: Arc<dyn StandingsSource>,
    /// Whoever holds both takes the ledger first.
    pub(super) index: RwLock<Index>,
    pub(super) changes: AtomicU64,
}

impl SharedIndex {
    /// Changes whenever an answer may have.
    pub fn version(&self) -> u64 {
        self.changes.load(Ordering::Relaxed).wrapping_add(self.ledger.version())
    }

    pub(super) fn changed(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// Looks at the index. It holds up the readers, so it must not wait for anything, nor ask for the ledger.
    pub fn read<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.index.read())
    }

    /// Changes one pipeline's part, and moves the version if anything that is shown has moved.
    pub(super) fn edit<T>(&self, pipeline: PipelineId, change: impl FnOnce(&mut PipelineIndex) -> T) -> T {
        let mut all = self.index.write();
        let index = all.include(pipeline, &self.context.pipelines.get(pipeline).name);
        let shown = |it: &PipelineIndex| (it.progress(), it.listed(), it.held_back, it.retention, it.error.clone());
        let (before, answer) = (shown(index), change(index));
        index.loaded = index.progress().is_some_and(|(read, all)| read == all || index.loaded);
        if before != shown(index) {
            self.changed();
        }
        answer
    }

    pub fn with_standings<T>(&self, work: impl FnOnce(&dyn Standings) -> T) -> T {
        let (mut work, mut answer) = (Some(work), None);
        self.ledger.lend(&mut |standings| answer = work.take().map(|work| work(standings)));
        answer.unwrap_or_else(|| unreachable!("`lend` calls its work"))
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Index, &dyn Standings) -> T) -> T {
        self.with_standings(|standings| question(&self.index.read(), standings))
    }

    pub fn decode(&self, format: &dyn Format, record: &Record) -> Decoded {
        Decoded::new(&self.shaper, format, record)
    }

    pub fn state(&self, pipeline: PipelineId, park: &Decoded) -> Option<ParkState> {
        self.with_standings(|standings| standings.state(pipeline, park.key()))
    }

    pub fn await_ledger(&self, job: &Job) {
        self.ledger.catch_up(job);
    }

    /// For the records of a pipeline's parks, which the index does not keep.
    pub fn reader(&self, pipeline: PipelineId) -> Result<Subscription> {
        let dlq = self.context.pipelines.get(pipeline).dlq();
        Ok(Subscription::scanning(self.context.cluster(&dlq.cluster)?, &dlq.name, Priority::Parks))
    }

    /// Hands out those of a pipeline's parks at `sorted` that still exist, decoded by their schemas.
    pub fn visit_decoded(
        &self,
        pipeline: &Pipeline,
        sorted: &[Position],
        job: &Job,
        mut take: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut decoder = self.context.decoder(&pipeline.dlq(), SchemaWait::Patiently);
        self.reader(pipeline.id)?.visit(sorted, job, |record| take(&decoder.decode(record)))
    }
}
