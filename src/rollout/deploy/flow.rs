//! A consumer's throughput and lag, after a deploy against before it.
//!
//! Throughput is the part of what arrives that is committed, so a change in traffic is no change in it. Both are
//! bounded by how commits move in steps, and not by chance.

use super::change::{ChangeKind, ChangeResult, ChangeUnit, SignalChange};
use super::processes::{BEFORE, Deploy};
use crate::consumers::{Consumer, ConsumerKey, LagState};
use crate::record::text::compact;
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// A pod that is killed keeps its partitions until its session times out, so until then a backlog proves nothing.
const SETTLING: Millis = 45_000;
/// How long trouble must last after that, and how far back the present is taken to go.
const LASTING: Millis = 30_000;
const RECENT: Millis = 90_000;
/// The least lag in each stretch this long leaves out the sawtooth of commits.
const FLOOR: Millis = 15_000;
const LEAST_TIME: Millis = 4000;
const LEAST_RECORDS: f64 = 20.0;
/// This many seconds of traffic are no backlog.
const ALLOWED_SECONDS: f64 = 10.0;
const LAG_MATTERS: f64 = 1.25;
const THROUGHPUT_MATTERS: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
struct FlowPoint {
    at: Millis,
    /// The sum of the end offsets.
    arrived: f64,
    lag: f64,
}

impl FlowPoint {
    fn committed(self) -> f64 {
        self.arrived - self.lag
    }
}

/// What a consumer did over some time.
#[derive(Clone, Copy)]
struct FlowSpan {
    arrived: f64,
    committed: f64,
    seconds: f64,
    /// How many records it may have done and not yet committed, at either end.
    slack: f64,
    /// Of the least lag in each stretch: the least, the greatest, the first and the last.
    floors: [f64; 4],
}

impl FlowSpan {
    fn kept_up(self, slack: f64) -> f64 {
        ((self.committed + slack) / self.arrived).max(0.0)
    }
}

/// Each consumer's history outlasts the rounds that it is missing from, since Kafka could not give it again.
#[derive(Debug, Default)]
pub struct FlowHistories(HashMap<ConsumerKey, FlowHistory>);

impl FlowHistories {
    pub fn observe(&mut self, consumers: &[&Consumer], now: Millis) {
        self.0.retain(|_, history| history.0.last().is_some_and(|last| now - last.at <= kept_for()));
        consumers.iter().for_each(|consumer| self.0.entry(consumer.key()).or_default().observe(consumer));
    }

    pub fn of(&self, consumer: &Consumer) -> Option<&FlowHistory> {
        self.0.get(&consumer.key())
    }
}

fn kept_for() -> Millis {
    millis(LONGEST_WINDOW) + BEFORE
}

#[derive(Debug, Default)]
pub struct FlowHistory(Vec<FlowPoint>);

impl FlowHistory {
    pub fn observe(&mut self, consumer: &Consumer) {
        let (Some(at), Some(lag), None) = (consumer.lag.read_at, consumer.lag.lag, &consumer.error) else { return };
        let arrived = consumer.lag.partitions.iter().map(|partition| partition.end as f64).sum();
        match self.0.last() {
            Some(last) if at <= last.at => return,
            Some(last) if arrived < last.arrived => self.0.clear(),
            _ => {}
        }
        self.0.push(FlowPoint { at, arrived, lag: lag as f64 });
        self.0.drain(..self.0.partition_point(|point| at - point.at > kept_for()));
    }

    /// The most that one reading saw the commits move.
    fn step(&self) -> Option<f64> {
        let steps = self.0.iter().tuple_windows().map(|(a, b)| b.committed() - a.committed());
        steps.filter(|step| *step > 0.0).reduce(f64::max)
    }

    /// Measures from a moment just after a commit to another, as far as there are any.
    fn flow(&self, from: Millis, to: Millis, least_time: Millis) -> Option<FlowSpan> {
        let place = |time| self.0.partition_point(|point| point.at < time);
        let points = self.0.get(place(from)..place(to.saturating_add(1)))?;
        let time = Some(points.last()?.at - points.first()?.at).filter(|time| *time >= least_time)?;
        let least = |a: &&FlowPoint, b: &&FlowPoint| a.lag.total_cmp(&b.lag);
        let third = points.len().div_ceil(3);
        let (first, last) = (points[..third].iter().min_by(least)?, points.iter().rev().take(third).min_by(least)?);
        let stretch = points.len().div_ceil((time / FLOOR).max(1) as usize);
        let floors = Vec::from_iter(points.rchunks(stretch).filter_map(|it| Some(it.iter().min_by(least)?.lag)));
        let (lowest, highest) = floors.iter().copied().minmax().into_option()?;
        let unseen_step = if time < RECENT - LEAST_TIME { f64::INFINITY } else { 0.0 };
        Some(FlowSpan {
            arrived: last.arrived - first.arrived,
            committed: last.committed() - first.committed(),
            seconds: (last.at - first.at) as f64 / 1000.0,
            slack: self.step().unwrap_or(unseen_step).min(first.lag.max(last.lag)),
            floors: [lowest, highest, *floors.last()?, *floors.first()?],
        })
    }

    /// Its throughput and its lag, for a deploy that `started` then.
    pub fn judge(&self, consumer: &Consumer, deploy: &Deploy, started: Millis, now: Millis) -> [SignalChange; 2] {
        let name = |what| format!("{what} of {} on {}", consumer.group, consumer.topic.as_deref().unwrap_or_default());
        let throughput = SignalChange::new(name("throughput"), ChangeKind::Throughput, ChangeUnit::Fraction);
        let lag = SignalChange::new(name("lag"), ChangeKind::Lag, ChangeUnit::Records);
        let is_busy = |flow: &FlowSpan| flow.arrived >= LEAST_RECORDS;
        let after = self.flow(started.max(now - RECENT), now, LEAST_TIME).filter(is_busy);
        let after = after.or(self.flow(started.max(now - BEFORE), now, LEAST_TIME));
        let Some(after) = after.filter(|_| consumer.error.is_none() && consumer.lag.lag.is_some()) else {
            let unknown =
                if consumer.lag.lag.is_some() { "watched for too short a time" } else { "its lag is unknown" };
            return [throughput, lag].map(|row| row.noting(consumer.error.as_deref().unwrap_or(unknown)));
        };
        let before = self.flow(started - BEFORE, started, FLOOR);
        let unsettled = deploy.last_start.max(consumer.last_rebalance_at).map_or(started, |at| at.max(started));
        let settled = self.flow((unsettled + SETTLING).max(now - RECENT), now, LASTING);
        let is_backlog_new = consumer.lag.oldest_unread_at.is_none_or(|oldest| oldest >= started - RECENT);
        // A consumer that does as much as before, and is sent more, was not made slower.
        let did_traffic_rise = before.zip(settled).is_some_and(|(before, now)| {
            let rise = |of: fn(FlowSpan) -> f64| of(now) / now.seconds / (of(before) / before.seconds);
            rise(|flow| flow.committed.min(flow.arrived)) >= THROUGHPUT_MATTERS
                && rise(|flow| flow.arrived) > 1.0 / THROUGHPUT_MATTERS
        });
        let settled = settled.filter(|_| !did_traffic_rise && (before.is_some() || is_backlog_new));
        let times = ComparedFlows { before, after, settled };
        let is_stalled =
            consumer.lag.progress() == LagState::Stalled && is_backlog_new && now - unsettled >= SETTLING + FLOOR;
        let rows = [times.throughput(throughput), times.lag(lag, consumer, self.step(), is_stalled)];
        rows.map(|row| match row.result {
            ChangeResult::TooLittleData if did_traffic_rise => {
                row.noting("it does as much as before, but traffic has risen")
            }
            ChangeResult::TooLittleData if row.note.is_none() && now - unsettled < SETTLING + LASTING => {
                row.noting("it may still be settling after a restart")
            }
            _ if before.is_none() && row.note.is_none() => {
                row.noting("not watched before, so compared with keeping up")
            }
            _ => row,
        })
    }
}

struct ComparedFlows {
    before: Option<FlowSpan>,
    after: FlowSpan,
    /// The part of `after` in which trouble can be blamed on the deploy.
    settled: Option<FlowSpan>,
}

impl ComparedFlows {
    fn throughput(&self, row: SignalChange) -> SignalChange {
        let is_busy = |flow: &FlowSpan| flow.arrived >= LEAST_RECORDS;
        let old = self.before.filter(is_busy).map(|before| before.kept_up(0.0).min(1.0));
        let usual = old.unwrap_or(1.0).max(0.01);
        let is_worse = |flow: &FlowSpan| is_busy(flow) && flow.kept_up(flow.slack) < THROUGHPUT_MATTERS * usual;
        let worse = self.settled.filter(is_worse);
        let flow = worse.unwrap_or(self.after);
        if !is_busy(&flow) {
            // A quiet topic holds up no gate, unless its consumer leaves records unread.
            let row = SignalChange { old, is_required: flow.floors[3] > 0.0, ..row };
            return row.noting(format!("only {} arrived", plural(flow.arrived as u64, "record")));
        }
        let [low, change, high] = [-flow.slack, 0.0, flow.slack].map(|slack| flow.kept_up(slack) / usual);
        let result = match () {
            () if worse.is_some() => ChangeResult::Worse,
            () if usual < THROUGHPUT_MATTERS && low > 1.0 / THROUGHPUT_MATTERS => ChangeResult::Better,
            () if change >= THROUGHPUT_MATTERS && low >= 0.5 => ChangeResult::NoChange,
            () => ChangeResult::TooLittleData,
        };
        let rate = |flow: FlowSpan| format!("{}/s", compact(flow.committed.max(0.0) / flow.seconds));
        let note = self.before.map(|before| format!("of what arrives; {} before, {} now", rate(before), rate(flow)));
        let [low, change, high] = [low, change, high].map(|ratio| Some(ratio - 1.0));
        let note = note.filter(|_| result != ChangeResult::TooLittleData);
        SignalChange { result, old, new: Some(flow.kept_up(0.0)), change, low, high, note, ..row }
    }

    fn lag(&self, row: SignalChange, consumer: &Consumer, step: Option<f64>, is_stalled: bool) -> SignalChange {
        let [least_before, most_before, ..] = self.before.map_or([0.0; 4], |before| before.floors);
        let [least, most, _, latest] = self.settled.unwrap_or(self.after).floors;
        let allowed = (ALLOWED_SECONDS * self.after.arrived / self.after.seconds.max(1.0)).max(ALLOWED_SECONDS);
        let is_worse =
            self.settled.zip(step).is_some_and(|(FlowSpan { floors: [least, _, first, last], .. }, step)| {
                // With nothing to compare it with, a lag that holds steady may always have been there.
                let lasts = if self.before.is_some() {
                    last >= THROUGHPUT_MATTERS * first
                } else {
                    last > first + allowed.max(step)
                };
                least > LAG_MATTERS * most_before + allowed.max(step) && lasts
            });
        // One partition that stands still while the others move hardly shows in the total.
        let lag = &consumer.lag;
        let quiet_for = lag.read_at.zip(lag.moved_at).map(|(read, moved)| read - moved + FLOOR);
        let is_stuck = |seconds: u64| quiet_for.is_some_and(|quiet| seconds as Millis * 1000 > quiet);
        let stuck = lag.partitions.iter().find(|it| it.state == LagState::Stalled || is_stuck(it.stuck_seconds));
        let result = match () {
            () if is_worse || is_stalled => ChangeResult::Worse,
            () if stuck.is_some() => ChangeResult::TooLittleData,
            () if LAG_MATTERS * most + allowed < least_before => ChangeResult::Better,
            () if latest <= LAG_MATTERS * most_before + allowed => ChangeResult::NoChange,
            () => ChangeResult::TooLittleData,
        };
        let old = self.before.map(|_| f64::midpoint(least_before, most_before));
        let [low, high] = [least - most_before, most - least_before].map(|bound| old.and(Some(bound)));
        let note = stuck.map(|partition| format!("partition {} stands still", partition.partition));
        SignalChange { result, old, new: Some(latest), change: old.map(|old| latest - old), low, high, note, ..row }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::consumers::{GroupLag, PartitionLag};
    use crate::rollout::deploy::DeploySign;

    /// A hundred records arrive each second, and the deploy is at 0. Gives the results for throughput and for lag.
    fn judged(watched_from: i64, lag: fn(i64) -> i64) -> [ChangeResult; 2] {
        let (mut history, mut consumer) = (FlowHistory::default(), Consumer::default());
        for second in watched_from..=200 {
            let partitions = vec![PartitionLag { end: 1_000_000 + 100 * second, ..PartitionLag::default() }];
            let (lag, read_at) = (Some(lag(second) as u64), Some(second * 1000));
            consumer.lag = GroupLag { lag, partitions, read_at, ..GroupLag::default() };
            history.observe(&consumer);
        }
        history.judge(&consumer, &Deploy::at(0, DeploySign::Given), 0, 200_000).map(|row| row.result)
    }

    #[test]
    fn a_consumer_that_is_missing_keeps_its_history_until_that_is_too_old_to_use() {
        let (mut all, mut consumer) = (FlowHistories::default(), Consumer::default());
        for at in [1000, 3000] {
            consumer.lag = GroupLag { lag: Some(0), read_at: Some(at), ..GroupLag::default() };
            all.observe(&[&consumer], at);
            all.observe(&[], at + 1000);
        }
        assert_eq!(all.of(&consumer).map(|history| history.0.len()), Some(2));
        all.observe(&[], 4000 + kept_for());
        assert!(all.of(&consumer).is_none());
    }

    #[test]
    fn a_steady_lag_is_worse_only_if_it_was_seen_to_be_less_and_a_growing_one_always() {
        use ChangeResult::*;
        assert_eq!([judged(-100, |_| 3000), judged(100, |_| 3000)], [[NoChange; 2], [NoChange, TooLittleData]]);
        assert_eq!(judged(-100, |second| second.clamp(0, 30) * 100), [NoChange, Worse]);
        assert_eq!([-100, 100].map(|from| judged(from, |second| second.max(0) * 50)), [[Worse; 2]; 2]);
    }
}
