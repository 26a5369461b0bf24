//! Confluent's serializers write, parkwatch's editor changes, and Confluent's deserializers read.

use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parkwatch::edit::{EditDiff, EditFailure, EditFailureCause, EditSpec, RecordEditor};
use parkwatch::kafka::{ClusterConfig, Topic};
use parkwatch::record::{Header, Outgoing};
use parkwatch::runtime::{Runtime, Secret};
use parkwatch::schema::{RegistrySettings, SchemaCatalog, SchemaSettings, SchemaWait, TopicDecoder, URL_PROPERTY};
use serde_json::{Value, json};

use super::registry::StandInRegistry;
use super::written::written;
use crate::support::{Rec, rig, rig_script};

fn decoder(registry: &StandInRegistry) -> TopicDecoder {
    let properties = [(URL_PROPERTY.to_owned(), Secret::new(&registry.url))].into();
    let cluster = ClusterConfig { name: "main".into(), brokers: String::new(), properties, proxy: None };
    let registries = [("main".into(), RegistrySettings::of(&cluster).unwrap().unwrap())].into();
    let settings = SchemaSettings { registries, files: Vec::new() };
    let catalog = SchemaCatalog::new(&Arc::new(Runtime::new(None, true).unwrap()), &settings);
    catalog.decoder(&Topic::on("main", "orders"), SchemaWait::Patiently)
}

fn outgoing(record: &Rec) -> Outgoing {
    let headers = record.headers.iter().map(|(name, value)| Header::new(name.clone(), value.clone().unwrap()));
    Outgoing { partition: None, key: record.key.clone(), value: record.value.clone(), headers: headers.collect() }
}

fn edit(program: &str, record: &Outgoing, schemas: &mut TopicDecoder) -> Result<Outgoing, EditFailure> {
    RecordEditor::new(&EditSpec::of_program(program)).unwrap().apply(record, schemas).map(|edited| edited.record)
}

/// Each record comes with the kind of deserializer that is to read it.
fn deserialized(registry: &StandInRegistry, records: &[(&str, Outgoing)]) -> Vec<Value> {
    let base64 = |bytes: Option<&[u8]>| BASE64_STANDARD.encode(bytes.unwrap());
    let record = |(kind, record): &(&str, Outgoing)| {
        let headers =
            record.headers.iter().map(|it| json!([str::from_utf8(&it.name).unwrap(), base64(it.value.as_deref())]));
        json!({"kind": kind, "value": base64(record.value.as_deref()), "headers": Vec::from_iter(headers)})
    };
    let mut python = Command::new(format!("{}/venv/bin/python", rig().var("CACHE")));
    python.arg(rig_script("deserializers.py")).args([&registry.url, &written().folder]);
    let output = python.arg(Value::from_iter(records.iter().map(record)).to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap().replace("NaN", "\"NaN\"");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

const ORDER_EDIT: &str = r#".id += 1 | del(.note) | .total = 12.5 | .placed = "2027-01-01T01:00:00.5+01:00"
    | .due = "2027-02-03" | .cutoff = "00:00:01" | .state = "NEW" | .items = [.items[1], {sku: "é", weight: 2}]
    | .gift.weight = 3 | .tags += {new: true} | del(.tags.z) | .blob = ("hi" | @base64)"#;
const PAYMENT_EDIT: &str = r#".id -= 1 | .state = "NEW" | .retry_count = -4 | del(.note) | .payer.name = "Bo"
    | .steps += [-5] | .labels["-8"] = "y" | del(.voucher) | .card = "" | .at = "1969-12-31T23:59:59.5Z"
    | .took = "0.25s" | .fee = 9 | .extra.list[1] = {k: false} | del(.extra.list[0]) | .detail.name = "Cy"
    | .amount.nanos = 5"#;

#[test]
fn confluents_deserializers_read_each_edit_and_nothing_else_differs() {
    let order = json!({
        "id": 1669859068457630241_i64, "note": null, "total": "12.50", "placed": "2027-01-01 00:00:00.500000+00:00",
        "due": "2027-02-03", "cutoff": "00:00:01", "state": "NEW", "gift": {"sku": "g", "weight": 3.0},
        "items": [{"sku": "b", "weight": "NaN"}, {"sku": "é", "weight": 2.0}], "tags": {"a": false, "new": true},
        "blob": "b'hi'",
    });
    let payment = json!({
        "id": "18446744073709551614", "state": null, "retry_count": -4, "note": null, "payer": {"name": "Bo"},
        "steps": ["-1", "4611686018427387904", "-5"], "labels": {"7": "x", "-8": "y"}, "voucher": null, "card": "",
        "at": "1969-12-31T23:59:59.500Z", "took": "0.250s", "fee": "9",
        "extra": {"list": [{"k": false}, "s", {"deep": true}]},
        "detail": {"@type": "type.googleapis.com/shop.Party", "name": "Cy"},
        "amount": {"currency_code": "EUR", "units": "12", "nanos": 5},
    });
    let cases = [
        ("orders", 0, "avro", ORDER_EDIT, order.clone()),
        ("orders-in-header", 0, "avro", ORDER_EDIT, order),
        ("deliveries", 0, "avro", r#".to.city = "Bonn""#, json!({"to": {"city": "Bonn"}})),
        ("invoices", 0, "json", r#".account = "globex""#, json!({"account": "globex"})),
        ("payments", 0, "payment", PAYMENT_EDIT, payment.clone()),
        ("payments-in-header", 0, "payment", PAYMENT_EDIT, payment),
        ("payments", 1, "payment", r#".payer.name = "Di""#, json!({"payer": {"name": "Di"}})),
        ("payments", 2, "line", r#".sku = "z""#, json!({"sku": "z"})),
        ("payments-in-header", 2, "line", r#".sku = "z""#, json!({"sku": "z"})),
    ];
    let registry = StandInRegistry::start();
    let (schemas, mut records) = (&mut decoder(&registry), Vec::new());
    for (name, at, kind, program, _) in &cases {
        let before = outgoing(&written().records(name)[*at]);
        assert_eq!(edit("walk(.)", &before, schemas).unwrap(), before, "{name}");
        let after = edit(program, &before, schemas).unwrap();
        assert_eq!((&after.key, &after.headers), (&before.key, &before.headers));
        records.extend([(*kind, before), (*kind, after)]);
    }
    let read = deserialized(&registry, &records);
    assert_eq!(read.len(), 2 * cases.len());
    for ((name, .., changes), pair) in cases.iter().zip(read.chunks(2)) {
        let [mut expected, mut after] = [0, 1].map(|at| pair[at].as_object().unwrap().clone());
        expected.extend(changes.as_object().unwrap().clone());
        [&mut expected, &mut after].into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        assert_eq!(after, expected, "{name}");
    }
    let diff = EditDiff::between(&records[4].1, &records[5].1, schemas).text_lines();
    assert_eq!(diff[2..4], [r#"-     "city": "Köln""#, r#"+     "city": "Bonn""#]);
}

#[test]
fn an_edit_is_checked_against_a_json_schema_and_its_references() {
    let registry = StandInRegistry::start();
    let invoice =
        json!({"required": ["total"], "properties": {"total": {"$ref": "money.json"}}, "additionalProperties": false});
    let money = json!({"type": "object", "properties": {"currency": {"enum": ["EUR", "USD"]}}});
    let references = json!([{"name": "money.json", "subject": "money", "version": 1}]);
    let reply = |schema: Value, references: Value| json!({"schemaType": "JSON", "schema": schema.to_string(), "references": references});
    registry.state().replies["/schemas/ids/900"] = reply(invoice, references);
    registry.state().replies["/subjects/money/versions/1"] = reply(money, json!([]));
    registry.state().replies["/schemas/ids/901"] = reply(json!({"$ref": "unlisted.json"}), json!([]));
    let (schemas, body) = (&mut decoder(&registry), r#" {"total": {"currency": "EURO", "units": 1.10}}"#);
    let framed = |id, body: &str| outgoing(&super::framed(id, body.as_bytes()));
    let mended = edit(r#".total.currency = "EUR""#, &framed(900, body), schemas);
    assert_eq!(mended, Ok(framed(900, &body.replace("EURO", "EUR"))));
    for (id, program, why) in [
        (900, ".total.units = 2", "it fails the schema's `enum`, at .total.currency"),
        (900, "{}", "a required field is missing, at .total"),
        (900, "{total: {}, (.total.currency): 1}", "the schema has no such field, at .*"),
        (901, "{}", "it cannot be checked: "),
    ] {
        let reason = edit(program, &framed(id, body), schemas).unwrap_err().reason;
        assert!(reason.starts_with(&format!("the result breaks the schema: {why}")), "{reason}");
    }
}

#[test]
fn a_registry_that_is_down_is_no_failure_of_the_record() {
    let registry = StandInRegistry::start();
    let cause = |record: &Rec| edit(".", &outgoing(record), &mut decoder(&registry)).unwrap_err().cause;
    assert_eq!(cause(&super::framed(999, b"\x02")), EditFailureCause::Setup);
    let mut cut = written().records("orders").remove(0);
    cut.value.as_mut().unwrap().pop();
    assert_eq!(cause(&cut), EditFailureCause::Record);
    registry.state().status = Some(503);
    for name in ["orders", "payments", "invoices"] {
        assert_eq!(cause(&written().records(name)[0]), EditFailureCause::Passing, "{name}");
    }
}
