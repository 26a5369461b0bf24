//! Gathers what a deploy is judged by: the pods' signals, the consumers' offsets, and the parks with their traffic.

use std::cmp::Reverse;

use super::change::{ChangeKind, ChangeResult, ChangeUnit, SignalChange};
use super::flow::FlowHistories;
use super::parks::{self, PipelineAround, STEP, STEPS};
use super::processes::{Deploy, DeploySign};
use super::report::DeployReport;
use crate::consumers::Consumer;
use crate::kafka::Topic;
use crate::parks::Parks;
use crate::pipeline::{Context, Pipeline};
use crate::runtime::prelude::*;
use crate::runtime::{LONGEST_WINDOW, millis};

/// The traffic is looked up for this many pipelines. Any others' parks are compared by the second.
const MOST_LOOKUPS: usize = 20;
/// A group without members counts if it stopped no earlier than this before the deploy.
const STOPPED_WITH_IT: Millis = 90_000;
const NO_START: &str = "No pod has started in the last hour. --deployed-at names the time of any other change.";
const NO_MARK: &str = "No pod has the series that marks the new code.";
const NO_TIME: &str = "Give the pods' metrics, with their start times, or name its time with --deployed-at.";

/// What is known of one rollout's service just now.
#[derive(Default)]
pub struct DeployInputs<'a> {
    /// As the pods tell it, or else as it was given.
    pub deploy: Option<Deploy>,
    pub metrics: &'a [SignalChange],
    /// Whether the pods would show a deploy by their start times, and whether by a label.
    pub has_start_times: bool,
    pub has_marker: bool,
    /// When the topic had its first new record, if old ones were seen before that.
    pub first_new_record: Option<Millis>,
    /// Why some pods, groups or dead-letter topics may be missing.
    pub gap: Option<String>,
    pub consumers: Vec<&'a Consumer>,
    /// A group that the user named is judged even if nobody reads with it.
    pub is_group_named: bool,
    pub pipelines: Vec<Arc<Pipeline>>,
}

pub struct DeployJudge {
    context: Arc<Context>,
    parks: Parks,
    /// The time to take for the deploy where nothing tells it.
    assumed: Option<Millis>,
    flows: FlowHistories,
    offsets: OffsetsBefore,
}

/// For the deploy that `started` then, the sum of each topic's offsets at each step before it.
#[derive(Default)]
struct OffsetsBefore {
    started: Millis,
    /// `None` where the broker cannot find an offset by its time.
    topics: BTreeMap<Topic, Option<Vec<i64>>>,
}

impl OffsetsBefore {
    /// A lookup that fails is tried again next time.
    fn of<E>(
        &mut self,
        topic: Topic,
        started: Millis,
        look_up: impl FnOnce() -> Result<Option<Vec<i64>>, E>,
    ) -> Option<&[i64]> {
        if self.started != started {
            *self = Self { started, topics: BTreeMap::new() };
        }
        if !self.topics.contains_key(&topic) {
            self.topics.insert(topic.clone(), look_up().ok()?);
        }
        self.topics[&topic].as_deref()
    }
}

impl DeployJudge {
    pub fn new(context: &Arc<Context>, parks: &Parks, assumed: Option<Millis>) -> Self {
        let (flows, offsets) = Default::default();
        Self { context: context.clone(), parks: parks.clone(), assumed, flows, offsets }
    }

    /// Kafka keeps no history of commits, so this is called often, with or without a deploy.
    pub fn observe(&mut self, consumers: &[&Consumer]) {
        self.flows.observe(consumers, now());
    }

    pub fn judge(&mut self, inputs: DeployInputs) -> DeployReport {
        let is_recent = |at: &Millis| now() - at <= millis(LONGEST_WINDOW);
        let by_record = inputs.first_new_record.filter(is_recent).map(|at| Deploy::at(at, DeploySign::FirstNewRecord));
        let assumed =
            self.assumed.filter(|_| !inputs.has_start_times).map(|at| Deploy::at(at, DeploySign::StartOfCheck));
        let Some(deploy) = inputs.deploy.or(by_record.or(assumed).filter(|_| !inputs.has_marker)) else {
            let why = match (inputs.has_marker, inputs.has_start_times) {
                (true, _) => NO_MARK,
                (_, true) => NO_START,
                _ => NO_TIME,
            };
            let (signals, gap) = (inputs.metrics.to_vec(), inputs.gap.or(Some(why.into())));
            return DeployReport { deploy: None, signals, gap, lacks_parks: false, as_of: now() };
        };
        let mut rows = inputs.metrics.to_vec();
        if let Some(started) = deploy.started_at.map(|at| at.min(now())) {
            let has_stopped = |it: &Consumer| it.lag.oldest_unread_at >= Some(started - STOPPED_WITH_IT);
            let is_judged =
                |it: &&&Consumer| it.topic.is_some() && (inputs.is_group_named || !it.is_dormant() || has_stopped(it));
            for consumer in inputs.consumers.iter().filter(is_judged) {
                let flow = self.flows.of(consumer);
                rows.extend(flow.into_iter().flat_map(|flow| flow.judge(consumer, &deploy, started, now())));
            }
            rows.extend(self.judge_parks(&inputs.pipelines, started));
        }
        let mut report = DeployReport::new(deploy, rows, inputs.gap, now());
        report.lacks_parks = inputs.pipelines.is_empty() && !inputs.consumers.is_empty();
        report
    }

    fn judge_parks(&mut self, pipelines: &[Arc<Pipeline>], started: Millis) -> Vec<SignalChange> {
        let row = |signal| SignalChange::new(signal, ChangeKind::Parks, ChangeUnit::PerSecond);
        let (mut rows, mut parking) = (Vec::new(), Vec::new());
        for pipeline in pipelines {
            match self.parks.read(|index| index.of(pipeline.id).around(started, STEP, STEPS)) {
                Ok(causes) if causes.is_empty() => {}
                Ok(causes) => {
                    parking.push((pipeline, PipelineAround { name: pipeline.name.clone(), causes, arrivals: None }))
                }
                Err(why) => rows.push(row(format!("parks of {}", pipeline.name)).noting(why)),
            }
        }
        if rows.is_empty() && parking.is_empty() && !pipelines.is_empty() {
            let none =
                SignalChange { result: ChangeResult::NoChange, old: Some(0.0), new: Some(0.0), ..row("parks".into()) };
            return vec![none];
        }
        parking.sort_by_key(|(_, around)| Reverse(around.parks_after()));
        for (pipeline, around) in parking.iter_mut().take(MOST_LOOKUPS) {
            around.arrivals = self.arrivals(pipeline, started);
        }
        let parking = Vec::from_iter(parking.into_iter().map(|(_, around)| around));
        rows.into_iter().chain(parks::judge(&parking, started, now())).collect()
    }

    /// The records that reached the pipeline's input in each step before the deploy, and since.
    fn arrivals(&mut self, pipeline: &Pipeline, started: Millis) -> Option<Vec<f64>> {
        let topic = pipeline.topic.as_deref().or(pipeline.origins().into_iter().exactly_one().ok())?;
        let cluster = self.context.cluster(&pipeline.cluster).ok()?;
        let times = (0..=STEPS as Millis).rev().map(|steps| started - steps * STEP);
        let before =
            self.offsets.of(Topic::on(&pipeline.cluster, topic), started, || cluster.offsets_at(topic, times))?;
        let end: i64 = cluster.ends(topic).ok()?.values().sum();
        Some(before.iter().chain([&end]).tuple_windows().map(|(from, to)| (to - from).max(0) as f64).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_for_its_deploy_and_a_failed_lookup_is_not() {
        let mut offsets = OffsetsBefore::default();
        let mut of = |started, answer| offsets.of(Topic::on("main", "orders"), started, || answer).map(Vec::from);
        assert_eq!(of(1, Err("timed out")), None);
        assert_eq!([of(1, Ok(Some(vec![5]))), of(1, Ok(Some(vec![6])))], [Some(vec![5]), Some(vec![5])]);
        assert_eq!([of(2, Ok(None)), of(2, Ok(Some(vec![7])))], [None, None]);
    }
}
