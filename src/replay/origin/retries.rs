//! Finds the topics on which a group tries a failed record again, before it parks it.

use crate::pipeline::{Pipeline, is_named_as_dead_letters, is_retry_suffix};
use crate::replay::{FollowedGroup, Retry};

/// How many topics whose names start with a target's are asked about.
const MOST_ASKED: usize = 50;

/// The retry topics of `group` on `target`, among `topics`. `reads` says whether a group has commits on a topic.
///
/// Spring gives a retry topic and its group the same suffix, which can be any. Other frameworks say `retry`.
pub fn find<E>(
    target: &str,
    group: &str,
    topics: &[String],
    reads: impl Fn(&str, &str) -> Result<bool, E>,
) -> Result<Vec<Retry>, E> {
    let mut related: Vec<_> = topics.iter().filter_map(|topic| Some((topic, topic.strip_prefix(target)?))).collect();
    related.retain(|(_, suffix)| !suffix.is_empty());
    related.sort_by_key(|(topic, suffix)| (!is_retry_suffix(suffix), *topic));
    let mut found = Vec::new();
    for (topic, suffix) in related.into_iter().take(MOST_ASKED) {
        let mut readers = vec![format!("{group}{suffix}")];
        if is_retry_suffix(suffix) {
            readers.extend([format!("kafka-delayed-retry-topic-{group}"), group.to_owned()]);
            // Wolverine has one group for all of them. With Spring's suffixes, that name is another retry topic's group.
            readers.extend(suffix.starts_with(".retry.").then(|| format!("{group}-retry")));
        }
        let mut answers = readers.into_iter().map(|reader| Ok(reads(&reader, topic)?.then_some(reader)));
        let group = answers.find_map(Result::transpose).transpose()?;
        found.extend((group.is_some() || is_retry_suffix(suffix)).then(|| Retry { topic: topic.clone(), group }));
    }
    Ok(found)
}

/// The topic of which this is a retry topic, going by its name. Otherwise the topic itself.
pub fn main_topic(topic: &str) -> &str {
    let mut suffixes = topic.match_indices(['-', '.', '_']).map(|(at, _)| topic.split_at(at));
    suffixes.find(|(main, suffix)| !main.is_empty() && is_retry_suffix(suffix)).map_or(topic, |(main, _)| main)
}

/// Whether the profile or its name says so. `find` also takes `orders-staging` for one, which is reason enough to wait
/// for it, but not to let its group settle a park.
pub fn is_retry_topic_of(pipeline: &Pipeline, topic: &str, origin: &str) -> bool {
    pipeline.retry_topics.contains_key(topic) || (main_topic(topic) != topic && main_topic(topic) == main_topic(origin))
}

/// A group whose parks came through retry topics that were not found would seem to succeed as soon as it committed.
/// Drops such groups among the `retrying` others, and says whether the plan's own is one.
pub fn drop_unfollowable(followers: &mut Vec<FollowedGroup>, retrying: &[&str], own_was_retried: bool) -> bool {
    let has_retries = |follower: &FollowedGroup| follower.retries.iter().any(|it| !is_named_as_dead_letters(&it.topic));
    followers.retain(|follower| has_retries(follower) || !retrying.contains(&&*follower.group));
    own_was_retried && !has_retries(&followers[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_whose_retry_topics_were_not_found_is_not_followed() {
        let retry = Retry { topic: "t".into(), group: None };
        let group = |name: &str, retries: &[Retry]| FollowedGroup { group: name.into(), retries: retries.into() };
        let mut all = vec![group("own", &[]), group("hidden", &[]), group("found", &[retry]), group("plain", &[])];
        assert!(drop_unfollowable(&mut all, &["hidden", "found"], true) && !drop_unfollowable(&mut all, &[], false));
        assert_eq!(Vec::from_iter(all.iter().map(|it| &it.group)), ["own", "found", "plain"]);
    }

    #[test]
    fn a_retry_suffix_is_taken_off_a_topic() {
        let topics = ["a-b-retry-1000", "a-b.retry.30s", "a-b-retry", "a-b", "a-retry-policy"];
        assert_eq!(topics.map(main_topic), ["a-b", "a-b", "a-b", "a-b", "a-retry-policy"]);
    }

    #[test]
    fn a_retry_topic_is_known_by_its_name_or_by_its_groups() {
        let topics =
            ["orders", "orders-retry-1000", "orders-again", "orders-v2", "orders.retry.30s", "orders-retry-policy"];
        let commits = [("shop-retry-1000", "orders-retry-1000"), ("shop-again", "orders-again"), ("shop", "orders-v2")];
        let reads = |group: &str, topic: &str| Ok::<_, ()>(commits.contains(&(group, topic)));
        let found = find("orders", "shop", &topics.map(String::from), reads).unwrap();
        let (topics, groups): (Vec<_>, Vec<_>) = found.iter().map(|it| (&*it.topic, it.group.as_deref())).unzip();
        assert_eq!(topics, ["orders-retry-1000", "orders.retry.30s", "orders-again"]);
        assert_eq!(groups, [Some("shop-retry-1000"), None, Some("shop-again")]);
    }
}
