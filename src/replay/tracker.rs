//! Follows sent records to their outcomes: consumed by the group's commits, then settled by what the outputs show.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::marks::Marks;
use super::{Arrival, Sight, Sighting, Survey};
use crate::formats::Identity;
use crate::ledger::RecordState::{self, *};
use crate::ledger::{Batch, Ends, Mark, Plan, Proof};

const LOST: &str = "it was sent, but is no longer on the target";
const RECREATED: &str = "the target was made again before it was seen to be consumed";
const BLIND: &str = "it was consumed, but its outputs were deleted before they were read";
const LATE: &str = "it did not settle in time";
const SKIPPED: &str = "the stuck worker's offset moved while the run was paused: it was consumed, or skipped by hand";

#[derive(Clone, Copy, Default)]
struct Evidence {
    batch: u32,
    enriched: bool,
    expanded: bool,
    valueless: bool,
    reparked: bool,
}

struct Tracked {
    arrival: Arrival,
    state: RecordState,
    why: Option<&'static str>,
    /// What the ledger has.
    recorded: RecordState,
    /// The number of the first goal that was taken after it was consumed.
    goal: u64,
}

struct Followed {
    batch: Batch,
    identities: Vec<Identity>,
    /// `None` while the batch is in flight.
    records: Option<Vec<Tracked>>,
    /// How many of its records are no longer on the target, and the slots among them.
    lost: (u64, Vec<u32>),
    since: Duration,
    /// Whether it was sent before this process held the run, or before a failure.
    adopted: bool,
    /// Whether some of its outputs may have been missed.
    blind: bool,
}

/// The ends of the outputs, taken after a commit.
struct Goal {
    number: u64,
    ends: Ends,
    at: Duration,
}

pub(super) struct Tracker {
    plan: Arc<Plan>,
    batches: BTreeMap<u32, Followed>,
    evidence: HashMap<Identity, Evidence>,
    goals: VecDeque<Goal>,
    last_goal: u64,
    /// Where the outputs must be read from again.
    rewind: Option<Ends>,
    begun: bool,
    /// For each target and partition with unconsumed records: the commit, and since when it has stood.
    commits: HashMap<(usize, i32), (i64, Duration)>,
    consumer_moved: bool,
    lowest_lag: u64,
    lag: u64,
    /// Since when the lag has been more than `max_lag` above its lowest.
    lagging_since: Option<Duration>,
    max_lag: u64,
}

impl Tracker {
    pub fn new(plan: Arc<Plan>, max_lag: u64) -> Self {
        Self {
            plan,
            batches: BTreeMap::new(),
            evidence: HashMap::new(),
            goals: VecDeque::new(),
            last_goal: 0,
            rewind: None,
            begun: false,
            commits: HashMap::new(),
            consumer_moved: false,
            lowest_lag: u64::MAX,
            lag: 0,
            lagging_since: None,
            max_lag,
        }
    }

    /// Starts to look out for a batch's events. It must come before any of them is sent.
    pub fn open(&mut self, batch: &Batch, identities: impl Iterator<Item = Identity>, now: Duration, adopted: bool) {
        let identities: Vec<_> = identities.collect();
        let evidence = Evidence { batch: batch.number, ..Evidence::default() };
        self.evidence.extend(identities.iter().map(|identity| (*identity, evidence)));
        let followed = Followed {
            batch: batch.clone(),
            identities,
            records: None,
            lost: (0, Vec::new()),
            since: now,
            adopted,
            blind: false,
        };
        self.batches.insert(batch.number, followed);
        if adopted || !self.begun {
            self.rewind = self.batches.values().next().map(|first| first.batch.ends.clone());
        }
        self.begun = true;
    }

    /// Says which of a batch's records are on the target, each with its state in the ledger.
    pub fn close(&mut self, number: u32, arrived: Vec<(Arrival, RecordState)>, lost: (u64, Vec<u32>), now: Duration) {
        if arrived.is_empty() && lost.0 == 0 {
            return self.forget(number);
        }
        let track = |(arrival, recorded)| Tracked { arrival, state: Sent, why: None, recorded, goal: 0 };
        if let Some(followed) = self.batches.get_mut(&number) {
            followed.since = now;
            (followed.records, followed.lost) = (Some(arrived.into_iter().map(track).collect()), lost);
        }
    }

    fn forget(&mut self, number: u32) {
        for identity in self.batches.remove(&number).into_iter().flat_map(|followed| followed.identities) {
            if self.evidence.get(&identity).is_some_and(|evidence| evidence.batch == number) {
                self.evidence.remove(&identity);
            }
        }
    }

    /// Forgets the batches that the ledger has as settled.
    pub fn retain(&mut self, unsettled: &[u32]) {
        let settled: Vec<u32> = self.batches.keys().copied().filter(|number| !unsettled.contains(number)).collect();
        settled.into_iter().for_each(|number| self.forget(number));
    }

    pub fn follows(&self, number: u32) -> bool {
        self.batches.get(&number).is_some_and(|followed| followed.records.is_some())
    }

    pub fn rewind(&self) -> Option<&Ends> {
        self.rewind.as_ref()
    }

    /// Takes the group's commits, and a survey made after them. With `suspect`, a commit proves nothing.
    pub fn observe(&mut self, commits: &Ends, survey: &Survey, now: Duration, suspect: bool) {
        let (plan, goal) = (&self.plan, self.last_goal + 1);
        let (mut waiting, mut consumed) = (HashMap::new(), false);
        for followed in self.batches.values_mut() {
            let replaced = |topic: &str| survey.replaced(&followed.batch.ids, topic);
            followed.blind |= plan.outputs().into_iter().any(replaced);
            let replaced: Vec<bool> = plan.targets.iter().map(|topic| replaced(topic)).collect();
            for record in followed.records.iter_mut().flatten().filter(|record| record.state == Sent) {
                let place = record.arrival.place;
                let commit = commits.at(&plan.targets[place.target], place.partition);
                match () {
                    () if replaced[place.target] => (record.state, record.why) = (Unknown, Some(RECREATED)),
                    () if commit <= place.offset => waiting.extend([((place.target, place.partition), (commit, now))]),
                    () if suspect => (record.state, record.why) = (Unknown, Some(SKIPPED)),
                    () => (record.state, record.goal, consumed) = (Consumed, goal, true),
                }
            }
        }
        for (partition, stands) in &mut waiting {
            *stands = self.commits.get(partition).copied().filter(|earlier| earlier.0 == stands.0).unwrap_or(*stands);
        }
        self.commits = waiting;
        if consumed {
            (self.last_goal, self.consumer_moved) = (goal, true);
            self.goals.push_back(Goal { number: goal, ends: survey.ends.clone(), at: now });
        }
        self.observe_lag(commits, survey, now);
    }

    fn observe_lag(&mut self, commits: &Ends, survey: &Survey, now: Duration) {
        let lag_of = |topic: &String| -> i64 {
            let committed = commits.of(topic).filter(|(_, commit)| *commit > 0);
            committed.map(|(partition, commit)| (survey.ends.at(topic, partition) - commit).max(0)).sum()
        };
        self.lag = self.plan.targets.iter().map(lag_of).sum::<i64>() as u64;
        self.lowest_lag = self.lowest_lag.min(self.lag);
        self.lagging_since = (self.lag - self.lowest_lag > self.max_lag).then(|| self.lagging_since.unwrap_or(now));
    }

    pub fn see(&mut self, sighting: Sighting) {
        let Sighting::Event { topic, partition, offset, identity, sight } = sighting else {
            return self.batches.values_mut().for_each(|followed| followed.blind = true);
        };
        let Some(evidence) = self.evidence.get_mut(&identity) else { return };
        // What was there before the batch went is the event's past.
        if self.batches.get(&evidence.batch).is_some_and(|followed| offset >= followed.batch.ends.at(topic, partition))
        {
            match sight {
                Sight::Enriched { valueless } => {
                    (evidence.enriched, evidence.valueless) = (true, evidence.valueless || valueless)
                }
                Sight::Expanded { valueless } => {
                    (evidence.expanded, evidence.valueless) = (true, evidence.valueless || valueless)
                }
                Sight::Park => evidence.reparked = true,
            }
        }
    }

    /// Settles what was consumed before the outputs had the ends that they have been read to.
    pub fn settle(&mut self, positions: &Ends, now: Duration, deadline: Duration) {
        self.rewind = None;
        let outputs = self.plan.outputs();
        while self.goals.front().is_some_and(|goal| outputs.iter().all(|topic| positions.reaches(&goal.ends, topic))) {
            self.goals.pop_front();
        }
        // A staged record cannot be called back, so it is pending for as long as it is on the staging topic.
        if self.plan.is_staged() {
            return;
        }
        let unread = self.goals.front().map_or(u64::MAX, |goal| goal.number);
        for followed in self.batches.values_mut() {
            let late = now - followed.since >= deadline;
            for record in followed.records.iter_mut().flatten().filter(|record| matches!(record.state, Sent | Consumed))
            {
                let read = record.state == Consumed && record.goal < unread;
                if !read && !late {
                    continue;
                }
                let seen = self.evidence.get(&record.arrival.identity).copied().unwrap_or_default();
                (record.state, record.why) = match () {
                    () if seen.reparked => (Reparked, None),
                    () if !read => (Unknown, Some(LATE)),
                    () if seen.valueless => (Valueless, None),
                    () if if record.arrival.partial { seen.expanded } else { seen.enriched } => (Confirmed, None),
                    () if followed.blind => (Unknown, Some(BLIND)),
                    () if self.plan.proof == Proof::NoPark => (Confirmed, None),
                    () => (NoOutput, None),
                };
            }
        }
    }

    /// What the ledger lacks, by batch. A batch that has not settled is included only if `due`, and never for a
    /// backfill, whose records the ledger only counts.
    pub fn changes(&self, due: bool) -> Vec<(u32, Vec<Mark>)> {
        let changes = |followed: &Followed| {
            let records = followed.records.as_ref()?;
            let settled = !records.iter().any(|record| self.plan.is_pending(record.state));
            if !settled && (!due || self.plan.backfill.is_some()) {
                return None;
            }
            let mut marks = Marks::new(&self.plan);
            for record in records.iter().filter(|record| record.state != record.recorded && record.state != Sent) {
                marks.add(record.state, record.why, record.arrival.slot, Some(&record.arrival.origin));
            }
            let (lost, slots) = &followed.lost;
            (0..*lost as usize).for_each(|i| marks.add(Unknown, Some(LOST), slots.get(i).copied(), None));
            Some((followed.batch.number, marks.finish())).filter(|(_, marks)| !marks.is_empty())
        };
        self.batches.values().filter_map(changes).collect()
    }

    /// The ledger now has this batch's changes.
    pub fn recorded(&mut self, number: u32) {
        let Some(followed) = self.batches.get_mut(&number) else { return };
        followed.lost = (0, Vec::new());
        followed
            .records
            .iter_mut()
            .flatten()
            .filter(|record| record.state != Sent)
            .for_each(|record| record.recorded = record.state);
        if !self.batches[&number].records.iter().flatten().any(|record| self.plan.is_pending(record.state)) {
            self.forget(number);
        }
    }
}

/// What the guards and the pace go by.
impl Tracker {
    fn records(&self) -> impl Iterator<Item = &Tracked> {
        self.batches.values().flat_map(|followed| followed.records.iter().flatten())
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Whether batches from before are still to settle. Nothing new goes until they have.
    pub fn is_catching_up(&self) -> bool {
        self.batches.values().any(|followed| followed.adopted)
    }

    pub fn pending(&self) -> usize {
        self.batches.values().map(|followed| followed.records.as_ref().map_or(0, Vec::len)).sum()
    }

    pub fn unconsumed(&self) -> usize {
        self.records().filter(|record| record.state == Sent).count()
    }

    /// How many events of batches from `first` on have parked again, and have no value, that the ledger lacks.
    pub fn alarms(&self, first: u32) -> (u64, u64) {
        let count = |alarm: fn(&Evidence) -> bool, state| {
            let seen = self.evidence.values().filter(|evidence| evidence.batch >= first && alarm(evidence)).count();
            let records = self.batches.range(first..).flat_map(|(_, followed)| followed.records.iter().flatten());
            seen.saturating_sub(records.filter(|record| record.recorded == state).count()) as u64
        };
        (count(|evidence| evidence.reparked, Reparked), count(|evidence| evidence.valueless, Valueless))
    }

    /// The longest that a commit has stood still below a sent record.
    pub fn stalled_for(&self, now: Duration) -> Duration {
        self.commits.values().map(|(_, since)| now - *since).max().unwrap_or_default()
    }

    /// The consumer is not to blame for time in which it could not work.
    pub fn forgive_stalls(&mut self) {
        self.commits.clear();
        self.lagging_since = None;
    }

    pub fn consumer_moved(&self) -> bool {
        self.consumer_moved
    }

    /// How long the outputs of a consumed record have gone unread.
    pub fn unread_for(&self, now: Duration) -> Duration {
        self.goals.front().filter(|_| !self.is_catching_up()).map_or(Duration::ZERO, |goal| now - goal.at)
    }

    /// While the lag is past its limit: since when, its lowest, and what it is now.
    pub fn lagging(&self) -> Option<(Duration, u64, u64)> {
        Some((self.lagging_since?, self.lowest_lag, self.lag))
    }
}
