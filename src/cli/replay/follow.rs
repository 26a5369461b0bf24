//! Following a run that this process holds, until it finishes, pauses or is aborted.

use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::common::WriteArgs;
use crate::cli::cleanup;
use crate::cli::prelude::*;
use crate::replay::report::why_hold_was_lost;
use crate::replay::sender::Ending;
use crate::replay::{Audit, Overruled, RecordState, RunSummary, SendError};

/// Whether the operator has quit, or the terminal has gone.
pub struct Signals {
    caught: Arc<AtomicBool>,
    end_at_once: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> Outcome<Self> {
        let (caught, end_at_once): (Arc<AtomicBool>, Arc<AtomicBool>) = Default::default();
        // A second Ctrl-C does not wait. The ledger makes that as safe as any crash.
        signal_hook::flag::register_conditional_shutdown(SIGINT, 1, caught.clone())?;
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_conditional_shutdown(signal, 1, end_at_once.clone())?;
            signal_hook::flag::register(signal, caught.clone())?;
        }
        Ok(Self { caught, end_at_once })
    }

    pub fn is_caught(&self) -> bool {
        self.caught.load(Ordering::Relaxed)
    }

    /// Asks a question while no run is held, so that a signal may end the process at once. False, without asking,
    /// if the operator has quit already.
    fn exit_at_once_during(&self, ask: impl FnOnce() -> bool) -> bool {
        self.end_at_once.store(true, Ordering::Relaxed);
        let answer = !self.caught.load(Ordering::Relaxed) && ask();
        self.end_at_once.store(false, Ordering::Relaxed);
        answer
    }
}

/// Follows the runs of one command, and reports how each ended.
pub struct RunFollower<'a> {
    pub app: &'a App,
    pub args: &'a WriteArgs,
    /// With `--json`, the runs that have been reported.
    pub reported: Vec<Value>,
}

impl RunFollower<'_> {
    /// Shows the run's notes and progress for as long as this process holds it.
    pub fn follow(&self, id: &str, signals: &Signals) -> Outcome {
        let (replays, meter) = (&self.app.replays, Meter::new());
        let (mut notes_shown, mut last_wait, mut asked_to_pause) = (0, String::new(), false);
        while let Some(hold) = replays.holds().into_iter().rfind(|hold| hold.id == id) {
            hold.notes[notes_shown..].iter().for_each(|note| meter.note(note));
            notes_shown = hold.notes.len();
            if let Some(ending) = &hold.ending {
                return outcome_of(id, ending);
            } else if asked_to_pause {
                let why = format!("the run could not be paused in time; it keeps its records, so resume {id} later");
                return Err(Failure::incomplete(why));
            } else if signals.caught.load(Ordering::Relaxed) {
                meter.note("Ending the batch in flight, and pausing the run.");
                replays.leave();
                asked_to_pause = true;
                continue;
            }
            // Without a terminal there is no meter, so each kind of wait is printed once.
            let kind = |waiting: &Progress| waiting.label.split(": ").next().unwrap_or_default().to_owned();
            if let Some(waiting) = hold.waiting.as_ref().filter(|it| meter.is_hidden() && kind(it) != last_wait) {
                last_wait = kind(waiting);
                output::note(&waiting.label);
            }
            let sending = |run: RunSummary| Progress { label: run.figures(), done: run.sent, total: Some(run.planned) };
            meter.show(&hold.waiting.or_else(|| replays.summary(id).map(sending)).unwrap_or_default());
            std::thread::sleep(Duration::from_millis(25));
        }
        Ok(())
    }

    /// Follows the run, reports it, and fails unless it is done.
    pub fn follow_to_end(&mut self, id: &str, signals: &Signals) -> Outcome {
        let followed = self.follow(id, signals).and_then(|()| self.review_canary(id, signals));
        let run = self.report(id)?;
        followed?;
        run.why_not_done().map_or(Ok(()), |why| Err(Failure::incomplete(why)))
    }

    /// A run that has paused for a look at its canary goes on if the person at the terminal says so.
    fn review_canary(&self, id: &str, signals: &Signals) -> Outcome {
        let (app, confirm) = (self.app, &self.args.confirm);
        let Some(run) = app.replays.summary(id).filter(|_| confirm.is_interactive()) else { return Ok(()) };
        let Some(question) = run.review_question() else { return Ok(()) };
        output::note(format!("{id} waits: {}.", text::clean(&run.why.unwrap_or_default())));
        if signals.exit_at_once_during(|| confirm.ask(app.config(), &question).is_ok()) {
            output::wait_for(&app.replays.resume(id, Overruled::default()))?;
            self.follow(id, signals)?;
        }
        Ok(())
    }

    /// Prints how the run stands, or keeps that for the JSON.
    pub fn report(&mut self, id: &str) -> Outcome<RunSummary> {
        let audit = output::wait_for(&self.app.replays.audit(id))?;
        let run = &audit.summary;
        let most = if run.staged { Audit::STAGED_LISTED } else { 0 };
        let staged = output::wait_for(&self.app.replays.records(id, &[RecordState::Sent], most))?;
        let cleanup = cleanup::after_run(self.app, run);
        if self.args.json {
            self.reported.push(cleanup.add_to_json(json!(run)));
        } else {
            // The exit code must tell how the run ended, even if the terminal has gone.
            drop(output::print(cleanup.add_to_text(audit.closing_text(&staged), "\n")));
        }
        Ok(audit.summary)
    }
}

/// What the end of this process's hold on a run means for the exit code.
fn outcome_of(id: &str, ending: &Result<Ending, SendError>) -> Outcome {
    let Some(why) = why_hold_was_lost(ending) else { return Ok(()) };
    Err(match ending {
        Err(SendError::Passing(_) | SendError::Missing(_)) => Failure::source(format!("{why}, so resume {id} later")),
        Err(error) => Failure::incomplete(error),
        Ok(_) => Failure::incomplete(why),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_hold_fails_and_only_a_source_that_may_return_exits_3() {
        let code = |ending| Some(outcome_of("r-1", &ending).err()?.code);
        assert_eq!(code(Ok(Ending::AtRest)), None);
        assert_eq!([Ending::Deposed, Ending::Held("theirs".into())].map(Ok).map(code), [Some(1); 2]);
        assert_eq!([SendError::Deposed, SendError::Lasting("denied".into())].map(Err).map(code), [Some(1); 2]);
        assert_eq!(code(Err(SendError::Passing("down".into()))), Some(3));
    }
}
