//! Whether a topic holds dead letters.

use std::collections::BTreeSet;

use super::evidence::TopicEvidence;
use super::readers::Surroundings;
use super::words::{NameSays, Words, without_copy_word};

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
    let has_whole_origin = || Words::of(topic).origins().iter().any(|it| topic.ends_with(it) && topics.contains(*it));
    match Words::of(topic).say() {
        _ if topic.ends_with("-changelog") || topic.ends_with("-repartition") => Some(TopicVerdict::Ordinary),
        NameSays::Retries => Some(RETRY_TOPIC),
        NameSays::Replays if Words::of(topic).origins().is_empty() => Some(TopicVerdict::Ordinary),
        NameSays::Replays => Some(STAGING_TOPIC),
        _ if without_copy_word(topic).is_some_and(is_copy) && !has_whole_origin() => Some(STAGING_TOPIC),
        _ => None,
    }
}

pub fn by_records(topic: &str, seen: &TopicEvidence, around: &Surroundings) -> TopicVerdict {
    let words = Words::of(topic);
    let (name, readers) = (words.say(), || (around.readers)().of(topic));
    let is_likely = || {
        let has_origin = || words.have_failure_at_an_end() && words.origin_among(around.topics).is_some();
        name == NameSays::Failures || (name == NameSays::PerhapsFailures && has_origin())
    };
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
        _ if !is_likely() => TopicVerdict::Ordinary,
        _ if seen.with_error + seen.parks() > 0 || readers().is_empty() => TopicVerdict::DeadLetters,
        _ => CONSUMED,
    }
}

#[cfg(test)]
mod tests {
    use super::super::readers::TopicReaders;
    use super::*;
    use crate::pipeline::conventions;
    use crate::record::{Header, Record};

    /// On a cluster that has `orders`, where the group `shop` reads the topics in `read`.
    fn judge(topic: &str, records: &[&Record], read: &[&str]) -> TopicVerdict {
        let (topics, mut readers) = (["orders".to_owned(), "orders-dlq".to_owned()].into(), TopicReaders::default());
        read.iter().for_each(|topic| readers.add("shop", topic.to_string()));
        let mut seen = TopicEvidence::default();
        records.iter().for_each(|record| seen.add(topic, record, conventions()));
        let around = Surroundings { topics: &topics, readers: &|| &readers };
        by_name(topic, &topics).unwrap_or_else(|| by_records(topic, &seen, &around))
    }

    fn with_headers(headers: &[(&str, &str)]) -> Record<'static> {
        Record {
            headers: headers.iter().map(|(name, value)| Header::new(*name, *value)).collect(),
            ..Record::default()
        }
    }

    #[test]
    fn most_of_the_newest_records_decide_where_the_name_does_not() {
        let park =
            &with_headers(&[("kafka_dlt-original-topic", "orders"), ("kafka_dlt-original-consumer-group", "shop")]);
        let event = &Record::default();
        assert_eq!(judge("aside", &[park, park, event], &[]), TopicVerdict::DeadLetters);
        assert_eq!(judge("aside", &[park, event], &[]), TopicVerdict::Ordinary);
        assert_eq!(judge("aside", &[park], &["aside"]), RETRY_TOPIC);
        assert_eq!(judge("orders-dlq", &[park], &["orders-dlq"]), TopicVerdict::DeadLetters);
        assert_eq!(judge("orders-retry-0", &[park], &[]), RETRY_TOPIC);
        assert_eq!(judge("orders-dlq-staging", &[park], &[]), STAGING_TOPIC);
        assert_eq!(judge("orders", &[park], &[]), SENT_BACK);
    }

    #[test]
    fn a_word_that_ordinary_events_have_too_needs_more() {
        let (event, error) = (&Record::default(), &with_headers(&[("errorMessage", "boom")]));
        assert_eq!(judge("login-failed", &[event], &["login-failed"]), CONSUMED);
        assert_eq!(judge("login-failed", &[error], &["login-failed"]), TopicVerdict::DeadLetters);
        assert_eq!(judge("orders-failed", &[event], &["orders-failed"]), CONSUMED);
        assert_eq!(judge("orders.rejected", &[event], &[]), TopicVerdict::DeadLetters);
        assert_eq!(judge("claims.rejected", &[event], &[]), TopicVerdict::Ordinary);
        assert_eq!(judge("imports-failed", &[], &[]), TopicVerdict::DeadLetters);
        assert_eq!(judge("error.orders.shop", &[], &[]), TopicVerdict::DeadLetters);
        assert_eq!(judge("error-logs", &[error], &[]), TopicVerdict::Ordinary);
        assert_eq!(judge("dlq-app-store-changelog", &[event], &[]), TopicVerdict::Ordinary);
    }
}
