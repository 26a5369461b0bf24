//! The real holder and the real fold, run by two or three operators through seeded crashes, freezes and losses.

mod cluster;
mod process;

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use self::cluster::{Cluster, Nature};
use self::process::{Control, Process};
use super::{Purpose, ReplaySettings, World, hold};
use crate::ledger::RecordState::{Confirmed, NoOutput, Reparked};
use crate::ledger::tests::{identity, listed, park, plan};
use crate::ledger::{Backfill, Event, Ledger, Plan, Run, Scope, Source, Standing};

const EVENTS: u32 = 24;
const STORM: Duration = Duration::from_secs(150);

struct Operator {
    control: Rc<Control>,
    work: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

#[derive(Debug, Default)]
struct Tally {
    crashes_in_flight: u32,
    takeovers: u32,
    refused_plans: u32,
    reported_doubles: u32,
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
            .flat_map(|run| &run.slots)
            .any(|slot| slot.identity == identity(event) && slot.state == NoOutput)
    };
    let waits = |event| ledger.standing_in("dlq", park(event), Some(identity(event)), false) == Standing::Waiting;
    (0..EVENTS).filter(|event| waits(*event) && !tried(*event)).collect()
}

/// What an operator does on logging in: resume, start, or, in the storm, interfere.
async fn session(mut process: Process, mut rng: fastrand::Rng, backfill: bool, storm: bool) {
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
        let events = listed(untried(&process.ledger).into_iter().filter(|_| !backfill && (!storm || rng.u8(..4) > 0)));
        let mut plan = Plan { rate: 4, canary: rng.u32(..4), ..plan(events.len()) };
        if backfill && process.ledger.runs().is_empty() {
            let source = Source::Clickhouse { ingested_until: 0 };
            (plan.records, plan.backfill) =
                (EVENTS.into(), Some(Backfill { scope: Scope::default(), partial: false, source }));
        }
        // The operator reads the plan, while the world moves on.
        process.sleep(Duration::from_millis(rng.u64(..8000))).await;
        process.id = format!("r-{:x}", rng.u64(..));
        let mut entries = Event::list(&events);
        let (parts, is_empty) = (entries.len() as u32, plan.records == 0);
        entries.push(Event::Planned { plan: Box::new(plan), note: String::new(), parts, seen });
        for entry in entries.into_iter().filter(|_| !is_empty) {
            drop(process.append(None, entry).await);
        }
    }
    drop(hold(&mut process, &settings(), purpose, rng.u64(..)).await);
}

fn simulate(seed: u64, fencing: bool, tally: &mut Tally) -> Result<(), String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let natures = (0..EVENTS)
        .map(|_| [Nature::ParksAgain, Nature::Dropped].get(rng.usize(..25)).copied().unwrap_or(Nature::Processed));
    let cluster = Rc::new(RefCell::new(Cluster::new(seed, natures.collect(), fencing)));
    let (backfill, lease) = (seed.is_multiple_of(3), settings().lease);
    let mut operators: Vec<_> =
        (0..rng.usize(2..=3)).map(|_| Operator { control: Rc::default(), work: None }).collect();
    // Without fencing a run need never end, and the storm is enough to show the harm.
    let end = if fencing { STORM * 40 } else { STORM };
    let (loss, mut ledger) = (rng.f64() * 0.08, Ledger::default());
    loop {
        let operator = operators.iter_mut().min_by_key(|operator| operator.control.wake.get()).unwrap();
        let (now, control) = (operator.control.wake.get(), operator.control.clone());
        let storm = now < STORM;
        cluster.borrow_mut().loss = if storm { loss } else { 0.0 };
        cluster.borrow_mut().advance(now);
        for (offset, entry) in (0..).zip(&cluster.borrow().ledger).skip(ledger.next_offset() as usize) {
            ledger.apply(offset, entry.clone());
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
            operator.work =
                Some(Box::pin(session(Process::new(&cluster, &control, &settings()), rng.fork(), backfill, storm)));
            continue;
        };
        let mut over = false;
        match rng.u32(..if control.sending.get() { 25 } else { 250 }) {
            0 if storm => {
                over = true;
                cluster.borrow_mut().died_late.extend(control.late.take());
                tally.crashes_in_flight += u32::from(control.sending.replace(false));
            }
            1 if storm => control.wake.set(now + lease.mul_f64(rng.f64() * 3.0)),
            2 if storm => control.leaving.set(true),
            _ => over = work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready(),
        }
        if over || now > end {
            operator.work = None;
            control.wake.set(now + Duration::from_millis(rng.u64(..3000)));
        }
    }
    judge(&cluster.borrow(), &ledger, backfill, tally)
}

fn judge(cluster: &Cluster, ledger: &Ledger, backfill: bool, tally: &mut Tally) -> Result<(), String> {
    let runs = ledger.runs();
    tally.takeovers +=
        runs.iter().flat_map(|run| &run.trail).filter(|step| step.detail.starts_with("took over")).count() as u32;
    tally.refused_plans +=
        cluster.ledger.iter().filter(|entry| ledger.refusal(&entry.id).is_some()).count().min(1) as u32;
    if cluster.fencing && !runs.iter().all(Run::is_over) {
        return Err("a run never came to an end".into());
    }
    for event in 0..EVENTS {
        let copies: Vec<_> = cluster.raw.iter().flatten().filter(|sent| sent.event == event).collect();
        let slots: Vec<_> =
            runs.iter().flat_map(|run| &run.slots).filter(|slot| slot.identity == identity(event)).collect();
        let (nature, late) = (cluster.natures[event as usize], copies.iter().filter(|sent| sent.late).count());
        // An event that had no output waits again, so each run that tried it may have sent it.
        let allowed = slots.iter().filter(|slot| slot.state == NoOutput).count().max(1);
        if copies.is_empty() && cluster.fencing {
            return Err(format!("event {event} was lost"));
        }
        if copies.len() > allowed + late {
            return Err(format!("event {event} was doubled: {copies:?}"));
        }
        if copies.len() > allowed {
            let reported = runs.iter().any(|run| run.doubled_origins.contains(&event.to_string()));
            // A late sender that died, after the run was over, leaves nobody to look.
            if !reported && !cluster.died_late.contains(&event) {
                return Err(format!("event {event} was delivered late, and no run says so"));
            }
            tally.reported_doubles += u32::from(reported);
        }
        let truth = [Confirmed, Reparked, NoOutput][nature as usize];
        if let Some(slot) =
            slots.iter().find(|slot| matches!(slot.state, Confirmed | Reparked | NoOutput) && slot.state != truth)
        {
            return Err(format!("event {event} is {nature:?}, and was recorded as {:?}", slot.state));
        }
    }
    let processed = cluster.natures.iter().filter(|nature| **nature == Nature::Processed).count() as u64;
    match runs {
        [run] if backfill && cluster.raw.iter().flatten().all(|sent| !sent.late) => {
            let right = (run.sent, run.counts[Confirmed]) == (EVENTS.into(), processed);
            if right { Ok(()) } else { Err(format!("the backfill counts {} sent and {:?}", run.sent, run.counts)) }
        }
        [_, _, ..] if backfill => Err("two backfills of one selection ran".into()),
        _ => Ok(()),
    }
}

#[test]
fn no_record_is_lost_or_doubled_beyond_the_stated_limit() {
    let mut tally = Tally::default();
    let seeds = std::env::var("PARKWATCH_SEEDS").map_or(2500, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        simulate(seed, true, &mut tally).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    println!("{tally:?}");
    assert!(tally.crashes_in_flight > 500 && tally.takeovers > 1000 && tally.refused_plans > 500, "{tally:?}");
    assert!(tally.reported_doubles > 10, "{tally:?}");
}

#[test]
fn without_fencing_records_are_doubled() {
    let mut faults = (0..3000).filter_map(|seed| simulate(seed, false, &mut Tally::default()).err());
    assert!(faults.any(|fault| fault.contains("was doubled")));
}

#[test]
fn a_target_that_never_acknowledges_pauses_the_run() {
    let (cluster, control) =
        (Rc::new(RefCell::new(Cluster::new(1, vec![Nature::Processed; 5], true))), Rc::<Control>::default());
    cluster.borrow_mut().deaf = true;
    let mut process = Process::new(&cluster, &control, &settings());
    process.id = "r".into();
    let mut work = Box::pin(async {
        let planned = Event::Planned { plan: Box::new(plan(5)), note: String::new(), parts: 1, seen: 0 };
        for entry in Event::list(&listed(0..5)).into_iter().chain([planned]) {
            process.append(None, entry).await.unwrap();
        }
        hold(&mut process, &settings(), Purpose::Run { skip_canary: false }, 1).await.unwrap();
    });
    while work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        cluster.borrow_mut().advance(control.wake.get());
        assert!(control.wake.get() < STORM, "it is still trying");
    }
    drop(work);
    let run = process.ledger.run("r").unwrap();
    assert!(run.pause.as_ref().unwrap().why.contains("does not acknowledge"));
    assert_eq!((run.counts[crate::ledger::RecordState::Planned], &run.holder), (5, &None));
}
