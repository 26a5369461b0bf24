//! Plans a backfill, finds its selection again for a later holder, and counts the duplicates that it leaves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::Replays;
use super::evidence::Topics;
use crate::engine::{Task, now};
use crate::formats::text::{self, plural};
use crate::formats::{Identity, Millis, Pipeline, RUN_HEADER, Stored};
use crate::io::clickhouse::Warehouse;
use crate::io::kafka::{Span, fetch};
use crate::io::{Job, Priority};
use crate::ledger::{Backfill, Cursor, Listed, Proof, RecordState, Scope, Source, Standing};
use crate::replay::{Candidate, Choices, Copy, Omissions, Picked, Proposal, Reason, Sieve};
use crate::watch::parks::{Entry, Selection};

const PARTIAL: &str = "makes each event's expanded records again, one for each of its charges, and nothing else: no enriched \
                       record, no in-advance charge, no refresh. An event without a charge rightly has no output";
const FULL: &str = "processes each event as if it were new: its enriched record, its expanded records, in-advance charges \
                    and refreshes. So only events that were never enriched go";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SourceChoice {
    /// Kafka, unless ClickHouse has more of them
    #[default]
    Auto,
    Kafka,
    Clickhouse,
}

#[derive(Clone, Debug)]
pub struct BackfillRequest {
    pub pipeline: usize,
    pub scope: Scope,
    pub partial: bool,
    pub source: SourceChoice,
}

/// What is left to do after a backfill.
#[derive(Clone, Debug, Serialize)]
pub struct Cleanup {
    /// The expanded rows beyond one for each event and charge. `None` without ClickHouse.
    pub duplicate_rows: Option<u64>,
    pub command: String,
}

impl Cleanup {
    pub fn text(&self) -> String {
        let found = match self.duplicate_rows {
            Some(rows) => format!("ClickHouse has {} for this selection now.", plural(rows, "duplicate expanded row")),
            None => "The duplicate expanded rows are not counted, since the profile names no ClickHouse.".into(),
        };
        format!("{found} parkwatch deletes nothing; Lago removes them with:\n  {}", self.command)
    }
}

impl Replays {
    pub fn propose_backfill(&self, request: BackfillRequest, choices: Choices) -> Task<Proposal> {
        self.task(move |replays, job| replays.plan_backfill(&request, &choices, job))
    }

    fn plan_backfill(&self, request: &BackfillRequest, choices: &Choices, job: &Job) -> Result<Proposal> {
        self.ledger.sync(job)?;
        let BackfillRequest { scope, partial, .. } = request;
        let mut proposal = self.blank(request.pipeline, scope.describe(), choices)?;
        let pipeline = proposal.pipeline.clone();
        let (topics, warehouse) = (self.topics(&pipeline)?, self.warehouse(&pipeline)?);
        ensure!(
            request.source != SourceChoice::Clickhouse || warehouse.is_some(),
            "the profile names no `clickhouse` for `{}`",
            pipeline.name
        );
        proposal.refusals = self.pipeline_problems(&pipeline)?;
        proposal.say("What it does", if *partial { PARTIAL } else { FULL });

        let (planned_at, spans) = (now(), topics.cluster.spans(topics.raw)?);
        let mut copies = if request.source == SourceChoice::Clickhouse {
            Vec::new()
        } else {
            read_copies(&topics, scope, &spans, job)?
        };
        let on_kafka = Copy::best(&mut copies).count() as u64;
        let from_warehouse = match (&warehouse, request.source) {
            (Some(warehouse), SourceChoice::Auto) => {
                let (mut stored, mut shared) = (0, 0);
                let mut compare = |event: &Stored| {
                    stored += 1;
                    shared += u64::from(copies.binary_search_by_key(&event.identity(), |copy| copy.identity).is_ok());
                };
                self.each_stored(warehouse, scope, planned_at, job, &mut compare).context(
                    "cannot tell whether ClickHouse has events that Kafka lacks; --source kafka does without it",
                )?;
                let (missed, why) = match stored > on_kafka {
                    true => (
                        on_kafka - shared,
                        "only Kafka has them, and this plan reads ClickHouse; --source kafka reads them",
                    ),
                    false => (
                        stored - shared,
                        "only ClickHouse has them, and this plan reads Kafka; --source clickhouse reads them",
                    ),
                };
                proposal.left_out.add(Reason::OtherSource, why, missed, None::<&str>);
                (stored > on_kafka).then_some(warehouse)
            }
            (warehouse, source) => warehouse.as_ref().filter(|_| source == SourceChoice::Clickhouse),
        };
        let (sieve, mut parked, seen) = self.sieve(request.pipeline, (scope, *partial), &choices.include, None, job)?;
        let mut events = Vec::new();
        let mut judge = |identity, since, time| {
            let bar = sieve.bar(identity, since);
            if let Some((reason, why)) = bar {
                proposal.left_out.add(reason, why, 1, None::<&str>);
                return false;
            }
            proposal.count(time);
            events.extend(parked.remove(&identity));
            true
        };
        let (source, picked) = match from_warehouse {
            Some(warehouse) => {
                self.each_stored(warehouse, scope, planned_at, job, |event| {
                    _ = judge(event.identity(), Millis::MAX, event.time)
                })?;
                (Source::Clickhouse { ingested_until: planned_at }, Picked::Clickhouse(sieve))
            }
            None => {
                let going = Copy::best(&mut copies).filter(|(copy, since)| judge(copy.identity, *since, copy.time));
                let mut positions: Vec<_> = going.map(|(copy, _)| copy.position()).collect();
                positions.sort_unstable();
                let (starts, ends) = spans.iter().map(|span| (span.start, span.end)).unzip();
                (
                    Source::Kafka { starts, ends, id: topics.cluster.topic_id(topics.raw).ok().flatten() },
                    Picked::Kafka(positions),
                )
            }
        };
        let why = "the raw topic has their events more than once, and each event goes once";
        proposal.left_out.add(
            Reason::Duplicate,
            why,
            if from_warehouse.is_some() { 0 } else { copies.len() as u64 - on_kafka },
            None::<&str>,
        );
        drop(copies);
        let output = |topic: &str, wanted: bool| wanted.then(|| topic.to_owned());
        proposal.plan.proof =
            Proof::Output { enriched: output(topics.enriched, !partial), expanded: output(topics.expanded, *partial) };
        let backfill = Backfill { scope: scope.clone(), partial: *partial, source };
        (proposal.seen, proposal.events) = (seen, Arc::new(events));
        self.explain(&mut proposal, &backfill, &picked, job)?;
        proposal.plan.backfill = Some(backfill);
        proposal.picked = Some(Arc::new(picked));
        self.conclude(&mut proposal, job)?;
        Ok(proposal)
    }

    /// Says where the events come from, and shows the edit on one of them.
    fn explain(&self, proposal: &mut Proposal, backfill: &Backfill, picked: &Picked, job: &Job) -> Result<()> {
        let pipeline = proposal.pipeline.clone();
        let (topics, shown) =
            (self.topics(&pipeline)?, |bytes: &[u8]| text::shorten(&String::from_utf8_lossy(bytes), 1500).into_owned());
        match (picked, &backfill.source, self.warehouse(&pipeline)?) {
            (Picked::Kafka(positions), ..) => {
                proposal.say("Source", format!("{}, up to its end as it is now", topics.raw));
                let horizon = topics.blind_before(topics.raw, job)?.map(|horizon| horizon.min(now()));
                if let Some(horizon) =
                    horizon.filter(|horizon| backfill.scope.since.is_none_or(|since| since < *horizon))
                {
                    let cut = format!(
                        "retention cuts the range short: events that came before {} may be gone from Kafka",
                        text::time(horizon)
                    );
                    proposal.say(
                        "Source",
                        cut + ". ClickHouse keeps them: name it in the profile, and use --source clickhouse",
                    );
                }
                let sample =
                    fetch(topics.cluster, topics.raw, &positions[..positions.len().min(1)], Priority::Parks, job)?
                        .pop()
                        .flatten();
                if let Some((before, after)) = sample.and_then(|record| {
                    Some((shown(record.body()), topics.format.backfill(record.body(), backfill.partial)?.value?))
                }) {
                    let edit = if backfill.partial {
                        "source_metadata.reprocess is set to true"
                    } else {
                        "a `reprocess` that is true is set to false"
                    };
                    proposal.say("Edits", format!("{edit}; every other byte stays, `source` too"));
                    proposal.facts.extend([("Sample", before), ("becomes", shown(&after))]);
                }
            }
            (_, Source::Clickhouse { ingested_until }, Some(warehouse)) => {
                proposal.say(
                    "Source",
                    format!(
                        "ClickHouse, the latest version of each event ingested up to {}",
                        text::time(*ingested_until)
                    ),
                );
                let rebuilt = "each event is rebuilt as Lago's own task does it. ClickHouse does not store `source`, so it is sent as \
                               http_ruby, and no metric's expression is evaluated; the run pauses if an event comes out as <nil>";
                proposal.say("Edits", rebuilt);
                let sample =
                    self.context.tokio.block_on(warehouse.events(&backfill.scope, *ingested_until, None, true))?;
                let sample =
                    sample.first().and_then(|event| topics.format.rebuild(event, backfill.partial, now()).value);
                proposal.facts.extend(sample.map(|value| ("Sample", shown(&value))));
            }
            _ => {}
        }
        if let parks @ 1.. = proposal.events.iter().map(|event| event.parks.len() as u64).sum() {
            proposal.say("Also", format!("settles {} of these events", plural(parks, "waiting park")));
        }
        Ok(())
    }

    fn each_stored(
        &self,
        warehouse: &Warehouse,
        scope: &Scope,
        until: Millis,
        job: &Job,
        mut take: impl FnMut(&Stored),
    ) -> Result<()> {
        let (mut last, mut count) = (None, 0);
        loop {
            job.check()?;
            job.stage(format!("Reading ClickHouse: {} so far", plural(count, "event")));
            let mut page = self.context.tokio.block_on(warehouse.events(scope, until, last.as_ref(), false))?;
            page.iter().for_each(&mut take);
            count += page.len() as u64;
            let Some(event) = page.pop() else { return Ok(()) };
            last = Some(event);
        }
    }

    /// What keeps events out, the parks of those that a full backfill may send, and how much of the ledger was read.
    ///
    /// `run` is the backfill's own place in the ledger, once it has one.
    fn sieve(
        &self,
        number: usize,
        (scope, partial): (&Scope, bool),
        include: &[Reason],
        run: Option<usize>,
        job: &Job,
    ) -> Result<(Sieve, HashMap<Identity, Listed>, i64)> {
        let pipeline = &self.context.config.pipelines[number];
        let reach = self.parks.resolve(&Selection::matching(Some(number), None), job, |_| None::<()>)?.reach;
        ensure!(
            reach.unlisted == 0,
            "a backfill must know every park, and the index lacks {}; raise [parks] limit",
            text::count(reach.unlisted)
        );
        let mut sieve = Sieve { barred: self.barred_by_standing(number, partial, run), ..Sieve::default() };
        let (candidates, seen) = self.candidates(number, |entry| entry.readable, &mut Omissions::default());
        let (mut parked, needs_replay): (_, Arc<str>) =
            (HashMap::new(), "they have a waiting park, and need the full replay".into());
        for candidate in candidates {
            match candidate.barred(include) {
                // A park that was not in the plan would not be settled by the run.
                _ if partial || run.is_some() => {
                    drop(sieve.barred.insert(candidate.identity, (Reason::Parked, needs_replay.clone())))
                }
                Some(objection) => drop(sieve.barred.insert(candidate.identity, objection.clone())),
                None => drop(parked.insert(candidate.identity, Candidate::into_listed(candidate))),
            }
        }
        if !partial {
            self.read_enriched(pipeline, scope, &mut sieve, job)?;
            sieve.blind_before.take_if(|_| include.contains(&Reason::Unverified));
        }
        Ok((sieve, parked, seen))
    }

    /// What was barred when the plan was made stays barred, however its park has fared since.
    fn barred_by_standing(
        &self,
        number: usize,
        partial: bool,
        own: Option<usize>,
    ) -> HashMap<Identity, (Reason, Arc<str>)> {
        let pipeline = &self.context.config.pipelines[number];
        let [held, dismissed]: [Arc<str>; 2] =
            ["an unfinished run has their parks", "their parks were dismissed"].map(Arc::from);
        self.ledger.last_known(|ledger| {
            let seen = own.map_or(i64::MAX, |own| ledger.runs()[own].seen);
            let was_over = |run: usize| ledger.runs()[run].is_over() && ledger.runs()[run].last_held < Some(seen);
            let is_recent =
                |park| ledger.dismissal_of(&pipeline.dlq_topic, park).is_some_and(|dismissal| dismissal.offset >= seen);
            let bar = |entry: &Entry| match ledger.standing(pipeline, entry.position, Some(entry.identity)) {
                Standing::Held(run) | Standing::Replayed(run) if Some(run) != own && !was_over(run) => {
                    Some((entry.identity, (Reason::Held, held.clone())))
                }
                Standing::Dismissed if !partial || is_recent(entry.position) => {
                    Some((entry.identity, (Reason::Dismissed, dismissed.clone())))
                }
                _ => None,
            };
            self.parks.read(|index| index.shelves[number].entries().filter_map(bar).collect())
        })
    }

    /// All of the enriched topic is read, since a raw record may be a late copy of an event that was enriched long ago.
    fn read_enriched(&self, pipeline: &Pipeline, scope: &Scope, sieve: &mut Sieve, job: &Job) -> Result<()> {
        let topics = self.topics(pipeline)?;
        topics.read_queued(job, |event, _| {
            sieve.queued.extend((scope.holds(&event) && !event.partial).then_some(event.identity))
        })?;
        job.stage(format!("Checking {} for events that were enriched", topics.enriched));
        let spans = topics.cluster.spans(topics.enriched)?;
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
                    sieve.enriched.extend(page.iter().map(Stored::identity));
                    let Some(event) = page.pop() else { break };
                    last = Some(event);
                }
            }
        }
        sieve.enriched.sort_unstable();
        Ok(())
    }

    /// The selection of a run that was planned earlier, less what has since become wrong to send.
    pub(super) fn pick_again(&self, number: usize, id: &str, backfill: &Backfill, job: &Job) -> Result<Picked> {
        let picked = self.search_again(number, id, backfill, job)?;
        let (cursor, allowed) = self
            .with_run(id, |run| (run.cursor.clone(), run.counts.of(&[RecordState::Planned, RecordState::InFlight])))?;
        let mut left = 0;
        match (&picked, &backfill.source, self.warehouse(&self.context.config.pipelines[number])?) {
            (Picked::Kafka(positions), ..) => {
                left = positions.iter().filter(|at| Cursor::past(**at) > cursor).count() as u64
            }
            (Picked::Clickhouse(sieve), Source::Clickhouse { ingested_until }, Some(warehouse)) => {
                let goes = |event: &Stored| {
                    Cursor::after(event) > cursor && sieve.bar(event.identity(), Millis::MAX).is_none()
                };
                self.each_stored(&warehouse, &backfill.scope, *ingested_until, job, |event| {
                    left += u64::from(goes(event))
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

    fn search_again(&self, number: usize, id: &str, backfill: &Backfill, job: &Job) -> Result<Picked> {
        let place = self.ledger.last_known(|ledger| ledger.runs().iter().position(|run| run.id == id));
        let include = self
            .with_run(id, |run| run.plan.included.contains(&Reason::Unverified.name()))?
            .then_some(Reason::Unverified);
        let (sieve, ..) = self.sieve(number, (&backfill.scope, backfill.partial), include.as_slice(), place, job)?;
        let Source::Kafka { starts, ends, id: topic_id } = &backfill.source else {
            return Ok(Picked::Clickhouse(sieve));
        };
        let topics = self.topics(&self.context.config.pipelines[number])?;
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
        let going = Copy::best(&mut copies)
            .filter(|(copy, since)| sieve.bar(copy.identity, *since).is_none() && !own.contains(&copy.identity));
        let mut positions: Vec<_> = going.map(|(copy, _)| copy.position()).collect();
        positions.sort_unstable();
        Ok(Picked::Kafka(positions))
    }

    /// `None` for a run that is no backfill.
    pub fn cleanup(&self, id: &str) -> Task<Option<Cleanup>> {
        let id = id.to_owned();
        self.task(move |replays, job| {
            let plan = replays.with_run(&id, |run| run.plan.clone())?;
            let (Some(Backfill { scope, .. }), Some(number)) = (&plan.backfill, replays.pipeline_of(&plan.dlq_topic))
            else {
                return Ok(None);
            };
            job.stage("Counting duplicate rows");
            let pipeline = &replays.context.config.pipelines[number];
            let found = replays
                .warehouse(pipeline)?
                .map(|warehouse| replays.context.tokio.block_on(warehouse.duplicates(scope)))
                .transpose()?;
            let ids: Vec<String> = found.iter().flatten().map(|(subscription, _)| subscription.clone()).collect();
            let command = replays.topics(pipeline)?.format.cleanup_command(&scope.organization, &ids, &scope.codes);
            Ok(Some(Cleanup { duplicate_rows: found.map(|found| found.iter().map(|(_, rows)| rows).sum()), command }))
        })
    }
}

/// An event's own time says nothing of when it came, so all of `spans` is read.
fn read_copies(topics: &Topics, scope: &Scope, spans: &[Span], job: &Job) -> Result<Vec<Copy>> {
    job.stage(format!("Searching {}", topics.raw));
    let mut copies = Vec::new();
    topics.read(topics.raw, spans, job, |event, record| {
        copies.extend(scope.holds(&event).then(|| Copy {
            identity: event.identity,
            partition: record.partition,
            original: !event.reprocessed,
            offset: record.offset,
            timestamp: record.timestamp,
            time: event.time.unwrap_or(record.timestamp),
        }));
    })?;
    Ok(copies)
}
