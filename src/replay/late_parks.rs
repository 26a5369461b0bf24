//! Finds the parks that came after their run had settled them as processed, and counts them against it.
//!
//! A holder records those that it sees. Once nobody holds the run, nobody can, so each reader looks for itself.

use std::collections::HashMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::RecordState::Reparked;
use super::{Clue, DoneWhen, Ends, LedgerHealth, Plan, Replays, Run, RunRecords, SentRecords, Sight};
use crate::kafka::{Reader, Span};
use crate::pipeline::{NewParksKeep, PipelineId};
use crate::record::{Millis, Position, Record};
use crate::runtime::{Job, Priority, Rounds, Task, now};

const EVERY: Duration = Duration::from_secs(3);
/// For how long after its last step a run is searched without being asked for by its id.
const RECENT: Millis = 7 * 24 * 3_600_000;

/// The search so far, by run, and a reader for each pipeline's dead letters.
#[derive(Default)]
pub struct LateParks(Mutex<(HashMap<String, LateParkSearch>, HashMap<PipelineId, Reader>)>);

struct LateParkSearch {
    plan: Arc<Plan>,
    records: RunRecords,
    /// The ends before the run, and the offsets below which its records lie.
    range: (Ends, Ends),
    /// Where the dead letters are read from next.
    next: Ends,
    /// Until when a park that has nothing but a record's bytes is taken for that record's.
    bytes_count_until: Millis,
    /// Read from the targets when a park without parkwatch's headers first needs it.
    sent: Option<SentRecords>,
    /// Every park that was found to be of the run's records, in a group that it follows.
    new_parks: Vec<Position>,
}

impl LateParkSearch {
    /// The clue of a park that may be the run's, and the follower in which it failed.
    fn suspect(&mut self, record: &Record, keeps_headers: bool) -> Option<(Clue, u8)> {
        if record.offset < self.next.at(&self.plan.dlq.topic, record.partition) {
            return None;
        }
        let Sight::Failure { clue, follower, .. } = self.records.failures(record).next()? else { return None };
        let may_be_own = match clue {
            Clue::Headers(_) => true,
            Clue::Origin(place) => {
                let offset = |ends: &Ends| ends.at(&self.plan.targets[place.target], place.partition);
                (offset(&self.range.0)..offset(&self.range.1)).contains(&place.offset)
            }
            Clue::Bytes(_) => !keeps_headers && record.timestamp <= self.bytes_count_until,
        };
        may_be_own.then_some((clue, follower))
    }
}

impl Replays {
    /// Searches for the late parks of one run, or of all recent ones. Summaries and audits then count them.
    pub fn find_late_parks(&self, id: Option<&str>) -> Task<()> {
        let id = id.map(String::from);
        self.task(move |replays, job| replays.search_late_parks(id.as_deref(), job))
    }

    /// The board of sources already shows a ledger or a topic that cannot be read.
    pub fn watch_late_parks(&self) -> Rounds<()> {
        let replays = self.clone();
        Rounds::start(
            &self.context,
            "late parks",
            |_| EVERY,
            (),
            move |_| {
                if replays.ledger.health() != LedgerHealth::Readable {
                    drop(replays.ledger.sync(&Job::default()));
                }
                drop(replays.search_late_parks(None, &Job::default()));
            },
        )
    }

    pub fn search_late_parks(&self, only: Option<&str>, job: &Job) -> Result<()> {
        self.search_late_records(only, job)?;
        let is_wanted = |run: &&Run| {
            let is_recent = run.trail.last().is_some_and(|step| now() - step.at < RECENT);
            matches!(run.plan.proof, DoneWhen::NoPark { .. })
                && run.holder.is_none()
                && run.sent > 0
                && only.map_or(is_recent, |id| id == run.id)
        };
        let runs: Vec<(String, Arc<Plan>)> = self.ledger.last_known(|ledger| {
            ledger.runs().iter().filter(is_wanted).map(|run| (run.id.clone(), run.plan.clone())).collect()
        });
        let mut by_pipeline: HashMap<PipelineId, Vec<String>> = HashMap::new();
        for (id, plan) in runs {
            self.find_pipeline(&plan)
                .into_iter()
                .for_each(|number| by_pipeline.entry(number).or_default().push(id.clone()));
        }
        by_pipeline.into_iter().try_for_each(|(number, ids)| self.search_topic(number, &ids, job))
    }

    fn search_topic(&self, number: PipelineId, ids: &[String], job: &Job) -> Result<()> {
        let pipeline = &self.context.pipelines.get(number);
        let (cluster, topic) = (self.context.cluster(&pipeline.dlq_cluster)?, &pipeline.dlq_topic);
        let mut spans = cluster.spans(topic)?;
        let (searches, readers) = &mut *self.late_parks.0.lock();
        for id in ids {
            let (plan, range, ended_at) = self.with_run(id, |run| {
                (run.plan.clone(), run.range.clone().unwrap_or_default(), run.trail.last().map_or(0, |step| step.at))
            })?;
            if searches.get(id).is_none_or(|search| search.range != range) {
                let bytes_count_until = ended_at + self.context.config.replay.settle_within.as_millis() as Millis;
                let (records, next) = (RunRecords::new(self, id, pipeline, &plan), range.0.clone());
                searches.insert(
                    id.clone(),
                    LateParkSearch { plan, records, range, next, bytes_count_until, sent: None, new_parks: Vec::new() },
                );
            }
        }
        let mut searches: Vec<_> = searches.iter_mut().filter(|(id, _)| ids.contains(id)).collect();
        for span in &mut spans {
            let next = searches.iter().map(|(_, search)| search.next.at(topic, span.partition)).min();
            span.start = span.start.max(next.unwrap_or(span.end));
        }
        if spans.iter().all(|span: &Span| span.offsets() == 0) {
            return Ok(());
        }
        job.stage(format!("Checking {topic} for late parks"));
        let mut reader =
            readers.remove(&number).map_or_else(|| Reader::for_scans(cluster, topic, Priority::Parks), Ok)?;
        let (keeps_headers, mut suspects) = (pipeline.format.new_parks() == NewParksKeep::KeepHeaders, Vec::new());
        let mut read_to = Ends::default();
        reader.scan(&spans, job, |record| {
            read_to.raise(topic, record.partition, record.offset + 1);
            for (at, (_, search)) in searches.iter_mut().enumerate() {
                suspects.extend(search.suspect(record, keeps_headers).map(|found| (at, found, record.position())));
            }
            Continue(())
        })?;
        readers.insert(number, reader);
        for (at, (clue, follower), park) in suspects {
            let (id, search) = &mut searches[at];
            if search.sent.is_none() && !matches!(clue, Clue::Headers(_)) {
                search.sent = Some(self.read_sent(number, id, search, job)?);
            }
            let own = search.sent.as_mut().unwrap_or(&mut SentRecords::default()).take(
                clue,
                follower,
                (park.partition, park.offset),
            );
            search.new_parks.extend(own.map(|_| park));
            let slot = self.with_run(id, |run| run.slot_for(own?.0, follower))?;
            self.ledger.note_late_parks(id, slot.as_slice());
        }
        searches.into_iter().for_each(|(_, search)| search.next.raise_to(&read_to));
        Ok(())
    }

    /// The parks that a run's records made by failing again. On pipelines that replay to the origin these are events of
    /// their own.
    pub fn new_parks_of(&self, id: &str, job: &Job) -> Result<Vec<Position>> {
        self.search_late_parks(Some(id), job)?;
        Ok(self.late_parks.0.lock().0.get(id).map(|search| search.new_parks.clone()).unwrap_or_default())
    }

    fn read_sent(&self, number: PipelineId, id: &str, search: &LateParkSearch, job: &Job) -> Result<SentRecords> {
        let (cluster, mut arrivals) = (self.target_cluster(&self.context.pipelines.get(number))?, Vec::new());
        for topic in &search.plan.targets {
            let range = (&search.range.0, &search.range.1);
            search.records.read_target(&mut Reader::uncommitted(cluster, topic)?, range, job, &mut |arrival| {
                arrivals.extend(arrival.slot.map(|slot| ((slot, arrival.identity), arrival.bytes, arrival.place)));
            })?;
        }
        // Among equal bytes a park takes the record that was added last. That must be the one that a holder has already
        // counted it against, or it would count twice.
        self.with_run(id, |run| arrivals.sort_by_key(|((slot, _), ..)| run.slots[*slot as usize].state == Reparked))?;
        let mut sent = SentRecords::default();
        for (own, bytes, place) in arrivals {
            sent.add_bytes(own, bytes);
            sent.add_place(own, place);
        }
        Ok(sent)
    }
}
