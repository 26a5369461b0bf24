//! Questions about consumer groups. Nothing here joins a group or commits for one.

use rdkafka::TopicPartitionList;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::descriptions::{Group, GroupState};
use super::error::code_of;
use super::request::{AdminRequest, BRIEFLY, TIMEOUT};
use super::sys::{Client, Query, Replies, query};
use super::{ByTopic, Cluster, KafkaError, Offsets};
use crate::runtime::prelude::*;

const GROUP_LIST: &str = "the list of groups";
/// How many groups are asked about before their answers are awaited.
const IN_FLIGHT: usize = 250;

/// An answer for each group, since one can be denied or fail alone.
pub type ByGroup<T> = BTreeMap<String, Result<T, KafkaError>>;

/// The consumer groups that this login may see. Share groups and Streams-protocol groups are never among them.
#[derive(Clone, Debug, Default)]
pub struct GroupList {
    /// The state is `Unknown` where the broker is too old to list it, or librdkafka has no name for it.
    pub states: BTreeMap<String, GroupState>,
    /// Why a broker did not list the groups that it coordinates.
    pub gap: Option<KafkaError>,
}

impl Cluster {
    /// A group's commits on a topic. A partition without one is absent.
    pub fn committed(&self, group: &str, topic: &str) -> Result<Offsets, KafkaError> {
        Ok(self.committed_on(group, &[topic])?.remove(topic).unwrap_or_default())
    }

    /// A group's commits on each of these topics, in one round trip.
    pub fn committed_on(&self, group: &str, topics: &[impl AsRef<str>]) -> Result<ByTopic<Offsets>, KafkaError> {
        self.with_descriptions(topics, |topics| {
            let mut commits: BTreeMap<_, _> = topics.keys().map(|topic| (topic.clone(), Offsets::new())).collect();
            let mut list = TopicPartitionList::new();
            for (topic, partition) in self.partitions_in(topics)? {
                list.add_partition(topic, partition);
            }
            if list.count() > 0 {
                commits.extend(self.ask_coordinator(group, query::commits(group, Some(list)), TIMEOUT)?);
            }
            Ok(commits)
        })
    }

    /// All of a group's commits, in one request. Kafka leaves out the topics that this login may not describe.
    pub fn all_commits(&self, group: &str) -> Result<ByTopic<Offsets>, KafkaError> {
        self.ask_coordinator(group, query::commits(group, None), TIMEOUT)
    }

    /// `all_commits` of many groups, in one round trip for every few hundred.
    pub fn all_commits_of(&self, groups: &[impl AsRef<str>]) -> ByGroup<ByTopic<Offsets>> {
        self.ask_coordinators(groups, |group| query::commits(group, None))
    }

    /// `group` for many groups, in two round trips for every few hundred.
    pub fn describe_groups(&self, groups: &[impl AsRef<str>]) -> ByGroup<Group> {
        self.ask_coordinators(groups, query::group)
    }

    pub fn group(&self, group: &str) -> Result<Group, KafkaError> {
        self.ask_coordinator(group, query::group(group), BRIEFLY)
    }

    /// Whether the ACLs let this login commit for a group, learnt without committing. `None` if the cluster does not say.
    pub fn may_commit(&self, group: &str) -> Result<Option<bool>, KafkaError> {
        self.ask_coordinator(group, query::may_commit(group), BRIEFLY)
    }

    /// The topics that a group's live members are assigned.
    pub fn assigned_topics(&self, group: &str) -> Result<BTreeSet<String>, KafkaError> {
        Ok(self.group(group)?.members.into_iter().flat_map(|member| member.assigned.into_keys()).collect())
    }

    fn ask_coordinator<T>(&self, group: &str, query: Query<T>, timeout: Duration) -> Result<T, KafkaError> {
        let client = self.client_for_groups(group)?;
        self.await_coordinator(&client, group, self.send_to_coordinator(&client, group, query, timeout))
    }

    fn ask_coordinators<T>(&self, groups: &[impl AsRef<str>], query: impl Fn(&str) -> Query<T>) -> ByGroup<T> {
        let mut answers = ByGroup::new();
        for batch in groups.iter().map(AsRef::as_ref).unique().collect_vec().chunks(IN_FLIGHT) {
            // The client borrows a name, and that of a group can be empty.
            match self.client_for_groups(batch.iter().max().unwrap_or(&"")) {
                Ok(client) => {
                    let send = |&group| (group, self.send_to_coordinator(&client, group, query(group), TIMEOUT));
                    for (group, request) in batch.iter().map(send).collect_vec() {
                        answers.insert(group.to_owned(), self.await_coordinator(&client, group, request));
                    }
                }
                Err(error) => answers.extend(batch.iter().map(|&group| (group.to_owned(), Err(error.clone())))),
            }
        }
        answers
    }

    fn client_for_groups(&self, group: &str) -> Result<Arc<Client>, KafkaError> {
        self.brokers()?;
        self.connections.for_groups(group)
    }

    fn brokers(&self) -> Result<Vec<i32>, KafkaError> {
        if self.connections.broker_ids().is_empty() {
            self.metadata(None)?;
        }
        Ok(self.connections.broker_ids())
    }

    /// Asks the broker that last answered for the group, and then all of them: the others say "not coordinator".
    pub(super) fn send_to_coordinator<'a, T>(
        &'a self,
        client: &'a Client,
        group: &str,
        query: Query<T>,
        timeout: Duration,
    ) -> AdminRequest<'a, T> {
        let mut last = self.coordinators.lock().remove(group);
        let brokers = move || last.take().map_or_else(|| self.connections.broker_ids(), |broker| vec![broker]);
        AdminRequest::start(client, query, &format!("the group `{}`", text::clean(group)), timeout, brokers)
    }

    pub(super) fn await_coordinator<T>(
        &self,
        client: &Client,
        group: &str,
        request: AdminRequest<T>,
    ) -> Result<T, KafkaError> {
        let (coordinator, answer) = request.first_answer()?;
        self.coordinators.lock().insert(group.to_owned(), coordinator);
        client.succeeded();
        Ok(answer)
    }

    /// The names in `list_groups`. It fails unless every broker gave its part.
    pub fn groups(&self) -> Result<Vec<String>, KafkaError> {
        let list = self.list_groups()?;
        list.gap.map_or_else(|| Ok(list.states.into_keys().collect()), Err)
    }

    /// Asks each broker for the groups that it coordinates, which spares later questions the search for a coordinator.
    /// It fails only if no broker answers.
    pub fn list_groups(&self) -> Result<GroupList, KafkaError> {
        let (brokers, client) = (self.brokers()?, self.client()?);
        let (replies, deadline) = (Replies::new(&client, query::consumer_groups()), Instant::now() + TIMEOUT);
        brokers.iter().for_each(|broker| replies.ask(Some(*broker), TIMEOUT));
        let (mut list, mut answered) = (GroupList::default(), BTreeSet::new());
        for _ in &brokers {
            let reply = replies.next(deadline.saturating_duration_since(Instant::now()));
            match reply.unwrap_or((-1, Err(Code::OperationTimedOut))) {
                (broker, Ok(groups)) => {
                    answered.insert(broker);
                    self.coordinators.lock().extend(groups.iter().map(|(group, _)| (group.clone(), broker)));
                    list.states.extend(groups);
                }
                (_, Err(code)) => list.gap = Some(client.error(code, GROUP_LIST)),
            }
        }
        // Groups that come and go must not fill the table. One that is only not listed finds its coordinator again.
        if self.coordinators.lock().len() > 2 * list.states.len() + IN_FLIGHT {
            self.coordinators.lock().retain(|group, _| list.states.contains_key(group));
        }
        list.gap.take_if(|_| answered.is_empty()).map_or(Ok(list), Err)
    }

    /// The groups that this login may see, but that are neither classic groups nor among `consumer_groups`: share
    /// groups, and those of Kafka Streams' own protocol. librdkafka can tell nothing more about them.
    pub fn groups_of_newer_kinds(&self, consumer_groups: &[String]) -> Result<Vec<String>, KafkaError> {
        // A group that is not classic comes without a protocol.
        let list = self.list_every_kind(None, BRIEFLY)?;
        let newer = list.groups().iter().filter(|group| group.protocol_type().is_empty());
        Ok(newer.map(|group| group.name().to_owned()).filter(|name| !consumer_groups.contains(name)).collect())
    }

    /// Whether one group is among `groups_of_newer_kinds`. Such a group is listed, and yet described as dead.
    pub fn is_of_newer_kind(&self, group: &str) -> Result<bool, KafkaError> {
        self.brokers()?;
        let list = self.list_every_kind(Some(group), TIMEOUT)?;
        Ok(list.groups().iter().any(|found| found.protocol_type().is_empty() && found.state() == "Dead"))
    }

    /// Only this older call lists every kind.
    fn list_every_kind(&self, only: Option<&str>, timeout: Duration) -> Result<rdkafka::groups::GroupList, KafkaError> {
        let client = self.client()?;
        client.rdkafka().fetch_group_list(only, timeout).map_err(|error| client.error(code_of(&error), GROUP_LIST))
    }
}
