//! Whether a topic holds dead letters.

use std::collections::BTreeSet;

use super::evidence::Evidence;
use super::readers::Surroundings;
use super::words::{NameSays, Words, without_staging};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicVerdict {
    DeadLetters,
    Ordinary,
    /// It looks like dead letters in some way, and this is why it is not taken for them.
    PassedOver(&'static str),
}

const RETRY_TOPIC: TopicVerdict = TopicVerdict::PassedOver("retry topics");
const STAGING_TOPIC: TopicVerdict = TopicVerdict::PassedOver("staging topics for replays");
const SENT_BACK: TopicVerdict = TopicVerdict::PassedOver("their parks name them as their own origin");
const CONSUMED: TopicVerdict = TopicVerdict::PassedOver("a group consumes them, and their records name no failure");

/// The verdict where the name settles it, so that no record need be read.
pub fn by_name(topic: &str, topics: &BTreeSet<String>) -> Option<TopicVerdict> {
    let is_copy = |of: &str| topics.contains(of) && Words::of(of).say() == NameSays::DeadLetters;
    match Words::of(topic).say() {
        _ if topic.ends_with("-changelog") || topic.ends_with("-repartition") => Some(TopicVerdict::Ordinary),
        NameSays::Retries => Some(RETRY_TOPIC),
        NameSays::Replays if Words::of(topic).origins().is_empty() => Some(TopicVerdict::Ordinary),
        NameSays::Replays => Some(STAGING_TOPIC),
        _ if without_staging(topic).is_some_and(is_copy) => Some(STAGING_TOPIC),
        _ => None,
    }
}

pub fn by_records(topic: &str, seen: &Evidence, around: &Surroundings) -> TopicVerdict {
    let words = Words::of(topic);
    let (name, readers) = (words.say(), || (around.readers)().of(topic));
    let has_origin = || words.origins().iter().any(|origin| around.topics.contains(*origin));
    let is_read_by_failed_group = || {
        let failed = seen.conventions.values().flat_map(|parks| &parks.sources).filter_map(|it| it.group.as_ref());
        failed.into_iter().any(|group| readers().contains(group))
    };
    let has_parks = seen.is_most(seen.parks());
    match name {
        _ if seen.is_most(seen.staged) => STAGING_TOPIC,
        NameSays::DeadLetters => TopicVerdict::DeadLetters,
        _ if seen.is_most(seen.sent_back) => SENT_BACK,
        NameSays::Failures if has_parks => TopicVerdict::DeadLetters,
        _ if seen.is_most(seen.retrying) || (has_parks && is_read_by_failed_group()) => RETRY_TOPIC,
        _ if has_parks => TopicVerdict::DeadLetters,
        NameSays::Failures if seen.with_error + seen.parks() > 0 || has_origin() || readers().is_empty() => {
            TopicVerdict::DeadLetters
        }
        NameSays::Failures => CONSUMED,
        NameSays::PerhapsFailures if words.start_with_failure() && has_origin() => TopicVerdict::DeadLetters,
        _ => TopicVerdict::Ordinary,
    }
}
