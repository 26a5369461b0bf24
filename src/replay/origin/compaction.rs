//! On a compacted topic the last value of a key is the one that lasts, so an old one must not follow a newer.

use std::ops::ControlFlow::Continue;

use crate::kafka::{Fault, Span, Subscription};
use crate::replay::plan::{Candidate, Proposal, Reason};
use crate::replay::{Fingerprint, OtherWriters, ReplayContext, RunRecords, SourceItem, withhold};
use crate::runtime::prelude::*;

/// A record that goes to a topic of the operator's choice is checked against that topic. Unless it is a copy, it is checked
/// against its origin too, since its consumer would get an old value after a newer.
pub fn check_compaction(
    replays: &ReplayContext,
    proposal: &mut Proposal,
    candidates: &mut [Candidate],
    job: &Job,
) -> Result<()> {
    let pipeline = proposal.pipeline.clone();
    let cluster = replays.target_cluster(&pipeline)?;
    let is_open = |candidate: &Candidate| candidate.is_asked_for() && candidate.is_sendable();
    let chosen = proposal.plan.redirect.as_ref().map(|_| Arc::<str>::from(&*proposal.plan.targets[0]));
    let origins = candidates.iter().filter(|it| is_open(it) && !proposal.plan.is_copy());
    for topic in BTreeSet::from_iter(origins.filter_map(|it| it.target.clone()).chain(chosen.clone())) {
        let is_known = match cluster.topic_settings(&topic) {
            Ok(settings) if settings.compacted => true,
            Ok(_) => continue,
            Err(error) if error.fault == Fault::Missing && chosen.is_some() => continue,
            Err(error) if error.fault == Fault::Unreachable => return Err(error.into()),
            Err(_) => false,
        };
        job.stage(format!("Checking {topic} for later values"));
        let is_origin = |candidate: &Candidate| candidate.target.as_ref() == Some(&topic);
        let is_at_stake = |it: &&mut Candidate| is_open(it) && (is_origin(it) || chosen.as_ref() == Some(&topic));
        let mut own: Vec<_> = candidates.iter_mut().filter(is_at_stake).collect();
        let (mut keyed, mut spans) = (HashMap::<u64, Vec<KeyedPark>>::new(), cluster.spans(&topic)?);
        let parks = own.iter().enumerate().map(|(at, it)| (it.parks[0], (at, it.original, is_origin(it))));
        replays.read_parks(&pipeline, parks, job, |(at, original, is_origin), record| {
            let (Ok(park), Ok(sent)) = (pipeline.format.park(record), pipeline.format.outgoing(record)) else { return };
            let sent = original.unwrap_or_else(|| Fingerprint::of(sent.key.as_deref(), sent.value.as_deref()));
            if let Fingerprint { key: Some(key), value } = sent {
                keyed.entry(key).or_default().push(KeyedPark::new(
                    at,
                    value,
                    park.origin.filter(|_| is_origin),
                    &spans,
                ));
            }
        })?;
        let risk = if is_known {
            proposal.plan.checked.set(&topic, &spans.iter().map(|it| (it.partition, it.end)).collect());
            for Span { partition, start, end } in &mut spans {
                let from = keyed.values().flatten().map(|park| park.first_offset(*partition).unwrap_or(*end)).min();
                *start = from.unwrap_or(*end).max(*start);
            }
            Subscription::scanning(cluster, &topic, Priority::Outcomes).scan(&spans, job, |record| {
                let Fingerprint { key, value } = Fingerprint::of_record(record);
                let same_key = key.and_then(|key| keyed.get_mut(&key)).into_iter().flatten();
                same_key.for_each(|park| park.see(record.partition, record.offset, value));
                Continue(())
            })?;
            "is compacted, and their key has since got a later value or been deleted, which they would undo"
        } else {
            "may be compacted, and they could then overwrite a later value; allow DescribeConfigs on it"
        };
        let why: Arc<str> = format!("{topic} {risk}").into();
        for park in keyed.into_values().flatten().filter(|park| park.is_superseded || !is_known) {
            if !own[park.at].has(Reason::Superseded) {
                own[park.at].object(Reason::Superseded, why.clone());
            }
        }
    }
    Ok(())
}

/// A park for a compacted target.
#[derive(Clone, Copy)]
struct KeyedPark {
    /// Its place among the candidates.
    at: usize,
    value: u64,
    origin: Option<(i32, i64)>,
    is_superseded: bool,
}

impl KeyedPark {
    /// An original that is missing from the log was compacted away. What replaced it may be a tombstone that has gone
    /// too, so it counts as superseded until it is seen.
    fn new(at: usize, value: u64, origin: Option<(i32, i64)>, log: &[Span]) -> Self {
        let is_within_log = |(partition, offset)| {
            log.iter().any(|span| span.partition == partition && (span.start..span.end).contains(&offset))
        };
        Self { at, value, origin, is_superseded: origin.is_some_and(is_within_log) }
    }

    /// The first offset of a partition that may be its original or later.
    fn first_offset(&self, partition: i32) -> Option<i64> {
        self.origin.map_or(Some(0), |(own, offset)| (own == partition).then_some(offset))
    }

    /// Takes the target's records of its key, in order. A park's value may have been serialized again, so its original
    /// is known by its place.
    fn see(&mut self, partition: i32, offset: i64, value: u64) {
        if self.first_offset(partition).is_some_and(|from| offset >= from) {
            self.is_superseded = value != self.value && self.origin != Some((partition, offset));
        }
    }
}

/// The hash of the latest value that others have written during a run, by the target's place and the key's hash.
#[derive(Default)]
pub struct LatestValues(HashMap<(usize, u64), u64>);

impl LatestValues {
    /// Withholds the items whose key has got another value since the plan.
    pub fn recheck(
        &mut self,
        run: &RunRecords,
        others: &mut OtherWriters,
        items: &mut [SourceItem],
        job: &Job,
    ) -> Result<()> {
        // A plan notes the ends of a target only if that is compacted.
        if !run.plan.checked.0.is_empty() && !run.plan.includes(Reason::Superseded.name()) {
            others.read_to.get_or_insert_with(|| run.plan.checked.clone());
            others.read(run, job, |target, record| self.note(target, record))?;
            let why = "the compacted target has got a later value for its key since the plan";
            withhold(items, why, |item| self.supersedes(item.load.as_ref().map_or(0, |it| it.0), item.bytes()));
        }
        Ok(())
    }

    pub fn note(&mut self, target: usize, record: &Record) {
        let Fingerprint { key, value } = Fingerprint::of_record(record);
        self.0.extend(key.map(|key| ((target, key), value)));
    }

    pub fn supersedes(&self, target: usize, Fingerprint { key, value }: Fingerprint) -> bool {
        key.and_then(|key| self.0.get(&(target, key))).is_some_and(|latest| *latest != value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_park_is_superseded_unless_the_last_value_of_its_key_is_its_own() {
        let after = |origin, records: &[(i64, u64)]| {
            let mut park = KeyedPark::new(0, 10, origin, &[Span { partition: 0, start: 2, end: 9 }]);
            records.iter().for_each(|(offset, value)| park.see(0, *offset, *value));
            park.is_superseded
        };
        assert!(!after(Some((0, 5)), &[(3, 11), (5, 99)]));
        assert!(!after(Some((0, 1)), &[]) && !after(None, &[(3, 11), (4, 10)]));
        assert!(after(Some((0, 5)), &[(5, 10), (6, 12)]) && after(Some((0, 5)), &[]) && after(None, &[(3, 11)]));
    }

    #[test]
    fn another_value_that_comes_during_a_run_supersedes_its_key_on_that_target() {
        let mut latest = LatestValues::default();
        latest.note(0, &Record { key: Some(b"k".into()), value: Some(b"new".into()), ..Record::default() });
        let is_old =
            |target, key: &[u8], value: &[u8]| latest.supersedes(target, Fingerprint::of(Some(key), Some(value)));
        assert!(is_old(0, b"k", b"old"));
        assert!(!is_old(0, b"k", b"new") && !is_old(0, b"j", b"old") && !is_old(1, b"k", b"old"));
    }
}
