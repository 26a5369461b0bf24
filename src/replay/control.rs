//! Starting a run, and steering anyone's.

use super::context::{check_note, new_id};
use super::plan::Proposal;
use super::sender::Purpose;
use super::{Event, Overruled, Replays};
use crate::runtime::prelude::*;

impl Replays {
    /// Records the proposal as a run, and holds it. Gives the run's id.
    pub fn begin(&self, proposal: Proposal) -> Task<String> {
        self.task(move |replays, job| {
            let Proposal { plan, note, seen, events, source, refusals, .. } = proposal;
            ensure!(refusals.is_empty(), "{}", refusals.join("; "));
            ensure!(plan.records > 0, "there is nothing to send");
            check_note(&note)?;
            let id = new_id('r');
            let mut writer = replays.ledger_writer(&id, job)?;
            let pipeline = plan.pipeline.clone();
            let refused = |why: &str| anyhow!("nothing was sent for {pipeline}: {why}");
            replays.ledger.last_known(|ledger| ledger.check(&plan, &events, seen)).map_err(|why| refused(&why))?;
            // An entry that comes twice counts once.
            replays.retrying(|| {
                job.check()?;
                let (plan, note) = (Box::new(plan.clone()), note.clone());
                writer.write(None, Event::list_before(&events, |parts| Event::Planned { plan, note, parts, seen }))
            })?;
            if let Some(why) = replays.ledger.last_known(|ledger| ledger.refusal(&id).map(String::from)) {
                return Err(refused(&why));
            }
            replays.hold(&id, Purpose::Run { skip_canary: false }, source, Overruled::default())?;
            Ok(id)
        })
    }

    /// Starts to take a run over. Its hold says how that goes.
    pub fn resume(&self, id: &str, overruled: Overruled) -> Task<()> {
        let (id, skip_canary) = (id.to_owned(), overruled.skip_canary);
        self.task(move |replays, job| {
            replays.ledger_writer(&id, job)?;
            let may_skip = replays.with_run(&id, |run| run.canary.is_none() || run.canary_failed)?;
            ensure!(!skip_canary || may_skip, "the canary can be overruled only once its outcome is known");
            // Parks that came during the pause count towards the guard. The holder reports a topic that it cannot read.
            drop(replays.late.search(Some(&id), job));
            replays.hold(&id, Purpose::Run { skip_canary }, None, overruled)
        })
    }

    /// A staged run is then held until its worker is stopped.
    pub fn pause(&self, id: &str, note: String) -> Task<()> {
        self.steer(id, note.clone(), Event::Paused { guard: None, why: note })
    }

    /// The run is then held until its batch in flight is settled.
    pub fn abort(&self, id: &str, note: String) -> Task<()> {
        self.steer(id, note.clone(), Event::Aborted { note })
    }

    /// 0 is no cap.
    pub fn set_rate(&self, id: &str, rate: u32) -> Task<()> {
        self.steer(id, String::new(), Event::Rate { rate })
    }

    fn steer(&self, id: &str, note: String, event: Event) -> Task<()> {
        let id = id.to_owned();
        self.task(move |replays, job| {
            check_note(&note)?;
            let mut writer = replays.ledger_writer(&id, job)?;
            let (finished, aborted, staged) =
                replays.with_run(&id, |run| (run.finished, run.aborted, run.plan.is_staged()))?;
            let settles = matches!(event, Event::Aborted { .. }) || (staged && matches!(event, Event::Paused { .. }));
            match event {
                _ if finished => bail!("the run {id} has finished"),
                Event::Aborted { .. } if aborted => {}
                _ if aborted => bail!("the run {id} was aborted"),
                event => writer.write(None, [event])?,
            }
            let at_rest = replays.with_run(&id, |run| {
                run.holder.is_none() && run.unsettled.is_empty() && !run.worker_started && !run.needs_audit()
            })?;
            if settles && !at_rest { replays.hold(&id, Purpose::Settle, None, Overruled::default()) } else { Ok(()) }
        })
    }
}
