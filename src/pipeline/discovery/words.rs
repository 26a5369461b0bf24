//! What the words of a topic's name say about it.

use std::collections::BTreeSet;
use std::ops::Range;

/// Words that mean nothing but dead letters. One may be written as several, as in `dead-letter`.
const SURE: &[&str] = &["dlq", "dlqs", "dlt", "dlx", "deadletter", "deadletters", "deadletterqueue", "deadlettertopic"];
/// Words that mean dead letters at the end of a name.
const SURE_AT_END: &[&str] =
    &["parkinglot", "poison", "poisoned", "poisonpill", "poisonpills", "undeliverable", "unprocessable", "graveyard"];
/// Words that ordinary events have in their names too.
const LIKELY: &[&str] =
    &["dead", "failed", "failure", "failures", "error", "errors", "errored", "parked", "quarantine"];
/// Words that ordinary events have more often than not.
const DOUBTFUL: &[&str] = &["fail", "err", "exception", "exceptions", "rejected", "rejects", "invalid", "malformed"];
/// Words that say nothing about what a topic holds.
const FILLERS: &[&str] = &["topic", "queue", "q", "message", "messages", "msgs", "record", "records", "events", "v"];
const RETRY: &[&str] = &["retry", "retries", "retrying", "backoff", "delay", "delayed"];
const REPLAY: &[&str] = &["replay", "replays", "redrive", "reprocess", "requeue"];
const UNITS: &[&str] = &["ms", "s", "sec", "m", "min", "h", "d"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameSays {
    /// Such as `orders-dlq`.
    DeadLetters,
    /// Such as `orders.failed` and `failed-orders`.
    Failures,
    /// Such as `error-logs` and `payment-failed-emails`. The name needs other evidence.
    PerhapsFailures,
    Nothing,
    /// Such as `orders-retry-1000`.
    Retries,
    /// Such as `orders-dlq-replay`.
    Replays,
}

/// A name as lower-case words, each with its place in the name.
pub struct Words<'a> {
    name: &'a str,
    words: Vec<(String, Range<usize>)>,
}

impl<'a> Words<'a> {
    /// Words end at punctuation, before a capital, and between letters and digits.
    pub fn of(name: &'a str) -> Self {
        let (bytes, mut words) = (name.as_bytes(), Vec::<(String, Range<usize>)>::new());
        for (at, byte) in bytes.iter().enumerate().filter(|(_, byte)| byte.is_ascii_alphanumeric()) {
            let goes_on = at.checked_sub(1).map(|before| bytes[before]).is_some_and(|before| {
                let starts_word = before.is_ascii_lowercase() || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
                before.is_ascii_alphanumeric()
                    && before.is_ascii_digit() == byte.is_ascii_digit()
                    && !(byte.is_ascii_uppercase() && starts_word)
            });
            if !goes_on {
                words.push((String::new(), at..at));
            }
            if let Some((word, place)) = words.last_mut() {
                word.push(byte.to_ascii_lowercase().into());
                place.end = at + 1;
            }
        }
        Self { name, words }
    }

    fn text(&self, at: Range<usize>) -> String {
        self.words[at].iter().map(|(word, _)| &**word).collect()
    }

    /// The last run of words that is in `list`.
    fn find(&self, list: &[&str]) -> Option<Range<usize>> {
        let runs = (0..self.words.len()).rev().flat_map(|start| (1..=3).rev().map(move |length| start..start + length));
        runs.filter(|run| run.end <= self.words.len()).find(|run| list.contains(&&*self.text(run.clone())))
    }

    /// Whether the words from `start` on are only numbers and words of `list`.
    fn ends_in(&self, start: usize, list: &[&str]) -> bool {
        self.words[start..]
            .iter()
            .all(|(word, _)| word.starts_with(|c: char| c.is_ascii_digit()) || list.contains(&&**word))
    }

    /// Its last word for failure.
    fn marker(&self) -> Option<Range<usize>> {
        [SURE, SURE_AT_END, LIKELY, DOUBTFUL].into_iter().find_map(|list| self.find(list))
    }

    pub fn say(&self) -> NameSays {
        let is_last = |list: &[&str], then: &[&str]| self.find(list).is_some_and(|run| self.ends_in(run.end, then));
        let is_run_together = |(word, _): &(String, _)| word.ends_with("dlq") || word.contains("deadletter");
        // In `dlq.session-replay`, all that follows the first word is the origin's name.
        let has_own_ending = self.marker().is_none_or(|run| run.start > 0 || run.end + 1 >= self.words.len());
        match () {
            () if has_own_ending && is_last(RETRY, &[UNITS, FILLERS].concat()) => NameSays::Retries,
            () if has_own_ending && is_last(REPLAY, FILLERS) => NameSays::Replays,
            () if self.find(SURE).is_some() || self.words.iter().any(is_run_together) => NameSays::DeadLetters,
            () if is_last(SURE_AT_END, FILLERS) => NameSays::DeadLetters,
            () if is_last(LIKELY, FILLERS) => NameSays::Failures,
            () if self.words.first().is_some_and(|(word, _)| word == "failed") => NameSays::Failures,
            () if self.marker().is_some() => NameSays::PerhapsFailures,
            () if self.words.first().is_some_and(|(word, _)| RETRY.contains(&&**word)) => NameSays::Retries,
            () => NameSays::Nothing,
        }
    }

    /// The names that its origin may have, the likeliest first: the name without its word for failure, and then ever
    /// shorter parts of that, since `orders.billing.dlq` may name a group too.
    pub fn origins(&self) -> Vec<&'a str> {
        let Some(marker) = self.marker() else { return Vec::new() };
        let fillers =
            self.words[marker.end..].iter().take_while(|(word, _)| matches!(&**word, "topic" | "queue")).count();
        let sides = [0..marker.start, marker.end + fillers..self.words.len()];
        let mut runs = Vec::new();
        for side in sides {
            // A run keeps the side's first word: what goes before a name is as often its environment.
            runs.extend((side.start + 1..=side.end).map(|end| (side.end - end, side.start..end)));
        }
        runs.sort_by_key(|(dropped, _)| *dropped);
        runs.into_iter()
            .map(|(_, run)| &self.name[self.words[run.start].1.start..self.words[run.end - 1].1.end])
            .collect()
    }

    /// The topic that it seems to hold the failures of. Installations differ in case, and in `-`, `_` and `.`.
    pub fn origin_among<'b>(&self, topics: &'b BTreeSet<String>) -> Option<&'b str> {
        let plain = |byte: u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' };
        let find = |name: &str| {
            let is_alike =
                |topic: &&String| topic.len() == name.len() && topic.bytes().map(plain).eq(name.bytes().map(plain));
            topics.get(name).or_else(|| topics.iter().find(is_alike))
        };
        self.origins().into_iter().find_map(find).map(String::as_str)
    }

    /// Whether its word for failure is its first or its last.
    pub fn have_failure_at_an_end(&self) -> bool {
        self.marker().is_some_and(|run| run.start == 0 || self.ends_in(run.end, FILLERS))
    }

    /// Whether all of `other`'s words are among these, side by side.
    pub fn contain(&self, other: &Words) -> bool {
        let wanted = other.text(0..other.words.len());
        let starts = 0..(self.words.len() + 1).saturating_sub(other.words.len());
        !wanted.is_empty() && starts.into_iter().any(|start| self.text(start..start + other.words.len()) == wanted)
    }
}

/// Whether a name can only be that of a dead-letter topic, or of its staging topic.
pub fn is_named_as_dead_letters(name: &str) -> bool {
    let words = Words::of(name);
    words.say() == NameSays::DeadLetters || (words.say() == NameSays::Replays && words.find(SURE).is_some())
}

/// The name of which this one would be a copy: `orders-dlq` for `orders-dlq-staging`.
pub fn without_copy_word(name: &str) -> Option<&str> {
    let rest = ["staging", "staged", "replay", "retry"].into_iter().find_map(|word| name.strip_suffix(word))?;
    rest.strip_suffix(['-', '_', '.'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_say(expected: NameSays, names: &str) {
        names.split_whitespace().for_each(|name| assert_eq!(Words::of(name).say(), expected, "{name}"));
    }

    #[test]
    fn words_count_and_parts_of_words_do_not() {
        all_say(
            NameSays::DeadLetters,
            "orders-dlq orders.DLT dlq.billing OrdersDLQ ordersDeadLetter dead-letter-topic-orders events_dead_letter \
             orders.parking-lot dlq.payment-retry orders-poison ordersdlq orders-dlq-v2 orders-retry-dlt DLQOrders \
             wolverine-dead-letter-queue staging.orders-dlq retry-service-dlq",
        );
        all_say(
            NameSays::Failures,
            "orders.failed orders_errors failed-orders failed-events orders-error-v2 jobs.dead",
        );
        all_say(
            NameSays::PerhapsFailures,
            "parking-lot-sensors poison-control order-rejected error-logs error.orders.flight-delay payment-failed-emails dead-stock-levels",
        );
        all_say(
            NameSays::Nothing,
            "orders deadline-reminders terror-alerts failover-state parking-sessions handlt mirror",
        );
    }

    #[test]
    fn the_last_word_tells_retries_and_replays() {
        all_say(
            NameSays::Retries,
            "orders-retry orders-retry-1000 orders.retry.30s orders_retry_5000 orders-dlq-retry retry.orders",
        );
        all_say(NameSays::Replays, "events_dlq_replay orders.dlq.redrive");
        assert_eq!(["a-dlq-staging", "restaging"].map(without_copy_word), [Some("a-dlq"), None]);
    }

    #[test]
    fn an_origin_is_the_name_without_its_word_for_failure() {
        assert_eq!(Words::of("shop.orders.billing.DLQ").origins(), ["shop.orders.billing", "shop.orders", "shop"]);
        assert_eq!(Words::of("dead-letter-topic-orders").origins(), ["orders"]);
        assert_eq!(Words::of("error.orders.billing").origins(), ["orders.billing", "orders"]);
        assert!(Words::of("dlq").origins().is_empty() && Words::of("").origins().is_empty());
    }

    #[test]
    fn a_group_is_found_in_a_name_only_whole() {
        let name = Words::of("orders.billing-api.dlq");
        assert_eq!(
            ["billing_api", "bill", "billing-api-2", "--"].map(|it| name.contain(&Words::of(it))),
            [true, false, false, false]
        );
    }
}
