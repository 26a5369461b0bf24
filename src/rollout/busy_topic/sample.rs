//! Reads a fair part of the live end, in rounds of about a second, until all of it would fit again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::follow::Behind;
use super::live::{Interruption, LiveReader};
use super::tally::Observer;
use crate::kafka::{KafkaError, Offsets, Read, Reader, fetch_size};
use crate::rollout::sampling::{Cost, Probe, Sampler};
use crate::runtime::Priority;

const POLL: Duration = Duration::from_millis(50);
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
/// How long a probe may stay silent with budget to spare, and how long the last round may go on.
const PATIENCE: Duration = Duration::from_secs(2);
/// Traffic must be under this much of the budget, for two rounds, before it is read whole again.
const ROOMY: f64 = 0.85;

impl<O: Observer> LiveReader<'_, O> {
    pub fn open_prober(&self) -> Result<Reader, KafkaError> {
        let (cluster, topic) = (&self.topic.cluster, &self.topic.name);
        // Whatever is fetched past a probe's end is wasted, so each fetch is small, and none waits at a partition's end.
        let small = (fetch_size(cluster.budget.rate()) / 16).max(1024);
        let properties = [("max.partition.fetch.bytes", small), ("fetch.wait.max.ms", 10)];
        Reader::open_with(cluster, topic, Priority::Events, &properties)
    }

    /// Gives the offsets from which to read everything again.
    pub fn sample(&mut self, reader: &mut Reader, behind: Behind) -> Result<Offsets, Interruption> {
        let Behind { caught_up, reached, bytes_per_record, records_per_second } = behind;
        let mut sampler = Sampler::new(&caught_up, &reached, records_per_second / 2.0, fastrand::u64(..));
        let (mut roomy_rounds, mut last_plan) = (0, None::<Instant>);
        self.wait_for_budget(reader, &sampler)?;
        while roomy_rounds < 2 {
            let (start, fetched, read_before) = (Instant::now(), reader.fetched(), self.tally.read_in_stretch());
            if self.is_finishing() && last_plan.is_some_and(|last| start - last < PATIENCE) {
                return Err(Interruption::Finished);
            }
            self.refresh()?;
            let offered = sampler.unplanned(&self.ends);
            let probes = sampler.plan(&self.ends);
            self.read_probes(reader, &probes, offered)?;
            let read = self.tally.read_in_stretch();
            self.tally.end_stretch(offered.saturating_sub(read));
            self.publish(Some(0));
            if self.is_finishing() {
                return Err(Interruption::Finished);
            }
            self.wait_for_budget(reader, &sampler)?;
            let fetched = (reader.fetched() - fetched) as f64 / bytes_per_record;
            sampler.learn(Cost { records: read - read_before, probes: probes.len(), fetched, time: start.elapsed() });
            let traffic = last_plan.replace(start).map(|last| offered as f64 / (start - last).as_secs_f64());
            let fits =
                read >= offered || (read > 0 && traffic.is_some_and(|traffic| traffic < ROOMY * records_per_second));
            roomy_rounds = if fits { roomy_rounds + 1 } else { 0 };
            std::thread::sleep(SHORTEST_ROUND.saturating_sub(start.elapsed()));
        }
        Ok(sampler.ends())
    }

    fn wait_for_budget(&mut self, reader: &Reader, sampler: &Sampler) -> Result<(), Interruption> {
        while reader.is_throttled() && !self.is_finishing() {
            std::thread::sleep(POLL.min(self.topic.cluster.budget.delay(Priority::Events)));
            self.run_timers(Some(sampler.unplanned(&self.ends)))?;
        }
        Ok(())
    }

    fn read_probes(&mut self, reader: &mut Reader, probes: &[Probe], offered: u64) -> Result<(), Interruption> {
        probes.iter().for_each(|probe| reader.start(probe.partition, probe.start));
        let mut open: BTreeMap<_, _> = probes.iter().map(|probe| (probe.partition, probe.end)).collect();
        let mut heard = Instant::now();
        while !open.is_empty() && heard.elapsed() < PATIENCE {
            let mut done = Vec::new();
            let tally = &mut self.tally;
            let polled = reader.poll(POLL, |read| match read {
                Read::Record(record) => {
                    let Some(&end) = open.get(&record.partition) else { return };
                    if record.offset < end {
                        tally.add(record, tally.now);
                    }
                    if record.offset + 1 >= end {
                        done.extend(open.remove_entry(&record.partition));
                    }
                }
                Read::End { partition, .. } | Read::Jump { partition, .. } => {
                    done.extend(open.remove_entry(&partition))
                }
            });
            done.into_iter().for_each(|(partition, _)| reader.stop(partition));
            if (self.polled(polled) > 0 || reader.is_throttled()) && !self.is_finishing() {
                heard = Instant::now();
            }
            self.run_timers(Some(offered))?;
        }
        open.into_keys().for_each(|partition| reader.stop(partition));
        Ok(())
    }
}
