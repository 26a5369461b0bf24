//! Tail and its filter, on records that can be decoded.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::registry::StandInRegistry;
use super::written::{schema_file, written};
use super::{ORDER, lines, offsets, parkwatch, tail, topic_with};
use crate::support::{Parkwatch, Rec, kafka};

const PAYMENT: &str = r#"{"account":"acme","id":18446744073709551615,"state":"PAID","retry_count":-3,"note":"","payer":{"name":"Ann"},"steps":[-1,4611686018427387904],"labels":{"7":"x"},"voucher":"/wA=","at":"2026-03-05T08:40:00.123Z","took":"-1.5s","fee":0,"extra":{"list":[1.5,null,"s",{"deep":true}]},"detail":{"@type":"type.googleapis.com/shop.Party","name":"Ann"},"amount":{"currency_code":"EUR","units":12,"nanos":0}}"#;
const EMPTY_PAYMENT: &str = r#"{"account":"","id":0,"state":"NEW","retry_count":0,"steps":[],"labels":{}}"#;

#[test]
fn avro_is_json_to_tail_and_the_filter_in_both_framings() {
    let registry = StandInRegistry::start();
    let parkwatch = parkwatch(&["--registry", &registry.url]);
    for (name, path) in [("orders", "/schemas/ids/"), ("orders-in-header", "/schemas/guids/")] {
        let records = written().records(name);
        let topic = topic_with(records.clone());
        let all = tail(&parkwatch, &topic, "")
            .prints(&format!(r#""decoded_key":{{"shop":"north","n":0}},"decoded":{ORDER}"#));
        assert_eq!(lines(&all)[0]["value_base64"], BASE64_STANDARD.encode(records[0].value.as_ref().unwrap()));
        let asked = registry.take_paths();
        assert!(asked.len() == 2 && asked.iter().all(|asked| asked.starts_with(path)), "{asked:?}");
        for (filter, expected) in [
            (".id = 1669859068457630241", &[1][..]),
            ("initech and not .note = rush", &[5]),
            ("key.n >= 4 and key ~ north and .placed > 2026-03-05 and .items[].sku = b and .total < 0", &[4, 5]),
        ] {
            let found = tail(&parkwatch, &topic, filter).prints(r#""blob":"/wA=""#);
            assert_eq!(offsets(&found), expected, "{filter}");
        }
        parkwatch
            .run(&["tail", &topic, "--from", "start"])
            .exits(0)
            .prints(&format!(r#"{{"shop":"north","n":0}}  {ORDER}"#));
        registry.take_paths();
    }
}

#[test]
fn protobuf_is_read_with_its_imports_indexes_and_defaults() {
    let registry = StandInRegistry::start();
    let parkwatch = parkwatch(&["--registry", &registry.url]);
    for name in ["payments", "payments-in-header"] {
        let topic = topic_with(written().records(name));
        tail(&parkwatch, &topic, "").prints(PAYMENT).prints(EMPTY_PAYMENT).prints(r#""decoded":{"sku":"a"}"#);
        assert_eq!(offsets(&tail(&parkwatch, &topic, ".retry_count = 0 and .state = NEW and not has .note")), [1]);
        assert_eq!(offsets(&tail(&parkwatch, &topic, ".id = 18446744073709551615")), [0]);
    }
}

#[test]
fn avro_references_are_followed() {
    let (registry, topic) = (StandInRegistry::start(), topic_with(written().records("deliveries")));
    tail(&parkwatch(&["--registry", &registry.url]), &topic, "").prints(r#""decoded":{"to":{"city":"Köln"}}"#);
    assert_eq!(registry.take_paths()[1..], ["/subjects/shop%2Faddress/versions/1"]);
}

#[test]
fn with_no_registry_json_schema_is_read_and_the_rest_names_its_schema() {
    let orders = written().records("orders");
    let id = i32::from_be_bytes(orders[0].value.as_ref().unwrap()[1..5].try_into().unwrap());
    let topic = topic_with([written().records("invoices"), orders].concat());
    let found = tail(&parkwatch(&[]), &topic, "not .account = globex").warns("6 records could not be decoded");
    assert_eq!(offsets(&found.warns(&format!("schema {id} needs a registry or a file: give --registry URL"))), [0]);
    parkwatch(&[]).run(&["tail", &topic, "--from", "start"]).exits(0).prints(&format!("(schema {id})"));
}

#[test]
fn local_files_read_framed_and_bare_records() {
    let bare = |name| written().records(name).into_iter().map(|record| Rec { headers: Vec::new(), ..record });
    let orders = topic_with(written().records("orders").into_iter().chain(bare("orders-in-header")));
    let (key, value) = (schema_file("order-key.avsc"), format!("{orders}={}", schema_file("order.avsc")));
    let found = tail(&parkwatch(&["--schema", &value, "--key-schema", &key]), &orders, "key.n = 0 and .account = acme");
    assert_eq!(offsets(&found.prints(ORDER)), [0, 6]);

    let payments =
        topic_with(written().records("payments").into_iter().take(1).chain(bare("payments-in-header").take(1)));
    for file in [schema_file("payment.proto"), format!("{}/payment.desc", written().folder)] {
        let found = tail(&parkwatch(&["--schema", &format!("{file}#Payment")]), &payments, "");
        assert_eq!(found.stdout.matches(PAYMENT).count(), 2, "{}", found.stdout);
        parkwatch(&["--schema", &file]).run(&["tail", &payments]).exits(2).warns("one of: shop.Payment, shop.Refund");
    }

    let deliveries = topic_with(written().records("deliveries"));
    let [file, import] = ["delivery.avsc", "address.avsc"].map(schema_file);
    let table = format!("[[schemas]]\ntopics = ['schemas-*']\nfile = '{file}'\n");
    let profile = |more: &str| Parkwatch::with_profile(&format!("{}{table}{more}", kafka().profile("none")));
    let found = tail(&profile(&format!("imports = ['{import}']")), &deliveries, "");
    assert_eq!(lines(&found)[0]["decoded"], json!({"to": {"city": "Köln"}}));
    profile("").run(&["tail", &deliveries]).exits(2).warns("delivery.avsc").warns("shop.Address");
}
