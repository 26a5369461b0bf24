//! The fold of the entries about skips: how far each has come, and who holds it.

use super::{Entry, Event, SkipEvent, SkipIntent, SkipOutcome, SkipPark, TrailStep, Who};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct SkipClaim {
    pub who: Who,
    /// The offset of its `claimed` entry.
    pub claim: i64,
    pub token: u64,
    /// How long it may be silent after its last entry: its lease, and the time limit of a hook that it is running.
    pub silence: Duration,
    /// The holder's clock at its last entry.
    pub heard_at: Millis,
    lease: Duration,
    proxy_wait: Option<Duration>,
    seq: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skip {
    pub id: String,
    pub at: Millis,
    pub by: Who,
    pub intent: SkipIntent,
    pub note: String,
    pub holder: Option<SkipClaim>,
    /// The offset of the last entry of any holder.
    pub last_held: Option<i64>,
    /// Whether the stop hook may have run since the start hook last succeeded.
    pub consumer_stopped: bool,
    /// Where the park's partition ended before the first send.
    pub parking_from: Option<i64>,
    /// For how long a proxy could deliver one of its sends late.
    pub proxy_wait: Option<Duration>,
    pub park: Option<SkipPark>,
    /// Whether a move of the commit was announced, and whether it is known to have happened.
    pub moving: bool,
    pub moved: bool,
    /// With a sentence on it.
    pub outcome: Option<(SkipOutcome, String)>,
    pub trail: Vec<TrailStep>,
}

impl Skip {
    /// A skip that has left its consumer stopped is not over, whatever its outcome.
    pub fn is_over(&self) -> bool {
        self.outcome.is_some() && !self.consumer_stopped
    }

    fn note_step(&mut self, (at, offset): (Millis, i64), by: Who, action: &'static str, detail: String) {
        self.trail.push(TrailStep { at, offset, by, action, detail });
    }

    fn apply(&mut self, offset: i64, entry: &Entry, event: &SkipEvent) {
        let (when, by) = ((entry.at, offset), entry.by.clone().unwrap_or_default());
        match *event {
            SkipEvent::Claimed { after, token, lease_ms, proxy_wait_ms } => {
                if after != self.last_held || self.is_over() {
                    return;
                }
                let (lease, proxy_wait) = (Duration::from_millis(lease_ms), proxy_wait_ms.map(Duration::from_millis));
                let claim = SkipClaim {
                    who: by.clone(),
                    claim: offset,
                    token,
                    silence: lease,
                    heard_at: entry.at,
                    lease,
                    proxy_wait,
                    seq: 0,
                };
                let before = self.holder.replace(claim).map(|before| format!("from {}", before.who));
                self.last_held = Some(offset);
                self.note_step(when, by, "claimed", before.unwrap_or_default());
            }
            SkipEvent::Stopped { ref status, .. } => {
                self.consumer_stopped = true;
                self.note_step(when, by, "hook", format!("stop: {status}"));
            }
            _ => {
                let is_next = |it: &&mut SkipClaim| entry.claim == Some(it.claim) && entry.seq > Some(it.seq);
                let Some(holder) = self.holder.as_mut().filter(is_next) else { return };
                let hook_ms = match *event {
                    SkipEvent::Stopping { timeout_ms } | SkipEvent::Starting { timeout_ms } => timeout_ms,
                    _ => 0,
                };
                (holder.seq, holder.heard_at) = (entry.seq.unwrap_or_default(), entry.at);
                holder.silence = holder.lease + Duration::from_millis(hook_ms);
                let holder = holder.clone();
                self.last_held = Some(offset);
                if let Some((action, detail)) = self.apply_held(event, &holder) {
                    self.note_step(when, holder.who, action, detail);
                }
            }
        }
    }

    /// Gives the entry's line in the trail, if it has one.
    fn apply_held(&mut self, event: &SkipEvent, holder: &SkipClaim) -> Option<(&'static str, String)> {
        match *event {
            SkipEvent::Released => self.holder = None,
            SkipEvent::Stopping { .. } => self.consumer_stopped = true,
            SkipEvent::Started { ok, ref status } => {
                self.consumer_stopped &= !ok;
                return Some(("hook", format!("start: {status}")));
            }
            SkipEvent::Parking { end } => {
                self.parking_from.get_or_insert(end);
                self.proxy_wait = self.proxy_wait.max(holder.proxy_wait);
            }
            SkipEvent::Parked { offset } if self.park.is_none() => {
                self.park = Some(SkipPark { skip: self.id.clone(), offset });
                return Some(("parked", format!("{}:{}:{offset}", self.intent.dlq.topic, self.intent.dlq_partition)));
            }
            SkipEvent::Moving => self.moving = true,
            SkipEvent::Moved if !self.moved => {
                self.moved = true;
                return Some(("moved", format!("the commit to {}", self.intent.new_commit())));
            }
            SkipEvent::Ended { outcome, ref why } if self.outcome.is_none() => {
                self.outcome = Some((outcome, why.clone()));
                return Some(("ended", why.clone()));
            }
            _ => {}
        }
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct SkipFold {
    all: Vec<Skip>,
    /// Plans that lost a race, and why.
    refused: HashMap<String, String>,
}

impl SkipFold {
    /// Oldest first.
    pub fn all(&self) -> &[Skip] {
        &self.all
    }

    pub fn get(&self, id: &str) -> Option<&Skip> {
        self.all.iter().rfind(|skip| skip.id == id)
    }

    /// Why the plan of this id became no skip.
    pub fn refusal(&self, id: &str) -> Option<&str> {
        self.refused.get(id).map(String::as_str)
    }

    /// Why a plan cannot become a skip, if it cannot: another is not over, or has done what the planner did not see.
    pub fn check(&self, intent: &SkipIntent, seen: i64) -> Result<(), String> {
        let is_rival = |skip: &&Skip| !skip.is_over() || skip.trail.last().is_some_and(|step| step.offset >= seen);
        match self.all.iter().filter(|skip| skip.intent.conflicts_with(intent)).find(is_rival) {
            Some(Skip { id, by, intent: SkipIntent { topic, record, .. }, .. }) => {
                Err(format!("the skip {id} of {topic}:{record}, by {by}, came first"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn apply(&mut self, offset: i64, entry: Entry) {
        let Event::Skip(event) = &entry.event else { return };
        if let Some(skip) = self.all.iter_mut().rfind(|skip| skip.id == entry.id) {
            return skip.apply(offset, &entry, event);
        }
        // A writer that got no acknowledgement writes again, so a plan may come twice.
        let SkipEvent::Planned { intent, note, seen } = event else { return };
        if self.refused.contains_key(&entry.id) {
            return;
        }
        if let Err(why) = self.check(intent, *seen) {
            return drop(self.refused.insert(entry.id, why));
        }
        let by = entry.by.clone().unwrap_or_default();
        self.all.push(Skip {
            id: entry.id.clone(),
            at: entry.at,
            trail: vec![TrailStep { at: entry.at, offset, by: by.clone(), action: "planned", detail: note.clone() }],
            by,
            intent: SkipIntent::clone(intent),
            note: note.clone(),
            holder: None,
            last_held: None,
            consumer_stopped: false,
            parking_from: None,
            proxy_wait: None,
            park: intent.earlier_park.clone(),
            moving: false,
            moved: false,
            outcome: None,
        });
    }
}
