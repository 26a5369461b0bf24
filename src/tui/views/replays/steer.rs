//! Pausing, resuming, aborting and setting the rate of anyone's run, each behind its confirmation.

use super::figures::{self, LABEL};
use super::sheet::with_keys;
use crate::app::ByteRate;
use crate::replay::report::{Overrule, why_hold_was_lost};
use crate::replay::{Overruled, Replays, RunState, RunSummary};
use crate::tui::prelude::*;

pub fn keys(run: &RunSummary, scene: &Scene) -> Vec<Hint> {
    offered(run, figures::is_held_here(run, scene), scene.config.read_only)
}

/// The shell passes on no other action, so these are all that can be done to a run.
fn offered(run: &RunSummary, is_held_here: bool, read_only: bool) -> Vec<Hint> {
    let mut keys = match run.state {
        _ if run.over || read_only => return Vec::new(),
        RunState::Aborted if is_held_here => return Vec::new(),
        RunState::Aborted => return vec![Action::Abort.labelled("finish the abort")],
        RunState::Paused => vec![Action::Resume.hint()],
        _ if is_held_here => vec![Action::Pause.hint()],
        RunState::Interrupted => vec![Action::Resume.labelled("take over"), Action::Pause.hint()],
        _ => vec![Action::Pause.hint(), Action::Resume.labelled("take over")],
    };
    let label = |overrule| match overrule {
        Overrule::Canary => "overrule canary",
        Overrule::Reparks => "allow new parks",
        Overrule::Hooks => "skip hooks",
        Overrule::Budget => "raise budget",
    };
    keys.extend(run.overrule().map(|overrule| Action::Overrule.labelled(label(overrule))));
    keys.extend([Action::Abort.hint(), Action::Rate.hint()]);
    keys
}

pub fn act(action: Action, run: &RunSummary, cx: &mut Cx) {
    let (id, run) = (run.id.clone(), run.clone());
    match action {
        Action::Pause => {
            let effect = "The batch in flight ends, and no more is sent until someone resumes it.";
            confirm(&run, "pause", effect, cx, move |replays| replays.pause(&id, String::new()));
        }
        Action::Overrule => overrule(run, cx),
        Action::Resume => {
            let takeover = "This waits to be sure that the other process is gone. Then it checks what has arrived, and sends the rest.";
            let (verb, effect) =
                if run.holder.is_some() { ("take over", takeover) } else { ("resume", "This process sends the rest.") };
            confirm(&run, verb, effect, cx, move |replays| replays.resume(&id, Overruled::default()));
        }
        Action::Abort => {
            let advice = "Why? This goes in the audit trail, and may be empty.";
            let effect =
                "It cannot be resumed. What was sent stays sent, and what was not is free to be planned again.";
            cx.push(TextDialog::new("Abort", advice, "", move |note, cx| {
                let (id, note) = (id.clone(), note.to_owned());
                confirm(&run, "abort", effect, cx, move |replays| replays.abort(&id, note));
                Ok(())
            }));
        }
        Action::Rate => {
            let advice = format!("Records a second, or 0 for no cap. It is {} now.", run.rate);
            cx.push(TextDialog::new("Rate", advice, "", move |typed, cx| {
                let (id, rate) = (id.clone(), parse_count(typed)?);
                let effect =
                    if rate == 0 { "It will have no cap.".into() } else { format!("At most {rate} a second will go.") };
                confirm(&run, "change the rate of", &effect, cx, move |replays| replays.set_rate(&id, rate));
                Ok(())
            }));
        }
        _ => {}
    }
}

fn overrule(run: RunSummary, cx: &mut Cx) {
    let resume = |run: &RunSummary, effect: &str, overruled, cx: &mut Cx| {
        let id = run.id.clone();
        confirm(run, "overrule", effect, cx, move |replays| replays.resume(&id, overruled));
    };
    match run.overrule() {
        Some(Overrule::Canary) => {
            let effect = "The canary failed. All the rest will be sent without another one.";
            resume(&run, effect, Overruled { skip_canary: true, ..Overruled::default() }, cx)
        }
        Some(Overrule::Hooks) => {
            let effect = "No hook runs. The run shows how to start and stop the worker by hand.";
            resume(&run, effect, Overruled { skip_hooks: true, ..Overruled::default() }, cx)
        }
        Some(Overrule::Reparks) => {
            cx.push(TextDialog::new("New parks", "How many more records may park again?", "", move |typed, cx| {
                let most = parse_count(typed)?.into();
                let effect = format!("This process sends the rest, and pauses again past {most} new parks.");
                resume(&run, &effect, Overruled { max_reparks: Some(most), ..Overruled::default() }, cx);
                Ok(())
            }))
        }
        Some(Overrule::Budget) => {
            cx.push(TextDialog::new("Budget", "Bytes a second, such as 50MB, or off.", "", move |typed, cx| {
                let (id, ByteRate(rate)) = (run.id.clone(), typed.trim().parse()?);
                let effect = match rate {
                    Some(_) => format!("This process sends the rest, and fetches up to {} from now on.", clean(typed)),
                    None => "This process sends the rest, with no budget.".into(),
                };
                confirm(&run, "resume", &effect, cx, move |replays| {
                    replays.set_budget(rate);
                    replays.resume(&id, Overruled::default())
                });
                Ok(())
            }))
        }
        None => {}
    }
}

pub fn parse_count(typed: &str) -> Result<u32, String> {
    typed.trim().parse().map_err(|_| "give a whole number in plain digits, such as 200".into())
}

/// Asks whether to `verb` the run, says its `effect`, and on a yes calls `act`.
fn confirm(run: &RunSummary, verb: &str, effect: &str, cx: &mut Cx, act: impl FnOnce(&Replays) -> Task<()> + 'static) {
    let theme = cx.theme;
    let fact = |label, value: String| field(theme, label, LABEL, clean(&value).into_owned());
    let mut text = vec![
        Line::styled(effect.to_owned(), theme.title),
        Line::default(),
        fact("Target", run.target()),
        fact("Records", run.figures()),
        fact("Run", format!("{} by {}: {}", run.what(), run.by, run.selection)),
    ];
    text.extend(run.why.clone().map(|why| fact(run.why_label(), with_keys(&why, cx.keys))));
    if let Some(pipeline) =
        cx.app.replays.pipeline_of(&run.id).map(|id| cx.pipelines.get(id)).filter(|it| it.is_staged())
    {
        let hooks = ["Start", "Stop"].into_iter().zip(pipeline.hooks());
        text.extend(hooks.filter_map(|(label, hook)| Some(fact(label, hook.as_ref()?.describe()))));
    }
    let (id, what) = (run.id.clone(), format!("{verb} {}", clean(&run.id)));
    let title = format!("{}{}?", what[..1].to_uppercase(), &what[1..]);
    let confirm = Confirm::new(&title, text, &what, move |cx| {
        let was_held = cx.app.replays.holds().iter().any(|hold| hold.id == id && hold.ending.is_none());
        cx.unfreeze();
        cx.follow(act(&cx.app.replays), move |(), cx| match was_held {
            true => cx.toast(format!("Recorded for {id}")),
            false => announce_when_released(id, cx),
        });
    });
    cx.push(confirm.before_write(cx.config));
}

/// Says how a run stands once this process no longer holds it, whichever view is open then.
pub fn announce_when_released(id: String, cx: &mut Cx) {
    cx.poll_until(move |cx| {
        let hold = cx.app.replays.holds().into_iter().rfind(|hold| hold.id == id);
        if hold.as_ref().is_some_and(|hold| hold.ending.is_none()) {
            return false;
        }
        let Some(run) = cx.app.replays.summary(&id) else { return true };
        match hold.and_then(|hold| why_hold_was_lost(&hold.ending?)) {
            Some(why) if run.state != RunState::Done => cx.error(format!("{id}: {why}")),
            _ if run.guard.is_some() || run.state == RunState::Incomplete => cx.error(run.headline()),
            _ => cx.toast(run.headline()),
        }
        true
    });
}

/// The question before the dashboard ends, if this process holds a run. If it holds none, `why` is given back.
pub fn confirm_leaving(replays: &Replays, why: Departure) -> Result<Confirm, Departure> {
    let held = replays.holds().into_iter().filter(|hold| hold.ending.is_none());
    let ids: Vec<_> = held.map(|hold| clean(&hold.id).into_owned()).collect();
    let (title, doing, yes) = match &why {
        _ if ids.is_empty() => return Err(why),
        Departure::Quit => ("Quit?".into(), "Quitting", "pause and quit"),
        Departure::Switch(profile) => (format!("Switch to {profile}?"), "Switching", "pause and switch"),
    };
    let effect = "ends the batch in flight and pauses the replay, for anyone to resume.";
    let text = format!("This process holds the replay {}. {doing} {effect}", ids.join(" and "));
    Ok(Confirm::new(&title, vec![text.into()], yes, |cx| cx.leave(why)))
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    #[test]
    fn a_run_is_offered_only_what_can_still_be_done_to_it() {
        let actions = |state, over, is_held_here, read_only| {
            let keys = offered(&RunSummary { state, over, ..RunSummary::default() }, is_held_here, read_only);
            Vec::from_iter(keys.iter().map(|hint| hint.action))
        };
        assert_eq!(actions(RunState::Running, false, true, false), [Pause, Abort, Rate]);
        assert_eq!(actions(RunState::Aborted, false, false, false), [Abort]);
        assert_eq!(actions(RunState::Paused, false, false, true), []);
        assert_eq!(actions(RunState::Done, true, false, false), []);
    }
}
