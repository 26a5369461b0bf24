//! Topics that are too large to be read in one go: the order of reading, fair shares, and exact counts.

use std::time::Duration;

use parkwatch::app::{App, Config, Options, Watch};
use parkwatch::parks::PipelineParks;
use parkwatch::pipeline::Pipeline;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::topics::{park, table};
use crate::support::{PATIENCE, Parkwatch, Rec, kafka, unique, wait_until};

fn start(more: &str, budget: &str) -> App {
    let parkwatch = Parkwatch::with_profile(&(kafka().profile(&kafka().create_ledger()) + more));
    let (config, budget) = (Some(parkwatch.home().join("profile.toml")), Some(budget.parse().unwrap()));
    let config = Config::load(&Options { config, budget, ..Options::default() }, None).unwrap();
    App::start(config, &Watch { ledger: true, parks: true, ..Watch::default() }).unwrap()
}

fn topic(partitions: i32, parks: impl IntoIterator<Item = Rec>) -> String {
    let dlq = unique("dlq");
    kafka().create_topic(&dlq, partitions);
    produce(&dlq, partitions, parks);
    dlq
}

/// In batches of a size that consumers write.
fn produce(dlq: &str, partitions: i32, parks: impl IntoIterator<Item = Rec>) {
    let parks = Vec::from_iter((0..).zip(parks).map(|(number, park)| park.partition(number % partitions)));
    parks.chunks(400).for_each(|batch| drop(kafka().produce(dlq, batch.to_vec())));
}

/// With a body that does not compress.
fn parks(error: &str, count: usize) -> impl Iterator<Item = Rec> {
    let body = || Some(Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(200)));
    (0..count).map(move |_| Rec { value: body(), ..park(error, 5) })
}

fn of(app: &App, name: &str) -> PipelineParks {
    app.parks.summaries().into_iter().find(|parks| parks.summary.pipeline == name).unwrap()
}

fn count_of(parks: &PipelineParks, reason: &str) -> u64 {
    parks.summary.reasons.iter().filter(|it| &*it.reason == reason).map(|it| it.tally.count).sum()
}

/// Waits until a pipeline is wholly read, with so many parks and so many of them unlisted.
fn await_counts(app: &App, name: &str, counts: [u64; 2]) {
    wait_until(&format!("{counts:?} of {name}"), || {
        let parks = of(app, name);
        parks.is_current() && [parks.summary.tally.count, parks.summary.unlisted] == counts
    });
}

#[test]
fn a_huge_topic_shows_its_newest_parks_first_and_starves_no_small_one() {
    let huge = topic(2, parks("oldest", 100).chain(parks("between", 99_800)).chain(parks("newest", 100)));
    let [small, medium, later] = [40, 2100, 60].map(|count| topic(1, parks("other", count)));
    let tables = [table("a-huge", &huge), table("medium", &medium), table("small", &small)].concat();
    // The huge topic takes a minute and a half at this rate.
    let app = start(&(tables + "[parks]\nlimit = 5000\n"), "300kB");
    await_counts(&app, "small", [40, 0]);
    await_counts(&app, "medium", [2100, 0]);
    wait_until("the index to be full", || of(&app, "a-huge").summary.unlisted > 0);
    let added = Pipeline { name: "later".into(), dlq_topic: later, ..Pipeline::clone(&app.pipelines().all()[0]) };
    app.pipelines().add(&added);
    await_counts(&app, "later", [60, 0]);
    produce(&huge, 2, parks("live", 10));
    wait_until("the live parks", || count_of(&of(&app, "a-huge"), "live") == 10);
    let so_far = of(&app, "a-huge");
    assert_eq!((so_far.is_current(), count_of(&so_far, "newest"), count_of(&so_far, "oldest")), (false, 100, 0));

    app.replays.set_budget(None);
    let share = 5000 - 2200;
    await_counts(&app, "a-huge", [100_010, 100_010 - share]);
    let listed = |partition, offset| app.parks.read(|index| index.of(so_far.id).entry(partition, offset).is_some());
    assert_eq!([listed(0, 0), listed(1, 25_000), listed(1, 50_004)], [true, false, true]);

    kafka().expire(&huge, 0, 30_001);
    await_counts(&app, "a-huge", [70_009, 70_009 - share]);
    assert_eq!((count_of(&of(&app, "a-huge"), "oldest"), of(&app, "a-huge").missed), (50, 0));
    kafka().delete_topic(&huge);
    kafka().create_topic(&huge, 1);
    produce(&huge, 1, parks("again", 2500));
    await_counts(&app, "a-huge", [2500, 0]);
    await_counts(&app, "medium", [2100, 0]);
    app.stop();
    kafka().delete_topic(&huge);
}

#[test]
fn long_transactions_neither_count_nor_hide_the_parks_before_them() {
    let dlq = topic(1, []);
    let producer: BaseProducer = kafka().config().set("transactional.id", unique("txn")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let begin = |records| {
        producer.begin_transaction().unwrap();
        for number in 0..records {
            producer.send(BaseRecord::<(), _>::to(&dlq).payload("order")).unwrap();
            if number % 300 == 0 {
                producer.flush(Duration::from_secs(30)).unwrap();
            }
        }
        producer.flush(Duration::from_secs(30)).unwrap();
    };
    for _ in 0..2 {
        begin(1700);
        producer.commit_transaction(PATIENCE).unwrap();
        begin(2300);
        producer.abort_transaction(PATIENCE).unwrap();
    }
    begin(1200);
    let app = start(&table("orders", &dlq), "off");
    await_counts(&app, "orders", [3400, 0]);
    producer.commit_transaction(PATIENCE).unwrap();
    await_counts(&app, "orders", [4600, 0]);
    app.stop();
}

#[test]
fn settling_the_listed_parks_lists_the_next_oldest() {
    let dlq = topic(1, (0..2500).map(|number| park("disk full", 5).key(number.to_string())));
    let profile = kafka().profile(&kafka().create_ledger()) + &table("orders", &dlq) + "[parks]\nlimit = 1000\n";
    let parkwatch = Parkwatch::with_profile(&profile);
    for waiting in [1500, 1000, 500, 0] {
        parkwatch.run(&["replay", "dismiss", "--filter", "state = waiting", "--note", "old", "--yes"]).exits(0);
        assert_eq!(parkwatch.json(&["parks"])["waiting"], waiting);
    }
}
