//! Finds a backfill's events, and what keeps each out: for its plan, and again for a later holder.

use super::exclusions::{Exclusions, RawCopy, barred_by_ledger};
use super::source::{RawEvents, StoredEvents};
use crate::kafka::Span;
use crate::pipeline::ParkKey;
use crate::replay::plan::{Omissions, Reason};
use crate::replay::{BackfillSource, Cursor, Listed, ListedParks, RecordState, ReplaySource, RunRecords, Scope};
use crate::runtime::prelude::*;
use crate::vendors::lago::renamed::went_on_renamed;
use crate::vendors::lago::{ClickHouse, Processor, StoredEvent, WhichRows};

pub type ParksByEvent = HashMap<Identity, Listed>;

/// What a search for a backfill's events goes by.
#[derive(Clone, Copy)]
pub struct BackfillSearch<'a> {
    pub scope: &'a Scope,
    pub partial: bool,
    pub from_table: bool,
    pub include: &'a [Reason],
    /// The backfill's own place in the ledger, once it has one.
    pub run: Option<usize>,
}

impl Processor {
    pub fn each_stored(
        &self,
        clickhouse: &ClickHouse,
        scope: &Scope,
        until: Millis,
        job: &Job,
        mut take: impl FnMut(&StoredEvent),
    ) -> Result<()> {
        let (mut last, mut count) = (None, 0);
        loop {
            job.check()?;
            job.stage(format!("Reading ClickHouse: {} so far", plural(count, "event")));
            let mut page = self.wait(clickhouse.events(scope, until, WhichRows::After(last.as_ref()), false))?;
            page.iter().for_each(&mut take);
            count += page.len() as u64;
            let Some(event) = page.pop() else { return Ok(()) };
            last = Some(event);
        }
    }

    /// What keeps events out, the parks of those that a full backfill may send, and how much of the ledger was read.
    pub fn exclusions(&self, search: &BackfillSearch, job: &Job) -> Result<(Exclusions, ParksByEvent, i64)> {
        let (BackfillSearch { scope, partial, from_table, include, run }, replays) = (*search, &self.replays);
        let unlisted = replays.await_parks(&self.pipeline, job)?;
        if unlisted > 0 {
            bail!("a backfill must know every park, and the index lacks {}; raise [parks] limit", count(unlisted));
        }
        let (barred, takes_inexact) = (self.barred_by_parks(partial, run), include.contains(&Reason::Inexact));
        let mut exclusions = Exclusions { partial, barred, takes_inexact, ..Exclusions::default() };
        let (mut parked, mut seen) = (HashMap::new(), i64::MAX);
        for pipeline in replays.context.sharing_dlq(&self.pipeline) {
            let (candidates, read_to) = replays.candidates(&pipeline, |it| it.readable, &mut Omissions::default());
            seen = seen.min(read_to);
            parked.extend(exclusions.take_parks(candidates, include, !partial && run.is_none(), from_table));
        }
        exclusions.parked = match run {
            Some(run) => {
                replays.ledger.last_known(|ledger| ledger.runs()[run].slots.iter().map(|it| it.identity).collect())
            }
            None => parked.keys().copied().collect(),
        };
        let scope = scope.widened();
        self.read_queued(job, |event, _| {
            exclusions.queued.extend((event.is_in(&scope) && !event.partial).then_some(event.identity))
        })?;
        if !partial || from_table {
            self.read_enriched(&scope, &mut exclusions, job)?;
            exclusions.blind_before.take_if(|_| include.contains(&Reason::Unverified));
        }
        Ok((exclusions, parked, seen))
    }

    fn barred_by_parks(&self, partial: bool, own: Option<usize>) -> HashMap<Identity, (Reason, Arc<str>)> {
        let (dlq, sharing) = (self.replays.dlq(&self.pipeline), self.replays.context.sharing_dlq(&self.pipeline));
        let [held, dismissed]: [Arc<str>; 2] =
            ["an unfinished run has their parks", "their parks were dismissed"].map(Arc::from);
        self.replays.ledger.last_known(|ledger| {
            let bar = |park: ParkKey| {
                let reason = barred_by_ledger(ledger, &dlq, park, partial, own)?;
                Some((park.identity, (reason, if reason == Reason::Held { held.clone() } else { dismissed.clone() })))
            };
            let why: Arc<str> = "a replay edited them into other events, so they would be billed twice".into();
            let renamed = ledger.renamed_identities().filter(|event| went_on_renamed(ledger, &dlq, *event).is_some());
            let renamed = renamed.map(|event| (event, (Reason::AlreadyReplayed, why.clone())));
            self.replays.parks.read(|index| {
                let indexes = sharing.iter().map(|pipeline| index.of(pipeline.id));
                let parks = indexes.flat_map(|parks| parks.entries().map(|entry| parks.key(entry)));
                parks.filter_map(bar).chain(renamed).collect()
            })
        })
    }

    /// For a full pass all of the enriched topic is read, since a raw record may be a late copy of an event that was
    /// enriched long ago. A partial pass asks only which events have a row to be rebuilt from.
    fn read_enriched(&self, scope: &Scope, exclusions: &mut Exclusions, job: &Job) -> Result<()> {
        job.stage(format!("Checking {} for events that were enriched", self.enriched));
        let spans = if exclusions.partial { Vec::new() } else { self.cluster.spans(&self.enriched)? };
        self.read(&self.enriched, &spans, job, |event, _| {
            exclusions.enriched.extend(event.is_in(scope).then_some(event.identity))
        })?;
        if let Some(clickhouse) = self.clickhouse()? {
            job.stage("Checking ClickHouse for events that were enriched");
            let mut last = None;
            loop {
                job.check()?;
                let mut page = self.wait(clickhouse.enriched_events(scope, last.as_ref()))?;
                exclusions.enriched.extend(page.iter().map(StoredEvent::identity));
                let Some(event) = page.pop() else { break };
                last = Some(event);
            }
        } else {
            exclusions.blind_before = self.blind_before(&self.enriched, job)?;
        }
        exclusions.enriched.sort_unstable();
        Ok(())
    }

    /// The source of a run that was planned earlier. For a backfill, less what has since become wrong to send.
    pub fn select_again(self: &Arc<Self>, run: &RunRecords, job: &Job) -> Result<Arc<dyn ReplaySource>> {
        let Some(backfill) = &run.plan.backfill else { return Ok(Arc::new(ListedParks)) };
        let place = self.replays.ledger.last_known(|ledger| ledger.runs().iter().position(|other| other.id == run.id));
        let include = Reason::included_in(&run.plan);
        let (scope, partial, from_table) = (&backfill.scope, backfill.partial, run.plan.reads_table());
        let (mut exclusions, ..) =
            self.exclusions(&BackfillSearch { scope, partial, from_table, include: &include, run: place }, job)?;
        let (cursor, allowed) =
            run.with_run(|run| (run.cursor.clone(), run.counts.of(&[RecordState::Planned, RecordState::InFlight])))?;
        let (is_ahead, mut left) = (|place: Cursor| backfill.turn_of(&place) > cursor, 0);
        let source: Arc<dyn ReplaySource> = match &backfill.source {
            BackfillSource::Kafka { starts, ends, id } => {
                check_same_topic(&self.raw, id.as_deref(), self.cluster.topic_id(&self.raw)?.as_deref())?;
                let positions = self.find_copies_again(run, scope, [starts, ends], &exclusions, job)?;
                left = positions.iter().filter(|at| is_ahead(Cursor::past(**at))).count() as u64;
                Arc::new(RawEvents { backfill: backfill.clone(), positions })
            }
            &BackfillSource::Table { ingested_until } => {
                let clickhouse =
                    self.clickhouse()?.context("this backfill reads ClickHouse, and the profile names none")?;
                self.each_stored(&clickhouse, scope, ingested_until, job, |event| {
                    exclusions.note_row(event);
                    left += u64::from(is_ahead(event.cursor()) && exclusions.judge_stored(event).is_ok())
                })?;
                let (processor, backfill) = (self.clone(), backfill.clone());
                Arc::new(StoredEvents { processor, backfill, ingested_until, exclusions })
            }
        };
        check_not_grown(left, allowed).map(|()| source)
    }

    /// `starts` and `ends` are the raw topic's offsets when the plan was made.
    fn find_copies_again(
        &self,
        run: &RunRecords,
        scope: &Scope,
        [starts, ends]: [&[i64]; 2],
        exclusions: &Exclusions,
        job: &Job,
    ) -> Result<Vec<Position>> {
        let (fixed, later) = split_at_plan(&self.cluster.spans(&self.raw)?, starts, ends);
        let (mut copies, mut sent) = (self.read_copies(scope, &fixed, job)?, HashSet::new());
        if let Some(later) = later {
            self.read(&self.raw, &later, job, |event, record| {
                sent.extend(run.is_stamped(record).then_some(event.identity))
            })?;
        }
        let going = RawCopy::best(&mut copies)
            .filter(|(copy, since)| exclusions.bar_copy(copy, *since).is_none() && !sent.contains(&copy.identity));
        Ok(going.map(|(copy, _)| copy.position()).sorted().collect())
    }

    /// An event's own time says nothing of when it came, so all of `spans` is read.
    pub fn read_copies(&self, scope: &Scope, spans: &[Span], job: &Job) -> Result<Vec<RawCopy>> {
        job.stage(format!("Searching {}", self.raw));
        let mut copies = Vec::new();
        self.read(&self.raw, spans, job, |event, record| {
            copies.extend(event.is_in(scope).then(|| RawCopy {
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
}

fn check_same_topic(topic: &str, planned_id: Option<&str>, id: Option<&str>) -> Result<()> {
    ensure!(planned_id.is_none() || id == planned_id, "`{topic}` was made again since the plan; abort, and plan anew");
    Ok(())
}

fn check_not_grown(left: u64, allowed: u64) -> Result<()> {
    let more = plural(left.saturating_sub(allowed), "event");
    ensure!(left <= allowed, "the selection now has {more} that the plan did not; abort, and plan anew");
    Ok(())
}

/// What is left of the offsets that a plan saw, and, if some have expired, those after them. These tell what the run has
/// sent: where the copy that was sent has expired, a later one would be chosen in its place.
fn split_at_plan(spans: &[Span], starts: &[i64], ends: &[i64]) -> (Vec<Span>, Option<Vec<Span>>) {
    let planned = |offsets: &[i64], span: &Span| offsets.get(span.partition as usize).copied().unwrap_or(0);
    let fixed = spans.iter().map(|span| Span { end: span.end.min(planned(ends, span)), ..*span });
    let later = spans.iter().map(|span| Span { start: span.start.max(planned(ends, span)), ..*span });
    (fixed.collect(), spans.iter().any(|span| span.start > planned(starts, span)).then(|| later.collect()))
}

#[test]
fn a_backfill_goes_on_only_with_what_its_plan_saw() {
    let ids = [(None, Some("b")), (Some("a"), Some("a")), (Some("a"), Some("b")), (Some("a"), None)];
    assert_eq!(ids.map(|(planned, id)| check_same_topic("raw", planned, id).is_ok()), [true, true, false, false]);
    assert!(check_not_grown(3, 3).is_ok() && check_not_grown(4, 3).is_err());
    let span = |start, end| vec![Span { partition: 0, start, end }];
    assert_eq!(split_at_plan(&span(2, 9), &[2], &[6]), (span(2, 6), None));
    assert_eq!(split_at_plan(&span(3, 9), &[2], &[6]), (span(3, 6), Some(span(6, 9))));
}
