//! Pausing, resuming, aborting and pacing anyone's run, each behind its confirmation.

use super::figures::{self, LABEL};
use crate::app::ByteRate;
use crate::replay::{Guard, Overruled, Replays, RunState, RunSummary};
use crate::runtime::Task;
use crate::tui::prelude::*;

/// What a pause advises besides mending its cause.
#[derive(Clone, Copy)]
enum Overrule {
    Canary,
    Reparks,
    Hooks,
    Budget,
}

impl Overrule {
    fn of(run: &RunSummary) -> Option<Self> {
        match run.guard {
            Some(Guard::Reparks) => Some(Self::Reparks),
            Some(Guard::Hook) => Some(Self::Hooks),
            Some(Guard::Outcomes) => Some(Self::Budget),
            _ => (run.canary_failed && run.state == RunState::Paused).then_some(Self::Canary),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Canary => "overrule canary",
            Self::Reparks => "allow new parks",
            Self::Hooks => "skip hooks",
            Self::Budget => "raise budget",
        }
    }

    fn ask(self, run: RunSummary, cx: &mut Cx) {
        let resume = |run: &RunSummary, effect: &str, overruled, cx: &mut Cx| {
            let id = run.id.clone();
            confirm(run, ("overrule", effect), cx, move |replays| replays.resume(&id, overruled));
        };
        match self {
            Self::Canary => {
                let effect = "The canary failed. All the rest will be sent without another one.";
                resume(&run, effect, Overruled { skip_canary: true, ..Overruled::default() }, cx)
            }
            Self::Hooks => {
                let effect = "No hook runs. The run shows how to start and stop the worker by hand.";
                resume(&run, effect, Overruled { skip_hooks: true, ..Overruled::default() }, cx)
            }
            Self::Reparks => {
                cx.push(Ask::new("New parks", "How many more records may park again?", "", move |typed, cx| {
                    let most = parse_count(typed)?.into();
                    let effect = format!("This process sends the rest, and pauses again past {most} new parks.");
                    resume(&run, &effect, Overruled { max_reparks: Some(most), ..Overruled::default() }, cx);
                    Ok(())
                }))
            }
            Self::Budget => {
                cx.push(Ask::new("Budget", "Bytes a second, such as 50MB, or off.", "", move |typed, cx| {
                    let (id, ByteRate(rate)) = (run.id.clone(), typed.trim().parse()?);
                    let effect =
                        format!("This process sends the rest, and fetches up to {} from now on.", clean(typed));
                    let effect =
                        if rate.is_some() { effect } else { "This process sends the rest, with no budget.".into() };
                    confirm(&run, ("resume", &effect), cx, move |replays| {
                        replays.set_budget(rate);
                        replays.resume(&id, Overruled::default())
                    });
                    Ok(())
                }))
            }
        }
    }
}

pub fn keys(run: &RunSummary, scene: &Scene) -> Vec<Hint> {
    let is_held_here = scene.snapshot.replays.hold(&run.id).is_some_and(|hold| hold.ending.is_none());
    let mut keys = match run.state {
        _ if run.over || scene.config.read_only => return Vec::new(),
        RunState::Aborted => {
            return Vec::from_iter((!is_held_here).then(|| Action::Abort.labelled("finish the abort")));
        }
        _ if is_held_here && run.state != RunState::Paused => vec![Action::Pause.hint()],
        RunState::Paused => vec![Action::Resume.hint()],
        RunState::Interrupted => vec![Action::Resume.labelled("take over"), Action::Pause.hint()],
        _ => vec![Action::Pause.hint(), Action::Resume.labelled("take over")],
    };
    keys.extend(Overrule::of(run).map(|overrule| Action::Overrule.labelled(overrule.label())));
    keys.extend([Action::Abort.hint(), Action::Rate.hint()]);
    keys
}

pub fn act(action: Action, run: &RunSummary, cx: &mut Cx) {
    let (id, run) = (run.id.clone(), run.clone());
    match action {
        Action::Pause => {
            let effect = "The batch in flight ends, and no more is sent until someone resumes it.";
            confirm(&run, ("pause", effect), cx, move |replays| replays.pause(&id, String::new()));
        }
        Action::Overrule => Overrule::of(&run).into_iter().for_each(|overrule| overrule.ask(run.clone(), cx)),
        Action::Resume => {
            let takeover =
                "If its holder stays silent for a whole lease, this process learns what arrived and sends the rest.";
            let step =
                if run.holder.is_some() { ("take over", takeover) } else { ("resume", "This process sends the rest.") };
            confirm(&run, step, cx, move |replays| replays.resume(&id, Overruled::default()));
        }
        Action::Abort => {
            cx.push(Ask::new("Abort", "Why? This goes in the audit trail, and may be empty.", "", move |note, cx| {
                let effect =
                    "It cannot be resumed. What was sent stays sent, and what was not is free to be planned again.";
                let (id, note) = (id.clone(), note.to_owned());
                confirm(&run, ("abort", effect), cx, move |replays| replays.abort(&id, note));
                Ok(())
            }))
        }
        Action::Rate => {
            let advice = format!("Records a second, or 0 for no cap. It is {} now.", run.rate);
            cx.push(Ask::new("Rate", advice, "", move |typed, cx| {
                let (id, rate) = (id.clone(), parse_count(typed)?);
                let effect =
                    if rate == 0 { "It will have no cap.".into() } else { format!("At most {rate} a second will go.") };
                confirm(&run, ("change the rate of", &effect), cx, move |replays| replays.set_rate(&id, rate));
                Ok(())
            }));
        }
        _ => {}
    }
}

pub fn parse_count(typed: &str) -> Result<u32, String> {
    typed.trim().parse().map_err(|_| "give a whole number in plain digits, such as 200".into())
}

/// `step` is what is done to the run, as a verb, and what follows from it.
fn confirm(run: &RunSummary, step: (&str, &str), cx: &mut Cx, write: impl FnOnce(&Replays) -> Task<()> + 'static) {
    let ((verb, effect), theme) = (step, cx.theme);
    let fact = |label, value: String| field(theme, label, LABEL, clean(&value).into_owned());
    let mut text = vec![
        Line::styled(effect.to_owned(), theme.title),
        Line::default(),
        fact("Target", format!("{} on {}", run.targets.join(", "), run.cluster)),
        fact("Records", run.figures()),
        fact("Run", format!("{} {} by {}: {}", run.pipeline, run.kind, run.by, run.selection)),
    ];
    text.extend(run.why.clone().map(|why| fact(if run.state == RunState::Paused { "Paused" } else { "Ended" }, why)));
    if let Some(pipeline) = cx.app.replays.pipeline_of(&run.id).map(|id| cx.pipelines.get(id)) {
        let hooks = ["Start", "Stop"].into_iter().zip(pipeline.hooks());
        text.extend(hooks.filter_map(|(label, hook)| Some(fact(label, hook.as_ref()?.describe()))));
    }
    let (id, what) = (run.id.clone(), format!("{verb} {}", clean(&run.id)));
    let title = format!("{}{}?", what[..1].to_uppercase(), &what[1..]);
    let confirm = Confirm::new(&title, text, &what, move |cx| {
        let was_held = cx.app.replays.holds().iter().any(|hold| hold.id == id && hold.ending.is_none());
        cx.unfreeze();
        cx.follow(write(&cx.app.replays), move |(), cx| match was_held {
            true => cx.toast(format!("Recorded for {id}")),
            false => await_rest(id, cx),
        });
    });
    cx.push(confirm.before_write(cx.config));
}

/// Says how a run stands once this process no longer holds it, whichever view is open then.
pub fn await_rest(id: String, cx: &mut Cx) {
    cx.poll_until(move |cx| {
        let hold = cx.app.replays.holds().into_iter().rfind(|hold| hold.id == id);
        if hold.as_ref().is_some_and(|hold| hold.ending.is_none()) {
            return false;
        }
        let Some(run) = cx.app.replays.summary(&id) else { return true };
        let standing = format!("{id} is {}. {}", run.state.label(), run.figures());
        match hold.as_ref().and_then(figures::lost) {
            Some(why) if run.state != RunState::Done => cx.error(format!("{id}: {why}")),
            _ if run.guard.is_some() || run.state == RunState::Incomplete => cx.error(standing),
            _ => cx.toast(standing),
        }
        true
    });
}

/// The question before quitting, if this process holds a run.
pub fn confirm_quit(replays: &Replays) -> Option<Confirm> {
    let held = replays.holds().into_iter().filter(|hold| hold.ending.is_none());
    let ids: Vec<_> = held.map(|hold| clean(&hold.id).into_owned()).collect();
    let text = format!(
        "This process holds {}. Quitting ends the batch in flight and leaves it paused, for anyone to resume.",
        ids.join(" and ")
    );
    (!ids.is_empty()).then(|| Confirm::new("Quit?", vec![text.into()], "pause and quit", |cx| cx.quit()))
}
