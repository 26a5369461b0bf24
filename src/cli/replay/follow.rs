//! Following a run that this process holds, until it comes to rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::app::App;
use crate::cli::confirm::ConfirmArgs;
use crate::cli::output::{self, Meter};
use crate::cli::{Failure, Outcome};
use crate::record::text::{self, plural};
use crate::replay::{Ending, Guard, Overruled, RecordState, RunState, RunSummary, SendError};
use crate::runtime::Progress;

const LISTED: usize = 20;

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

    /// False, without asking, if the operator has quit already.
    fn ending_at_once(&self, ask: impl FnOnce() -> bool) -> bool {
        self.end_at_once.store(true, Ordering::Relaxed);
        let answer = !self.caught.load(Ordering::Relaxed) && ask();
        self.end_at_once.store(false, Ordering::Relaxed);
        answer
    }
}

/// Shows the hold's notes and progress until it ends.
pub fn follow(app: &App, id: &str, signals: &Signals) -> Outcome {
    let (meter, mut noted, mut waited_for, mut left) = (Meter::default(), 0, String::new(), false);
    while let Some(hold) = app.replays.holds().into_iter().rfind(|hold| hold.id == id) {
        hold.notes[noted..].iter().for_each(|note| meter.note(note));
        noted = hold.notes.len();
        match hold.ending {
            Some(Ok(Ending::AtRest)) => break,
            Some(Ok(Ending::Held(run))) => {
                return Err(Failure::incomplete(format!("nothing was sent from here: the run is {run}")));
            }
            Some(Ok(Ending::Deposed)) => {
                return Err(Failure::incomplete(
                    "this process fell silent for a whole lease, and another took the run over",
                ));
            }
            Some(Err(why @ (SendError::Passing(_) | SendError::Missing(_)))) => {
                return Err(Failure::source(format!("{why}; the run keeps its records, so resume {id} later")));
            }
            Some(Err(why)) => return Err(Failure::incomplete(why)),
            None if left => {
                return Err(Failure::incomplete(format!(
                    "the run could not be paused in time; it keeps its records, so resume {id} later"
                )));
            }
            None if signals.caught.load(Ordering::Relaxed) => {
                meter.note("Ending the batch in flight, and pausing the run.");
                app.replays.leave();
                left = true;
                continue;
            }
            None => {}
        }
        // Without a terminal there is no meter, so each kind of wait is said once.
        let kind = |waiting: &Progress| waiting.label.split(": ").next().unwrap_or_default().to_owned();
        if let Some(waiting) = hold.waiting.as_ref().filter(|waiting| meter.is_hidden() && kind(waiting) != waited_for)
        {
            waited_for = kind(waiting);
            output::note(&waiting.label);
        }
        let sending = |run: RunSummary| Progress { label: run.figures(), done: run.sent, total: Some(run.planned) };
        meter.show(&hold.waiting.or_else(|| app.replays.summary(id).map(sending)).unwrap_or_default());
        std::thread::sleep(Duration::from_millis(25));
    }
    Ok(())
}

/// As `follow`. A run that pauses for a look at its canary goes on if the person at the terminal says so.
pub fn see_through(app: &App, id: &str, confirm: &ConfirmArgs, signals: &Signals) -> Outcome {
    follow(app, id, signals)?;
    let to_review = |run: &RunSummary| run.guard == Some(Guard::Review) && confirm.is_interactive();
    let Some(run) = app.replays.summary(id).filter(to_review) else { return Ok(()) };
    output::note(format!("{id} waits: {}.", text::clean(&run.why.unwrap_or_default())));
    let rest = plural(run.records[RecordState::Planned], "event");
    let question = format!("Send the other {rest} to {} on {}", run.targets.join(", "), run.cluster);
    // Nothing is held now, so a signal may end the process at once.
    let agreed = signals.ending_at_once(|| confirm.ask(app.config(), &question).is_ok());
    if agreed {
        output::finish(&app.replays.resume(id, Overruled::default()))?;
        follow(app, id, signals)?;
    }
    Ok(())
}

/// Prints how the run stands, or adds that to `json`. Gives the run.
pub fn report(app: &App, id: &str, json: Option<&mut Vec<Value>>) -> Outcome<RunSummary> {
    let audit = output::finish(&app.replays.audit(id))?;
    let run = audit.summary;
    let mut lines = vec![format!("{} is {}. {}.", run.id, run.state.label(), run.figures())];
    lines.extend(
        audit
            .explanations
            .iter()
            .map(|it| format!("  {} {}: {}", plural(it.count, "record"), it.state.label(), it.why)),
    );
    let staged = output::finish(&app.replays.records(id, &[RecordState::Sent], if run.staged { LISTED } else { 0 }))?;
    if !staged.is_empty() {
        lines.push("Staged and not consumed, so the worker's next start delivers them:".into());
        lines.extend(staged.iter().map(|record| format!("  {}", record.origin)));
        lines.extend(
            (run.records[RecordState::Sent] > LISTED as u64)
                .then(|| format!("  and more: `parkwatch replay show {id} --records sent`")),
        );
    }
    let cleanup = (run.over && run.sent > 0).then(|| output::finish(&app.replays.cleanup(id))).transpose();
    let cleanup = cleanup.unwrap_or_else(|error| {
        output::note(format!(
            "The duplicate rows cannot be counted now: {error:#}. `parkwatch replay show {id}` tries again."
        ));
        None
    });
    let mut lines: Vec<String> = lines.iter().map(|line| text::clean(line).into_owned()).collect();
    lines.extend(cleanup.iter().flatten().map(|cleanup| cleanup.text()));
    match json {
        Some(runs) => {
            let mut value = json!(run);
            value["cleanup"] = json!(cleanup);
            runs.push(value);
        }
        // A terminal that has gone must not turn a paused run into a success.
        None => drop(output::print(lines.join("\n"))),
    }
    Ok(run)
}

/// Reports the run, and fails unless it is done.
pub fn conclude(app: &App, id: &str, followed: Outcome, json: Option<&mut Vec<Value>>) -> Outcome {
    let run = report(app, id, json)?;
    followed?;
    Err(Failure::incomplete(match run.state {
        RunState::Done => return Ok(()),
        RunState::Paused => {
            format!("paused: {}.\nTo carry on: parkwatch replay resume {id}", text::clean(&run.why.unwrap_or_default()))
        }
        RunState::Incomplete => {
            format!("not every record got through; `parkwatch replay show {id} --records` lists them")
        }
        state => format!(
            "the run is {}{}",
            state.label(),
            run.why.map(|why| format!(": {}", text::clean(&why))).unwrap_or_default()
        ),
    }))
}
