//! One batch: announced in the ledger, sent, and closed. After any doubt, the target says what arrived.

use super::marks::Marks;
use super::tracker::{Awaited, Expected};
use super::uncertain::LeadersAnswering;
use super::{Arrival, Holder, RunRules, SendError, SourceItem, TargetOffset, World, guards};
use crate::record::Delivery;
use crate::replay::ledger::{Batch, Ends, Event, RecordState, Run};
use crate::runtime::prelude::*;

const DENIED: &str = "the write was denied; check this login's ACLs";
const GONE: &str = "the target lost the records that would show whether it arrived";
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum SendState {
    Unsent,
    WithProducer,
    /// Rejected together with others, so it is tried again alone.
    TryAlone,
    Denied,
    Arrived(TargetOffset),
    Failed(&'static str),
    Unknown,
}

/// Which of a batch's items are being sent.
#[derive(Clone, Copy, PartialEq)]
enum SendPass {
    /// All of them. Only this pass may stop short for a pause.
    First,
    /// The unsent ones before the last that was sent.
    Holes,
    /// Those that were rejected together.
    OneByOne,
}

/// Records that were found on the targets, by their origin.
type Arrivals = HashMap<String, Arrival>;

/// The batch in flight, and what is known of each of its items.
struct BatchInFlight<'a> {
    batch: Batch,
    items: &'a [SourceItem],
    states: Vec<SendState>,
    /// Records that are on the target, and no longer in the source.
    only_on_target: Vec<Arrival>,
    outstanding: usize,
    doubt: Option<String>,
}

impl<'a> BatchInFlight<'a> {
    fn new(batch: Batch, items: &'a [SourceItem]) -> Self {
        let states = vec![SendState::Unsent; items.len()];
        Self { batch, items, states, only_on_target: Vec::new(), outstanding: 0, doubt: None }
    }

    /// How many items the cursor must pass. Whatever is unsent after them goes back to the run.
    fn covered(&self) -> usize {
        let last = self.states.iter().rposition(|state| !matches!(state, SendState::Unsent | SendState::Denied));
        if self.only_on_target.is_empty() { last.map_or(0, |last| last + 1) } else { self.items.len() }
    }

    fn is_denied(&self) -> bool {
        self.states.contains(&SendState::Denied)
    }

    /// Gives the places of the records that were acknowledged.
    fn note_deliveries(&mut self, deliveries: Vec<(usize, Delivery)>, alone: bool) -> Vec<TargetOffset> {
        let mut places = Vec::new();
        for (tag, delivery) in deliveries {
            let Some(SourceItem { load: Ok((target, _)), .. }) = self.items.get(tag) else { continue };
            let state = &mut self.states[tag];
            self.outstanding = self.outstanding.saturating_sub(1);
            match delivery {
                Delivery::Acknowledged { partition, offset } => {
                    places.push(TargetOffset { target: *target, partition, offset });
                    *state = SendState::Arrived(places[places.len() - 1]);
                }
                Delivery::Rejected(why) => *state = if alone { SendState::Failed(why) } else { SendState::TryAlone },
                Delivery::Denied => *state = SendState::Denied,
                Delivery::InDoubt(why) => self.doubt = Some(why),
            }
        }
        places
    }
}

impl From<&SourceItem> for Expected {
    fn from(item: &SourceItem) -> Self {
        Self { slot: item.slot, identity: item.identity, partial: item.partial, bytes: item.bytes() }
    }
}

impl From<&Arrival> for Expected {
    fn from(arrival: &Arrival) -> Self {
        Self { slot: arrival.slot, identity: arrival.identity, partial: arrival.partial, bytes: arrival.bytes }
    }
}

/// The outcomes that the ledger is waiting for, of these records and of their riders.
fn awaited(run: &Run, arrivals: impl IntoIterator<Item = Arrival>) -> Vec<Awaited> {
    let mut all = Vec::new();
    for arrival in arrivals {
        let Some(own) = arrival.slot else {
            all.push(Awaited { arrival, slot: None, follower: 0, recorded: RecordState::Sent });
            continue;
        };
        for place in [own].into_iter().chain(run.riders_of(own).iter().copied()) {
            if let Some(slot) = run.slots.get(place).filter(|slot| run.plan.is_pending(slot.state)) {
                let (follower, recorded) = (slot.follower, slot.state);
                all.push(Awaited { arrival: arrival.clone(), slot: Some(place), follower, recorded });
            }
        }
    }
    all
}

impl<W: World, R: RunRules<W>> Holder<'_, W, R> {
    pub async fn send_batch(&mut self, items: &mut [SourceItem]) -> Result<(), SendError> {
        let topics = self.world.topic_ends().await?;
        let clear = self.world.recheck(items, &topics.ends).await?;
        let Some(last) = items.last() else { return Ok(()) };
        self.uncertain.acknowledged = Some(Ends::default());
        let (to, records) = (last.after.clone(), items.len() as u64);
        self.record(Event::Sending { to, records, ends: topics.ends, ids: topics.ids, clear }).await?;
        // A pause or an abort that came first leaves no batch.
        let Some(batch) = self.run(|run| run.in_flight().cloned())? else { return Ok(()) };
        self.tracker.open(&batch, items.iter().filter(|it| it.load.is_ok()).map(Expected::from), false);
        let mut flight = BatchInFlight::new(batch, items);
        self.send_items(&mut flight, (0..items.len()).collect(), SendPass::First).await?;
        self.close_batch(flight).await
    }

    /// Picks up what an earlier holder, or a failed step, left. True if there was anything.
    pub async fn recover(&mut self) -> Result<bool, SendError> {
        let (known, next) = self.run(|run| {
            let is_new = |batch: &&Batch| batch.until.is_none() || !self.tracker.follows(batch.number);
            (run.unsettled.keys().copied().collect::<Vec<_>>(), run.unsettled.values().find(is_new).cloned())
        })?;
        self.tracker.retain(&known);
        let Some(batch) = next else {
            self.uncertain.open_batch_ends = None;
            return Ok(false);
        };
        match batch.until.clone() {
            Some(until) => self.adopt(batch, &until).await?,
            None => match self.await_proof().await? {
                Some(until) => self.reconcile(batch, &until).await?,
                None => {
                    // The batch stays in flight for the next holder, which waits in its turn.
                    self.faulted = self.world.is_leaving();
                    return self.announce_long_wait().await.map(|()| true);
                }
            },
        }
        self.world.status(None);
        Ok(true)
    }

    /// The records of this run between the batch's ends and `until`, and whether all of that range was read.
    async fn arrivals(&mut self, batch: &Batch, until: &Ends) -> Result<(Arrivals, bool), SendError> {
        let topics = self.world.topic_ends().await?;
        let mut found = HashMap::new();
        let is_intact = |topic: &String| !topics.replaced(&batch.ids, topic) && topics.ends.reaches(&batch.ends, topic);
        let mut read_all = self.plan.targets.iter().all(is_intact);
        if read_all && !self.plan.targets.iter().all(|topic| topics.ends.reaches(until, topic)) && batch.until.is_none()
        {
            return Err(SendError::Passing("the target does not show all of its records yet".into()));
        }
        if read_all {
            let mut take = |arrival: Arrival| _ = found.entry(arrival.origin.clone()).or_insert(arrival);
            read_all = self.world.arrivals(&batch.ends, until, &mut take).await?;
        }
        Ok((found, read_all))
    }

    /// Follows a batch that was sent whole, and has not settled.
    async fn adopt(&mut self, batch: Batch, until: &Ends) -> Result<(), SendError> {
        let (found, _) = self.arrivals(&batch, until).await?;
        let (found, mut pending) = self.run(|run| {
            let slots = run.slots.iter().filter(|slot| slot.batch == batch.number && run.plan.is_pending(slot.state));
            (awaited(run, found.into_values()), slots.map(|slot| slot.place).collect::<HashSet<u32>>())
        })?;
        found.iter().filter_map(|awaited| awaited.slot).for_each(|slot| _ = pending.remove(&slot));
        self.tracker.open(&batch, found.iter().map(|awaited| Expected::from(&awaited.arrival)), true);
        let lost = batch.pending.saturating_sub(found.len() as u64);
        self.tracker.close(batch.number, found, (lost, pending.into_iter().collect()), self.world.now());
        Ok(())
    }

    /// Learns from the target which records of the batch in flight arrived, and sends only the others.
    async fn reconcile(&mut self, batch: Batch, until: &Ends) -> Result<(), SendError> {
        if self.uncertain.acknowledged.replace(until.clone()).is_none() {
            self.uncertain.first_recovered_ends.get_or_insert_with(|| batch.ends.clone());
        }
        let (mut found, read_all) = self.arrivals(&batch, until).await?;
        let mut items = match self.load_again(&batch).await {
            Err(SendError::Lasting(_)) if self.plan.backfill.is_some() && self.run(|run| run.aborted)? => {
                self.placeholders(&batch, &found, read_all)?
            }
            items => items?,
        };
        let arrived: Vec<usize> = (0..items.len()).filter(|i| found.contains_key(&items[*i].origin)).collect();
        let covered = if arrived.len() < found.len() { items.len() } else { arrived.last().copied().unwrap_or(0) };
        if read_all && !self.run(|run| run.aborted)? {
            // The holes before the last record that arrived are sent now, so they are judged as a new batch would be.
            let ends = self.world.topic_ends().await?.ends;
            for hole in items[..covered].iter_mut().filter(|item| !found.contains_key(&item.origin)) {
                self.world.recheck(std::slice::from_mut(hole), &ends).await?;
                R::before_resending(self, hole).await?;
            }
        }
        let mut flight = BatchInFlight::new(batch, &items);
        for (state, item) in flight.states.iter_mut().zip(&items) {
            *state = match found.remove(&item.origin) {
                Some(arrival) => SendState::Arrived(arrival.place),
                None if read_all => SendState::Unsent,
                None => SendState::Unknown,
            };
        }
        flight.only_on_target = found.into_values().filter(|_| self.plan.backfill.is_some()).collect();
        let expected = items.iter().map(Expected::from).chain(flight.only_on_target.iter().map(Expected::from));
        self.tracker.open(&flight.batch, expected, true);
        self.close_batch(flight).await
    }

    async fn load_again(&mut self, batch: &Batch) -> Result<Vec<SourceItem>, SendError> {
        let mut items = Vec::new();
        loop {
            let from = items.last().map_or(&batch.from, |item: &SourceItem| &item.after).clone();
            match self.world.load(&from, Some(&batch.to), usize::MAX).await? {
                more if more.is_empty() => return Ok(items),
                more => items.extend(more),
            }
        }
    }

    /// Items for an aborted backfill whose source is gone. They stand for the records that may have arrived unseen.
    fn placeholders(&self, batch: &Batch, found: &Arrivals, read_all: bool) -> Result<Vec<SourceItem>, SendError> {
        let arrived: HashSet<u32> = found.values().filter_map(|arrival| arrival.slot).collect();
        let slots: Vec<u32> = self.run(|run| {
            let in_flight = run.slots.iter().positions(|slot| slot.state == RecordState::InFlight);
            in_flight.map(|place| place as u32).filter(|place| !arrived.contains(place)).collect()
        })?;
        let unseen = if read_all { 0 } else { (batch.pending as usize).saturating_sub(found.len()).max(slots.len()) };
        let item = |n: usize| {
            let (origin, after) = (format!("batch {} record {n}", batch.number), batch.to.clone());
            let identity = Identity::of(&[origin.as_bytes()]);
            let slot = slots.get(n).copied();
            SourceItem { slot, origin, after, identity, partial: false, came_at: None, load: Err(GONE) }
        };
        Ok((0..unseen).map(item).collect())
    }

    /// Sends what was skipped before the last record that went, since the cursor passes it too, and closes the batch.
    async fn close_batch(&mut self, mut flight: BatchInFlight<'_>) -> Result<(), SendError> {
        while !flight.is_denied() && !self.run(|run| run.aborted)? {
            let in_state =
                |state| (0..flight.covered()).filter(|i| flight.states[*i] == state).collect::<VecDeque<_>>();
            match (in_state(SendState::Unsent), in_state(SendState::TryAlone)) {
                (holes, _) if !holes.is_empty() => self.send_items(&mut flight, holes, SendPass::Holes).await?,
                (_, again) if !again.is_empty() => self.send_items(&mut flight, again, SendPass::OneByOne).await?,
                _ => break,
            }
        }
        let (covered, denied) = (flight.covered(), flight.is_denied());
        let (mut marks, mut until, mut arrived) = (Marks::new(&self.plan), Ends::default(), Vec::new());
        for (i, (item, state)) in flight.items.iter().zip(&flight.states).enumerate() {
            let mut mark = |outcome, why| marks.add(outcome, Some(why), item.slot, Some(&item.origin));
            match *state {
                SendState::Arrived(place) => arrived.push(item.arrived_at(place)),
                SendState::Failed(why) => mark(RecordState::Failed, why),
                SendState::Unknown => mark(RecordState::Unknown, GONE),
                _ if denied => mark(if i < covered { RecordState::Failed } else { RecordState::Planned }, DENIED),
                _ => {}
            }
        }
        arrived.append(&mut flight.only_on_target);
        for Arrival { slot, place, .. } in &arrived {
            marks.add(self.plan.state_on_arrival(), None, *slot, None);
            until.raise(&self.plan.targets[place.target], place.partition, place.offset + 1);
        }
        let to = match flight.items[..covered].last() {
            _ if covered == flight.items.len() => flight.batch.to.clone(),
            Some(item) => item.after.clone(),
            None => flight.batch.from.clone(),
        };
        self.record(Event::Sent { to, until, marks: marks.finish() }).await?;
        self.uncertain.open_batch_ends = None;
        let awaited = self.run(|run| awaited(run, arrived))?;
        self.tracker.close(flight.batch.number, awaited, (0, Vec::new()), self.world.now());
        if denied {
            let why = format!("the write to {} was denied; check this login's ACLs", self.plan.targets.join(", "));
            self.pause_due = Some(guards::fault(&why));
        }
        Ok(())
    }

    /// Sends `todo`, and waits for the delivery of all that it handed to the producer.
    async fn send_items(
        &mut self,
        flight: &mut BatchInFlight<'_>,
        mut todo: VecDeque<usize>,
        pass: SendPass,
    ) -> Result<(), SendError> {
        let alone = pass == SendPass::OneByOne;
        let (mut result, mut handed, mut acknowledged) = (Ok(()), false, false);
        while !todo.is_empty() || flight.outstanding > 0 {
            let mut wait = TICK;
            let has_room = !alone || flight.outstanding == 0;
            if has_room && !todo.is_empty() {
                match self.hand_over(flight, &mut todo, pass).await {
                    Ok(true) => (wait, handed) = (Duration::ZERO, true),
                    Ok(false) => {}
                    Err(error) => result = Err(error),
                }
            }
            for place in flight.note_deliveries(self.world.deliveries(wait).await, alone) {
                acknowledged = true;
                if let Some(ends) = &mut self.uncertain.acknowledged {
                    ends.raise(&self.plan.targets[place.target], place.partition, place.offset + 1);
                }
            }
            self.uncertain.acknowledged.take_if(|_| flight.doubt.is_some());
            if result.is_err() || flight.doubt.is_some() || flight.is_denied() {
                todo.clear();
            }
        }
        result?;
        if handed { self.after_pass(flight.doubt.take(), acknowledged) } else { Ok(()) }
    }

    /// Hands over what the rate allows. False if that was nothing.
    async fn hand_over(
        &mut self,
        flight: &mut BatchInFlight<'_>,
        todo: &mut VecDeque<usize>,
        pass: SendPass,
    ) -> Result<bool, SendError> {
        let (is_first, alone) = (pass == SendPass::First, pass == SendPass::OneByOne);
        if is_first {
            self.follow(false).await?;
            self.check_guards().await?;
        }
        self.renew().await?;
        let (rate, aborted) = self.run(|run| (run.rate, run.aborted))?;
        if aborted || (is_first && (self.pause_due.is_some() || self.world.is_leaving() || self.is_halted()?)) {
            todo.clear();
        }
        // What cannot be sent takes no time.
        while let Some(Err(why)) = todo.front().map(|i| &flight.items[*i].load) {
            todo.pop_front().into_iter().for_each(|i| flight.states[i] = SendState::Failed(why));
        }
        let sendable =
            todo.iter().take(if alone { 1 } else { 1000 }).take_while(|i| flight.items[**i].load.is_ok()).count();
        let due = self.pace.take(self.world.now(), rate, sendable);
        for _ in 0..due {
            // Past this, a rival could have read the target before the record got there.
            let Some(renewed) = self.renewed.filter(|at| self.world.now() - *at < self.settings.permit()) else {
                break;
            };
            let Some((i, Ok((target, record)))) = todo.pop_front().map(|i| (i, &flight.items[i].load)) else { break };
            self.uncertain.open_batch_ends.get_or_insert_with(|| flight.batch.ends.clone());
            (flight.states[i], flight.outstanding) = (SendState::WithProducer, flight.outstanding + 1);
            self.world.send(i, *target, record, renewed).await;
            (self.uncertain.last_send, self.uncertain.answering) = (self.world.now(), LeadersAnswering::default());
        }
        if todo.is_empty() {
            self.pace.end_batch(self.world.now());
        }
        Ok(due > 0)
    }
}
