use super::*;
use crate::support::keys::{ENTER, ESC};
use crate::support::{Terminal, Transactions, posthog, unique, utc, wait_until};

/// Thirty events a minute apart, over three partitions, whose `n` counts up.
fn events() -> (posthog::Pipeline, Parkwatch, i64) {
    let (hog, start) = (posthog::Pipeline::create(kafka()), now_ms() - 3_600_000);
    let event =
        |n: i32| posthog::event_at(1 + n as u32 % 2, "e", &serde_json::json!({"n": n}), start + i64::from(n) * 60_000);
    kafka().produce(&hog.events, (0..30).map(|n| event(n).partition(n % 3)));
    let parkwatch = Parkwatch::with_profile(&hog.profile(&kafka().create_ledger()));
    (hog, parkwatch, start)
}

#[test]
fn tail_reads_from_a_time_or_an_offset_through_a_filter() {
    let (_hog, parkwatch, start) = events();
    let time = utc(start + 20 * 60_000, "%Y-%m-%dT%H:%M:%SZ");
    for (args, lines) in [
        (&["--from", "start"][..], 30),
        (&["--from", &time], 10),
        (&["--offset", "1:6"], 4),
        (&["--last", "2"], 6),
        (&["--from", "2h", "-n", "7"], 7),
        (&["--from", "start", "--filter", "header.team_id = 2 and .properties.n < 10"], 5),
    ] {
        let outcome = parkwatch.run(&[&["tail", "--json"], args].concat()).exits(0);
        assert_eq!(outcome.stdout.lines().map(restored).count(), lines, "{args:?}");
    }
    parkwatch.run(&["tail", "--filter", "team = 2"]).exits(2).warns("`header.team`");
    parkwatch.run(&["tail", &unique("missing")]).exits(3).warns("does not exist");
}

#[test]
fn last_counts_records_and_not_markers_aborted_records_or_open_transactions() {
    let topic = unique("last");
    kafka().create_topic(&topic, 3);
    let transactions = Transactions::on(kafka(), &topic, 0);
    transactions.commit(&["a", "b"]).commit(&["c"]).abort(&["aborted"; 40]).commit(&["d"]);
    transactions.leave_open(&["open"; 30]);
    kafka().produce(&topic, ["p", "q", "r", "s"].map(|value| Rec::new(value).partition(1)));
    let parkwatch = Parkwatch::new().args(&["-b", &kafka().brokers]);
    for (last, values) in [("0", ""), ("1", "ds"), ("3", "bcdqrs"), ("99", "abcdpqrs")] {
        let lines = parkwatch.run(&["tail", &topic, "--last", last]).exits(0).stdout;
        let mut printed = Vec::from_iter(lines.lines().filter_map(|line| line.rsplit(' ').next()));
        printed.sort();
        assert_eq!(printed.concat(), values, "--last {last}");
    }

    let mut screen = parkwatch.terminal(&["--preset", "lago"], 80, 24);
    screen.sees("q quit").press("6t").sees(" topics").press(&topic[2..]).sees("1 of ").press("\t");
    screen.sees(&format!("› {topic}")).press(ENTER).sees(&format!("Tail {topic}")).sees(" 0:0 ").sees(" 1:3 ");
    screen.press("J").sees("Jump to").press("last 2\r").sees("the last 2 of each").sees(" 0:3 ").sees(" 1:2 ");
    assert!(!screen.text().contains(" 0:1 ") && !screen.text().contains(" 1:1 "), "{}", screen.text());
}

#[test]
fn last_counts_records_on_a_compacted_topic() {
    let (topic, eager) = (unique("last"), [("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")]);
    kafka().create_topic_with(&topic, 1, &[eager[0], eager[1], ("cleanup.policy", "compact")]);
    kafka().produce(&topic, ["first", "second"].map(|key| Rec::new(key).key(key)));
    kafka().produce(&topic, vec![Rec::new("same").key("same"); 50]);
    kafka().produce(&topic, [Rec::new("newest").key("newest").at(now_ms() + 1000)]);
    wait_until("compaction", || kafka().read_all(&topic).len() == 4);
    let outcome = Parkwatch::new().run(&["-b", &kafka().brokers, "tail", &topic, "--last", "3"]).exits(0);
    assert_eq!(outcome.prints("second").stdout.lines().count(), 3);
}

#[test]
fn tail_follows_new_partitions_and_a_topic_that_is_made_again() {
    let topic = unique("tail");
    kafka().create_topic(&topic, 1);
    kafka().produce(&topic, [Rec::new("old")]);
    let tail = Parkwatch::new().spawn(&["-b", &kafka().brokers, "tail", &topic, "--follow"]);
    wait_until("the tail to start", || tail.stderr().contains("Following"));
    let send = |value: &str, partition| {
        fresh().produce(&topic, [Rec::new(value).partition(partition)]);
        wait_until(value, || tail.stdout().contains(value));
    };
    send("first", 0);
    kafka().grow_topic(&topic, 2);
    send("second", 1);
    kafka().delete_topic(&topic);
    kafka().create_topic(&topic, 1);
    send("third", 0);
    assert_eq!(tail.stdout().lines().count(), 3);
}

/// Shows that a frozen view has a record in hand and keeps it off the screen: the record is missing from one frame,
/// and a thaw for a single frame brings it. Until a thaw does, it may only be slow to arrive, so this tries again.
fn assert_held_back(terminal: &mut Terminal, words: &str) {
    let mut themes = ["dark", "light", "high-contrast", "colour-blind", "terminal"].into_iter().cycle();
    wait_until("a thaw to bring the record", || {
        terminal.frozen_for(2);
        // The next theme's name shows that the frame was drawn after the keys.
        let mut is_shown_after = |keys: &str| {
            terminal.press(keys).press("T").sees(&format!("Theme: {}", themes.next().unwrap())).text().contains(words)
        };
        assert!(!is_shown_after(""), "a frozen screen showed a new record");
        is_shown_after("ff")
    });
}

#[test]
fn the_view_follows_freezes_filters_and_jumps() {
    let (hog, parkwatch, start) = events();
    // Fitting a theme to 256 colours makes each frame of a debug build slow.
    let mut terminal = parkwatch.env("COLORTERM", "truecolor").terminal(&[], 200, 50);
    terminal.sees("Overview").press("6").sees("following").sees(r#"\"n\":29}"#).press("f").sees("FROZEN");
    kafka().produce(&hog.events, [posthog::event(9, "while-frozen")]);
    assert_held_back(&mut terminal, "while-frozen");
    terminal.press("f").until("the screen to run", |screen| !screen.contains("FROZEN")).sees("while-frozen");
    terminal.press("/.properties.n >= 28").press(ENTER).sees("matches 2 of 31 records").press(ESC).sees(r#"\"n\":3}"#);
    terminal.press("J").sees("Jump to").press(&utc(start + 20 * 60_000, "%Y-%m-%dT%H:%M:%SZ")).press(ENTER);
    terminal.until("the jump", |screen| {
        screen.contains(r#"\"n\":20}"#) && screen.contains(r#"\"n\":29}"#) && !screen.contains(r#"\"n\":19}"#)
    });
    terminal
        .press("J")
        .sees("Jump to")
        .press("#2:4")
        .press(ENTER)
        .sees("from offset 4")
        .sees(" 2:9 ")
        .press(ENTER)
        .sees(r#""n": 14"#);
}
