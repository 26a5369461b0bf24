//! The steps of a skip, in order. Each starts from the ledger, so any process can go on where another stopped.

use super::holder::{SkipHolder, millis_of};
use super::{GroupLook, SkipWorld};
use crate::record::Delivery;
use crate::replay::ledger::{SkipEvent, SkipIntent, SkipOutcome};
use crate::replay::sender::LeadersAnswering;
use crate::replay::{HookKind, ReplaySettings, SendError};
use crate::runtime::prelude::*;

/// How often the park and the move are tried, each time after the group has been seen to stand still again.
const TRIES: usize = 5;

/// Where the steps up to the move have led.
#[derive(Debug, PartialEq)]
enum SkipTurn {
    Moved,
    End(SkipOutcome, String),
}

struct SkipSteps<'a, W> {
    holder: SkipHolder<'a, W>,
    /// How long the group may take to stop.
    wait: Duration,
    /// Whether a park may have been sent that the ledger does not have.
    park_in_doubt: bool,
    /// Whether the commit may have been moved without the ledger knowing.
    move_in_doubt: bool,
}

/// Claims the skip and does what is left of it. The ledger then says how it ended. After an error it is unfinished.
pub async fn carry_out<W: SkipWorld>(
    world: &mut W,
    settings: &ReplaySettings,
    wait: Duration,
    token: u64,
) -> Result<(), SendError> {
    let Some(holder) = SkipHolder::claim(world, settings, token).await? else { return Ok(()) };
    let skip = holder.skip()?;
    let park_in_doubt = skip.parking_from.is_some() && skip.park.is_none();
    let mut steps = SkipSteps { holder, wait, park_in_doubt, move_in_doubt: skip.moving };
    let result = if skip.outcome.is_some() { steps.start_consumer().await } else { steps.work().await };
    if result != Err(SendError::Deposed) {
        // If this is lost, the lease runs out.
        drop(steps.holder.try_record(SkipEvent::Released).await);
    }
    result
}

/// What the partition's commit means for a skip that is not known to have moved it. `None` if it is as planned.
fn judge_commit(intent: &SkipIntent, move_in_doubt: bool, commit: Option<i64>) -> Option<SkipTurn> {
    let place = |commit: Option<i64>| commit.map_or("none".into(), |offset| offset.to_string());
    let change = format!("from {} to {} since the plan", place(intent.commit), place(commit));
    let why = match commit {
        _ if commit == intent.commit => return None,
        Some(at) if move_in_doubt && at == intent.new_commit() => return Some(SkipTurn::Moved),
        _ if move_in_doubt => {
            format!("the commit has gone {change}, and it is not known whether this skip moved it first")
        }
        _ => format!("the commit has moved {change}, so it was left alone"),
    };
    Some(SkipTurn::End(SkipOutcome::Overtaken, why))
}

/// Why the group may be running, given how it looked a moment `before`.
fn sign_of_life(group: &str, before: Option<&GroupLook>, look: &GroupLook) -> Option<String> {
    match look.members {
        None => Some(format!("the members of {group} cannot be seen")),
        Some(0) if before.is_none_or(|before| before.commits == look.commits) => None,
        Some(0) => Some(format!("{group} has no members, but something still commits for it")),
        Some(members) => Some(format!("{group} has {}", plural(members as u64, "member"))),
    }
}

impl<W: SkipWorld> SkipSteps<'_, W> {
    async fn work(&mut self) -> Result<(), SendError> {
        let mut turn = self.park_and_move().await;
        if turn == Ok(SkipTurn::Moved) {
            turn = self.holder.record(SkipEvent::Moved).await.map(|()| SkipTurn::Moved);
        }
        if turn == Err(SendError::Deposed) {
            return Err(SendError::Deposed);
        }
        self.start_consumer().await?;
        let end = match turn {
            Ok(SkipTurn::Moved) => self.watch_commit().await,
            Ok(SkipTurn::End(outcome, why)) => Ok((outcome, why)),
            Err(error) => Err(error),
        };
        // A skip stays unfinished for as long as a write of its own is in doubt.
        let (outcome, why) = match end {
            Ok(end) => end,
            Err(error) if self.park_in_doubt || error == SendError::Deposed => return Err(error),
            Err(error @ SendError::Passing(_)) if self.holder.skip()?.moving => return Err(error),
            Err(error) => (SkipOutcome::GivenUp, error.to_string()),
        };
        self.holder.record(SkipEvent::Ended { outcome, why }).await
    }

    async fn park_and_move(&mut self) -> Result<SkipTurn, SendError> {
        if self.holder.skip()?.moved {
            return Ok(SkipTurn::Moved);
        }
        self.settle_doubt().await?;
        if let (_, Some(turn)) = self.look().await? {
            return Ok(turn);
        }
        self.stop_consumer().await?;
        for _ in 0..TRIES {
            if let Some(turn) = self.await_standstill().await? {
                return Ok(turn);
            }
            if self.holder.skip()?.park.is_none() {
                self.send_park().await?;
            }
            if self.park_in_doubt {
                // That can take long, so the group is watched anew afterwards.
                self.settle_doubt().await?;
            } else if let Some(turn) = self.move_commit().await? {
                return Ok(turn);
            }
        }
        Err(SendError::Passing(format!("Kafka did not take the park and the commit in {TRIES} tries")))
    }

    /// The group, and what its commit means.
    async fn look(&mut self) -> Result<(GroupLook, Option<SkipTurn>), SendError> {
        let (look, skip) = (self.holder.ask(async |world| world.look().await).await?, self.holder.skip()?);
        let turn =
            judge_commit(&skip.intent, self.move_in_doubt, look.commits.get(&skip.intent.record.partition).copied());
        Ok((look, turn))
    }

    async fn stop_consumer(&mut self) -> Result<(), SendError> {
        let Some(timeout) = self.holder.world.hook_timeout(HookKind::Stop) else { return Ok(()) };
        self.holder.world.status("Running the stop hook".into());
        loop {
            self.holder.record(SkipEvent::Stopping { timeout_ms: millis_of(timeout) }).await?;
            if self.holder.may_act() {
                break;
            }
        }
        let (ok, status) = self.holder.world.run_hook(HookKind::Stop).await;
        let event = SkipEvent::Stopped { ok, status: status.clone() };
        self.holder.ask(async |world| world.append(None, event.clone()).await).await?;
        if ok { Ok(()) } else { Err(SendError::Lasting(format!("the stop hook failed ({status})"))) }
    }

    /// This runs whatever became of the skip, and even if the ledger cannot be written.
    async fn start_consumer(&mut self) -> Result<(), SendError> {
        let skip = self.holder.skip()?;
        if !skip.consumer_stopped {
            return Ok(());
        }
        let Some(timeout) = self.holder.world.hook_timeout(HookKind::Start) else {
            self.holder
                .world
                .say(format!("A hook stopped {}, and none starts it here. Start it by hand.", skip.intent.group));
            return self.holder.record(SkipEvent::Started { ok: true, status: "left to the operator".into() }).await;
        };
        self.holder.world.status("Running the start hook".into());
        if self.holder.try_record(SkipEvent::Starting { timeout_ms: millis_of(timeout) }).await
            == Err(SendError::Deposed)
        {
            return Err(SendError::Deposed);
        }
        let (ok, status) = self.holder.world.run_hook(HookKind::Start).await;
        self.holder.record(SkipEvent::Started { ok, status }).await
    }

    /// `None` once the group has had no members, and no new commit on the topic, for `still_for`.
    async fn await_standstill(&mut self) -> Result<Option<SkipTurn>, SendError> {
        let (began, group) = (self.holder.world.now(), self.holder.skip()?.intent.group);
        let (mut before, mut still_since, mut has_shown_life) = (None, None, false);
        loop {
            let ((look, turn), now) = (self.look().await?, self.holder.world.now());
            let give_up = |why| Ok(Some(SkipTurn::End(SkipOutcome::GivenUp, why)));
            match sign_of_life(&group, before.as_ref(), &look) {
                _ if turn.is_some() => return Ok(turn),
                _ if self.holder.world.is_leaving() => return give_up("the operator called it off".into()),
                Some(sign) if now - began >= self.wait => return give_up(format!("{sign}; stop its consumers first")),
                Some(sign) => {
                    (still_since, has_shown_life) = (None, true);
                    let remedy = if self.holder.skip()?.consumer_stopped { "" } else { ". Stop its consumers now" };
                    self.holder.world.status(format!("Waiting, since {sign}{remedy}"));
                }
                None if now - *still_since.get_or_insert(now) >= self.holder.settings.still_for => return Ok(None),
                // A consumer without members shows life only now and then, and the status must not flicker.
                None if has_shown_life
                    && still_since.is_some_and(|since| now - since < self.holder.settings.still_for / 2) => {}
                None => {
                    self.holder.world.status(format!("{group} has no members. Checking that its commits stand still"))
                }
            }
            before = Some(look);
            self.holder.rest().await?;
        }
    }

    /// Afterwards the park is in the ledger, or in doubt, or was not sent.
    async fn send_park(&mut self) -> Result<(), SendError> {
        self.holder.world.status("Parking the record".into());
        let mut was_rejected = false;
        loop {
            self.holder.ask(async |world| world.load_record().await).await?;
            let end = self.holder.ask(async |world| world.park_end().await).await?;
            self.holder.record(SkipEvent::Parking { end }).await?;
            if !self.holder.may_act() {
                return Ok(());
            }
            let (renewed, topic) = (self.holder.renewed, self.holder.skip()?.intent.dlq.topic);
            let refused = |why: &str| Err(SendError::Lasting(format!("{topic} did not take the park: {why}")));
            match self.holder.world.send_park(renewed).await {
                Delivery::Acknowledged { offset, .. } => return self.note_park(offset).await,
                Delivery::InDoubt(_) => {
                    self.park_in_doubt = true;
                    return Ok(());
                }
                // The second try is compressed.
                Delivery::Rejected(_) if !was_rejected => was_rejected = true,
                Delivery::Rejected(why) => return refused(why),
                Delivery::Denied => return refused("this login may not write there"),
            }
        }
    }

    async fn note_park(&mut self, offset: i64) -> Result<(), SendError> {
        self.park_in_doubt = true;
        self.holder.record(SkipEvent::Parked { offset }).await?;
        self.park_in_doubt = false;
        Ok(())
    }

    /// Finds a park that is in doubt, or waits for proof that it is not in the log and never will be.
    async fn settle_doubt(&mut self) -> Result<(), SendError> {
        let skip = self.holder.skip()?;
        let Some(mut from) = skip.parking_from.filter(|_| self.park_in_doubt) else { return Ok(()) };
        let (began, proxy_wait) = (self.holder.world.now(), skip.proxy_wait.unwrap_or_default());
        let mut answering = LeadersAnswering::default();
        loop {
            let (waited, topic) = (self.holder.world.now() - began, &skip.intent.dlq.topic);
            self.holder.world.status(match proxy_wait.checked_sub(waited).filter(|left| !left.is_zero()) {
                Some(left) => format!(
                    "Waiting until a proxy can no longer deliver the park: {} left",
                    text::age(millis_of(left) as i64)
                ),
                None => format!("Waiting for proof of whether the park reached {topic}"),
            });
            let end = self.holder.ask(async |world| world.park_end().await).await?;
            answering = if waited < proxy_wait {
                LeadersAnswering::default()
            } else {
                answering.answered(self.holder.world.now())
            };
            let proof = match answering.time() >= self.holder.settings.margin() {
                true => self.holder.ask(async |world| world.proven_end().await).await?,
                false => None,
            };
            let proof = proof.filter(|proof| proof.is_trusted || waited >= self.holder.settings.replica_lag);
            // Only the search that decides starts from the beginning again, since the log can have been cut back.
            let (start, until) = proof.map_or((from, end), |proof| (skip.parking_from.unwrap_or(0), proof.end));
            if let Some(offset) = self.holder.ask(async |world| world.find_park(&skip.id, start, until).await).await? {
                return self.note_park(offset).await;
            }
            if proof.is_some() {
                self.park_in_doubt = false;
                return Ok(());
            }
            if self.holder.world.is_leaving()
                || waited > proxy_wait + self.holder.settings.replica_lag + self.holder.settings.ride_out
            {
                return Err(SendError::Passing(format!("it is not known yet whether the park reached {topic}")));
            }
            from = from.max(end);
            self.holder.rest().await?;
        }
    }

    /// `None` if it has to be tried again.
    async fn move_commit(&mut self) -> Result<Option<SkipTurn>, SendError> {
        let Some(park) = self.holder.skip()?.park else { return Ok(None) };
        self.holder.world.status("Moving the commit".into());
        // A skip can be finished days after it parked.
        if self
            .holder
            .ask(async |world| world.find_park(&park.skip, park.offset, park.offset + 1).await)
            .await?
            .is_none()
        {
            return Err(SendError::Lasting("its park is no longer on the topic; a new skip parks it again".into()));
        }
        self.holder.record(SkipEvent::Moving).await?;
        let (look, turn) = self.look().await?;
        if turn.is_some() || look.members != Some(0) || !self.holder.may_act() {
            return Ok(turn);
        }
        let renewed = self.holder.renewed;
        match self.holder.world.move_commit(renewed).await {
            Ok(true) => Ok(Some(SkipTurn::Moved)),
            Ok(false) => Ok(None),
            Err(SendError::Passing(_)) => {
                self.move_in_doubt = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// A consumer that runs without members still has the old offset, and may commit it again.
    async fn watch_commit(&mut self) -> Result<(SkipOutcome, String), SendError> {
        let (began, intent) = (self.holder.world.now(), self.holder.skip()?.intent);
        let (moved_to, group) = (intent.new_commit(), &intent.group);
        self.holder.world.status("The commit is moved. Checking that it stays".into());
        loop {
            let is_last = self.holder.world.now() - began >= self.holder.settings.still_for;
            let look = self.holder.ask(async |world| world.look().await).await?;
            match look.commits.get(&intent.record.partition).copied() {
                Some(at) if at >= moved_to && !is_last => self.holder.rest().await?,
                Some(at) if at >= moved_to => {
                    let since = if at > moved_to { format!(", and has since reached {at}") } else { String::new() };
                    return Ok((SkipOutcome::Done, format!("the commit of {group} was moved to {moved_to}{since}")));
                }
                commit => {
                    let back = commit.map_or("deleted it".into(), |at| format!("put it back to {at}"));
                    let why = format!("the commit of {group} was moved to {moved_to}, but something {back}");
                    return Ok((SkipOutcome::PutBack, why));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_stands_still_only_if_it_is_seen_to_have_no_members_and_no_new_commit() {
        let look = |members, commit| GroupLook { members, commits: [(0, 5), (1, commit)].into() };
        let is_still = |now| sign_of_life("shop", Some(&look(Some(0), 7)), &now).is_none();
        let looks = [look(Some(0), 7), look(Some(0), 8), look(Some(1), 7), look(None, 7)];
        assert_eq!(looks.map(is_still), [true, false, false, false]);
    }
}
