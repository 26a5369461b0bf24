//! The two watches on consumers as one: a close one on those that were named, and a cheap one on every other group.

use std::sync::OnceLock;

use super::all_groups::{Attention, GroupListing, GroupsWatcher};
use super::consumer::Consumer;
use super::named::{self, LagReader};
use crate::pipeline::{Context, Pipeline, Watchers};
use crate::runtime::RoundEnded;
use crate::runtime::prelude::*;

pub struct ConsumerSettings {
    pub stalled_after: Duration,
    /// Whether every group is watched from the start. If not, the others are once a view asks for them.
    pub wants_every_group: bool,
    /// Narrows "every group" to this one.
    pub only_group: Option<String>,
}

/// A cheap handle, whose default watches nothing.
#[derive(Clone, Default)]
pub struct ConsumerWatch {
    named: Watchers<LagReader>,
    others: Option<Arc<OtherGroups>>,
}

struct OtherGroups {
    context: Arc<Context>,
    settings: ConsumerSettings,
    /// One for each cluster, once they have been started.
    watchers: OnceLock<Vec<GroupsWatcher>>,
}

/// A discovered pipeline's consumer is found among the cluster's groups, and needs no watcher of its own.
fn is_named(pipeline: &Pipeline) -> bool {
    pipeline.discovered.is_none()
}

impl OtherGroups {
    fn start(&self) -> &[GroupsWatcher] {
        let Self { context, settings, .. } = self;
        self.watchers.get_or_init(|| {
            let named = Vec::from_iter(context.pipelines.all().iter().filter(|it| is_named(it)).cloned());
            // Two names can be of one cluster.
            let clusters = context.clusters.iter().unique_by(|cluster| &cluster.config.brokers);
            let (stalled_after, only, is_source) =
                (settings.stalled_after, &settings.only_group, settings.wants_every_group);
            clusters
                .map(|it| GroupsWatcher::start(context, it, &named, stalled_after, only.clone(), is_source))
                .collect()
        })
    }
}

impl ConsumerWatch {
    pub fn start(context: &Arc<Context>, settings: ConsumerSettings) -> Self {
        let named = named::start(context, settings.stalled_after, is_named);
        let others = OtherGroups { context: context.clone(), settings, watchers: OnceLock::new() };
        if others.settings.wants_every_group {
            others.start();
        }
        Self { named, others: Some(Arc::new(others)) }
    }

    fn watchers(&self) -> &[GroupsWatcher] {
        self.others.as_ref().and_then(|others| others.watchers.get()).map_or(&[], Vec::as_slice)
    }

    /// In the order of their pipelines.
    pub fn named(&self) -> Vec<Arc<Consumer>> {
        self.named.latest()
    }

    /// All the rest, by cluster, group and topic.
    pub fn others(&self) -> Vec<Arc<Consumer>> {
        self.watchers().iter().flat_map(|watcher| watcher.latest().consumers.clone()).collect()
    }

    /// What the list of groups leaves out. `None` until every cluster has been asked for one.
    pub fn listing(&self) -> Option<GroupListing> {
        let listings = self.watchers().iter().map(|watcher| watcher.latest().listing.clone());
        listings.collect::<Option<Vec<_>>>()?.into_iter().reduce(GroupListing::merge)
    }

    /// Starts to watch every group if that had not begun, and reads those that are on screen more often for a moment.
    pub fn attend(&self, attention: &Attention) {
        self.others.iter().flat_map(|others| others.start()).for_each(|watcher| watcher.attend(attention));
    }

    /// Closes as each has had its first reading.
    pub fn first(&self) -> Vec<RoundEnded> {
        self.named.first().into_iter().chain(self.watchers().iter().map(GroupsWatcher::first)).collect()
    }

    /// Asks for a new reading of all that could be read.
    pub fn read_now(&self) -> Vec<RoundEnded> {
        let named = self.named.run_now(|it| it.latest().error.is_none());
        named.into_iter().chain(self.watchers().iter().filter_map(GroupsWatcher::read_all_now)).collect()
    }
}
