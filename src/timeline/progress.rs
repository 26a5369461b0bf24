//! Whether a cause's consumer went on working after the last park. One that has stopped parks nothing either.

use std::cell::RefCell;

use super::episodes::{ENOUGH_PARKS, Episode, GroupAdvance, QuietTimes};
use super::sentence::{Sentence, quote, say};
use crate::kafka::{Cluster, KafkaError, Offsets, Span};
use crate::parks::ParkOrigin;
use crate::pipeline::{Context, Pipeline};
use crate::replay::retries;
use crate::runtime::prelude::*;

/// The view asks again every few seconds, and Kafka's answers are kept for this long.
const KEPT_FOR: Duration = Duration::from_secs(20);

/// The groups that went on, or else why the cause is not known to have ended.
pub type ConsumerProgress = Result<Vec<GroupAdvance>, Sentence>;

/// Asks Kafka, so every operator gets the same answer however long their dashboard has run.
#[derive(Default)]
pub struct ProgressReader {
    since: Option<Instant>,
    /// Both by cluster and topic, and then by group or by time.
    commits: HashMap<(String, String, String), Result<Offsets, KafkaError>>,
    spans: HashMap<(String, String, Millis), Result<Vec<Span>, KafkaError>>,
    topics: HashMap<String, Result<Vec<String>, KafkaError>>,
}

impl ProgressReader {
    pub fn read(&mut self, context: &Context, episode: &Episode, times: QuietTimes) -> ConsumerProgress {
        if self.since.is_none_or(|since| since.elapsed() > KEPT_FOR) {
            *self = Self { since: Some(Instant::now()), ..Self::default() };
        }
        let (pipelines, unknown) = (context.pipelines.all(), || say("its consumer group or topic is not known"));
        let pipeline = pipelines.iter().find(|it| *it.name == *episode.pipeline).ok_or_else(unknown)?;
        let readers: Option<BTreeSet<_>> = episode.origins.iter().map(|origin| reader(pipeline, origin)).collect();
        let readers = readers.filter(|all| !all.is_empty()).ok_or_else(unknown)?;
        let cluster = context.cluster(&pipeline.cluster).map_err(unreadable)?;
        // A record that failed in another way may never have come as far as this error.
        let dlq_cluster = context.cluster(&pipeline.dlq_cluster).map_err(unreadable)?;
        let parked = self.spans((&pipeline.dlq_cluster, dlq_cluster), &pipeline.dlq_topic, episode.last + 1)?;
        let parked = parked.iter().map(|span| span.end - span.start).sum();
        let on = (&*pipeline.cluster, cluster);
        let progress = |(group, topic): (&str, &str)| {
            let commits = self.commits(on, group, topic)?;
            let mut since = |time| self.spans(on, topic, time);
            let spans = [since(times.last_parks_from)?, since(episode.last + 1)?, since(times.long_enough_at)?];
            let offsets = consumed_since(&commits, &spans, parked).map_err(|why| quote(group).say(why).quote(topic))?;
            self.check_retries(on, pipeline, (group, topic), episode.last + 1)?;
            Ok(GroupAdvance { group: group.into(), topic: topic.into(), offsets })
        };
        readers.into_iter().map(progress).collect()
    }

    /// A group commits past a record that it has only moved to a retry topic, where the same error may be waiting.
    fn check_retries(
        &mut self,
        on: NamedCluster,
        pipeline: &Pipeline,
        (group, topic): (&str, &str),
        since: Millis,
    ) -> Result<(), Sentence> {
        let mut topics =
            self.topics.entry(on.0.into()).or_insert_with(|| on.1.topic_names()).clone().map_err(unreadable)?;
        topics.retain(|name| *name != pipeline.dlq_topic);
        let reader = RefCell::new(&mut *self);
        let reads = |group: &str, topic: &str| Ok(!reader.borrow_mut().commits(on, group, topic)?.is_empty());
        let found = retries::find::<Sentence>(topic, group, &topics, reads)?.into_iter().map(|it| (it.topic, it.group));
        let named = pipeline.retry_topics.iter().map(|(topic, group)| (topic.clone(), Some(group.clone())));
        for (retry_topic, reader) in named.chain(found).unique_by(|it| it.0.clone()) {
            let commits = reader.map(|reader| self.commits(on, &reader, &retry_topic)).transpose()?.unwrap_or_default();
            let is_unread =
                |span: &Span| commits.get(&span.partition).map_or(span.start, |at| span.start.max(*at)) < span.end;
            if self.spans(on, &retry_topic, since)?.iter().any(is_unread) {
                return Err(say("records that failed since are still waiting on ").quote(retry_topic));
            }
        }
        Ok(())
    }

    fn commits(&mut self, (name, cluster): NamedCluster, group: &str, topic: &str) -> Result<Offsets, Sentence> {
        let known = self.commits.entry((name.into(), topic.into(), group.into()));
        known.or_insert_with(|| cluster.committed(group, topic)).clone().map_err(unreadable)
    }

    fn spans(&mut self, (name, cluster): NamedCluster, topic: &str, since: Millis) -> Result<Vec<Span>, Sentence> {
        let known = self.spans.entry((name.into(), topic.into(), since));
        known.or_insert_with(|| cluster.spans_since(topic, since)).clone().map_err(unreadable)
    }
}

type NamedCluster<'a> = (&'a str, &'a Arc<Cluster>);

fn unreadable(why: impl ToString) -> Sentence {
    say("its consumer's offsets cannot be read: ").quote(why.to_string())
}

/// The group that failed on a park, and the topic that it read.
fn reader<'a>(pipeline: &'a Pipeline, origin: &'a ParkOrigin) -> Option<(&'a str, &'a str)> {
    let topic = origin.topic.as_deref().or(pipeline.origins().into_iter().exactly_one().ok())?;
    let routes = pipeline.discovered.iter().flat_map(|found| &found.routes).filter(|route| route.origin == topic);
    let guessed = routes.filter_map(|route| route.group.as_deref()).exactly_one().ok();
    let named = origin.recipients.as_deref().filter(|_| pipeline.is_for_any_group());
    Some((named.or(pipeline.group.as_deref()).or(guessed)?, topic))
}

/// The spans begin at the first of the cause's last parks, after its last park, and once it had been quiet long enough.
/// `parked` is how many parks of any cause have come since its last.
fn consumed_since(
    commits: &Offsets,
    [failing, after, quiet]: &[Vec<Span>; 3],
    parked: i64,
) -> Result<u64, &'static str> {
    if commits.is_empty() {
        return Err(" has no commits on ");
    }
    let has_passed = |span: &Span| match commits.get(&span.partition) {
        // A partition's last offset can be a transaction's marker, which no commit passes.
        Some(commit) => *commit >= span.start.min(span.end - 1),
        None => failing.iter().any(|it| it.partition == span.partition && it.offsets() == 0),
    };
    let consumed = |span: &Span| commits.get(&span.partition).map_or(0, |at| (at.min(&span.end) - span.start).max(0));
    let starts = |spans: &[Span]| spans.iter().map(|span| span.start).sum::<i64>();
    let consumed: i64 = after.iter().map(consumed).sum();
    // As many records as gave it its last parks would have given it more.
    let enough = (starts(after) - starts(failing)).max(ENOUGH_PARKS as i64);
    match () {
        () if !quiet.iter().all(has_passed) => Err(" has stopped, or is far behind, on "),
        () if consumed < enough => Err(" has since had too few records from "),
        () if consumed - parked < enough => Err(" has since failed in other ways on too much of "),
        () => Ok(consumed as u64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On each partition the last parks came while offsets 100 to 150 were written. Each has its commit, the offset at
    /// which the cause had been quiet long enough, and its end.
    fn judged(partitions: &[(Option<i64>, i64, i64)]) -> Result<u64, &'static str> {
        let numbered = || (0..).zip(partitions);
        let commits = numbered().filter_map(|(partition, it)| Some((partition, it.0?))).collect();
        let spans = |start: fn(i64) -> i64| {
            numbered().map(|(partition, it)| Span { partition, start: start(it.1), end: it.2 }).collect()
        };
        consumed_since(&commits, &[spans(|_| 100), spans(|_| 150), spans(|quiet| quiet)], 0)
    }

    #[test]
    fn only_a_group_that_worked_through_the_quiet_time_on_every_partition_is_evidence() {
        assert_eq!([judged(&[(Some(400), 300, 900)]), judged(&[(Some(299), 300, 300)])], [Ok(250), Ok(149)]);
        let why = |partitions| judged(partitions).unwrap_err();
        assert!(why(&[(None, 300, 900)]).contains("no commits"));
        assert!(why(&[(Some(250), 300, 900)]).contains("stopped"));
        assert!(why(&[(Some(900), 300, 900), (Some(151), 300, 900)]).contains("stopped"));
        assert!(why(&[(Some(900), 300, 900), (None, 300, 900)]).contains("stopped"));
        assert!(why(&[(Some(150), 150, 150)]).contains("too few"));
        assert!(why(&[(Some(199), 160, 199)]).contains("too few"));
    }
}
