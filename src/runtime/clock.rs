//! The wall clock, and durations in its unit.

use std::sync::LazyLock;
use std::time::Duration;

use crate::record::Millis;

/// How far back the workers keep their readings, and so the longest window that can be judged.
pub const LONGEST_WINDOW: Duration = Duration::from_secs(3600);

/// Only for what is shown or recorded: hosts' clocks are never compared.
pub fn now() -> Millis {
    /// The snapshots of whole frames stop the clock. A release build cannot.
    static STOPPED_AT: LazyLock<Option<Millis>> =
        LazyLock::new(|| std::env::var("PARKWATCH_TEST_NOW").ok()?.parse().ok());
    cfg!(debug_assertions).then(|| *STOPPED_AT).flatten().unwrap_or_else(|| jiff::Timestamp::now().as_millisecond())
}

pub fn millis(time: Duration) -> Millis {
    time.as_millis().try_into().unwrap_or(Millis::MAX)
}
