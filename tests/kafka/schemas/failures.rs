//! Registries that are down or wrong, and records that are hostile.

use serde_json::json;

use super::registry::StandInRegistry;
use super::written::written;
use super::{framed, lines, offsets, parkwatch, tail, topic_with};
use crate::support::{Rec, rig};

#[test]
fn a_registry_that_is_down_is_not_asked_for_each_record_and_the_filter_counts_them() {
    let registry = StandInRegistry::start();
    registry.state().status = Some(503);
    let topic = topic_with(written().records("orders").into_iter().cycle().take(600));
    let found = tail(&parkwatch(&["--registry", &registry.url]), &topic, "not .account = acme");
    assert_eq!(found.warns("600 records could not be decoded").warns("HTTP 503").stdout, "");
    assert!(registry.take_paths().len() <= 2);
    let first = parkwatch(&["--registry", &registry.url]).run(&["tail", &topic, "--from", "start", "-n", "1"]);
    first.exits(0).warns("1 record could not be decoded");

    registry.state().status = None;
    let both = format!("http://{},{}", rig().var("CLOSED_ADDRESS"), registry.url);
    assert_eq!(offsets(&tail(&parkwatch(&["--registry", &both]), &topic, ".account = acme")).len(), 200);
}

#[test]
fn false_ids_in_every_record_make_few_requests_and_hide_no_later_schema() {
    let registry = StandInRegistry::start();
    let orders = written().records("orders").into_iter().cycle().take(12);
    let topic = topic_with((1000..6000).map(|id| framed(id, b"noise")).chain(orders));
    let found = tail(&parkwatch(&["--registry", &registry.url]), &topic, ".account = initech");
    assert_eq!(offsets(&found.warns("5,002 records could not be decoded")), [5002, 5005, 5008, 5011]);
    assert!(registry.take_paths().len() <= 45);
}

#[test]
fn each_fault_of_a_schema_or_a_body_is_named_and_hides_no_other_record() {
    let registry = StandInRegistry::start();
    let referring = |to: &str| json!({"schema": "\"int\"", "references": [{"name": to, "subject": to, "version": 1}]});
    let mut replies = vec![
        ("/schemas/ids/901".to_owned(), referring("a")),
        ("/subjects/a/versions/1".into(), referring("b")),
        ("/subjects/b/versions/1".into(), referring("a")),
        ("/schemas/ids/902".into(), referring("chain0")),
        ("/schemas/ids/903".into(), referring("missing")),
        ("/schemas/ids/904".into(), json!({"schema": "[".repeat(10_000)})),
        ("/schemas/ids/905".into(), json!({"schema": "x".repeat(9_000_000)})),
        ("/schemas/ids/906".into(), json!({"schema": "message M { \u{1b}[2J", "schemaType": "PROTOBUF"})),
        ("/schemas/ids/907".into(), json!({"schema": "\"bytes\""})),
        ("/schemas/ids/908".into(), json!({"schema": "{}", "schemaType": "JSON"})),
    ];
    replies.extend((0..40).map(|n| (format!("/subjects/chain{n}/versions/1"), referring(&format!("chain{}", n + 1)))));
    replies.into_iter().for_each(|(path, reply)| registry.state().replies[path] = reply);
    let order = written().records("orders").remove(0);
    let cut = Rec::new(&order.value.as_ref().unwrap()[..17]);
    let topic = topic_with((901..=908).map(|id| framed(id, b"\xfe\xff\xff\xff\xff\x7f")).chain([cut, order]));
    let found = tail(&parkwatch(&["--registry", &registry.url]), &topic, "");
    let reasons = [
        "its references run in a circle",
        "deeper than the limit of 32",
        "version 1 of missing: it is not in the registry",
        "recursion limit",
        "larger than the limit",
        "schema 906 cannot be used",
        "is declared where 0 are left",
        "it is not JSON",
        "does not fit the body: a value of 4 bytes is declared where 2 are left, at .account",
    ];
    let lines = lines(&found);
    for (line, reason) in lines.iter().zip(reasons) {
        assert!(line["decode_error"].as_str().unwrap().contains(reason) && line.get("decoded").is_none(), "{line}");
    }
    assert_eq!(lines[9]["decoded"]["account"], "acme");
}
