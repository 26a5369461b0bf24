//! A pipeline: a format, and the names that it has on the user's cluster.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use super::Format;
use crate::kafka::Topic;
use crate::record::Record;
use crate::runtime::hook::Hook;

/// Stands for a pipeline of the registry, for as long as this process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineId(pub usize);

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub id: PipelineId,
    pub name: String,
    pub preset: String,
    pub format: Arc<dyn Format>,
    /// The cluster of the consumer's input and outputs.
    pub cluster: String,
    /// The consumer's input, where the pipeline has a single one.
    pub topic: Option<String>,
    pub group: Option<String>,
    /// Other names under which `group` appears in parks, such as the name that it had before.
    pub group_aliases: Vec<String>,
    /// Retry topics that cannot be found by their names, each with the group that reads it.
    pub retry_topics: BTreeMap<String, String>,
    pub dlq_topic: String,
    pub dlq_cluster: String,
    pub route: Route,
}

impl Pipeline {
    pub fn dlq(&self) -> Topic {
        Topic::on(&self.dlq_cluster, &self.dlq_topic)
    }

    /// The cluster that replays go to.
    pub fn target_cluster(&self) -> &str {
        if matches!(self.route, Route::Staged { .. }) { &self.dlq_cluster } else { &self.cluster }
    }

    /// The one topic that replays go to. `None` where each park goes back to its own origin.
    pub fn target_topic(&self) -> Option<&str> {
        match &self.route {
            Route::Staged { topic, .. } => Some(topic),
            Route::Input { .. } => self.topic.as_deref(),
            Route::Origin => None,
        }
    }

    /// The group that is to consume the replays.
    pub fn target_group(&self) -> Option<&str> {
        match &self.route {
            Route::Staged { worker_group, .. } => Some(worker_group),
            _ => self.group.as_deref(),
        }
    }

    pub fn replays_to_origin(&self) -> bool {
        self.route == Route::Origin
    }

    /// Whether replays go to a staging topic, so that none may ever go to the consumer's input.
    pub fn is_staged(&self) -> bool {
        matches!(self.route, Route::Staged { .. })
    }

    /// The output of the consumer that this key of the profile names.
    pub fn output(&self, key: &str) -> Option<&str> {
        let Route::Input { enriched, expanded } = &self.route else { return None };
        Some(if key == "enriched_topic" { enriched } else { expanded })
    }

    /// The programs that start and stop the consumer of the replays.
    pub fn hooks(&self) -> [Option<&Hook>; 2] {
        let Route::Staged { start_hook, stop_hook, .. } = &self.route else { return [None, None] };
        [start_hook.as_ref(), stop_hook.as_ref()]
    }

    /// Every topic that the profile names for it, its input first.
    pub fn topics(&self) -> Vec<Topic> {
        let mut topics = Vec::from_iter(self.topic.iter().map(|name| Topic::on(&self.cluster, name)));
        topics.push(self.dlq());
        match &self.route {
            Route::Input { enriched, expanded } => {
                topics.extend([enriched, expanded].map(|name| Topic::on(&self.cluster, name)))
            }
            Route::Staged { topic, .. } => topics.push(Topic::on(&self.dlq_cluster, topic)),
            Route::Origin => {}
        }
        topics
    }

    /// Whether a park that names this group is the pipeline's own.
    pub fn is_own_group(&self, name: &str) -> bool {
        self.group.iter().chain(&self.group_aliases).any(|own| works_for(name, own))
    }

    /// How well a record fits this pipeline, where several share its dead-letter topic. The best fit has the park.
    pub fn fit(&self, record: &Record) -> u8 {
        let Ok(park) = self.format.park(record) else { return 0 };
        let is_own_topic = park.target.is_some() && park.target == self.topic;
        let by_group = match park.recipients.filter(|_| self.route == Route::Origin) {
            Some(group) if self.is_own_group(&group) => 5,
            None => 3,
            Some(_) => 1,
        };
        by_group + u8::from(is_own_topic)
    }
}

/// Whether `name` is the group `main`, or the group of one of its retry topics.
pub fn works_for(name: &str, main: &str) -> bool {
    name.strip_prefix(main).is_some_and(|suffix| suffix.is_empty() || is_retry_suffix(suffix))
}

/// Whether this is what frameworks add to the name of a topic or a group for its retries: `-retry`, `-retry-1000`,
/// `.retry.30s` or `_retry_5000`.
pub fn is_retry_suffix(suffix: &str) -> bool {
    let words: Vec<&str> = suffix.split(['-', '.', '_']).collect();
    matches!(words[..], ["", "retry"])
        || matches!(words[..], ["", "retry", step] if step.starts_with(|c: char| c.is_ascii_digit()))
}

/// Where replays go, and what shows that they worked.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// To the consumer's input. Done when the event shows on an output.
    Input { enriched: String, expanded: String },
    /// To a staging topic beside the dead letters. Done when the worker's group commits past it.
    Staged { topic: String, worker_group: String, start_hook: Option<Hook>, stop_hook: Option<Hook> },
    /// To the topic that the park names, or else the pipeline's. Done when it is consumed and does not park again.
    Origin,
}
