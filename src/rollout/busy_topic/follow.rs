//! The two ways to read the live end, which take turns: every record, or a sample.

use super::live::{Interruption, LiveReader};
use super::tally::Observer;
use crate::kafka::{Offsets, Span, Subscription, TopicEvent};
use crate::rollout::sampling::{Cost, Sampler};
use crate::runtime::prelude::*;

/// A burst is read whole if the budget can clear it in this many seconds.
const BACKLOG_SECONDS: f64 = 3.0;
/// Whatever holds the reader back (other readers' priority, the CPU, the network), it may be this late at most.
const MOST_LATE: Duration = Duration::from_secs(5);
/// Records a second that any host can read. A reader that was merely stalled says nothing of its pace.
const LEAST_PACE: f64 = 20_000.0;
const GUESSED_RECORD_BYTES: f64 = 1000.0;
const CHECK_EVERY: Duration = Duration::from_millis(50);
const CHECK_QUIET_EVERY: Duration = Duration::from_secs(2);

const POLL: Duration = Duration::from_millis(50);
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
/// How long a probe may stay silent with budget to spare, and how long the last round may go on.
const PATIENCE: Duration = Duration::from_secs(2);
/// Traffic must be under this much of the budget, for two rounds, before it is read whole again.
const FITS_BELOW: f64 = 0.85;

/// Where a reader stood when it gave up reading everything.
pub struct Behind {
    /// Where it was last up to date.
    caught_up: Offsets,
    reached: Offsets,
    bytes_per_record: f64,
    records_per_second: f64,
}

/// The reading since the reader was last up to date.
struct CatchUp {
    start: Instant,
    from: Offsets,
    /// The ends that were known at the start.
    goal: Offsets,
    fetched_before: u64,
    record_bytes: usize,
}

impl CatchUp {
    fn new(reader: &Subscription, goal: Offsets) -> Self {
        let from = reader.positions().clone();
        Self { start: Instant::now(), from, goal, fetched_before: reader.fetched(), record_bytes: 0 }
    }

    /// On the wire. Empty replies and the prefetch inflate the first figure, and compression the second.
    fn bytes_per_record(&self, reader: &Subscription, records: u64) -> f64 {
        ((reader.fetched() - self.fetched_before) as f64).min(self.record_bytes as f64) / records.max(1) as f64
    }
}

impl<O: Observer> LiveReader<'_, O> {
    /// Reads every record, until that falls behind.
    pub fn follow(&mut self, reader: &mut Subscription, from: Offsets) -> Result<Behind, Interruption> {
        from.into_iter().for_each(|(partition, offset)| reader.start(partition, offset));
        let (mut catch_up, mut checked) = (CatchUp::new(reader, self.known_ends(reader)), Instant::now());
        // Partitions that have nothing to give though their ends lie further on, as past an open transaction.
        let mut idle = BTreeSet::new();
        let mut is_last = false;
        loop {
            self.run_timers(None)?;
            if !is_last && self.is_finishing() {
                self.refresh()?;
                (catch_up.start, catch_up.goal, is_last) = (Instant::now(), self.ends.clone(), true);
            }
            let unread = |ends: &Offsets| -> u64 {
                let left = |(partition, end): (&i32, &i64)| end - reader.positions().get(partition).unwrap_or(&0);
                ends.iter().filter(|end| !idle.contains(end.0)).map(|end| left(end).max(0) as u64).sum()
            };
            let is_quiet = self.tally.read_in_stretch() == 0 && self.ends.len() == catch_up.from.len();
            if is_last || checked.elapsed() >= if is_quiet { CHECK_QUIET_EVERY } else { CHECK_EVERY } {
                checked = Instant::now();
                let (left_to_goal, read) = (unread(&catch_up.goal), self.tally.read_in_stretch());
                let bytes_per_record = catch_up.bytes_per_record(reader, read);
                let is_too_much = |rate: u64| {
                    unread(&self.known_ends(reader)) as f64 * bytes_per_record > BACKLOG_SECONDS * rate as f64
                };
                let is_late = left_to_goal > 0 && catch_up.start.elapsed() > MOST_LATE;
                if is_last && (left_to_goal == 0 || is_late) {
                    self.tally.end_stretch(left_to_goal);
                    self.publish(None);
                    return Err(Interruption::Finished);
                } else if is_late || (!is_last && self.topic.cluster.budget.rate().is_some_and(is_too_much)) {
                    return Ok(self.give_up(reader, catch_up, bytes_per_record));
                } else if left_to_goal == 0 {
                    self.tally.end_stretch(0);
                    self.start_new_partitions(reader);
                    catch_up = CatchUp::new(reader, self.known_ends(reader));
                }
            }
            catch_up.record_bytes += self.poll(reader, &mut idle)?;
        }
    }

    /// Counts what has arrived, and gives its size.
    fn poll(&mut self, reader: &mut Subscription, idle: &mut BTreeSet<i32>) -> Result<usize, Interruption> {
        let wait = if reader.is_throttled() { CHECK_EVERY } else { Duration::from_millis(250) };
        let (tally, mut bytes, mut is_cut_back) = (&mut self.tally, 0, false);
        let polled = reader.poll(wait, |event| match event {
            TopicEvent::Record(record) if !is_cut_back => {
                if bytes == 0 {
                    tally.now = now();
                }
                idle.remove(&record.partition);
                bytes += record.size();
                tally.add(record, tally.now);
            }
            TopicEvent::CaughtUp { partition, end } if self.ends.get(&partition) > Some(&end) => {
                idle.insert(partition);
            }
            TopicEvent::CutBack { .. } => is_cut_back = true,
            TopicEvent::Lost { offsets, .. } => tally.add_expired(offsets),
            _ => {}
        });
        self.polled(polled);
        if is_cut_back { Err(Interruption::Broken) } else { Ok(bytes) }
    }

    fn start_new_partitions(&self, reader: &mut Subscription) {
        for &partition in self.ends.keys() {
            if !reader.positions().contains_key(&partition) {
                reader.start(partition, 0);
            }
        }
    }

    /// Each reply to a fetch says where its partitions end, which is fresher than asking.
    fn known_ends(&self, reader: &Subscription) -> Offsets {
        let end = |partition: &i32| self.ends.get(partition).copied().max(reader.high_watermark(*partition));
        reader.positions().keys().filter_map(|partition| Some((*partition, end(partition)?))).collect()
    }

    fn give_up(&self, reader: &mut Subscription, catch_up: CatchUp, bytes_per_record: f64) -> Behind {
        let reached = reader.positions().clone();
        reader.stop_all();
        let bytes_per_record = if bytes_per_record >= 1.0 { bytes_per_record } else { GUESSED_RECORD_BYTES };
        let records_per_second = match self.topic.cluster.budget.rate() {
            Some(rate) => rate as f64 / bytes_per_record,
            None => (self.tally.read_in_stretch() as f64 / catch_up.start.elapsed().as_secs_f64()).max(LEAST_PACE),
        };
        Behind { caught_up: catch_up.from, reached, bytes_per_record, records_per_second }
    }

    /// Reads a fair part, in rounds of about a second, until all would fit again. Gives the offsets to follow from.
    pub fn sample(&mut self, behind: Behind) -> Result<Offsets, Interruption> {
        let Behind { caught_up, reached, bytes_per_record, records_per_second } = behind;
        let mut sampler = Sampler::new(&caught_up, &reached, records_per_second / 2.0, fastrand::u64(..));
        let (mut fitting_rounds, mut last_plan) = (0, None::<Instant>);
        self.wait_for_budget(&sampler)?;
        while fitting_rounds < 2 {
            let (start, fetched, read_before) = (Instant::now(), self.prober.fetched(), self.tally.read_in_stretch());
            if self.is_finishing() && last_plan.is_some_and(|last| start - last < PATIENCE) {
                return Err(Interruption::Finished);
            }
            self.refresh()?;
            let offered = sampler.unplanned(&self.ends);
            let probes = sampler.plan(&self.ends);
            self.read_probes(&probes, offered)?;
            let read = self.tally.read_in_stretch();
            self.tally.end_stretch(offered.saturating_sub(read));
            self.publish(Some(0));
            if self.is_finishing() {
                return Err(Interruption::Finished);
            }
            self.wait_for_budget(&sampler)?;
            let fetched = (self.prober.fetched() - fetched) as f64 / bytes_per_record;
            sampler.learn(Cost { records: read - read_before, probes: probes.len(), fetched, time: start.elapsed() });
            let traffic = last_plan.replace(start).map(|last| offered as f64 / (start - last).as_secs_f64());
            let fits = read >= offered
                || (read > 0 && traffic.is_some_and(|traffic| traffic < FITS_BELOW * records_per_second));
            fitting_rounds = if fits { fitting_rounds + 1 } else { 0 };
            std::thread::sleep(SHORTEST_ROUND.saturating_sub(start.elapsed()));
        }
        Ok(sampler.ends())
    }

    fn wait_for_budget(&mut self, sampler: &Sampler) -> Result<(), Interruption> {
        while self.prober.is_throttled() && !self.is_finishing() {
            std::thread::sleep(POLL.min(self.topic.cluster.budget.delay(Priority::Events)));
            self.run_timers(Some(sampler.unplanned(&self.ends)))?;
        }
        Ok(())
    }

    fn read_probes(&mut self, probes: &[Span], offered: u64) -> Result<(), Interruption> {
        probes.iter().for_each(|probe| self.prober.start_span(*probe));
        let mut heard = Instant::now();
        while !self.prober.is_idle() && heard.elapsed() < PATIENCE {
            let polled = self.prober.poll(POLL, |event| {
                if let TopicEvent::Record(record) = event {
                    self.tally.add(record, self.tally.now);
                }
            });
            if (self.polled(polled) > 0 || self.prober.is_throttled()) && !self.is_finishing() {
                heard = Instant::now();
            }
            self.run_timers(Some(offered))?;
        }
        self.prober.stop_all();
        Ok(())
    }
}
