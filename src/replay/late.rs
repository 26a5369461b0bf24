//! Finds what came after a run had ended. Nobody holds the run to record that, so each reader looks for itself.

use std::ops::ControlFlow::Continue;

use super::ledger::{DoneWhen, Ends, Plan, RecordState, Run};
use super::origin::FailureReader;
use super::{LedgerHealth, OriginHint, OutputRecord, ReplayContext, RunRecords, SentRecords};
use crate::kafka::{Cluster, Offsets, Subscription, Topic};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime, millis};

const EVERY: Duration = Duration::from_secs(3);
/// For how long after its last step a run is searched without being asked for by its id.
const PARKS_WITHIN: Millis = 7 * 24 * 3_600_000;
const RECORDS_WITHIN: Millis = 3_600_000;
/// How many offsets of a target are searched after a run's last record.
const SEARCHED: i64 = 1_000_000;

type SearchByRun = HashMap<String, RunSearch>;

/// A cheap handle.
#[derive(Clone)]
pub struct LateSearch {
    replays: ReplayContext,
    /// Each dead-letter topic has its own lock, so one that is down holds up only the search of its own runs.
    parks: Arc<Mutex<BTreeMap<Topic, Arc<Mutex<SearchByRun>>>>>,
    /// How far each run's targets have been searched for late records.
    records: Arc<Mutex<HashMap<String, Ends>>>,
}

impl LateSearch {
    pub fn new(replays: &ReplayContext) -> Self {
        Self { replays: replays.clone(), parks: Arc::default(), records: Arc::default() }
    }

    /// The list of sources already shows a ledger or a topic that cannot be read.
    pub fn watch(&self) -> PeriodicWorker<()> {
        let late = self.clone();
        let round = move |_: &Runtime| {
            if late.replays.ledger.health() != LedgerHealth::Readable {
                drop(late.replays.ledger.sync(&Job::default()));
            }
            drop(late.search(None, &Job::default()));
        };
        PeriodicWorker::start(&self.replays.context, "late parks", |_| EVERY, (), round)
    }

    /// Searches for one run's late records and late parks, or for those of all recent runs.
    pub fn search(&self, only: Option<&str>, job: &Job) -> Result<()> {
        let is_wanted = |run: &Run, within| only.map_or_else(|| run.has_moved_since(now() - within), |id| id == run.id);
        self.search_records(|run| is_wanted(run, RECORDS_WITHIN), job)?;
        self.search_parks(|run| is_wanted(run, PARKS_WITHIN), job)
    }

    /// An aborted run gives its unsent parks back, and a plan must not take one that arrived after all.
    pub fn search_aborted_runs(&self, job: &Job) -> Result<()> {
        let gave_back = |run: &Run| run.aborted && run.slots.sent().any(|slot| slot.state == RecordState::Planned);
        self.search_records(gave_back, job)
    }

    /// The parks that a run's records made by failing again. On pipelines that replay to the origin these are events of
    /// their own.
    pub fn new_parks_of(&self, id: &str, job: &Job) -> Result<Vec<Position>> {
        self.search(Some(id), job)?;
        let pipeline = self.replays.find_pipeline(&*self.replays.with_run(id, |run| run.plan.clone())?);
        let searches = pipeline.and_then(|pipeline| self.parks.lock().get(&pipeline.dlq()).cloned());
        Ok(searches.and_then(|searches| Some(searches.lock().get(id)?.new_parks.clone())).unwrap_or_default())
    }

    /// Finds the parks that came after their run had settled them as processed, and counts them against it.
    fn search_parks(&self, is_asked_for: impl Fn(&Run) -> bool, job: &Job) -> Result<()> {
        let replays = &self.replays;
        let is_wanted = |run: &&Run| {
            let settles_on_silence = matches!(run.plan.proof, DoneWhen::NoPark { .. });
            settles_on_silence && run.holder.is_none() && run.sent > 0 && is_asked_for(run)
        };
        let runs: Vec<_> = replays.ledger.last_known(|ledger| {
            let window = |run: &Run| SendWindow {
                range: run.range.clone().unwrap_or_default(),
                bytes_count_until: run.trail.last().map_or(0, |step| step.at) + millis(replays.settings.settle_within),
            };
            ledger.runs().iter().filter(is_wanted).map(|run| (run.id.clone(), run.plan.clone(), window(run))).collect()
        });
        let with_pipelines = runs.into_iter().filter_map(|run| Some((replays.find_pipeline(&run.1)?, run)));
        for (dlq, runs) in with_pipelines.into_group_map_by(|(pipeline, _)| pipeline.dlq()) {
            let of_topic = self.parks.lock().entry(dlq.clone()).or_default().clone();
            let (mut searches, mut ids) = (of_topic.lock(), Vec::new());
            for (pipeline, (id, plan, window)) in runs {
                if searches.get(&id).is_none_or(|search| search.window.range != window.range) {
                    let (run, failures, next) =
                        (RunRecords::new(replays, &id, &pipeline)?, FailureReader::new(&plan), window.range.0.clone());
                    let search = RunSearch { run, failures, window, next, sent: None, new_parks: Vec::new() };
                    searches.insert(id.clone(), search);
                }
                ids.push(id);
            }
            let own = searches.iter_mut().filter(|(id, _)| ids.contains(id)).map(|(_, search)| search);
            search_topic(replays.context.cluster(&dlq.cluster)?, &dlq.name, own.collect(), job)?;
        }
        Ok(())
    }

    /// Finds records that reached a target after their run had ended, and reports them as doubled. Only a run that changed
    /// hands with a batch in flight can have any: a holder's machine can stand still, kernel and all, with a record on its
    /// way out. It is killed as it wakes, so it may send that record and not live to say so.
    fn search_records(&self, is_asked_for: impl Fn(&Run) -> bool, job: &Job) -> Result<()> {
        let replays = &self.replays;
        let runs: Vec<_> = replays.ledger.last_known(|ledger| {
            let wanted =
                ledger.runs().iter().filter(|run| run.contested.is_some() && run.is_over() && is_asked_for(run));
            wanted.map(|run| (run.id.clone(), run.plan.clone(), run.range.clone().unwrap_or_default())).collect()
        });
        for (id, plan, (mut run_end, sent_until)) in runs {
            let Some(pipeline) = replays.find_pipeline(&plan) else { continue };
            let run = RunRecords::new(replays, &id, &pipeline)?;
            run_end.raise_to(&sent_until);
            let from = self.records.lock().get(&id).unwrap_or(&run_end).clone();
            let (mut until, mut origins, mut slots) = (from.clone(), Vec::new(), Vec::new());
            for topic in &plan.targets {
                extend_search(&mut until, topic, &run_end, &run.target_cluster()?.ends(topic)?);
            }
            if plan.targets.iter().any(|topic| !from.reaches(&until, topic)) {
                job.stage(format!("Checking {} for late records", plan.targets.join(", ")));
                run.read_targets(&from, &until, job, &mut |late| {
                    if !late.is_retry {
                        slots.extend(late.slot);
                        origins.push(late.origin);
                    }
                })?;
            }
            if !origins.is_empty() {
                replays.ledger.note_late_records(&id, origins, &slots);
            }
            self.records.lock().insert(id, until);
        }
        Ok(())
    }
}

/// Raises `until` to a target's `ends`, but to no more than a partition's share of `SEARCHED` after the run.
fn extend_search(until: &mut Ends, topic: &str, run_end: &Ends, ends: &Offsets) {
    for (&partition, &end) in ends {
        until.raise(topic, partition, end.min(run_end.at(topic, partition) + SEARCHED / ends.len() as i64));
    }
}

struct RunSearch {
    run: RunRecords,
    failures: FailureReader,
    window: SendWindow,
    /// Where the dead letters are read from next.
    next: Ends,
    /// Read from the targets when a park without parkwatch's headers first needs it.
    sent: Option<SentRecords>,
    /// Every park that was found to be of the run's records, in a group that it follows.
    new_parks: Vec<Position>,
}

/// Where and when a run's records were sent.
struct SendWindow {
    /// The ends before the run, and the offsets below which its records lie.
    range: (Ends, Ends),
    /// Until when a park that has nothing but a record's bytes is taken for that record's.
    bytes_count_until: Millis,
}

impl SendWindow {
    fn may_hold(&self, plan: &Plan, hint: OriginHint, may_differ: bool, parked_at: Millis) -> bool {
        match hint {
            OriginHint::Headers(_) => true,
            OriginHint::Origin(place) => {
                let offset = |ends: &Ends| ends.at(&plan.targets[place.target], place.partition);
                (offset(&self.range.0)..offset(&self.range.1)).contains(&place.offset)
            }
            // A consumer that keeps headers would have kept the run's.
            OriginHint::Bytes(_) => may_differ && parked_at <= self.bytes_count_until,
        }
    }
}

fn search_topic(cluster: &Arc<Cluster>, topic: &str, mut searches: Vec<&mut RunSearch>, job: &Job) -> Result<()> {
    let mut spans = cluster.spans(topic)?;
    for span in &mut spans {
        let next = searches.iter().map(|search| search.next.at(topic, span.partition)).min();
        span.start = span.start.max(next.unwrap_or(span.end));
    }
    if spans.iter().all(|span| span.offsets() == 0) {
        return Ok(());
    }
    job.stage(format!("Checking {topic} for late parks"));
    let (mut suspects, mut read_to) = (Vec::new(), Ends::default());
    Subscription::scanning(cluster, topic, Priority::Parks).scan(&spans, job, |record| {
        read_to.raise(topic, record.partition, record.offset + 1);
        for (at, search) in searches.iter_mut().enumerate() {
            if record.offset >= search.next.at(topic, record.partition)
                && let Some(OutputRecord::Failure { hint, follower, may_differ }) =
                    search.failures.read(&search.run, record).next()
                && search.window.may_hold(&search.run.plan, hint, may_differ, record.timestamp)
            {
                suspects.push((at, hint, follower, record.position()));
            }
        }
        Continue(())
    })?;
    for (at, hint, follower, park) in suspects {
        searches[at].count(hint, follower, park, job)?;
    }
    searches.into_iter().for_each(|search| search.next.raise_to(&read_to));
    Ok(())
}

impl RunSearch {
    /// Counts a park against the run, if it is of one of its records.
    fn count(&mut self, hint: OriginHint, follower: u8, park: Position, job: &Job) -> Result<()> {
        if self.sent.is_none() && !matches!(hint, OriginHint::Headers(_)) {
            self.sent = Some(self.read_sent(job)?);
        }
        let at = (park.partition, park.offset);
        let own = self.sent.as_mut().unwrap_or(&mut SentRecords::default()).take(hint, follower, at);
        self.new_parks.extend(own.map(|_| park));
        let slot = self.run.with_run(|run| Some(run.slot_for(own?.0, follower)?.place))?;
        self.run.replays.ledger.note_late_parks(&self.run.id, slot.as_slice());
        Ok(())
    }

    fn read_sent(&self, job: &Job) -> Result<SentRecords> {
        let (mut arrivals, mut sent) = (Vec::new(), SentRecords::default());
        self.run.read_targets(&self.window.range.0, &self.window.range.1, job, &mut |arrival| {
            arrivals.extend(arrival.slot.map(|slot| ((slot, arrival.identity), arrival.bytes, arrival.place)));
        })?;
        // Among equal bytes a park takes the record that was added last. That must be the one that a holder has already
        // counted it against, or it would count twice.
        self.run.with_run(|run| {
            arrivals.sort_by_key(|((slot, _), ..)| run.slots.state(*slot) == Some(RecordState::Reparked))
        })?;
        for (own, bytes, place) in arrivals {
            sent.add_bytes(own, bytes);
            sent.add_place(own, place);
        }
        Ok(sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::Fingerprint;
    use crate::replay::fixtures::plan;
    use crate::replay::sender::TargetOffset;

    #[test]
    fn each_partition_is_searched_to_its_end_or_its_share() {
        let (mut until, run_end) = (Ends::default(), Ends([("raw".to_owned(), vec![0, 7])].into()));
        extend_search(&mut until, "raw", &run_end, &Offsets::from([(0, 30), (1, 9 * SEARCHED)]));
        assert_eq!(Vec::from_iter(until.of("raw")), [(0, 30), (1, 7 + SEARCHED / 2)]);
    }

    #[test]
    fn a_late_park_counts_only_if_it_can_be_of_what_the_run_sent() {
        let ends = |end| Ends([("raw".to_owned(), vec![end])].into());
        let window = SendWindow { range: (ends(5), ends(8)), bytes_count_until: 100 };
        let origin = |offset| OriginHint::Origin(TargetOffset { offset, ..Default::default() });
        let from = |offset| window.may_hold(&plan(1), origin(offset), false, 0);
        assert_eq!([4, 5, 7, 8].map(from), [false, true, true, false]);
        let alike =
            |may_differ, at| window.may_hold(&plan(1), OriginHint::Bytes(Fingerprint::of(None, None)), may_differ, at);
        assert!(alike(true, 100) && !alike(true, 101) && !alike(false, 0));
    }
}
