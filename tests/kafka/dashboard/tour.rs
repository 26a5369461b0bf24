//! The demo, as a new user meets it.

use crate::support::keys::ESC;
use crate::support::*;

#[test]
fn a_new_user_can_stage_posthog_parks_and_watch_an_outside_run() {
    let mut demo = Parkwatch::new().terminal(&["demo"], 120, 40);
    demo.sees("replays ready").press("/Redis\r").sees("matches").sees("│▸");
    demo.press("r")
        .sees("the staging topic cdp_events_dlq_replay")
        .sees("[ No ]")
        .press("y")
        .sees("✓ done")
        .sees("consumed");
    demo.sees("reprocess of");
    assert!(demo.press("q").wait().success());
}

/// Every view, and what Enter and Help open on it, is drawn at each size with the demo's data in it.
#[test]
fn no_view_breaks_at_any_size() {
    let mut demo = Parkwatch::new().terminal(&["demo", "--ascii"], 80, 24);
    demo.sees("replays ready").sees("team 42").press("3").sees("|>").press("r").sees("Yes, send");
    demo.press("=0\ry").sees("is done");
    let mut themes = ["dark", "light", "high-contrast", "colour-blind", "terminal"].into_iter().cycle();
    for (columns, rows) in [(40, 12), (70, 13), (200, 12), (41, 40), (150, 36)] {
        demo.resize(30, 5);
        demo.sees("needs 40x12");
        demo.resize(columns, rows);
        for tab in 1..=9 {
            // A frame is drawn after each key, and the next theme's name shows that all of them were.
            demo.press(&format!("{tab}j\r\r?{tab}T")).sees(&format!("Theme: {}", themes.next().unwrap()));
        }
        demo.press("AAHHLL");
        for (key, title) in [("33r", "Replay plan"), ("44b", "Backfill")] {
            demo.press(key).sees(title).press(ESC).until("the dialog to close", |screen| !screen.contains(title));
        }
    }
    assert!(demo.bytes().is_ascii());
    demo.press("33/Redis\r").sees("matches").press("r").sees("the staging topic");
    demo.resize(40, 12);
    demo.sees("Enlarge the window").press("yT").sees(&format!("Theme: {}", themes.next().unwrap()));
    demo.resize(80, 24);
    demo.sees("[ No ]");
    demo.signal(libc::SIGTERM);
    assert!(demo.wait().success());
}
