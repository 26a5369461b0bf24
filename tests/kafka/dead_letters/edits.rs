//! Replays with an edit, on pipelines that replay to the origin.

use super::originals::share_park;
use super::other_targets::{new_topic, reader};
use super::shop::{DRY_RUN, START, Shop, count, fields, first_plan, id, latest_run, run_id};
use crate::support::{Rec, kafka, wait_until};

const TO_EUR: [&str; 2] = ["--edit", r#"if .currency == "EURO" then .currency = "EUR" else . end"#];

/// Whatever parses and prints this changes it.
fn order(id: u32, currency: &str) -> Rec {
    let value =
        format!(r#"{{"id":{id}, "z":1.10,"currency":"{currency}","big":1669859068457630241,"s":"\u00e9\/body"}}"#);
    Rec::new(value).key(format!("order-{id}")).header("trace", [0xff]).header("old", "x")
}

#[test]
fn an_edited_replay_to_another_topic_is_killed_and_finished_by_another_process() {
    let (shop, private) = (Shop::new(), new_topic("private", 3));
    let currency = |id: u32| if id.is_multiple_of(3) { "USD" } else { "EURO" };
    shop.park(&shop.billing, &shop.consumed((0..300).map(|id| order(id, currency(id)))));
    let _consumer = reader(&shop.billing, &private);
    let table = shop.spring("billing", &shop.billing) + "[replay]\nlease = '3s'";
    let more = ["--to", &private, "--set-header", "mended=a=b", "--drop-header", "old", "--rate", "40"];
    let mut first = shop.parkwatch(&table).spawn(&[&START[..], &TO_EUR, &more].concat());
    wait_until("a batch in flight", || count(&private) >= 25);
    first.signal(libc::SIGKILL);
    assert!(count(&private) < 300);

    let successor = shop.parkwatch(&table);
    let run = run_id(&latest_run(&successor));
    successor.run(&["replay", "resume", &run, "--yes", "--rate", "0"]).exits(0).prints("300 sent: 300 confirmed");
    let mut sent = kafka().read_all(&private);
    sent.sort_by_key(id);
    let expected = (0..300).map(|id| {
        let mended = order(id, &currency(id).replace("EURO", "EUR")).without_header("old").header("mended", "a=b");
        mended.header("parkwatch-run", &run).header("parkwatch-origin", format!("{}:0:{id}", shop.dlq))
    });
    let bytes = |record: Rec| (record.key, record.value, record.headers);
    assert_eq!(Vec::from_iter(sent.into_iter().map(bytes)), Vec::from_iter(expected.map(bytes)));
    assert_eq!((shop.sent().len(), fields(&successor.json(&["parks"]), "waiting")), (0, "0".into()));

    let shown =
        successor.run(&["replay", "show", &run]).prints(TO_EUR[1]).prints("set header mended=a=b; drop header old");
    shown.prints(&format!("300 records to {private}, settled by {}", shop.billing)).prints("took over from");
    assert_eq!(successor.json(&["replay", "show", &run])["edit"]["program"], TO_EUR[1]);
    assert!(kafka().read_all(&shop.ledger).iter().all(|entry| !entry.text().contains("1669859068457630241")));
}

#[test]
fn the_plan_counts_and_shows_the_edit_and_a_park_that_it_fails_on_keeps_waiting() {
    let shop = Shop::new();
    let odd = [Rec::new("not json"), Rec::default().key("gone"), Rec::new("[1]")];
    shop.park(&shop.billing, &shop.consumed([order(0, "EURO"), order(1, "USD")].into_iter().chain(odd)));
    let (parkwatch, dry_run) =
        (shop.parkwatch(&shop.spring("billing", &shop.billing)), [&DRY_RUN[..], &TO_EUR].concat());
    let plan = parkwatch.run(&dry_run).exits(0).prints("1 changes, 1 stays the same, 3 fail").prints("for ever");
    assert!(plan.stdout.contains(r#""EURO""#) && !plan.stdout.contains('\x1b'), "{}", plan.stdout);
    let edit = parkwatch.json(&dry_run)["plans"][0]["edit"].clone();
    assert_eq!(fields(&edit, "changed unchanged failed"), "1 1 3");
    let changed = edit["samples"][0]["lines"].as_array().unwrap().iter().filter(|line| line["kind"] != "context");
    let changed = Vec::from_iter(changed.map(|line| fields(line, "kind text").replace(['\\', ' '], "")));
    assert_eq!(changed, ["removedcurrency:EURO", "addedcurrency:EUR"]);
    let mut terminal = parkwatch.terminal(&dry_run, 200, 50);
    assert_eq!(terminal.sees("Sample").exit_code(), Some(0));
    assert!(String::from_utf8_lossy(&terminal.bytes()).contains("\x1b[32m+"));

    let _consumer = shop.consumer(&shop.billing, |_| None);
    parkwatch.run(&[&START[..], &TO_EUR].concat()).exits(1).prints("2 confirmed").warns("the edit failed on 3 records");
    assert_eq!(first_plan(&parkwatch.json(&DRY_RUN)), "3 planned, 2 already-replayed");
}

#[test]
fn a_program_that_cannot_be_trusted_sends_nothing() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.orders(1));
    let parkwatch = shop.parkwatch(&shop.spring("billing", &shop.billing));
    let start = |flags: [&str; 2]| parkwatch.run(&[&START[..], &flags].concat());
    for program in [".a = ", ".at = now", ".home = env.HOME", "input"] {
        start(["--edit", program]).exits(2);
    }
    [["--set-header", "parkwatch-run=x"], ["--set-header", "x"], ["--drop-header", "parkwatch-origin"]]
        .into_iter()
        .for_each(|flags| drop(start(flags).exits(2)));
    for program in [r#"error("no")"#, "empty", "., .", "def f: f; f", "until(false; .)"] {
        start(["--edit", program]).exits(1).prints("1 edit-failed").warns("keep waiting");
    }
    assert_eq!((count(&shop.ledger), shop.sent().len()), (0, 0));
}

#[test]
fn a_holder_sends_no_bytes_but_those_that_were_planned() {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.consumed((0..3).map(|id| order(id, "EURO"))));
    let table = shop.spring("billing", &shop.billing);
    let mut holder = shop.parkwatch(&table).spawn(&[&START[..], &TO_EUR, &["--canary", "1"]].concat());
    shop.await_sent(1);
    holder.signal(libc::SIGINT);
    holder.wait().exits(1);

    let _consumer = shop.consumer(&shop.billing, |_| None);
    let differing = shop.parkwatch(&(table + "format.remove_headers = ['trace']"));
    let resumed = differing.run(&["replay", "resume", &run_id(&latest_run(&differing)), "--yes"]).exits(1);
    resumed.prints("2 records failed: its edit gave other bytes than the plan showed");
    assert_eq!((shop.sent_ids(), fields(&differing.json(&["parks"]), "waiting")), (vec![0], "2".into()));
}

#[test]
fn the_original_is_what_is_edited_and_a_new_park_of_it_is_recognised() {
    let shop = Shop::new();
    shop.consumed((0..2).map(|id| order(id, "EURO")));
    kafka().produce(&shop.dlq, (0..2).map(|offset| share_park(&shop.billing, &shop.topic, offset)));
    let (group, topic) = (shop.billing.clone(), shop.topic.clone());
    let _consumer =
        shop.consumer(&shop.billing, move |it| (id(it) == 1).then(|| share_park(&group, &topic, it.offset)));
    let parkwatch = shop.parkwatch(&shop.table("billing", "share-group", &shop.billing));
    parkwatch.run(&[&START[..], &TO_EUR].concat()).exits(1).prints("1 confirmed, 1 re-parked");
    assert_eq!(Vec::from_iter(shop.sent().into_iter().map(|it| it.value)), [0, 1].map(|id| order(id, "EUR").value));
}

#[test]
fn a_new_park_that_names_the_first_origin_is_known_by_its_edited_bytes() {
    let shop = Shop::new();
    let park = |record: &Rec| {
        let bare = Rec { headers: Vec::new(), timestamp: None, ..record.clone() };
        bare.header("error", "no").header("partition", "0").header("offset", id(record).to_string())
    };
    kafka().produce(&shop.dlq, shop.consumed((0..2).map(|id| order(id, "EURO"))).iter().map(park));
    let _consumer = shop.consumer(&shop.billing, move |record| (id(record) == 1).then(|| park(record)));
    let format = "reason = 'header.error'\norigin_partition = 'header.partition'\norigin_offset = 'header.offset'";
    let parkwatch = shop.parkwatch(&shop.custom("billing", &shop.billing, format));
    parkwatch.run(&[&START[..], &TO_EUR].concat()).exits(1).prints("1 confirmed, 1 re-parked");
}
