//! A real Spring consumer that is stuck on a record which it cannot deserialize.

use super::consumers::Consumer;
use crate::support::keys::{ENTER, ESC};
use crate::support::{Parkwatch, Rec, kafka, wait_until};

#[test]
fn a_stuck_spring_consumer_is_freed_from_the_dashboard_and_the_record_is_mended_and_replayed() {
    let consumer = Consumer::typed_spring();
    let (topic, dlq, group) = (&consumer.topic, &consumer.dlq, &consumer.groups[0]);
    let order = |id: &str| Rec::new(format!(r#"{{"id":{id},"fault":"none"}}"#)).key("shop-1").partition(1);
    kafka().produce(
        topic,
        [order("0").partition(0), order("1"), order(r#"{"value":2}"#), order("3"), order("4").partition(2)],
    );
    wait_until("the consumer to be stuck", || kafka().committed(&group.name, topic)[1] == Some(1));

    let ledger = kafka().profile(&kafka().create_ledger());
    let pipeline = format!("[pipelines.shop]\npreset = 'spring'\ntopic = '{topic}'\ngroup = '{}'\n", group.name);
    let profile = format!("{ledger}[alerts]\nstalled_after = '2s'\n{pipeline}{}", group.hooks());
    let mut screen = Parkwatch::with_profile(&profile).terminal(&[], 120, 40);
    screen.sees("STALLED").press("!").sees("worst first").sees("x skip").press("x").sees(&format!("› {dlq}"));
    screen.press(ENTER).sees(r#"{"id":{"value":2},"fault":"none"}"#).sees("has 1 member").sees(&kafka().brokers);
    screen.press(ENTER).sees("[ No ]").press(ENTER).until("the dialog to close", |screen| !screen.contains("[ No ]"));
    assert_eq!(kafka().ends(dlq), [0, 0, 0]);

    screen.press("x").sees(&format!("› {dlq}")).press(ENTER).sees("Note (optional)").press("id is an object\r");
    screen.sees("[ No ]").press("y").sees(&format!("is parked at {dlq}:1:0")).sees("is done");
    screen.press(ENTER).sees("X skips").press("X").sees("id is an object").sees("stop: exit status: 0").press(ESC);
    wait_until("the orders behind it", || group.done() == [0, 1, 3, 4]);

    let discovering = Parkwatch::with_profile(&ledger).args(&["--pipeline", dlq]);
    let found = &discovering.json(&["pipelines"])["pipelines"][0];
    assert_eq!((&found["preset"], &found["waiting"], &found["ready"]), (&"parkwatch".into(), &1.into(), &true.into()));
    discovering.run(&["replay", "start", "--edit", ".id = .id.value", "--yes"]).exits(0).prints("1 confirmed");
    assert_eq!(group.done(), [0, 1, 2, 3, 4]);
    assert_eq!(discovering.json(&["parks"])["waiting"], 0);
}
