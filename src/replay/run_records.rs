//! Knows a run's own records wherever they show: on a target, on a retry topic, or among the dead letters.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use anyhow::Result;

use super::{Arrival, Clue, DoneWhen, Ends, Fingerprint, Place, Plan, Replays, Sight};
use crate::kafka::{Reader, Span};
use crate::pipeline::{NewParksKeep, Park, Pipeline, works_for};
use crate::record::{Identity, ORIGIN_HEADER, RUN_HEADER, Record};
use crate::runtime::Job;
use crate::vendors::lago::events;

/// How many strange groups' names are looked up, since anyone can write one into a header.
const MOST_STRANGERS: usize = 100;

pub struct RunRecords {
    replays: Replays,
    id: String,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    /// The slot and the event of each sent park, by its partition and offset.
    by_park: OnceCell<HashMap<(i32, i64), (u32, Identity)>>,
    by_event: OnceCell<HashMap<Identity, u32>>,
    /// For each group that a park has named: its place among the plan's followers, unless the run does not follow it.
    groups: HashMap<String, Option<u8>>,
}

impl RunRecords {
    pub fn new(replays: &Replays, id: &str, pipeline: &Arc<Pipeline>, plan: &Arc<Plan>) -> Self {
        let groups = plan.followers().into_iter().zip(0..).map(|(follower, at)| (follower.group, Some(at))).collect();
        let (by_park, by_event) = Default::default();
        let (replays, id, pipeline, plan) = (replays.clone(), id.to_owned(), pipeline.clone(), plan.clone());
        Self { replays, id, pipeline, plan, by_park, by_event, groups }
    }

    pub fn is_stamped(&self, record: &Record) -> bool {
        record.header(RUN_HEADER) == Some(self.id.as_bytes())
    }

    /// The slot that lists an event's parks.
    pub fn slot_of(&self, identity: Identity) -> Option<u32> {
        let list =
            || self.replays.with_run(&self.id, |run| run.sent_slots().iter().map(|it| it.identity).zip(0..).collect());
        self.by_event.get_or_init(|| list().unwrap_or_default()).get(&identity).copied()
    }

    /// The slot and the event of the park that a record with this run's headers was made from.
    pub fn sent_park(&self, record: &Record) -> Option<(u32, Identity)> {
        let origin = record.header_text(ORIGIN_HEADER).filter(|_| self.is_stamped(record))?;
        let (partition, offset) = origin.strip_prefix(&self.plan.dlq.topic)?.strip_prefix(':')?.split_once(':')?;
        let list = || {
            self.replays.with_run(&self.id, |run| {
                let slots = run.sent_slots().iter().zip(0..);
                slots.map(|(slot, place)| ((slot.park.partition, slot.park.offset), (place, slot.identity))).collect()
            })
        };
        let parks = self.by_park.get_or_init(|| list().unwrap_or_default());
        parks.get(&(partition.parse().ok()?, offset.parse().ok()?)).copied()
    }

    fn arrival(&self, record: &Record, target: usize) -> Option<Arrival> {
        let origin = record.header_text(ORIGIN_HEADER).filter(|_| self.is_stamped(record))?.into_owned();
        let event = events(&self.pipeline).and_then(|format| format.event(record.body()));
        let own = event.as_ref().map(|event| event.identity);
        let (slot, identity) = match self.plan.backfill {
            Some(_) => (self.slot_of(own?), own?),
            None => self.sent_park(record).map(|(slot, listed)| (Some(slot), own.unwrap_or(listed)))?,
        };
        Some(Arrival {
            slot,
            origin,
            identity,
            partial: event.is_some_and(|event| event.partial),
            bytes: Fingerprint::of(record.key.as_deref(), record.value.as_deref()),
            place: Place { target, partition: record.partition, offset: record.offset },
        })
    }

    /// Reads one target for this run's records. False if some of that range is gone.
    pub fn read_target(
        &self,
        reader: &mut Reader,
        (from, until): (&Ends, &Ends),
        job: &Job,
        take: &mut dyn FnMut(Arrival),
    ) -> Result<bool> {
        let topic = reader.topic().to_owned();
        let target = self.plan.targets.iter().position(|target| *target == topic).unwrap_or_default();
        let (mut spans, mut whole) = (reader.cluster().spans(&topic)?, true);
        for span in &mut spans {
            let wanted =
                Span { start: from.at(&topic, span.partition), end: until.at(&topic, span.partition), ..*span };
            whole &= wanted.offsets() == 0 || (wanted.start >= span.start && wanted.end <= span.end);
            (span.start, span.end) = (wanted.start.max(span.start), wanted.end.min(span.end));
        }
        let lost = reader.scan(&spans, job, |record| {
            self.arrival(record, target).into_iter().for_each(&mut *take);
            Continue(())
        })?;
        Ok(whole && lost == 0)
    }

    /// What a park, or a record on a retry topic, says of the run's records.
    pub fn failures(&mut self, record: &Record) -> impl Iterator<Item = Sight> + use<> {
        let (park, new_parks) = (self.pipeline.format.park(record).ok(), self.pipeline.format.new_parks());
        let identity = park.as_ref().map(|park| park.identity);
        if !matches!(self.plan.proof, DoneWhen::NoPark { .. }) {
            return [identity.map(Sight::EventParked), None].into_iter().flatten();
        }
        let follower = self.follower(park.as_ref().and_then(|park| park.recipients.as_deref()));
        let may_differ = new_parks != NewParksKeep::KeepHeaders;
        let failure = follower.zip(self.clue(record, park.as_ref()));
        // A consumer that carries a record's first origin along parks it again under the same identity.
        let same_event = identity.filter(|_| may_differ && follower == Some(0));
        [
            failure.map(|(follower, clue)| Sight::Failure { clue, follower, may_differ }),
            same_event.map(Sight::EventParked),
        ]
        .into_iter()
        .flatten()
    }

    /// `None` for a record that plainly is not the run's.
    fn clue(&self, record: &Record, park: Option<&Park>) -> Option<Clue> {
        if record.header(RUN_HEADER).is_some() {
            return self.sent_park(record).map(Clue::Headers);
        }
        let has_retries = self.plan.outputs().len() > 1;
        // Where a park names no topic, its offset may be that of a retry topic.
        let topic =
            park.and_then(|park| park.target.as_ref().or(self.pipeline.topic.as_ref().filter(|_| !has_retries)));
        if let Some(topic) = topic.filter(|topic| !self.plan.outputs().contains(&topic.as_str())) {
            let target = self.plan.targets.iter().position(|target| target == topic)?;
            if let Some((partition, offset)) = park.and_then(|park| park.origin) {
                return Some(Clue::Origin(Place { target, partition, offset }));
            }
        }
        Some(Clue::Bytes(match self.pipeline.format.outgoing(record) {
            Ok(failed) => Fingerprint::of(failed.key.as_deref(), failed.value.as_deref()),
            Err(_) => Fingerprint::of(record.key.as_deref(), record.value.as_deref()),
        }))
    }

    /// Which follower a failure belongs to. It is the plan's own unless it names a group that is seen to be another.
    fn follower(&mut self, group: Option<&str>) -> Option<u8> {
        let Some(group) = group.filter(|group| !is_own_group(&self.pipeline, &self.plan, group)) else {
            return Some(0);
        };
        let group = &*self.replays.context.pipelines.group_now(&self.plan.dlq.topic, group);
        if !self.groups.contains_key(group) && self.groups.len() < MOST_STRANGERS {
            let cluster = self.replays.target_cluster(&self.pipeline).ok();
            let reads =
                |topic: &String| cluster.is_some_and(|it| it.committed(group, topic).is_ok_and(|it| !it.is_empty()));
            self.groups.insert(group.to_owned(), (!self.plan.targets.iter().any(reads)).then_some(0));
        }
        self.groups.get(group).copied().unwrap_or(Some(0))
    }
}

/// Whether a park that names this group failed in the plan's own.
pub fn is_own_group(pipeline: &Pipeline, plan: &Plan, group: &str) -> bool {
    // A run's late parks can be searched for through a pipeline of another group, as with `--group`.
    works_for(group, &plan.group)
        || (pipeline.group.as_ref() == Some(&plan.group) && pipeline.is_own_group(group))
        || matches!(&plan.proof, DoneWhen::NoPark { aliases, .. } if aliases.iter().any(|alias| alias == group))
}
