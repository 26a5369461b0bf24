//! Parks whose values have schemas: their labels, exports, replays, and the dashboard.

use super::registry::StandInRegistry;
use super::written::written;
use super::{ORDER, framed, lines, parkwatch};
use crate::dead_letters::shop::{DRY_RUN, START, Shop, fields, first_plan, latest_run, run_id};
use crate::support::keys::{ENTER, ESC};
use crate::support::{Parkwatch, Rec, kafka};

/// The orders, parked by Spring, and a pipeline that takes each one's tenant from its value.
fn parked(orders: Vec<Rec>) -> (Shop, Vec<Rec>, impl Fn(&[&str]) -> Parkwatch) {
    let shop = Shop::new();
    let orders = shop.consumed(orders);
    shop.park(&shop.billing, &orders);
    let (own, table) = (shop.clone(), shop.spring("orders", &shop.billing) + "format.tenant = '.account'\n");
    (shop, orders, move |args| own.parkwatch(&table).args(args))
}

fn tenants(parkwatch: &Parkwatch) -> Vec<String> {
    let report = parkwatch.json(&["parks", "--by", "tenant"]);
    let mut rows = Vec::from_iter(report["groups"].as_array().unwrap().iter().map(|it| fields(it, "tenant count")));
    rows.sort();
    rows
}

#[test]
fn a_replay_by_a_decoded_field_sends_the_bytes_and_identities_need_no_registry() {
    for name in ["orders", "orders-in-header"] {
        let (registry, (shop, orders, parkwatch)) = (StandInRegistry::start(), parked(written().records(name)));
        let (with, _consumer) = (parkwatch(&["--registry", &registry.url]), shop.consumer(&shop.billing, |_| None));
        assert_eq!(tenants(&with), ["acme 2", "globex 2", "initech 2"]);
        let exported = with.run(&["parks", "--export", "-", "--filter", ".note = rush"]).exits(0).prints(ORDER);
        assert_eq!(
            Vec::from_iter(lines(&exported).iter().map(|it| fields(&it["park"], "tenant"))),
            ["acme", "initech", "globex"]
        );

        with.run(&[&START[..], &["--filter", "tenant = acme and key.n = 0"]].concat()).exits(0);
        shop.park(&shop.billing, &orders[..1]);
        assert_eq!(first_plan(&parkwatch(&[]).json(&START)), "5 planned, 2 already-replayed");
        let bytes = |it: &Rec, own| (it.key.clone(), it.value.clone(), it.headers[..it.headers.len() - own].to_vec());
        assert_eq!(
            Vec::from_iter(shop.sent().iter().map(|it| bytes(it, 2))),
            Vec::from_iter(orders.iter().map(|it| bytes(it, 0)))
        );
    }
}

#[test]
fn parks_that_cannot_be_decoded_are_counted_and_never_selected() {
    let unknown = vec![framed(999, b"\x08acme"), framed(999, b"\x0cglobex")];
    let (registry, (shop, _, parkwatch)) =
        (StandInRegistry::start(), parked([written().records("orders"), unknown].concat()));
    let (parkwatch, _consumer) = (parkwatch(&["--registry", &registry.url]), shop.consumer(&shop.billing, |_| None));
    let counted = "2 parks could not be decoded, so the filter cannot judge or select them";
    for filter in ["not .account = acme", "tenant != acme", "not acme"] {
        let report =
            parkwatch.run(&["parks", "--json", "--filter", filter]).exits(0).warns(counted).warns("schema 999");
        assert_eq!(fields(&report.json(), "total undecodable"), "4 2", "{filter}");
    }
    parkwatch
        .run(&["parks"])
        .exits(0)
        .warns("2 parks could not be decoded, so labels that are in the value are missing");
    assert_eq!(lines(&parkwatch.run(&["parks", "--export", "-", "--filter", "acme"]).exits(1).warns(counted)).len(), 2);
    assert_eq!(lines(&parkwatch.run(&["parks", "--export", "-"]).exits(0)).len(), 8);

    let by_filter = |command: &[&str], filter| parkwatch.run(&[command, &["--filter", filter]].concat());
    by_filter(&DRY_RUN, "not .account = acme").exits(0).prints("2 parks could not be decoded");
    let replayed = by_filter(&["replay", "start", "--yes", "--json"], "not .account = acme").exits(1);
    assert_eq!(first_plan(&replayed.warns("may match the filter").json()), "4 planned, 2 unreadable");
    let dismiss = ["replay", "dismiss", "--yes", "--note", "test"];
    by_filter(&dismiss, "not .account = globex")
        .exits(1)
        .prints("Dismissed 2 parks")
        .warns("2 parks could not be decoded");
    assert_eq!((shop.sent().len(), fields(&parkwatch.json(&["parks"]), "waiting")), (4, "2".into()));
}

#[test]
fn a_command_waits_for_a_slow_registry_before_it_groups() {
    let (registry, (_shop, _, parkwatch)) = (StandInRegistry::start(), parked(written().records("orders")));
    registry.stay_silent_for(6);
    assert_eq!(tenants(&parkwatch(&["--registry", &registry.url])), ["acme 2", "globex 2", "initech 2"]);
    assert_eq!(registry.take_paths().len(), 1);
}

#[test]
fn the_dashboard_waits_for_no_registry_and_mends_its_labels_when_one_answers() {
    let (registry, (_shop, _, parkwatch)) = (StandInRegistry::start(), parked(written().records("orders")));
    registry.stay_silent_for(3600);
    let mut terminal = parkwatch(&["--registry", &registry.url]).terminal(&[], 140, 50);
    terminal.sees("Overview").press("3").sees("6 parks could not be decoded").press(ENTER).sees("Offset");
    terminal.press(ENTER).sees("000000  00 00 00 00").sees("the registry");
    registry.state().silent_until = None;
    terminal.sees("Avro shop.Order, schema").sees(r#""total": -12345678901234567890.10"#).press(ESC);
    terminal.until("the labels", |screen| screen.contains("globex") && !screen.contains("could not be decoded"));
}

#[test]
fn a_discovered_topic_is_filtered_with_no_profile() {
    let (registry, (shop, ..)) = (StandInRegistry::start(), parked(written().records("orders")));
    let parkwatch = parkwatch(&["--registry", &registry.url, "--pipeline", &shop.dlq]);
    assert_eq!(parkwatch.json(&["parks", "--filter", ".account = acme"])["total"], 2);
}

#[test]
fn an_envelope_gives_up_its_bytes_and_never_its_json() {
    let (registry, shop) = (StandInRegistry::start(), Shop { topic: written().origin.clone(), ..Shop::new() });
    kafka().create_topic(&shop.topic, 1);
    shop.orders(1);
    kafka().produce(&shop.dlq, written().records("envelopes"));
    let _consumer = shop.consumer(&shop.billing, |_| None);
    let with_payload = |path: &str| {
        let format = format!("reason = '.error'\norigin_topic = '.topic'\npayload = '{path}'\nkeeps_headers = true");
        shop.parkwatch(&shop.custom("own", &shop.billing, &format))
    };
    with_payload(".original").run(&DRY_RUN).prints("Nothing to send");
    with_payload(".original").run(&["parks"]).prints("in a value that could not be decoded");
    for path in [".summary", ".summary.n", "."] {
        let parkwatch = with_payload(path).args(&["--registry", &registry.url]);
        parkwatch.run(&["parks"]).prints("only a field of bytes or a string can be sent");
        assert_eq!(first_plan(&parkwatch.json(&START)), "0 planned, 1 unreadable", "{path}");
    }
    let parkwatch = with_payload(".original").args(&["--registry", &registry.url]);
    parkwatch.run(&["parks"]).prints("no stock");
    parkwatch.run(&START).exits(0);
    assert_eq!(Vec::from_iter(shop.sent().into_iter().map(|it| it.value.unwrap())), [b"\x00\xff raw"]);

    let envelope = written().records("envelopes").remove(0);
    let (id, body) = envelope.value.as_ref().unwrap().split_at(5);
    let in_header = Rec { value: Some(body.to_vec()), ..envelope.clone() }.key("other").header("__value_schema_id", id);
    kafka().produce(&shop.dlq, [in_header]);
    parkwatch.run(&START).exits(0);
    let sent = shop.sent().remove(1);
    assert_eq!(sent.value.unwrap(), b"\x00\xff raw");
    assert!(sent.headers.iter().all(|(name, _)| name != b"__value_schema_id"), "that names the envelope's schema");
}

#[test]
fn an_edited_avro_value_is_encoded_again_and_a_successor_needs_its_schema() {
    let (registry, (shop, orders, parkwatch)) = (StandInRegistry::start(), parked(written().records("orders")));
    let with = parkwatch(&["--registry", &registry.url]);
    with.run(&[&START[..], &["--edit", ".account = 7"]].concat()).exits(1).prints("breaks the schema");
    let edit = ["--edit", r#"if .account == "acme" then .account = "ACME" else . end"#, "--canary", "1"];
    let mut holder = with.spawn(&[&START[..], &edit].concat());
    shop.await_sent(1);
    holder.signal(libc::SIGINT);
    holder.wait().exits(1).prints("2 change, 4 stay the same, 0 fail");

    let (_consumer, run) = (shop.consumer(&shop.billing, |_| None), run_id(&latest_run(&with)));
    parkwatch(&[]).run(&["replay", "resume", &run, "--yes"]).exits(1).warns("the run's edit cannot be made here");
    with.run(&["replay", "resume", &run, "--yes"]).exits(0).prints("6 confirmed");
    let expected = orders.iter().map(|order| {
        let mut value = order.value.clone().unwrap();
        value.windows(4).position(|it| it == b"acme").inspect(|at| value[*at..at + 4].make_ascii_uppercase());
        value
    });
    assert_eq!(Vec::from_iter(shop.sent().into_iter().flat_map(|it| it.value)), Vec::from_iter(expected));
}
