//! Draws the README's pictures from the real demo.

use std::thread::sleep;
use std::time::Duration;

use super::svg::picture;
use crate::support::keys::{ENTER, ESC};
use crate::support::*;

fn save(name: &str, title: &str, screens: &[vt100::Screen]) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/pictures");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(name), picture(title, screens)).unwrap();
}

fn once_it_shows(demo: &mut Terminal, words: &str) -> vt100::Screen {
    demo.sees(words);
    sleep(Duration::from_millis(1500));
    demo.screen()
}

#[test]
#[ignore = "rewrites docs/pictures"]
fn redraw_the_readmes_pictures() {
    let parkwatch = Parkwatch::new().env("COLORTERM", "truecolor");
    let mut demo = parkwatch.terminal(&["demo", "--theme", "dark"], 110, 32);
    demo.sees("LOOP").sees("replays ready");
    // Long enough for the charts to have a shape.
    sleep(Duration::from_secs(75));
    let causes = once_it_shows(demo.press("3"), "│▸");
    let parks = once_it_shows(demo.press(ENTER), "Payload");
    let record = once_it_shows(demo.press(ENTER), "Value");
    demo.press(ESC).sees("Payload").press("3");
    let plan = once_it_shows(demo.press("r"), "[ No ]");
    let confirmed = regex::Regex::new(r"confirmed +[━╸─]+ +\d{3}").unwrap();
    demo.press("y").until("the run to be well under way", |screen| confirmed.is_match(screen));
    let running = once_it_shows(&mut demo, "confirmed");
    save("overview.svg", "The Overview of the demo", &[once_it_shows(demo.press("1"), "Team id source")]);
    let done = once_it_shows(demo.press("4"), "✓ done");
    save("triage.svg", "Finding a cause, and replaying its records", &[causes, parks, record, plan, running, done]);
}
