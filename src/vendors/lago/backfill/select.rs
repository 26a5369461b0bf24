//! Finds a backfill's events, and what keeps each out: for its plan, and again for a later holder.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::pick::{Exclusions, Picked, RawCopy};
use crate::kafka::Span;
use crate::pipeline::{ParkKey, Pipeline, PipelineId};
use crate::record::text::{self, plural};
use crate::record::{Identity, Millis, RUN_HEADER};
use crate::replay::{
    Backfill, BackfillSource, Candidate, Cursor, Listed, Omissions, Reason, RecordState, Replays, Scope, Standing,
    Twins, dlq_of,
};
use crate::runtime::Job;
use crate::vendors::lago::clickhouse::{ClickHouse, WhichRows};
use crate::vendors::lago::earlier_replays::Topics;
use crate::vendors::lago::records::StoredEvent;

/// What a search for a backfill's events goes by.
#[derive(Clone, Copy)]
pub struct BackfillSearch<'a> {
    /// The pipeline's place in the profile.
    pub number: PipelineId,
    pub scope: &'a Scope,
    pub partial: bool,
    pub from_warehouse: bool,
    pub include: &'a [Reason],
    /// The backfill's own place in the ledger, once it has one.
    pub run: Option<usize>,
}

impl Replays {
    pub fn each_stored(
        &self,
        warehouse: &ClickHouse,
        scope: &Scope,
        until: Millis,
        job: &Job,
        mut take: impl FnMut(&StoredEvent),
    ) -> Result<()> {
        let (mut last, mut count) = (None, 0);
        loop {
            job.check()?;
            job.stage(format!("Reading ClickHouse: {} so far", plural(count, "event")));
            let mut page =
                self.context.tokio.block_on(warehouse.events(scope, until, WhichRows::After(last.as_ref()), false))?;
            page.iter().for_each(&mut take);
            count += page.len() as u64;
            let Some(event) = page.pop() else { return Ok(()) };
            last = Some(event);
        }
    }

    /// What keeps events out, the parks of those that a full backfill may send, and how much of the ledger was read.
    pub fn sieve(&self, search: &BackfillSearch, job: &Job) -> Result<(Exclusions, HashMap<Identity, Listed>, i64)> {
        let BackfillSearch { number, scope, partial, from_warehouse, include, run } = *search;
        let (pipeline, unlisted) = (&self.context.pipelines.get(number), self.await_parks(number, job)?);
        ensure!(
            unlisted == 0,
            "a backfill must know every park, and the index lacks {}; raise [parks] limit",
            text::count(unlisted)
        );
        let (barred, takes_inexact) =
            (self.barred_by_standing(number, partial, run), include.contains(&Reason::Inexact));
        let mut sieve = Exclusions { partial, barred, takes_inexact, ..Exclusions::default() };
        let owner = self
            .context
            .sharing_dlq(&self.context.pipelines.get(number))
            .iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
            .into_iter();
        let (mut parked, needs_replay, mut seen): (_, Arc<str>, _) =
            (HashMap::new(), "they have a waiting park, and need the full replay".into(), i64::MAX);
        for (candidates, read_to) in owner.map(|at| self.candidates(at, |it| it.readable, &mut Omissions::default())) {
            seen = seen.min(read_to);
            for candidate in candidates {
                match candidate.barred(include) {
                    // A park that was not in the plan would not be settled by the run.
                    _ if partial || run.is_some() => {
                        drop(sieve.barred.insert(candidate.identity, (Reason::Parked, needs_replay.clone())))
                    }
                    Some(objection) => drop(sieve.barred.insert(candidate.identity, objection.clone())),
                    // A park that asks for a partial pass is of a reprocess's copy, which has lost what the event had.
                    None if candidate.partial && from_warehouse && !takes_inexact => {}
                    None => drop(parked.insert(candidate.identity, Candidate::into_listed(candidate))),
                }
            }
        }
        sieve.parked = match run {
            Some(run) => {
                self.ledger.last_known(|ledger| ledger.runs()[run].slots.iter().map(|it| it.identity).collect())
            }
            None => parked.keys().copied().collect(),
        };
        let (topics, scope) = (self.topics(pipeline)?, scope.widened());
        topics.read_queued(job, |event, _| {
            sieve.queued.extend((scope.holds(&event) && !event.partial).then_some(event.identity))
        })?;
        if !partial || from_warehouse {
            self.read_enriched(pipeline, &scope, &mut sieve, job)?;
            sieve.blind_before.take_if(|_| include.contains(&Reason::Unverified));
        }
        Ok((sieve, parked, seen))
    }

    /// What was barred when the plan was made stays barred, however its park has fared since.
    fn barred_by_standing(
        &self,
        number: PipelineId,
        partial: bool,
        own: Option<usize>,
    ) -> HashMap<Identity, (Reason, Arc<str>)> {
        let pipeline = &self.context.pipelines.get(number);
        let (dlq, twins) = (dlq_of(&self.context, pipeline), Twins::of(pipeline));
        let [held, dismissed]: [Arc<str>; 2] =
            ["an unfinished run has their parks", "their parks were dismissed"].map(Arc::from);
        self.ledger.last_known(|ledger| {
            let seen = own.map_or(i64::MAX, |own| ledger.runs()[own].seen);
            let was_over = |run: usize| ledger.runs()[run].is_over() && ledger.runs()[run].last_held < Some(seen);
            let is_recent = |park| ledger.dismissal_of(&dlq, park).is_some_and(|dismissal| dismissal.offset >= seen);
            let bar = |entry: ParkKey| match ledger.standing(&dlq, twins, entry) {
                Standing::Held(run) | Standing::Replayed(run) if Some(run) != own && !was_over(run) => {
                    Some((entry.identity, (Reason::Held, held.clone())))
                }
                Standing::Dismissed if !partial || is_recent(entry.position) => {
                    Some((entry.identity, (Reason::Dismissed, dismissed.clone())))
                }
                _ => None,
            };
            self.parks.read(|index| {
                let shelves = self
                    .context
                    .sharing_dlq(&self.context.pipelines.get(number))
                    .iter()
                    .map(|it| it.id)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|at| index.of(at));
                shelves.flat_map(|shelf| shelf.entries().map(|entry| shelf.key(entry))).filter_map(bar).collect()
            })
        })
    }

    /// For a full pass all of the enriched topic is read, since a raw record may be a late copy of an event that was
    /// enriched long ago. A partial pass asks only which events have a row to be rebuilt from.
    fn read_enriched(&self, pipeline: &Pipeline, scope: &Scope, sieve: &mut Exclusions, job: &Job) -> Result<()> {
        let topics = self.topics(pipeline)?;
        job.stage(format!("Checking {} for events that were enriched", topics.enriched));
        let spans = if sieve.partial { Vec::new() } else { topics.cluster.spans(topics.enriched)? };
        topics.read(topics.enriched, &spans, job, |event, _| {
            sieve.enriched.extend(scope.holds(&event).then_some(event.identity))
        })?;
        match self.warehouse(pipeline)? {
            None => sieve.blind_before = topics.blind_before(topics.enriched, job)?,
            Some(warehouse) => {
                job.stage("Checking ClickHouse for events that were enriched");
                let mut last = None;
                loop {
                    job.check()?;
                    let mut page = self.context.tokio.block_on(warehouse.enriched_events(scope, last.as_ref()))?;
                    sieve.enriched.extend(page.iter().map(StoredEvent::identity));
                    let Some(event) = page.pop() else { break };
                    last = Some(event);
                }
            }
        }
        sieve.enriched.sort_unstable();
        Ok(())
    }

    /// The selection of a run that was planned earlier, less what has since become wrong to send.
    pub fn pick_again(&self, number: PipelineId, id: &str, backfill: &Backfill, job: &Job) -> Result<Picked> {
        let mut picked = self.search_again(number, id, backfill, job)?;
        let (cursor, allowed) = self
            .with_run(id, |run| (run.cursor.clone(), run.counts.of(&[RecordState::Planned, RecordState::InFlight])))?;
        let mut left = 0;
        match (&mut picked, &backfill.source, self.warehouse(&self.context.pipelines.get(number))?) {
            (Picked::Kafka(positions), ..) => {
                left = positions.iter().filter(|at| backfill.turn_of(&Cursor::past(**at)) > cursor).count() as u64
            }
            (Picked::Clickhouse(sieve), BackfillSource::Clickhouse { ingested_until }, Some(warehouse)) => {
                self.each_stored(&warehouse, &backfill.scope, *ingested_until, job, |event| {
                    sieve.note_row(event);
                    let is_ahead = backfill.turn_of(&Cursor::after(event)) > cursor;
                    left += u64::from(is_ahead && sieve.judge_stored(event).is_ok())
                })?;
            }
            _ => {}
        }
        ensure!(
            left <= allowed,
            "the selection now has {} that the plan did not; abort, and plan anew",
            plural(left - allowed, "event")
        );
        Ok(picked)
    }

    fn search_again(&self, number: PipelineId, id: &str, backfill: &Backfill, job: &Job) -> Result<Picked> {
        let place = self.ledger.last_known(|ledger| ledger.runs().iter().position(|run| run.id == id));
        let plan = self.with_run(id, |run| run.plan.clone())?;
        let include: Vec<_> =
            Reason::doubts().map(|(doubt, _)| doubt).filter(|doubt| plan.includes(doubt.name())).collect();
        let (Backfill { scope, partial, source, .. }, include) = (backfill, &include);
        let from_warehouse = matches!(source, BackfillSource::Clickhouse { .. });
        let (sieve, ..) =
            self.sieve(&BackfillSearch { number, scope, partial: *partial, from_warehouse, include, run: place }, job)?;
        let BackfillSource::Kafka { starts, ends, id: topic_id } = &backfill.source else {
            return Ok(Picked::Clickhouse(Box::new(sieve)));
        };
        let pipeline = self.context.pipelines.get(number);
        let topics = self.topics(&pipeline)?;
        let present = topics.cluster.topic_id(topics.raw)?;
        ensure!(
            topic_id.is_none() || present == *topic_id,
            "`{}` was made again since the plan; abort, and plan anew",
            topics.raw
        );
        let (spans, planned) = (topics.cluster.spans(topics.raw)?, |offsets: &[i64], span: &Span| {
            offsets.get(span.partition as usize).copied().unwrap_or(0)
        });
        let fixed: Vec<_> = spans.iter().map(|span| Span { end: span.end.min(planned(ends, span)), ..*span }).collect();
        let (mut copies, mut own) = (read_copies(&topics, &backfill.scope, &fixed, job)?, HashSet::new());
        // If the copy that was sent has expired, a later one would be chosen in its place.
        if spans.iter().any(|span| span.start > planned(starts, span)) {
            let later: Vec<_> =
                spans.iter().map(|span| Span { start: span.start.max(planned(ends, span)), ..*span }).collect();
            topics.read(topics.raw, &later, job, |event, record| {
                own.extend((record.header(RUN_HEADER) == Some(id.as_bytes())).then_some(event.identity))
            })?;
        }
        let going = RawCopy::best(&mut copies)
            .filter(|(copy, since)| sieve.bar_copy(copy, *since).is_none() && !own.contains(&copy.identity));
        let mut positions: Vec<_> = going.map(|(copy, _)| copy.position()).collect();
        positions.sort_unstable();
        Ok(Picked::Kafka(positions))
    }
}

/// An event's own time says nothing of when it came, so all of `spans` is read.
pub fn read_copies(topics: &Topics, scope: &Scope, spans: &[Span], job: &Job) -> Result<Vec<RawCopy>> {
    job.stage(format!("Searching {}", topics.raw));
    let mut copies = Vec::new();
    topics.read(topics.raw, spans, job, |event, record| {
        copies.extend(scope.holds(&event).then(|| RawCopy {
            identity: event.identity,
            partition: record.partition,
            original: !event.reprocessed,
            evaluated: event.evaluated,
            offset: record.offset,
            timestamp: record.timestamp,
            time: event.time.unwrap_or(record.timestamp),
        }));
    })?;
    Ok(copies)
}
