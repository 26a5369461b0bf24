//! The simulation's time.

pub const TICKS_PER_SECOND: u64 = 4;
pub const MINUTE_MS: i64 = 60_000;

/// One step of the simulation.
#[derive(Clone, Copy)]
pub struct Tick {
    pub count: u64,
    pub now_ms: i64,
}

impl Tick {
    /// Whole seconds since the demo started.
    pub fn second(self) -> u64 {
        self.count / TICKS_PER_SECOND
    }

    /// The second that starts with this tick, if one does.
    pub fn new_second(self) -> Option<u64> {
        self.count.is_multiple_of(TICKS_PER_SECOND).then(|| self.second())
    }
}

pub fn utc(ms: i64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap_or_default().strftime(format).to_string()
}
