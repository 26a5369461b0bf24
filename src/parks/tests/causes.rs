//! Causes, as the index groups parks and as filters and actions then select them.

use super::*;

const USERS: [&str; 12] = ["ana", "bo", "carla", "dev", "elif", "femi", "greta", "hugo", "ines", "jun", "kofi", "lena"];

fn no_mailbox(users: &[&str]) -> Vec<String> {
    users.iter().map(|user| format!("no mailbox for user {user} on this server")).collect()
}

/// Adds each error `times` times to the end of a pipeline's topic.
fn add(index: &mut Index, pipeline: usize, errors: &[impl AsRef<str>], times: usize) {
    let (id, shaper) = (PipelineId(pipeline), shape::Shaper::default());
    let part = index.include(id, &format!("service-{pipeline}"));
    let first = part.progress().map_or(0, |(read, _)| read as i64);
    part.set_offsets(0, 0, first);
    let errors = errors.iter().flat_map(|error| std::iter::repeat_n(error.as_ref(), times));
    let park = |(offset, error): (i64, &str)| {
        let tenant = (offset as usize % 2 + pipeline).to_string();
        let headers = vec![Header::new("reason", error.to_owned()), Header::new("tenant", tenant)];
        Decoded::new(&shaper, &HeaderFormat, &Record { offset, timestamp: NOW, headers, ..Record::default() })
    };
    index.add(id, (first..).zip(errors).map(park), &empty_ledger());
}

fn index_of(errors: &[impl AsRef<str>], times: usize) -> Index {
    let mut index = Index::new(1_000_000);
    add(&mut index, 0, errors, times);
    index
}

fn all_groups(index: &Index, by: GroupBy) -> Groups {
    index.groups(&Selection::default(), (by, GroupSort::Count, false), usize::MAX, &empty_ledger(), NOW)
}

fn selected(index: &Index, selection: &Selection) -> Vec<i64> {
    offsets(index, selection, &empty_ledger()).0
}

fn picking(group: &ParkGroup) -> Selection {
    Selection { pick: Pick::Groups(vec![group.key()]), ..Selection::default() }
}

fn named(reason: &str) -> Selection {
    matching(&format!("reason = \"{}\"", reason.replace('\\', "\\\\").replace('"', "\\\"")))
}

#[derive(Deserialize)]
struct ErrorCase {
    case: String,
    groups: Vec<Vec<String>>,
    parks: Option<usize>,
}

fn cases() -> Vec<ErrorCase> {
    let files =
        [include_str!("../../../tests/cases/errors.json"), include_str!("../../../tests/cases/more-errors.json")];
    let read = |file| serde_json::from_str::<serde_json::Value>(file).unwrap()["cases"].take();
    files.into_iter().flat_map(|file| serde_json::from_value::<Vec<ErrorCase>>(read(file)).unwrap()).collect()
}

#[test]
fn every_case_is_grouped_rightly_and_each_name_selects_its_group() {
    for ErrorCase { case, groups, parks } in cases() {
        let (times, mut next) = (parks.unwrap_or(20), 0);
        let index = index_of(&groups.concat(), times);
        let expected = groups.iter().map(|group| {
            next += (group.len() * times) as i64;
            Vec::from_iter(next - (group.len() * times) as i64..next)
        });
        let found = all_groups(&index, GroupBy::Reason);
        let members = found.list.iter().map(|group| selected(&index, &picking(group)));
        assert!(members.sorted().eq(expected), "{case}: {:#?}", counts(&found));
        for group in &found.list {
            assert_eq!(
                selected(&index, &named(&group.key.label)),
                selected(&index, &picking(group)),
                "{}",
                group.key.label
            );
        }
    }
}

#[test]
fn groups_do_not_depend_on_the_order_or_the_batches_of_reading() {
    let texts = cases().into_iter().flat_map(|case| case.groups.concat());
    let mut errors = Vec::from_iter(texts.enumerate().flat_map(|(at, text)| vec![text; 1 + at % 7]));
    let expected = all_groups(&index_of(&errors, 1), GroupBy::Reason);
    for seed in 0..4 {
        let (mut rng, mut index) = (fastrand::Rng::with_seed(seed), Index::new(1_000_000));
        rng.shuffle(&mut errors);
        for batch in errors.chunks(rng.usize(30..300)) {
            add(&mut index, 0, batch, 1);
            all_groups(&index, GroupBy::Reason);
        }
        assert_eq!(counts(&all_groups(&index, GroupBy::Reason)), counts(&expected), "seed {seed}");
    }
}

#[test]
fn parks_that_have_left_the_topic_shape_no_group() {
    let mut index = index_of(&no_mailbox(&USERS), 20);
    assert_eq!(all_groups(&index, GroupBy::Reason).count, 1);
    index.include(PipelineId(0), "").set_offsets(0, 200, 240);
    let expected = no_mailbox(&USERS[10..]);
    assert_eq!(
        counts(&all_groups(&index, GroupBy::Reason)),
        [(&*expected[0], 20, Some(20)), (&expected[1], 20, Some(20))]
    );
}

#[test]
fn a_row_a_filter_and_an_alert_keep_their_meaning_when_a_reason_becomes_general() {
    let mut index = index_of(&no_mailbox(&USERS[..2]), 20);
    let ana = all_groups(&index, GroupBy::Reason).list.remove(0);
    let shown = index.bounded(&picking(&ana));
    let alert_id = |index: &Index| index.summary(PipelineId(0), &empty_ledger(), NOW, 0).reasons[0].id;
    let before = alert_id(&index);

    add(&mut index, 0, &no_mailbox(&USERS), 20);
    let after = all_groups(&index, GroupBy::Reason);
    assert_eq!(counts(&after), [("no mailbox for user <…> on this server", 280, Some(280))]);
    assert!(after.list[0].key.continues(&ana.key));
    assert_eq!(selected(&index, &shown), Vec::from_iter(0..20));
    assert_eq!(selected(&index, &named(&ana.key.label)), Vec::from_iter((0..20).chain(40..60)));
    assert_eq!(alert_id(&index), before);

    add(&mut index, 0, &no_mailbox(&["mia"]), 1);
    assert_eq!(selected(&index, &picking(&after.list[0])).len(), 281, "an open list takes in new names");
    assert_eq!(selected(&index, &matching("reason:'USER <…> on'")).len(), 281);
}

#[test]
fn a_few_strays_do_not_merge_frequent_faults() {
    let unreachable = |host: &str| format!("no route to {host}.internal from this pod");
    let mut index = index_of(&["billing", "ledger"].map(unreachable), 500);
    add(&mut index, 0, &["a", "b", "c"].map(unreachable), 1);
    assert_eq!(all_groups(&index, GroupBy::Reason).count, 5);
}

#[test]
fn a_saved_name_selects_no_fault_that_comes_later() {
    for (first, later) in [
        (r#"upstream said {"code":"card_declined"}"#, r#"upstream said {"code":"rate_limited"}"#),
        (r#"violates constraint "stock_pk""#, r#"violates constraint "price_positive""#),
        (r#"upstream said {"request":"r7"}"#, r#"upstream said {"code":"rate_limited"}"#),
        (r#"charge of "17" stopped"#, r#"charge of "a declined card" stopped"#),
        ("order 17 failed", "order validation failed"),
        ("IOException: late", "a.OuterException: java.io.IOException: late"),
    ] {
        let mut index = index_of(&[first], 20);
        let saved = named(&all_groups(&index, GroupBy::Reason).list[0].key.label);
        add(&mut index, 0, &[later], 20);
        assert_eq!(selected(&index, &saved), Vec::from_iter(0..20), "{first}");
    }
}

#[test]
fn a_filter_that_names_an_outline_selects_just_the_parks_with_that_outline() {
    let errors = [r#"upstream said {"code":"a_b"}"#, r#"upstream said {"code":"c_d"}"#, "took 5", "took 5 KB"];
    let index = index_of(&errors, 1);
    assert_eq!(selected(&index, &named("upstream said {…}")), [0, 1]);
    assert_eq!(selected(&index, &named("took <*>")), [2]);
    assert_eq!(selected(&index, &named("took <*> …")), [2, 3]);
    assert_eq!(selected(&index, &matching("reason:c_d")), [1]);
}

#[test]
fn a_quiet_index_is_not_grouped_again_nor_one_whose_shapes_are_the_same() {
    let mut index = index_of(&["order 1 is late"], 20);
    let causes = index.of(PipelineId(0)).causes();
    add(&mut index, 0, &["order 22 is late"], 20);
    assert!(Arc::ptr_eq(&causes, &index.of(PipelineId(0)).causes()));
}

#[test]
fn a_flood_of_names_is_one_group_and_leaves_room_for_other_faults() {
    let word = |n: u32| String::from_iter(format!("{n:05}").bytes().map(|digit| (digit - b'0' + b'o') as char));
    let mut index = index_of(&Vec::from_iter((0..6000).map(|n| format!("no mailbox for '{}' here", word(n)))), 1);
    add(&mut index, 0, &["no quota for 'ana' here"], 1);
    assert_eq!(index.of(PipelineId(0)).names.shapes.all().len(), 2050);
    let expected = [("no mailbox for '…' here …", 6000, Some(6000)), ("no quota for 'ana' here", 1, Some(1))];
    assert_eq!(counts(&all_groups(&index, GroupBy::Reason)), expected);
    assert_eq!(selected(&index, &named(expected[0].0)).len(), 6000);
    let (found, reach) = offsets(&index, &named(&format!("no mailbox for '{}' here", word(5000))), &empty_ledger());
    assert_eq!((found.len(), reach.undecided), (0, 6000 - 2046), "only their records can tell");
}

#[test]
fn one_cause_in_several_pipelines_is_one_row() {
    let mut index = index_of(&no_mailbox(&USERS), 10);
    add(&mut index, 1, &no_mailbox(&USERS[..2]), 10);
    add(&mut index, 1, &["disk full"], 3);
    add(&mut index, 2, &["disk full"], 4);
    index.include(PipelineId(1), "").retention = Retention::For(1000);
    index.include(PipelineId(2), "").retention = Retention::For(50);
    assert_eq!(all_groups(&index, GroupBy::Reason).count, 5);

    let causes = all_groups(&index, GroupBy::Cause);
    assert_eq!(
        counts(&causes),
        [("no mailbox for user <…> on this server", 140, Some(140)), ("disk full", 7, Some(7))]
    );
    let [mailbox, disk] = &causes.list[..] else { unreachable!() };
    assert_eq!(
        (&*mailbox.pipeline_text(), mailbox.tenants, &mailbox.top_tenants[0]),
        ("2 pipelines", Some(3), &("1".into(), 70))
    );
    assert_eq!((selected(&index, &picking(disk)), disk.expires()), (vec![20, 21, 22, 0, 1, 2, 3], Some(NOW + 50)));
    assert_eq!(selected(&index, &picking(mailbox)).len(), 140);

    let pipelines = all_groups(&index, GroupBy::Pipeline);
    assert_eq!(
        counts(&pipelines),
        [("service-0", 120, Some(120)), ("service-1", 23, Some(23)), ("service-2", 4, Some(4))]
    );
    assert_eq!(selected(&index, &picking(&pipelines.list[2])), [0, 1, 2, 3]);
}
