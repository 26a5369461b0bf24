use super::*;

#[test]
fn the_record_is_parked_whole_one_commit_moves_and_the_park_replays_among_springs() {
    let stuck = Stuck::new();
    let Stuck { topic, group, dlt, ledger } = &stuck;
    let plan = stuck.skip(&["--dry-run"]).exits(0);
    plan.prints(&format!("Skip {topic}:1:1 for {group} on main ("))
        .prints(r"\x00\x1b[31mpoison\xff")
        .prints("null: (null)");
    stuck.skip(&["--read-only", "--yes"]).exits(2);
    stuck.skip(&[]).exits(2).warns("give --yes");
    let mut asked =
        stuck.operator("").terminal(&["skip", &format!("{topic}:1"), "--group", group, "--to", dlt], 200, 40);
    assert_eq!(asked.sees("[y/N]").press("\r").exit_code(), Some(1));
    assert_eq!((stuck.state(), kafka().ends(ledger)), ((1, 0), vec![0]));

    let done = stuck.skip(&["--yes", "--json", "--note", "bad bytes", "--offset", "1"]).exits(0).json();
    assert_eq!((&done["skip"]["state"], &done["skip"]["park"]), (&"done".into(), &format!("{dlt}:0:0").into()));
    assert_eq!((stuck.state(), &done["plan"]["record"]["offset"]), ((2, 1), &1.into()));
    let park = kafka().read_all(dlt).remove(0);
    assert_eq!((contents(park.clone()), park.header_text("parkwatch-skip-group")), (pill(), Some(&**group)));
    assert!(kafka().read_all(ledger).iter().all(|entry| !entry.text().contains("poison")));
    let id = done["skip"]["id"].as_str().unwrap();
    stuck.operator("").run(&["replay", "show", id]).exits(0).prints("bad bytes").prints("the commit to 2");
    stuck.operator("").run(&["replay", "list"]).exits(0).prints(&format!("skip of {topic}:1:1 for {group}: done"));
    stuck.skip(&["--yes", "--offset", "1"]).exits(1).warns("is at 2, not 1").prints("this one may be fine");
    stuck.skip(&["--yes"]).exits(1).warns("to skip it too, give --offset 2");

    let spring = Rec::new("fine")
        .header("kafka_dlt-original-topic", topic)
        .header("kafka_dlt-original-partition", 0i32.to_be_bytes())
        .header("kafka_dlt-original-offset", 0i64.to_be_bytes())
        .header("kafka_dlt-original-consumer-group", group)
        .header("kafka_dlt-exception-fqcn", "a.NoStock");
    kafka().produce(dlt, [spring]);
    let (named, discovering) = (stuck.operator(&stuck.spring_table()), stuck.operator("").args(&["--pipeline", dlt]));
    for operator in [&named, &discovering] {
        operator.run(&["parks"]).exits(0).prints("Skipped: bad bytes").prints("NoStock");
    }
    let _consumer = StandIn::start(kafka(), group, topic, |_, _| true);
    named.run(&["replay", "start", "--yes"]).exits(0).prints("2 confirmed");
    let sent = kafka().read_all(topic).pop().unwrap();
    assert_eq!(
        (sent.clone().without_header("parkwatch-run").without_header("parkwatch-origin").headers, sent.partition),
        (pill().headers, 1)
    );
    assert_eq!((contents(sent), &discovering.json(&["parks"])["waiting"]), (pill(), &0.into()));
}

#[test]
fn a_tombstone_is_parked_as_one_and_a_replay_that_parks_elsewhere_is_not_confirmed() {
    let (stuck, aside) = (Stuck::on(Rec::default().partition(1)), unique("aside"));
    kafka().create_topic(&aside, 3);
    let done = stuck.start_to(&stuck.operator(""), &aside, &["--yes"]).wait().exits(0);
    assert_eq!(Vec::from_iter(kafka().read_all(&aside).into_iter().map(contents)), [Rec::default().partition(1)]);

    let dlt = stuck.dlt.clone();
    let _consumer = StandIn::start(kafka(), &stuck.group, &stuck.topic, move |_, batch| {
        kafka().produce(&dlt, batch.iter().filter(|it| it.value.is_none()).map(|it| it.clone().partition(0)));
        true
    });
    let advice = done.stdout.lines().find_map(|line| line.split_once("replay it: parkwatch ")).unwrap().1;
    let (words, filter) = advice.split_once(" --filter ").unwrap();
    let words = Vec::from_iter(words.split(' ').chain(["--yes", "--json", "--filter", filter.trim_matches('\'')]));
    let run = stuck.operator("").run(&words).json()["runs"][0].clone();
    assert_eq!((&run["sent"], &run["confirmed"]), (&1.into(), &0.into()), "{run:#}");
}

#[test]
fn it_waits_for_the_members_to_leave_and_does_nothing_if_the_commit_has_moved() {
    let stuck = Stuck::new();
    let member = Member::join(kafka(), &stuck.group, &stuck.topic, "pod");
    stuck.skip(&["--yes", "--wait", "1s"]).exits(1).warns("has 1 member; stop its consumers first");
    let waiting = stuck.start(&stuck.operator(""), &["--yes"]);
    says(&waiting, "has 1 member");
    assert_eq!(stuck.state(), (1, 0));
    drop(member);
    waiting.wait().exits(0).prints("Now start the consumers");
    assert_eq!(stuck.state(), (2, 1));

    let place = format!("{}:1", stuck.topic);
    let mut asked =
        stuck.operator("").terminal(&["skip", &place, "--group", &stuck.group, "--to", &stuck.dlt], 200, 40);
    asked.sees("[y/N]");
    kafka().commit(&stuck.group, &stuck.topic, &[(1, 3)]);
    assert_eq!(asked.press("y\r").sees("has moved from 2 to 3 since the plan").exit_code(), Some(1));
    assert_eq!(stuck.state(), (3, 1));
    assert_eq!(Vec::from_iter(stuck.skips().iter().map(|it| it["state"].clone())), ["given_up", "done", "overtaken"]);
}

#[test]
fn a_commit_that_is_put_back_is_reported_and_the_next_skip_makes_no_second_park() {
    let stuck = Stuck::new();
    let mut skip = stuck.start(&stuck.operator(""), &["--yes"]);
    let consumer = kafka().consumer(&stuck.group);
    let mut position = rdkafka::TopicPartitionList::new();
    position.add_partition_offset(&stuck.topic, 1, rdkafka::Offset::Offset(1)).unwrap();
    wait_until("the skip's end", || {
        rdkafka::consumer::Consumer::commit(&consumer, &position, rdkafka::consumer::CommitMode::Sync).ok();
        !skip.is_running()
    });
    skip.wait().exits(1).warns("but something put it back to 1");
    assert_eq!(stuck.state(), (1, 1));
    stuck.skip(&["--yes"]).exits(0).prints("has already parked this record");
    assert_eq!(stuck.state(), (2, 1));
}

#[test]
fn markers_are_passed_but_an_aborted_record_is_parked_and_an_open_transaction_is_left_alone() {
    let stuck = Stuck::empty();
    let transactions = Transactions::on(kafka(), &stuck.topic, 1);
    transactions.commit(&["fine"]).abort(&["aborted"]).commit(&["poison"]).leave_open(&["open"]);
    kafka().produce(&stuck.topic, [Rec::new("fine")]);
    kafka().commit(&stuck.group, &stuck.topic, &[(0, 1), (1, 1)]);
    stuck.skip(&["--yes", "--offset", "4"]).exits(1).warns("is at 2, not 4").warns("max.poll.records=1");
    stuck.skip(&["--yes"]).exits(0).prints("Its transaction was aborted").prints("offset 4 at the earliest");
    assert_eq!(stuck.state(), (3, 1));
    stuck.skip(&["--yes", "--offset", "4"]).exits(0);
    stuck.skip(&["--yes"]).exits(1).warns("still open");
    assert_eq!(stuck.state(), (5, 2));
    assert_eq!(Vec::from_iter(kafka().read_all(&stuck.dlt).iter().map(Rec::text)), ["aborted", "poison"]);
    let plan = stuck.operator("").json(&["--pipeline", &stuck.dlt, "replay", "start", "--dry-run"])["plans"][0].clone();
    assert_eq!((&plan["planned"], &plan["left_out"][0]["reason"]), (&1.into(), &"inexact".into()), "{plan:#}");
}

#[test]
fn a_large_record_is_compressed_to_fit_or_else_nothing_moves() {
    let large = Rec::new("poison ".repeat(500_000)).partition(1);
    let stuck = Stuck::on(large.clone());
    stuck.skip(&["--yes"]).exits(0);
    assert!(stuck.state() == (2, 1) && contents(kafka().read_all(&stuck.dlt).remove(0)) == large);

    let noise = Stuck::on(Rec::new(Vec::from_iter((0..3_000_000).map(|_| fastrand::u8(..)))).partition(1));
    noise.skip(&["--yes"]).exits(1).warns("too large");
    assert_eq!(noise.state(), (1, 0));
}

#[test]
fn a_replay_from_a_topic_that_only_skips_use_confirms_nothing_and_a_dismissed_park_is_not_relied_on() {
    let (stuck, aside) = (Stuck::new(), unique("aside"));
    kafka().create_topic(&aside, 1);
    let skip = || stuck.start_to(&stuck.operator(""), &aside, &["--yes"]).wait();
    skip().exits(0);
    let parks = stuck.operator("").args(&["--preset", "parkwatch", "--dlq-topic", &aside, "--group", &stuck.group]);
    parks.run(&["replay", "dismiss", "--all", "--yes", "--note", "junk"]).exits(0);
    kafka().commit(&stuck.group, &stuck.topic, &[(1, 1)]);
    skip().exits(1).warns("has dismissed its park");

    parks.run(&["replay", "dismiss", "--undo", "--all", "--yes", "--note", "not junk"]).exits(0);
    kafka().commit_ends(&stuck.group, &stuck.topic);
    let _consumer = StandIn::start(kafka(), &stuck.group, &stuck.topic, |_, _| true);
    parks.run(&["replay", "start", "--yes"]).prints("1 sent: 1 consumed");
}
