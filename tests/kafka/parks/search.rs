//! A filter finds what the record view shows.

use crate::support::keys::ENTER;
use crate::support::{Parkwatch, Rec, kafka, unique};

/// A Spring pipeline with `park`, and one park that has nothing of note.
fn spring_with(park: impl FnOnce(Rec) -> Rec) -> (Parkwatch, String) {
    let dlq = unique("orders-dlt");
    kafka().create_topic(&dlq, 1);
    let plain = Rec::new("{}")
        .header("kafka_dlt-original-topic", "orders")
        .header("kafka_dlt-exception-fqcn", "org.example.StoreException")
        .header("kafka_dlt-exception-message", "could not save");
    kafka().produce(&dlq, [plain.clone(), park(plain)]);
    let table = format!("[pipelines.orders]\npreset = 'spring'\ndlq_topic = '{dlq}'\n");
    (Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + &table)), dlq)
}

#[track_caller]
fn assert_one_match((parkwatch, dlq): &(Parkwatch, String), filter: &str) {
    assert_eq!(parkwatch.json(&["parks", "--filter", filter])["total"], 1, "{filter}");
    let tailed = parkwatch.run(&["tail", dlq, "--from", "start", "--json", "--filter", filter]).exits(0);
    assert_eq!(tailed.json()["offset"], 1, "{filter}");
}

#[test]
fn text_is_found_behind_json_escapes() {
    let site =
        spring_with(|park| Rec { value: Some(br#"{"name":"M\u00fcller","url":"a.example\/x"}"#.into()), ..park });
    for filter in ["Müller", "\"a.example/x\"", "value:müller"] {
        assert_one_match(&site, filter);
    }
}

#[test]
fn a_packed_header_is_found_by_its_number() {
    let site = spring_with(|park| park.header("attempts", 3_i64.to_be_bytes()));
    for filter in ["header.attempts = 3", "header.attempts > 2"] {
        assert_one_match(&site, filter);
    }
}

#[test]
fn the_error_and_its_group_have_every_line_and_a_filter_may_name_the_first() {
    let message = "could not save\nDetail: duplicate key";
    let stack = format!("org.example.StoreException: {message}\n\tat a.B.c(B.java:1)\n");
    let site = spring_with(|park| {
        park.set_header("kafka_dlt-exception-message", message).header("kafka_dlt-exception-stacktrace", stack)
    });
    assert_one_match(&site, "error:duplicate");
    let parkwatch = site.0;
    let groups = parkwatch.json(&["parks"])["groups"].take();
    let reasons = ["StoreException: could not save …", "StoreException: could not save ¶ Detail: duplicate key"];
    assert_eq!([&groups[0]["reason"], &groups[1]["reason"]], reasons);
    assert_eq!(parkwatch.json(&["parks", "--filter", "reason = 'StoreException: could not save'"])["total"], 2);
    let exported = parkwatch.run(&["parks", "--filter", "offset = 1", "--export", "-"]).exits(0).json();
    assert_eq!(exported["park"]["error"], format!("StoreException: {message}"));
    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("q quit").press("3").sees("│▸").press("/offset = 1\r").sees("matches 1 of 2").press(ENTER);
    screen
        .sees("›")
        .sees("│▸")
        .press(ENTER)
        .sees("error           StoreException")
        .sees("                Detail: duplicate key");
}
