//! Every view as a whole frame, small and large, from the real binary on Apache Kafka with its clock stopped.
//!
//! `INSTA_UPDATE=always` accepts changes. `PARKWATCH_PICTURES=FOLDER` also saves each frame there, in the theme
//! that `PARKWATCH_PICTURES_THEME` names.

use std::time::{Duration, Instant};

use regex::Regex;

use super::{scenery, svg};
use crate::support::*;

/// 2036-03-05 08:40 UTC: so far ahead that the broker's retention deletes nothing.
const NOW: i64 = 2_088_319_200_000;
const ANY_TIMESTAMP: &str = "log.message.timestamp.after.max.ms=9223372036854775807";

/// A frame's name, and the keys that lead to it from the one before.
const VIEWS: [(&str, &str); 13] = [
    ("overview", "1"),
    ("parks", "33"),
    ("parks_of_a_cause", "\r"),
    ("record", "\r"),
    ("plan", "3r"),
    ("replays", "n4"),
    ("tail", "6"),
    ("pipelines", "7"),
    ("consumers", "8"),
    ("timeline", "9"),
    ("alerts", "A"),
    ("sources", "AH"),
    ("help", "H3?"),
];

#[test]
fn of_posthog_and_lago() {
    let broker = PrivateBroker::with_settings(ANY_TIMESTAMP);
    let pipelines = scenery::posthog_and_lago(&broker.kafka, NOW);
    let mut terminal = open(&broker.kafka, &pipelines);
    terminal.sees("No loops in").until("both groups' first lag", |screen| screen.matches("lag 0").count() == 2);
    scenery::posthog_traffic(&broker.kafka, NOW);
    compare("posthog_lago", terminal, &[("rollout", "?2"), ("loops", "5")]);
}

#[test]
fn of_an_ordinary_cluster() {
    let broker = PrivateBroker::with_settings(ANY_TIMESTAMP);
    scenery::ordinary(&broker.kafka, NOW);
    compare("ordinary", open(&broker.kafka, "[discovery]"), &[]);
}

fn open(kafka: &Kafka, tables: &str) -> Terminal {
    kafka.create_topic_with("parkwatch.ledger", 1, &[("retention.ms", "-1")]);
    let profile = format!("name = 'prod'\n{}{tables}", kafka.profile("parkwatch.ledger"));
    let parkwatch = Parkwatch::with_profile(&profile).env("PARKWATCH_TEST_NOW", &NOW.to_string());
    let theme = std::env::var("PARKWATCH_PICTURES_THEME").unwrap_or("dark".into());
    let mut terminal = parkwatch.env("COLORTERM", "truecolor").terminal(&["--theme", &theme], 80, 24);
    terminal.sees("replays ready");
    terminal
}

fn compare(cluster: &str, mut terminal: Terminal, more_views: &[(&str, &str)]) {
    for (columns, rows) in [(80, 24), (200, 50)] {
        terminal.resize(columns, rows);
        for (view, keys) in VIEWS.iter().chain(more_views) {
            let name = format!("{cluster}_{view}_{columns}x{rows}");
            let frame = settled_frame(terminal.press(keys), &name);
            if let Ok(folder) = std::env::var("PARKWATCH_PICTURES") {
                std::fs::write(format!("{folder}/{name}.svg"), svg::picture(&name, &[terminal.screen()])).unwrap();
            }
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(&*name, frame);
            });
        }
    }
}

/// Waits until the screen is as it was recorded, or else has stopped changing.
fn settled_frame(terminal: &Terminal, name: &str) -> String {
    let path = format!("{}/tests/kafka/dashboard/snapshots/{name}.snap", env!("CARGO_MANIFEST_DIR"));
    let recorded = std::fs::read_to_string(path).unwrap_or_default();
    let stillness = Duration::from_secs(if std::env::var("INSTA_UPDATE").is_ok() { 2 } else { 30 });
    // The port and the run's id differ from run to run.
    let changing = Regex::new(r"127\.0\.0\.1:\d+|r-[0-9a-f]{8}").unwrap();
    let (mut last, mut since) = (String::new(), Instant::now());
    let settled = poll(|| {
        let text = Vec::from_iter(terminal.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned())).join("\n");
        let frame = changing.replace_all(&text, |found: &regex::Captures| "#".repeat(found[0].len()));
        if frame != last {
            (last, since) = (frame.into_owned(), Instant::now());
        }
        (recorded.ends_with(&format!("---\n{last}\n")) || since.elapsed() > stillness).then_some(())
    });
    assert!(settled.is_some(), "{name} never held still:\n{last}");
    last
}
