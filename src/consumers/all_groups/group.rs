//! What is known of one of the cluster's groups, on each topic that it has commits or partitions of.

use super::pace::ReadingPace;
use crate::consumers::lag::Lag;
use crate::consumers::membership::Membership;
use crate::consumers::unread::{Counted, Wanted};
use crate::consumers::{Consumer, GroupLag, LagState};
use crate::kafka::{ByTopic, Fault, Group, GroupState, KafkaError, Offsets, SpansAnswer};
use crate::runtime::prelude::*;

/// How long a new group counts as busy, so that it soon has a rate.
const WARM_UP: Millis = 12_000;
/// How long a topic that the login may not read is left alone.
const REST_AFTER_DENIAL: Millis = 600_000;
/// Rounds are a second apart, and never exactly.
const SLACK: Millis = 500;

#[derive(Default)]
pub struct WatchedGroup {
    /// The names that each of its rows starts from.
    names: Consumer,
    stall_after: Millis,
    first_seen: Millis,
    /// The topics on which a named pipeline watches it.
    watched_elsewhere: BTreeSet<String>,
    /// `None` if the last list did not have it.
    listed: Option<GroupState>,
    membership: Membership,
    /// `None` asks for a reading at once.
    read_at: Option<Millis>,
    described_at: Option<Millis>,
    error: Option<KafkaError>,
    topics: BTreeMap<String, WatchedTopic>,
    rows: Vec<Arc<Consumer>>,
}

#[derive(Default)]
struct WatchedTopic {
    lag: Lag,
    error: Option<KafkaError>,
    is_being_probed: bool,
    probed_at: Millis,
    denied_at: Millis,
}

impl WatchedGroup {
    pub fn new(names: Consumer, stall_after: Millis, watched_elsewhere: BTreeSet<String>, at: Millis) -> Self {
        Self { names, stall_after, watched_elsewhere, first_seen: at, ..Self::default() }
    }

    /// Takes in its state in the list of groups, or that it is not there. Any change calls for a reading.
    pub fn listed(&mut self, at: Millis, state: Option<GroupState>) {
        if std::mem::replace(&mut self.listed, state) != state {
            state.into_iter().for_each(|state| self.membership.listed(at, state));
            (self.read_at, self.described_at) = (None, None);
        }
    }

    /// Whether its commits move, or its state may be about to change.
    pub fn is_busy(&self, now: Millis) -> bool {
        let may_stall = |row: &Consumer| row.lag.known_lag() > 0 && row.lag.progress() < LagState::NoCommits;
        now - self.first_seen < WARM_UP || self.rows.iter().any(|row| row.lag.is_committing() || may_stall(row))
    }

    /// When its commits are to be read next.
    pub fn due_at(&self, now: Millis, pace: &ReadingPace) -> Millis {
        self.read_at.map_or(Millis::MIN, |at| at + pace.for_commits(&self.names.group, self.is_busy(now)) - SLACK)
    }

    /// The list says all that there is to say of an empty group. Without `pace`, any other is due.
    pub fn needs_describing(&self, now: Millis, pace: Option<&ReadingPace>) -> bool {
        let is_empty = [self.listed, self.membership.state()] == [Some(GroupState::Empty); 2];
        let wait = pace.filter(|_| self.membership.state() != Some(GroupState::Rebalancing));
        let wait = wait.map_or(0, |pace| pace.for_details(&self.names.group));
        !is_empty && self.described_at.is_none_or(|at| now - at >= wait - SLACK)
    }

    pub fn described(&mut self, at: Millis, group: Result<Group, KafkaError>) {
        self.described_at = Some(at);
        match group {
            Ok(group) => self.membership.described(at, group),
            Err(_) => self.membership.failed(),
        }
    }

    /// The topics whose offsets `observe` needs.
    pub fn topics_of(&self, commits: &ByTopic<Offsets>) -> BTreeSet<String> {
        // Members give their partitions up during a rebalance, which must not make a row come and go.
        let is_settled = matches!(self.membership.state(), Some(GroupState::Stable | GroupState::Empty));
        let kept = self.topics.keys().filter(|_| !is_settled && self.listed.is_some());
        let topics = commits.keys().chain(self.membership.topics()).chain(kept);
        topics.filter(|topic| !self.watched_elsewhere.contains(*topic)).cloned().collect()
    }

    /// Takes in its commits as of `at`, and the offsets of its topics, which were read after them.
    pub fn observe(
        &mut self,
        at: Millis,
        commits: Result<ByTopic<Offsets>, KafkaError>,
        spans: &Result<ByTopic<SpansAnswer>, KafkaError>,
    ) {
        (self.read_at, self.error) = (Some(at), commits.as_ref().err().cloned());
        if let Ok(commits) = commits {
            let names = self.topics_of(&commits);
            self.topics.retain(|name, _| names.contains(name));
            for name in names {
                let found = spans.as_ref().and_then(|all| all.get(&name).map(Result::as_ref).transpose());
                if found.is_err_and(|error| error.fault == Fault::Missing) {
                    self.topics.remove(&name);
                    continue;
                }
                let new = || WatchedTopic { lag: Lag::without_advance(self.stall_after), ..WatchedTopic::default() };
                let topic = self.topics.entry(name.clone()).or_insert_with(new);
                topic.error = found.err().cloned();
                if let Ok(Some(found)) = found {
                    topic.lag.observe_spans(at, commits.get(&name).unwrap_or(&Offsets::new()), &found.spans);
                }
            }
        }
        self.update_rows();
    }

    /// The unread records that are worth a look now, by topic. Without `pace`, no look is too soon after the last.
    pub fn take_probes(&mut self, now: Millis, pace: Option<&ReadingPace>) -> Vec<(String, Wanted)> {
        let (wait, mut probes) = (pace.map_or(0, |pace| pace.for_details(&self.names.group)), Vec::new());
        for (name, topic) in &mut self.topics {
            let has_rested = now - topic.probed_at >= wait && now - topic.denied_at >= REST_AFTER_DENIAL;
            let may_probe = has_rested && !topic.is_being_probed && topic.error.is_none();
            let wanted = if may_probe { Wanted::from_iter(topic.lag.probes(now)) } else { Wanted::new() };
            if !wanted.is_empty() {
                topic.is_being_probed = true;
                probes.push((name.clone(), wanted));
            }
        }
        probes
    }

    pub fn probed(&mut self, at: Millis, topic: &str, found: Counted, error: Option<&KafkaError>) {
        let Some(topic) = self.topics.get_mut(topic) else { return };
        (topic.is_being_probed, topic.probed_at) = (false, at);
        if error.is_some_and(|error| error.fault == Fault::Denied) {
            topic.denied_at = at;
        }
        found.into_iter().for_each(|(partition, unread)| topic.lag.probed(at, partition, unread));
        self.update_rows();
    }

    /// Whether it was deleted, has expired or may no longer be seen. A list alone cannot tell: it lacks the groups of a
    /// broker that has just died.
    pub fn is_gone(&self) -> bool {
        let is_refused = self.error.as_ref().map(|error| error.fault == Fault::Denied);
        self.listed.is_none() && self.read_at.is_some() && is_refused.unwrap_or(self.topics.is_empty())
    }

    /// Whether nothing at all could be learnt of it, though nothing failed.
    pub fn is_name_only(&self) -> bool {
        let has_state = self.membership.state().or(self.listed).is_some_and(|state| state != GroupState::Unknown);
        self.read_at.is_some() && self.topics.is_empty() && !has_state && self.error.is_none()
    }

    /// One for each topic. A group without any has one row, unless a pipeline has it.
    pub fn rows(&mut self) -> &mut [Arc<Consumer>] {
        &mut self.rows
    }

    fn update_rows(&mut self) {
        let row = |topic: Option<&String>, error: Option<&KafkaError>, lag| {
            let error = self.error.as_ref().or(error);
            let (is_denied, error) =
                (error.is_some_and(|it| it.fault == Fault::Denied), error.map(ToString::to_string));
            Arc::new(
                self.membership.report(Consumer { topic: topic.cloned(), error, is_denied, ..self.names.clone() }, lag),
            )
        };
        let rows = self.topics.iter().map(|(name, topic)| row(Some(name), topic.error.as_ref(), topic.lag.report()));
        let mut rows = Vec::from_iter(rows);
        if rows.is_empty() && self.watched_elsewhere.is_empty() && !self.is_name_only() {
            let state = if self.error.is_some() { LagState::Unknown } else { LagState::NoCommits };
            rows.push(row(None, None, GroupLag { state, ..GroupLag::default() }));
        }
        self.rows = rows;
    }
}
