//! Follows sent records to their outcomes: consumed by a group's commits, let go by its retry topics, and then settled
//! by what the outputs show.

use super::evidence::{Circumstances, Evidence, RecordVerdict, RetryRecord};
use crate::replay::RecordState::{self, *};
use crate::replay::ledger::{Batch, DoneWhen, Ends, FollowedGroup, Mark, Plan};
use crate::replay::quick_map::QuickMap;
use crate::replay::sender::consumer::{CommitReading, ConsumerPace};
use crate::replay::sender::marks::Marks;
use crate::replay::{
    Arrival, Fingerprint, OriginHint, OutputEvent, OutputRecord, ReplaySettings, SentRecords, TopicEndsAndIds,
};
use crate::runtime::prelude::*;

const LOOK_FOR_LATE_EVERY: Duration = Duration::from_millis(200);
const LOST: &str = "it was sent, but is no longer on the target";
const RECREATED: &str = "the target was made again before it was seen to be consumed";
const SKIPPED: &str = "the stuck worker's offset moved while the run was paused: it was consumed, or skipped by hand";

/// A record that is about to be sent, or was.
pub struct Expected {
    pub slot: Option<u32>,
    pub identity: Identity,
    pub partial: bool,
    pub bytes: Fingerprint,
}

/// One group's outcome of one record, which the ledger is waiting for.
pub struct Awaited {
    pub arrival: Arrival,
    /// The record's own slot, or a rider's.
    pub slot: Option<u32>,
    pub follower: u8,
    /// What the ledger has.
    pub recorded: RecordState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// Its group has not committed past it. A share group never does, and is only given time to park it.
    Unconsumed,
    /// Consumed, and on a retry topic whose group has not committed past it.
    Retrying,
    /// Consumed, as are its `hops` records on retry topics. It settles once the outputs are read to the `ReadGoal` `goal`.
    Released { goal: u64, hops: usize },
    /// It has its verdict.
    Settled(RecordState, Option<&'static str>),
}

pub(super) struct TrackedRecord {
    pub(super) awaited: Awaited,
    pub(super) stage: Stage,
    /// When it was sent, or when its group committed past it.
    pub(super) since: Duration,
}

#[derive(Default)]
pub(super) struct TrackedBatch {
    pub(super) batch: Batch,
    pub(super) identities: Vec<Identity>,
    /// `None` while the batch is in flight.
    pub(super) records: Option<Vec<TrackedRecord>>,
    /// How many of its records are no longer on the target, and the slots among them.
    pub(super) lost: (u64, Vec<u32>),
    /// Whether it was sent before this process held the run, or before a failure.
    pub(super) adopted: bool,
    /// Whether some of its outputs may have been missed.
    pub(super) has_gap: bool,
    /// Whether a failure has come since it was sent that said nothing of its origin, and had the bytes of no sent record.
    pub(super) has_look_alike: bool,
}

/// The unconsumed records of one partition.
pub(super) struct UnconsumedRecords {
    pub(super) records: u64,
    pub(super) commit: i64,
    /// How many of them have an output already, which shows that their consumer is alive.
    pub(super) outputs: u64,
    /// Since when neither the commit nor that count has changed.
    pub(super) since: Duration,
}

/// The ends of the outputs, taken after a commit. All outputs of the records before that commit lie below them.
pub(super) struct ReadGoal {
    pub(super) number: u64,
    pub(super) ends: Ends,
    pub(super) at: Duration,
}

#[derive(Default)]
pub struct Tracker {
    pub(super) plan: Arc<Plan>,
    pub(super) followers: Vec<FollowedGroup>,
    pub(super) batches: BTreeMap<u32, TrackedBatch>,
    pub(super) evidence: QuickMap<Identity, Evidence>,
    /// All that this hold has sent or adopted, so that a park is recognised however late it comes.
    pub(super) sent: SentRecords,
    /// Failures that name a place, which may be that of a record whose acknowledgement is still on its way.
    pub(super) early_failures: Vec<(String, i32, i64, OutputRecord)>,
    /// Each slot and follower that parked again, until the ledger has it.
    pub parked: Vec<(u32, u8)>,
    pub(super) goals: VecDeque<ReadGoal>,
    pub(super) last_goal: u64,
    settled_at: Duration,
    /// Where the outputs must be read from again.
    pub rewind: Option<Ends>,
    /// Whether any batch has been opened.
    pub has_begun: bool,
    /// Whether a partial record that this hold sent got a partial pass, and whether any got a full one.
    pub(super) flag_honoured: bool,
    pub(super) flag_ignored: bool,
    /// Whether any record has asked for a partial pass, and whether any park, retry or output without a value was seen.
    /// Until then no step has to search the records for these.
    pub(super) has_partial: bool,
    pub(super) has_failures: bool,
    /// How far the outputs are to be read before anything new goes, so that the guards know of what was adopted.
    pub(super) catching_up: Option<Option<Ends>>,
    /// The partitions with unconsumed records, by follower, target and partition.
    pub(super) waiting: QuickMap<(u8, usize, i32), UnconsumedRecords>,
    /// When each follower last made progress in a partition that had some of the records.
    pub(super) moved_at: QuickMap<u8, Duration>,
    /// Whether the plan's own group has committed past one of them.
    pub(super) has_consumed: bool,
    pub consumer: ConsumerPace,
    pub(super) max_lag: u64,
    pub(super) watch_for_parks: Duration,
}

impl TrackedRecord {
    /// As the ledger should have it.
    fn state(&self, plan: &Plan) -> (RecordState, Option<&'static str>) {
        match self.stage {
            Stage::Settled(state, why) => (state, why),
            Stage::Released { .. } if plan.is_pending(Consumed) => (Consumed, None),
            _ => (Sent, None),
        }
    }

    fn is_settled(&self) -> bool {
        matches!(self.stage, Stage::Settled(..))
    }

    pub(super) fn is_own(&self) -> bool {
        self.awaited.follower == 0
    }
}

impl TrackedBatch {
    /// Whether the batch went before this record was written. A topic that it has no ends of says nothing about it.
    fn came_before(&self, (topic, partition, offset): (&str, i32, i64)) -> bool {
        self.batch.ends.has(topic) && offset >= self.batch.ends.at(topic, partition)
    }
}

impl Tracker {
    pub fn new(plan: Arc<Plan>, settings: &ReplaySettings) -> Self {
        let (max_lag, watch_for_parks) = (settings.max_lag, settings.watch_for_parks());
        Self { followers: plan.followers(), plan, max_lag, watch_for_parks, ..Self::default() }
    }

    fn needs_hints(&self) -> bool {
        matches!(self.plan.proof, DoneWhen::NoPark { .. })
    }

    /// Starts to look out for a batch's events. It must come before any of them is sent.
    pub fn open(&mut self, batch: &Batch, records: impl Iterator<Item = Expected>, adopted: bool) {
        let mut identities = Vec::new();
        for Expected { slot, identity, partial, bytes } in records {
            identities.push(identity);
            self.evidence.insert(identity, Evidence { batch: batch.number, partial, ..Evidence::default() });
            if let Some(slot) = slot.filter(|_| self.needs_hints()) {
                self.sent.add_bytes((slot, identity), bytes);
            }
        }
        let tracked = TrackedBatch { batch: batch.clone(), identities, adopted, ..TrackedBatch::default() };
        self.batches.insert(batch.number, tracked);
        if adopted || !self.has_begun {
            self.rewind = self.batches.values().next().map(|first| first.batch.ends.clone());
        }
        (self.has_begun, self.catching_up) = (true, if adopted { Some(None) } else { self.catching_up.take() });
    }

    /// Says which outcomes of a batch to wait for, now that its records are on the target.
    pub fn close(&mut self, number: u32, awaited: Vec<Awaited>, lost: (u64, Vec<u32>), now: Duration) {
        for Awaited { arrival, .. } in &awaited {
            self.has_partial |= arrival.partial;
            if let Some(slot) = arrival.slot.filter(|_| self.needs_hints()) {
                self.sent.add_place((slot, arrival.identity), arrival.place);
            }
        }
        if awaited.is_empty() && lost.0 == 0 {
            self.forget(number);
        }
        if let Some(tracked) = self.batches.get_mut(&number) {
            let records =
                awaited.into_iter().map(|awaited| TrackedRecord { awaited, stage: Stage::Unconsumed, since: now });
            (tracked.records, tracked.lost) = (Some(records.collect()), lost);
        }
        for (topic, partition, offset, output) in std::mem::take(&mut self.early_failures) {
            self.see(OutputEvent::Record { topic: &topic, partition, offset, output });
        }
    }

    fn forget(&mut self, number: u32) {
        for identity in self.batches.remove(&number).into_iter().flat_map(|tracked| tracked.identities) {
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
        self.batches.get(&number).is_some_and(|tracked| tracked.records.is_some())
    }

    /// Takes each follower's commits, and ends that were taken after them. If they may have been moved by hand, they are
    /// `suspect`, and prove nothing.
    pub fn observe(&mut self, commits: &[Ends], topics: &TopicEndsAndIds, now: Duration, suspect: bool) {
        let (plan, goal, has_outputs) = (&self.plan, self.last_goal + 1, self.plan.has_outputs());
        let (mut waiting, mut released, mut consumed) = (QuickMap::default(), false, 0);
        for tracked in self.batches.values_mut() {
            let replaced = |topic: &str| topics.replaced(&tracked.batch.ids, topic);
            tracked.has_look_alike |= topics.parks_elsewhere;
            tracked.has_gap |= plan.outputs().into_iter().any(replaced);
            let replaced: Vec<bool> = plan.targets.iter().map(|topic| replaced(topic)).collect();
            for record in tracked.records.iter_mut().flatten().filter(|record| !record.is_settled()) {
                let Awaited { follower, arrival: Arrival { place, identity, .. }, .. } = record.awaited;
                let (commits, retries) = (&commits[follower as usize], &self.followers[follower as usize].retries);
                let evidence = self.evidence.get(&identity);
                let (hops, was_unconsumed) =
                    (evidence.map_or(&[][..], |it| &it.hops), record.stage == Stage::Unconsumed);
                let holds = |hop: &RetryRecord| {
                    let retry =
                        retries.get(hop.retry).filter(|retry| hop.follower == follower && retry.group.is_some());
                    retry.is_some_and(|retry| commits.at(&retry.topic, hop.partition) <= hop.offset)
                };
                let [commit, end] =
                    [commits, &topics.ends].map(|it| it.at(&plan.targets[place.target], place.partition));
                record.stage = match record.stage {
                    Stage::Unconsumed if replaced[place.target] => Stage::Settled(Unknown, Some(RECREATED)),
                    Stage::Unconsumed if end <= place.offset => Stage::Settled(Unknown, Some(LOST)),
                    Stage::Unconsumed if plan.share_group => {
                        if now - record.since < self.watch_for_parks && !evidence.is_some_and(|it| it.has_parked(0)) {
                            continue;
                        }
                        Stage::Released { goal, hops: hops.len() }
                    }
                    Stage::Unconsumed if commit <= place.offset => {
                        let none = UnconsumedRecords { records: 0, commit, outputs: 0, since: now };
                        let partition = waiting.entry((follower, place.target, place.partition)).or_insert(none);
                        partition.records += 1;
                        partition.outputs +=
                            u64::from(evidence.is_some_and(|it| it.full_output.is_some() || it.partial_output));
                        continue;
                    }
                    Stage::Unconsumed if suspect => Stage::Settled(Unknown, Some(SKIPPED)),
                    Stage::Unconsumed if !has_outputs => Stage::Settled(Consumed, None),
                    Stage::Released { hops: known, .. } if known == hops.len() => continue,
                    _ if hops.iter().any(holds) => Stage::Retrying,
                    _ => Stage::Released { goal, hops: hops.len() },
                };
                released |= matches!(record.stage, Stage::Released { .. });
                if was_unconsumed && !matches!(record.stage, Stage::Settled(Unknown, _)) {
                    (record.since, consumed) = (now, consumed + u64::from(follower == 0));
                    self.moved_at.insert(follower, now);
                }
            }
        }
        for (key, partition) in &mut waiting {
            let same =
                self.waiting.get(key).filter(|was| was.commit == partition.commit && was.outputs >= partition.outputs);
            partition.since = same.map_or(now, |was| was.since);
            if same.is_none() && self.waiting.contains_key(key) {
                self.moved_at.insert(key.0, now);
            }
        }
        self.has_consumed |= consumed > 0;
        self.waiting = waiting;
        if released {
            self.last_goal = goal;
            self.goals.push_back(ReadGoal { number: goal, ends: topics.ends.clone(), at: now });
        }
        self.catching_up.iter_mut().for_each(|until| _ = until.get_or_insert_with(|| topics.ends.clone()));
        // Until a batch has closed, its records would pass for lag that others made.
        let in_flight = self.batches.values().find(|tracked| tracked.records.is_none()).map(|it| &it.batch.ends);
        let readings = plan.targets.iter().enumerate().flat_map(|(target, topic)| {
            let (commits, waiting) = (&commits[0], &self.waiting);
            in_flight.unwrap_or(&topics.ends).of(topic).map(move |(partition, end)| {
                let own = waiting.get(&(0, target, partition)).map_or(0, |waiting| waiting.records);
                ((target, partition), CommitReading { commit: commits.at(topic, partition), end, own })
            })
        });
        self.consumer.observe(readings, consumed, self.max_lag, now);
    }

    pub fn see(&mut self, event: OutputEvent) {
        let OutputEvent::Record { topic, partition, offset, output } = event else {
            return self.batches.values_mut().for_each(|tracked| tracked.has_gap = true);
        };
        let at = (topic, partition, offset);
        self.has_failures |= !matches!(
            output,
            OutputRecord::Full { valueless: false, .. } | OutputRecord::Partial { valueless: false, .. }
        );
        match output {
            OutputRecord::Full { identity, valueless } => {
                let Some(evidence) = self.evidence_since(identity, at) else { return };
                evidence.full_output_twice |=
                    *evidence.full_output.get_or_insert((partition, offset)) != (partition, offset);
                evidence.valueless |= valueless;
                self.flag_ignored |= evidence.partial;
            }
            OutputRecord::Partial { identity, valueless } => {
                let Some(evidence) = self.evidence_since(identity, at) else { return };
                evidence.partial_output = true;
                evidence.valueless |= valueless;
            }
            OutputRecord::EventParked(identity) => {
                self.evidence_since(identity, at).into_iter().for_each(|it| it.reparked |= 1)
            }
            OutputRecord::Failure { hint: hint @ OriginHint::Origin(_), .. }
                if self.sent.matches(hint).is_empty() && self.batches.values().any(|it| it.records.is_none()) =>
            {
                self.early_failures.push((topic.to_owned(), partition, offset, output))
            }
            OutputRecord::Failure { hint, follower, may_differ } if topic == self.plan.dlq.topic => {
                self.see_park(hint, follower, may_differ, at)
            }
            OutputRecord::Failure { hint: hint @ OriginHint::Bytes(_), may_differ: true, .. }
                if self.sent.matches(hint).is_empty() =>
            {
                self.see_look_alike(at)
            }
            OutputRecord::Failure { hint, follower, .. } => self.see_retry(hint, follower, at),
        }
    }

    /// An event's evidence, unless the record `at` was there before its batch went, and so is the event's past.
    fn evidence_since(&mut self, identity: Identity, at: (&str, i32, i64)) -> Option<&mut Evidence> {
        let evidence = self.evidence.get_mut(&identity)?;
        self.batches.get(&evidence.batch)?.came_before(at).then_some(evidence)
    }

    fn see_park(&mut self, hint: OriginHint, follower: u8, may_differ: bool, at: (&str, i32, i64)) {
        match (self.sent.take(hint, follower, (at.1, at.2)), hint) {
            (Some((slot, identity)), _) => {
                let is_tracked = self.evidence.contains_key(&identity);
                match self.evidence_since(identity, at) {
                    Some(evidence) => evidence.reparked |= 1 << follower,
                    None if is_tracked => return,
                    None => {}
                }
                self.parked.push((slot, follower));
            }
            (None, OriginHint::Bytes(_)) if may_differ => self.see_look_alike(at),
            (None, _) => {}
        }
    }

    /// A consumer may change both the key and the value of what fails, so this could be any record that went before it.
    fn see_look_alike(&mut self, at: (&str, i32, i64)) {
        self.batches.values_mut().for_each(|tracked| tracked.has_look_alike |= tracked.came_before(at));
    }

    fn see_retry(&mut self, hint: OriginHint, follower: u8, at @ (topic, partition, offset): (&str, i32, i64)) {
        let Some(retry) = self.followers[follower as usize].retries.iter().position(|it| it.topic == topic) else {
            return;
        };
        let hop = RetryRecord { follower, retry, partition, offset };
        for (_, identity) in self.sent.matches(hint) {
            if let Some(evidence) = self.evidence_since(identity, at).filter(|it| !it.hops.contains(&hop)) {
                evidence.hops.push(hop);
            }
        }
    }

    /// Gives a verdict on each consumed record whose outputs have all been read, and on each that is past the `deadline`.
    pub fn settle(
        &mut self,
        positions: &Ends,
        now: Duration,
        deadline: Duration,
        verdict: fn(&Plan, &Evidence, Circumstances) -> RecordVerdict,
    ) {
        self.rewind = None;
        let outputs = self.plan.outputs();
        let goals = self.goals.len();
        while self.goals.front().is_some_and(|goal| outputs.iter().all(|topic| positions.reaches(&goal.ends, topic))) {
            self.goals.pop_front();
        }
        self.catching_up
            .take_if(|until| until.as_ref().is_some_and(|until| outputs.iter().all(|it| positions.reaches(until, it))));
        // Where only a commit can settle a record, it is pending for as long as it is on the target.
        if outputs.is_empty() {
            return;
        }
        // Unless more of the outputs has been read, only the deadline can settle a record.
        if self.goals.len() == goals && now - self.settled_at < LOOK_FOR_LATE_EVERY {
            return;
        }
        self.settled_at = now;
        let unread = self.goals.front().map_or(u64::MAX, |goal| goal.number);
        for tracked in self.batches.values_mut() {
            for record in tracked.records.iter_mut().flatten() {
                // A record that waits in line for a consumer that is making progress is not late.
                let moved_at =
                    self.moved_at.get(&record.awaited.follower).filter(|_| record.stage == Stage::Unconsumed);
                let late = now - record.since.max(moved_at.copied().unwrap_or_default()) >= deadline;
                let may_be_read = matches!(record.stage, Stage::Released { goal, .. } if goal < unread);
                let Awaited { follower, ref arrival, .. } = record.awaited;
                let is_due = !record.is_settled() && (may_be_read || late);
                let Some(seen) = is_due.then(|| self.evidence.get(&arrival.identity)).flatten() else { continue };
                let read =
                    may_be_read && matches!(record.stage, Stage::Released { hops, .. } if hops == seen.hops.len());
                if !read && !late {
                    continue;
                }
                let retries = &self.followers[follower as usize].retries;
                let around = Circumstances {
                    read,
                    parked_again: seen.has_parked(follower),
                    was_retried: seen.hops.iter().any(|hop| hop.follower == follower),
                    has_gap: tracked.has_gap,
                    has_look_alike: tracked.has_look_alike,
                    escaped: seen.hops.iter().any(|hop| hop.follower == follower && retries[hop.retry].group.is_none()),
                };
                let (state, why) = verdict(&self.plan, seen, around);
                self.flag_honoured |= seen.partial && matches!(state, Confirmed | Valueless) && !tracked.adopted;
                record.stage = Stage::Settled(state, why);
            }
        }
    }

    /// What the ledger lacks, by batch. A batch whose own records have not all settled is included only if `due`, and
    /// never for a backfill, whose records the ledger only counts.
    pub fn changes(&self, due: bool) -> Vec<(u32, Vec<Mark>)> {
        let changes = |tracked: &TrackedBatch| {
            let records = tracked.records.as_ref()?;
            let settled = records.iter().all(|record| record.is_settled() || !record.is_own());
            if !settled && (!due || self.plan.backfill.is_some()) {
                return None;
            }
            let mut marks = Marks::new(&self.plan);
            for record in records {
                let (state, why) = record.state(&self.plan);
                if state != record.awaited.recorded && state != Sent {
                    marks.add(state, why, record.awaited.slot, Some(&record.awaited.arrival.origin));
                }
            }
            let (lost, slots) = &tracked.lost;
            (0..*lost as usize).for_each(|i| marks.add(Unknown, Some(LOST), slots.get(i).copied(), None));
            Some((tracked.batch.number, marks.finish())).filter(|(_, marks)| !marks.is_empty())
        };
        self.batches.values().filter_map(changes).collect()
    }

    /// The ledger now has this batch's changes.
    pub fn recorded(&mut self, number: u32) {
        let Some(tracked) = self.batches.get_mut(&number) else { return };
        tracked.lost = (0, Vec::new());
        for record in tracked.records.iter_mut().flatten() {
            let (state, _) = record.state(&self.plan);
            record.awaited.recorded = if state == Sent { record.awaited.recorded } else { state };
        }
        if tracked.records.iter().flatten().all(TrackedRecord::is_settled) {
            self.forget(number);
        }
    }
}
