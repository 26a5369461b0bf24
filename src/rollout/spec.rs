//! What a rollout is: what tells new from old on a topic and in the metrics, and whose deploy it is.

use super::pod::PodState;
use super::series::{MetricSignal, SeriesSelector};
use super::settings::Metrics;
use crate::consumers::Consumer;
use crate::filter::{self, Filter, GroupingField};
use crate::kafka::Topic;
use crate::pipeline::Pipeline;
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// The name of the built-in rollout.
pub const TEAM_ID: &str = "team-id";

/// What tells the new form from the old.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RolloutForm {
    #[default]
    TeamId,
    /// The user's filter or selectors.
    Own,
    /// Nothing does, so there is only the question whether the deploy hurt.
    None,
}

impl RolloutForm {
    /// What the new form and the old are called.
    pub fn words(self) -> [&'static str; 2] {
        if self == Self::TeamId { ["header", "body"] } else { ["new", "old"] }
    }

    /// What is said of a pod that counts neither form.
    pub fn without_series(self) -> &'static str {
        if self == Self::TeamId { "on old code" } else { "with neither series" }
    }

    pub fn pod_state(self, state: PodState) -> &'static str {
        match (self, state) {
            (Self::TeamId, _) | (_, PodState::Down) => state.name(),
            (Self::None, _) => "up",
            (Self::Own, PodState::Reporting) => state.name(),
            (Self::Own, _) => "no series",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum RolloutPods {
    #[default]
    None,
    /// Those of the profile's `[metrics]`.
    Shared,
    Own(Box<Metrics>),
}

#[derive(Clone, Debug, Default)]
pub struct RolloutSpec {
    pub name: String,
    pub form: RolloutForm,
    pub topic: Option<Topic>,
    /// The topic's new records.
    pub new: Option<Filter>,
    pub by: Vec<GroupingField>,
    /// The counters of the new form and of the old.
    pub series: Option<[SeriesSelector; 2]>,
    pub pods: RolloutPods,
    /// The service is this pipeline's consumer, or else that of the group and the topic. With none, it is everything.
    pub pipeline: Option<String>,
    pub group: Option<String>,
}

impl RolloutSpec {
    /// For a deploy that is judged by all the parks and consumers that are watched, or by one group's.
    pub fn of_deploy(group: Option<String>) -> Self {
        Self { form: RolloutForm::None, group, ..Self::default() }
    }

    /// The topic whose records it counts.
    pub fn read_topic(&self) -> Option<&Topic> {
        self.topic.as_ref().filter(|_| self.new.is_some() || self.form == RolloutForm::TeamId)
    }

    pub fn has_pods(&self) -> bool {
        !matches!(self.pods, RolloutPods::None)
    }

    fn is_about(&self, cluster: &str, group: Option<&String>, topic: Option<&String>) -> bool {
        self.group.as_ref().is_none_or(|own| group == Some(own))
            && self.topic.as_ref().is_none_or(|own| own.cluster == cluster && topic == Some(&own.name))
    }

    pub fn is_narrowed(&self) -> bool {
        self.group.is_some() || self.topic.is_some()
    }

    /// `others` are those that no pipeline names. They count only where none of the `usual` ones does.
    pub fn consumers<'a>(&self, [usual, others]: [&'a [Arc<Consumer>]; 2]) -> Vec<&'a Consumer> {
        let is_own = |it: &&Consumer| match &self.pipeline {
            Some(_) => it.pipeline == self.pipeline,
            None => self.is_about(&it.cluster, Some(&it.group), it.topic.as_ref()),
        };
        match Vec::from_iter(usual.iter().map(AsRef::as_ref).filter(is_own)) {
            none if none.is_empty() && self.is_narrowed() => others.iter().map(AsRef::as_ref).filter(is_own).collect(),
            found => found,
        }
    }

    /// Whether nothing that is known of the pipeline makes it another service's.
    pub fn may_have(&self, pipeline: &Pipeline) -> bool {
        let fits = |group: Option<&String>, topic: Option<&String>| {
            let topic = topic.or(self.topic.as_ref().map(|own| &own.name));
            self.is_about(&pipeline.cluster, group.or(self.group.as_ref()), topic)
        };
        match (&self.pipeline, pipeline.discovered.as_ref().map(|found| &found.routes[..])) {
            (Some(name), _) => pipeline.name == *name,
            (None, None | Some([])) => fits(pipeline.group.as_ref(), pipeline.topic.as_ref()),
            (None, Some(routes)) => routes.iter().any(|route| fits(route.group.as_ref(), Some(&route.origin))),
        }
    }

    /// Whether the pipeline names the consumer of this rollout.
    pub fn is_consumed_by(&self, pipeline: &Pipeline) -> bool {
        pipeline.group.is_some() && pipeline.topic.is_some() && self.may_have(pipeline)
    }

    /// Those of `all` that may hold its parks. `--group` makes every discovered pipeline that group's, so the topics that
    /// its `consumers` read must tell.
    pub fn pipelines(&self, all: &[Arc<Pipeline>], consumers: &[&Consumer]) -> Vec<Arc<Pipeline>> {
        let is_read = |origin: &String| consumers.iter().any(|consumer| consumer.topic.as_ref() == Some(origin));
        let is_of_group = |pipeline: &Pipeline| match pipeline.discovered.as_ref().filter(|_| self.group.is_some()) {
            Some(found) => found.routes.is_empty() || found.routes.iter().any(|route| is_read(&route.origin)),
            None => true,
        };
        all.iter().filter(|pipeline| self.may_have(pipeline) && is_of_group(pipeline)).cloned().collect()
    }
}

/// A rollout of the user's own, and what its deploy is judged by.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Rollout")]
pub struct RolloutFlags {
    /// Only this rollout of the profile
    #[arg(long = "rollout", value_name = "NAME", conflicts_with_all = ["topic", "new_series"])]
    pub only: Option<String>,
    /// The topic whose records are moving to a new form, or CLUSTER/TOPIC
    #[arg(long, value_name = "TOPIC")]
    pub topic: Option<String>,
    /// The records in the new form, such as 'schema = 43' or 'has header.tenant'
    #[arg(long, value_name = "FILTER", requires = "topic", allow_hyphen_values = true)]
    pub new: Option<String>,
    /// Tell who sends the old form by this field, such as header.client or .source
    #[arg(long, value_name = "FIELD", requires = "new", value_delimiter = ',')]
    pub by: Vec<String>,
    /// The pods' counter of the new form, such as 'events_total{format="v2"}'
    #[arg(long, value_name = "SELECTOR", requires = "old_series")]
    pub new_series: Option<String>,
    /// Their counter of the old form
    #[arg(long, value_name = "SELECTOR", requires = "new_series")]
    pub old_series: Option<String>,
    /// A figure that the deploy should not raise: 'COUNTER / COUNTER', 'mean(HISTOGRAM)' or 'rate(COUNTER)'
    #[arg(long, value_name = "SIGNAL")]
    pub signal: Vec<String>,
    /// A series that only pods on the new code have [default: tell them by their start times]
    #[arg(long, value_name = "SELECTOR")]
    pub new_pods: Option<String>,
    /// When the deploy began, within the last hour [default: from the pods]
    #[arg(long, value_name = "5m|TIMESTAMP", value_parser = parse_deploy_time)]
    pub deployed_at: Option<Millis>,
}

fn parse_deploy_time(text: &str) -> Result<Millis, &'static str> {
    let time = filter::instant(text, now()).ok_or("give an age such as 5m, or a time such as 2026-03-05T08:40:00Z")?;
    let is_recent = (0..=millis(LONGEST_WINDOW)).contains(&now().saturating_sub(time));
    is_recent.then_some(time).ok_or("it must be within the last hour; a time without a zone is UTC")
}

impl RolloutFlags {
    pub fn define_one(&self) -> bool {
        self.topic.is_some() || self.new_series.is_some()
    }

    pub fn ask_about_a_deploy(&self) -> bool {
        !self.signal.is_empty() || self.new_pods.is_some() || self.deployed_at.is_some()
    }

    /// Adds `--signal` and `--new-pods` to a set of pods.
    pub fn apply(&self, metrics: &mut Metrics) -> Result<()> {
        for text in &self.signal {
            let signal: MetricSignal = text.parse().map_err(|why| anyhow!("--signal: {why}"))?;
            metrics.signals.insert(signal.to_string(), signal);
        }
        let marker =
            self.new_pods.as_deref().map(str::parse).transpose().map_err(|why| anyhow!("--new-pods: {why}"))?;
        metrics.new_pods = marker.or(metrics.new_pods.take());
        metrics.check().map_err(|why| anyhow!("--signal: {why}"))
    }
}
