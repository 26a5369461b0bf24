//! The rate cap.

use std::time::Duration;

/// How much of a pause may be made up for afterwards. More would be a burst.
const SLACK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Pace {
    /// When the next record is due.
    next: Option<Duration>,
}

impl Pace {
    /// How many of `most` records may go now, at `rate` a second. A rate of 0 is no cap.
    pub fn take(&mut self, now: Duration, rate: u32, most: usize) -> usize {
        if rate == 0 {
            return most;
        }
        let gap = Duration::from_secs(1) / rate;
        let next = self.next.unwrap_or(now).clamp(now.saturating_sub(SLACK), now + gap);
        let due = now.checked_sub(next).map_or(0, |late| 1 + late.as_nanos() / gap.as_nanos().max(1)).min(most as u128);
        self.next = Some(next + gap * due as u32);
        due as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cap_holds_and_a_pause_earns_no_burst() {
        let mut pace = Pace::default();
        let sent: usize = (0..1000).map(|tick| pace.take(Duration::from_millis(tick * 10), 500, 1000)).sum();
        assert!((4990..=5000).contains(&sent), "{sent}");
        assert_eq!(pace.take(Duration::from_secs(60), 500, 1000), 26);
    }
}
