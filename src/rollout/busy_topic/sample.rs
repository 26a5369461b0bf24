//! Reads a fair part of the live end, in rounds of about a second, until all of it would fit again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follow::Behind;
use super::watcher::{BusyTopicReader, Interruption};
use crate::kafka::{Cluster, KafkaError, Offsets, Read, Reader, fetch_size};
use crate::rollout::sampling::{Cost, Probe, Sampler};
use crate::runtime::Priority;

const POLL: Duration = Duration::from_millis(50);
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
/// How long a probe may stay silent with budget to spare, and how long the last round may go on.
const PATIENCE: Duration = Duration::from_secs(2);
/// Traffic must be under this much of the budget, for two rounds, before it is read whole again.
const ROOMY: f64 = 0.85;

pub fn open(cluster: &Arc<Cluster>, topic: &str) -> Result<Reader, KafkaError> {
    // Whatever is fetched past a probe's end is wasted, so each fetch is small, and none waits at a partition's end.
    let small = (fetch_size(cluster.budget.rate()) / 16).max(1024);
    let properties = [("max.partition.fetch.bytes", small), ("fetch.wait.max.ms", 10)];
    Reader::open_with(cluster, topic, Priority::Events, &properties)
}

/// Gives the offsets from which to read everything again.
pub fn sample(watcher: &mut BusyTopicReader, reader: &mut Reader, behind: Behind) -> Result<Offsets, Interruption> {
    let Behind { fair, reached, bytes_per_record, records_per_second } = behind;
    let mut sampler = Sampler::new(&fair, &reached, records_per_second / 2.0, fastrand::u64(..));
    let (mut roomy_rounds, mut last_plan) = (0, None::<Instant>);
    wait_for_budget(watcher, reader, &sampler)?;
    while roomy_rounds < 2 {
        let (start, fetched, read_before) = (Instant::now(), reader.fetched(), watcher.fold.unsettled());
        if watcher.is_finishing() && last_plan.is_some_and(|last| start - last < PATIENCE) {
            return Err(Interruption::Finished);
        }
        watcher.refresh()?;
        let offered = sampler.unplanned(&watcher.ends);
        let probes = sampler.plan(&watcher.ends);
        read_probes(watcher, reader, &probes, offered)?;
        let read = watcher.fold.unsettled();
        watcher.fold.settle(offered.saturating_sub(read));
        watcher.publish(Some(0));
        if watcher.is_finishing() {
            return Err(Interruption::Finished);
        }
        wait_for_budget(watcher, reader, &sampler)?;
        let fetched = (reader.fetched() - fetched) as f64 / bytes_per_record;
        sampler.learn(Cost { records: read - read_before, probes: probes.len(), fetched, time: start.elapsed() });
        let traffic = last_plan.replace(start).map(|last| offered as f64 / (start - last).as_secs_f64());
        let fits = read >= offered || (read > 0 && traffic.is_some_and(|traffic| traffic < ROOMY * records_per_second));
        roomy_rounds = if fits { roomy_rounds + 1 } else { 0 };
        std::thread::sleep(SHORTEST_ROUND.saturating_sub(start.elapsed()));
    }
    Ok(sampler.ends())
}

fn wait_for_budget(watcher: &mut BusyTopicReader, reader: &Reader, sampler: &Sampler) -> Result<(), Interruption> {
    while reader.is_throttled() && !watcher.is_finishing() {
        std::thread::sleep(POLL.min(watcher.cluster.budget.delay(Priority::Events)));
        watcher.tend(Some(sampler.unplanned(&watcher.ends)))?;
    }
    Ok(())
}

fn read_probes(
    watcher: &mut BusyTopicReader,
    reader: &mut Reader,
    probes: &[Probe],
    offered: u64,
) -> Result<(), Interruption> {
    probes.iter().for_each(|probe| reader.start(probe.partition, probe.start));
    let mut open: BTreeMap<_, _> = probes.iter().map(|probe| (probe.partition, probe.end)).collect();
    let mut heard = Instant::now();
    while !open.is_empty() && heard.elapsed() < PATIENCE {
        let mut done = Vec::new();
        let fold = &mut watcher.fold;
        let polled = reader.poll(POLL, |read| match read {
            Read::Record(record) => {
                let Some(&end) = open.get(&record.partition) else { return };
                if record.offset < end {
                    fold.add(record, fold.now);
                }
                if record.offset + 1 >= end {
                    done.extend(open.remove_entry(&record.partition));
                }
            }
            Read::End { partition, .. } | Read::Jump { partition, .. } => done.extend(open.remove_entry(&partition)),
        });
        done.into_iter().for_each(|(partition, _)| reader.stop(partition));
        if (watcher.polled(polled) > 0 || reader.is_throttled()) && !watcher.is_finishing() {
            heard = Instant::now();
        }
        watcher.tend(Some(offered))?;
    }
    open.into_keys().for_each(|partition| reader.stop(partition));
    Ok(())
}
