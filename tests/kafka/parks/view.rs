use super::*;
use crate::support::keys::{ENTER, ESC};
use crate::support::{Terminal, wait_until};

fn open(parkwatch: &Parkwatch, columns: u16, rows: u16) -> Terminal {
    let mut terminal = parkwatch.terminal(&[], columns, rows);
    terminal.sees("Overview").press("3").sees("Parks by reason");
    terminal
}

fn lacks(words: &'static str) -> impl Fn(&str) -> bool {
    move |screen| !screen.contains(words)
}

#[test]
fn from_the_groups_to_one_record_and_its_copy() {
    let (lago, parkwatch) = lago_with("");
    let parks: Vec<_> = lago_parks(0..30).chain(lago_parks(27..28)).collect();
    kafka().produce(&lago.dlq, parks.clone());
    let mut terminal = open(&parkwatch, 80, 24);
    terminal.sees("31 parks  31 waiting").sees("build_enriched_event").sees("5 organizations: ");
    terminal.press("oo").sees("Parks by organization").sees("org-4").press("oooo").sees("fetch_subscription");
    terminal.press("j").sees("11 waiting").press(ENTER).sees("11 parks").sees(" 0:30 ").press(ENTER);
    terminal
        .sees("This event")
        .sees("at 0:27, waiting")
        .press("/amount")
        .press(ENTER)
        .sees(r#""amount": 1.10"#)
        .sees("1669859068457630240");
    terminal.press("h").sees("… 4 lines").press("c").sees("Copied");
    let copied = format!("\x1b]52;c;{}", BASE64_STANDARD.encode(parks[30].text()));
    wait_until("the clipboard's sequence", || String::from_utf8_lossy(&terminal.bytes()).contains(&copied));
}

#[test]
fn a_filter_has_completion_history_and_errors_and_exports_what_it_shows() {
    let (lago, parkwatch) = lago_with("");
    kafka().produce(&lago.dlq, lago_parks(0..30));
    let mut terminal = open(&parkwatch, 100, 30);
    terminal
        .sees("30 parks")
        .press("/tennant = 1")
        .press(ENTER)
        .sees("did you mean `tenant`")
        .press(ESC)
        .until("no error", lacks("did you"));
    terminal.press("/tena\t = org-1 and .event.transaction_id != tx-6").press(ENTER).sees("matches 5 of 30 parks");
    terminal
        .press(ESC)
        .until("no filter", lacks("matches"))
        .press("/\x1b[A")
        .press(ENTER)
        .sees("matches 5 of 30 parks");

    let path = parkwatch.write("out.jsonl", "mine");
    terminal.press("e").sees("JSON lines").press("\x15out.jsonl").press(ENTER).sees("Replace the file?").press(ENTER);
    terminal.until("the question to close", lacks("Replace the file?"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    terminal
        .press("e")
        .sees("JSON lines")
        .press("\x15out.jsonl")
        .press(ENTER)
        .sees("Replace the file?")
        .press("y")
        .sees("Wrote 5 parks");
    let transaction = |line| restored(line).json()["event"]["transaction_id"].as_str().unwrap().to_owned();
    let exported: Vec<_> = std::fs::read_to_string(&path).unwrap().lines().map(transaction).collect();
    assert_eq!(exported, ["tx-1", "tx-11", "tx-16", "tx-21", "tx-26"]);
}

#[test]
fn marks_stay_on_their_parks_when_rows_move_and_a_frozen_screen_bounds_a_selection() {
    let (lago, parkwatch) = lago_with("");
    kafka().produce(&lago.dlq, lago_parks(1..3));
    let mut terminal = open(&parkwatch, 80, 24);
    terminal.sees("2 parks").press(ENTER).sees(" 0:1 ").press(" ").sees("1 marked");
    kafka().produce(&lago.dlq, lago_parks(4..6));
    terminal.sees("4 parks").press("e").sees("JSON lines").press("\x15marked").press(ENTER).sees("Wrote 1 park");
    assert!(std::fs::read_to_string(parkwatch.home().join("marked")).unwrap().contains("tx-2"));
    terminal.press(ESC).until("no marks", lacks("1 marked")).press("f").sees("FROZEN");
    kafka().produce(&lago.dlq, lago_parks(7..9));
    terminal.press("e").sees("JSON lines").press("\x15seen").press(ENTER).sees("Wrote 4 parks");
}

#[test]
fn a_search_of_bodies_streams_and_can_be_stopped() {
    let (lago, parkwatch) = lago_with("");
    // One batch each, so that the budget can slow the reading.
    (0..100).for_each(|n| drop(kafka().produce(&lago.dlq, lago_parks(n * 10..n * 10 + 10))));
    let mut terminal = open(&parkwatch.args(&["--budget", "100KB"]), 100, 30);
    terminal.sees("reading lago").sees("1,000 parks").press("/has .event").press(ENTER).sees("searching records");
    terminal.until("early matches", |screen| screen.contains("build_enriched_event") && screen.contains("so far"));
    terminal.press(ESC).sees("not searched yet");
}

#[test]
fn the_index_follows_retention_new_partitions_and_a_new_topic() {
    let (lago, parkwatch) = lago_with("");
    kafka().produce(&lago.dlq, lago_parks(0..30));
    let mut terminal = open(&parkwatch, 100, 30);
    terminal.sees("30 parks");
    kafka().expire(&lago.dlq, 0, 9);
    terminal.sees("21 parks");
    kafka().grow_topic(&lago.dlq, 2);
    fresh().produce(&lago.dlq, lago_parks(30..32).map(|park| park.partition(1)));
    terminal.sees("23 parks");
    kafka().delete_topic(&lago.dlq);
    kafka().create_topic(&lago.dlq, 2);
    fresh().produce(&lago.dlq, lago_parks(0..90).zip(0..).map(|(park, n)| park.partition(n % 2)));
    terminal.sees("90 parks");
    kafka().delete_topic(&lago.dlq);
    terminal.sees("does not exist");
}

#[test]
fn odd_records_open_without_reaching_the_terminal() {
    let (lago, parkwatch, records) = odd_pipeline();
    let mut terminal = open(&parkwatch, 80, 24);
    terminal.sees("10 parks").press("6").sees("Tail").press("l").sees(&lago.dlq).sees(" 0:9 ");
    let words =
        ["a: 2", "ff 00 62", "a tombstone", "(0 bytes)", "20,000 bytes", "1b 5b 32 4a", "1.10", "10,000,002 bytes"];
    for (offset, words) in (1..records.len()).zip(words) {
        terminal
            .press("J")
            .sees("Jump to")
            .press(&format!("#0:{offset}"))
            .press(ENTER)
            .sees(&format!("from offset {offset}"))
            .sees(" 0:9 ");
        terminal
            .press(ENTER)
            .sees(words)
            .press("x")
            .sees("raw ─")
            .press("x")
            .sees("hex ─")
            .press(ESC)
            .sees("from offset");
    }
    for (columns, rows) in [(7, 2), (41, 13), (300, 9), (80, 24)] {
        terminal.resize(columns, rows);
        for keys in ["3", "\r", "\r", "6"] {
            let before = terminal.bytes().len();
            terminal.press(keys).press("\x0c");
            wait_until("a frame", || terminal.bytes().len() > before);
        }
    }
    terminal.press("33").sees("Parks by reason");
    let written = String::from_utf8_lossy(&terminal.bytes()).into_owned();
    assert!(!["\x1b]0;title", "\x1b[5m", "\u{9b}", "\u{202e}"].iter().any(|sequence| written.contains(sequence)));
    kafka().delete_topic(&lago.dlq);
}
