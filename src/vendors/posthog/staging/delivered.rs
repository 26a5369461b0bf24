//! What the worker may already have delivered. Kafka forgets the offsets of an idle group, so no commit proves nothing
//! about an old record.

use crate::kafka::Offsets;
use crate::replay::plan::{Candidate, Reason};
use crate::replay::{Plan, RecordState};
use crate::runtime::prelude::*;

/// How long Kafka keeps the offsets of an idle group, by default.
const OFFSETS_LAST: Millis = 7 * 24 * 3_600_000;

fn has_passed(commits: &[i64], park: &Position) -> bool {
    commits.get(park.partition as usize).is_some_and(|commit| park.offset < *commit)
}

/// One that had been passed by the time of the plan is in it only because the operator said so.
pub fn has_passed_since(then: &[i64], now: &[i64], park: &Position) -> bool {
    has_passed(now, park) && !has_passed(then, park)
}

fn may_be_forgotten(record: &Position, commits: &Offsets, now: Millis) -> bool {
    !commits.contains_key(&record.partition) && now - record.timestamp > OFFSETS_LAST
}

/// Objects to the parks that the worker has read from the dead-letter topic itself, or may have. `commits` are as Kafka
/// has them now, and `passed` the highest that were ever seen.
pub fn object_to_passed(candidates: &mut [Candidate], plan: &Plan, passed: &[i64], commits: &Offsets, now: Millis) {
    let (group, dlq) = (&plan.group, &plan.dlq.topic);
    let read: Arc<str> =
        format!("{group} has committed past them on {dlq}: they were replayed, or skipped by hand").into();
    let old: Arc<str> =
        format!("they are more than 7 days old, so Kafka would have forgotten it if {group} had read them from {dlq}")
            .into();
    for candidate in candidates {
        if candidate.parks.iter().any(|park| has_passed(passed, park)) {
            candidate.object(Reason::WorkerPassed, read.clone());
        } else if candidate.parks.iter().any(|park| may_be_forgotten(park, commits, now)) {
            candidate.object(Reason::Unverified, old.clone());
        }
    }
}

/// The staged records that a worker which has lost its offsets would deliver again.
#[derive(Default)]
pub struct Repeats {
    records: u64,
    /// Those that it may have read while no holder was watching.
    unseen: u64,
    /// The offset after the last of them, by partition.
    past: Offsets,
}

impl Repeats {
    /// Takes a record that lies past the worker's commits, with its state in the run that staged it.
    pub fn see(&mut self, record: Position, state: Option<RecordState>, commits: &Offsets, now: Millis) {
        let is_unseen = state == Some(RecordState::Sent) && may_be_forgotten(&record, commits, now);
        if is_unseen || matches!(state, Some(RecordState::Consumed | RecordState::Unknown)) {
            (self.records, self.unseen) = (self.records + 1, self.unseen + u64::from(is_unseen));
            self.past.insert(record.partition, record.offset + 1);
        }
    }

    pub fn refusal(self, brokers: &str, group: &str, topic: &str) -> Option<String> {
        let command = shlex::try_join(["kafka-consumer-groups.sh", "--bootstrap-server", brokers, "--group", group])
            .unwrap_or_default();
        let reset = |(partition, offset)| {
            format!("`{command} --topic {topic}:{partition} --reset-offsets --to-offset {offset} --execute`")
        };
        let mut why = format!(
            "the worker {group} has lost its offsets on {topic}, as an idle group does, and would deliver {} again. With the \
             worker stopped, run {}",
            plural(self.records, "consumed record"),
            self.past.into_iter().map(reset).collect::<Vec<_>>().join(" and "),
        );
        if self.unseen > 0 {
            let last = plural(self.unseen, "record");
            why += &format!(
                ". No holder saw it read the last {last}: if its log shows that it did not, lower the offset by that"
            );
        }
        (self.records > 0).then_some(why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::{candidate, park, plan, reasons};

    const LATER: Millis = 2 * OFFSETS_LAST;

    #[test]
    fn a_park_that_the_worker_passed_or_may_have_passed_is_left_out() {
        let objections = |passed: &[i64], commits: Offsets, now| {
            let mut parks = [candidate(5)];
            object_to_passed(&mut parks, &plan(1), passed, &commits, now);
            reasons(&parks[0])
        };
        assert_eq!(objections(&[6], [].into(), LATER), [Reason::WorkerPassed]);
        assert_eq!(objections(&[], [].into(), LATER), [Reason::Unverified]);
        assert!(objections(&[5], [(0, 5)].into(), LATER).is_empty() && objections(&[], [].into(), 2000).is_empty());
        assert_eq!(
            [(5, 5), (5, 6), (6, 7)].map(|(then, now)| has_passed_since(&[then], &[now], &park(5))),
            [false, true, false]
        );
    }

    #[test]
    fn a_worker_is_not_started_on_what_it_has_consumed_or_may_have() {
        let refusal = |state, now| {
            let mut repeats = Repeats::default();
            repeats.see(park(3), state, &Offsets::new(), now);
            repeats.refusal("b", "g", "t")
        };
        let consumed = refusal(Some(RecordState::Consumed), 2000).unwrap();
        assert!(consumed.contains("--topic t:0 --reset-offsets --to-offset 4"));
        assert!(refusal(Some(RecordState::Sent), LATER).unwrap().contains("No holder saw it"));
        assert_eq!([refusal(Some(RecordState::Sent), 2000), refusal(None, LATER)], [None, None]);
    }
}
