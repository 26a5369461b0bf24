//! Splits the chosen parks of a discovered topic by the group that failed, since a plan follows one group.

use std::cell::LazyCell;
use std::cmp::Reverse;

use crate::parks::ParkEntry;
use crate::pipeline::{FailedGroup, Pipeline, TopicReaders, works_for};
use crate::replay::ReplayContext;
use crate::runtime::prelude::*;

/// The most groups of one topic that get a plan. Anyone who can write a park can name any number of them.
const MOST_GROUPS: usize = 20;

type Parts = Vec<(FailedGroup, Vec<Position>)>;

impl ReplayContext {
    /// The largest part comes first. Parks that name no topic, and have no guess at one, are in a part without a group,
    /// unless the operator has `named` one.
    pub(super) fn parks_by_group(
        &self,
        pipeline: &Pipeline,
        named: Option<&str>,
        chosen: impl Fn(&ParkEntry) -> bool,
    ) -> Result<Parts> {
        let by_source = self.parks.read(|index| {
            let indexed = index.of(pipeline.id);
            let source = |entry: &ParkEntry| (indexed.key(entry).recipients.map(String::from), indexed.target(entry));
            indexed
                .entries()
                .filter(|entry| chosen(entry))
                .map(|entry| (source(entry), entry.position))
                .into_group_map()
        });
        let cluster = self.target_cluster(pipeline)?;
        let readers = LazyCell::new(|| TopicReaders::ask(cluster));
        let parts = by_source.into_iter().map(|((group, origin), parks)| {
            let failed = match (group, origin.as_deref().or(pipeline.topic.as_deref())) {
                (Some(group), _) => FailedGroup::named_by_parks(&group),
                (None, Some(origin)) => FailedGroup::among_readers(&pipeline.dlq_topic, origin, &readers),
                (None, None) => {
                    FailedGroup::Unknown("the parks name no topic; name their `topic` and `group` in a profile".into())
                }
            };
            let by_operator = named.filter(|_| failed.name().is_none());
            let by_operator =
                by_operator.map(|it| FailedGroup::Guessed { group: it.into(), why: "which you named".into() });
            (by_operator.unwrap_or(failed), parks)
        });
        Ok(one_for_each_group(parts.collect()))
    }
}

/// Joins the parts of one group and of its retry groups, and all parts without a group. Those of the groups past the
/// limit go with the first, whose plan leaves them out as another group's.
fn one_for_each_group(mut parts: Parts) -> Parts {
    parts.sort_by_cached_key(|(failed, parks)| (Reverse(parks.len()), failed.clone()));
    let largest =
        parts.iter().filter_map(|(failed, _)| failed.name()).unique().take(MOST_GROUPS).map(String::from).collect_vec();
    let mut joined = Parts::new();
    for (failed, parks) in parts {
        let main =
            failed.name().map(|name| largest.iter().filter(|main| works_for(name, main)).min_by_key(|it| it.len()));
        let failed = match main {
            Some(Some(main)) if failed.name() == Some(main) => failed,
            Some(main) => FailedGroup::named_by_parks(main.unwrap_or(&largest[0])),
            None => failed,
        };
        match joined.iter_mut().find(|(other, _)| other.name() == failed.name()) {
            Some((_, own)) => own.extend(parks),
            None => joined.push((failed, parks)),
        }
    }
    joined.iter_mut().for_each(|(_, parks)| parks.sort_unstable());
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(parts: impl IntoIterator<Item = (String, usize)>) -> Vec<(String, usize)> {
        let part =
            |(name, parks): (String, usize)| (FailedGroup::named_by_parks(&name), vec![Position::default(); parks]);
        let joined = one_for_each_group(parts.into_iter().map(part).collect());
        joined.into_iter().map(|(failed, parks)| (failed.name().unwrap().to_owned(), parks.len())).collect()
    }

    #[test]
    fn a_retry_group_goes_with_its_main_group_and_no_park_is_dropped() {
        let parts =
            [("shop-retry-1000", 5), ("shop", 1), ("shopping", 2), ("shop", 1)].map(|(name, n)| (name.into(), n));
        assert_eq!(join(parts), [("shop".into(), 7), ("shopping".into(), 2)]);
        let hostile = join((0..1000).map(|n| (format!("group-{n}"), 1)));
        assert_eq!((hostile.len(), hostile.iter().map(|it| it.1).sum()), (MOST_GROUPS, 1000));
    }
}
