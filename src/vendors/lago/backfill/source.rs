//! Pages of a backfill's events, from the raw topic or from ClickHouse. The events of the plan's `first` go first.

use super::exclusions::Exclusions;
use crate::record::Outgoing;
use crate::replay::{
    Backfill, Cursor, EXPIRED, PAGE_BYTES, PAGE_RECORDS, ReplaySource, RunRecords, SourceItem, fetch_page,
};
use crate::runtime::prelude::*;
use crate::vendors::lago::{ClickHouse, Fields, Processor, StoredEvent, WhichRows, for_backfill, rebuild};

const NO_METADATA: &str = "its source_metadata is no object";

fn first_left<'a>(backfill: &'a Backfill, from: &Cursor) -> Vec<&'a Cursor> {
    backfill.first.iter().filter(|place| backfill.turn_of(place) > *from).collect()
}

fn in_turn(backfill: &Backfill, mut items: Vec<SourceItem>) -> Vec<SourceItem> {
    items.iter_mut().for_each(|item| item.after = backfill.turn_of(&item.after));
    items.sort_by(|a, b| a.after.cmp(&b.after));
    items
}

pub struct RawEvents {
    pub backfill: Backfill,
    /// In the order of the topic.
    pub positions: Vec<Position>,
}

impl ReplaySource for RawEvents {
    fn page(&self, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>> {
        let (Self { backfill, positions }, raw, partial) = (self, run.plan.targets.concat(), self.backfill.partial);
        let find = |place: &Cursor| {
            positions.binary_search_by(|at| Cursor::past(*at).cmp(place)).ok().map(|found| positions[found])
        };
        let mut wanted: Vec<_> = first_left(backfill, from).into_iter().filter_map(find).collect();
        if wanted.is_empty() {
            let rest = &positions[positions.partition_point(|at| Cursor::past(*at) <= *from)..];
            wanted.extend(rest.iter().filter(|at| !backfill.first.contains(&Cursor::past(**at))).take(PAGE_RECORDS));
        }
        let found = fetch_page((&run.replays, &run.pipeline), &raw, &wanted, PAGE_BYTES, job, |_, record| {
            let copy = |value| (0, Arc::new(Outgoing { value: Some(value), ..Outgoing::copy_of(record) }));
            let load = for_backfill(record.body(), partial).map(copy).ok_or(NO_METADATA);
            (Fields::read(record.body()).map(|event| event.identity()), load)
        })?;
        let item = |(at, found): (&Position, Option<(Option<Identity>, _)>)| {
            let (origin, (identity, load)) = (format!("{raw}:{at}"), found.unwrap_or((None, Err(EXPIRED))));
            let identity = identity.unwrap_or_else(|| Identity::of(&[origin.as_bytes()]));
            let (slot, after, came_at) = (run.slot_of(identity), Cursor::past(*at), Some(at.timestamp));
            SourceItem { slot, origin, after, identity, partial, came_at, load }
        };
        Ok(in_turn(backfill, wanted.iter().zip(found).map(item).collect()))
    }
}

pub struct StoredEvents {
    pub processor: Arc<Processor>,
    pub backfill: Backfill,
    pub ingested_until: Millis,
    pub exclusions: Exclusions,
}

impl ReplaySource for StoredEvents {
    fn page(&self, run: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>> {
        let first = first_left(&self.backfill, from);
        let transactions: Vec<String> =
            first.iter().filter_map(|place| Some(StoredEvent::at(place)?.transaction)).collect();
        let (clickhouse, mut items, mut last) = (self.clickhouse()?, Vec::new(), StoredEvent::at(from));
        if !transactions.is_empty() {
            let mut page = self.rows(&clickhouse, WhichRows::Of(&transactions))?;
            page.retain(|event| first.contains(&&event.cursor()));
            items = self.items(run, self.going(&clickhouse, page, WhichRows::Of(&transactions))?, job)?;
        }
        while items.is_empty() {
            job.check()?;
            let mut page = self.rows(&clickhouse, WhichRows::After(last.as_ref()))?;
            let Some((start, end)) = page.first().cloned().zip(page.last().cloned()) else { break };
            page.retain(|event| !self.backfill.first.contains(&event.cursor()));
            items = self.items(run, self.going(&clickhouse, page, WhichRows::Between(&start, &end))?, job)?;
            last = Some(end);
        }
        Ok(in_turn(&self.backfill, items))
    }
}

/// A row that goes.
struct GoingRow {
    row: StoredEvent,
    /// The time and the identity that the processor gave its event.
    time: Millis,
    identity: Identity,
    /// From its enriched row, for a partial pass.
    properties: Option<Box<serde_json::value::RawValue>>,
}

impl GoingRow {
    fn into_record(self, partial: bool) -> Outgoing {
        let properties = self.properties.or(self.row.properties);
        rebuild(&StoredEvent { time: self.time, properties, ..self.row }, partial, now())
    }
}

impl StoredEvents {
    /// The value that one row is sent with, for a plan to show.
    pub fn sample(&self, row: &StoredEvent) -> Result<Option<Vec<u8>>> {
        let (clickhouse, rows) = (self.clickhouse()?, WhichRows::Between(row, row));
        let mut page = self.rows(&clickhouse, rows)?;
        page.retain(|event| event.time == row.time);
        Ok(self.going(&clickhouse, page, rows)?.pop().and_then(|going| going.into_record(self.backfill.partial).value))
    }

    fn clickhouse(&self) -> Result<ClickHouse> {
        self.processor.clickhouse()?.context("the profile names no ClickHouse")
    }

    fn rows(&self, clickhouse: &ClickHouse, rows: WhichRows) -> Result<Vec<StoredEvent>> {
        Ok(self.processor.wait(clickhouse.events(&self.backfill.scope, self.ingested_until, rows, true))?)
    }

    /// Those of a page that go. `rows` is how the page was asked for.
    fn going(&self, clickhouse: &ClickHouse, page: Vec<StoredEvent>, rows: WhichRows) -> Result<Vec<GoingRow>> {
        let judge = |row| {
            let (time, identity) = self.exclusions.judge_stored(&row).ok()?;
            Some(GoingRow { row, time, identity, properties: None })
        };
        let mut going: Vec<_> = page.into_iter().filter_map(judge).collect();
        if self.backfill.partial && !going.is_empty() {
            let mut enriched =
                self.processor.wait(clickhouse.enriched_properties(&self.backfill.scope.widened(), rows))?;
            going.iter_mut().for_each(|going| going.properties = enriched.remove(&going.identity));
        }
        Ok(going)
    }

    /// An event that has a park goes as its park has it, since that holds what a row lacks.
    fn items(&self, run: &RunRecords, going: Vec<GoingRow>, job: &Job) -> Result<Vec<SourceItem>> {
        let partial = self.backfill.partial;
        let item = |going: GoingRow| {
            let (identity, origin, after) =
                (going.identity, format!("clickhouse:{}", going.row.identity()), going.row.cursor());
            let is_lost = partial && going.properties.is_none() && self.exclusions.is_exact(identity);
            let load = if is_lost { Err(EXPIRED) } else { Ok((0, going.into_record(partial).into())) };
            SourceItem { slot: run.slot_of(identity), origin, after, identity, partial, came_at: None, load }
        };
        let mut items: Vec<SourceItem> = going.into_iter().map(item).collect();
        let mut parked: Vec<(Position, usize)> = run.with_run(|run| {
            let exact = items.iter().zip(0..).filter(|(item, _)| self.exclusions.is_exact(item.identity));
            exact.filter_map(|(item, i)| Some((run.slots.get(item.slot?)?.park, i))).collect()
        })?;
        parked.sort_unstable();
        let parks: Vec<Position> = parked.iter().map(|(park, _)| *park).collect();
        let records =
            fetch_page((&run.replays, &run.pipeline), &run.pipeline.dlq_topic, &parks, usize::MAX, job, |_, park| {
                let record = run.pipeline.format.outgoing(park).map_err(|why| why.0)?;
                let value = record.value.as_deref().and_then(|value| for_backfill(value, false)).ok_or(NO_METADATA)?;
                Ok((0, Arc::new(Outgoing { value: Some(value), ..record })))
            })?;
        parked.into_iter().zip(records).for_each(|((_, i), found)| items[i].load = found.unwrap_or(Err(EXPIRED)));
        Ok(items)
    }
}
