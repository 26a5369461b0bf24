//! Any filter tells a topic's new records from its old ones.

use serde_json::{Value, json};

use crate::fleet::pods::Ticker;
use crate::support::{Parkwatch, Rec, kafka, now_ms, rig, unique};

fn order(version: u8, client: &str) -> Rec {
    Rec::new(json!({ "version": version, "shop": { "region": "eu" } }).to_string()).header("client", client)
}

fn topic_of(records: impl IntoIterator<Item = Rec>) -> (String, Parkwatch) {
    let topic = unique("orders");
    kafka().create_topic(&topic, 2);
    kafka().produce(&topic, records);
    (topic, Parkwatch::new().args(&["-b", rig().var("BROKERS")]))
}

fn times(count: usize, record: Rec) -> impl Iterator<Item = Rec> {
    std::iter::repeat_n(record, count)
}

fn figures(report: &Value) -> Value {
    json!([report["wire"]["new"], report["wire"]["old"], report["wire"]["share"], report["verdict"]["answer"]])
}

#[test]
fn a_body_field_gives_the_share_and_who_sends_the_old_form() {
    let tombstone = Rec { value: None, ..order(1, "janitor") };
    let old = times(15, order(1, "app")).chain(times(5, order(1, "app").without_header("client")));
    let (topic, parkwatch) = topic_of(times(60, order(2, "web")).chain(old).chain([tombstone]));
    let rollout = ["rollout", "--from", "start", "--topic", &topic, "--new", ".version >= 2"];
    let by = [&rollout[..], &["--by", "header.client", "--by", ".shop.region"]].concat();
    let report = parkwatch.json(&by);
    assert_eq!(figures(&report), json!([60, 20, 0.75, "still_needed"]));
    let senders = report["wire"]["senders"].as_array().unwrap();
    let rows = Vec::from_iter(senders.iter().map(|row| json!([row["by"], row["count"]])));
    assert_eq!(rows, [json!(["app, eu", 15]), json!(["(none), eu", 5])]);
    let place = format!("{}:{}", senders[0]["sample"]["partition"], senders[0]["sample"]["offset"]);
    parkwatch.run(&["tail", &topic, "--offset", &place, "-n", "1"]).exits(0).prints(r#""version":1"#);
    let text = parkwatch.run(&by).exits(0).prints("the old form is still in use").prints("1 tombstone left out");
    assert!(!text.stdout.to_lowercase().contains("team"), "{}", text.stdout);
    let misspelt = parkwatch.run(&[&rollout[..], &["--by", "header.cleint"]].concat());
    misspelt.exits(0).prints("75").prints("no old record has `header.cleint`; did you mean `header.client`?");
}

#[test]
fn a_field_that_was_never_seen_gives_no_share_and_an_empty_side_gives_a_real_one() {
    let (topic, parkwatch) = topic_of(times(60, order(2, "web")));
    let run =
        |new: &str| parkwatch.run(&["rollout", "--json", "--from", "start", "--topic", &topic, "--new", new]).exits(0);
    assert_eq!(figures(&run(".version = 2").json()), json!([60, 0, 1.0, "can_go"]));
    assert_eq!(figures(&run(".version = 3").json()), json!([0, 60, 0.0, "still_needed"]));
    for (new, words) in [
        (".verison != 1", "no record read has `.verison`; did you mean `.version`?"),
        ("header.region = eu", "no record read has `header.region`; did you mean `.shop.region`?"),
        ("schema = 43", "no record read names a schema"),
    ] {
        assert_eq!(figures(&run(new).warns(words).json()), json!([null, null, null, "cannot_judge"]));
    }
}

#[test]
fn schema_ids_need_no_registry_but_fields_under_them_do() {
    let prefixed = |id: u8| Rec::new([0, 0, 0, 0, id, 2, 0xff]);
    let in_header = Rec::new([2, 0xff]).header("__value_schema_id", [0, 0, 0, 0, 43]);
    let (topic, parkwatch) = topic_of([prefixed(42), prefixed(43), prefixed(43), in_header]);
    let report =
        |new: &str| parkwatch.json(&["rollout", "--from", "start", "--topic", &topic, "--new", new, "--by", "schema"]);
    let by_id = report("schema = 43");
    assert_eq!(
        (figures(&by_id), &by_id["wire"]["senders"][0]["by"]),
        (json!([3, 1, 0.75, "still_needed"]), &json!("42"))
    );
    let by_field = report("not .legacy = true");
    assert_eq!((figures(&by_field), &by_field["wire"]["undecoded"]), (json!([0, 0, null, "cannot_judge"]), &json!(4)));
}

#[test]
fn too_few_records_or_a_consumer_that_is_behind_give_no_verdict() {
    let (topic, parkwatch) =
        topic_of([order(1, "app").at(now_ms() - 7_200_000).partition(0), order(2, "web").partition(0)]);
    let group = unique("billing");
    let lately = ["rollout", "--from", "1h", "--topic", &topic, "--new", ".version = 2"];
    parkwatch.run(&lately).exits(0).prints("cannot tell").prints("only 1 record came");
    kafka().produce(&topic, times(60, order(2, "web")));
    parkwatch.run(&lately).exits(0).prints("Verdict: everything has moved");
    kafka().commit(&group, &topic, &[(0, 0), (1, 0)]);
    let behind = parkwatch.run(&[&lately[..], &["--group", &group]].concat());
    behind.exits(0).prints("cannot tell").prints(&format!("{group} has yet to read records from 2h"));
    parkwatch
        .run(&[&lately[..], &["--group", "typo"]].concat())
        .exits(0)
        .prints("offsets of typo on this topic are unknown");
    kafka().expire(&topic, 0, 1);
    parkwatch.run(&lately).exits(0).prints("cannot tell").prints("retention may have deleted part of that time");
}

#[test]
fn several_rollouts_of_a_profile_share_a_topic_and_have_a_gate_and_a_view_each() {
    let (topic, _) = topic_of([]);
    let table =
        |name: &str, new: &str| format!("[rollouts.{name}]\ntopic = '{topic}'\nnew = '{new}'\nby = 'header.client'\n");
    let tables = table("clients", "has header.client") + &table("versions", ".version = 2");
    let parkwatch =
        Parkwatch::with_profile(&format!("{}[discovery]\nenabled = false\n{tables}", kafka().profile("unused")));
    let busy = topic.clone();
    let _traffic =
        Ticker::start(move || drop(kafka().produce(&busy, times(9, order(2, "web")).chain([order(1, "app")]))));
    let both = parkwatch.spawn(&["check", "--for", "3s", "--min-share", "95%", "--json"]);
    let one = parkwatch.spawn(&["check", "--for", "3s", "--wait", "30s", "--all-moved", "--rollout", "clients"]);
    let gates = both.wait().exits(1).json()["gates"].take();
    let results = Vec::from_iter(gates.as_array().unwrap().iter().map(|gate| json!([gate["rollout"], gate["result"]])));
    assert_eq!(results, [json!(["clients", "pass"]), json!(["versions", "fail"])]);
    one.wait().exits(0).prints("everything has moved");

    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("Rollout clients").press("2").sees("clients, 1 of 2").sees("None was in the old form");
    screen.press("n").sees("versions, 2 of 2").sees("the old form is still in use").sees("▸app");
    screen.press("\r").sees(r#""version": 1"#);
}

#[test]
fn a_wrong_definition_is_refused_with_its_place() {
    let parkwatch = Parkwatch::new().args(&["-b", rig().var("BROKERS")]);
    parkwatch.run(&["rollout", "--topic", "t", "--new", "tenant = 4"]).exits(2).warns("--new: wrong filter");
    parkwatch.run(&["rollout", "--topic", "t", "--new", "x", "--by", "client"]).exits(2).warns("give header.NAME");
    parkwatch.run(&["rollout", "--new-series", "a", "--old-series", "b"]).exits(2).warns("needs the pods' metrics");
    parkwatch.run(&["rollout", "--topic", &unique("missing"), "--new", "x", "--for", "1s"]).exits(3);
    let profile = Parkwatch::with_profile(&format!("{}[rollouts.a]\nnew = 'x'\n", kafka().profile("unused")));
    profile.run(&["rollout"]).exits(2).warns("`new` needs `topic`");
    profile.run(&["--topic", "t", "rollout"]).exits(2).warns("after the command");
}
