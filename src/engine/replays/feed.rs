//! A run's source, read a page at a time from its cursor.

use std::collections::HashMap;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::Replays;
use crate::engine::now;
use crate::formats::{HazardKind, Identity, Millis, Outgoing, Pipeline, Position, Record, Stored};
use crate::io::kafka::{Reader, Span};
use crate::io::{Job, Priority};
use crate::ledger::{Backfill, Cursor, Plan, Proof, Source};
use crate::replay::{Item, Picked};

/// The most records and bytes of a page.
const PAGE: (usize, usize) = (20_000, 12_000_000);
const EXPIRED: &str = "it expired, or its topic was made again, after the plan";

pub(super) struct Feed {
    replays: Replays,
    id: String,
    number: usize,
    pipeline: Arc<Pipeline>,
    plan: Arc<Plan>,
    picked: Option<Arc<Picked>>,
    /// A backfill's listed events.
    slots: HashMap<Identity, u32>,
    reader: Option<Reader>,
    /// The items after a cursor.
    page: (Cursor, Vec<Item>),
}

impl Feed {
    pub fn new(replays: &Replays, id: &str, number: usize, picked: Option<Arc<Picked>>) -> Result<Self> {
        let (plan, slots) = replays.with_run(id, |run| {
            let slots = run.slots.iter().zip(0..).filter(|_| run.plan.backfill.is_some());
            (run.plan.clone(), slots.map(|(slot, place)| (slot.identity, place)).collect())
        })?;
        let (pipeline, page) = (replays.context.config.pipelines[number].clone(), Default::default());
        Ok(Self {
            replays: replays.clone(),
            id: id.to_owned(),
            number,
            pipeline,
            plan,
            picked,
            slots,
            reader: None,
            page,
        })
    }

    pub fn load(&mut self, from: &Cursor, to: Option<&Cursor>, most: usize, job: &Job) -> Result<Vec<Item>> {
        if to.is_some_and(|to| from >= to) {
            return Ok(Vec::new());
        }
        if *from < self.page.0 || self.page.1.last().is_none_or(|last| *from >= last.after) {
            self.page.1.clear();
            self.page = (from.clone(), self.read(from, job)?);
        }
        let rest = &self.page.1[self.page.1.partition_point(|item| item.after <= *from)..];
        Ok(rest.iter().take_while(|item| to.is_none_or(|to| item.after <= *to)).take(most).cloned().collect())
    }

    /// The slot and the identity of a record that this run sent, and whether it asks for a partial pass.
    pub fn recognise(&self, origin: &str, record: &Record) -> Option<(Option<u32>, Identity, bool)> {
        let event = self.pipeline.format.events().and_then(|format| format.event(record.body()));
        if self.plan.backfill.is_some() {
            return event.map(|event| (self.slots.get(&event.identity).copied(), event.identity, event.partial));
        }
        let (partition, offset) = origin.strip_prefix(&self.plan.dlq_topic)?.strip_prefix(':')?.split_once(':')?;
        let park: (i32, i64) = (partition.parse().ok()?, offset.parse().ok()?);
        let found = self.replays.with_run(&self.id, |run| {
            let place = run.slots.binary_search_by_key(&park, |slot| (slot.park.partition, slot.park.offset)).ok()?;
            Some((Some(place as u32), run.slots[place].identity, event.is_some_and(|event| event.partial)))
        });
        found.ok().flatten()
    }

    /// When an item came to the raw topic, for a backfill that reads it.
    pub fn came_at(&self, item: &Item) -> Option<Millis> {
        let (Some(Picked::Kafka(positions)), Cursor::Offset(partition, offset)) = (self.picked.as_deref(), &item.after)
        else {
            return None;
        };
        let at = positions.binary_search_by_key(&(*partition, *offset), |at| (at.partition, at.offset)).ok()?;
        Some(positions[at].timestamp)
    }

    fn read(&mut self, from: &Cursor, job: &Job) -> Result<Vec<Item>> {
        let plan = self.plan.clone();
        let mut items = match &plan.backfill {
            None => self.read_parks(from.slot(), job)?,
            Some(backfill) => {
                let picked = match self.picked.take() {
                    Some(picked) => picked,
                    None => Arc::new(self.replays.pick_again(self.number, &self.id, backfill, job)?),
                };
                self.picked = Some(picked.clone());
                match (&*picked, &backfill.source) {
                    (Picked::Kafka(positions), _) => self.read_raw(positions, from, backfill.partial, job)?,
                    (Picked::Clickhouse(sieve), Source::Clickhouse { ingested_until }) => self.read_stored(
                        backfill,
                        *ingested_until,
                        from,
                        |identity| sieve.bar(identity, Millis::MAX).is_none(),
                        job,
                    )?,
                    (Picked::Clickhouse(_), Source::Kafka { .. }) => {
                        anyhow::bail!("the selection does not fit the plan")
                    }
                }
            }
        };
        for item in &mut items {
            item.load.iter_mut().for_each(|(_, record)| record.stamp(&self.id, &item.origin));
        }
        Ok(items)
    }

    /// The first of `wanted`, as many as fit a page, each with its record unless that is gone.
    fn fetch<T>(
        &mut self,
        topic: (&str, &str),
        wanted: &[Position],
        job: &Job,
        make: impl Fn(&Record) -> T,
    ) -> Result<Vec<Option<T>>> {
        let cluster = self.replays.context.cluster(topic.0)?;
        let spans = cluster.spans(topic.1)?;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(Reader::for_scans(cluster, topic.1, Priority::Outcomes)?),
        };
        let holds = |at: &&Position| {
            spans
                .iter()
                .any(|span: &Span| span.partition == at.partition && (span.start..span.end).contains(&at.offset))
        };
        let (mut found, mut bytes) = (Vec::new(), 0);
        for lane in wanted.chunk_by(|a, b| a.partition == b.partition) {
            let first = found.len();
            reader.visit(&lane.iter().filter(holds).copied().collect::<Vec<_>>(), job, |record| {
                found.resize_with(first + lane.partition_point(|at| *at < record.position()), || None);
                found.push(Some(make(record)));
                bytes += record.size();
                if bytes < PAGE.1 { Continue(()) } else { Break(()) }
            })?;
            if bytes >= PAGE.1 {
                break;
            }
            found.resize_with(first + lane.len(), || None);
        }
        Ok(found)
    }

    fn read_parks(&mut self, first: usize, job: &Job) -> Result<Vec<Item>> {
        let (parks, identities): (Vec<Position>, Vec<Identity>) = self.replays.with_run(&self.id, |run| {
            run.slots.iter().skip(first).take(PAGE.0).map(|slot| (slot.park, slot.identity)).unzip()
        })?;
        if parks.is_empty() {
            return Ok(Vec::new());
        }
        let (pipeline, plan) = (self.pipeline.clone(), self.plan.clone());
        let found = self.fetch((&pipeline.dlq_cluster, &pipeline.dlq_topic), &parks, job, |record| {
            outgoing(&pipeline, &plan, record)
        })?;
        let passed = match &plan.proof {
            Proof::Worker { passed } => {
                Some((passed, self.replays.target_cluster(&pipeline)?.committed(&plan.group, &plan.dlq_topic)?))
            }
            _ => None,
        };
        // A worker that was pointed at the dead-letter topic since the plan has delivered what it passed.
        let is_passed = |park: &Position| {
            passed.as_ref().is_some_and(|(then, now)| {
                (then.get(park.partition as usize).copied().unwrap_or(0)
                    ..now.get(&park.partition).copied().unwrap_or(0))
                    .contains(&park.offset)
            })
        };
        let item = |(i, found): (usize, Option<Result<Loaded, _>>)| {
            let (place, park, identity) = ((first + i) as u32, &parks[i], identities[i]);
            let loaded = match found {
                _ if is_passed(park) => Err("the worker has read it from the dead-letter topic since the plan"),
                Some(Ok(loaded)) if loaded.identity != identity => Err(EXPIRED),
                found => found.unwrap_or(Err(EXPIRED)),
            };
            let (origin, partial) =
                (format!("{}:{park}", plan.dlq_topic), loaded.as_ref().is_ok_and(|loaded| loaded.partial));
            let load = loaded.map(|loaded| (loaded.target, loaded.record));
            Item { slot: Some(place), origin, after: Cursor::Slot(place + 1), identity, partial, load }
        };
        Ok(found.into_iter().enumerate().map(item).collect())
    }

    fn read_raw(&mut self, positions: &[Position], from: &Cursor, partial: bool, job: &Job) -> Result<Vec<Item>> {
        let rest = &positions[positions.partition_point(|at| Cursor::past(*at) <= *from)..];
        let (wanted, pipeline) = (&rest[..rest.len().min(PAGE.0)], self.pipeline.clone());
        let (format, raw) =
            pipeline.format.events().zip(pipeline.topic.as_deref()).context("the pipeline has no raw events")?;
        let found = self.fetch((&pipeline.cluster, raw), wanted, job, |record| {
            let edited = format.backfill(record.body(), partial).ok_or("its source_metadata is no object");
            let copy = |edited: Outgoing| Outgoing {
                value: edited.value,
                key: record.key.as_deref().map(Vec::from).or(edited.key),
                ..Outgoing::copy_of(record)
            };
            (format.event(record.body()).map(|event| event.identity), edited.map(|edited| (0, copy(edited))))
        })?;
        let item = |(at, found): (&Position, Option<(Option<Identity>, _)>)| {
            let (origin, (identity, load)) = (format!("{raw}:{at}"), found.unwrap_or((None, Err(EXPIRED))));
            let identity = identity.unwrap_or_else(|| Identity::of(&[origin.as_bytes()]));
            Item { slot: self.slots.get(&identity).copied(), origin, after: Cursor::past(*at), identity, partial, load }
        };
        Ok(wanted.iter().zip(found).map(item).collect())
    }

    fn read_stored(
        &self,
        backfill: &Backfill,
        until: Millis,
        from: &Cursor,
        goes: impl Fn(Identity) -> bool,
        job: &Job,
    ) -> Result<Vec<Item>> {
        let warehouse = self
            .replays
            .warehouse(&self.pipeline)?
            .context("this backfill reads ClickHouse, and the profile names none")?;
        let format = self.replays.topics(&self.pipeline)?.format;
        let mut last = match from.clone() {
            Cursor::Key(subscription, code, transaction, time) => {
                Some(Stored { subscription, code, transaction, time, ..Stored::default() })
            }
            _ => None,
        };
        let item = |event: &Stored| {
            let identity = Some(event.identity()).filter(|identity| goes(*identity))?;
            let after = Cursor::after(event);
            let (origin, load) =
                (format!("clickhouse:{identity}"), Ok((0, format.rebuild(event, backfill.partial, now()))));
            Some(Item {
                slot: self.slots.get(&identity).copied(),
                origin,
                after,
                identity,
                partial: backfill.partial,
                load,
            })
        };
        loop {
            job.check()?;
            let mut page =
                self.replays.context.tokio.block_on(warehouse.events(&backfill.scope, until, last.as_ref(), true))?;
            let items: Vec<Item> = page.iter().filter_map(item).collect();
            last = page.pop();
            if last.is_none() || !items.is_empty() {
                return Ok(items);
            }
        }
    }
}

struct Loaded {
    identity: Identity,
    partial: bool,
    target: usize,
    record: Outgoing,
}

/// Judges the park again, since the ledger is no authority on what is safe to send.
fn outgoing(pipeline: &Pipeline, plan: &Plan, record: &Record) -> Result<Loaded, &'static str> {
    let park = pipeline.format.park(record).map_err(|why| why.0)?;
    if let Some(hazard) = park.hazard.filter(|hazard| hazard.kind != HazardKind::PartlyProcessed) {
        return Err(hazard.why);
    }
    let target = match park.target.as_ref().or(pipeline.topic.as_ref()) {
        named if plan.proof == Proof::NoPark => {
            plan.targets.iter().position(|topic| Some(topic) == named).ok_or("its target is not in the plan")?
        }
        _ => 0,
    };
    Ok(Loaded {
        identity: park.identity,
        partial: park.partial,
        target,
        record: pipeline.format.outgoing(record).map_err(|why| why.0)?,
    })
}
