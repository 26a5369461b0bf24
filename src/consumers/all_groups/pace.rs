//! How often a group is asked about. Kafka takes a request for each, so the more there are, the longer each waits.

use crate::runtime::prelude::*;

/// How many groups of each kind are asked about in a second, until their wait reaches its limit.
const BUSY_PER_SECOND: usize = 40;
const IDLE_PER_SECOND: usize = 12;
const LONGEST_BUSY_WAIT: Millis = 5000;
const LONGEST_IDLE_WAIT: Millis = 30_000;
const WAIT_ON_SCREEN: Millis = 3000;
const SHORTEST_WAIT: Millis = 1000;

/// The groups that a view shows.
#[derive(Clone, Debug, Default)]
pub struct Attention {
    pub in_sight: BTreeSet<String>,
    /// The one whose partitions are shown.
    pub chosen: Option<String>,
}

/// The waits between readings, for one round.
pub struct ReadingPace<'a> {
    attention: &'a Attention,
    busy: Millis,
    idle: Millis,
}

impl<'a> ReadingPace<'a> {
    pub fn new(groups: usize, busy_groups: usize, stall_after: Millis, attention: &'a Attention) -> Self {
        let wait = |groups: usize, per_second: usize, longest: Millis| {
            // An alert must not come much later than the profile asks for.
            ((groups / per_second) as Millis * 1000).min(longest).min(stall_after / 2).max(SHORTEST_WAIT)
        };
        let busy = wait(busy_groups, BUSY_PER_SECOND, LONGEST_BUSY_WAIT);
        Self { attention, busy, idle: wait(groups, IDLE_PER_SECOND, LONGEST_IDLE_WAIT).max(busy) }
    }

    fn is_chosen(&self, group: &str) -> bool {
        self.attention.chosen.as_deref() == Some(group)
    }

    pub fn for_commits(&self, group: &str, is_busy: bool) -> Millis {
        let usual = if is_busy { self.busy } else { self.idle };
        match self.attention.in_sight.contains(group) {
            _ if self.is_chosen(group) => SHORTEST_WAIT,
            true => usual.min(WAIT_ON_SCREEN),
            false => usual,
        }
    }

    /// For its members, and for a look at its unread records. The list of groups tells of most changes sooner.
    pub fn for_details(&self, group: &str) -> Millis {
        if self.is_chosen(group) { SHORTEST_WAIT } else { 2 * self.idle }
    }
}
