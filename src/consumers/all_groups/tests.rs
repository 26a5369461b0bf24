use super::group::WatchedGroup;
use super::pace::{Attention, ReadingPace};
use crate::consumers::lag::tests::at;
use crate::consumers::membership::tests::group;
use crate::consumers::{Consumer, LagState};
use crate::kafka::{Fault, GroupState, KafkaError, Span, SpansAnswer, TopicSpans};
use crate::runtime::prelude::*;

fn watched(state: GroupState, elsewhere: &[&str]) -> WatchedGroup {
    let names = Consumer { group: "g".into(), is_discovered: true, ..Consumer::default() };
    let mut group = WatchedGroup::new(names, 60_000, elsewhere.iter().map(|it| it.to_string()).collect(), at(0));
    group.listed(at(0), Some(state));
    group
}

fn ending_at(end: i64) -> SpansAnswer {
    Ok(TopicSpans { id: None, spans: vec![Span { partition: 0, start: 0, end }] })
}

fn failing<T>(fault: Fault) -> Result<T, KafkaError> {
    Err(KafkaError { fault, message: "no".into() })
}

/// The group's commit is at 5 on each of the topics.
fn read(group: &mut WatchedGroup, second: i64, topics: &[(&str, SpansAnswer)]) {
    let commits = topics.iter().map(|(topic, _)| (topic.to_string(), [(0, 5)].into())).collect();
    group.observe(
        at(second),
        Ok(commits),
        &Ok(topics.iter().map(|(topic, it)| (topic.to_string(), it.clone())).collect()),
    );
}

#[test]
fn a_denied_topic_spoils_its_own_row_and_a_deleted_or_named_one_has_none() {
    let mut group = watched(GroupState::Empty, &["named"]);
    let [denied, deleted] = [Fault::Denied, Fault::Missing].map(failing);
    read(&mut group, 0, &[("a", ending_at(9)), ("b", denied), ("c", deleted), ("named", ending_at(9))]);
    let rows = Vec::from_iter(group.rows().iter().map(|row| (row.topic.clone().unwrap(), row.lag.lag, row.is_denied)));
    assert_eq!(rows, [("a".into(), Some(4), false), ("b".into(), None, true)]);
}

#[test]
fn a_group_that_a_list_lacks_is_gone_only_once_its_commits_are() {
    let mut group = watched(GroupState::Empty, &[]);
    read(&mut group, 0, &[("a", ending_at(9))]);
    group.listed(at(1), None);
    group.observe(at(1), failing(Fault::Unreachable), &Ok(BTreeMap::new()));
    assert!(!group.is_gone() && group.rows()[0].error.is_some() && group.rows()[0].lag.read_at == Some(at(0)));
    read(&mut group, 2, &[]);
    assert!(group.is_gone());
}

#[test]
fn an_idle_group_waits_longest_and_a_change_of_state_or_a_view_brings_it_forward() {
    let (mut group, nobody) = (watched(GroupState::Empty, &[]), Attention::default());
    let wait = |group: &WatchedGroup, attention| {
        (group.due_at(at(20), &ReadingPace::new(2000, 2000, 60_000, attention)).saturating_sub(at(20)) + 500) / 1000
    };
    read(&mut group, 20, &[("a", ending_at(5))]);
    let in_sight = Attention { in_sight: ["g".into()].into(), chosen: None };
    let chosen = Attention { chosen: Some("g".into()), ..in_sight.clone() };
    assert_eq!([&nobody, &in_sight, &chosen].map(|attention| wait(&group, attention)), [30, 3, 1]);
    assert!(!group.needs_describing(at(999), None));
    read(&mut group, 20, &[("a", ending_at(9))]);
    assert_eq!(wait(&group, &nobody), 5);
    group.listed(at(20), Some(GroupState::Stable));
    assert!(wait(&group, &nobody) < 0 && group.needs_describing(at(20), None));
}

#[test]
fn a_short_stalled_after_shortens_every_wait() {
    assert_eq!(ReadingPace::new(2000, 0, 4000, &Attention::default()).for_commits("g", false), 2000);
}

#[test]
fn a_topic_that_is_assigned_but_has_no_commits_gets_a_row() {
    let mut watched = watched(GroupState::Stable, &[]);
    watched.described(at(0), Ok(group(GroupState::Stable, &["a"])));
    watched.observe(at(0), Ok(BTreeMap::new()), &Ok([("orders".into(), ending_at(9))].into()));
    let row = &watched.rows()[0];
    assert_eq!((row.topic.as_deref(), row.lag.state, row.lag.lag), (Some("orders"), LagState::NoCommits, None));
}

#[test]
fn a_topic_that_may_not_be_read_is_not_tried_again_soon() {
    let mut group = watched(GroupState::Empty, &[]);
    read(&mut group, 0, &[("a", ending_at(9))]);
    assert_eq!((group.take_probes(at(0), None).len(), group.take_probes(at(0), None).len()), (1, 0));
    group.probed(at(0), "a", BTreeMap::new(), failing::<()>(Fault::Denied).err().as_ref());
    assert_eq!((group.take_probes(at(60), None).len(), group.take_probes(at(601), None).len()), (0, 1));
}
