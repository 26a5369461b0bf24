//! One run, as its entries so far make it.

use super::RecordState::{self, *};
use super::packed_events::PackedEvents;
use super::{Counts, Cursor, Ends, Entry, Event, Guard, HookKind, Mark, Plan, RunSlots, Slot, Who};
use crate::replay::quick_map::QuickMap;
use crate::runtime::prelude::*;

/// A run that lists an event, the run's place in the ledger, and the slot.
pub type Listing<'a> = (&'a Run, usize, Slot);

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub who: Who,
    /// The offset of its `claimed` entry.
    pub claim: i64,
    pub token: u64,
    pub lease: Duration,
    /// The holder's clock at its last entry.
    pub heard_at: Millis,
    seq: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub offset: i64,
    pub by: Who,
    pub guard: Option<Guard>,
    pub why: String,
}

/// A batch that is in flight, or whose records are not all settled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub number: u32,
    pub from: Cursor,
    pub to: Cursor,
    /// The ends of the targets and the outputs before it was sent.
    pub ends: Ends,
    pub ids: BTreeMap<String, String>,
    /// `None` while it is in flight.
    pub until: Option<Ends>,
    /// How many of its records and their riders are still to be settled.
    pub pending: u64,
}

/// A line of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrailStep {
    pub at: Millis,
    pub offset: i64,
    #[serde(flatten)]
    pub by: Who,
    pub action: &'static str,
    pub detail: String,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: String,
    pub plan: Arc<Plan>,
    pub by: Who,
    pub note: String,
    pub planned_at: Millis,
    /// The offset of its `planned` entry, and how much of the ledger its planner had read.
    pub offset: i64,
    pub seen: i64,
    pub rate: u32,
    pub holder: Option<Claim>,
    /// The offset of the last entry that any holder wrote.
    pub last_held: Option<i64>,
    pub pause: Option<Pause>,
    pub aborted: bool,
    pub finished: bool,
    pub cursor: Cursor,
    pub counts: Counts,
    /// Records that are known to have reached the target.
    pub sent: u64,
    /// The counts and `sent` when the present canary began. `None` once a canary has passed or been overruled.
    pub canary: Option<(Counts, u64)>,
    /// Whether a canary has failed, which lets the operator overrule it.
    pub canary_failed: bool,
    /// Outcomes of batches from `guarded_from` on, which the operator has not yet accepted by resuming.
    pub guarded: Counts,
    pub guarded_from: u32,
    pub unsettled: BTreeMap<u32, Batch>,
    /// Each batch's offset in the ledger, its writer's clock, and `sent` before it.
    pub batches: Vec<(i64, Millis, u64)>,
    /// The ends before the first batch that was in flight when its holder was replaced. Late records can only lie past them.
    pub contested: Option<Ends>,
    /// For how long the proxy of an earlier holder of the latest batch can deliver some of its records, if one had any.
    pub earlier_proxy_wait: Option<Duration>,
    /// The same for the last holder.
    pub proxy_wait: Option<Duration>,
    /// Whether its holder has said that it is waiting for proof of what the batch in flight delivered.
    pub awaits_proof: bool,
    /// Whether the target has been searched for late records since the run was aborted.
    pub audited: bool,
    pub doubled: u64,
    pub doubled_origins: BTreeSet<String>,
    /// Whether a start hook ran, and no stop hook has succeeded since.
    pub worker_started: bool,
    /// The replay worker's commits on the dead-letter topic, if it read that topic during the run.
    pub worker_passed: Vec<i64>,
    /// The ends of the targets and outputs before its first batch, and the offsets below which all that it sent lies.
    pub range: Option<(Ends, Ends)>,
    /// Up to these offsets the topics have been searched, and nobody else has replayed an event that is still to be sent.
    pub checked: Ends,
    /// The ends before the latest batch.
    latest_ends: Option<Ends>,
    /// The offsets of the entries by which a guard paused it.
    pub guard_pauses: Vec<i64>,
    /// Why a guard ended it.
    pub ended_by_guard: Option<String>,
    pub slots: RunSlots,
    /// The slots that ride on a slot.
    pub(super) riders: QuickMap<u32, Vec<u32>>,
    /// The states of all riders. `counts` has none of them.
    pub rider_counts: Counts,
    /// Why a slot is in its state, where that needs saying.
    pub whys: QuickMap<u32, Arc<str>>,
    /// A backfill's marks that list origins or give a reason.
    pub exceptions: Vec<Mark>,
    pub trail: Vec<TrailStep>,
}

impl Run {
    pub(super) fn new(
        offset: i64,
        entry: &Entry,
        plan: Plan,
        note: String,
        seen: i64,
        parts: Vec<PackedEvents>,
    ) -> Self {
        let (by, mut counts) = (entry.by.clone().unwrap_or_default(), Counts::default());
        counts[Planned] = plan.records;
        let (records, targets) = (plural(plan.records, "record"), plan.targets.join(", "));
        let how = match &plan.redirect {
            Some(_) if plan.is_copy() => ", as copies".into(),
            Some(_) => format!(", settled by {}", plan.reader()),
            None => String::new(),
        };
        let detail = format!("{records} to {targets}{how}: {}", plan.selection);
        let detail = if note.is_empty() { detail } else { format!("{detail} ({note})") };
        let step = |(action, detail)| TrailStep { at: entry.at, offset, by: by.clone(), action, detail };
        let edit = plan.edit.as_ref().map(|edit| ("edit", edit.describe()));
        let (slots, mut riders, mut rider_counts) =
            (RunSlots::new(parts), QuickMap::<_, Vec<_>>::default(), Counts::default());
        for (place, rider) in slots.riders() {
            riders.entry(rider.slot).or_default().push(place);
            rider_counts[Planned] += 1;
        }
        Self {
            slots,
            riders,
            rider_counts,
            trail: [("planned", detail)].into_iter().chain(edit).map(step).collect(),
            id: entry.id.clone(),
            planned_at: entry.at,
            rate: plan.rate,
            canary: (plan.canary > 0).then_some((counts, 0)),
            checked: plan.checked.clone(),
            plan: Arc::new(plan),
            by,
            note,
            offset,
            seen,
            counts,
            ..Self::default()
        }
    }

    pub fn riders_of(&self, slot: u32) -> &[u32] {
        self.riders.get(&slot).map_or(&[], Vec::as_slice)
    }

    /// The slot that a follower's progress settles, for the record of the slot `sent`.
    pub fn slot_for(&self, sent: u32, follower: u8) -> Option<Slot> {
        let places = [sent].into_iter().chain(self.riders_of(sent).iter().copied());
        places.filter_map(|place| self.slots.get(place)).find(|slot| slot.follower == follower)
    }

    /// Whether its last step was after this time.
    pub fn has_moved_since(&self, time: Millis) -> bool {
        self.trail.last().is_some_and(|step| step.at > time)
    }

    pub fn in_flight(&self) -> Option<&Batch> {
        self.unsettled.values().next_back().filter(|batch| batch.until.is_none())
    }

    /// Whether nothing more can happen to it.
    pub fn is_over(&self) -> bool {
        let at_rest = self.unsettled.is_empty() && self.holder.is_none() && !self.worker_started && !self.needs_audit();
        self.finished || (self.aborted && at_rest)
    }

    /// A frozen holder may have delivered parks that the abort would give back, so they are kept until someone has looked.
    pub fn needs_audit(&self) -> bool {
        self.aborted && self.contested.is_some() && !self.audited
    }

    /// Whether a record in this state may still be sent, or is still on its way.
    pub fn holds(&self, state: RecordState) -> bool {
        match state {
            Planned => (!self.aborted && !self.finished) || self.needs_audit(),
            state => state == InFlight || self.plan.is_pending(state),
        }
    }

    /// Whether a record in this state has reached its target, or yet may.
    pub fn may_deliver(&self, state: RecordState) -> bool {
        state != RecordState::Failed && (state != Planned || !self.is_over())
    }

    /// The records that ended as the plan hoped.
    pub fn succeeded(&self) -> u64 {
        self.counts.iter().filter(|(state, _)| self.is_success(*state)).map(|(_, count)| count).sum()
    }

    /// Whether every record, and every other group's park that rode on one, ended as the plan hoped.
    pub fn went_well(&self) -> bool {
        self.doubled == 0 && self.counts.iter().chain(self.rider_counts.iter()).all(|(state, _)| self.is_success(state))
    }

    fn is_success(&self, state: RecordState) -> bool {
        match state {
            Confirmed | NothingDue | Copied => true,
            Consumed => !self.plan.is_pending(state),
            NoOutput => self.plan.is_partial(),
            _ => false,
        }
    }

    /// Such as "r-7f3a12, held by oncall@web-1".
    pub fn describe_hold(&self) -> String {
        let state = match &self.holder {
            Some(holder) => format!("held by {} (process {})", holder.who, holder.who.pid),
            None if self.pause.is_some() && !self.aborted => format!("which is paused, and was started by {}", self.by),
            None => format!("started by {}", self.by),
        };
        text::clean(&format!("{}, {state}", self.id)).into_owned()
    }

    /// Applies an entry, unless it comes from a replaced holder or from a state that the run has left.
    pub(super) fn apply(&mut self, offset: i64, entry: Entry) {
        let Some(by) = self.accepted_writer(offset, &entry) else { return };
        let mut step = |run: &mut Self, action, detail| {
            run.trail.push(TrailStep { at: entry.at, offset, by: by.clone(), action, detail })
        };
        let (by_holder, is_live) = (entry.claim.is_some(), !self.aborted && !self.finished);
        match entry.event {
            Event::Claimed { after, token, lease_ms, proxy_wait_ms, .. }
                if after == self.last_held && !self.finished =>
            {
                let detail = self.holder.as_ref().map(|old| format!("took over from {}, whose lease ran out", old.who));
                if self.holder.is_some() && self.contested.is_none() {
                    self.contested = self.in_flight().map(|batch| batch.ends.clone());
                }
                let lease = Duration::from_millis(lease_ms);
                self.earlier_proxy_wait = self.earlier_proxy_wait.max(self.proxy_wait);
                // The producer may try again for most of a lease, and only then does its connection fall idle.
                self.proxy_wait = proxy_wait_ms.map(|wait| Duration::from_millis(wait) + lease);
                self.holder = Some(Claim { who: by.clone(), claim: offset, token, lease, heard_at: entry.at, seq: 0 });
                (self.last_held, self.awaits_proof) = (Some(offset), false);
                step(self, "claimed", detail.unwrap_or_default());
            }
            Event::Released if by_holder => {
                self.holder = None;
                step(self, "released", String::new());
            }
            Event::Finished if by_holder && is_live && self.unsettled.is_empty() => {
                self.finish();
                step(self, "finished", String::new());
            }
            Event::Sending { to, records, ends, ids, clear }
                if by_holder && is_live && self.pause.is_none() && self.in_flight().is_none() =>
            {
                let (number, from) = (self.batches.len() as u32, self.cursor.clone());
                self.batches.push((offset, entry.at, self.sent));
                self.earlier_proxy_wait = None;
                self.range.get_or_insert_with(|| (ends.clone(), Ends::default()));
                // The ends of one batch are not taken at one instant, so only the earlier ones are surely behind.
                if let Some(earlier) = self.latest_ends.replace(ends.clone()).filter(|_| clear) {
                    self.checked = earlier;
                }
                self.open_batch(Batch { number, from, to, ends, ids, until: None, pending: records });
            }
            Event::AwaitingProof if by_holder && self.in_flight().is_some() => {
                self.awaits_proof = true;
                step(self, "waiting", "for proof of what the batch in flight delivered".into());
            }
            Event::Sent { to, until, marks } if by_holder => {
                self.awaits_proof = false;
                self.close_batch(to, until, marks)
            }
            Event::Outcomes { batch, marks } if by_holder => self.apply_outcomes(batch, marks),
            Event::ParkedLate { slots } if by_holder => {
                let late = self.count_late_parks(&slots);
                step(self, "late", format!("{} parked again after having settled", plural(late, "record")));
            }
            Event::WorkerPassed { passed } if by_holder => self.worker_passed = passed,
            Event::Canary { passed } if by_holder && self.canary.is_some() => {
                self.canary = (!passed).then_some((self.counts, self.sent));
                self.canary_failed = !passed;
                step(self, "canary", if passed { "passed" } else { "failed" }.into());
            }
            Event::Hook { hook, ok, status } if by_holder => {
                self.worker_started = hook == HookKind::Start || (self.worker_started && !ok);
                step(self, "hook", format!("{hook} hook {}: {status}", if ok { "succeeded" } else { "failed" }));
            }
            Event::Rate { rate } if is_live => {
                self.rate = rate;
                step(self, "rate", if rate == 0 { "no cap".into() } else { format!("{rate} a second") });
            }
            // A guard's reason replaces a person's, since it says what must be done before the run goes on.
            Event::Paused { guard, why } if is_live && (self.pause.is_none() || guard.is_some()) => {
                self.pause = Some(Pause { offset, by: by.clone(), guard, why: why.clone() });
                self.guard_pauses.extend(guard.map(|_| offset));
                step(self, "paused", why);
            }
            Event::Resumed { pause, skip_canary } if by_holder && is_live => self.resume(pause, skip_canary, &mut step),
            Event::Aborted { note } if is_live => {
                (self.aborted, self.ended_by_guard) = (true, by_holder.then(|| note.clone()));
                step(self, "aborted", note);
            }
            Event::Audited if by_holder => self.audited = self.aborted && self.in_flight().is_none(),
            Event::Doubled { records, origins, slots } => {
                self.count_doubled(records, origins, &slots);
                let records = plural(records, "record");
                step(self, "doubled", format!("{records} arrived late, after being given up for lost"));
            }
            _ => {}
        }
    }

    /// Who wrote an entry. `None` if it is void, because its claim was replaced or a later entry of that claim came first.
    fn accepted_writer(&mut self, offset: i64, entry: &Entry) -> Option<Who> {
        let Some(claim) = entry.claim else { return Some(entry.by.clone().unwrap_or_default()) };
        let holder = self.holder.as_mut().filter(|holder| holder.claim == claim)?;
        match entry.seq {
            Some(seq) if seq > holder.seq => holder.seq = seq,
            None if entry.event == Event::Heartbeat => {}
            _ => return None,
        }
        holder.heard_at = entry.at;
        self.last_held = Some(offset);
        Some(holder.who.clone())
    }

    fn resume(&mut self, pause: i64, skip_canary: bool, step: &mut impl FnMut(&mut Self, &'static str, String)) {
        let Some(lifted) = self.pause.take_if(|present| present.offset == pause) else { return };
        if matches!(lifted.guard, Some(Guard::Canary | Guard::Reparks | Guard::Valueless)) {
            (self.guarded, self.guarded_from) = (Counts::default(), self.batches.len() as u32);
        }
        let overruled = skip_canary && self.canary_failed && self.canary.take().is_some();
        step(self, "resumed", if overruled { "overruling the canary" } else { "" }.into());
    }

    fn finish(&mut self) {
        (self.finished, self.holder, self.pause) = (true, None, None);
        let records = self.counts[Planned];
        if records > 0 {
            self.counts.shift(Planned, Failed, records);
            let why = Some("left the source, or was enriched or parked, after the plan was made".into());
            self.exceptions.push(Mark { state: Failed, records, slots: Vec::new(), origins: Vec::new(), why });
        }
    }
}
