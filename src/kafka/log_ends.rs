//! Proof that a topic's logs hold nothing that readers cannot see yet.
//!
//! A leader hides the records above its high watermark until its in-sync replicas have them, which can take any time.
//! A fetch among those records gets nothing, but a fetch past the log's true end is refused as out of range. So a
//! refusal bounds the log, and once the watermark has reached that bound, all that was in the log can be read.

use super::cluster::describe;
use super::error::topic_subject;
use super::pool::FetchSettings;
use super::sys::{Client, Fetched, Fetcher};
use super::{Cluster, FetchMode, Isolation, KafkaError, Offsets, ReaderOptions};
use crate::runtime::prelude::*;

/// How long to go on trying offsets, once the leaders are known.
const TRY_FOR: Duration = Duration::from_secs(2);
/// The least time that one round of tries waits for its answers.
const SHORTEST_ROUND: Duration = Duration::from_millis(50);

/// The leader of each partition.
type Leaders = BTreeMap<i32, i32>;

impl Cluster {
    /// `log_ends` on any cluster, with whether its brokers can be trusted to answer as Apache Kafka's do.
    pub fn proven_ends(&self, topic: &str) -> Result<Option<(Offsets, bool)>, KafkaError> {
        let is_apache_kafka = self.is_apache_kafka(topic);
        // Without replicas there is nothing to hide a record behind.
        Ok(match is_apache_kafka || self.is_replicated(topic)? {
            true => self.log_ends(topic)?.map(|ends| (ends, is_apache_kafka)),
            false => Some((self.ends(topic)?, true)),
        })
    }

    /// For each partition, an offset that can be read up to, and below which lies every record that had been appended
    /// when this was called. It needs only Read on the topic. `None` is "no proof now": records are hidden, or the
    /// brokers disagree about a leader. An error, such as from an in-sync replica that is silent, is no proof either.
    ///
    /// - It says nothing of a request that has not been appended yet, such as one in a frozen broker's socket.
    /// - A deposed leader that does not know it would vouch for its own short log. Its successor is one of its in-sync
    ///   replicas, so all of those must name the same leader, and only that broker's refusal counts: never a follower's.
    ///   This misses a successor from outside that set, after an unclean election or from the eligible leader replicas,
    ///   while the old leader and its whole set are cut off from the controller and still answer this host.
    /// - A deposed leader may hold records that its successor lacks. Only an unclean election brings those back.
    /// - It rests on how Apache Kafka answers a fetch. See `is_apache_kafka`.
    pub fn log_ends(&self, topic: &str) -> Result<Option<Offsets>, KafkaError> {
        let mut ends = self.ends(topic)?;
        let mut fetcher = self.fetcher_for_tries(topic)?;
        let Some(leaders) = self.agreed_leaders(fetcher.client(), topic)? else { return Ok(None) };
        let (mut bounds, mut tried) = (Offsets::new(), Offsets::new());
        let deadline = Instant::now() + TRY_FOR;
        loop {
            let asked = Instant::now();
            let before = std::mem::replace(&mut ends, self.ends(topic)?);
            let round = SHORTEST_ROUND.max(asked.elapsed() * 2);
            if !ends.keys().eq(leaders.keys()) {
                return Ok(None);
            }
            let is_open = |(partition, end): &(&i32, &i64)| bounds.get(partition).is_none_or(|bound| bound > end);
            let open: Offsets = ends.iter().filter(is_open).map(|(partition, end)| (*partition, *end)).collect();
            if open.is_empty() || Instant::now() > deadline {
                return Ok(open.is_empty().then_some(ends));
            }
            for (&partition, &end) in &open {
                // A busy partition has grown again by the time that a fetch arrives, so it is tried further on.
                let growth = before.get(&partition).map_or(0, |before| (end - before).max(0));
                let offset = end + 1 + 2 * growth;
                let is_tighter = bounds.get(&partition).is_none_or(|bound| offset <= *bound);
                if is_tighter && tried.insert(partition, offset) != Some(offset) {
                    fetcher.start(partition, offset, None);
                }
            }
            let (mut unanswered, until) = (BTreeSet::from_iter(open.into_keys()), Instant::now() + round);
            while !unanswered.is_empty() && Instant::now() < until {
                let mut failure = None;
                fetcher.poll(until.saturating_duration_since(Instant::now()), |fetched| match fetched {
                    Fetched::OutOfRange { partition, offset, broker } => {
                        unanswered.remove(&partition);
                        if leaders.get(&partition) == Some(&broker) && offset > 0 {
                            let bound = bounds.entry(partition).or_insert(i64::MAX);
                            *bound = (offset - 1).min(*bound);
                        }
                    }
                    Fetched::Failed(code) => failure = Some(code),
                    _ => {}
                });
                if let Some(code) = failure {
                    return Err(fetcher.client().error(code, &topic_subject(topic)));
                }
            }
        }
    }

    /// It has a new client, since on one from the pool a refusal from before this proof could still arrive.
    fn fetcher_for_tries(&self, topic: &str) -> Result<Fetcher, KafkaError> {
        let options =
            ReaderOptions { priority: Priority::Outcomes, isolation: Isolation::Uncommitted, mode: FetchMode::Scan };
        let mut settings = FetchSettings::new(options, self.budget.rate());
        settings.properties.extend([("fetch.error.backoff.ms", 10), ("fetch.max.bytes", 1024)]);
        let client = self.pool.connect(&settings)?;
        Fetcher::new(client.clone(), topic).map_err(|code| client.error(code, &topic_subject(topic)))
    }

    /// The leaders, if every in-sync replica that any broker names has named the same ones. The client that will
    /// fetch asks, which connects it to those brokers and has it fetch under the newest leader epochs.
    fn agreed_leaders(&self, client: &Client, topic: &str) -> Result<Option<Leaders>, KafkaError> {
        let topic = [topic].into();
        let (mut asked, mut agreed) = (BTreeSet::new(), None);
        let mut questions = vec![describe(client, &topic, false, self.connections.one_by_one())];
        while !questions.is_empty() {
            let mut in_sync = BTreeSet::new();
            for question in questions {
                let (broker, described) = question.first_answer()?;
                self.partitions_in(&described)?;
                let Some(found) = described.into_values().flatten().next() else { return Ok(None) };
                let Some(leaders) = found.leaders() else { return Ok(None) };
                if *agreed.get_or_insert_with(|| leaders.clone()) != leaders {
                    return Ok(None);
                }
                asked.insert(broker);
                in_sync.extend(found.partitions.into_values().flat_map(|replicas| replicas.in_sync));
            }
            let ask = |&broker: &i32| describe(client, &topic, false, move || vec![broker]);
            questions = in_sync.difference(&asked).map(ask).collect();
        }
        Ok(agreed)
    }
}
