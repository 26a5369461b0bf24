//! The source of most runs: the parks that they list, edited as planned.

use super::editing::edit_as_planned;
use super::ledger::Slot;
use super::loading::{ListedPark, PAGE_RECORDS, address, load_parks};
use super::origin::LoadedPark;
use super::{Cursor, ReplaySource, RunRecords, SourceItem};
use crate::runtime::prelude::*;

pub struct ListedParks;

impl ReplaySource for ListedParks {
    fn page(&self, records: &RunRecords, from: &Cursor, job: &Job) -> Result<Vec<SourceItem>> {
        let (pipeline, plan, first) = (&*records.pipeline, &*records.plan, from.slot());
        let listings: Vec<ListedPark> = records.with_run(|run| {
            let listing = |Slot { place, identity, .. }| {
                ListedPark::new(pipeline, identity, run.slots.parks_of(place), run.slots.recipients_of(place))
            };
            run.slots.sent_from(first).take(PAGE_RECORDS).map(listing).collect()
        })?;
        let mut found = load_parks(&records.replays, pipeline, plan, &listings, job)?;
        let renamed = edit_as_planned(records, first, &mut found, job)?;
        let item = |((place, listing), loaded): ((u32, &ListedPark), Result<LoadedPark, _>)| SourceItem {
            slot: Some(place),
            origin: format!("{}:{}", plan.dlq.topic, listing.park),
            after: Cursor::Slot(place + 1),
            identity: renamed.get(&place).copied().unwrap_or(listing.identity),
            partial: loaded.as_ref().is_ok_and(|loaded| loaded.partial),
            came_at: None,
            load: loaded.and_then(|loaded| address(plan, loaded)),
        };
        Ok((first..).zip(&listings).zip(found).map(item).collect())
    }

    fn may_load_ahead(&self) -> bool {
        true
    }
}
