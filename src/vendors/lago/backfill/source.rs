//! A page of a backfill's events, from the raw topic or from ClickHouse.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use super::pick::{Exclusions, Picked};
use crate::record::{Identity, Millis, Outgoing, Position, Record};
use crate::replay::{Backfill, BackfillSource, Cursor, EXPIRED, Feed, Item, PAGE};
use crate::runtime::{Job, now};
use crate::vendors::lago::clickhouse::{ClickHouse, WhichRows};
use crate::vendors::lago::events;
use crate::vendors::lago::records::StoredEvent;

const NO_METADATA: &str = "its source_metadata is no object";

/// ClickHouse as a backfill's source.
struct Store<'a> {
    warehouse: ClickHouse,
    backfill: &'a Backfill,
    ingested_until: Millis,
    sieve: &'a Exclusions,
}

impl Feed {
    /// When an item came to the raw topic, for a backfill that reads it.
    pub fn came_at(&self, item: &Item) -> Option<Millis> {
        let place = match item.after {
            Cursor::First(behind) => self.plan.backfill.as_ref()?.first.get(behind.checked_sub(1)? as usize)?,
            ref place => place,
        };
        let Picked::Kafka(positions) = self.picked.as_deref()? else { return None };
        find(positions, place).map(|at| at.timestamp)
    }

    /// The events of `first` that are left, or else the next of the others.
    pub fn read_backfill(&mut self, backfill: &Backfill, from: &Cursor, job: &Job) -> Result<Vec<Item>> {
        let picked = match self.picked.take() {
            Some(picked) => picked,
            None => Arc::new(self.replays.pick_again(self.number, &self.id, backfill, job)?),
        };
        self.picked = Some(picked.clone());
        let first: Vec<&Cursor> = backfill.first.iter().filter(|place| backfill.turn_of(place) > *from).collect();
        let mut items = match (&*picked, &backfill.source) {
            (Picked::Kafka(positions), _) => {
                let mut wanted: Vec<_> = first.iter().filter_map(|place| find(positions, place)).collect();
                if wanted.is_empty() {
                    let rest = &positions[positions.partition_point(|at| Cursor::past(*at) <= *from)..];
                    wanted.extend(rest.iter().filter(|at| !backfill.first.contains(&Cursor::past(**at))).take(PAGE.0));
                }
                self.read_raw(&wanted, backfill.partial, job)?
            }
            (Picked::Clickhouse(sieve), &BackfillSource::Clickhouse { ingested_until }) => {
                let warehouse = self.replays.warehouse(&self.pipeline)?;
                let warehouse = warehouse.context("this backfill reads ClickHouse, and the profile names none")?;
                let store = Store { warehouse, backfill, ingested_until, sieve };
                match self.read_first_stored(&store, &first, job)? {
                    items if items.is_empty() => self.read_stored(&store, from, job)?,
                    items => items,
                }
            }
            (Picked::Clickhouse(_), BackfillSource::Kafka { .. }) => bail!("the selection does not fit the plan"),
        };
        items.iter_mut().for_each(|item| item.after = backfill.turn_of(&item.after));
        items.sort_by(|a, b| a.after.cmp(&b.after));
        Ok(items)
    }

    fn read_raw(&mut self, wanted: &[Position], partial: bool, job: &Job) -> Result<Vec<Item>> {
        let pipeline = self.pipeline.clone();
        let (format, raw) =
            events(&pipeline).zip(pipeline.topic.as_deref()).context("the pipeline has no raw events")?;
        let found = self.fetch(raw, wanted, PAGE.1, job, |_, record| {
            let edited = format.backfill(record.body(), partial).ok_or(NO_METADATA);
            let copy = |value| (0, Outgoing { value: Some(value), ..Outgoing::copy_of(record) });
            (format.event(record.body()).map(|event| event.identity), edited.map(copy))
        })?;
        let item = |(at, found): (&Position, Option<(Option<Identity>, _)>)| {
            let (origin, (identity, load)) = (format!("{raw}:{at}"), found.unwrap_or((None, Err(EXPIRED))));
            let identity = identity.unwrap_or_else(|| Identity::of(&[origin.as_bytes()]));
            Item { slot: self.records.slot_of(identity), origin, after: Cursor::past(*at), identity, partial, load }
        };
        Ok(wanted.iter().zip(found).map(item).collect())
    }

    fn read_first_stored(&mut self, store: &Store, first: &[&Cursor], job: &Job) -> Result<Vec<Item>> {
        let transactions: Vec<String> = first.iter().filter_map(|place| Some(place.as_stored()?.transaction)).collect();
        if transactions.is_empty() {
            return Ok(Vec::new());
        }
        let mut page = self.read_rows(store, WhichRows::Of(&transactions))?;
        page.retain(|event| first.contains(&&Cursor::after(event)));
        self.rebuild(store, &page, WhichRows::Of(&transactions), job)
    }

    fn read_stored(&mut self, store: &Store, from: &Cursor, job: &Job) -> Result<Vec<Item>> {
        let mut last = from.as_stored();
        loop {
            job.check()?;
            let mut page = self.read_rows(store, WhichRows::After(last.as_ref()))?;
            let Some((start, end)) = page.first().cloned().zip(page.last().cloned()) else { return Ok(Vec::new()) };
            page.retain(|event| !store.backfill.first.contains(&Cursor::after(event)));
            let items = self.rebuild(store, &page, WhichRows::Between(&start, &end), job)?;
            if !items.is_empty() {
                return Ok(items);
            }
            last = Some(end);
        }
    }

    fn read_rows(&self, store: &Store, rows: WhichRows) -> Result<Vec<StoredEvent>> {
        let page = store.warehouse.events(&store.backfill.scope, store.ingested_until, rows, true);
        Ok(self.replays.context.tokio.block_on(page)?)
    }

    /// The events of `page` that go. What a raw row lacks comes from the event's enriched row, or from its park.
    fn rebuild(&mut self, store: &Store, page: &[StoredEvent], rows: WhichRows, job: &Job) -> Result<Vec<Item>> {
        let (pipeline, partial) = (self.pipeline.clone(), store.backfill.partial);
        let format = events(&pipeline).context("the pipeline has no raw events")?;
        let going: Vec<_> =
            page.iter().filter_map(|event| Some((event, store.sieve.judge_stored(event).ok()?))).collect();
        let mut enriched = match partial && !going.is_empty() {
            true => {
                let scope = store.backfill.scope.widened();
                self.replays.context.tokio.block_on(store.warehouse.enriched_properties(&scope, rows))?
            }
            false => Default::default(),
        };
        let item = |(event, (time, identity)): (&StoredEvent, (Millis, Identity))| {
            let properties = enriched.remove(&identity);
            let is_lost = partial && properties.is_none() && store.sieve.is_exact(identity);
            let exact =
                StoredEvent { time, properties: properties.or_else(|| event.properties.clone()), ..event.clone() };
            Item {
                slot: self.records.slot_of(identity),
                origin: format!("clickhouse:{}", event.identity()),
                after: Cursor::after(event),
                identity,
                partial,
                load: if is_lost { Err(EXPIRED) } else { Ok((0, format.rebuild(&exact, partial, now()))) },
            }
        };
        let mut items: Vec<Item> = going.into_iter().map(item).collect();
        let mut parked: Vec<(Position, usize)> = self.replays.with_run(&self.id, |run| {
            let exact = items.iter().zip(0..).filter(|(item, _)| store.sieve.is_exact(item.identity));
            exact.filter_map(|(item, i)| Some((run.slots.get(item.slot? as usize)?.park, i))).collect()
        })?;
        parked.sort_unstable();
        let parks: Vec<Position> = parked.iter().map(|(park, _)| *park).collect();
        let replay = |_, park: &Record| {
            let record = pipeline.format.outgoing(park).map_err(|why| why.0)?;
            let value = record.value.as_deref().and_then(|value| format.backfill(value, false)).ok_or(NO_METADATA)?;
            Ok((0, Outgoing { value: Some(value), ..record }))
        };
        for ((_, i), found) in
            parked.into_iter().zip(self.fetch(&pipeline.dlq_topic, &parks, usize::MAX, job, replay)?)
        {
            items[i].load = found.unwrap_or(Err(EXPIRED));
        }
        Ok(items)
    }
}

fn find(positions: &[Position], place: &Cursor) -> Option<Position> {
    positions.binary_search_by(|at| Cursor::past(*at).cmp(place)).ok().map(|found| positions[found])
}
