//! A park of PostHog's CDP consumer never goes to its origin, however its pipeline is described.

use super::shop::{count, first_plan};
use crate::support::{Parkwatch, Rec, StandIn, kafka, posthog, unique};

/// Every objection that an operator can overrule.
const INCLUDE_ALL: &str =
    "--include=partly-processed,unknown-error,inexact,superseded,unverified,worker-passed,unknown";

/// The first plan, with everything included. Whatever it holds is also sent.
fn plan_and_send(parkwatch: &Parkwatch) -> String {
    let plan = first_plan(&parkwatch.json(&["replay", "start", "--dry-run", INCLUDE_ALL]));
    parkwatch.run(&["replay", "start", "--yes", INCLUDE_ALL]);
    plan
}

#[test]
fn no_description_sends_a_cdp_park_to_the_events_topic() {
    let [events, dlq, group] = ["events", "failed", "destinations"].map(unique);
    let site = posthog::Pipeline { events, dlq, group, ..posthog::Pipeline::create(kafka()) };
    let posthog::Pipeline { events, dlq, group, .. } = &site;
    kafka().create_topic(events, 1);
    kafka().create_topic(dlq, 1);
    kafka().commit_ends(group, events);
    kafka().produce(dlq, [site.park(posthog::event(7, "$pageview").partition(0), 5, "filter", "bad filter")]);
    let _consumer = StandIn::start(kafka(), group, events, |_, _| true);

    let cluster = kafka().profile(&kafka().create_ledger());
    let table = |preset: &str, format: &str| {
        let names = format!("topic = '{events}'\ngroup = '{group}'\ndlq_topic = '{dlq}'");
        format!("{cluster}[pipelines.other]\npreset = '{preset}'\n{names}\n{format}\n")
    };
    for (profile, args) in [
        (cluster.clone(), &["--preset", "connect", "--dlq-topic", dlq, "--group", group][..]),
        (table("posthog-ingestion", ""), &[]),
        (table("posthog-ingestion", "format = { reason = 'header.dlq_class', marks = false }"), &[]),
        (table("posthog-ingestion", "") + &site.table(), &["--pipeline", "other"]),
        (table("posthog-ingestion", "") + &site.table(), &["--preset", "posthog-ingestion"]),
        (table("plain", ""), &[]),
        (table("plain", "format = { raw_copies = true }"), &[]),
        (table("connect", ""), &[]),
        (table("spring", "format = { prefixes = ['dlq_'], origin_topic = 'header.dlq_topic' }"), &[]),
        (table("custom", "format = { reason = 'header.dlq_reason' }"), &[]),
        (
            table(
                "custom",
                "format = { reason = '.event', origin_topic = 'header.dlq_topic', remove_headers = ['dlq_*'] }",
            ),
            &[],
        ),
    ] {
        let parkwatch = Parkwatch::with_profile(&profile).args(args);
        assert_eq!(plan_and_send(&parkwatch), "0 planned, 1 unsafe-target", "{args:?} {profile}");
        assert_eq!(count(events), 0, "{args:?} {profile}");
    }
    let by_flags = Parkwatch::with_profile(&cluster).args(&["--preset", "posthog-ingestion", "--dlq-topic", dlq]);
    by_flags.run(&["--group", group, "replay", "start", "--yes", INCLUDE_ALL]).prints("stored and delivered twice");
    assert_eq!(count(events), 0);
}

#[test]
fn a_cdp_park_stays_behind_on_a_discovered_topic_of_ingestion_parks() {
    let [events, dlq, group] = ["events", "events-dlq", "ingestion"].map(unique);
    let site = posthog::Pipeline { events, dlq, group, ..posthog::Pipeline::create(kafka()) };
    let posthog::Pipeline { events, dlq, group, .. } = &site;
    kafka().create_topic(events, 1);
    kafka().create_topic(dlq, 1);
    kafka().commit_ends(group, events);
    let ingestion_park = |n: u32| {
        let headers = [("dlq_step", "emit"), ("dlq_reason", "no"), ("dlq_timestamp", "2026-11-03T09:04:05Z")];
        headers
            .iter()
            .fold(Rec::new(n.to_string()), |park, (name, value)| park.header(name, value))
            .header("dlq_topic", events)
    };
    let cdp_park = site.park(posthog::event(7, "$pageview").partition(0), 5, "filter", "bad filter");
    kafka().produce(dlq, [cdp_park, ingestion_park(1), ingestion_park(2)]);
    let _consumer = StandIn::start(kafka(), group, events, |_, _| true);

    let parkwatch = Parkwatch::with_profile(&kafka().profile(&kafka().create_ledger())).args(&["--pipeline", dlq]);
    assert_eq!(plan_and_send(&parkwatch), "2 planned, 1 unsafe-target");
    assert_eq!(Vec::from_iter(kafka().read_all(events).iter().map(Rec::text)), ["1", "2"]);
}

#[test]
fn an_ingestion_park_is_never_staged() {
    let site = posthog::Pipeline::create(kafka());
    let park = posthog::event(7, "$pageview")
        .partition(0)
        .header("dlq_step", "emitEventStep")
        .header("dlq_reason", "too large")
        .header("dlq_topic", "events_plugin_ingestion");
    kafka().produce(&site.dlq, [park]);
    let parkwatch = Parkwatch::with_profile(&site.profile(&kafka().create_ledger()));
    assert_eq!(plan_and_send(&parkwatch), "0 planned, 1 unsafe-target");
    assert_eq!([count(&site.staging), count(&site.events)], [0, 0]);
}
