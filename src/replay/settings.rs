//! Where the ledger is, the pace of a run, and the limits at which its guards pause it.

use crate::runtime::prelude::*;

/// The `[ledger]` table.
#[derive(Clone, Debug)]
pub struct LedgerConfig {
    pub topic: String,
    pub cluster: String,
    /// The offsets of records that something else wrote to the topic.
    pub skip: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ReplaySettings {
    /// Records a second. 0 is no cap.
    pub rate: u32,
    /// Records that must be done before the rest go.
    pub canary: u32,
    /// How long a silent holder keeps its run.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// On brokers that are not known to be Apache Kafka's, how long a send in doubt is waited for besides the proof: one
    /// and a half times their `replica.lag.time.max.ms`.
    #[serde(with = "humantime_serde")]
    pub replica_lag: Duration,
    /// How long a proxy may deliver a send that is in doubt: until the brokers close its connection, after their
    /// `connections.max.idle.ms`.
    #[serde(with = "humantime_serde")]
    pub proxy_wait: Duration,
    /// Records that may park again before the run pauses.
    pub max_reparks: u64,
    /// How far the run may get ahead of its consumer, and how far other lag may grow past its lowest during the run.
    pub max_lag: u64,
    /// How long a consumer whose members have gone may go without a commit, while sent records wait.
    #[serde(with = "humantime_serde")]
    pub stall_after: Duration,
    /// How long Kafka may keep failing before the run pauses.
    #[serde(with = "humantime_serde")]
    pub ride_out: Duration,
    /// How long a replay worker may take to start and commit.
    #[serde(with = "humantime_serde")]
    pub worker_wait: Duration,
    /// How long a sent record may stay unsettled before it is `unknown`.
    #[serde(with = "humantime_serde")]
    pub settle_within: Duration,
    /// How long a group's commits must stand still before a skip, and how long the moved one is watched afterwards.
    #[serde(with = "humantime_serde")]
    pub still_for: Duration,
    /// Whether someone is there to read what a partial canary changed before the rest go. `--yes` says that nobody is.
    #[serde(skip)]
    pub review_canary: bool,
}

impl Default for ReplaySettings {
    fn default() -> Self {
        Self {
            rate: 500,
            canary: 10,
            lease: Duration::from_secs(20),
            replica_lag: Duration::from_secs(45),
            proxy_wait: Duration::from_secs(600),
            max_reparks: 0,
            max_lag: 10_000,
            stall_after: Duration::from_secs(30),
            ride_out: Duration::from_secs(180),
            worker_wait: Duration::from_secs(180),
            settle_within: Duration::from_secs(600),
            // Consumers commit every five seconds by default.
            still_for: Duration::from_secs(6),
            review_canary: true,
        }
    }
}

impl ReplaySettings {
    pub fn check(&self) -> Result<(), &'static str> {
        if !(2..=3600).contains(&self.lease.as_secs()) {
            return Err("`lease` is from 2s to 1h");
        }
        if [self.stall_after, self.ride_out, self.worker_wait, self.settle_within].iter().any(Duration::is_zero) {
            return Err("`stall_after`, `ride_out`, `worker_wait` and `settle_within` are longer than 0s");
        }
        if !(1..=3600).contains(&self.still_for.as_secs()) {
            return Err("`still_for` is from 1s to 1h");
        }
        Ok(())
    }

    /// How long anything is waited for that may only be slow: a commit, a lag to fall, or outcomes to be read.
    pub fn longest_stall(&self) -> Duration {
        self.stall_after.saturating_mul(5)
    }

    /// How long a run waits for a record to park again, where its group's progress cannot be seen.
    pub fn watch_for_parks(&self) -> Duration {
        self.stall_after / 3
    }
}

/// The parts of the lease. A holder renews it each quarter, and sends only within two fifths of its last renewal. A
/// send ends within two fifths more, which leaves a fifth for a request that is still on its way.
impl ReplaySettings {
    pub fn heartbeat(&self) -> Duration {
        self.lease / 4
    }

    pub fn permit(&self) -> Duration {
        self.lease * 2 / 5
    }

    pub fn delivery_timeout(&self) -> Duration {
        self.lease * 2 / 5
    }

    pub fn margin(&self) -> Duration {
        self.lease / 5
    }

    /// By when a process that is running has dropped every record that it has not sent.
    pub fn drop_unsent_after(&self) -> Duration {
        self.permit() + self.delivery_timeout()
    }

    /// When a process that has not done so, and so is frozen, is killed.
    pub fn kill_after(&self) -> Duration {
        self.lease - self.margin() / 4
    }
}
