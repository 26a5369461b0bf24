//! Edits and other targets for the vendors' parks: Lago's identities, and PostHog's tenants.

use super::*;
use crate::support::{posthog, unique};

const RENAME: [&str; 2] = ["--edit", r#".code = "api_calls" | .external_subscription_id = "sub-new""#];

fn misnamed(transaction: &str, code: &str) -> Event {
    Event { code: code.into(), ..Event::new(transaction) }
}

fn mended(transaction: &str) -> Event {
    Event { subscription: "sub-new".into(), ..Event::new(transaction) }
}

fn park_all(site: &Site, events: &[Event]) {
    kafka().produce(&site.lago.dlq, events.iter().map(|event| event.park("fetch_billable_metric")));
}

fn plan(parkwatch: &Parkwatch, flags: &[&str]) -> (Value, BTreeMap<String, u64>) {
    let report = parkwatch.json(&[&["replay", "start", "--dry-run"], flags].concat());
    (report["plans"][0]["planned"].clone(), left_out(&report))
}

fn new_topic(stem: &str) -> String {
    let topic = unique(stem);
    kafka().create_topic(&topic, 1);
    topic
}

#[test]
fn a_lago_event_is_checked_and_followed_under_both_of_its_identities() {
    let site = Site::new("");
    let [good, resent, delivered, queued] = ["good", "resent", "delivered", "queued"].map(|id| misnamed(id, "typo"));
    kafka().produce(&site.lago.raw, [good.raw()]);
    kafka().commit_ends(&site.lago.group, &site.lago.raw);
    kafka().produce(&site.lago.enriched, [mended("resent").enriched().at(1000)]);
    park_all(&site, &[good.clone(), misnamed("good", "other typo"), resent, delivered.clone(), queued]);
    kafka().produce(&site.lago.enriched, [delivered.enriched()]);
    kafka().produce(&site.lago.raw, [mended("queued").raw()]);
    let left = reasons([("already-replayed", 2), ("duplicate", 1), ("queued", 1)]);
    assert_eq!(plan(&site.parkwatch, &RENAME), (1.into(), left));

    let _processor = site.lago.processor();
    site.start(&RENAME).wait().exits(0).prints("changes what names 1 event").prints("1 sent: 1 confirmed");
    let sent = Vec::from_iter(site.sent().iter().map(|it| (it.key.clone().unwrap(), it.text().to_owned())));
    assert_eq!(sent, [(b"org-1-sub-new".to_vec(), mended("good").parked_bytes())]);

    // The ledger alone must know it under either name, and so must a backfill.
    park_all(&site, &[good, mended("good")]);
    kafka().expire(&site.lago.enriched, 0, site.outputs()[0]);
    let only_good = ["--filter", ".event.transaction_id = good", "--include", "unverified"];
    assert_eq!(plan(&site.parkwatch, &only_good), (1.into(), reasons([("already-replayed", 3)])));
    assert_eq!(plan(&site.parkwatch, &[&only_good[..], &RENAME].concat()).0, 0);
    let backfill =
        ["replay", "backfill", "--organization", "org-1", "--code", "typo", "--full", "--include", "unverified"];
    site.parkwatch.run(&[&backfill[..], &["--dry-run"]].concat()).prints("Nothing to send").prints("into other events");
    site.parkwatch.run(&[&backfill[..], &RENAME].concat()).exits(2);
}

#[test]
fn a_renamed_lago_event_survives_a_kill_and_its_new_park_can_be_replayed() {
    let site = Site::new(SHORT_LEASE);
    let events = Vec::from_iter((0..100).map(|n| misnamed(&format!("tx-{n}"), "typo")));
    park_all(&site, &events);
    let processor = site.processor(|lago, it| if number(it) == 50 { park_again(lago, it) } else { enrich(lago, it) });
    let mut first = site.start(&[&RENAME[..], &["--rate", "10"]].concat());
    site.await_target(14);
    first.signal(libc::SIGKILL);
    kafka().produce(&site.lago.raw, [events[98].raw(), mended("tx-99").raw()]);
    let resumed = site.parkwatch.run(&["replay", "resume", &site.id(), "--yes", "--rate", "0", "--max-reparks", "1"]);
    resumed.exits(1).prints("98 sent: 97 confirmed, 1 re-parked, 2 failed").prints("something else has replayed");
    assert_eq!(site.lost_and_doubled(&events[..98]), (0, 0));

    drop(processor);
    let _processor = site.lago.processor();
    site.start(&["--run", &site.id(), "--state", "reparked"]).wait().exits(0).prints("1 sent: 1 confirmed");
}

#[test]
fn lago_parks_go_elsewhere_only_as_copies() {
    let (site, scratch, group) = (Site::new(""), new_topic("scratch"), unique("reader"));
    site.park(2);
    kafka().commit_ends(&group, &scratch);
    site.start(&["--to", &site.lago.enriched]).wait().exits(1).warns("is a consumer's output");
    let copied = site.start(&["--to", &scratch, "--settled-by", &group]).wait().exits(0);
    copied.prints(&format!("only a replay through {} can settle them", site.lago.raw)).prints("2 copied");
    assert_eq!((site.waiting(), site.on_target(), kafka().read_all(&scratch).len()), (2.into(), 0, 2));
    site.start(&["--edit", "del(.transaction_id)"]).wait().exits(1).prints("2 edit-failed");
    site.start(&["--edit", ".source_metadata = {reprocess: true}"]).wait().exits(1).prints("2 edit-failed");
    let _processor = site.lago.processor();
    site.start(&["--to", &site.lago.raw]).wait().exits(0).prints("2 confirmed");
}

#[test]
fn no_edit_crosses_posthogs_tenants_and_one_cures_only_what_would_crash_the_worker() {
    let posthog = posthog::Pipeline::create(kafka());
    let parkwatch = Parkwatch::with_profile(&posthog.profile(&kafka().create_ledger()));
    let event = || posthog::event(42, "x");
    let broken = Rec { value: Some(br#"{"team_id":42,"properties":"{"}"#.into()), ..event() };
    let mismatch = posthog.park(event().set_header("team_id", "7"), 2, "parse", "team_id_header_mismatch");
    let parks = [posthog.park(event(), 0, "filter", "boom"), posthog.park(broken, 1, "filter", "boom"), mismatch];
    kafka().produce(&posthog.dlq, parks);
    let moved = ["--edit", ".team_id = 7", "--set-header", "team_id=7", "--set-header", "dlq_team_id=7"];
    for flags in [&moved[..], &moved[..2], &moved[2..], &["--drop-header", "team_id"], &["--edit", ".project_id = 7"]] {
        assert_eq!(plan(&parkwatch, flags), (0.into(), reasons([("cross-tenant", 3)])), "{flags:?}");
    }
    assert_eq!(plan(&parkwatch, &["--drop-header", "dlq_hog_function_ids"]).0, 0);
    assert_eq!(plan(&parkwatch, &["--edit", r#".properties = "{""#]).0, 0);
    let still_broken = reasons([("crashes-worker", 1), ("cross-tenant", 1)]);
    assert_eq!(plan(&parkwatch, &["--edit", r#".event = "y""#]), (1.into(), still_broken));

    let _worker = StandIn::start(kafka(), &posthog.worker_group, &posthog.staging, |_, _| true);
    parkwatch.run(&[&START[..], &["--edit", r#".properties = "{}""#]].concat()).exits(0).prints("2 consumed");
    let staged =
        Vec::from_iter(kafka().read_all(&posthog.staging).iter().map(|it| fields(&it.json(), "team_id properties")));
    assert_eq!(staged, ["42 {}"; 2]);
}

#[test]
fn an_edit_reaches_no_function_whose_park_was_not_selected() {
    let posthog = posthog::Pipeline::create(kafka());
    let parkwatch = Parkwatch::with_profile(&posthog.profile(&kafka().create_ledger()));
    let park = posthog.park(posthog::event(42, "x"), 0, "filter", "boom");
    kafka().produce(&posthog.dlq, [park.clone(), park.set_header("dlq_hog_function_ids", "function-2")]);
    let flags = ["--edit", r#".event = "y""#, "--filter", "destination = function-1"];
    assert_eq!(plan(&parkwatch, &flags), (0.into(), reasons([("edit-failed", 1)])));
    assert_eq!(plan(&parkwatch, &flags[..2]).0, 1);
}

#[test]
fn a_cdp_park_is_copied_to_no_topic_that_its_consumers_read() {
    let (posthog, ledger) = (posthog::Pipeline::create(kafka()), kafka().create_ledger());
    let parkwatch = Parkwatch::with_profile(&posthog.profile(&ledger));
    kafka().produce(&posthog.dlq, [posthog.park(posthog::event(42, "x"), 0, "filter", "boom")]);
    let [consumers, workers, scratch] = ["second", "third", "scratch"].map(new_topic);
    kafka().commit_ends(&posthog.group, &consumers);
    kafka().commit_ends(&posthog.worker_group, &workers);
    let to = |parkwatch: &Parkwatch, topic: &str| parkwatch.run(&[&START[..], &["--to", topic]].concat());
    for topic in [&posthog.events, &consumers, &workers] {
        to(&parkwatch, topic).exits(1).warns("refused, and nothing was written");
    }
    let as_plain = format!("[pipelines.plain]\ndlq_topic = '{}'\ngroup = '{}'\n", posthog.dlq, posthog.group);
    to(&Parkwatch::with_profile(&(kafka().profile(&ledger) + &as_plain)), &consumers).prints("Nothing to send");
    to(&parkwatch, &scratch).exits(0).prints("1 copied");
    let sizes =
        [&posthog.events, &posthog.staging, &consumers, &workers, &scratch].map(|it| kafka().read_all(it).len());
    assert_eq!((sizes, parkwatch.json(&["parks"])["waiting"].clone()), ([0, 0, 0, 0, 1], 1.into()));
}

/// The unit tests' child is the test binary, which lacks the allocator that ships.
#[test]
fn a_program_may_take_much_memory_but_not_all() {
    let site = Site::new("");
    park_all(&site, &[Event::new("tx-1")]);
    let of_size = |bytes: u64| format!(r#".properties.size = ("x" * {bytes} | utf8bytelength)"#);
    assert_eq!(plan(&site.parkwatch, &["--edit", &of_size(300_000_000)]).0, 1);
    let endless = site.parkwatch.run(&["replay", "start", "--dry-run", "--edit", &of_size(100_000_000_000)]);
    endless.prints("the program ran out of memory");
}
