use super::*;

#[test]
fn a_topic_that_is_not_for_parks_is_refused_and_nothing_is_written() {
    let (stuck, lago, posthog) = (Stuck::new(), lago::Pipeline::create(kafka()), posthog::Pipeline::create(kafka()));
    let [compacted, renamed, read, live] = ["compacted", "renamed", "read", "live"].map(unique);
    kafka().create_topic_with(&compacted, 1, &[("cleanup.policy", "compact,delete")]);
    [&renamed, &read, &live].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    kafka().produce(&renamed, [lago::Event::new("tx-1").park("build_enriched_event")]);
    kafka().commit(&stuck.group, &read, &[(0, 0)]);
    kafka().produce(&live, [Rec::new("an order")]);
    // The flag leaves the other pipeline out, and its topics are refused all the same.
    let parkwatch = stuck.operator(&(lago.table() + &posthog.table())).args(&["--preset", "lago"]);
    for (to, why) in [
        (&*stuck.topic, "the stuck topic itself"),
        (&stuck.ledger, "is the ledger"),
        ("__consumer_offsets", "internal"),
        (&lago.dlq, "`lago` pipeline"),
        (&renamed, "`lago` pipeline"),
        (&posthog.dlq, "`posthog` pipeline"),
        (&posthog.staging, "`posthog` pipeline"),
        ("eu_cdp_events_dlq", "`posthog` pipeline"),
        (&compacted, "is compacted"),
        (&read, "the stuck group reads too"),
        (&live, "not known as a dead-letter topic"),
        (&unique("missing"), "does not exist"),
    ] {
        stuck.start_to(&parkwatch, to, &["--yes"]).wait().exits(1).warns(why);
    }
    assert_eq!((stuck.state(), kafka().ends(&stuck.ledger)), ((1, 0), vec![0]));
}

#[test]
fn a_dry_run_without_a_ledger_is_refused() {
    let stuck = Stuck { ledger: unique("no-ledger"), ..Stuck::new() };
    stuck.skip(&["--dry-run"]).exits(1).warns("--create-topics");
}

#[test]
fn a_commit_that_is_missing_or_outside_the_log_is_refused() {
    let stuck = Stuck::new();
    let skip = |place: &str, group: &str, more: &[&str]| {
        stuck.operator("").run(&[&["skip", place, "--group", group, "--to", &stuck.dlt, "--yes"], more].concat())
    };
    let place = format!("{}:1", stuck.topic);
    skip(&stuck.topic, &stuck.group, &[]).exits(2);
    skip(&format!("{}:2", stuck.topic), &stuck.group, &[]).exits(1).warns("has 2 partitions");
    skip(&place, &unique("typo"), &[]).exits(1).warns("it has no commit there");
    skip(&place, &unique("typo"), &["--offset", "0"]).exits(1).warns("cannot be seen");
    kafka().expire(&stuck.topic, 1, 2);
    stuck.skip(&["--yes"]).exits(1).warns("below the log's start");
    kafka().commit(&stuck.group, &stuck.topic, &[(1, 3)]);
    stuck.skip(&["--yes"]).exits(1).warns("nothing follows its commit");
    assert_eq!((stuck.state(), kafka().ends(&stuck.ledger)), ((3, 0), vec![0]));

    let new = unique("new");
    kafka().commit(&new, &stuck.topic, &[(0, 0)]);
    skip(&place, &new, &["--offset", "2"]).exits(0);
    assert_eq!(kafka().committed(&new, &stuck.topic), [Some(0), Some(3)]);
}
