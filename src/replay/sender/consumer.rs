//! What a run has learnt of its consumer: how often it commits, whether it has members, and how much it can take.
//!
//! A consumer may commit once a minute, and Kafka takes 45 seconds to notice that a member has died. Neither is a stall.

use crate::replay::ReplaySettings;
use crate::runtime::prelude::*;

/// A target's place in the plan, and a partition of it.
pub type TargetPartition = (usize, i32);

/// One partition at one look.
#[derive(Clone, Copy, Debug)]
pub struct CommitReading {
    pub commit: i64,
    pub end: i64,
    /// How many of the run's own records lie between the two.
    pub own: u64,
}

struct PartitionProgress {
    commit: i64,
    has_moved: bool,
    /// The lag that is not the run's own records. Once the commit has moved, it is as it was just after a commit.
    other_lag: u64,
}

/// Lag that has grown past its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lagging {
    /// Since when it has not fallen.
    pub since: Duration,
    pub lowest: u64,
    pub now: u64,
}

#[derive(Default)]
pub struct ConsumerPace {
    partitions: HashMap<TargetPartition, PartitionProgress>,
    /// The longest time between two commits of the group, while it had something to commit.
    interval: Option<Duration>,
    has_committed: bool,
    /// Since when it has had something to commit, after a commit that was seen.
    owing_since: Option<Duration>,
    had_members: bool,
    empty_since: Option<Duration>,
    /// When the run's records were seen to be consumed lately, and how many.
    consumed: VecDeque<(Duration, u64)>,
    lowest_lag: Option<u64>,
    lagging: Option<Lagging>,
}

impl ConsumerPace {
    /// `consumed` is how many of the run's records it has passed since the last look.
    pub fn observe(
        &mut self,
        readings: impl Iterator<Item = (TargetPartition, CommitReading)>,
        consumed: u64,
        max_lag: u64,
        now: Duration,
    ) {
        let (mut has_moved, mut is_owing) = (false, false);
        for (partition, CommitReading { commit, end, own }) in readings {
            // Without a commit, the consumer may rightly start anywhere.
            let other_lag = if commit > 0 { ((end - commit).max(0) as u64).saturating_sub(own) } else { 0 };
            let known =
                self.partitions.entry(partition).or_insert(PartitionProgress { commit, has_moved: false, other_lag });
            if commit != known.commit {
                (*known, has_moved) = (PartitionProgress { commit, has_moved: true, other_lag }, true);
            } else if !known.has_moved {
                known.other_lag = other_lag;
            }
            is_owing |= own + other_lag > 0;
        }
        if has_moved {
            self.interval = self.interval.max(self.owing_since.take().map(|since| now - since));
            self.has_committed = true;
        }
        self.owing_since = self.owing_since.or((is_owing && self.has_committed).then_some(now));
        self.consumed.extend((consumed > 0).then_some((now, consumed)));
        let lately = self.interval.unwrap_or_default() * 6 / 5;
        self.consumed.retain(|(at, _)| now - *at <= lately);
        let lag = self.partitions.values().map(|partition| partition.other_lag).sum();
        let lowest = *self.lowest_lag.insert(self.lowest_lag.map_or(lag, |lowest| lowest.min(lag)));
        let since = self.lagging.filter(|before| lag >= before.now).map_or(now, |before| before.since);
        self.lagging = (lag - lowest > max_lag).then_some(Lagging { since, lowest, now: lag });
    }

    /// `None` where the cluster will not say.
    pub fn count_members(&mut self, members: Option<usize>, now: Duration) {
        self.had_members |= members.is_some_and(|members| members > 0);
        self.empty_since = (members == Some(0)).then(|| self.empty_since.unwrap_or(now));
    }

    pub fn has_no_members(&self) -> bool {
        self.empty_since.is_some()
    }

    /// It is not to blame for time in which Kafka could not be reached.
    pub fn forgive(&mut self) {
        self.partitions.values_mut().for_each(|partition| partition.has_moved = false);
        (self.lagging, self.empty_since, self.owing_since, self.has_committed) = (None, None, None, false);
    }

    /// How long a commit may stand still below a sent record.
    pub fn patience(&self, settings: &ReplaySettings, now: Duration) -> Duration {
        let (usual, longest) = (self.interval.map(|interval| interval * 5 / 2), settings.longest_stall());
        match (self.empty_since.is_some_and(|since| now - since >= settings.stall_after), usual) {
            (true, _) if self.had_members => settings.stall_after,
            // Some consumers assign themselves partitions, and never have members.
            (true, Some(usual)) => usual.clamp(settings.stall_after, longest),
            _ => longest,
        }
    }

    /// How many of the run's records may be unconsumed: `max_lag`, and what it got through between its last commits.
    pub fn window(&self, max_lag: u64) -> u64 {
        max_lag + self.consumed.iter().map(|(_, records)| records).sum::<u64>()
    }

    pub fn lagging(&self) -> Option<Lagging> {
        self.lagging
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn look(consumer: &mut ConsumerPace, second: u64, (commit, end, own): (i64, i64, u64), consumed: u64) {
        consumer.observe([((0, 0), CommitReading { commit, end, own })].into_iter(), consumed, 10_000, at(second));
    }

    #[test]
    fn a_stall_is_called_sooner_only_once_the_members_have_gone_or_the_interval_is_known() {
        let (mut consumer, settings) = (ConsumerPace::default(), ReplaySettings::default());
        consumer.count_members(Some(0), at(0));
        assert_eq!(consumer.patience(&settings, at(99)), at(150), "it may assign itself partitions");
        (1..4).for_each(|commit| look(&mut consumer, commit * 20, (commit as i64, 9, 0), 0));
        assert_eq!(consumer.patience(&settings, at(99)), at(50));
        consumer.count_members(Some(2), at(100));
        assert_eq!(consumer.patience(&settings, at(200)), at(150), "a dead member stays for its session");
        consumer.count_members(Some(0), at(200));
        assert_eq!([229, 230].map(|now| consumer.patience(&settings, at(now))), [at(150), at(30)]);
    }

    #[test]
    fn a_consumer_that_commits_once_a_minute_is_given_what_it_got_through() {
        let mut consumer = ConsumerPace::default();
        look(&mut consumer, 0, (1, 1, 0), 0);
        look(&mut consumer, 5, (11, 11, 0), 10);
        assert_eq!(consumer.window(10_000), 10_010);
        look(&mut consumer, 6, (11, 511, 500), 0);
        look(&mut consumer, 65, (10_011, 10_011, 0), 10_000);
        look(&mut consumer, 124, (10_011, 90_000, 20_000), 0);
        assert_eq!((consumer.window(10_000), consumer.lagging()), (20_000, None), "lag between commits is no lag");
    }

    #[test]
    fn time_with_nothing_to_commit_is_no_commit_interval() {
        let mut consumer = ConsumerPace::default();
        for (second, commit, end) in [(0, 1, 2), (1, 2, 2), (95, 2, 3), (96, 3, 3)] {
            look(&mut consumer, second, (commit, end, 0), 0);
        }
        assert_eq!(consumer.interval, Some(at(1)));
    }

    #[test]
    fn only_lag_that_the_run_did_not_make_counts_and_only_while_it_does_not_fall() {
        let mut consumer = ConsumerPace::default();
        look(&mut consumer, 0, (1, 1, 0), 0);
        look(&mut consumer, 1, (2, 50_002, 50_000), 0);
        assert_eq!(consumer.lagging(), None);
        look(&mut consumer, 2, (3, 70_003, 50_000), 0);
        look(&mut consumer, 3, (4, 80_004, 50_000), 0);
        assert_eq!(consumer.lagging(), Some(Lagging { since: at(2), lowest: 0, now: 30_000 }));
        look(&mut consumer, 4, (5000, 80_000, 50_000), 0);
        assert_eq!(consumer.lagging().unwrap().since, at(4));
    }
}
