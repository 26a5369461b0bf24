//! Replays on three brokers through faults drawn from a seed, singly and in pairs. `tests/soak` runs the long form.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;
use crate::support::{ThreeBrokers, poll};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Holder,
    TargetLeader,
    TargetFollower,
    LedgerLeader,
    Coordinator,
    Controller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill(Victim),
    Freeze(Victim),
    Abort,
}

impl Fault {
    fn draw(rng: &mut Rng) -> Self {
        use Victim::*;
        let victims =
            [Holder, Holder, Holder, TargetLeader, TargetLeader, TargetFollower, LedgerLeader, Coordinator, Controller];
        match (rng.u8(..20), rng.choice(victims).unwrap()) {
            (0 | 1, _) => Self::Abort,
            (2..=9, victim) => Self::Kill(victim),
            (_, victim) => Self::Freeze(victim),
        }
    }
}

/// The operators, who keep one run going and a rival beside it, and start the next when it has ended.
struct Team<'a> {
    site: &'a Site,
    rate: String,
    /// How many parks come before each run, and how many have come.
    wave: usize,
    parked: usize,
    run: Option<String>,
    /// Oldest first, so that the first is the holder.
    operators: Vec<Running>,
    aborting: Vec<Running>,
    last_launch: Instant,
    last_words: String,
}

impl Team<'_> {
    fn park(&mut self) {
        let new = self.parked..self.parked + self.wave;
        self.parked = new.end;
        let event = |n| Event { subscription: format!("sub-{}", n % 7), ..Event::new(format!("tx-{n}")) };
        self.site.lago.kafka.produce(&self.site.lago.dlq, new.map(|n| event(n).park("build_enriched_event")));
    }

    /// Replaces those who have gone. Only `may_start` lets it begin a new run, which needs a healthy cluster.
    fn carry_on(&mut self, may_start: bool) {
        let started = |it: &Running| Some(it.stderr().split_once("Started ")?.1.split_once('.')?.0.to_owned());
        self.run = self.run.take().or_else(|| self.operators.iter().find_map(started));
        for gone in self.operators.extract_if(.., |it| !it.is_running()) {
            self.last_words = gone.stdout() + &gone.stderr();
            assert!(!gone.stderr().contains("panicked") && !gone.stderr().contains("Assertion"), "{}", self.last_words);
            let has_ended = |id: &mut String| {
                ["done", "incomplete", "aborted"].iter().any(|it| gone.stdout().contains(&format!("{id} is {it}")))
            };
            self.run.take_if(has_ended);
        }
        let is_due = self.operators.is_empty() || self.last_launch.elapsed() > Duration::from_secs(5);
        let command = match &self.run {
            Some(id) if self.operators.len() < 2 && is_due => vec!["replay", "resume", id, "--yes"],
            None if self.operators.is_empty() && may_start => {
                if self.parked as i64 - self.site.on_target() < self.wave as i64 / 2
                    || self.last_words.contains("Nothing to")
                {
                    self.park();
                }
                [&START[..], &["--rate", &self.rate]].concat()
            }
            _ => return,
        };
        self.operators.push(self.site.parkwatch.spawn(&command));
        self.last_launch = Instant::now();
    }

    fn await_progress(&mut self) {
        let before = self.site.on_target();
        let progress = (0..3).find_map(|_| {
            poll(|| {
                self.carry_on(true);
                (self.run.is_some() && self.site.on_target() > before).then_some(())
            })
        });
        let said: Vec<_> = self.operators.iter().map(Running::stderr).collect();
        assert!(progress.is_some(), "no progress at {before}: {said:?}\nthe last to go: {}", self.last_words);
    }

    /// Brings every run to its end, and sends whatever still waits. Gives how many events there were.
    fn finish(mut self) -> usize {
        (self.operators, self.aborting) = Default::default();
        for run in self.site.parkwatch.json(&["replay", "list"])["runs"].as_array().unwrap() {
            let (id, is_aborted) = (run["id"].as_str().unwrap(), run["state"] == "aborted");
            let unsettled = ["in_flight", "sent", "consumed"].iter().any(|state| run["records"][state] != 0);
            if !matches!(run["state"].as_str(), Some("done" | "incomplete"))
                && (!is_aborted || unsettled || run["records"]["planned"] != 0)
            {
                self.run_to_end(
                    &[&["replay", "resume", id, "--yes"][..], if is_aborted { &[][..] } else { &["--rate", "0"] }]
                        .concat(),
                );
            }
        }
        self.run_to_end(&[&START[..], &["--rate", "0"]].concat());
        self.parked
    }

    fn run_to_end(&self, command: &[&str]) {
        let mut process = self.site.parkwatch.spawn(command);
        (0..10).find_map(|_| poll(|| (!process.is_running()).then_some(())));
        process.wait();
    }
}

/// Lets these faults strike together, and mends them after `time`.
fn strike(faults: &[Fault], time: Duration, cluster: &ThreeBrokers, team: &mut Team, rng: &mut Rng) {
    let (site, partition) = (team.site, rng.i32(0..3));
    let node = |victim| match victim {
        Victim::Holder => None,
        Victim::TargetLeader => Some(cluster.leader(&site.lago.raw, partition)),
        Victim::TargetFollower => Some(cluster.followers(&site.lago.raw, partition)[0]),
        Victim::LedgerLeader => Some(cluster.leader(&site.ledger, 0)),
        Victim::Coordinator => Some(cluster.coordinator(&site.lago.group)),
        Victim::Controller => Some(ThreeBrokers::CONTROLLER),
    };
    let nodes: Vec<_> = faults
        .iter()
        .map(|fault| if let Fault::Kill(it) | Fault::Freeze(it) = fault { node(*it) } else { None })
        .collect();
    let mut frozen = Vec::new();
    for (fault, node) in faults.iter().zip(nodes) {
        std::thread::sleep(Duration::from_millis(rng.u64(..1000)));
        match (fault, node, &team.run) {
            (Fault::Kill(_), Some(node), _) => cluster.kill(node),
            (Fault::Freeze(_), Some(node), _) => cluster.freeze(node),
            (Fault::Abort, _, Some(id)) => team.aborting.push(site.parkwatch.spawn(&["replay", "abort", id, "--yes"])),
            _ if team.operators.is_empty() => {}
            (Fault::Freeze(_), ..) => {
                team.operators[0].signal(libc::SIGSTOP);
                frozen.push(team.operators.remove(0));
            }
            _ => drop(team.operators.remove(0)),
        }
    }
    let until = Instant::now() + time;
    while Instant::now() < until {
        team.carry_on(false);
        std::thread::sleep(Duration::from_millis(100));
    }
    frozen.iter_mut().for_each(|holder| holder.signal(libc::SIGCONT));
    team.operators.splice(0..0, frozen);
    cluster.heal();
}

/// How many batches changed hands in flight, and why any run paused, by an independent reading of the ledger.
fn read_ledger(site: &Site) -> (usize, Vec<String>) {
    let (mut in_flight, mut taken_over, mut pauses) = (HashMap::new(), 0, Vec::new());
    site.lago.kafka.read_each(&site.ledger, |entry| {
        let entry = entry.json();
        let Some((event, details)) = entry["event"].as_object().and_then(|event| event.iter().next()) else { return };
        match event.as_str() {
            "sending" | "sent" => drop(in_flight.insert(entry["id"].to_string(), event == "sending")),
            "claimed" => taken_over += usize::from(in_flight.get(&entry["id"].to_string()) == Some(&true)),
            "paused" => pauses.push(details["why"].to_string()),
            _ => {}
        }
    });
    (taken_over, pauses)
}

#[test]
fn replays_lose_and_double_nothing_through_faults() {
    let long = std::env::var_os("PARKWATCH_LONG_SOAK").is_some();
    let seed =
        std::env::var("PARKWATCH_SEED").map_or(if long { fastrand::u64(..) } else { 1 }, |seed| seed.parse().unwrap());
    let (least_events, wave, rate, least_faults) =
        if long { (1_000_000, 100_000, 2500, 200) } else { (1000, 3000, 60, 8) };
    let (cluster, mut rng) = (ThreeBrokers::take(), Rng::with_seed(seed));
    let mut site = Site::on(&cluster.kafka, "lease = '6s'");
    site.parkwatch = site.parkwatch.args(&["--budget", "off"]);
    let _processor = site.lago.processor();
    let (operators, aborting, last_words) = Default::default();
    let (rate, last_launch) = (rate.to_string(), Instant::now());
    let mut team = Team { site: &site, rate, wave, parked: 0, run: None, operators, aborting, last_launch, last_words };
    let (mut struck, mut pairs) = (BTreeMap::<Fault, usize>::new(), 0);
    while struck.values().sum::<usize>() < least_faults || site.on_target() < least_events {
        team.await_progress();
        let mut faults = vec![Fault::draw(&mut rng)];
        // The short form is too short to count on chance for a takeover and an abort.
        let missing = [Fault::Kill(Victim::Holder), Fault::Abort].into_iter().find(|it| !struck.contains_key(it));
        faults.extend(missing.or_else(|| (rng.u8(..5) < 3).then(|| Fault::draw(&mut rng))));
        // Now and then a fault outlasts `replica.lag.time.max.ms` by half again.
        let time = Duration::from_millis(if long && rng.u8(..25) == 0 {
            rng.u64(50_000..70_000)
        } else {
            rng.u64(500..13_000)
        });
        println!("seed {seed}, {} sent: {faults:?} for {time:?}", site.on_target());
        strike(&faults, time, &cluster, &mut team, &mut rng);
        pairs += faults.len() - 1;
        faults.into_iter().for_each(|fault| *struck.entry(fault).or_default() += 1);
    }
    let under_faults = site.on_target();
    let events = team.finish();

    let mut copies = vec![0_usize; events];
    site.lago.kafka.read_each(&site.lago.raw, |record| copies[number(&record)] += 1);
    let lost = copies.iter().filter(|copies| **copies == 0).count();
    let doubled: usize = copies.iter().map(|copies| copies.saturating_sub(1)).sum();
    let runs = site.parkwatch.json(&["replay", "list"])["runs"].as_array().unwrap().clone();
    let [confirmed, unknown] =
        ["confirmed", "unknown"].map(|state| runs.iter().flat_map(|run| run[state].as_u64()).sum::<u64>());
    let (taken_over, pauses) = read_ledger(&site);
    println!(
        "seed {seed}: {events} events ({under_faults} sent among faults) in {} runs, {} faults ({pairs} pairs), {taken_over} \
         batches taken over in flight: {lost} lost, {doubled} doubled, {unknown} unknown, {} pauses\n{struck:?}",
        runs.len(),
        struck.values().sum::<usize>(),
        pauses.len()
    );
    assert_eq!((lost, doubled, unknown, confirmed, pauses), (0, 0, 0, events as u64, Vec::new()));
    assert!(taken_over > 0, "no fault landed with a batch in flight");
}
