//! Taking a run: at once if nobody holds it, or after a whole lease of its holder's silence.

use super::uncertain::LeadersAnswering;
use super::{Ending, Holder, Purpose, RunRules, SendError, World};
use crate::replay::{Event, ReplaySettings, Run};
use crate::runtime::prelude::*;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Claims the run, and works on it until it comes to rest. `token` must be this attempt's alone.
pub async fn hold<W: World, R: RunRules<W>>(
    world: &mut W,
    settings: &ReplaySettings,
    purpose: Purpose,
    token: u64,
) -> Result<Ending, SendError> {
    let missing = || SendError::Lasting("the ledger has no such run".into());
    let pause = world.run(|run| run.pause.as_ref().map(|pause| pause.offset)).ok_or_else(missing)?;
    // The holder's last entry, and when this process first saw that it was the last.
    let mut watched: Option<(Option<i64>, Duration)> = None;
    let (mut failing_since, mut took_over, mut saw_it_write) = (None, None, false);
    let (mut answering, mut has_loaded) = (LeadersAnswering::default(), false);
    loop {
        let look = |run: &Run| {
            let wanted = is_wanted(run, purpose, saw_it_write);
            (run.holder.clone(), run.last_held, wanted, run.aborted || run.pause.is_some(), run.describe_hold())
        };
        let (holder, last, wanted, halted, described) = world.run(look).ok_or_else(missing)?;
        let now = world.now();
        if let Some(holder) = holder.as_ref().filter(|holder| holder.token == token) {
            world.status(None);
            let own = Holder::<W, R>::new(world, settings, purpose, holder.claim, pause, (took_over, answering));
            return own.ok_or_else(missing)?.work().await;
        }
        if !wanted || world.is_leaving() {
            return Ok(Ending::AtRest);
        }
        let since = match watched {
            Some((seen, since)) if seen == last => since,
            Some(_) if holder.is_some() && !halted => return Ok(Ending::Held(described)),
            // A live holder of a halted run is about to let go.
            _ => {
                saw_it_write |= watched.replace((last, now)).is_some();
                continue;
            }
        };
        if let Some(holder) = holder.as_ref().filter(|holder| now - since < holder.lease) {
            let left = text::age((holder.lease - (now - since)).as_millis() as i64 + 999);
            world.status(Some(format!("Waiting for the lease of {} to run out: {left} left", holder.who)));
            // A holder that has missed two heartbeats is most likely dead. The source and the checks are then warmed up
            // for the takeover. Errors are ignored here, since they come again once the run is held.
            if now - since > holder.lease / 2 {
                let next = world.run(|run| (!run.aborted).then(|| run.cursor.clone())).flatten();
                if let Some(cursor) = next.filter(|_| !std::mem::replace(&mut has_loaded, true)) {
                    drop(world.load(&cursor, None, 1).await);
                    if let Ok(topics) = world.topic_ends().await {
                        drop(world.recheck(&mut [], &topics.ends).await);
                    }
                }
                drop(answering.ask(world).await);
            }
            world.sleep(LOOK_EVERY).await;
            continue;
        }
        // Without a holder, the last one may have let go only just now, with a send in doubt.
        took_over = holder.map(|holder| holder.lease);
        answering = if took_over.is_some() { answering } else { LeadersAnswering::default() };
        let (lease_ms, delivery_timeout_ms) =
            (settings.lease.as_millis() as u64, settings.delivery_timeout().as_millis() as u64);
        let proxy_wait_ms = world.is_proxied().then_some(settings.proxy_wait.as_millis() as u64);
        match world
            .append(None, Event::Claimed { after: last, token, lease_ms, delivery_timeout_ms, proxy_wait_ms })
            .await
        {
            Err(SendError::Passing(why) | SendError::Missing(why))
                if now - *failing_since.get_or_insert(now) < settings.ride_out =>
            {
                world.status(Some(why));
                world.sleep(LOOK_EVERY).await;
            }
            result => result?,
        }
    }
}

/// Whether there is anything for this purpose to do. A holder that was alive has already followed what it could.
fn is_wanted(run: &Run, purpose: Purpose, saw_it_write: bool) -> bool {
    let to_follow = run.needs_audit() || (run.aborted && !run.unsettled.is_empty() && !saw_it_write);
    match purpose {
        Purpose::Run { .. } => !run.is_over(),
        Purpose::Settle => {
            run.holder.is_some() || to_follow || (!saw_it_write && (run.in_flight().is_some() || run.worker_started))
        }
    }
}

#[test]
fn a_run_is_settled_only_if_its_last_holder_left_something_undone() {
    let mut run = Run::default();
    assert!(!is_wanted(&run, Purpose::Settle, false));
    run.worker_started = true;
    assert!(is_wanted(&run, Purpose::Settle, false) && !is_wanted(&run, Purpose::Settle, true));
}
