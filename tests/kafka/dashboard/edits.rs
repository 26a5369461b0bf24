//! Edits and targets in the plan dialog, and an edit by hand with a script as the editor.

use std::path::PathBuf;

use crate::dead_letters::shop::{Shop, count};
use crate::support::{Parkwatch, Rec, StandIn, Terminal, kafka, unique, wait_for, wait_until};

const WRONG: &str = r#"{"id":1669859068457630240, "price":1.10,"currency":"EURO","city":"K\u00f6ln"}"#;
const MENDED: &str = r#"{"id":1669859068457630240, "price":1.10,"currency":"EUR","city":"K\u00f6ln"}"#;
const CTRL_U: &str = "\x15";

fn shop_with_parks(values: &[&str]) -> (Shop, Parkwatch, StandIn) {
    let shop = Shop::new();
    shop.park(&shop.billing, &shop.consumed(values.iter().map(|value| Rec::new(value).header("stale", "1"))));
    let (parkwatch, consumer) =
        (shop.parkwatch(&shop.spring("billing", &shop.billing)), shop.consumer(&shop.billing, |_| None));
    (shop, parkwatch, consumer)
}

fn open_parks(parkwatch: &Parkwatch, args: &[&str]) -> Terminal {
    let mut terminal = parkwatch.terminal(args, 80, 24);
    terminal.sees("no stock").press("3").sees("Parks by").sees("expires");
    terminal
}

fn open_record(parkwatch: &Parkwatch, args: &[&str]) -> Terminal {
    let mut terminal = open_parks(parkwatch, args);
    terminal
        .press("\r")
        .until("the list of parks", |screen| !screen.contains("Parks by") && screen.contains("waiting"));
    terminal.press("\r").sees("Headers").sees("v edit");
    terminal
}

/// The script gets the file as `$2`, and has noted its path and modes before `body` runs.
fn with_editor(parkwatch: &Parkwatch, body: &str) -> Parkwatch {
    let notes = r#"stat -c %a "$2" "$(dirname "$2")" >modes; echo "$2" >path"#;
    let script = parkwatch.write("my editor.sh", format!("{notes}\n{body}\n"));
    let home = parkwatch.home().to_str().unwrap();
    parkwatch.clone().env("TMPDIR", home).env("EDITOR", "false").env("VISUAL", &format!("sh '{script}' --wait"))
}

fn editors_folder(parkwatch: &Parkwatch) -> PathBuf {
    let noted = || std::fs::read_to_string(parkwatch.home().join("path")).ok().filter(|path| path.ends_with('\n'));
    PathBuf::from(wait_for("the editor", noted).trim()).parent().unwrap().into()
}

#[test]
fn a_plan_takes_a_program_and_headers_and_sends_what_its_diff_showed() {
    let (shop, parkwatch, _consumer) = shop_with_parks(&[WRONG, r#"{"currency":"EUR"}"#, "not json"]);
    let mut terminal = open_parks(&parkwatch, &[]);
    terminal.press("r").sees("Send 3 records").press("e").sees("The ledger keeps it");
    terminal.press(".at = now\r").sees("✗").sees("clock").sees("jq: .at = now");
    terminal.press(CTRL_U).press(".currency = \"EUR\"\r").sees("1 changes, 1 stays the same, 1 fails");
    terminal.sees(r#"-    "currency": "EURO""#).sees(r#"+    "currency": "EUR""#).sees("▲ Edit fails");
    // The yes comes while the new plan is being made, and must not start the old one.
    terminal.press("+mended=by me\ry").sees("2 change, 0 stay the same, 1 fails");
    terminal.press("-stale\r").sees("-  header stale: 1").sees("Send 2 records").sees("[ No ]");
    assert_eq!(count(&shop.ledger), 0);
    terminal.press("y").sees("✓ done").sees("billing parks, edited").sees("jq: .currency");
    let sent = shop.sent();
    assert_eq!(Vec::from_iter(sent.iter().map(Rec::text)), [MENDED, r#"{"currency":"EUR"}"#]);
    assert!(sent.iter().all(|it| it.header_text("mended") == Some("by me") && it.header_text("stale").is_none()));
}

#[test]
fn another_target_gets_copies_until_a_group_is_named_to_settle_them() {
    let (shop, parkwatch, _consumer) = shop_with_parks(&[WRONG]);
    let (scratch, private, mender) = (unique("scratch"), unique("private"), unique("mender"));
    [&scratch, &private].into_iter().for_each(|topic| kafka().create_topic(topic, 1));
    kafka().commit_ends(&mender, &private);
    let _mender = StandIn::start(kafka(), &mender, &private, |_, _| true);
    let mut terminal = open_parks(&parkwatch, &[]);
    terminal.press("r").sees("Send 1 record").press(&format!("t{}\r", shop.ledger)).sees("refused");
    terminal.press(&format!("t{CTRL_U}\r")).sees("Send 1 record");
    terminal.press(&format!("t{scratch}\r")).sees("Copy 1 record").sees("▲ Copies").sees("Yes, copy");
    terminal.press("y").sees("✓ done").sees("billing copies").sees("their parks keep waiting");
    assert!(!terminal.text().contains("confirmed"), "{}", terminal.text());
    assert_eq!(parkwatch.json(&["parks"])["waiting"], 1);

    terminal.press("3").sees("Parks by").press("r").sees("Send 1 record");
    terminal.press(&format!("t{private}\r")).sees("Copy 1 record").press(&format!("S{mender}\r")).sees("Yes, send");
    terminal.press("y");
    wait_until("the park to settle", || parkwatch.json(&["parks"])["waiting"] == 0);
    for topic in [&scratch, &private] {
        assert_eq!(Vec::from_iter(kafka().read_all(topic).iter().map(Rec::text)), [WRONG]);
    }
    assert_eq!(shop.sent(), []);
}

#[test]
fn the_failed_groups_own_retry_topic_is_the_default_of_the_target() {
    let (shop, parkwatch, _consumer) = shop_with_parks(&[WRONG]);
    let (retry, retrier) = (format!("{}-retry", shop.topic), format!("{}-retry", shop.billing));
    kafka().create_topic(&retry, 1);
    kafka().commit_ends(&retrier, &retry);
    let _retrier = StandIn::start(kafka(), &retrier, &retry, |_, _| true);
    let mut terminal = open_parks(&parkwatch, &[]);
    terminal.press("r").sees("• Retry topic").press("t\r").sees("• Settled by").sees(&retrier);
    terminal.sees("[ No ]").press("y").sees("✓ done").sees(&retrier);
    assert_eq!((count(&retry), shop.sent().len()), (1, 0));
}

#[test]
fn an_editor_that_is_missing_or_a_value_that_is_not_json_gets_an_answer() {
    let (_shop, parkwatch, _consumer) = shop_with_parks(&[WRONG]);
    let mut terminal = open_record(&parkwatch.env("EDITOR", "no-such-editor"), &[]);
    terminal.press("v").sees("`no-such-editor` could not be run").press("r").sees("Send 1 record");
    let (_shop, parkwatch, _consumer) = shop_with_parks(&["plain text"]);
    open_record(&parkwatch, &[]).press("v").sees("cannot be edited by hand");
}

#[test]
fn an_edit_by_hand_survives_a_mistake_and_changes_only_what_was_typed() {
    let (shop, parkwatch, _consumer) = shop_with_parks(&[WRONG]);
    // It asks what to do, so that every key must reach it. The second time it saves as Notepad would.
    let script = r#"echo "editing $(grep currency "$2")"; read -r how; case $how in
        break) sed -i 's/"EURO"/"EUR/' "$2" ;;
        mend) sed -i 's/"EUR,/"EUR",/; s/$/\r/; 1s/^/\xef\xbb\xbf/' "$2" ;;
        fail) exit 3 ;;
    esac"#;
    let parkwatch = with_editor(&parkwatch, script);
    let mut terminal = open_record(&parkwatch, &[]);
    let mut edits = 0;
    let mut edit = |terminal: &mut Terminal, key: &str, typed: &str| {
        edits += 1;
        terminal.press(key).until("the editor", |screen| screen.matches("editing").count() == edits);
        assert!(terminal.is_cooked());
        terminal.press(typed);
    };
    edit(&mut terminal, "v", "nothing\r");
    terminal.sees("No value was changed").sees("Headers");
    assert_eq!(std::fs::read_to_string(parkwatch.home().join("modes")).unwrap(), "600\n700\n");
    edit(&mut terminal, "v", "\x03");
    terminal.sees("SIGINT");
    edit(&mut terminal, "v", "\x1afail\r");
    terminal.sees("exit status: 3");
    assert!(!editors_folder(&parkwatch).exists());
    edit(&mut terminal, "v", "break\r");
    terminal.sees("is not JSON").sees("Yes, edit again");
    edit(&mut terminal, "y", "mend\r");
    terminal.sees(r#"jq: .currency = "EUR""#).sees(r#"+    "currency": "EUR""#).sees("[ No ]");
    assert!(!editors_folder(&parkwatch).exists());
    terminal.press("y").sees("✓ done");
    assert_eq!(Vec::from_iter(shop.sent().iter().map(Rec::text)), [MENDED]);
    assert!(kafka().read_all(&shop.ledger).iter().all(|entry| !entry.text().contains("1669859068457630240")));
    assert!(terminal.press("q").wait().success() && terminal.is_cooked());
}

#[test]
fn a_run_goes_on_under_the_editor_and_a_hang_up_leaves_no_file() {
    let orders = Vec::from_iter((0..60).map(|id| format!(r#"{{"id":{id}}}"#)));
    let (shop, parkwatch, _consumer) = shop_with_parks(&Vec::from_iter(orders.iter().map(String::as_str)));
    let parkwatch = with_editor(&parkwatch, r#"trap '' HUP; touch "$2.swp"; echo editing; sleep 120"#);
    let mut terminal = open_parks(&parkwatch, &[]);
    terminal
        .press("r")
        .sees("Send 60 records")
        .press("=5\rC0\r")
        .sees("no canary")
        .sees("[ No ]")
        .press("y")
        .sees("● running");
    terminal.press("3").sees("Parks by").press("\r");
    terminal.until("the list of parks", |screen| !screen.contains("Parks by") && screen.contains("held"));
    terminal.press("\r").sees("Headers").press("v").sees("editing");
    assert!(shop.sent().len() < 60);
    shop.await_sent(60);
    let folder = editors_folder(&parkwatch);
    assert!(folder.exists());
    terminal.hang_up();
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(!folder.exists());
    assert_eq!(shop.sent_ids(), Vec::from_iter(0..60));
}

#[test]
fn read_only_an_edit_by_hand_gets_as_far_as_its_plan() {
    let (shop, parkwatch, _consumer) = shop_with_parks(&[WRONG]);
    let mut terminal = open_record(&with_editor(&parkwatch, r#"sed -i s/EURO/EUR/ "$2""#), &["--read-only"]);
    terminal.press("v").sees(r#"+    "currency": "EUR""#).sees("Read-only: nothing is written");
    assert!(terminal.press("y\rq").wait().success());
    assert_eq!((count(&shop.ledger), shop.sent().len()), (0, 0));
}
