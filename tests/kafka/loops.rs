//! Loops, from tag events on the topic and from definitions in a file or behind an API.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::posthog::{Pipeline, event, tag_change};
use crate::support::{Parkwatch, PrivateBroker, Rec, kafka, now_ms, rig};

/// Laps of the workflows `a` and `b`, a second apart, spread over `partitions` and newest first.
fn laps(team: u32, account: &str, count: i64, ago: i64, partitions: std::ops::Range<i32>) -> Vec<Rec> {
    let turn = |turn: i64| {
        let (tag, workflow) = if turn % 2 == 0 { ("x", "b") } else { ("y", "a") };
        let change = tag_change(team, account, tag, true, Some(workflow), now_ms() - ago - turn * 1000);
        change.partition(partitions.start + turn as i32 % partitions.len() as i32)
    };
    (0..2 * count).map(turn).collect()
}

fn flow(id: &str, name: &str, on: &str, sets: &str) -> Value {
    let filters = json!({"events": [{"id": "$account_tag_added"}], "properties": [{"key": "tag", "value": [on]}]});
    let inputs = json!({"tags": {"value": [sets]}, "tags_mode": {"value": "set"}});
    json!({
        "id": id, "name": name, "status": "active", "trigger": {"type": "event", "filters": filters},
        "actions": [{"config": {"template_id": "template-posthog-tag-account", "inputs": inputs}}],
    })
}

fn flows() -> Vec<Value> {
    let rows =
        [("a", "Tag VIP", "x", "y"), ("b", "Downgrade", "y", "x"), ("c", "Flag", "p", "q"), ("d", "Unflag", "q", "p")];
    rows.iter().map(|(id, name, on, sets)| flow(id, name, on, sets)).collect()
}

fn fields(list: &Value, names: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|row| names.iter().map(|&name| row[name].clone()).collect::<Value>()).collect()
}

#[test]
fn the_past_shows_what_is_live_what_has_ended_and_what_is_predicted() {
    let pipeline = Pipeline::create(kafka());
    let live = [laps(42, "acme", 4, 0, 0..3), laps(42, "basalt", 3, 0, 0..3)].concat();
    let sync = (0..400).map(|n| tag_change(7, &n.to_string(), "imported", true, Some("sync"), now_ms()));
    let noise = [event(42, "$account_tag_added"), Rec::new("\u{1b}[2J"), Rec::default()];
    let records = [laps(9, "old", 5, 3_600_000, 0..3), live.clone(), live, sync.collect(), noise.into()];
    kafka().produce(&pipeline.events, records.concat());
    let parkwatch = Parkwatch::with_profile(&pipeline.profile("no-ledger"));

    let found = parkwatch.json(&["loops", "--from", "start"]);
    assert_eq!(fields(&found["live"], &["team", "workflows", "accounts", "laps"]), json!([[42, ["a", "b"], 2, 4]]));
    assert_eq!(fields(&found["ended"], &["team"]), json!([[9]]));
    assert_eq!(fields(&found["bulk"], &["team", "per_minute"]), json!([[7, 400]]));
    assert_eq!((&found["cycles"], &found["unreadable_events"]), (&Value::Null, &json!(1)));

    let file = parkwatch.write("flows.json", json!(flows()).to_string());
    let found = parkwatch.json(&["loops", "--from", "30m", "--flows", &file]);
    assert_eq!(fields(&found["live"], &["workflows", "predicted"]), json!([[["a", "b"], "likely"]]));
    assert_eq!(fields(&found["cycles"], &["workflows"]), json!([[["c", "d"]]]));
    let text = parkwatch.run(&["loops", "--from", "30m", "--flows", &file]).exits(0);
    text.prints("LOOP team 42  Tag VIP → Downgrade → Tag VIP").prints("/project/42/workflows/a/workflow");
}

#[test]
fn the_view_explains_a_loop_on_a_new_partition_and_outlives_its_topic() {
    let pipeline = Pipeline::create(kafka());
    let parkwatch =
        Parkwatch::with_profile(&format!("[loops]\nurl = 'https://ph.example'\n{}", pipeline.profile("none")));
    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("Overview").press("5").sees("No loops in").sees("(all read)");

    kafka().grow_topic(&pipeline.events, 5);
    kafka().produce(&pipeline.events, laps(42, "\u{1b}[2Jacme", 3, 0, 3..5));
    screen.sees("a → b → a").sees("inferred from timing").sees("https://ph.example/project/42/workflows/a/workflow");
    screen.press("\r").sees("Timeline of Name of \\x1b[2Jacme").press("\u{1b}").sees("▲ LOOP");

    kafka().delete_topic(&pipeline.events);
    kafka().create_topic(&pipeline.events, 2);
    kafka().produce(&pipeline.events, laps(43, "basalt", 3, 0, 0..2).into_iter().map(|record| record.at(now_ms())));
    screen.sees("team 43");
}

/// Whatever tag is added, it adds a new one.
fn stamping() -> Value {
    let mut stamp = flow("s", "Stamp", "", "seen-{event.uuid}");
    stamp["trigger"]["filters"]["properties"] = json!([]);
    stamp["actions"][0]["config"]["inputs"]["tags_mode"] = json!("add");
    stamp
}

/// A person adds some tags to an account, and then the workflow `s` adds its own.
fn stamped(account: &str, by_person: i64, by_workflow: i64) -> Vec<Rec> {
    let add = |tag: String, who, ago: i64| tag_change(42, account, &tag, true, who, now_ms() - ago * 1000).partition(0);
    let first = (0..by_person).map(|n| add(format!("plan-{n}"), None, 20));
    first.chain((0..by_workflow).map(|n| add(format!("seen-{n}"), Some("s"), by_workflow - n))).collect()
}

#[test]
fn a_loop_that_makes_up_its_tags_is_caught_and_a_likely_cycle_shows_its_run() {
    let pipeline = Pipeline::create(kafka());
    let parkwatch = Parkwatch::with_profile(&pipeline.profile("none"));
    let mut rows = vec![stamping(), flows()[0].clone(), flows()[1].clone()];
    rows.iter_mut().zip([42, 7, 7]).for_each(|(row, team)| row["team_id"] = team.into());
    let file = parkwatch.write("flows.json", json!(rows).to_string());
    let mut screen = parkwatch.terminal(&["--flows", &file], 80, 24);
    screen.sees("Overview").press("5").sees("◆ likely").sees("◇ possible").sees("(all read)");
    screen.sees("An account has no tags. Someone adds x.").sees("Downgrade adds x, removes y").sees("It repeats.");

    kafka().produce(&pipeline.events, [stamped("answered", 6, 6), stamped("acme", 1, 4)].concat());
    screen.sees("▲ LOOP").sees("Stamp → Stamp").sees("4 laps, 1 account").sees("adds a templated tag");
    screen.press("\r").sees("+ seen-3");
    let found = parkwatch.json(&["loops", "--from", "start", "--flows", &file]);
    assert_eq!(fields(&found["live"], &["workflows", "accounts", "laps"]), json!([[["s"], 1, 4]]));
}

#[test]
fn a_loop_does_not_end_while_the_broker_is_silent() {
    let broker = PrivateBroker::new();
    let pipeline = Pipeline::create(&broker.kafka);
    let profile = format!("[loops]\nwindow = '15s'\n{}", pipeline.profile("none"));
    let mut screen = Parkwatch::with_profile(&profile).terminal(&[], 120, 30);
    screen.sees("Overview").press("5").sees("No loops in");
    broker.kafka.produce(&pipeline.events, laps(42, "acme", 3, -3000, 0..3));
    screen.sees("▲ LOOP      team 42");
    broker.control("kill");
    screen.until("20 s of silence", |text| (20..60).any(|age| text.contains(&format!("(all read), {age}s ago"))));
    assert!(screen.text().contains("▲ LOOP      team 42"), "{}", screen.text());

    broker.control("start");
    screen.sees("○ ended     team 42");
    broker.kafka.produce(&pipeline.events, laps(43, "basalt", 3, 0, 0..3));
    screen.sees("Live loop in team 43");
}

#[test]
fn a_file_needs_no_broker_and_its_faults_are_named() {
    let parkwatch = Parkwatch::new();
    let mut rows = flows();
    rows[3]["status"] = "draft".into();
    rows.push(json!({"id": "e", "name": "Odd", "status": "active", "trigger": 7, "actions": []}));
    let reply = serde_json::to_string_pretty(&json!({"count": 5, "next": null, "results": rows})).unwrap();
    let file = parkwatch.write("flows.json", format!("\u{feff}{}", reply.replace('\n', "\r\n")));
    let outcome = parkwatch.run(&["loops", "--flows", &file, "--json"]).exits(0).warns("1 workflow could not be read");
    let found = outcome.warns("e (Odd): its trigger").json();
    assert_eq!(
        (fields(&found["cycles"], &["workflows", "certainty"]), &found["live"]),
        (json!([[["a", "b"], "likely"]]), &Value::Null)
    );
    let change = |change: &str, tag: &str| json!({"change": change, "tag": tag});
    let runs = json!([
        {"workflow": {"id": "a", "name": "Tag VIP"}, "changes": [change("removed", "x"), change("added", "y")]},
        {"workflow": {"id": "b", "name": "Downgrade"}, "changes": [change("added", "x"), change("removed", "y")]},
    ]);
    assert_eq!(
        found["cycles"][0]["example"],
        json!({"starting_tags": [], "first_change": [change("added", "x")], "runs": runs, "repeats_from": 0, "grows": false})
    );
    parkwatch.run(&["loops", "--flows", &file]).exits(0).prints("Run 1   Tag VIP removes x, adds y");
    assert_eq!(parkwatch.json(&["loops", "--flows", &file, "--drafts"])["cycles"][1]["drafts"], json!(["d"]));

    let page = parkwatch.write("page.json", json!({"count": 9, "next": "more", "results": []}).to_string());
    parkwatch.run(&["loops", "--flows", &page]).exits(0).warns("only one page");
    let html = parkwatch.write("login.html", "<html>");
    parkwatch.run(&["loops", "--flows", &html]).exits(2).warns("login.html").warns("line 1");
    parkwatch.run(&["loops", "--flows", "nowhere.json"]).exits(2).warns("nowhere.json");
    parkwatch.run(&["loops"]).exits(2).warns("--flows");
}

#[test]
fn a_topic_that_cannot_be_read_is_not_called_free_of_loops() {
    let outcome = Parkwatch::new().run(&["-b", rig().var("CLOSED_ADDRESS"), "loops", "--for", "1h", "--json"]);
    assert_eq!(outcome.exits(3).warns(rig().var("CLOSED_ADDRESS")).json()["live"], Value::Null);
}

/// PostHog's API with two workflows a page. Its `next` and its redirects lead to a server that must never be asked.
struct Api {
    url: String,
    elsewhere: Server,
    /// What the second page answers, if not 200.
    fault: Arc<Mutex<Option<u16>>>,
}

impl Api {
    fn start() -> Self {
        let (server, elsewhere) = (Server::http("127.0.0.1:0").unwrap(), Server::http("127.0.0.1:0").unwrap());
        let (url, away) = (format!("http://{}", server.server_addr()), format!("http://{}/", elsewhere.server_addr()));
        let api = Self { url, elsewhere, fault: Arc::default() };
        let fault = api.fault.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let has_token = request.headers().iter().any(|header| header.value == "Bearer phx_s3cret");
                let query = request.url().strip_prefix("/api/projects/42/hog_flows/?limit=500&offset=").unwrap();
                let offset: usize = query.parse().unwrap();
                let code = if has_token { fault.lock().unwrap().filter(|_| offset > 0).unwrap_or(200) } else { 401 };
                let page =
                    json!({"count": 4, "next": (offset == 0).then_some(&away), "results": flows()[offset..offset + 2]});
                let response = Response::from_string(if code == 200 { page.to_string() } else { String::new() });
                let location = Header::from_bytes("Location", &*away).unwrap();
                drop(request.respond(response.with_status_code(code).with_header(location)));
            }
        });
        api
    }

    fn table(&self, token: &str) -> String {
        format!("[loops]\nurl = '{}'\nprojects = [42]\ntoken = '{token}'\nrefresh = '1s'\n", self.url)
    }
}

#[test]
fn the_api_is_read_whole_or_not_at_all_and_the_token_stays_home() {
    let api = Api::start();
    let parkwatch = Parkwatch::with_profile(&api.table("phx_s3cret"));
    let cycles = fields(&parkwatch.json(&["loops"])["cycles"], &["team", "workflows"]);
    assert_eq!(cycles, json!([[42, ["a", "b"]], [42, ["c", "d"]]]));
    for code in [302, 429, 500] {
        *api.fault.lock().unwrap() = Some(code);
        let outcome = parkwatch.run(&["loops", "--json"]).exits(3).warns(&format!("HTTP {code}"));
        assert!(outcome.json()["cycles"].is_null() && !outcome.stderr.contains("phx_"));
    }
    Parkwatch::with_profile(&api.table("wrong")).run(&["loops"]).exits(3).warns("HTTP 401");
    assert!(api.elsewhere.try_recv().unwrap().is_none());
}

#[test]
fn a_failed_refresh_leaves_the_last_set_marked_stale() {
    let api = Api::start();
    let profile = api.table("phx_s3cret") + &Pipeline::create(kafka()).profile("none");
    let mut screen = Parkwatch::with_profile(&profile).terminal(&[], 120, 30);
    screen.sees("Overview").press("5").sees("Flag → Unflag → Flag");
    *api.fault.lock().unwrap() = Some(401);
    screen.sees("Definitions are stale").sees("Flag → Unflag → Flag");
    *api.fault.lock().unwrap() = None;
    screen.until("the warning goes", |text| !text.contains("Definitions are stale"));
}
