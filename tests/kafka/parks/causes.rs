//! Causes in the commands and the view, as they become more general and across pipelines.

use super::*;
use crate::support::keys::ENTER;
use crate::support::unique;

const USERS: [&str; 10] = ["ana", "bo", "carla", "dev", "elif", "femi", "greta", "hugo", "ines", "jun"];
const GENERAL: &str = "MailException: no mailbox for user <…> here";

/// Two Spring pipelines, `a` and `b`, and their dead-letter topics. `more` goes at the end of the profile.
fn two_services(more: &str) -> (Parkwatch, [String; 2]) {
    let topics = ["a", "b"].map(|name| unique(&format!("causes-{name}")));
    let mut profile = kafka().profile(&kafka().create_ledger());
    for (name, topic) in ["a", "b"].iter().zip(&topics) {
        kafka().create_topic(topic, 1);
        profile += &format!("[pipelines.{name}]\npreset = 'spring'\ndlq_topic = '{topic}'\n");
    }
    (Parkwatch::with_profile(&(profile + more)), topics)
}

fn park(message: &str) -> Rec {
    Rec::new("{}")
        .header("kafka_dlt-original-topic", "mail")
        .header("kafka_dlt-exception-fqcn", "org.example.MailException")
        .header("kafka_dlt-exception-message", message)
}

/// Five parks for each user.
fn no_mailbox(users: &[&str]) -> Vec<Rec> {
    users.iter().flat_map(|user| vec![park(&format!("no mailbox for user {user} here")); 5]).collect()
}

#[test]
fn the_commands_agree_on_a_reason_and_show_it_once_across_pipelines() {
    let (parkwatch, [a, b]) = two_services("");
    kafka().produce(&a, no_mailbox(&USERS));
    kafka().produce(&b, no_mailbox(&USERS[..1]));
    let first = parkwatch.json(&["parks"])["groups"][0].take();
    assert_eq!((&first["reason"], &first["pipeline"], &first["count"]), (&GENERAL.into(), &"a".into(), &50.into()));
    let tailed = parkwatch.run(&["tail", &a, "--last", "1", "--json"]).exits(0).json();
    let exported = parkwatch.run(&["parks", "--filter", "offset = 7", "--export", "-"]).exits(0).json();
    assert_eq!([&tailed["park"]["reason"], &exported["park"]["reason"]], [GENERAL; 2]);
    assert_eq!(parkwatch.json(&["parks", "--filter", &format!("reason = '{GENERAL}'")])["total"], 55);

    let cause = parkwatch.json(&["parks", "--by", "cause"])["groups"].take();
    assert_eq!((&cause[0]["count"], &cause[0]["pipeline"], &cause[1]), (&55.into(), &Value::Null, &Value::Null));
    assert_eq!((&cause[0]["reason"], &cause[0]["pipelines"]), (&GENERAL.into(), &["a", "b"].into()));
    parkwatch.run(&["parks", "--by", "cause"]).exits(0).prints("2 pipelines");
    let pipelines = parkwatch.json(&["parks", "--by", "pipeline"])["groups"].take();
    assert_eq!((&pipelines[1]["pipeline"], &pipelines[1]["count"]), (&"b".into(), &5.into()));

    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("q quit").press("3").sees("55 parks").press("oooooo").sees("Parks by cause").sees("2 pipelines");
    screen.press("e").sees("JSON lines").press("\x15all.jsonl").press(ENTER).sees("Wrote 55 parks");
}

#[test]
fn a_mark_keeps_its_own_parks_when_its_row_becomes_more_general() {
    let (parkwatch, [a, _]) = two_services("");
    kafka().produce(&a, no_mailbox(&USERS[..2]));
    let mut screen = parkwatch.terminal(&[], 80, 24);
    screen.sees("q quit").press("3").sees("10 parks").sees("user ana").press(" ").sees("1 marked");
    kafka().produce(&a, no_mailbox(&USERS[2..]));
    screen.sees("50 parks").sees("◐ MailException");
    screen.press("e").sees("user ana here as JSON").press("\x15ana.jsonl").press(ENTER).sees("Wrote 5 parks");
}

#[test]
fn a_profiles_rules_are_used_or_refused() {
    let (parkwatch, [a, _]) = two_services("[parks.causes]\nnamed = [{ name = 'No mailbox', matches = 'mailbox' }]\n");
    kafka().produce(&a, no_mailbox(&USERS[..2]));
    let report = parkwatch.json(&["parks", "--filter", "reason = 'No mailbox' and has value"]);
    assert_eq!((&report["groups"][0]["reason"], &report["groups"][0]["count"]), (&"No mailbox".into(), &10.into()));
    two_services("[parks.causes]\ndata = ['(']\n").0.run(&["parks"]).exits(2).warns("is not a regular expression");
}
