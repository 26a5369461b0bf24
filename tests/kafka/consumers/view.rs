use super::*;
use crate::support::keys::{ENTER, ESC};

#[test]
fn an_alert_leads_to_the_stalled_partition_and_enter_to_its_record() {
    let Stuck { topic, group } = Stuck::on(kafka());
    let profile = kafka().profile("unused") + "[discovery]\nonly = ['none']\n[alerts]\nstalled_after = '2s'\n";
    let mut screen = Parkwatch::with_profile(&profile).terminal(&["--group", &group], 80, 24);
    screen.sees("8 Consumers").sees(&format!("STALLED {group} has not committed"));
    screen.press("!").sees(&format!("{group} on {topic}")).sees("No members.").sees("↵ stuck record");
    screen.press(ENTER).sees("poison").sees("order-7").press(ESC).sees("worst first");
    assert!(!screen.text().contains('✓'), "{}", screen.text());
}

#[test]
fn with_pipelines_the_view_still_follows_every_group_with_its_members_and_rebalances() {
    let lago = lago::Pipeline::create(kafka());
    let mut screen = Parkwatch::with_profile(&lago.profile(&kafka().create_ledger())).terminal(&[], 150, 30);
    screen.sees("q quit").press("8").sees(&lago.group).sees("seen, by urgency");

    let (group, topic) = idle_group(kafka());
    screen.press(&format!("/{group}\r")).sees("1 group seen").sees("○ no members").sees("No rebalance seen");
    let first = Member::join(kafka(), &group, &topic, "pod-a");
    screen.sees("Stable, 1 member on 1 host. 1 rebalance seen").sees("pod-a@127.0.0.1").sees("✓ keeping up");
    let second = Member::join(kafka(), &group, &topic, "pod-b");
    screen.sees("Stable, 2 members on 1 host. 2 rebalances seen").sees("pod-a@").sees("pod-b@");
    drop((first, second));
    screen.sees("○ no members");

    let other = unique("refunds");
    kafka().create_topic(&other, 1);
    kafka().commit(&group, &other, &[(0, 0)]);
    screen.sees(&other);
    kafka().delete_topic(&other);
    screen.until("the topic's row to go", |screen| !screen.contains(&other));
    kafka().delete_group(&group);
    screen.sees("No group, topic or pipeline has that in its name");
}

#[test]
fn a_coordinator_that_freezes_or_dies_loses_no_group_and_crashes_nothing() {
    let (cluster, topic, stem) = (ThreeBrokers::take(), unique("orders"), unique("failover"));
    cluster.kafka.create_topic(&topic, 3);
    let groups = Vec::from_iter((0..6).map(|n| format!("{stem}-{n}")));
    groups.iter().for_each(|group| cluster.kafka.commit_ends(group, &topic));
    let profile = cluster.kafka.profile("unused") + "[discovery]\nonly = ['none']\n";
    let mut screen = Parkwatch::with_profile(&profile).terminal(&[], 120, 30);
    screen.sees("q quit").press(&format!("8/{stem}\r")).sees("6 groups seen");
    for (fault, lag) in [(ThreeBrokers::freeze as fn(&ThreeBrokers, i32), 111), (ThreeBrokers::kill, 222)] {
        let coordinator = cluster.coordinator(&groups[0]);
        fault(&cluster, coordinator);
        wait_until("the failover", || {
            assert!(screen.text().contains("6 groups seen"), "{}", screen.text());
            (0..3).all(|partition| !cluster.placement(&topic, partition).in_sync.contains(&coordinator))
        });
        cluster.fresh_client().produce(&topic, vec![Rec::new("x"); 111]);
        let has_lag = |row: &&str| row.contains(&stem) && row.contains(&format!(" {lag} ")) && !row.contains("as of");
        screen.until("every group's new lag", |screen| screen.lines().filter(has_lag).count() == 6);
        cluster.heal();
    }
    assert!(screen.press("q").wait().success());
}
