//! The wall clock, and durations in its unit.

use std::time::Duration;

use crate::record::Millis;

/// How far back the workers keep their readings, and so the longest window that can be judged.
pub const LONGEST_WINDOW: Duration = Duration::from_secs(3600);

/// Only for what is shown or recorded: hosts' clocks are never compared.
pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn millis(time: Duration) -> Millis {
    time.as_millis().try_into().unwrap_or(Millis::MAX)
}
