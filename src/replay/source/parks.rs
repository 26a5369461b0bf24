//! A page of the parks that a run lists.

use std::collections::HashMap;

use anyhow::Result;

use super::{EXPIRED, Feed, PAGE};
use crate::pipeline::{Pipeline, Recipient};
use crate::record::{Identity, Outgoing, Position, Record};
use crate::replay::run_records::is_own_group;
use crate::replay::{Cursor, DoneWhen, Item, Plan, Reason};
use crate::runtime::Job;

const CHANGED: &str =
    "it is not the park that was planned: its topic was made again, or this profile reads it differently";
const OTHER_GROUP: &str = "it failed in another group, whose progress this run does not follow; if that is the same group, list it in `group_aliases`, and plan again";
const RETRIED: &str = "it came through retry topics, which this run does not follow; a new plan will";

struct ListedPark {
    park: Position,
    identity: Identity,
    /// For a staged run, whom it is for, and the other parks of its event.
    recipients: Vec<Recipient>,
    twins: Vec<Position>,
}

struct Loaded {
    partial: bool,
    target: usize,
    record: Outgoing,
}

impl Feed {
    pub fn read_parks(&mut self, first: usize, job: &Job) -> Result<Vec<Item>> {
        let (pipeline, plan) = (self.pipeline.clone(), self.plan.clone());
        let listings: Vec<ListedPark> = self.replays.with_run(&self.id, |run| {
            let listing = |(place, slot)| {
                let recipients = if plan.is_staged() { run.recipients_of(slot).to_vec() } else { Vec::new() };
                let twins = run.parks_of(place).skip(1).filter(|_| !recipients.is_empty()).copied().collect();
                ListedPark { park: slot.park, identity: slot.identity, recipients, twins }
            };
            (0..).zip(run.sent_slots()).skip(first).take(PAGE.0).map(listing).collect()
        })?;
        let twins = self.read_headers(listings.iter().flat_map(|listing| &listing.twins).copied().collect(), job)?;
        let parks: Vec<Position> = listings.iter().map(|listing| listing.park).collect();
        let found = self.fetch(&pipeline.dlq_topic, &parks, PAGE.1, job, |i, record| {
            let twins: Vec<Record> = listings[i].twins.iter().filter_map(|twin| twins.get(twin).cloned()).collect();
            load(&pipeline, &plan, &listings[i], record, &twins)
        })?;
        let item = |((place, listing), found): ((u32, &ListedPark), Option<Result<Loaded, _>>)| {
            let loaded = found.unwrap_or(Err(EXPIRED));
            Item {
                slot: Some(place),
                origin: format!("{}:{}", plan.dlq.topic, listing.park),
                after: Cursor::Slot(place + 1),
                identity: listing.identity,
                partial: loaded.as_ref().is_ok_and(|loaded| loaded.partial),
                load: loaded.map(|loaded| (loaded.target, loaded.record)),
            }
        };
        Ok((first as u32..).zip(&listings).zip(found).map(item).collect())
    }

    fn read_headers(&mut self, mut parks: Vec<Position>, job: &Job) -> Result<HashMap<Position, Record<'static>>> {
        parks.sort_unstable();
        let headers = |_, record: &Record| (record.position(), Record { value: None, ..record.to_static() });
        Ok(self
            .fetch(&self.pipeline.dlq_topic.clone(), &parks, usize::MAX, job, headers)?
            .into_iter()
            .flatten()
            .collect())
    }
}

/// Judges the park again, since the ledger is no authority on what is safe to send.
fn load(
    pipeline: &Pipeline,
    plan: &Plan,
    listing: &ListedPark,
    record: &Record,
    twins: &[Record],
) -> Result<Loaded, &'static str> {
    let park = pipeline.format.park(record).map_err(|why| why.0)?;
    if park.retried && plan.version == 1 {
        return Err(RETRIED);
    }
    if park.identity != listing.identity {
        return Err(CHANGED);
    }
    let is_overruled = |reason: &Reason| reason.is_doubt() && plan.includes(reason.name());
    if let Some(hazard) = park.hazard.filter(|hazard| !Reason::of(hazard.kind).iter().all(is_overruled)) {
        return Err(hazard.why);
    }
    let mut target = 0;
    if let DoneWhen::NoPark { .. } = plan.proof {
        if park.recipients.is_some_and(|group| !is_own_group(pipeline, plan, &group)) {
            return Err(OTHER_GROUP);
        }
        let named = park.target.as_ref().or(pipeline.topic.as_ref());
        target = plan.targets.iter().position(|topic| Some(topic) == named).ok_or("its target is not in the plan")?;
    }
    let record = pipeline.format.outgoing_to(record, twins, &listing.recipients).map_err(|why| why.0)?;
    Ok(Loaded { partial: park.partial, target, record })
}
