//! The real holder and the real fold, run by two or three operators through seeded crashes, freezes and losses.

mod cluster;
mod consumers;
mod judge;
mod process;

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use self::cluster::SimCluster;
use self::consumers::{Consumers, EVENTS, PARTITIONS, SimChoice, SimKind};
use self::judge::{SimTally, judge};
use self::process::{Control, Process, edit_by};
use crate::fixtures::{dlq, identity, key, listed, park, plan};
use parkwatch::pipeline::{ParkKey, Recipient};
use parkwatch::replay::RecordState::NoOutput;
use parkwatch::replay::ledger::{ListedEdit, Redirect, Standing, Twins};
use parkwatch::replay::sender::Purpose;
use parkwatch::replay::{
    Backfill, BackfillSource, CopyRules, DoneWhen, Event, FollowedGroup, Ledger, Listed, OriginRules, Plan,
    ReplaySettings, Retry, Rider, Run, Scope, World, hold,
};
use parkwatch::vendors::lago::OutputRules;
use parkwatch::vendors::posthog::staging::StagingRules;

const STORM: Duration = Duration::from_secs(150);

struct Operator {
    control: Rc<Control>,
    work: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

fn settings() -> ReplaySettings {
    ReplaySettings { max_reparks: 2, ..ReplaySettings::default() }
}

/// Events that no run has, and that none has tried. Those with no output wait again, but are not tried for ever.
fn untried(ledger: &Ledger) -> Vec<u32> {
    let tried = |event| {
        ledger
            .runs()
            .iter()
            .flat_map(|run| run.slots.iter())
            .any(|slot| slot.identity == identity(event) && slot.state == NoOutput)
    };
    let waits = |event| ledger.standing(&dlq("dlq"), Twins::Separate, key(park(event), event)) == Standing::Waiting;
    let copies = Plan { proof: DoneWhen::Copied, ..plan(0) };
    let is_copied = |event| {
        let mut listings = ledger.copies_on_targets(&copies, identity(event));
        listings.any(|(run, _, slot)| run.plan.is_copy() && run.may_deliver(slot.state))
    };
    (0..EVENTS).filter(|event| waits(*event) && !tried(*event) && !is_copied(*event)).collect()
}

/// The second group's park of an event, which every other event has.
fn second_park(event: u32) -> Option<ParkKey<'static>> {
    event.is_multiple_of(2).then(|| ParkKey { recipients: Some("second"), ..key(park(1000 + event), event) })
}

/// A plan for these events, and its listing. A backfill is planned once.
fn plan_for(kind: SimKind, events: &[u32], is_first: bool) -> (Plan, Vec<Listed>) {
    let (mut plan, mut listing) = (plan(events.len()), listed(events.iter().copied()));
    match kind {
        SimKind::Outputs => {}
        SimKind::Backfill | SimKind::Partial { .. } => {
            let (partial, source) = (kind != SimKind::Backfill, BackfillSource::Table { ingested_until: 0 });
            plan.backfill = Some(Backfill { scope: Scope::default(), partial, source, first: Vec::new() });
            plan.proof =
                DoneWhen::Output { enriched: Some("enriched".into()), expanded: partial.then(|| "expanded".into()) };
            (plan.records, listing) = (if is_first { EVENTS.into() } else { 0 }, Vec::new());
        }
        SimKind::Staged => plan.proof = DoneWhen::Worker { passed: Vec::new(), topic_id: None },
        SimKind::Groups { .. } => {
            let retry = |number| Retry { topic: format!("retry-{number}"), group: Some("retrier".into()) };
            let followers =
                (0..2).map(|number| FollowedGroup { group: format!("group-{number}"), retries: vec![retry(number)] });
            plan.proof = DoneWhen::NoPark { followers: followers.collect(), aliases: Vec::new(), blind: false };
            listing.extend((0..).zip(events).filter_map(|(slot, event)| {
                let ParkKey { position, identity, recipients } = second_park(*event)?;
                let (recipients, rider) = (Recipient::all_of([recipients]), Some(Rider { slot, follower: 1 }));
                Some(Listed { identity: Some(identity), parks: vec![position], recipients, rider, edit: None })
            }));
        }
    }
    (plan, listing)
}

fn choose(choice: SimChoice, plan: &mut Plan, listing: &mut Vec<Listed>, rng: &mut fastrand::Rng) {
    match choice {
        SimChoice::Nothing => {}
        SimChoice::Edit => {
            let shift = 100 * rng.u32(1..4);
            plan.edit = Some(edit_by(shift));
            for event in listing {
                let becomes = identity(event.parks[0].offset as u32 + shift);
                event.edit = Some(ListedEdit { bytes: becomes, becomes: Some(becomes) });
            }
        }
        SimChoice::Copies => (plan.proof, plan.redirect) = (DoneWhen::Copied, Some(Redirect::default())),
        SimChoice::Private => {
            plan.proof =
                DoneWhen::NoPark { followers: plan.followers()[..1].into(), aliases: Vec::new(), blind: false };
            plan.redirect = Some(Redirect { reader: Some("group-0".into()), private: true, ..Redirect::default() });
            listing.retain(|event| event.rider.is_none());
            listing.iter_mut().for_each(|event| event.recipients = Recipient::all_of([Some("first")]));
        }
    }
}

/// What an operator does on logging in: resume, start, or, in the storm, interfere.
async fn session(mut process: Process, mut rng: fastrand::Rng, (kind, choice): (SimKind, SimChoice), storm: bool) {
    let backfill = kind.is_backfill();
    process.catch_up();
    let open: Vec<String> =
        process.ledger.runs().iter().filter(|run| !run.is_over()).map(|run| run.id.clone()).collect();
    let mut purpose = Purpose::Run { skip_canary: rng.bool() };
    if let Some(id) = rng.choice(open).filter(|_| rng.u8(..5) > 0) {
        process.id = id;
        let interference = match rng.u8(..if storm { 12 } else { 1 }) {
            1 => Some(Event::Paused { guard: None, why: String::new() }),
            2 if !backfill => Some(Event::Aborted { note: String::new() }),
            _ => None,
        };
        if let Some(event) = interference {
            purpose = Purpose::Settle;
            drop(process.append(None, event).await);
        }
    } else {
        let seen = process.ledger.next_offset();
        let events: Vec<u32> = untried(&process.ledger).into_iter().filter(|_| !storm || rng.u8(..4) > 0).collect();
        let (mut plan, mut events) = plan_for(kind, &events, process.ledger.runs().is_empty());
        choose(choice, &mut plan, &mut events, &mut rng);
        let plan = Plan { rate: 4, canary: rng.u32(..4), ..plan };
        // The operator reads the plan, while the world moves on.
        process.sleep(Duration::from_millis(rng.u64(..8000))).await;
        process.id = format!("r-{:x}", rng.u64(..));
        let is_empty = plan.records == 0;
        let planned = |parts| Event::Planned { plan: Box::new(plan), note: String::new(), parts, seen };
        for entry in Event::list_before(&events, planned).filter(|_| !is_empty) {
            drop(process.append(None, entry).await);
        }
    }
    let (process, settings, token) = (&mut process, &settings(), rng.u64(..));
    drop(match kind {
        _ if choice == SimChoice::Copies => hold::<_, CopyRules>(process, settings, purpose, token).await,
        SimKind::Staged => hold::<_, StagingRules>(process, settings, purpose, token).await,
        SimKind::Groups { .. } => hold::<_, OriginRules>(process, settings, purpose, token).await,
        _ => hold::<_, OutputRules>(process, settings, purpose, token).await,
    });
}

/// Kafka drops the offsets of a worker that is idle between runs. Once a run has paused for that, they are put back.
fn forget_or_restore_offsets(
    cluster: &mut SimCluster,
    ledger: &Ledger,
    forgotten: &mut Option<[usize; PARTITIONS]>,
    storm: bool,
) {
    let is_noticed = ledger
        .runs()
        .iter()
        .filter(|run| !run.is_over())
        .flat_map(|run| &run.pause)
        .any(|it| it.why.contains("lost its"));
    // No hook takes the week that offsets last.
    let is_idle = cluster.running_hooks == 0
        && !cluster.consumers.worker_runs
        && ledger.runs().iter().all(|run| run.is_over() && run.doubled == 0);
    let is_exact = cluster.raw.iter().flatten().all(|sent| !sent.late);
    // What an aborted run has staged waits for the worker's next start, which in the end is by hand.
    let mut open = ledger.runs().iter().filter(|run| !run.is_over()).peekable();
    cluster.consumers.worker_runs |=
        !storm && forgotten.is_none() && open.peek().is_some() && open.all(|run| run.aborted);
    let commits = &mut cluster.consumers.groups[0].commits;
    match forgotten.take_if(|_| is_noticed) {
        Some(before) => commits.iter_mut().zip(before).for_each(|(commit, before)| *commit = before.max(*commit)),
        None if forgotten.is_none() && storm && is_idle && is_exact && *commits != [0; PARTITIONS] => {
            *forgotten = Some(std::mem::take(commits))
        }
        None => {}
    }
}

/// Which of its safeguards the simulation runs with.
#[derive(Clone, Copy, PartialEq)]
enum Safeguards {
    All,
    NoFencing,
    /// A send in doubt is repeated after `replica_lag`.
    NoProofs,
}

fn simulate(seed: u64, safeguards: Safeguards, tally: &mut SimTally) -> Result<(), String> {
    let (mut rng, fencing) = (fastrand::Rng::with_seed(seed), safeguards != Safeguards::NoFencing);
    let kind = match rng.u8(..10) {
        0 | 1 => SimKind::Backfill,
        2 => SimKind::Partial { honoured: rng.bool() },
        3 | 4 => SimKind::Staged,
        5 | 6 => SimKind::Groups { keep_headers: rng.bool() },
        _ => SimKind::Outputs,
    };
    let choice = match (kind, seed % 7) {
        (SimKind::Outputs, 0 | 1) => SimChoice::Edit,
        (SimKind::Outputs, 2 | 3) => SimChoice::Copies,
        (SimKind::Groups { .. }, 0 | 1) => SimChoice::Private,
        _ => SimChoice::Nothing,
    };
    let cluster = Rc::new(RefCell::new(SimCluster::new(seed, Consumers::new(kind, choice, EVENTS, &mut rng), fencing)));
    cluster.borrow_mut().proofs = safeguards != Safeguards::NoProofs;
    let (backfill, lease) = (kind.is_backfill(), settings().lease);
    let mut operators: Vec<_> =
        (0..rng.usize(2..=3)).map(|_| Operator { control: Rc::default(), work: None }).collect();
    // Without fencing a run need never end, and the storm is enough to show the harm.
    let end = if fencing { STORM * 40 } else { STORM };
    let (loss, mut ledger) = (rng.f64() * 0.08, Ledger::default());
    let mut forgotten = None;
    loop {
        let operator = operators.iter_mut().min_by_key(|operator| operator.control.wake.get()).unwrap();
        let (now, control) = (operator.control.wake.get(), operator.control.clone());
        let storm = now < STORM;
        cluster.borrow_mut().loss = if storm { loss } else { 0.0 };
        cluster.borrow_mut().advance(now);
        for (offset, entry) in (0..).zip(&cluster.borrow().ledger).skip(ledger.next_offset() as usize) {
            ledger.apply(offset, entry.clone());
        }
        if kind == SimKind::Staged {
            forget_or_restore_offsets(&mut cluster.borrow_mut(), &ledger, &mut forgotten, storm);
        }
        let all_done = !ledger.runs().is_empty()
            && ledger.runs().iter().all(Run::is_over)
            && (backfill || untried(&ledger).is_empty());
        let Some(work) = &mut operator.work else {
            if all_done || now > end {
                control.wake.set(Duration::MAX);
                if operators.iter().all(|operator| operator.control.wake.get() == Duration::MAX) {
                    break;
                }
                continue;
            }
            control.leaving.set(false);
            control.late.take();
            operator.work = Some(Box::pin(session(
                Process::new(&cluster, &control, &settings()),
                rng.fork(),
                (kind, choice),
                storm,
            )));
            continue;
        };
        let mut over = false;
        match rng.u32(..if control.sending.get() { 25 } else { 250 }) {
            0 if storm => {
                over = true;
                cluster.borrow_mut().left_to_search.extend(control.late.take());
                tally.crashes_in_flight += u32::from(control.sending.replace(false));
            }
            1 if storm => control.wake.set(now + lease.mul_f64(rng.f64() * 3.0)),
            2 if storm => control.leaving.set(true),
            3 if storm && control.sending.get() && seed.is_multiple_of(3) => {
                cluster.borrow_mut().stop_watermark();
                tally.stuck_watermarks += 1;
            }
            _ => over = work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready(),
        }
        // A replaced holder waits only so long for its late records to show.
        if over && cluster.borrow().stuck.iter().any(Option::is_some) {
            cluster.borrow_mut().left_to_search.extend(control.late.take());
        }
        tally.frozen_and_killed += u32::from(control.killed.get());
        if over || control.killed.take() || now > end {
            operator.work = None;
            control.wake.set(now + Duration::from_millis(rng.u64(..3000)));
        }
    }
    judge(&cluster.borrow(), &ledger, tally)
}

#[test]
fn no_record_is_lost_or_doubled_beyond_the_stated_limit() {
    let mut tally = SimTally::default();
    let seeds = std::env::var("PARKWATCH_SEEDS").map_or(3000, |seeds| seeds.parse().unwrap());
    let first = std::env::var("PARKWATCH_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + seeds {
        simulate(seed, Safeguards::All, &mut tally).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    println!("{tally:?}");
    assert!(tally.crashes_in_flight > 500 && tally.takeovers > 1000 && tally.refused_plans > 500, "{tally:?}");
    assert!(tally.reported_doubles > 10 && tally.frozen_and_killed > 100 && tally.stuck_watermarks > 300, "{tally:?}");
    assert!(tally.riders_settled > 1000 && tally.parked_after_retries > 200, "{tally:?}");
    assert!(tally.renamed_and_confirmed > 1000 && tally.copied > 1000 && tally.others_left_waiting > 500, "{tally:?}");
    assert!(tally.lost_offsets_caught > 20 && tally.ignored_flags_caught > 100, "{tally:?}");
}

#[test]
fn without_fencing_records_are_doubled() {
    let mut faults = (0..3000).filter_map(|seed| simulate(seed, Safeguards::NoFencing, &mut SimTally::default()).err());
    assert!(faults.any(|fault| fault.contains("was doubled")));
}

#[test]
fn a_timer_in_place_of_proof_doubles_records() {
    let mut faults = (0..3000).filter_map(|seed| simulate(seed, Safeguards::NoProofs, &mut SimTally::default()).err());
    assert!(faults.any(|fault| fault.contains("was doubled")));
}

#[test]
fn a_target_that_never_acknowledges_pauses_the_run() {
    let (cluster, control) = (
        Rc::new(RefCell::new(SimCluster::new(
            1,
            Consumers::new(SimKind::Outputs, SimChoice::Nothing, 5, &mut fastrand::Rng::with_seed(1)),
            true,
        ))),
        Rc::<Control>::default(),
    );
    cluster.borrow_mut().deaf = true;
    let mut process = Process::new(&cluster, &control, &settings());
    process.id = "r".into();
    let mut work = Box::pin(async {
        let planned = Event::Planned { plan: Box::new(plan(5)), note: String::new(), parts: 1, seen: 0 };
        for entry in Event::list(&listed(0..5)).chain([planned]) {
            process.append(None, entry).await.unwrap();
        }
        hold::<_, OutputRules>(&mut process, &settings(), Purpose::Run { skip_canary: false }, 1).await.unwrap();
    });
    while work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        cluster.borrow_mut().advance(control.wake.get());
        assert!(control.wake.get() < STORM * 2, "it is still trying");
    }
    drop(work);
    let run = process.ledger.run("r").unwrap();
    assert!(run.pause.as_ref().unwrap().why.contains("does not acknowledge"));
    assert_eq!((run.counts[parkwatch::replay::RecordState::Planned], &run.holder), (5, &None));
}
