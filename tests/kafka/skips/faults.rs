use super::*;

/// Hooks that note each call in a file. The start hook fails while the file `broken` exists.
fn with_hooks(stuck: &Stuck) -> Parkwatch {
    let stop = "stop_hook = { command = ['sh', '-c', 'echo stop $PARKWATCH_GROUP >> calls'], timeout = '2s' }\n";
    let start = "start_hook = { command = ['sh', '-c', 'echo start >> calls; ! cat broken'], timeout = '2s' }\n";
    stuck.operator(&(stuck.spring_table() + stop + start))
}

fn calls(parkwatch: &Parkwatch) -> String {
    std::fs::read_to_string(parkwatch.home().join("calls")).unwrap_or_default()
}

#[test]
fn a_failed_start_hook_is_told_and_tried_again_without_skipping_more() {
    let stuck = Stuck::new();
    let parkwatch = with_hooks(&stuck);
    stuck.start(&parkwatch, &["--dry-run", "--read-only"]).wait().exits(0).prints("Stop hook");
    let broken = parkwatch.write("broken", "no such deployment");
    let failed = stuck.start(&parkwatch, &["--yes"]).wait().exits(1);
    failed.warns("its consumer was not started again").prints("no such deployment").prints("MAY STILL BE STOPPED");
    parkwatch.run(&["status", "--for", "2s"]).prints("SKIP STOPPED");
    stuck.skip(&["--yes"]).exits(1).warns("none starts it here");
    std::fs::remove_file(broken).unwrap();
    stuck.start(&parkwatch, &["--yes"]).wait().exits(0).prints("only to start the consumer");
    assert_eq!((stuck.state(), calls(&parkwatch)), ((2, 1), format!("stop {}\nstart\nstart\n", stuck.group)));
    assert!(kafka().read_all(&stuck.ledger).iter().all(|entry| !entry.text().contains("deployment")));
}

#[test]
fn an_operator_who_quits_while_waiting_leaves_the_consumer_started() {
    let stuck = Stuck::new();
    let (parkwatch, _member) = (with_hooks(&stuck), Member::join(kafka(), &stuck.group, &stuck.topic, "pod"));
    let mut skip = stuck.start(&parkwatch, &["--yes"]);
    says(&skip, "has 1 member");
    skip.signal(libc::SIGTERM);
    skip.wait().exits(1).warns("called it off");
    assert_eq!((stuck.state(), calls(&parkwatch)), ((1, 0), format!("stop {}\nstart\n", stuck.group)));
}

#[test]
fn two_operators_at_once_make_one_park() {
    let stuck = Stuck::new();
    let outcomes = [(); 2].map(|()| stuck.start(&stuck.operator(""), &["--yes"])).map(Running::wait);
    assert!(outcomes.iter().any(|outcome| outcome.code == Some(0)), "{outcomes:#?}");
    assert_eq!((stuck.state(), stuck.skips().len()), ((2, 1), 1), "{outcomes:#?}");
}

/// The ledger and the topics as a process leaves them that dies just after each of its writes.
#[test]
fn a_crash_after_any_write_is_finished_by_another_operator_without_a_second_park() {
    let whole = Stuck::new();
    whole.skip(&["--yes"]).exits(0);
    let entries = kafka().read_all(&whole.ledger);
    for (last, is_parked, commit) in
        [("parking", true, 1), ("parked", true, 1), ("moving", true, 2), ("parking", false, 1)]
    {
        let stuck = Stuck {
            ledger: kafka().create_ledger(),
            topic: whole.topic.clone(),
            group: whole.group.clone(),
            dlt: whole.dlt.clone(),
        };
        let written = entries.iter().position(|entry| entry.text().contains(&format!("\"{last}\""))).unwrap();
        kafka().produce(&stuck.ledger, entries[..=written].iter().cloned());
        kafka().commit(&stuck.group, &stuck.topic, &[(1, commit)]);
        if !is_parked {
            kafka().expire(&stuck.dlt, 0, 1);
        }
        stuck.skip(&["--yes"]).exits(0).prints("Finish the skip").warns("lease to run out");
        assert_eq!(
            (stuck.state().0, kafka().read_all(&stuck.dlt).len(), stuck.skips().len()),
            (2, 1, 1),
            "after {last}"
        );
    }
}

#[test]
fn a_process_that_is_killed_once_it_has_parked_is_finished_from_another_host() {
    let stuck = Stuck::new();
    let [first, second] = [(); 2].map(|()| with_hooks(&stuck));
    let mut skip = stuck.start(&first, &["--yes"]);
    wait_until("the park", || kafka().ends(&stuck.dlt) == [1]);
    skip.signal(libc::SIGKILL);
    drop(skip);
    stuck.start(&second, &["--yes"]).wait().exits(0).prints("Finish the skip");
    assert_eq!((stuck.state(), &stuck.skips()[0]["consumer_stopped"]), ((2, 1), &false.into()));
    assert!((calls(&first) + &calls(&second)).ends_with("start\n"));
}

#[test]
fn the_dashboard_waits_for_members_is_called_off_and_writes_nothing_when_read_only() {
    let stuck = Stuck::new();
    let _member = Member::join(kafka(), &stuck.group, &stuck.topic, "pod");
    let open_plan = |parkwatch: Parkwatch| {
        let mut screen = parkwatch.terminal(&[], 100, 30);
        screen.sees("q quit").press(&format!("8/{}\r", stuck.group)).sees("1 group seen").sees("pod@");
        screen.press("\r").sees("x skip").press("jx").sees(&format!("› {}", stuck.dlt)).press("\r").sees("poison");
        screen
    };
    open_plan(with_hooks(&stuck).args(&["--read-only"])).sees("Read-only: nothing is written");
    assert_eq!(kafka().ends(&stuck.ledger), [0]);

    let parkwatch = with_hooks(&stuck);
    let mut screen = open_plan(parkwatch.clone());
    screen.press("\r").sees("[ No ]").press("y").sees("Waiting, since").press(keys::ESC).sees("Nothing was parked");
    assert_eq!((stuck.state(), calls(&parkwatch)), ((1, 0), format!("stop {}\nstart\n", stuck.group)));
}
