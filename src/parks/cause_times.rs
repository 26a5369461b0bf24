//! When each park of a pipeline failed, by cause, and over which time none is missing.

use super::index::{PartitionIndex, PipelineIndex};
use super::names::{NONE, OTHER, Symbol, TextColumn};
use super::{Index, ParkCounts, ParkState, Standings};
use crate::pipeline::{Pipeline, PipelineId};
use crate::runtime::prelude::*;

/// A reader that is this close to the end of a busy topic is at its end.
const NEAR_END: Millis = 10_000;
const MOST_ORIGINS: usize = 5;

/// Where a park failed, as far as it says so itself.
#[derive(Clone, Debug)]
pub struct ParkOrigin {
    pub topic: Option<Arc<str>>,
    pub recipients: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TimedPark {
    pub at: Millis,
    pub state: Option<ParkState>,
    /// Its place in [`ParkTimes::tenants`].
    pub tenant: u32,
}

#[derive(Clone, Debug, Default)]
pub struct CauseTimes {
    pub name: Arc<str>,
    /// In no order.
    pub parks: Vec<TimedPark>,
    /// Those past the index's limit, of which only the count, the first and the last are known.
    pub unlisted: ParkCounts,
    /// Empty if there are more than a few.
    pub origins: Vec<ParkOrigin>,
    /// Its first listed park in the period.
    pub example: Option<(PipelineId, Position)>,
}

#[derive(Clone, Debug, Default)]
pub struct ParkTimes {
    pub pipeline: Arc<str>,
    pub dlq_topic: Arc<str>,
    pub causes: Vec<CauseTimes>,
    /// When the oldest park of any cause failed.
    pub oldest: Option<Millis>,
    pub tenants: Vec<Arc<str>>,
    /// Earlier parks may have left the topic, or may not have been read. `None` if none is missing.
    pub whole_since: Option<Millis>,
    /// No park came between the last one here and this time. `None` unless the topic has been read to its end.
    pub read_until: Option<Millis>,
    /// Whether it is still being read for the first time.
    pub is_loading: bool,
    pub error: Option<String>,
    /// The parks that carry no time, which are left out.
    pub undated: u64,
}

impl TimedPark {
    pub fn has_tenant(&self) -> bool {
        self.tenant != NONE
    }

    /// False if the index had no room for the name of its tenant.
    pub fn is_tenant_known(&self) -> bool {
        self.tenant != OTHER
    }
}

impl Index {
    /// It has the parks before `from` too.
    pub fn park_times(&self, pipeline: &Pipeline, from: Millis, standings: &dyn Standings) -> ParkTimes {
        let (id, index, mut undated) = (pipeline.id, self.of(pipeline.id), 0);
        let (known, tenants) = (index.causes(), &index.names[TextColumn::Tenant]);
        let mut causes =
            Vec::from_iter(known.list.iter().map(|it| CauseTimes { name: it.name.clone(), ..CauseTimes::default() }));
        let mut origins = vec![Vec::new(); causes.len()];
        let mut example_times = vec![Millis::MAX; causes.len()];
        for entry in index.entries() {
            let place = known.place(entry.shape);
            if (from..example_times[place]).contains(&entry.failed_at) {
                (example_times[place], causes[place].example) = (entry.failed_at, Some((id, entry.position)));
            }
            let origin = (entry.symbol(TextColumn::Target), entry.symbol(TextColumn::Recipients));
            // Beside a single input, recipients are no groups, and can be any number.
            let origin = if origin.0 == NONE { (NONE, NONE) } else { origin };
            let known_origins = &mut origins[place];
            if known_origins.len() <= MOST_ORIGINS && !known_origins.contains(&origin) {
                known_origins.push(origin);
            }
            let (at, tenant) = (entry.failed_at, entry.symbol(TextColumn::Tenant));
            let park = TimedPark { at, tenant, state: entry.state(id, index, standings) };
            if at < 0 { undated += 1 } else { causes[place].parks.push(park) }
        }
        let name = |column, symbol| (symbol != NONE).then(|| index.names[column].label(symbol).clone());
        let named = |(topic, recipients)| ParkOrigin {
            topic: name(TextColumn::Target, topic),
            recipients: name(TextColumn::Recipients, recipients),
        };
        for (cause, origins) in causes.iter_mut().zip(origins).filter(|(_, all)| all.len() <= MOST_ORIGINS) {
            cause.origins = origins.into_iter().map(named).collect();
        }
        for (shape, tally, _) in index.unlisted_tallies(None) {
            causes[known.place(shape)].unlisted.merge(tally, false);
        }
        let listed = causes.iter().flat_map(|cause| &cause.parks).map(|park| park.at);
        let unlisted = causes.iter().filter(|cause| cause.unlisted.count > 0).map(|cause| cause.unlisted.first);
        ParkTimes {
            pipeline: pipeline.name.as_str().into(),
            dlq_topic: pipeline.dlq_topic.as_str().into(),
            oldest: listed.chain(unlisted).filter(|at| *at >= 0).min(),
            causes,
            tenants: (0..tenants.len()).map(|symbol| tenants.label(symbol as Symbol).clone()).collect(),
            whole_since: index.whole_since(),
            read_until: index.read_until(),
            is_loading: index.progress().is_none() || index.older_unread() > 0 || !index.has_newest(),
            error: index.error.as_ref().map(ToString::to_string),
            undated,
        }
    }
}

impl PipelineIndex {
    fn whole_since(&self) -> Option<Millis> {
        let oldest = |it: &PartitionIndex| {
            let unlisted = it.unlisted.values().flat_map(|block| block.reasons.values()).map(|tally| tally.first);
            unlisted.chain(it.entry_from(it.low).map(|entry| entry.failed_at)).min()
        };
        // Only age empties a partition, so what that one lost is older than what the others still have.
        let of_topic = self.partitions.values().filter_map(oldest).min();
        let since = |it: &PartitionIndex| oldest(it).or(of_topic.filter(|_| it.older_unread().is_empty()));
        self.partitions.values().filter(|it| it.low > 0).map(|it| since(it).unwrap_or(Millis::MAX)).max()
    }

    fn read_until(&self) -> Option<Millis> {
        let asked_at = self.read_at.filter(|_| self.error.is_none() && self.held_back == 0)?;
        let reached = |it: &PartitionIndex| match it.newer.back() {
            _ if it.next >= it.end => asked_at,
            last => last.map_or(Millis::MIN, |entry| entry.position.timestamp.min(asked_at)),
        };
        self.partitions.values().map(reached).min().filter(|until| *until >= asked_at - NEAR_END)
    }
}
