//! Switching to another of the user's profiles.

use crate::support::keys::ENTER;
use crate::support::*;

fn add_profile(parkwatch: &Parkwatch, name: &str, text: &str) {
    parkwatch.write(&format!(".config/parkwatch/{name}.toml"), text);
}

/// A Lago pipeline with so many parks.
fn profile_with_parks(parks: usize) -> String {
    let lago = lago::Pipeline::create(kafka());
    kafka().produce(&lago.dlq, (0..parks).map(|n| lago::Event::new(format!("tx-{n}")).park("build_enriched_event")));
    lago.profile(&kafka().create_ledger())
}

fn in_proc(pid: u32, folder: &str) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count()
}

#[test]
fn only_read_only_carries_over_and_a_bad_profile_changes_nothing() {
    let parkwatch = Parkwatch::new();
    add_profile(&parkwatch, "bad-keys", &(profile_with_parks(0) + "[keys]\nfreez = 'Z'"));
    add_profile(&parkwatch, "eu", &profile_with_parks(7));
    add_profile(&parkwatch, "torn", "[clusters");
    let args = ["-b", rig().var("CLOSED_ADDRESS"), "--preset", "posthog", "--read-only"];
    let mut screen = parkwatch.terminal(&args, 100, 30);
    screen.sees("kafka down").press("P").sees("╭ Profiles").sees("torn");
    screen.press(ENTER).sees("Not switched to bad-keys").sees("freez");
    screen.press("G").press(ENTER).sees("Not switched to torn").sees("kafka down");
    screen.press("k").press(ENTER).sees(" eu  read-only").sees("7 waiting").sees("kafka ok");
    assert!(!screen.press("L").sees("╭ Log").text().contains(rig().var("CLOSED_ADDRESS")));
    assert!(screen.press("q").wait().success() && screen.is_cooked());
}

#[test]
fn the_old_profile_leaves_no_hook_thread_or_connection_behind() {
    let (parkwatch, lago) = (Parkwatch::new(), lago::Pipeline::create(kafka()));
    kafka().produce(&lago.dlq, [lago::Event::new("tx").park("build_enriched_event")]);
    let hook = r#"hook = { command = ["sh", "-c", "echo $$ >> hook.pid; exec sleep 50"] }"#;
    let alerts = format!("[alerts]\nparks_per_minute = 1\n{hook}");
    add_profile(&parkwatch, "busy", &(lago.profile(&kafka().create_ledger()) + &alerts));
    add_profile(&parkwatch, "no-kafka", &format!("[metrics]\nurls = ['http://{}/']", rig().var("CLOSED_ADDRESS")));
    let mut fresh = parkwatch.terminal(&["-p", "no-kafka"], 100, 30);
    let mut screen = parkwatch.terminal(&["-p", "busy"], 100, 30);
    let hooks = || std::fs::read_to_string(parkwatch.home().join("hook.pid")).ok().filter(|it| it.ends_with('\n'));
    let hook = wait_for("the hook", hooks);
    screen.sees("1 waiting").press("Pj").press(ENTER).sees("metrics down");
    assert!(!screen.text().contains("lago"), "{}", screen.text());
    assert!(!std::fs::exists(format!("/proc/{}", hook.trim())).unwrap() && hooks() == Some(hook));
    fresh.sees("metrics down");
    for folder in ["task", "fd"] {
        wait_until("as many as a fresh process has", || in_proc(screen.pid(), folder) == in_proc(fresh.pid(), folder));
    }
}

#[test]
fn the_demo_stays_the_demo() {
    let parkwatch = Parkwatch::new();
    add_profile(&parkwatch, "prod", &profile_with_parks(0));
    let mut demo = parkwatch.terminal(&["demo"], 80, 24);
    assert!(!demo.sees("q quit").press("P").sees("The demo cannot switch").text().contains("╭ Profiles"));
    assert!(demo.press("q").wait().success());
}
