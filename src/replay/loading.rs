//! Reads parks again, and makes the records that replay them. A plan and a run do so alike.

use std::ops::ControlFlow::{Break, Continue};

use super::ledger::Twins;
use super::origin::{IncompletePark, LoadedPark, load_originals};
use super::plan::Reason;
use super::{DoneWhen, Plan, ReplayContext};
use crate::kafka::Subscription;
use crate::pipeline::{Hazard, HazardKind, Pipeline, Recipient};
use crate::record::Outgoing;
use crate::runtime::prelude::*;

/// The most records and bytes of a page.
pub const PAGE_RECORDS: usize = 20_000;
pub const PAGE_BYTES: usize = 12_000_000;
pub const EXPIRED: &str = "it expired, or its topic was made again, after the plan";
const CHANGED: &str =
    "it is not the park that was planned: its topic was made again, or this profile reads it differently";
const OTHER_GROUP: &str = "it failed in another group, whose progress this run does not follow; if that is the same group, list it in `group_aliases`, and plan again";
const RETRIED: &str = "it came through retry topics, which this run does not follow; a new plan will";

/// The first of `wanted`, as many as fit in `most_bytes`, each with what `make` makes of its record unless that is gone.
/// They are on the pipeline's dead-letter topic, or else on its input.
pub fn fetch_page<T>(
    (replays, pipeline): (&ReplayContext, &Pipeline),
    topic: &str,
    wanted: &[Position],
    most_bytes: usize,
    job: &Job,
    make: impl Fn(usize, &Record) -> T,
) -> Result<Vec<Option<T>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let context = &replays.context;
    let mut reader = match topic == pipeline.dlq_topic {
        true => Subscription::scanning(context.cluster(&pipeline.dlq_cluster)?, topic, Priority::Outcomes),
        false => Subscription::scanning(context.cluster(&pipeline.cluster)?, topic, Priority::Outcomes).uncommitted(),
    };
    let spans = reader.cluster().spans(topic)?;
    let is_kept = |at: &&Position| {
        spans.iter().any(|span| span.partition == at.partition && (span.start..span.end).contains(&at.offset))
    };
    let (mut found, mut bytes) = (Vec::with_capacity(wanted.len()), 0);
    for rising in wanted.chunk_by(|a, b| a.partition == b.partition && a.offset < b.offset) {
        let first = found.len();
        reader.visit(&rising.iter().filter(is_kept).copied().collect::<Vec<_>>(), job, |record| {
            found.resize_with(first + rising.partition_point(|at| *at < record.position()), || None);
            found.push(Some(make(found.len(), record)));
            bytes += record.size();
            if bytes < most_bytes { Continue(()) } else { Break(()) }
        })?;
        if bytes >= most_bytes {
            break;
        }
        found.resize_with(first + rising.len(), || None);
    }
    Ok(found)
}

/// A park that a plan lists, or is about to.
pub struct ListedPark {
    pub park: Position,
    pub identity: Identity,
    /// Where a record chooses its recipients: whom it is for, and the other parks of its event.
    recipients: Vec<Recipient>,
    twins: Vec<Position>,
}

impl ListedPark {
    /// `parks` are all those of the event, and the first is sent.
    pub fn new(
        pipeline: &Pipeline,
        identity: Identity,
        mut parks: impl Iterator<Item = Position>,
        recipients: &[Recipient],
    ) -> Self {
        let park = parks.next().unwrap_or_default();
        let recipients = if Twins::of(pipeline) == Twins::ByRecipient { recipients.to_vec() } else { Vec::new() };
        Self { park, identity, twins: parks.filter(|_| !recipients.is_empty()).collect(), recipients }
    }
}

/// The records that replay the first of these parks, as many as fit in a page, or why one cannot go.
pub fn load_parks(
    replays: &ReplayContext,
    pipeline: &Pipeline,
    plan: &Plan,
    listings: &[ListedPark],
    job: &Job,
) -> Result<Vec<Result<LoadedPark, &'static str>>> {
    let (from, topic) = ((replays, pipeline), &pipeline.dlq_topic);
    let twins = listings.iter().flat_map(|listing| &listing.twins).copied().sorted().collect_vec();
    let headers = |_, record: &Record| (record.position(), Record { value: None, ..record.to_static() });
    let twins: HashMap<_, _> =
        fetch_page(from, topic, &twins, usize::MAX, job, headers)?.into_iter().flatten().collect();
    let parks: Vec<Position> = listings.iter().map(|listing| listing.park).collect();
    let found = fetch_page(from, topic, &parks, PAGE_BYTES, job, |i, record| {
        let twins: Vec<Record> = listings[i].twins.iter().filter_map(|twin| twins.get(twin).cloned()).collect();
        load(pipeline, plan, &listings[i], record, &twins)
    })?;
    let mut found = found.into_iter().map(|loaded| loaded.unwrap_or(Err(EXPIRED))).collect();
    load_originals(replays, pipeline, plan, &mut found, PAGE_BYTES, job)?;
    Ok(found)
}

/// Gives a record its place among the plan's targets. Its origin's partition means nothing on another topic.
pub fn address(
    plan: &Plan,
    LoadedPark { origin, mut record, .. }: LoadedPark,
) -> Result<(usize, Arc<Outgoing>), &'static str> {
    let target = plan.targets.iter().position(|topic| Some(topic) == origin.as_ref());
    match (&plan.redirect, &plan.proof) {
        (Some(_), _) => record.partition = record.partition.filter(|_| target.is_some()),
        (None, DoneWhen::NoPark { .. }) => return Ok((target.ok_or("its target is not in the plan")?, record.into())),
        (None, _) => {}
    }
    Ok((0, record.into()))
}

/// Judges the park again, since the ledger is no authority on what is safe to send.
fn load(
    pipeline: &Pipeline,
    plan: &Plan,
    listing: &ListedPark,
    record: &Record,
    twins: &[Record],
) -> Result<LoadedPark, &'static str> {
    let park = pipeline.format.park(record).map_err(|why| why.0)?;
    if park.retried && plan.version == 1 {
        return Err(RETRIED);
    }
    if park.identity != listing.identity {
        return Err(CHANGED);
    }
    let is_overruled = |reason: &Reason| reason.can_be_overruled() && plan.includes(reason.name());
    // Whether an edited record would stop its consumer is judged on that record.
    let stands = |hazard: &&Hazard| hazard.kind != HazardKind::Poison || plan.edit.is_none();
    if let Some(hazard) = park.hazard.filter(stands).filter(|hazard| !Reason::of(hazard.kind).iter().all(is_overruled))
    {
        return Err(hazard.why);
    }
    let is_others = |group: String| !plan.is_own_group(pipeline, &group);
    if matches!(plan.proof, DoneWhen::NoPark { .. }) && park.recipients.is_some_and(is_others) {
        return Err(OTHER_GROUP);
    }
    let held = pipeline.format.outgoing_to(record, twins, &listing.recipients).map_err(|why| why.0)?;
    let incomplete = IncompletePark::of(pipeline, record, park.origin, &held);
    let origin = park.target.or_else(|| pipeline.topic.clone());
    let (partial, is_parks_value) = (park.partial, held.value.as_deref() == record.value.as_deref());
    let park = plan.edit.as_ref().map(|_| Record { value: None, ..record.clone() }.to_static().into());
    Ok(LoadedPark { partial, origin, record: held, incomplete, park, is_parks_value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Header;
    use crate::replay::fixtures::{pipeline, plan};

    #[test]
    fn a_park_goes_only_if_it_is_the_planned_one_of_the_plans_group_and_target() {
        let (pipeline, plan, record) = (pipeline(), Plan { proof: DoneWhen::default(), ..plan(1) }, Record::default());
        let refusal = |plan: &Plan, planned: &Record, found: &Record| {
            let identity = pipeline.format.park(planned).unwrap().identity;
            let listed = ListedPark { park: planned.position(), identity, recipients: Vec::new(), twins: Vec::new() };
            load(&pipeline, plan, &listed, found, &[]).and_then(|loaded| address(plan, loaded)).err()
        };
        assert_eq!(refusal(&plan, &record, &record), None);
        assert_eq!(refusal(&plan, &record, &Record { timestamp: 9, ..record.clone() }), Some(CHANGED));
        let theirs =
            Record { headers: vec![Header::new("kafka_dlt-original-consumer-group", "other")], ..record.clone() };
        assert_eq!(refusal(&plan, &theirs, &theirs), Some(OTHER_GROUP));
        assert!(refusal(&Plan { targets: vec!["elsewhere".into()], ..plan }, &record, &record).is_some());
    }
}
