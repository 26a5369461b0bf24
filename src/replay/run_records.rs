//! Knows a run's own records by the headers that it gave them.

use std::ops::ControlFlow::Continue;
use std::sync::OnceLock;

use super::ledger::Slot;
use super::quick_map::QuickMap;
use super::sender::TargetOffset;
use super::{Arrival, Ends, Fingerprint, Plan, ReplayContext, Run};
use crate::kafka::{Cluster, Span, Subscription};
use crate::pipeline::{Pipeline, Retrying};
use crate::record::{ORIGIN_HEADER, RUN_HEADER};
use crate::runtime::prelude::*;

type SlotsByPark = QuickMap<(i32, i64), (u32, Identity)>;

/// A cheap handle.
#[derive(Clone)]
pub struct RunRecords {
    pub replays: ReplayContext,
    pub id: String,
    pub pipeline: Arc<Pipeline>,
    pub plan: Arc<Plan>,
    /// The slot and the event of each sent park, by its partition and offset.
    by_park: Arc<OnceLock<SlotsByPark>>,
    by_event: Arc<OnceLock<QuickMap<Identity, u32>>>,
}

impl RunRecords {
    pub fn new(replays: &ReplayContext, id: &str, pipeline: &Arc<Pipeline>) -> Result<Self> {
        let plan = replays.with_run(id, |run| run.plan.clone())?;
        let (by_park, by_event) = Default::default();
        Ok(Self { replays: replays.clone(), id: id.to_owned(), pipeline: pipeline.clone(), plan, by_park, by_event })
    }

    pub fn with_run<T>(&self, read: impl FnOnce(&Run) -> T) -> Result<T> {
        self.replays.with_run(&self.id, read)
    }

    pub fn target_cluster(&self) -> Result<&Arc<Cluster>> {
        self.replays.target_cluster(&self.pipeline)
    }

    pub fn is_stamped(&self, record: &Record) -> bool {
        record.header(RUN_HEADER) == Some(self.id.as_bytes())
    }

    /// The slot that lists an event's parks, by the identity that it has before the run's edit or after.
    pub fn slot_of(&self, identity: Identity) -> Option<u32> {
        let list = || {
            self.with_run(|run| {
                let renamed = run.slots.renamed().map(|(place, becomes)| (becomes, place));
                run.slots.sent().map(|slot| (slot.identity, slot.place)).chain(renamed).collect()
            })
        };
        self.by_event.get_or_init(|| list().unwrap_or_default()).get(&identity).copied()
    }

    /// The slot and the event of the park that a record with this run's headers was made from.
    pub fn sent_park(&self, record: &Record) -> Option<(u32, Identity)> {
        let origin = record.header_text(ORIGIN_HEADER).filter(|_| self.is_stamped(record))?;
        let (partition, offset) = origin.strip_prefix(&self.plan.dlq.topic)?.strip_prefix(':')?.split_once(':')?;
        let entry = |slot: Slot| ((slot.park.partition, slot.park.offset), (slot.place, slot.identity));
        let list = || self.with_run(|run| run.slots.sent().map(entry).collect());
        let parks = self.by_park.get_or_init(|| list().unwrap_or_default());
        parks.get(&(partition.parse().ok()?, offset.parse().ok()?)).copied()
    }

    fn arrival(&self, record: &Record, target: usize) -> Option<Arrival> {
        let origin = record.header_text(ORIGIN_HEADER).filter(|_| self.is_stamped(record))?.into_owned();
        let format = &self.pipeline.format;
        let event = format.event_of(record).filter(|_| !self.plan.is_copy());
        let own = event.map(|(identity, _)| identity);
        let (slot, identity) = match self.plan.backfill {
            Some(_) => (self.slot_of(own?), own?),
            None => self.sent_park(record).map(|(slot, listed)| (Some(slot), own.unwrap_or(listed)))?,
        };
        Some(Arrival {
            slot,
            origin,
            identity,
            partial: event.is_some_and(|(_, partial)| partial),
            bytes: Fingerprint::of_record(record),
            place: TargetOffset { target, partition: record.partition, offset: record.offset },
            is_retry: self.plan.retries_on_target()
                && (format.recognises(record) || format.retrying(record) != Retrying::No),
        })
    }

    /// Reads a target, with its uncommitted records. Gives how many offsets were deleted before they were read.
    pub fn scan_target(&self, topic: &str, spans: &[Span], job: &Job, mut take: impl FnMut(&Record)) -> Result<u64> {
        let mut reader = Subscription::scanning(self.target_cluster()?, topic, Priority::Outcomes).uncommitted();
        reader.scan(spans, job, |record| {
            take(record);
            Continue(())
        })
    }

    /// Reads the targets for this run's records. False if some of that range is gone.
    pub fn read_targets(&self, from: &Ends, until: &Ends, job: &Job, take: &mut dyn FnMut(Arrival)) -> Result<bool> {
        let (cluster, mut whole) = (self.target_cluster()?, true);
        for (target, topic) in self.plan.targets.iter().enumerate() {
            let mut spans = cluster.spans(topic)?;
            for span in &mut spans {
                let wanted =
                    Span { start: from.at(topic, span.partition), end: until.at(topic, span.partition), ..*span };
                whole &= span.covers(&wanted);
                (span.start, span.end) = (wanted.start.max(span.start), wanted.end.min(span.end));
            }
            let take_own = |record: &Record| self.arrival(record, target).into_iter().for_each(&mut *take);
            whole &= self.scan_target(topic, &spans, job, take_own)? == 0;
        }
        Ok(whole)
    }
}
