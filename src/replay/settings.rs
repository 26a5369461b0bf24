//! The `[replay]` table: the pace of a run, and the limits at which its guards pause it.

use std::time::Duration;

use serde::Deserialize;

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
    /// How long a record may lie on a partition's leader unseen, while a replica that has stalled still counts as in
    /// sync: one and a half times the brokers' `replica.lag.time.max.ms`.
    #[serde(with = "humantime_serde")]
    pub replica_lag: Duration,
    /// Records that may park again before the run pauses.
    pub max_reparks: u64,
    /// How far the consumer's lag may grow past its lowest during the run.
    pub max_lag: u64,
    /// How long the consumer may go without a commit, or outcomes may go unread, while sent records wait.
    #[serde(with = "humantime_serde")]
    pub stall_after: Duration,
    /// How long a replay worker may take to start and commit.
    #[serde(with = "humantime_serde")]
    pub worker_wait: Duration,
    /// How long a sent record may stay unsettled before it is `unknown`.
    #[serde(with = "humantime_serde")]
    pub settle_within: Duration,
    /// Whether someone is there to read a partial canary's groups before the rest go. `--yes` says that nobody is.
    #[serde(skip, default = "someone_is_there")]
    pub review_canary: bool,
}

fn someone_is_there() -> bool {
    true
}

impl Default for ReplaySettings {
    fn default() -> Self {
        Self {
            rate: 500,
            canary: 10,
            lease: Duration::from_secs(20),
            replica_lag: Duration::from_secs(45),
            max_reparks: 0,
            max_lag: 10_000,
            stall_after: Duration::from_secs(30),
            worker_wait: Duration::from_secs(180),
            settle_within: Duration::from_secs(600),
            review_canary: someone_is_there(),
        }
    }
}

impl ReplaySettings {
    pub fn check(&self) -> Result<(), &'static str> {
        if !(2..=3600).contains(&self.lease.as_secs()) {
            return Err("`lease` is from 2s to 1h");
        }
        if self.stall_after.is_zero() || self.worker_wait.is_zero() || self.settle_within.is_zero() {
            return Err("`stall_after`, `worker_wait` and `settle_within` are longer than 0s");
        }
        Ok(())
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
}
