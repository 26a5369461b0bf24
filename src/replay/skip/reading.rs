//! What a skip reads from a cluster: its record, its group and its park.

use std::ops::ControlFlow::{Break, Continue};

use crate::kafka::{Cluster, GroupState, KafkaError, Span, Subscription, TopicEvent};
use crate::pipeline::is_park_of_skip;
use crate::replay::ledger::SkipIntent;
use crate::runtime::prelude::*;

/// How many of each partition's last records tell whose topic it is, and how long they are waited for.
const NEWEST: i64 = 5;
const NEWEST_WITHIN: Duration = Duration::from_secs(15);

/// A hash of the key, the value and the headers, in which a null differs from no bytes.
pub(super) fn digest(record: &Record) -> String {
    let headers = record.headers.iter().flat_map(|header| [Some(&*header.name), header.value.as_deref()]);
    let parts = [record.key.as_deref(), record.value.as_deref()].into_iter().chain(headers);
    let fields = parts.flat_map(|part| [if part.is_some() { &b"+"[..] } else { b"-" }, part.unwrap_or_default()]);
    Identity::of(&fields.collect_vec()).to_string()
}

/// Reads as a consumer with `read_uncommitted` does, which gets every record that any other gets.
fn every_record(cluster: &Arc<Cluster>, topic: &str) -> Subscription {
    Subscription::scanning(cluster, topic, Priority::Outcomes).uncommitted()
}

fn first_in(mut topic: Subscription, span: Span, job: &Job) -> Result<Option<Record<'static>>> {
    let mut found = None;
    topic.scan(&[span], job, |record| {
        found = Some(record.to_static());
        Break(())
    })?;
    Ok(found)
}

/// Aborted or not.
pub(super) fn first_record(
    cluster: &Arc<Cluster>,
    topic: &str,
    span: Span,
    job: &Job,
) -> Result<Option<Record<'static>>> {
    first_in(every_record(cluster, topic), span, job)
}

pub(super) fn first_committed(cluster: &Arc<Cluster>, topic: &str, span: Span, job: &Job) -> Result<Option<i64>> {
    Ok(first_in(Subscription::scanning(cluster, topic, Priority::Parks), span, job)?.map(|record| record.offset))
}

/// The very record that was confirmed, unless it has gone.
pub(super) fn confirmed_record(
    cluster: &Arc<Cluster>,
    intent: &SkipIntent,
    job: &Job,
) -> Result<Option<Record<'static>>> {
    let found = every_record(cluster, &intent.topic).fetch(&[intent.record], job)?.pop().flatten();
    Ok(found.filter(|record| digest(record) == intent.digest))
}

/// The offset of a skip's park within `span`.
pub(super) fn find_park(cluster: &Arc<Cluster>, topic: &str, skip: &str, span: Span, job: &Job) -> Result<Option<i64>> {
    let mut found = None;
    every_record(cluster, topic).scan(&[span], job, |record| {
        found = is_park_of_skip(record, skip).then_some(record.offset);
        if found.is_some() { Break(()) } else { Continue(()) }
    })?;
    Ok(found)
}

/// Hands out the last few records of each partition. It fetches from empty ones too, which shows that they may be read.
pub(super) fn newest(
    cluster: &Arc<Cluster>,
    topic: &str,
    spans: &[Span],
    job: &Job,
    mut take: impl FnMut(&Record),
) -> Result<()> {
    let (mut subscription, deadline) = (every_record(cluster, topic), Instant::now() + NEWEST_WITHIN);
    spans.iter().for_each(|span| subscription.start(span.partition, span.start.max(span.end - NEWEST)));
    while !subscription.is_idle() {
        job.check()?;
        ensure!(Instant::now() < deadline, subscription.silence());
        let mut done = Vec::new();
        subscription.poll(Duration::from_millis(100), |event| match event {
            TopicEvent::Record(record) => {
                take(record);
                done.extend(
                    spans.get(record.partition as usize).filter(|it| record.offset >= it.end).map(|it| it.partition),
                );
            }
            other => done.push(other.partition()),
        })?;
        done.into_iter().for_each(|partition| subscription.stop(partition));
    }
    Ok(())
}

/// `None` for a group whose members cannot be seen, or that does not exist.
pub(super) fn members(cluster: &Cluster, group: &str) -> Result<Option<usize>, KafkaError> {
    let group = cluster.group(group)?;
    Ok(match group.state {
        GroupState::Unknown => None,
        GroupState::Empty => Some(group.members.len()),
        // A group that is rebalancing has members on their way.
        GroupState::Stable | GroupState::Rebalancing => Some(group.members.len().max(1)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Header;

    #[test]
    fn records_that_differ_only_in_a_null_have_different_digests() {
        let header = |value: Option<&'static [u8]>| vec![Header { name: b"h".into(), value: value.map(Into::into) }];
        let records = [
            Record::default(),
            Record { key: Some(b"".into()), ..Record::default() },
            Record { value: Some(b"".into()), ..Record::default() },
            Record { headers: header(None), ..Record::default() },
            Record { headers: header(Some(b"")), ..Record::default() },
        ];
        assert!(records.iter().map(digest).all_unique());
    }
}
