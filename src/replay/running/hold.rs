//! One run in the hands of this process: what it shows, and the renewal of its lease.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::replay::ledger_topic::LedgerWriter;
use crate::replay::sender::{Ending, Purpose};
use crate::replay::source::ReplaySource;
use crate::replay::{Event, RunRecords, SendError};
use crate::runtime::Progress;
use crate::runtime::prelude::*;

const MOST_NOTES: usize = 50;

/// What an operator overrules on resuming a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overruled {
    pub skip_canary: bool,
    /// The operator starts and stops the worker by hand.
    pub skip_hooks: bool,
    /// In place of the profile's.
    pub max_reparks: Option<u64>,
}

/// What a hold shows its operator.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HoldStatus {
    pub id: String,
    /// What it is waiting for or reading, if anything. Safe for a terminal.
    pub waiting: Option<Progress>,
    /// For this operator alone, oldest first: steps to take, a hook's output, what a canary changed. Safe for a terminal.
    pub notes: Vec<String>,
    /// The places among the notes of the steps to take. Each replaces the one before it.
    pub steps: Vec<usize>,
    pub ending: Option<Result<Ending, SendError>>,
}

impl HoldStatus {
    /// What the operator has to do now, if anything.
    pub fn step(&self) -> Option<&String> {
        self.notes.get(*self.steps.last()?)
    }

    /// The notes that are no steps, newest first.
    pub fn remarks(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().enumerate().rev().filter(|(at, _)| !self.steps.contains(at)).map(|(_, note)| note)
    }
}

/// A run that this process holds, or is waiting to hold.
pub struct Hold {
    pub id: String,
    pub job: Job,
    leaving: AtomicBool,
    status: Mutex<HoldStatus>,
    /// The claim, and when the holder last wrote under it.
    wrote: Mutex<Option<(i64, Instant)>>,
    /// Until when the holder may be in one call, and show no life.
    may_be_silent_until: Mutex<Instant>,
}

impl Hold {
    pub fn new(id: &str) -> Self {
        let (job, leaving, wrote) = Default::default();
        let status = Mutex::new(HoldStatus { id: id.to_owned(), ..HoldStatus::default() });
        Self { id: id.to_owned(), job, leaving, status, wrote, may_be_silent_until: Mutex::new(Instant::now()) }
    }

    pub fn status(&self) -> HoldStatus {
        let status = self.status.lock().clone();
        let reading = Some(self.job.progress()).filter(|reading| !reading.label.is_empty());
        HoldStatus { waiting: reading.or(status.waiting).filter(|_| status.ending.is_none()), ..status }
    }

    pub fn end(&self, ending: Result<Ending, SendError>) {
        self.status.lock().ending = Some(ending);
    }

    pub fn leave(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }

    /// Renews the lease while the holder is in a long call, such as a hook or a search. That does not allow the holder to send.
    ///
    /// The lease follows the holder's progress: one that hangs is left to fall silent, so that someone can take over.
    pub fn keep_alive(&self, mut writer: LedgerWriter, lease: Duration, longest_call: Duration) {
        while self.is_active() {
            if self.job.has_shown_life() {
                self.allow_silence(longest_call);
            }
            let is_alive = Instant::now() < *self.may_be_silent_until.lock();
            let silent = self.wrote.lock().filter(|(_, at)| is_alive && at.elapsed() > lease / 3);
            if let Some((claim, _)) = silent {
                self.wrote_under(claim);
                let written = writer.write(Some((claim, None)), [Event::Heartbeat]);
                written.unwrap_or_else(|error| log::warn!("heartbeat: {error:#}"));
            }
            std::thread::sleep(lease / 20);
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }

    pub fn set_status(&self, status: Option<String>) {
        self.status.lock().waiting =
            status.map(|label| Progress { label: text::clean(&label).into_owned(), ..Progress::default() });
    }

    pub fn say(&self, note: String) {
        let notes = &mut self.status.lock().notes;
        if notes.len() < MOST_NOTES {
            notes.push(text::clean_lines(&note));
        }
    }

    /// Tells the operator to take a step, in place of any that they were told before.
    pub fn ask_for(&self, step: String) {
        let status = &mut *self.status.lock();
        status.steps.push(status.notes.len());
        status.notes.push(text::clean_lines(&step));
    }

    pub fn wrote_under(&self, claim: i64) {
        *self.wrote.lock() = Some((claim, Instant::now()));
    }

    /// Gives the holder at least this long, from now, for the call that it is about to make.
    pub fn allow_silence(&self, time: Duration) {
        let mut until = self.may_be_silent_until.lock();
        *until = (*until).max(Instant::now() + time);
    }

    pub fn is_active(&self) -> bool {
        self.status.lock().ending.is_none()
    }
}

/// All that a proof needs to work on a run.
pub struct HeldRun {
    pub records: RunRecords,
    pub hold: Arc<Hold>,
    pub purpose: Purpose,
    pub overruled: Overruled,
    /// `None` until it is first needed, unless the plan has handed it over.
    pub source: Option<Arc<dyn ReplaySource>>,
}

#[test]
fn only_the_latest_step_is_still_to_be_taken() {
    let hold = Hold::new("r-1");
    hold.ask_for("Start it.".into());
    hold.say("A remark.".into());
    hold.ask_for("Stop it.".into());
    let status = hold.status();
    assert_eq!((status.step().unwrap().as_str(), status.remarks().join("")), ("Stop it.", "A remark.".into()));
}
