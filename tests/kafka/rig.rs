//! The rig itself, since every other test trusts it.

use crate::support::{ClickHouse, Rec, kafka, lago, unique, wait_until};

#[test]
fn records_come_back_as_they_were_sent() {
    let topic = unique("rig");
    kafka().create_topic(&topic, 2);
    let mut odd = Rec::default().partition(1).at(1_000).header(b"\xff", b"\xfe").header("a", "").header("a", "2");
    odd.headers.push((b"null".into(), None));
    let sent = [Rec::new("body").key("key").at(2_000), odd];
    assert_eq!(kafka().produce(&topic, sent.clone()), [0, 0]);
    assert_eq!(kafka().read_all(&topic), sent);
}

#[test]
fn the_stand_in_processor_enriches_and_commits() {
    let lago = lago::Pipeline::create(kafka());
    let _processor = lago.processor();
    kafka().produce(&lago.raw, [lago::Event::new("tx-1").raw()]);
    wait_until("the commit", || kafka().committed(&lago.group, &lago.raw) == [Some(1), Some(0), Some(0)]);
    assert_eq!(kafka().read_all(&lago.enriched)[0].json()["timestamp"], 1772700000.123);
}

#[test]
fn clickhouse_takes_parameters_and_fails_as_the_server_does() {
    let clickhouse = ClickHouse::with_lago_tables();
    let select = "SELECT {name:String} AS name FROM numbers(2) FORMAT JSONEachRow";
    let row = "{\"name\":\"o'clock\"}\n";
    assert_eq!(clickhouse.post("/?param_name=o'clock", select).unwrap(), (200, row.repeat(2)));
    assert_eq!(clickhouse.post("/", "SELECT * FROM nowhere").unwrap().0, 404);
    assert_eq!(clickhouse.post("/?user=reader&password=wrong", "SELECT 1").unwrap().0, 403);
    assert!(clickhouse.post("/?readonly=1", "DROP TABLE events_raw").unwrap().1.contains("READONLY"));
    assert_eq!(clickhouse.sql("SELECT count() FROM events_raw"), "0\n");

    clickhouse.fail_part_way("json", 0, 1);
    let (status, body) = clickhouse.post("/?param_name=o'clock", select).unwrap();
    assert!(status == 200 && body.starts_with(&format!("{row}{{\"exception\"")), "{body}");
    clickhouse.fail_part_way("tagged", 0, 1);
    assert!(clickhouse.post("/?param_name=x", select).is_err());
}
