//! Compares what the ledger says at the end with what the simulated cluster really holds.

use super::cluster::SimCluster;
use super::consumers::{EVENTS, Nature, SimChoice, SimKind};
use crate::fixtures::{dlq, identity, key, park};
use parkwatch::pipeline::ParkKey;
use parkwatch::replay::RecordState::{Confirmed, Consumed, Copied, NoOutput, Reparked};
use parkwatch::replay::ledger::{Standing, Twins};
use parkwatch::replay::{Ledger, Run};

/// How often the seeds reached each hard case.
#[derive(Debug, Default)]
pub struct SimTally {
    pub crashes_in_flight: u32,
    pub takeovers: u32,
    pub refused_plans: u32,
    pub reported_doubles: u32,
    pub frozen_and_killed: u32,
    pub stuck_watermarks: u32,
    pub riders_settled: u32,
    pub parked_after_retries: u32,
    pub lost_offsets_caught: u32,
    pub ignored_flags_caught: u32,
    pub renamed_and_confirmed: u32,
    pub copied: u32,
    pub others_left_waiting: u32,
}

pub fn judge(cluster: &SimCluster, ledger: &Ledger, tally: &mut SimTally) -> Result<(), String> {
    let (runs, kind) = (ledger.runs(), cluster.consumers.kind);
    let steps =
        |words: &str| runs.iter().flat_map(|run| &run.trail).filter(|step| step.detail.contains(words)).count() as u32;
    tally.takeovers += steps("took over");
    tally.lost_offsets_caught += steps("lost its offsets").min(1);
    tally.refused_plans += u32::from(cluster.ledger.iter().any(|entry| ledger.refusal(&entry.id).is_some()));
    if let Some(run) = runs.iter().find(|run| cluster.fencing && !run.is_over()) {
        let last = &run.trail[run.trail.len().saturating_sub(8)..];
        return Err(format!("a run of {kind:?} never came to an end: {:?} {last:#?}", run.counts));
    }
    if kind == (SimKind::Partial { honoured: false }) {
        tally.ignored_flags_caught += 1;
        return match (cluster.consumers.enriched.iter().find(|output| !output.sent.harmless), runs) {
            (Some(billed), _) => Err(format!("{billed:?} got a full pass that was not harmless")),
            (None, [run]) if run.ended_by_guard.is_some() || !cluster.fencing => Ok(()),
            _ => Err("the flag was ignored, and the run went on".into()),
        };
    }
    (0..EVENTS).try_for_each(|event| judge_event(event, cluster, runs, tally))?;
    (0..EVENTS).filter(|_| cluster.fencing).try_for_each(|event| judge_choice(event, cluster, ledger, tally))?;
    let processed = cluster.consumers.groups[0].natures.iter().filter(|nature| **nature == Nature::Processed).count();
    match runs {
        [run] if kind.is_backfill() && cluster.raw.iter().flatten().all(|sent| !sent.late) => {
            let right = (run.sent, run.counts[Confirmed]) == (EVENTS.into(), processed as u64);
            if right { Ok(()) } else { Err(format!("the backfill counts {} sent and {:?}", run.sent, run.counts)) }
        }
        [_, _, ..] if kind.is_backfill() => Err("two backfills of one selection ran".into()),
        _ => Ok(()),
    }
}

fn judge_choice(event: u32, cluster: &SimCluster, ledger: &Ledger, tally: &mut SimTally) -> Result<(), String> {
    let (dlq, own) = (dlq("dlq"), key(park(event), event));
    let has_state = |state| ledger.history(&dlq, own.identity).iter().any(|(_, found)| *found == state);
    let is_right = match cluster.consumers.choice {
        SimChoice::Nothing => true,
        SimChoice::Edit => {
            tally.renamed_and_confirmed += u32::from(has_state(Confirmed));
            cluster.raw.iter().flatten().filter(|sent| sent.event == event).all(|sent| {
                let mut planned = ledger.run(&sent.run).into_iter().flat_map(|run| run.slots.renamed());
                sent.name != event && planned.any(|(_, becomes)| becomes == identity(sent.name))
            })
        }
        SimChoice::Copies => {
            tally.copied += u32::from(has_state(Copied));
            ledger.standing(&dlq, Twins::Separate, own) == Standing::Waiting
        }
        SimChoice::Private => {
            tally.others_left_waiting += 1;
            let theirs = ParkKey { recipients: Some("second"), ..key(park(1000 + event), event) };
            ledger.standing(&dlq, Twins::Broadcast, theirs) == Standing::Waiting
        }
    };
    if is_right { Ok(()) } else { Err(format!("event {event} did not end as {:?} should", cluster.consumers.choice)) }
}

fn judge_event(event: u32, cluster: &SimCluster, runs: &[Run], tally: &mut SimTally) -> Result<(), String> {
    let copies: Vec<_> = cluster.raw.iter().flatten().filter(|sent| sent.event == event).collect();
    let slots: Vec<_> =
        runs.iter().flat_map(|run| run.slots.iter()).filter(|slot| slot.identity == identity(event)).collect();
    let late = copies.iter().filter(|sent| sent.late).count();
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
        // What its sender could not report is found by the engine's search for late records, which is not simulated.
        if !reported && !cluster.left_to_search.contains(&event) {
            return Err(format!("event {event} was delivered late, and no run says so"));
        }
        tally.reported_doubles += u32::from(reported);
    }
    for slot in slots {
        let group = &cluster.consumers.groups[slot.follower as usize];
        let (nature, processed) =
            (group.natures[event as usize], group.processed.iter().filter(|it| **it == event).count());
        let is_true = match slot.state {
            Confirmed | Consumed => processed > 0,
            Reparked => nature == Nature::ParksAgain,
            Copied => !copies.is_empty() && cluster.consumers.choice == SimChoice::Copies,
            NoOutput => nature == Nature::Dropped,
            _ => true,
        };
        if !is_true {
            return Err(format!(
                "event {event} is {nature:?} in group {}, and was recorded as {:?}",
                slot.follower, slot.state
            ));
        }
        if processed > copies.len() {
            return Err(format!("event {event} was sent {} times, and processed {processed} times", copies.len()));
        }
        tally.riders_settled += u32::from(slot.follower > 0 && slot.state == Confirmed);
        tally.parked_after_retries += u32::from(slot.state == Reparked && !group.retry.is_empty());
    }
    // A park that comes only after its retries must be waited for, and not be counted afterwards.
    match runs.iter().flat_map(|run| &run.trail).find(|step| step.action == "late") {
        Some(step) => Err(format!("a record was confirmed while a retry topic had it: {}", step.detail)),
        None => Ok(()),
    }
}
