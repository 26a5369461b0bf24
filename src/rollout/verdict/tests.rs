use super::*;
use crate::consumers::lag::tests::{committing, follow, offsets};
use crate::rollout::fleet::tests::{at, fleet, old_code, reading, round};
use crate::rollout::reading::Reading;

const END: i64 = 960;

/// Two pods on headers alone, each consuming 100 a second, watched for sixteen minutes.
struct Scenario {
    second_pod: fn(i64) -> Option<Reading>,
    first_rate: i64,
    group_rate: i64,
    seconds: i64,
    member_hosts: Option<usize>,
    wire: Option<WireReport>,
}

const CLEAN: Scenario = Scenario {
    second_pod: |now| Some(reading(-900, 5000 + now * 100, 40)),
    first_rate: 100,
    group_rate: 200,
    seconds: END,
    member_hosts: Some(2),
    wire: None,
};

impl Scenario {
    fn verdict(&self) -> Verdict {
        let mut fleet = fleet();
        for now in (0..=self.seconds).step_by(5) {
            let first = Some(reading(-900, 5000 + now * self.first_rate, 0));
            round(&mut fleet, now, &[("a", first), ("b", (self.second_pod)(now))]);
        }
        let rate = self.group_rate;
        let lag = follow(self.seconds, |now| vec![offsets(committing(now) * rate, now * rate)]).report();
        let consumer = Consumer { lag, member_hosts: self.member_hosts, ..Consumer::default() };
        let topic = self.wire.clone().map(|wire| BusyTopicReport { wire, ..BusyTopicReport::default() });
        let (fleet, topic) = (fleet.report(at(self.seconds)), topic.as_ref());
        Rollout { metrics: Some(&fleet), topic, consumer: Some(&consumer), ..after(self.seconds) }.verdict()
    }

    #[track_caller]
    fn gives(&self, answer: Answer, reason: &str) {
        let verdict = self.verdict();
        assert!(verdict.answer == answer && verdict.evidence[0].text.contains(reason), "{verdict:#?}");
    }
}

fn after(seconds: i64) -> Rollout<'static> {
    Rollout { now: at(seconds), window: 900_000, ..Rollout::default() }
}

#[test]
fn it_can_go_once_every_condition_holds_for_the_window() {
    CLEAN.gives(Answer::CanGo, "every pod reports");
    Scenario { seconds: 300, ..CLEAN }.gives(Answer::CannotJudge, "watched for 5m of the 15m");
    let early_body = |now| Some(reading(-900, 5000 + now * 100, i64::from(now > 30)));
    Scenario { second_pod: early_body, ..CLEAN }.gives(Answer::CanGo, "every pod reports");
}

#[test]
fn an_unseen_pod_withholds_it() {
    Scenario { group_rate: 206, member_hosts: None, ..CLEAN }.gives(Answer::CannotJudge, "a pod is unseen");
    Scenario { member_hosts: Some(3), ..CLEAN }.gives(Answer::CannotJudge, "runs on 3 hosts");
    Scenario { group_rate: 100, ..CLEAN }.gives(Answer::CannotJudge, "another deployment");
}

#[test]
fn one_unseen_pod_is_never_missed_whatever_the_fleet_and_the_window() {
    let answer = |scraped: i64, running: i64, seconds: i64| {
        let (mut fleet, names) = (fleet(), Vec::from_iter((0..scraped).map(|pod| pod.to_string())));
        for now in [0, seconds] {
            let pods = names.iter().map(|name| (name.as_str(), Some(reading(-900, 1 + now * 100, 0))));
            round(&mut fleet, now, &Vec::from_iter(pods));
        }
        let lag = follow(seconds, |now| vec![offsets(now * running * 100, now * running * 100)]).report();
        let (fleet, consumer) = (fleet.report(at(seconds)), Consumer { lag, ..Consumer::default() });
        let watched = Rollout { window: seconds * 1000, ..after(seconds) };
        Rollout { metrics: Some(&fleet), consumer: Some(&consumer), ..watched }.verdict().answer
    };
    for pods in [1, 2, 11, 50, 200] {
        for seconds in [2, 3, 5, 10, 14, 20, 60, 250, 300, 900] {
            assert_eq!(answer(pods, pods + 1, seconds), Answer::CannotJudge, "{pods} pods over {seconds}s");
        }
        assert_eq!(answer(pods, pods, 300), Answer::CanGo, "{pods} pods");
    }
}

#[test]
fn a_pod_that_does_not_report_withholds_it() {
    let beside = |second_pod| Scenario { second_pod, group_rate: 100, ..CLEAN };
    beside(|_| Some(old_code(-900))).gives(Answer::CannotJudge, "old code: b");
    beside(|_| None).gives(Answer::CannotJudge, "down: b");
    beside(|_| Some(reading(-900, 0, 0))).gives(Answer::CannotJudge, "yet to");
}

#[test]
fn an_idle_consumer_withholds_it() {
    let idle = Scenario { second_pod: |_| Some(reading(-900, 5000, 0)), first_rate: 0, group_rate: 0, ..CLEAN };
    idle.gives(Answer::CannotJudge, "idle");
}

#[test]
fn a_single_body_keeps_it() {
    let one_body = |now| Some(reading(-900, 5000 + now * 100, i64::from(now > 500)));
    Scenario { second_pod: one_body, ..CLEAN }.gives(Answer::StillNeeded, "took 1 team id from the body");
    let wire = Some(WireReport { last_old: Some(at(END - 20)), ..WireReport::default() });
    Scenario { wire, ..CLEAN }.gives(Answer::StillNeeded, "the topic had a record");
}

#[test]
fn bodies_of_unknown_time_withhold_it() {
    let late = |now| (now >= 65).then(|| reading(-900, 5000 + now * 100, 1));
    Scenario { second_pod: late, ..CLEAN }.gives(Answer::CannotJudge, "unknown time");
}

#[test]
fn the_topic_alone_never_clears_it() {
    let wire = WireReport { records: 1_000_000, new: 1_000_000, ..WireReport::default() };
    let topic = BusyTopicReport { wire, ..BusyTopicReport::default() };
    assert_eq!(Rollout { topic: Some(&topic), ..after(END) }.verdict().answer, Answer::CannotJudge);
}
