//! What a run is to do, as the ledger records it.

use super::{Dlq, RecordState};
use crate::edit::EditSpec;
use crate::pipeline::{Pipeline, Recipient, works_for};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The format's version in the entry that held it.
    #[serde(skip)]
    pub version: u32,
    /// The planner's name for the pipeline. Other operators find theirs by `dlq`.
    pub pipeline: String,
    #[serde(flatten)]
    pub dlq: Dlq,
    /// The target's cluster, as the confirmation named it, and its id.
    pub cluster: String,
    pub cluster_id: Option<String>,
    pub targets: Vec<String>,
    /// The group that the pipeline's replays are for. Its commits show that a record was consumed, unless `redirect`
    /// names another.
    pub group: String,
    /// Set where the operator chose the one target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redirect: Option<Redirect>,
    /// What the operator asked to have changed in each record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<EditSpec>,
    pub proof: DoneWhen,
    /// The selection, in words.
    pub selection: String,
    pub records: u64,
    pub backfill: Option<Backfill>,
    /// The reasons for leaving parks out that the operator overruled.
    pub included: Vec<String>,
    /// The ends of the topics that the plan searched for reasons not to send. A holder searches on from there.
    #[serde(default)]
    pub checked: Ends,
    /// The topics from which the plan read originals, as they were then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub origins: BTreeMap<String, OriginLog>,
    /// Whether `group` is a share group. Its progress cannot be seen, so a record ends as `reparked` or `unknown`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub share_group: bool,
    /// Records a second. 0 is no cap.
    pub rate: u32,
    pub canary: u32,
    /// The algorithm of the identities.
    pub hash: String,
}

/// A target that the operator chose in place of the pipeline's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Redirect {
    /// The group whose commits on the target settle the parks. Copies have none.
    pub reader: Option<String>,
    /// The topics that the parks came from.
    pub origins: Vec<String>,
    /// Whether the plan saw that no group which could have parks of these records reads the target.
    pub private: bool,
    /// Where a consumer would park the target's records if it names such topics after their origin. They did not exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
}

/// A topic's id, and the first offset of each of its partitions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OriginLog {
    pub id: Option<String>,
    pub starts: Vec<i64>,
}

/// What shows that a record is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum DoneWhen {
    /// Its event shows on `enriched`. If it asks for a partial pass, it shows on `expanded` and not on `enriched`.
    /// Version 1 had one consumer's names for the two.
    Output {
        #[serde(rename = "full", alias = "enriched")]
        enriched: Option<String>,
        #[serde(rename = "partial", alias = "expanded")]
        expanded: Option<String>,
    },
    /// The group commits past it, and it does not park again.
    NoPark {
        /// The plan's own group, then the others whose parks of the same events it settles. Version 1 lists none.
        #[serde(default)]
        followers: Vec<FollowedGroup>,
        /// Other names under which the plan's own group appears in parks.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        aliases: Vec<String>,
        /// Whether a new park could be missed, so that no record can get further than `consumed`.
        #[serde(default)]
        blind: bool,
    },
    /// A replay worker commits past it. `passed` are that worker's commits on the dead-letter topic itself.
    Worker {
        passed: Vec<i64>,
        /// The id of that topic, since a topic that is made again has none of those commits.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic_id: Option<String>,
    },
    /// The target has it. It is a copy, which settles no park.
    Copied,
}

impl Default for DoneWhen {
    fn default() -> Self {
        Self::NoPark { followers: Vec::new(), aliases: Vec::new(), blind: false }
    }
}

/// A group whose progress a run follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedGroup {
    pub group: String,
    /// Where it puts a record that failed, to try it again before it parks it.
    pub retries: Vec<Retry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub topic: String,
    /// The group that reads the topic, if one was found.
    pub group: Option<String>,
}

impl Plan {
    pub fn is_staged(&self) -> bool {
        matches!(self.proof, DoneWhen::Worker { .. })
    }

    pub fn is_copy(&self) -> bool {
        self.proof == DoneWhen::Copied
    }

    /// Whether other groups that failed on its records do not get them.
    pub fn is_private(&self) -> bool {
        self.redirect.as_ref().is_some_and(|redirect| redirect.private)
    }

    /// The group whose commits show that a record was consumed.
    pub fn reader(&self) -> &str {
        self.redirect.as_ref().and_then(|redirect| redirect.reader.as_deref()).unwrap_or(&self.group)
    }

    /// The topics on which the group of `other` would get these records a second time. A target that others read may be
    /// their retry topic too, and a private one stands for the origins to the plan's own group.
    pub fn reach<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a String> + use<'a> {
        let is_same_group = self.group == other.group;
        let shared =
            self.redirect.iter().filter(move |redirect| (is_same_group || !redirect.private) && !self.is_copy());
        self.targets.iter().chain(shared.flat_map(|redirect| &redirect.origins))
    }

    /// Whether its target is a retry topic, to which the consumer may write a record again.
    pub fn retries_on_target(&self) -> bool {
        let DoneWhen::NoPark { followers, .. } = &self.proof else { return false };
        followers.iter().flat_map(|follower| &follower.retries).any(|retry| self.targets.contains(&retry.topic))
    }

    /// The state of a record that the target has acknowledged.
    pub fn state_on_arrival(&self) -> RecordState {
        if self.is_copy() { RecordState::Copied } else { RecordState::Sent }
    }

    /// Whether a record in this state has been sent, and has yet to settle.
    pub fn is_pending(&self, state: RecordState) -> bool {
        let ends_as_consumed = match self.proof {
            DoneWhen::Output { .. } => false,
            DoneWhen::NoPark { .. } => self.version > 1,
            DoneWhen::Worker { .. } | DoneWhen::Copied => true,
        };
        state == RecordState::Sent || (state == RecordState::Consumed && !ends_as_consumed)
    }

    /// Whether a record in this state was settled for want of a new park, so that one which comes later still counts.
    pub fn may_park_late(&self, state: RecordState) -> bool {
        match state {
            RecordState::Confirmed | RecordState::Consumed => !self.is_pending(state),
            RecordState::Unknown => self.share_group,
            _ => false,
        }
    }

    /// Whether the two send records back to their origins on one cluster, from two dead-letter topics.
    pub fn may_send_the_same_records(&self, other: &Self) -> bool {
        [self, other].iter().all(|plan| matches!(plan.proof, DoneWhen::NoPark { .. }))
            && !self.dlq.is(&other.dlq)
            && self.cluster_id == other.cluster_id
    }

    pub fn shares_targets(&self, other: &Self) -> bool {
        self.targets == other.targets && self.may_share_cluster(other)
    }

    pub fn may_share_cluster(&self, other: &Self) -> bool {
        self.cluster_id.as_ref().zip(other.cluster_id.as_ref()).is_none_or(|(own, other)| own == other)
    }

    /// Whether it has the topic, the group, the cluster and the kind of proof that the pipeline's own plans would. Only
    /// parks that go back to their origin can be settled through another topic.
    pub fn fits(&self, pipeline: &Pipeline, proof: &DoneWhen, cluster_id: impl FnOnce() -> Option<String>) -> bool {
        let has_own_route = std::mem::discriminant(proof) == std::mem::discriminant(&self.proof)
            && pipeline.target_group() == Some(&self.group)
            && pipeline.target_topic().is_none_or(|target| self.targets == [target]);
        let is_routed = match self.redirect {
            None => has_own_route,
            Some(_) if self.targets.len() != 1 || self.backfill.is_some() => false,
            Some(_) => self.is_copy() || (has_own_route && pipeline.replays_to_origin()),
        };
        is_routed && (self.cluster_id.is_none() || cluster_id() == self.cluster_id)
    }

    /// Whether the operator overruled this reason for leaving records out.
    pub fn includes(&self, reason: &str) -> bool {
        self.included.iter().any(|included| included == reason)
    }

    /// Whether a park that names this group failed in the plan's own.
    pub fn is_own_group(&self, pipeline: &Pipeline, group: &str) -> bool {
        // A run's late parks can be searched for through a pipeline of another group, as with `--group`.
        works_for(group, &self.group)
            || (pipeline.group.as_ref() == Some(&self.group) && pipeline.is_own_group(group))
            || matches!(&self.proof, DoneWhen::NoPark { aliases, .. } if aliases.iter().any(|alias| alias == group))
    }

    /// The plan's own group first.
    pub fn followers(&self) -> Vec<FollowedGroup> {
        match &self.proof {
            DoneWhen::NoPark { followers, .. } if !followers.is_empty() => followers.clone(),
            _ => vec![FollowedGroup { group: self.reader().into(), retries: Vec::new() }],
        }
    }

    pub fn reads_table(&self) -> bool {
        self.backfill.as_ref().is_some_and(|backfill| matches!(backfill.source, BackfillSource::Table { .. }))
    }

    /// Whether an event may rightly have no output.
    pub fn is_partial(&self) -> bool {
        self.backfill.as_ref().is_some_and(|backfill| backfill.partial)
    }

    /// Without outputs, the group's commit is all that can be known of a record.
    pub fn has_outputs(&self) -> bool {
        !self.is_staged() && !self.is_copy()
    }

    /// The topics that are read for outcomes.
    pub fn outputs(&self) -> Vec<&str> {
        match &self.proof {
            DoneWhen::Output { enriched, expanded } => {
                enriched.iter().chain(expanded).chain([&self.dlq.topic]).map(String::as_str).collect()
            }
            DoneWhen::NoPark { followers, .. } => {
                let retries = followers.iter().flat_map(|follower| &follower.retries).map(|retry| &*retry.topic);
                BTreeSet::from_iter(retries).into_iter().chain([&*self.dlq.topic]).collect()
            }
            DoneWhen::Worker { .. } | DoneWhen::Copied => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    pub scope: Scope,
    pub partial: bool,
    pub source: BackfillSource,
    /// The events that go before all others, because a canary of them can prove something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first: Vec<Cursor>,
}

impl Backfill {
    /// Where the run continues after the event at this place in the source.
    pub fn turn_of(&self, place: &Cursor) -> Cursor {
        self.first.iter().position(|first| first == place).map_or(place.clone(), |at| Cursor::First(at as u32 + 1))
    }
}

/// A backfill's source, fixed at planning because the backfill adds to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BackfillSource {
    /// The target itself, between these offsets of each partition.
    Kafka { starts: Vec<i64>, ends: Vec<i64>, id: Option<String> },
    /// A table of a database, up to the rows that were ingested at this time. Version 1 named it after one database.
    #[serde(alias = "clickhouse")]
    Table { ingested_until: Millis },
}

/// Which events a backfill selects. An empty list means all. Version 1 had one consumer's names for the first three.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(rename = "tenant", alias = "organization")]
    pub organization: String,
    #[serde(rename = "subjects", alias = "subscriptions")]
    pub subscriptions: Vec<String>,
    #[serde(rename = "kinds", alias = "codes")]
    pub codes: Vec<String>,
    /// The event's own time, from `since` up to, and without, `until`.
    pub since: Option<Millis>,
    pub until: Option<Millis>,
}

impl Scope {
    /// With a millisecond more at each end, since a table and the consumer can round a time differently.
    pub fn widened(&self) -> Self {
        Self { since: self.since.map(|since| since - 1), until: self.until.map(|until| until + 1), ..self.clone() }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: &[String], b: &[String]| a.is_empty() || b.is_empty() || a.iter().any(|name| b.contains(name));
        let starts_before_end = |a: &Self, b: &Self| a.since.zip(b.until).is_none_or(|(since, until)| since < until);
        self.organization == other.organization
            && meet(&self.subscriptions, &other.subscriptions)
            && meet(&self.codes, &other.codes)
            && starts_before_end(self, other)
            && starts_before_end(other, self)
    }

    pub fn describe(&self) -> String {
        let list = |what: &str, names: &[String]| (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")));
        let parts = [
            Some(format!("organization {}", self.organization)),
            list("subscriptions", &self.subscriptions),
            list("codes", &self.codes),
            self.since.map(|since| format!("since {}", text::time(since))),
            self.until.map(|until| format!("until {}", text::time(until))),
        ];
        parts.into_iter().flatten().join("; ")
    }
}

/// How far through its source a run is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    #[default]
    Start,
    /// This many of a backfill's `first` events have gone.
    First(u32),
    /// This many of the listed parks have gone.
    Slot(u32),
    /// Up to and with this partition and offset.
    Offset(i32, i64),
    /// Up to and with this subscription, code, transaction and time.
    Key(String, String, String, Millis),
}

impl Cursor {
    pub fn past(record: Position) -> Self {
        Self::Offset(record.partition, record.offset)
    }

    pub fn slot(&self) -> u32 {
        if let Self::Slot(slot) = self { *slot } else { 0 }
    }
}

/// An offset for each partition of some topics. A partition that is not listed is at 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ends(pub BTreeMap<String, Vec<i64>>);

/// The offsets as a list in which the index is the partition.
pub fn dense(offsets: &BTreeMap<i32, i64>) -> Vec<i64> {
    let last = offsets.keys().next_back().copied().unwrap_or(-1);
    (0..=last).map(|partition| offsets.get(&partition).copied().unwrap_or(0)).collect()
}

impl Ends {
    pub fn set(&mut self, topic: &str, offsets: &BTreeMap<i32, i64>) {
        self.0.insert(topic.to_owned(), dense(offsets));
    }

    pub fn at(&self, topic: &str, partition: i32) -> i64 {
        self.0.get(topic).and_then(|offsets| offsets.get(usize::try_from(partition).ok()?)).copied().unwrap_or(0)
    }

    pub fn raise(&mut self, topic: &str, partition: i32, offset: i64) {
        let Ok(partition) = usize::try_from(partition) else { return };
        if !self.0.contains_key(topic) {
            self.0.insert(topic.to_owned(), Vec::new());
        }
        if let Some(offsets) = self.0.get_mut(topic) {
            offsets.resize(offsets.len().max(partition + 1), 0);
            offsets[partition] = offsets[partition].max(offset);
        }
    }

    pub fn of<'a>(&'a self, topic: &str) -> impl Iterator<Item = (i32, i64)> + use<'a> {
        (0..).zip(self.0.get(topic).into_iter().flatten().copied())
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    /// Raises every offset to that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        for topic in other.0.keys() {
            other.of(topic).for_each(|(partition, offset)| self.raise(topic, partition, offset));
        }
    }

    /// Whether every partition of `topic` is at `goal` or past it.
    pub fn reaches(&self, goal: &Self, topic: &str) -> bool {
        goal.of(topic).all(|(partition, end)| self.at(topic, partition) >= end)
    }
}

/// One event of a plan or a dismissal, with its parks. A replay sends the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "ListedJson", into = "ListedJson")]
pub struct Listed {
    /// `None` for a park that cannot be decoded, which can only be dismissed.
    pub identity: Option<Identity>,
    pub parks: Vec<Position>,
    /// Whom it is sent for. Empty if that is everyone.
    pub recipients: Vec<Recipient>,
    pub rider: Option<Rider>,
    /// What the plan's edit made of its record.
    pub edit: Option<ListedEdit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedEdit {
    /// A hash of the edited key, value and headers. A holder sends the record only if it rebuilds these bytes.
    pub bytes: Identity,
    /// The event's new identity, where its consumer's outputs name events and the edit has changed what names this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub becomes: Option<Identity>,
}

/// Another group's parks of an event that the run sends anyway. Riders are listed after all that is sent, and each
/// settles on its own group's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rider {
    /// The slot whose record it rides on.
    pub slot: u32,
    /// Its group's place among the plan's followers.
    pub follower: u8,
}

#[derive(Serialize, Deserialize)]
struct ListedJson(
    Option<Identity>,
    Vec<(i32, i64, Millis)>,
    // The last is never written without the one before it.
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<Vec<Recipient>>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<RiderOrEdit>,
);

/// A rider is not sent, so it has no edit of its own.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum RiderOrEdit {
    Rider(Rider),
    Edit(ListedEdit),
}

impl From<ListedJson> for Listed {
    fn from(ListedJson(identity, parks, recipients, last): ListedJson) -> Self {
        let position = |(partition, offset, timestamp)| Position { partition, offset, timestamp };
        let (rider, edit) = match last {
            Some(RiderOrEdit::Rider(rider)) => (Some(rider), None),
            Some(RiderOrEdit::Edit(edit)) => (None, Some(edit)),
            None => (None, None),
        };
        let (parks, recipients) = (parks.into_iter().map(position).collect(), recipients.unwrap_or_default());
        Self { identity, parks, recipients, rider, edit }
    }
}

impl From<Listed> for ListedJson {
    fn from(Listed { identity, parks, recipients, rider, edit }: Listed) -> Self {
        let last = rider.map(RiderOrEdit::Rider).or(edit.map(RiderOrEdit::Edit));
        let recipients = Some(recipients).filter(|recipients| !recipients.is_empty() || last.is_some());
        Self(identity, parks.iter().map(|at| (at.partition, at.offset, at.timestamp)).collect(), recipients, last)
    }
}
