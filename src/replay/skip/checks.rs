//! Which record a skip may take, and where it may park it.

use crate::kafka::{KafkaError, Span, TopicSettings, check_topic_name};
use crate::pipeline::{Pipeline, Preset, ReplayTarget};
use crate::replay::{Dlq, DoneWhen, FollowedGroup, Plan};
use crate::runtime::prelude::*;

/// What is known of a cluster's topics without asking it.
pub(super) struct KnownTopics<'a> {
    pub ledger: &'a str,
    pub pipelines: &'a [Arc<Pipeline>],
    /// The presets whose dead letters a vendor's own program reads.
    pub vendors: &'a [Preset],
}

pub(super) fn read_by_vendor(preset: &str) -> String {
    format!("belongs to a `{preset}` pipeline, whose own programs read it and would not understand the park")
}

impl KnownTopics<'_> {
    /// Why no record of `source` may be parked on `to`. Names count whatever their cluster.
    pub fn forbidden(&self, source: &str, to: &str) -> Option<String> {
        let has = |pipeline: &Pipeline, dlq_too: bool| {
            pipeline.named_topics().iter().any(|it| it.topic.name == to && (dlq_too || it.key != "dlq_topic"))
        };
        let is_vendors = |preset: &&Preset| {
            has_usual_name(preset, to) || self.pipelines.iter().any(|it| it.preset == preset.name && has(it, true))
        };
        let is_streams_own = to.ends_with("-changelog") || to.ends_with("-repartition");
        Some(match self.vendors.iter().find(is_vendors) {
            _ if check_topic_name(to).is_err() => "is no topic name".into(),
            _ if to == source => "is the stuck topic itself".into(),
            _ if to == self.ledger => "is the ledger".into(),
            _ if to.starts_with('_') || is_streams_own => "is an internal topic".into(),
            Some(preset) => read_by_vendor(preset.name),
            None if self.pipelines.iter().any(|it| has(it, false) || it.origins().contains(&to)) => {
                "is the input of a consumer".into()
            }
            None => return None,
        })
    }
}

/// Installations add a prefix or a suffix, and differ in case and in `-` against `_`.
fn has_usual_name(preset: &Preset, topic: &str) -> bool {
    let normalised = |name: &str| name.to_ascii_lowercase().replace('-', "_");
    let staging = if let ReplayTarget::Staging { topic, .. } = &preset.target { Some(topic) } else { None };
    let mut others = preset.topic.iter().chain(preset.outputs.iter().map(|output| &output.topic));
    preset.dlq_topic.iter().chain(staging).any(|usual| normalised(topic).contains(&normalised(usual)))
        || others.any(|usual| normalised(topic).ends_with(&normalised(usual)))
}

/// Why a topic with these settings might drop a park.
pub(super) fn may_drop_park(settings: &Result<TopicSettings, KafkaError>) -> Option<String> {
    match settings {
        Ok(settings) => settings.compacted.then(|| "is compacted, so a later record could replace the park".into()),
        Err(error) => Some(format!("may be compacted, which could drop the park: {error}")),
    }
}

/// Where to look for the record that the group is stuck on. `named` is the offset that the operator gave.
pub(super) fn first_unread(commit: Option<i64>, log: Span, named: Option<i64>) -> Result<i64, String> {
    match commit {
        Some(commit) if commit < log.start => Err(format!(
            "its commit, {commit}, is below the log's start, {}: retention has deleted that record, and the consumer's \
             `auto.offset.reset` decides where it goes on",
            log.start
        )),
        Some(commit) if commit >= log.end => Err(format!("nothing follows its commit, {commit}")),
        Some(commit) => Ok(commit),
        None if named.is_some() => Ok(log.start),
        None => Err(format!(
            "it has no commit there, so it is not known where it reads. If it starts from the beginning and is stuck on \
             the very first record, name that with `parkwatch skip --offset {}`",
            log.start
        )),
    }
}

/// How to go on where the consumer fails on a later record than the first after its commit.
pub(super) const LATER_IN_BATCH: &str = "A consumer that commits whole batches can be stuck on a later record. Have it \
    take one at a time (`max.poll.records=1`) until its commit is at that record, or skip each record before it and \
    replay those afterwards";

/// Why a record that an unfinished run has sent must not be parked on `to`. That run takes its group's commit for
/// success, unless it finds a new park on its own dead-letter topic.
pub(super) fn misleads_run(id: &str, plan: &Plan, group: &str, to: &Dlq) -> Option<String> {
    let sent = format!("the run {id} sent this record, and would take the moved commit for its success");
    let is_followed =
        |it: &FollowedGroup| it.group == group || it.retries.iter().any(|it| it.group.as_deref() == Some(group));
    match plan.proof {
        _ if plan.is_copy() || !plan.followers().iter().any(is_followed) => None,
        DoneWhen::NoPark { .. } if plan.dlq.is(to) => None,
        DoneWhen::NoPark { .. } => Some(format!("{sent}; park it on {}, where that run sees it", plan.dlq.topic)),
        _ => Some(format!("{sent}; abort that run, and let it settle first")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::Fault;
    use crate::pipeline::conventions;
    use crate::replay::fixtures::{dlq, pipeline, plan};

    #[test]
    fn a_park_goes_to_no_topic_that_something_else_relies_on() {
        let [topic, dlq_topic] = ["events-in", "vendor_dead_letter"].map(|name| Some(name.into()));
        let vendors = [Preset { name: "vendor", topic, dlq_topic, ..conventions()[0].clone() }];
        let renamed = Pipeline { preset: "vendor".into(), dlq_topic: "renamed".into(), ..pipeline() };
        let own =
            Pipeline { preset: "spring".into(), topic: Some("payments".into()), dlq_topic: "dlt".into(), ..pipeline() };
        let known = KnownTopics { ledger: "ledger", pipelines: &[renamed.into(), own.into()], vendors: &vendors };
        let barred = "orders|ledger|__consumer_offsets|app-store-changelog|a b|renamed|eu.Vendor-Dead-Letter.v2|eu.events_in|payments";
        barred.split('|').for_each(|to| assert!(known.forbidden("orders", to).is_some(), "{to}"));
        assert_eq!(
            ["dlt", "orders-skipped", "events-in-dlt"].map(|to| known.forbidden("orders", to)),
            [None, None, None]
        );
    }

    #[test]
    fn a_topic_whose_settings_are_unknown_may_be_compacted() {
        let denied = Err(KafkaError { fault: Fault::Denied, message: String::new() });
        let compacted = Ok(TopicSettings { compacted: true, ..TopicSettings::default() });
        assert_eq!(
            [Ok(TopicSettings::default()), compacted, denied].map(|it| may_drop_park(&it).is_some()),
            [false, true, true]
        );
    }

    #[test]
    fn only_a_commit_inside_the_log_or_a_named_first_record_can_be_skipped() {
        let first = |(commit, named)| first_unread(commit, Span { partition: 0, start: 5, end: 9 }, named).ok();
        let cases = [(Some(4), Some(5)), (Some(5), None), (Some(9), None), (None, None), (None, Some(5))];
        assert_eq!(cases.map(first), [None, Some(5), None, None, Some(5)]);
    }

    #[test]
    fn a_record_of_an_unfinished_run_is_parked_only_where_that_run_sees_it() {
        let plan = Plan { proof: DoneWhen::default(), ..plan(1) };
        let is_refused = |group: &str, to: &Dlq| misleads_run("r-1", &plan, group, to).is_some();
        assert!(is_refused(&plan.group, &dlq("elsewhere")));
        assert!(!is_refused(&plan.group, &plan.dlq) && !is_refused("another", &dlq("elsewhere")));
    }
}
