//! Lists a cluster's groups, and reads those that are due: their members, then their commits, then their topics' ends.

use std::sync::atomic::{AtomicBool, Ordering};

use super::group::WatchedGroup;
use super::listing::GroupListing;
use super::pace::{Attention, ReadingPace};
use super::prober::Prober;
use crate::consumers::Consumer;
use crate::kafka::{Cluster, GroupState};
use crate::pipeline::{Context, Pipeline};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, RoundEnded, SourceId, millis};

const ROUND: Duration = Duration::from_secs(1);
/// One request to each broker gives the state of all its groups, so a long list is still cheap to ask for often.
const LIST_EVERY: Duration = Duration::from_millis(1500);
const LONG_LIST_EVERY: Duration = Duration::from_millis(4500);
const LONG_LIST: usize = 500;
/// The only call that names share groups also describes every other group.
const NEWER_KINDS_EVERY: Duration = Duration::from_secs(60);
const MOST_GROUPS: usize = 10_000;
/// How many groups are read together, and in a round that nobody waits for.
const BATCH: usize = 250;
/// How long a reading of all the groups waits for the looks at their unread records.
const PROBES_WITHIN: Duration = Duration::from_secs(10);
/// A view says what it shows twice a second.
const ATTENTION_LASTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct GroupsReading {
    pub consumers: Vec<Arc<Consumer>>,
    /// `None` before the first round has ended.
    pub listing: Option<GroupListing>,
}

/// What others ask of the worker's next round.
#[derive(Default)]
struct RoundWishes {
    attention: Mutex<Option<(Attention, Instant)>>,
    read_all: AtomicBool,
}

pub struct GroupsWatcher {
    worker: PeriodicWorker<GroupsReading>,
    wishes: Arc<RoundWishes>,
}

impl GroupsWatcher {
    /// Leaves out what the `named` pipelines watch. If it `is_source`, a list that fails shows among the sources.
    pub fn start(
        context: &Arc<Context>,
        cluster: &Arc<Cluster>,
        named: &[Arc<Pipeline>],
        stalled_after: Duration,
        only_group: Option<String>,
        is_source: bool,
    ) -> Self {
        let source = is_source.then(|| SourceId::kafka(&cluster.config.name, "consumer groups"));
        source.iter().for_each(|source| context.sources.expect(source));
        let named = named.iter().filter(|pipeline| is_on(context, cluster, pipeline));
        let mut reader = GroupsReader {
            context: context.clone(),
            cluster: cluster.clone(),
            named: named.filter_map(|it| it.group.clone().zip(it.topic.clone())).collect(),
            stall_after: millis(stalled_after),
            only_group,
            source,
            prober: Prober::start(context, cluster.clone()),
            groups: BTreeMap::new(),
            list: GroupsListed::default(),
        };
        let wishes = Arc::<RoundWishes>::default();
        let asked = wishes.clone();
        let round = move |_: &_| {
            let attention = asked.attention.lock().clone().filter(|(_, at)| at.elapsed() < ATTENTION_LASTS);
            reader.round(&attention.unzip().0.unwrap_or_default(), asked.read_all.swap(false, Ordering::SeqCst))
        };
        Self { worker: PeriodicWorker::start(context, "groups", |_| ROUND, GroupsReading::default(), round), wishes }
    }

    pub fn latest(&self) -> Arc<GroupsReading> {
        self.worker.latest()
    }

    pub fn first(&self) -> RoundEnded {
        self.worker.first()
    }

    pub fn attend(&self, attention: &Attention) {
        *self.wishes.attention.lock() = Some((attention.clone(), Instant::now()));
    }

    /// `None` if the cluster could not be read at all.
    pub fn read_all_now(&self) -> Option<RoundEnded> {
        let latest = self.latest();
        let is_cut_off = latest.consumers.is_empty() && latest.listing.as_ref().is_some_and(|it| it.error.is_some());
        self.wishes.read_all.store(!is_cut_off, Ordering::SeqCst);
        (!is_cut_off).then(|| self.worker.run_now())
    }
}

fn is_on(context: &Context, cluster: &Cluster, pipeline: &Pipeline) -> bool {
    context.cluster(&pipeline.cluster).is_ok_and(|own| own.config.brokers == cluster.config.brokers)
}

/// What the last lists gave.
#[derive(Default)]
struct GroupsListed {
    at: Option<Instant>,
    error: Option<String>,
    /// Share groups and Streams-protocol groups, and when they were asked for.
    newer_kinds: Option<Vec<String>>,
    newer_kinds_at: Option<Instant>,
}

struct GroupsReader {
    context: Arc<Context>,
    cluster: Arc<Cluster>,
    /// Groups, each with a topic.
    named: BTreeSet<(String, String)>,
    stall_after: Millis,
    only_group: Option<String>,
    source: Option<SourceId>,
    prober: Prober,
    groups: BTreeMap<String, WatchedGroup>,
    list: GroupsListed,
}

impl GroupsReader {
    fn round(&mut self, attention: &Attention, reads_all: bool) -> GroupsReading {
        let is_first = self.list.at.is_none();
        let every = if self.groups.len() > LONG_LIST { LONG_LIST_EVERY } else { LIST_EVERY };
        if reads_all || self.list.at.is_none_or(|at| at.elapsed() >= every) {
            self.list_groups();
        }
        self.take_probe_results(Instant::now());
        let now = now();
        let busy = self.groups.values().filter(|group| group.is_busy(now)).count();
        let pace = ReadingPace::new(self.groups.len(), busy, self.stall_after, attention);
        let due = self.groups.iter().map(|(name, group)| (group.due_at(now, &pace), name));
        let due = due.filter(|(at, _)| reads_all || *at <= now);
        // What is on screen does not wait behind the rest.
        let due = due.sorted_by_key(|(at, name)| (!attention.in_sight.contains(*name), *at));
        let due =
            Vec::from_iter(due.take(if reads_all || is_first { usize::MAX } else { BATCH }).map(|it| it.1.clone()));
        for batch in due.chunks(BATCH) {
            self.read(batch, (!reads_all).then_some(&pace));
        }
        if reads_all {
            self.take_probe_results(Instant::now() + PROBES_WITHIN);
        }
        self.groups.retain(|name, group| !group.is_gone() || self.only_group.as_ref() == Some(name));
        if let Some(source) = &self.source {
            self.context.sources.report(source, self.list.error.as_ref().map_or(Ok(()), Err));
        }
        self.reading()
    }

    fn list_groups(&mut self) {
        self.list.at = Some(Instant::now());
        let list = match self.cluster.list_groups() {
            Ok(list) => list,
            Err(error) => return self.list.error = Some(error.to_string()),
        };
        let (mut states, is_whole) = (list.states, list.gap.is_none());
        self.list.error = list.gap.map(|error| error.to_string());
        if is_whole && self.list.newer_kinds_at.is_none_or(|at| at.elapsed() >= NEWER_KINDS_EVERY) {
            let newer = self.cluster.groups_of_newer_kinds(&Vec::from_iter(states.keys().cloned()));
            (self.list.newer_kinds, self.list.newer_kinds_at) = (newer.ok(), Some(Instant::now()));
        }
        // A group that began between the two lists is no newer kind.
        self.list.newer_kinds.iter_mut().for_each(|newer| newer.retain(|name| !states.contains_key(name)));
        states.extend(self.list.newer_kinds.iter().flatten().map(|name| (name.clone(), GroupState::Unknown)));
        states.retain(|name, _| self.only_group.as_ref().is_none_or(|only| only == name));
        let at = now();
        // One that is asked for by name may be denied, and is then in no list.
        for name in states.keys().chain(&self.only_group) {
            if self.groups.contains_key(name) {
                continue;
            } else if self.groups.len() >= MOST_GROUPS {
                self.list.error =
                    Some(format!("only {} are watched; --group names any other", count(MOST_GROUPS as u64)));
                break;
            }
            let (cluster, group) = (self.cluster.config.name.clone(), name.clone());
            let names = Consumer { cluster, group, is_discovered: true, ..Consumer::default() };
            let elsewhere = self.named.iter().filter(|(group, _)| group == name).map(|(_, topic)| topic.clone());
            self.groups.insert(name.clone(), WatchedGroup::new(names, self.stall_after, elsewhere.collect(), at));
        }
        for (name, group) in self.groups.iter_mut().filter(|(name, _)| is_whole || states.contains_key(*name)) {
            group.listed(at, states.get(name).copied());
        }
    }

    /// Without a `pace`, it asks for all that there is to know of them.
    fn read(&mut self, names: &[String], pace: Option<&ReadingPace>) {
        let undescribed = names.iter().filter(|name| self.groups[*name].needs_describing(now(), pace));
        for (name, found) in self.cluster.describe_groups(&Vec::from_iter(undescribed)) {
            self.groups.entry(name).and_modify(|group| group.described(now(), found));
        }
        let (at, commits) = (now(), self.cluster.all_commits_of(names));
        let topics =
            commits.iter().filter_map(|(name, commits)| Some(self.groups[name].topics_of(commits.as_ref().ok()?)));
        let spans = self.cluster.spans_of(&Vec::from_iter(topics.flatten()));
        for (name, commits) in commits {
            let Some(group) = self.groups.get_mut(&name) else { continue };
            group.observe(at, commits, &spans);
            group
                .take_probes(now(), pace)
                .into_iter()
                .for_each(|(topic, wanted)| self.prober.ask(&name, topic, wanted));
        }
    }

    fn take_probe_results(&mut self, deadline: Instant) {
        while let Some(result) = self.prober.next(deadline) {
            if let Some(group) = self.groups.get_mut(&result.group) {
                group.probed(now(), &result.topic, result.found, result.error.as_ref());
            }
        }
    }

    fn reading(&mut self) -> GroupsReading {
        let pipelines = self.context.pipelines.all();
        let own = pipelines.iter().filter(|it| it.discovered.is_some() && is_on(&self.context, &self.cluster, it));
        let by_group = own.filter_map(|pipeline| Some((pipeline.group.as_ref()?, pipeline))).into_group_map();
        // `--group` gives its group to every pipeline, which says nothing of one whose topic is unknown.
        let reads = |it: &Pipeline, topic: &Option<String>| match &it.topic {
            Some(_) => it.topic == *topic,
            None => self.only_group.is_none(),
        };
        let (mut consumers, mut name_only) = (Vec::new(), Vec::new());
        for (name, group) in &mut self.groups {
            if group.is_name_only() && !group.is_gone() {
                name_only.push(name.clone());
            }
            for row in group.rows() {
                let mut candidates = by_group.get(name).into_iter().flatten();
                let pipeline = candidates.find(|it| reads(it, &row.topic)).map(|it| &it.name);
                if row.pipeline.as_ref() != pipeline {
                    Arc::make_mut(row).pipeline = pipeline.cloned();
                }
                consumers.push(row.clone());
            }
        }
        let name_only = self.list.newer_kinds.as_ref().map(|_| name_only);
        GroupsReading { consumers, listing: Some(GroupListing { error: self.list.error.clone(), name_only }) }
    }
}
