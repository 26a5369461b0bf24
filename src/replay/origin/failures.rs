//! Reads what a new park, or a record on a retry topic, says of a run's records.

use crate::pipeline::{NewParksKeep, Park, Pipeline};
use crate::record::RUN_HEADER;
use crate::replay::sender::TargetOffset;
use crate::replay::{Fingerprint, OriginHint, OutputRecord, Plan, RunRecords};
use crate::runtime::prelude::*;

/// How many unknown groups' names are looked up, since anyone can write one into a header.
const MOST_GROUPS: usize = 100;

pub struct FailureReader {
    /// For each group that a park has named: its place among the plan's followers, unless the run does not follow it.
    groups: HashMap<String, Option<u8>>,
}

impl FailureReader {
    pub fn new(plan: &Plan) -> Self {
        let followers = plan.followers().into_iter().zip(0..);
        Self { groups: followers.map(|(follower, at)| (follower.group, Some(at))).collect() }
    }

    pub fn read(&mut self, run: &RunRecords, record: &Record) -> impl Iterator<Item = OutputRecord> + use<> {
        let park = run.pipeline.format.park(record).ok();
        let follower = self.follower(run, park.as_ref().and_then(|park| park.recipients.as_deref()));
        let may_differ = run.pipeline.format.new_parks() != NewParksKeep::KeepHeaders;
        let hint = match record.header(RUN_HEADER) {
            Some(_) => run.sent_park(record).map(OriginHint::Headers),
            None => hint_without_headers(&run.pipeline, &run.plan, record, park.as_ref()),
        };
        // A consumer may carry a record's first origin along. The park of an edited one then has only its bytes to tell.
        let is_edited = run.plan.edit.is_some() && may_differ && record.header(RUN_HEADER).is_none();
        let by_bytes = follower.filter(|_| is_edited && names_an_older_record(run, hint)).map(|follower| {
            OutputRecord::Failure { hint: bytes_hint(&run.pipeline, record), follower, may_differ: false }
        });
        let failure = follower.zip(hint).map(|(follower, hint)| OutputRecord::Failure { hint, follower, may_differ });
        // A consumer that carries a record's first origin along parks it again under the same identity.
        let same_event =
            park.filter(|_| may_differ && follower == Some(0)).map(|park| OutputRecord::EventParked(park.identity));
        failure.into_iter().chain(by_bytes).chain(same_event)
    }

    /// Which follower a failure belongs to. It is the plan's own unless it names a group that is seen to be another.
    fn follower(&mut self, run: &RunRecords, group: Option<&str>) -> Option<u8> {
        let Some(group) = group.filter(|group| !run.plan.is_own_group(&run.pipeline, group)) else { return Some(0) };
        // No share group can be seen to read a topic, but the broker names each one exactly.
        if run.plan.share_group {
            return None;
        }
        let group = run.replays.context.pipelines.group_now(&run.plan.dlq.topic, group);
        if !self.groups.contains_key(&group) && self.groups.len() < MOST_GROUPS {
            let reads = |topic: &String| {
                run.target_cluster().is_ok_and(|it| it.committed(&group, topic).is_ok_and(|it| !it.is_empty()))
            };
            self.groups.insert(group.clone(), (!run.plan.targets.iter().any(reads)).then_some(0));
        }
        self.groups.get(&group).copied().unwrap_or(Some(0))
    }
}

/// `None` for a record that plainly is not the run's.
fn hint_without_headers(pipeline: &Pipeline, plan: &Plan, record: &Record, park: Option<&Park>) -> Option<OriginHint> {
    let outputs = plan.outputs();
    // Where a park names no topic, its offset may be that of a retry topic, or of a target that the operator chose.
    let usual = pipeline.topic.as_ref().filter(|_| outputs.len() == 1 && plan.redirect.is_none());
    let topic = park.and_then(|park| park.target.as_ref().or(usual));
    if let Some(topic) = topic.filter(|topic| !outputs.contains(&topic.as_str())) {
        let target = plan.targets.iter().position(|target| target == topic)?;
        if let Some((partition, offset)) = park.and_then(|park| park.origin) {
            return Some(OriginHint::Origin(TargetOffset { target, partition, offset }));
        }
    }
    Some(bytes_hint(pipeline, record))
}

fn names_an_older_record(run: &RunRecords, hint: Option<OriginHint>) -> bool {
    let Some(OriginHint::Origin(place)) = hint else { return hint.is_none() };
    let topic = &run.plan.targets[place.target];
    let first = run.with_run(|run| Some(run.range.as_ref()?.0.at(topic, place.partition)));
    first.ok().flatten().is_some_and(|first| place.offset < first)
}

fn bytes_hint(pipeline: &Pipeline, record: &Record) -> OriginHint {
    let failed = pipeline.format.outgoing(record).map(|it| Fingerprint::of(it.key.as_deref(), it.value.as_deref()));
    OriginHint::Bytes(failed.unwrap_or_else(|_| Fingerprint::of_record(record)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::DoneWhen;
    use crate::replay::fixtures::{pipeline, plan};

    #[test]
    fn a_park_is_known_by_its_origin_on_a_target_and_else_by_its_bytes() {
        let plan = Plan { proof: DoneWhen::default(), ..plan(1) };
        let hint = |topic: &str, origin| {
            let park =
                Park { target: Some(topic.into()), origin, ..pipeline().format.park(&Record::default()).unwrap() };
            hint_without_headers(&pipeline(), &plan, &Record::default(), Some(&park))
        };
        let origin = TargetOffset { target: 0, partition: 1, offset: 7 };
        assert_eq!(hint("raw", Some((1, 7))), Some(OriginHint::Origin(origin)));
        assert_eq!(hint("raw", None), Some(OriginHint::Bytes(Fingerprint::of(None, None))));
        assert_eq!(hint("another", Some((1, 7))), None);
    }
}
