//! The dashboard as a guest in a terminal: signals, hang-ups, pastes, sizes, colours and keys.

use std::process::Command;

use crate::support::*;

const RESTORED: &str = "\x1b[?2004l\x1b[?7h\x1b[?1049l\x1b[?25h";
const ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const CLEAR: &str = "\x1b[2J";

/// A profile whose broker is down. `top` goes before its tables.
fn offline(top: &str) -> Parkwatch {
    let brokers = rig().var("CLOSED_ADDRESS");
    let tables = format!("[clusters.main]\nbrokers = '{brokers}'\n[pipelines.posthog]\npreset = 'posthog'\n");
    Parkwatch::with_profile(&format!("name = 'prod-us'\n{top}\n{tables}"))
}

fn open(parkwatch: &Parkwatch, args: &[&str]) -> Terminal {
    let mut terminal = parkwatch.terminal(args, 80, 24);
    terminal.sees("q quit");
    terminal
}

/// Does something, and waits until the program has written each of `parts` after it, in that order.
#[track_caller]
fn writes_after(terminal: &mut Terminal, act: impl FnOnce(&mut Terminal), parts: &[&str]) {
    let before = terminal.bytes().len();
    act(terminal);
    wait_until(&format!("{parts:?}"), || {
        let written = String::from_utf8_lossy(&terminal.bytes()[before..]).into_owned();
        parts.iter().try_fold(written.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
    });
}

#[track_caller]
fn assert_sane(terminal: &Terminal) {
    assert!(terminal.is_cooked());
    assert!(terminal.output().contains(RESTORED));
    assert!(!terminal.screen().alternate_screen() && !terminal.screen().hide_cursor());
}

/// The parameters of every colour and effect that was written, such as `38;5;111`.
fn styles(terminal: &Terminal) -> Vec<String> {
    let pattern = regex::Regex::new("\x1b\\[([0-9;]*)m").unwrap();
    pattern.captures_iter(&terminal.output()).map(|found| found[1].to_owned()).collect()
}

/// Runs a shell script in a terminal, with the command that starts the dashboard as its arguments.
fn under_shell(parkwatch: &Parkwatch, script: &str) -> Terminal {
    let dashboard = parkwatch.command(&[]);
    let mut shell = Command::new("bash");
    shell.args(["-c", script, "bash"]).arg(dashboard.get_program()).args(dashboard.get_args());
    shell.envs(dashboard.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Terminal::start(&shell, 80, 24, tempfile::tempdir().unwrap().into())
}

#[test]
fn every_way_out_restores_the_terminal_with_the_broker_down() {
    for key in ["q", "\x03"] {
        let mut terminal = open(&offline(""), &[]);
        assert!(!terminal.is_cooked());
        assert!(terminal.press(key).wait().success());
        assert_sane(&terminal);
    }
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
        let mut terminal = open(&offline(""), &[]);
        terminal.signal(signal);
        assert!(terminal.wait().success());
        assert_sane(&terminal);
    }
}

#[test]
fn sigterm_ends_the_process_when_the_terminal_takes_no_more_output() {
    let mut terminal = open(&offline(""), &[]);
    let line = std::fs::File::open(format!("/proc/{}/fd/0", terminal.pid())).unwrap();
    // SAFETY: `line` is open.
    assert_eq!(unsafe { libc::tcflow(std::os::fd::AsRawFd::as_raw_fd(&line), libc::TCOOFF) }, 0);
    terminal.press("?").signal(libc::SIGTERM);
    assert!(terminal.wait().success() && terminal.is_cooked());
}

#[test]
fn a_hang_up_ends_the_process() {
    let mut terminal = open(&offline(""), &[]);
    terminal.hang_up();
    assert!(terminal.wait().success());
}

#[test]
fn a_hang_up_ends_the_process_when_no_signal_reaches_it() {
    let parkwatch = offline("");
    let mut terminal = under_shell(&parkwatch, r#"trap '' HUP; "$@"; exit $?"#);
    terminal.sees("q quit").hang_up();
    assert!(terminal.wait().success());
}

#[test]
fn ctrl_z_hands_the_shell_a_sane_terminal_and_fg_takes_it_back() {
    let parkwatch = offline("");
    let mut terminal = under_shell(&parkwatch, r#"set -m; "$@"; echo "back in the shell"; read; fg"#);
    terminal.sees("q quit").press("\x1a").sees("back in the shell");
    assert_sane(&terminal);
    terminal.press("\n").sees("q quit").press("?").sees("Move down a page");
    assert!(terminal.press("q").wait().success());
    assert_sane(&terminal);
}

#[test]
fn ctrl_z_does_not_strand_a_session_that_has_no_shell() {
    let mut terminal = open(&offline(""), &[]);
    writes_after(&mut terminal, |terminal| _ = terminal.press("\x1a"), &[RESTORED, ALTERNATE_SCREEN, CLEAR, "quit"]);
    assert!(!terminal.is_cooked());
    terminal.press("?").sees("Moving");
}

/// The test runs itself again in a terminal, since nothing makes the real binary panic.
#[test]
fn a_panic_on_any_thread_restores_the_terminal_and_ends_the_process() {
    const CHILD: &str = "PARKWATCH_TEST_PANIC";
    if std::env::var_os(CHILD).is_some() {
        let _terminal = parkwatch::tui::terminal::Terminal::take().unwrap();
        std::thread::spawn(|| panic!("a worker broke"));
        loop {
            std::thread::park();
        }
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--nocapture", "guest::a_panic_on_any_thread"]).env(CHILD, "1");
    let mut terminal = Terminal::start(&child, 80, 24, tempfile::tempdir().unwrap().into());
    terminal.allow_panic();
    assert_eq!(terminal.wait().exit_code(), 101);
    assert_sane(&terminal);
    terminal.sees("a worker broke");
}

#[test]
fn pasted_text_never_acts_as_keys() {
    let mut terminal = open(&offline(""), &[]);
    assert!(terminal.screen().bracketed_paste());
    terminal.press("\x1b[200~fq\r\x03\x1b[201~").sees("Paste ignored");
    assert!(!terminal.text().contains("FROZEN"));
    terminal.press("f").sees("FROZEN");
}

#[test]
fn any_window_works_or_says_that_it_is_too_small() {
    let mut terminal = offline("").terminal(&["--read-only"], 7, 2);
    terminal.sees("Too");
    for (columns, rows) in [(40, 12), (41, 13), (69, 14), (70, 12), (300, 12), (40, 90), (250, 70)] {
        terminal.resize(30, 5);
        terminal.sees("needs 40x12");
        terminal.resize(columns, rows);
        terminal.sees("prod-us  read-only").press("2\r3\r4\r5\r6\r").sees("╭ Tail");
        terminal.press(keys::ESC).until("Esc to leave the tail", |screen| !screen.contains("╭ Tail"));
        terminal.press("11HHLL?").sees("╭ Keys").press("?").until("no help", |screen| !screen.contains("╭ Keys"));
    }
    writes_after(&mut terminal, |terminal| terminal.resize(1, 1), &[CLEAR]);
    assert!(terminal.press("q").wait().success());
}

#[test]
fn a_key_that_comes_with_a_resize_is_not_lost() {
    let mut terminal = open(&offline(""), &[]);
    for round in 0..30 {
        terminal.resize(80 + round, 24);
        terminal.press("f").until("the key to act", |screen| screen.contains("FROZEN") == (round % 2 == 0));
    }
}

#[test]
fn the_profiles_name_colour_and_read_only_are_on_every_screen() {
    let mut terminal = open(&offline("color = 'red'\nread_only = true"), &[]);
    for (key, words) in [("L", "╭ Log"), ("H", "╭ Sources"), ("?", "╭ Keys")] {
        terminal.press(key).sees(words).sees("prod-us  read-only");
        let name = terminal.screen().cell(0, 3).unwrap().clone();
        assert_eq!((name.fgcolor(), name.inverse()), (vt100::Color::Idx(1), true));
    }
}

#[test]
fn colours_keep_to_what_the_terminal_has() {
    let styles_with = |name, value| styles(&open(&offline("color = '#ff0000'").env(name, value), &["--theme", "dark"]));
    let has = |styles: &[String], start: &str| styles.iter().any(|style| style.starts_with(start));
    assert!(has(&styles_with("COLORTERM", "truecolor"), "38;2;"));
    let indexed = styles_with("TERM", "xterm-256color");
    assert!(has(&indexed, "38;5;") && !has(&indexed, "38;2;"));
    let basic = styles_with("TERM", "linux");
    assert!(has(&basic, "36") && basic.iter().all(|style| !style.contains(';')), "{basic:?}");
    let none = styles_with("NO_COLOR", "1");
    assert!(has(&none, "7") && none.iter().all(|style| style.len() == 1), "{none:?}");
}

#[test]
fn ascii_mode_writes_only_ascii() {
    let mut terminal = open(&offline("[screen]\nascii = true"), &[]);
    terminal.press("H").sees("+ Sources").press("?").sees("+ Keys");
    assert!(terminal.bytes().is_ascii());
}

#[test]
fn themes_switch_while_running_and_include_the_users_own() {
    let parkwatch = offline("").env("COLORTERM", "truecolor");
    parkwatch.write(".config/parkwatch/themes/mine.toml", "[styles]\nbase = 'white on #010203'");
    let mut terminal = open(&parkwatch, &["--theme", "mine"]);
    let background = |terminal: &Terminal| terminal.screen().cell(0, 0).unwrap().bgcolor();
    assert_eq!(background(&terminal), vt100::Color::Rgb(1, 2, 3));
    terminal.press("T").sees("Theme: terminal");
    assert_eq!(background(&terminal), vt100::Color::Default);
}

#[test]
fn a_remapped_key_changes_dispatch_footer_and_help() {
    let mut terminal = offline("[keys]\nquit = 'ctrl-q'\nfreeze = ['Z', 'f5']").terminal(&[], 140, 40);
    terminal.sees("Z freeze").sees("ctrl-q quit").press("qZ").sees("FROZEN").press("?").sees("Z f5");
    assert!(terminal.press("\x11").wait().success());
}

#[test]
fn wrong_settings_stop_the_start_and_name_their_line() {
    offline("[keys]\nfreez = 'Z'").run(&[]).exits(2).warns("line 3").warns("did you mean `freeze`");
    offline("[keys]\nfreeze = 'q'").run(&[]).exits(2).warns("line 3").warns("both freeze and quit");
    offline("color = 'rouge'").run(&[]).exits(2).warns("line 2, at `color`");
    offline("").run(&["--theme", "drak"]).exits(2).warns("did you mean `dark`");
    offline("").run(&[]).exits(2).warns("needs a terminal");
}

#[test]
fn freezing_stops_the_clock() {
    let mut terminal = open(&offline(""), &[]);
    let clock = |screen: &str| regex::Regex::new(r"\d\d:\d\d:\d\dZ").unwrap().find(screen).unwrap().as_str().to_owned();
    let frozen_at = clock(&terminal.press("f").sees("FROZEN").text());
    terminal.frozen_for(2);
    assert_eq!(clock(&terminal.text()), frozen_at);
    terminal.press("f").until("the clock to run", |screen| clock(screen) != frozen_at);
}

#[test]
fn logs_go_to_a_view_and_a_file_and_never_over_the_screen() {
    let parkwatch = offline("");
    let address = rig().var("CLOSED_ADDRESS").to_owned();
    let mut terminal = open(&parkwatch, &["--log-file", "dashboard.log"]);
    terminal.sees("kafka down").press("L").sees("╭ Log").sees(&address);
    assert!(std::fs::read_to_string(parkwatch.home().join("dashboard.log")).unwrap().contains(&address));
    assert!(!terminal.bytes().contains(&b'\n'), "frames hold no line feed, so this came from elsewhere");
    terminal.press("c").sees("Copied");
    assert!(terminal.output().contains("\x1b]52;c;"));
}

#[test]
fn a_still_screen_writes_nothing_but_its_clock() {
    let mut terminal = open(&offline(""), &[]);
    let from = terminal.press("f").frozen_for(1);
    let before = terminal.bytes().len();
    let seconds = terminal.frozen_for(from + 2) - from;
    assert!(terminal.bytes().len() - before < 100 * seconds);
}

#[test]
fn panels_that_no_pipeline_needs_give_way() {
    let lago = open(&Parkwatch::new(), &["-b", rig().var("CLOSED_ADDRESS"), "--preset", "lago"]).text();
    assert!(lago.contains("╭ ▸ Parks") && lago.contains("╭ Replays") && lago.contains("╭ Consumers"), "{lago}");
    assert!(!lago.contains("╭ Team id source") && !lago.contains("╭ Loops"), "{lago}");
    open(&offline(""), &[]).sees("╭ Team id source").sees("╭ Loops");
}
