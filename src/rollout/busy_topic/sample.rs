//! Reads a fair part of the live end, in rounds of about a second, until all of it would fit again.

use super::follow::Behind;
use super::live::{Interruption, LiveReader};
use super::tally::Observer;
use crate::kafka::{Offsets, Span, TopicEvent};
use crate::rollout::sampling::{Cost, Sampler};
use crate::runtime::prelude::*;

const POLL: Duration = Duration::from_millis(50);
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
/// How long a probe may stay silent with budget to spare, and how long the last round may go on.
const PATIENCE: Duration = Duration::from_secs(2);
/// Traffic must be under this much of the budget, for two rounds, before it is read whole again.
const FITS_BELOW: f64 = 0.85;

impl<O: Observer> LiveReader<'_, O> {
    /// Gives the offsets from which to read everything again.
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
