//! The rule for stalled consumers, which keeps a cluster's abandoned groups from burying the one that matters.

use std::cmp::Reverse;

use super::rules::Rules;
use super::{Finding, Rule};
use crate::consumers::{Consumer, LagState};
use crate::runtime::prelude::*;

/// The subject of the one alert that stands for many dormant groups.
const DORMANT_GROUPS: &str = "dormant groups";
/// Up to this many dormant groups get an alert each, and this many are named in one for more.
const FEW: usize = 3;

impl Rules<'_> {
    /// One finding for each named pipeline and each other group, and one for all the dormant groups if they are many.
    pub fn stalls(&self, consumers: &[Arc<Consumer>]) -> Vec<Finding> {
        let behind = || consumers.iter().map(AsRef::as_ref).filter(|it| it.lag.known_lag() > 0);
        // Counted before they have stalled, or the first few would each raise an alert of their own.
        let are_many = behind().filter(|it| it.is_dormant()).map(|it| &it.group).dedup().count() > FEW;
        let stalled = behind().filter(|it| self.stuck_seconds(it).is_some());
        let (dormant, others): (Vec<_>, Vec<_>) = stalled.partition(|it| are_many && it.is_dormant());
        let is_same_group = |a: &&Consumer, b: &&Consumer| {
            a.is_discovered && b.is_discovered && (&a.cluster, &a.group) == (&b.cluster, &b.group)
        };
        others.chunk_by(is_same_group).map(|topics| self.stalled(topics)).chain(many_dormant(dormant)).collect()
    }

    /// Goes by the time that the commit was seen standing still, not by the age of the record behind it.
    fn stuck_seconds(&self, consumer: &Consumer) -> Option<u64> {
        let longest = consumer.lag.partitions_in(LagState::Stalled).map(|partition| partition.stuck_seconds).max();
        longest.filter(|longest| *longest >= self.settings.stalled_after.as_secs())
    }

    /// `topics` are all of one group.
    fn stalled(&self, topics: &[&Consumer]) -> Finding {
        let (first, longest) = (topics[0], topics.iter().filter_map(|it| self.stuck_seconds(it)).max().unwrap_or(0));
        let partitions = topics.iter().flat_map(|it| it.lag.partitions_in(LagState::Stalled)).count();
        let (partitions, time) = (plural(partitions as u64, "partition"), text::age(longest as Millis * 1000));
        let lag = match topics {
            [only] => only.lag.lag_text(),
            _ => format!("{} on {} topics", count(topics.iter().map(|it| it.lag.known_lag()).sum()), topics.len()),
        };
        let members = if first.members == Some(0) { "; it has no members" } else { "" };
        let summary = format!("{} has not committed on {partitions} for {time}, lag {lag}{members}", first.group);
        match first.pipeline.as_ref().filter(|_| !first.is_discovered) {
            Some(pipeline) => Finding::new(Rule::Stalled, pipeline, summary),
            None => {
                Finding { pipeline: Some(first.cluster.clone()), ..Finding::new(Rule::Stalled, &first.group, summary) }
            }
        }
    }
}

/// Names those that stopped last, since one of them may have crashed just before the watch began.
fn many_dormant(mut consumers: Vec<&Consumer>) -> Option<Finding> {
    consumers.sort_by_key(|it| Reverse(it.lag.oldest_unread_at));
    let groups = Vec::from_iter(consumers.into_iter().unique_by(|it| &it.group));
    let name = |it: &&Consumer| format!("{} ({} behind)", it.group, it.lag.age_text(it.lag.oldest_unread_at));
    let (names, more) = (groups.iter().take(FEW).map(name).join(", "), if groups.len() > FEW { ", …" } else { "" });
    let summary = format!("{} with no member reading: {names}{more}", plural(groups.len() as u64, "group"));
    (!groups.is_empty()).then(|| Finding { is_minor: true, ..Finding::new(Rule::Stalled, DORMANT_GROUPS, summary) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alerts::AlertSettings;
    use crate::consumers::lag::tests::{at, follow, offsets};
    use crate::kafka::GroupState;

    fn abandoned(group: &str, days: i64) -> Consumer {
        let mut lag = follow(61, |_| vec![offsets(5, 9)]).report();
        lag.oldest_unread_at = Some(at(-days * 86_400));
        let (members, group_state) = (Some(0), Some(GroupState::Empty));
        Consumer { group: group.into(), is_discovered: true, members, group_state, lag, ..Consumer::default() }
    }

    fn found(consumers: impl Iterator<Item = Consumer>) -> Vec<(String, bool)> {
        let rules = Rules { settings: &AlertSettings::default(), now: at(61), launch: at(0) };
        let findings = rules.stalls(&Vec::from_iter(consumers.map(Arc::new)));
        findings.into_iter().map(|finding| (finding.summary, finding.is_minor)).collect()
    }

    #[test]
    fn many_abandoned_groups_are_one_warning_and_one_that_was_seen_alive_has_its_own_alert() {
        let crashed = Consumer { was_assigned: true, ..abandoned("billing", 0) };
        let found = found((3..53).rev().map(|days| abandoned(&format!("old-{days}"), days)).chain([crashed]));
        let own = "billing has not committed on 1 partition for 1m, lag 4; it has no members";
        let many = "50 groups with no member reading: old-3 (3d behind), old-4 (4d behind), old-5 (5d behind), …";
        assert_eq!(found, [(own.into(), false), (many.into(), true)]);
    }

    #[test]
    fn a_few_groups_without_members_each_alert_once_whatever_their_topics() {
        let found = found(["a", "a", "b"].into_iter().map(|group| abandoned(group, 9)));
        assert_eq!(found[0].0, "a has not committed on 2 partitions for 1m, lag 8 on 2 topics; it has no members");
        assert!(found.len() == 2 && found.iter().all(|(_, is_minor)| !is_minor));
    }
}
