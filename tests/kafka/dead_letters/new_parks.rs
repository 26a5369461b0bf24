//! A replayed record that parks again is recognised by parkwatch's headers, its origin or its bytes, or not called done.

use super::shop::{START, Shop, fields, id, latest_run, run_id};
use crate::support::{Parkwatch, Rec, kafka, unique};

/// What a custom consumer keeps of a record when it parks it.
#[derive(Clone, Copy, Debug)]
pub enum Keeps {
    /// Its headers. The value is wrapped, and its numbers are written anew.
    Headers,
    /// Its partition and offset, with the value rewritten likewise.
    Origin,
    /// Its key and value.
    Bytes,
    /// The failure is written into the value.
    Nothing,
}

impl Keeps {
    pub fn park(self, record: &Rec) -> Rec {
        let bare = Rec { key: record.key.clone(), ..Rec::new(record.text()) }.header("why", "no stock");
        let with = |value: String| Rec { value: Some(value.into()), ..bare.clone() };
        let wrapped = with(format!(r#"{{"payload":{{"id":{},"seen_at":{}}}}}"#, id(record), record.offset));
        match self {
            Self::Headers => Rec { headers: [record.headers.clone(), bare.headers].concat(), ..wrapped },
            Self::Origin => wrapped.header("partition", "0").header("offset", record.offset.to_string()),
            Self::Bytes => bare,
            Self::Nothing => with(format!(r#"{{"id":{},"why":"failed at {}"}}"#, id(record), record.offset)),
        }
    }

    /// A shop whose billing group has parked this many orders, and a profile that describes them.
    pub fn shop(self, orders: u32) -> (Shop, Parkwatch) {
        let shop = Shop::new();
        kafka().produce(&shop.dlq, shop.orders(orders).iter().map(|order| self.park(order)));
        let format = match self {
            Self::Headers => "reason = 'header.why'\npayload = '.payload'",
            Self::Origin => {
                "reason = 'header.why'\npayload = '.payload'\n\
                 origin_partition = 'header.partition'\norigin_offset = 'header.offset'"
            }
            Self::Bytes => "reason = 'header.why'",
            Self::Nothing => "reason = '.why'",
        };
        let parkwatch = shop.parkwatch(&shop.custom("own", &shop.billing, format));
        (shop, parkwatch)
    }
}

fn a_consumer_that_parks_everything_again_fails_the_canary(keeps: Keeps) {
    let (shop, parkwatch) = keeps.shop(60);
    let failing = shop.consumer(&shop.billing, move |order| Some(keeps.park(order)));
    parkwatch.run(&START).exits(1).warns("the canary of 10 failed: 10 re-parked");
    assert_eq!(shop.sent_ids(), Vec::from_iter(0..10));
    drop(failing);

    let _mended = shop.consumer(&shop.billing, |_| None);
    let id = run_id(&latest_run(&parkwatch));
    parkwatch.run(&["replay", "resume", &id, "--yes"]).exits(1).prints("60 sent: 50 confirmed, 10 re-parked");
    parkwatch.run(&[&START[..], &["--run", &id]].concat()).exits(0).prints("10 sent: 10 confirmed");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "70 0");
}

#[test]
fn a_new_park_is_recognised_by_the_runs_headers() {
    a_consumer_that_parks_everything_again_fails_the_canary(Keeps::Headers);
}

#[test]
fn a_new_park_is_recognised_by_its_origin() {
    a_consumer_that_parks_everything_again_fails_the_canary(Keeps::Origin);
}

#[test]
fn a_new_park_is_recognised_by_its_bytes() {
    a_consumer_that_parks_everything_again_fails_the_canary(Keeps::Bytes);
}

#[test]
fn where_no_new_park_could_be_recognised_records_are_only_consumed_and_the_canary_waits() {
    let (shop, parkwatch) = Keeps::Nothing.shop(60);
    let _consumer = shop.consumer(&shop.billing, |order| Some(Keeps::Nothing.park(order)));
    parkwatch.run(&START).exits(1).prints("records end as consumed").warns("resume to send the other 50");
    let run = latest_run(&parkwatch);
    assert_eq!(fields(&run, "state guard sent consumed confirmed"), "paused review 10 10 0");
    parkwatch.run(&["replay", "resume", &run_id(&run), "--yes"]).exits(0).prints("60 sent: 60 consumed");
    assert_eq!(fields(&parkwatch.json(&["parks"]), "total waiting"), "120 60");
}

#[test]
fn on_a_terminal_a_canary_that_was_only_consumed_asks_before_the_rest_goes() {
    for (answer, sent) in [("n\r", 10), ("y\r", 12)] {
        let (shop, parkwatch) = Keeps::Nothing.shop(12);
        let _consumer = shop.consumer(&shop.billing, |_| None);
        let mut terminal = parkwatch.terminal(&["replay", "start"], 200, 50);
        terminal.sees("[y/N]").press("y\r").sees("Send the other 2 records");
        assert_eq!(shop.sent().len(), 10);
        assert_eq!((terminal.press(answer).wait().success(), shop.sent().len()), (sent == 12, sent));
    }
}

#[test]
fn a_park_that_may_be_a_sent_record_with_another_value_or_key_keeps_it_from_being_confirmed() {
    let changes: [fn(Rec) -> Rec; 3] = [
        |park| Rec { value: Some(park.text().replace(':', ": ").into()), ..park },
        |park| park.key(unique("key")),
        |park| Rec { value: Some(park.text().replace(':', ": ").into()), ..park.key(unique("key")) },
    ];
    for change in changes {
        let (shop, parkwatch) = Keeps::Bytes.shop(12);
        let _consumer = shop.consumer(&shop.billing, move |order| Some(change(Keeps::Bytes.park(order))));
        parkwatch.run(&START).exits(1);
        assert_eq!(fields(&latest_run(&parkwatch), "guard sent confirmed"), "review 10 0");
    }
}

#[test]
fn a_record_on_a_retry_topic_that_is_not_recognised_keeps_sent_ones_from_being_confirmed() {
    let (shop, parkwatch) = Keeps::Bytes.shop(12);
    let retry = format!("{}-retry", shop.topic);
    kafka().create_topic(&retry, 1);
    kafka().commit_ends(&format!("{}-retry", shop.billing), &retry);
    let _consumer = shop.consumer(&shop.billing, move |order| {
        kafka().produce(&retry, [Rec::new(format!(r#"{{"due":1,"payload":{}}}"#, order.text()))]);
        None
    });
    parkwatch.run(&START).exits(1);
    assert_eq!(fields(&latest_run(&parkwatch), "guard sent confirmed"), "review 10 0");
}

#[test]
fn a_park_of_equal_bytes_counts_against_one_record() {
    let shop = Shop::new();
    let twins = shop.consumed([Rec::new("same"), Rec::new("same")]);
    kafka().produce(&shop.dlq, twins.clone());
    let _consumer = shop.consumer(&shop.billing, move |record| (record.offset == 2).then(|| twins[0].clone()));
    let parkwatch = shop.parkwatch(&shop.custom("own", &shop.billing, "reason = 'header.why'"));
    parkwatch.run(&[&START[..], &["--canary", "1"]].concat()).exits(1);
    parkwatch.run(&["replay", "resume", &run_id(&latest_run(&parkwatch)), "--yes"]).exits(1);
    assert_eq!(fields(&latest_run(&parkwatch), "state confirmed reparked"), "incomplete 1 1");
}
