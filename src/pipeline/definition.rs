//! A pipeline: how its parks are read, where they are replayed, and the names that it has on the user's cluster.

use super::Format;
use crate::kafka::Topic;
use crate::runtime::hook::Hook;
use crate::runtime::prelude::*;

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
    pub target: ReplayTarget,
    pub outputs: Vec<OutputTopic>,
    /// The programs that start and stop the consumer of a staging topic, for a run. Without one, those of `group`, for a skip.
    pub start_hook: Option<Hook>,
    pub stop_hook: Option<Hook>,
    /// `None` for a pipeline that the profile or the flags name.
    pub discovered: Option<Discovered>,
}

/// What discovery made of a dead-letter topic's name and its newest records.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovered {
    /// Where its parks come from.
    pub routes: Vec<FailureRoute>,
    /// A short sentence on each thing that was guessed. Untrusted text.
    pub guesses: Vec<String>,
    /// Why it cannot be replayed as it was found, with the remedy.
    pub problem: Option<String>,
    /// Whether `--group` names its group.
    pub is_group_given: bool,
    /// Whether the topic was empty, or not there, at some time since this process began to look.
    pub was_empty: bool,
}

/// A topic that parks come from, and the group that failed on them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FailureRoute {
    pub origin: String,
    pub group: Option<String>,
    /// Whether the parks name that group themselves.
    pub is_named: bool,
}

/// Where replays go.
#[derive(Clone, Debug, PartialEq)]
pub enum ReplayTarget {
    /// The topic that each park names, or else the consumer's input.
    Origin,
    /// The consumer's input.
    Input,
    /// A topic beside the dead letters, which a group of its own consumes.
    Staging { topic: String, group: String },
}

/// A topic that the consumer writes.
#[derive(Clone, Debug)]
pub struct OutputTopic {
    /// The key of the profile that names it.
    pub key: &'static str,
    pub topic: String,
    pub optional: Option<WhyOptional>,
}

/// What to say of an output that is missing, where a cluster may rightly lack it.
#[derive(Clone, Copy, Debug)]
pub struct WhyOptional {
    pub for_init: &'static str,
    pub for_doctor: &'static str,
}

/// A topic of a pipeline, with the key of the profile that names it.
pub struct NamedTopic {
    pub key: &'static str,
    pub topic: Topic,
    pub optional: Option<WhyOptional>,
}

impl Pipeline {
    /// What discovery guessed about it. Empty for a pipeline that the user named.
    pub fn guesses(&self) -> &[String] {
        self.discovered.as_ref().map_or(&[], |found| &found.guesses)
    }

    /// Why it cannot be replayed as discovery found it, with the remedy.
    pub fn problem(&self) -> Option<&str> {
        self.discovered.as_ref()?.problem.as_deref()
    }

    /// Whether its parks may be of any group, so that a replay has a plan for each group that failed.
    pub fn is_for_any_group(&self) -> bool {
        self.replays_to_origin() && self.discovered.as_ref().is_some_and(|found| !found.is_group_given)
    }

    /// The topics that its parks come from, as far as they are known.
    pub fn origins(&self) -> Vec<&str> {
        let found = self.discovered.iter().flat_map(|found| &found.routes).map(|route| &*route.origin);
        self.topic.as_deref().into_iter().chain(found).unique().collect()
    }

    /// The groups that park on its topic, as far as they are known.
    pub fn groups(&self) -> Vec<&str> {
        let found = self.discovered.iter().flat_map(|found| &found.routes).filter_map(|route| route.group.as_deref());
        self.group.as_deref().into_iter().chain(found).unique().collect()
    }

    pub fn dlq(&self) -> Topic {
        Topic::on(&self.dlq_cluster, &self.dlq_topic)
    }

    /// The cluster that replays go to.
    pub fn target_cluster(&self) -> &str {
        if self.is_staged() { &self.dlq_cluster } else { &self.cluster }
    }

    /// The one topic that replays go to. `None` where each park goes back to its own origin.
    pub fn target_topic(&self) -> Option<&str> {
        match &self.target {
            ReplayTarget::Origin => None,
            ReplayTarget::Input => self.topic.as_deref(),
            ReplayTarget::Staging { topic, .. } => Some(topic),
        }
    }

    /// The group that is to consume the replays.
    pub fn target_group(&self) -> Option<&str> {
        if let ReplayTarget::Staging { group, .. } = &self.target { Some(group) } else { self.group.as_deref() }
    }

    pub fn replays_to_origin(&self) -> bool {
        self.target == ReplayTarget::Origin
    }

    /// Whether replays go to a staging topic, so that none may ever go to the consumer's input.
    pub fn is_staged(&self) -> bool {
        matches!(self.target, ReplayTarget::Staging { .. })
    }

    pub fn staging_topic(&self) -> Option<&str> {
        self.target_topic().filter(|_| self.is_staged())
    }

    /// The output of the consumer that this key of the profile names.
    pub fn output(&self, key: &str) -> Option<&str> {
        self.outputs.iter().find(|output| output.key == key).map(|output| &*output.topic)
    }

    pub fn hooks(&self) -> [Option<&Hook>; 2] {
        [self.start_hook.as_ref(), self.stop_hook.as_ref()]
    }

    /// Every topic that the profile names for it, its dead letters first.
    pub fn named_topics(&self) -> Vec<NamedTopic> {
        let on = |cluster, key, name: &str| NamedTopic { key, topic: Topic::on(cluster, name), optional: None };
        let output = |it: &OutputTopic| NamedTopic { optional: it.optional, ..on(&self.cluster, it.key, &it.topic) };
        let mut named = vec![on(&self.dlq_cluster, "dlq_topic", &self.dlq_topic)];
        named.extend(self.topic.iter().map(|name| on(&self.cluster, "topic", name)));
        named.extend(self.outputs.iter().map(output));
        named.extend(self.staging_topic().map(|name| on(&self.dlq_cluster, "staging_topic", name)));
        named.extend(self.retry_topics.keys().map(|name| on(&self.cluster, "retry_topics", name)));
        named
    }

    /// Its input, and then its other topics but for the retry topics.
    pub fn topics(&self) -> Vec<Topic> {
        let mut named = self.named_topics();
        named.sort_by_key(|named| named.key != "topic");
        named.into_iter().filter(|named| named.key != "retry_topics").map(|named| named.topic).collect()
    }

    /// Whether a park that names this group is the pipeline's own.
    pub fn is_own_group(&self, name: &str) -> bool {
        self.group.iter().chain(&self.group_aliases).any(|own| works_for(name, own))
    }

    /// How well a record fits this pipeline, where several share its dead-letter topic. The highest gets the park.
    /// The group that failed counts for more than the topic.
    pub fn fit(&self, record: &Record) -> u8 {
        let Ok(park) = self.format.park(record) else { return 0 };
        let is_own_topic = park.target.is_some() && park.target == self.topic;
        let by_group = match park.recipients.filter(|_| self.replays_to_origin()) {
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
