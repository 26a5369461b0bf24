//! A command that prints the token.

use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};

use super::servers::jwt;
use super::{Site, assert_no_secret, broker_log, check};
use crate::support::{Parkwatch, unique, wait_for, wait_until};

fn by_script(site: &Site, script: &str) -> Parkwatch {
    let parkwatch = site.parkwatch("OIDC_BROKERS", "token_command = ['sh', 'get token.sh']");
    parkwatch.write("get token.sh", script);
    parkwatch
}

#[test]
fn it_prints_a_bare_token_or_json_and_runs_once_even_when_read_only() {
    let (site, token, mark) = (Site::with_parks(2), jwt("kafka", 900), unique("mark"));
    for printed in [token.clone(), format!(r#"{{"token": "{token}", "extensions": {{"mark": "{mark}"}}}}"#)] {
        let parkwatch = by_script(&site, &format!("echo ran >> runs; echo '{printed}'"));
        let status = parkwatch.json(&["--read-only", "status", "--for", "1s"]);
        assert_eq!(status["parks"]["waiting"], 2);
        let source = status["sources"].as_array().unwrap().iter().find(|source| source["kind"] == "token").unwrap();
        assert_eq!((&source["name"], &source["state"]), (&"token from the command `sh`".into(), &"ok".into()));
        assert_eq!(std::fs::read_to_string(parkwatch.home().join("runs")).unwrap(), "ran\n");
        assert_no_secret(&status.to_string(), &[&token]);
    }
    assert!(broker_log().contains(&format!("extension mark={mark}\n")));
}

#[test]
fn a_command_that_fails_is_named_and_what_it_printed_is_not() {
    let (site, token) = (Site::with_parks(1), jwt("kafka", 900));
    for (script, message) in [
        (format!("echo {token}; echo {token} >&2; exit 7"), "`sh` failed (exit status: 7); run it yourself"),
        (format!("echo Your token is {token}"), "`sh` printed no usable token"),
        ("exec sleep 300".into(), "`sh` was killed after 20s"),
    ] {
        let parkwatch = by_script(&site, &script);
        let (parks, doctor) = (parkwatch.spawn(&["parks"]), parkwatch.spawn(&["doctor", "--json"]));
        let (parks, doctor) = (parks.wait().exits(3).warns(message), doctor.wait().exits(3));
        assert!(check(&doctor, "token main").contains(message), "{doctor:?}");
        assert!(check(&doctor, "cluster main").starts_with("skipped"));
        assert_no_secret(&format!("{parks:?}{doctor:?}"), &[&token]);
    }
}

#[test]
fn a_command_that_hangs_holds_up_neither_the_screen_nor_quitting_and_cannot_use_the_terminal() {
    let script =
        "echo Password: > /dev/tty; echo Password: >&2; read answer; echo $$ > new; mv new pid; exec sleep 300";
    let parkwatch = by_script(&Site::with_parks(1), script);
    let mut screen = parkwatch.terminal(&[], 80, 24);
    let pid = wait_for("the command", || std::fs::read_to_string(parkwatch.home().join("pid")).ok());
    screen.sees("token connecting").press("H").sees("token from the command `sh`").sees("… connecting");
    let began = Instant::now();
    assert_eq!(screen.press("q").exit_code(), Some(0));
    assert!(began.elapsed() < Duration::from_secs(5));
    assert!(!String::from_utf8_lossy(&screen.bytes()).contains("Password"));
    let arguments = format!("/proc/{}/cmdline", pid.trim());
    wait_until("the command to end", || std::fs::read(&arguments).unwrap_or_default().is_empty());
}

#[test]
fn the_manuals_script_for_google_prints_the_three_parts() {
    let manual = include_str!("../../../docs/reference/logins.md");
    let script =
        manual.split("```").find(|block| block.contains("GOOG_OAUTH2_TOKEN")).unwrap().strip_prefix("sh\n").unwrap();
    let gcloud = "gcloud() { case $1 in config) echo me@example.com ;; auth) echo ya29.abc ;; esac; }";
    let printed = Command::new("sh").arg("-c").arg(format!("{gcloud}\n{script}")).output().unwrap().stdout;
    let decoded = |part| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap();
    let parts = Vec::from_iter(printed.trim_ascii().split(|byte| *byte == b'.').map(decoded));
    let [header, claims] = [0, 1].map(|part| serde_json::from_str::<serde_json::Value>(&parts[part]).unwrap());
    assert_eq!([&header["alg"], &claims["sub"], &claims["scope"]], ["GOOG_OAUTH2_TOKEN", "me@example.com", "kafka"]);
    assert_eq!(parts[2..], ["ya29.abc"]);
}
