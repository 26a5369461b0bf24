//! Where the records of a run come from, a page at a time from its cursor. Most runs send the parks that they list.

use super::editing::edit_as_planned;
use super::ledger::Slot;
use super::loading::{ListedPark, PAGE_RECORDS, address, load_parks};
use super::origin::LoadedPark;
use super::{Cursor, RunRecords, SourceItem};
use crate::runtime::prelude::*;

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

pub struct ListedParks;

impl ReplaySource for ListedParks {
    fn page(&self, records: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>> {
        let (pipeline, plan, first) = (&*records.pipeline, &*records.plan, from.slot());
        let listings: Vec<ListedPark> = records.with_run(|run| {
            let listing = |(place, slot): (u32, &Slot)| {
                ListedPark::new(pipeline, slot.identity, run.parks_of(place), run.recipients_of(slot))
            };
            (0..).zip(run.sent_slots()).skip(first).take(PAGE_RECORDS).map(listing).collect()
        })?;
        let mut found = load_parks(&records.replays, pipeline, plan, &listings, job)?;
        let renamed = edit_as_planned(records, first as u32, &mut found, job)?;
        let item = |((place, listing), loaded): ((u32, &ListedPark), Result<LoadedPark, _>)| SourceItem {
            slot: Some(place),
            origin: format!("{}:{}", plan.dlq.topic, listing.park),
            after: Cursor::Slot(place + 1),
            identity: renamed.get(&place).copied().unwrap_or(listing.identity),
            partial: loaded.as_ref().is_ok_and(|loaded| loaded.partial),
            came_at: None,
            load: loaded.and_then(|loaded| address(plan, loaded)),
        };
        Ok((first as u32..).zip(&listings).zip(found).map(item).collect())
    }
}
