//! Narrows the timeline to the topics and causes that have some words.

use crate::parks::ParkTimes;
use crate::runtime::prelude::*;

#[derive(Default)]
pub(super) struct Narrowing {
    /// In lower case. With none, everything matches.
    words: Vec<String>,
    /// The dead-letter topics that match, or have a cause that does.
    topics: HashSet<Arc<str>>,
}

impl Narrowing {
    pub fn new(words: &str) -> Self {
        Self { words: words.split_whitespace().map(str::to_lowercase).collect(), ..Self::default() }
    }

    pub fn words(&self) -> Option<String> {
        (!self.words.is_empty()).then(|| self.words.join(" "))
    }

    fn matches(&self, texts: &[&str]) -> bool {
        self.words.iter().all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
    }

    pub fn drop_other_causes(&mut self, topic: &mut ParkTimes) {
        topic.causes.retain(|cause| self.matches(&[&topic.pipeline, &topic.dlq_topic, &cause.name]));
        if !topic.causes.is_empty() || self.matches(&[&topic.pipeline]) {
            self.topics.insert(topic.dlq_topic.clone());
        }
    }

    /// Any replay or dismissal on a cause's topic may have taken its parks, so all of them stay.
    pub fn keeps_actions_on(&self, dlq_topic: &str) -> bool {
        self.topics.contains(dlq_topic) || self.matches(&[dlq_topic])
    }
}
