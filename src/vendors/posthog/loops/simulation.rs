//! Random workflows, run on one account by a simulator that shares no code with the analysis or the detector.

use fastrand::Rng;
use serde_json::Value;

use super::tests::{NOW, analyse, change, flow, watch_knowing};
use super::*;
use crate::runtime::prelude::*;
use crate::vendors::posthog::event::Change;

/// No definition names the last.
const TAGS: [&str; 7] = ["a", "b", "c", "d", "e", "f", "other-tag"];
/// A template that gives the tag after the one in the triggering event.
const TEMPLATE: usize = TAGS.len();
/// Runs waiting at once. Far more than any set that ends has, so more than this is a loop that fans out.
const EXPLOSION: usize = 2000;

/// Whether it was added, and the tag.
type ToyChange = (bool, usize);

/// The most that a random set has.
#[derive(Clone, Copy, Debug)]
struct SetShape {
    tags: usize,
    workflows: usize,
    actions: usize,
}

const SMALL: SetShape = SetShape { tags: 4, workflows: 5, actions: 2 };

struct Toy {
    tags: usize,
    on_added: bool,
    on_tag: Option<usize>,
    actions: Vec<(&'static str, Vec<usize>)>,
}

impl Toy {
    fn random(rng: &mut Rng, shape: SetShape, only_added_events: bool) -> Self {
        let tag = |rng: &mut Rng| if rng.u8(..12) == 0 { TEMPLATE } else { rng.usize(..shape.tags) };
        let action = |rng: &mut Rng| {
            (["add", "add", "remove", "set"][rng.usize(..4)], (0..rng.usize(1..=2)).map(|_| tag(rng)).collect())
        };
        Self {
            tags: shape.tags,
            on_added: only_added_events || rng.u8(..4) > 0,
            on_tag: Some(tag(rng)).filter(|&tag| tag != TEMPLATE),
            actions: (0..rng.usize(1..=shape.actions)).map(|_| action(rng)).collect(),
        }
    }

    fn definition(&self, id: usize) -> Value {
        let on = format!("{}{}", if self.on_added { '+' } else { '-' }, self.on_tag.map_or("", |tag| TAGS[tag]));
        let name = |&tag: &usize| TAGS.get(tag).unwrap_or(&"{next(event.properties.tag)}");
        let action = |(mode, tags): &(&str, Vec<usize>)| format!("{mode} {}", tags.iter().map(name).join(" "));
        let actions = self.actions.iter().map(action).collect_vec();
        flow(&id.to_string(), &on, &actions.iter().map(String::as_str).collect_vec())
    }

    fn run(&self, trigger: ToyChange, tags: &mut u8) -> Vec<ToyChange> {
        let mut events = Vec::new();
        for (mode, named) in &self.actions {
            let filled = named.iter().map(|&tag| if tag == TEMPLATE { (trigger.1 + 1) % self.tags } else { tag });
            let named = filled.fold(0, |all, tag| all | 1 << tag);
            let after = match *mode {
                "add" => *tags | named,
                "remove" => *tags & !named,
                _ => named,
            };
            let changed = (0..TAGS.len()).filter(|tag| (*tags ^ after) >> tag & 1 == 1);
            events.extend(changed.map(|tag| (after >> tag & 1 == 1, tag)));
            *tags = after;
        }
        events
    }
}

/// Every set of tags that an account can start with, and every set that a person can flip at once.
fn starts(shape: SetShape) -> impl Iterator<Item = (u8, u8)> {
    (0..1 << shape.tags).cartesian_product(1..1 << shape.tags)
}

/// Gives each run in turn, with the events that it emits.
struct ToyAccount<'a> {
    toys: &'a [Toy],
    tags: u8,
    waiting: VecDeque<(usize, ToyChange)>,
}

impl<'a> ToyAccount<'a> {
    /// Just after a person has flipped some tags.
    fn new(toys: &'a [Toy], tags: u8, flipped: u8) -> Self {
        let mut account = Self { toys, tags: tags ^ flipped, waiting: VecDeque::new() };
        for tag in (0..TAGS.len()).filter(|tag| flipped >> tag & 1 == 1) {
            account.emit((account.tags >> tag & 1 == 1, tag));
        }
        account
    }

    fn emit(&mut self, event: ToyChange) {
        let hears = |toy: &Toy| toy.on_added == event.0 && toy.on_tag.is_none_or(|tag| tag == event.1);
        self.waiting.extend(self.toys.iter().positions(hears).map(|id| (id, event)));
    }
}

impl Iterator for ToyAccount<'_> {
    type Item = (usize, Vec<ToyChange>);

    fn next(&mut self) -> Option<Self::Item> {
        let (id, trigger) = self.waiting.pop_front()?;
        let events = self.toys[id].run(trigger, &mut self.tags);
        events.iter().for_each(|&event| self.emit(event));
        Some((id, events))
    }
}

/// The events that workflows emit after a person flips some tags, and whether they go on for ever.
fn simulate(toys: &[Toy], tags: u8, flipped: u8) -> (Vec<(usize, ToyChange)>, bool) {
    let mut account = ToyAccount::new(toys, tags, flipped);
    let (mut log, mut states, mut for_ever) = (Vec::new(), HashSet::new(), false);
    while let Some((id, events)) = account.next() {
        log.extend(events.into_iter().map(|event| (id, event)));
        let ToyAccount { tags, waiting, .. } = &account;
        for_ever =
            for_ever || waiting.len() > EXPLOSION || (waiting.len() < 40 && !states.insert((*tags, waiting.clone())));
        for_ever |= log.len() > 20_000;
        if for_ever && log.len() > 120 {
            break;
        }
    }
    (log, for_ever)
}

/// The simulator, given the example's start, must take the example's runs and then its lap again and again.
fn assert_replays(toys: &[Toy], cycle: &Cycle, example: &ExampleRun) {
    let place = |tag: &String| TAGS.iter().position(|known| known == tag).unwrap();
    let event = |one: &TagChange| (one.change == Change::Added, place(&one.tag));
    let tags = example.starting_tags.iter().fold(0, |all, tag| all | 1 << place(tag));
    let first = example.first_change.iter().map(event).collect_vec();
    assert!(first.iter().all(|&(added, tag)| added == (tags >> tag & 1 == 0)), "no real change: {cycle:?}");
    let flipped = first.iter().fold(0, |all, (_, tag)| all | 1 << tag);
    assert!(simulate(toys, tags, flipped).1, "it ends: {cycle:?}");

    let run = |run: &WorkflowRun| (run.workflow.id.parse().unwrap(), run.changes.iter().map(event).collect());
    let shown: Vec<(usize, Vec<_>)> = example.runs.iter().map(run).collect();
    let lap = &shown[example.repeats_from..];
    let in_lap = lap.iter().flat_map(|(_, events)| events).collect_vec();
    assert!(in_lap.iter().all(|(_, tag)| in_lap.iter().filter(|it| it.1 == *tag).count() % 2 == 0), "{cycle:?}");
    for step in &cycle.explanation.steps {
        let made = (step.change == Change::Added, place(step.tag.as_ref().unwrap()));
        let is_taken = lap.iter().any(|(id, events)| id.to_string() == step.from.id && events.contains(&made));
        assert!(is_taken && cycle.workflows.contains(&step.from.id), "another cycle is drawn: {cycle:?}");
    }

    let again = lap.iter().cycle().take(if example.grows { 0 } else { 3 * lap.len() });
    let expected = shown.iter().chain(again).cloned().collect_vec();
    let shown_tags: HashSet<_> = shown.iter().flat_map(|(_, events)| events).map(|&(_, tag)| tag).collect();
    let runs = ToyAccount::new(toys, tags, flipped).filter(|(id, _)| shown.iter().any(|run| run.0 == *id));
    let runs = runs.update(|(_, events)| events.retain(|(_, tag)| shown_tags.contains(tag)));
    assert_eq!(runs.take(expected.len()).collect_vec(), expected, "{cycle:?}");
}

/// The log as Kafka may deliver it: shuffled, and with some events twice.
fn detect(log: &[(usize, ToyChange)], only_added_events: bool, known: &Definitions, rng: &mut Rng) -> Vec<LiveLoop> {
    let emitted = log.iter().take(200).zip(0..).filter(|((_, (added, _)), _)| *added || !only_added_events);
    let event = |(&(id, (added, tag)), at): (&(usize, ToyChange), i64)| {
        change(&id.to_string(), &format!("{}{}", if added { '+' } else { '-' }, TAGS[tag]), "acme", at - 200)
    };
    let mut events: Vec<_> = emitted.map(event).collect();
    events.extend(events.clone().into_iter().filter(|_| rng.u8(..3) == 0));
    rng.shuffle(&mut events);
    watch_knowing(known, events).report(known, NOW).live
}

fn definitions(toys: &[Toy]) -> Definitions {
    analyse(&toys.iter().enumerate().map(|(id, toy)| toy.definition(id)).collect())
}

/// `cargo test --lib every_set -- --nocapture` prints the false alarms.
#[test]
fn every_set_that_runs_for_ever_is_found_before_it_runs_and_while_it_does() {
    judge_random_sets(6, SMALL, 1500);
}

#[test]
#[ignore = "takes minutes"]
fn the_same_holds_for_other_seeds_and_larger_sets() {
    judge_random_sets(1, SMALL, 3000);
    judge_random_sets(2, SMALL, 3000);
    judge_random_sets(3, SetShape { tags: 5, workflows: 8, actions: 3 }, 1000);
    judge_random_sets(4, SetShape { tags: 6, workflows: 10, actions: 2 }, 500);
}

fn judge_random_sets(seed: u64, shape: SetShape, sets: usize) {
    let mut rng = Rng::with_seed(seed);
    let (mut endless, mut ending, mut likely, mut possible) = (0, 0, 0, 0);
    let (mut shown_to_repeat, mut growing, mut literal, mut literal_shown) = (0, 0, 0, 0);
    let (mut endless_runs, mut ending_runs, mut live_alarms, mut split) = (0, 0, 0, 0);
    for _ in 0..sets {
        let only_added_events = rng.u8(..4) == 0;
        let toys: Vec<_> =
            (0..rng.usize(1..=shape.workflows)).map(|_| Toy::random(&mut rng, shape, only_added_events)).collect();
        let definitions = definitions(&toys);
        let shown = toys.iter().enumerate().map(|(id, toy)| toy.definition(id)).collect::<Value>().to_string();
        for cycle in &definitions.cycles {
            assert_eq!(cycle.example.is_some(), cycle.certainty == Certainty::Likely);
            cycle.example.iter().for_each(|example| assert_replays(&toys, cycle, example));
        }
        let mut starts: Vec<_> = starts(shape).collect();
        rng.shuffle(&mut starts);
        let runs = starts.iter().map(|&(tags, flipped)| simulate(&toys, tags, flipped));
        if let Some((log, _)) = &runs.clone().find(|(_, for_ever)| *for_ever) {
            endless += 1;
            assert!(!definitions.cycles.is_empty(), "the analysis missed {shown}");
            let (example, is_literal) = (definitions.cycles[0].example.as_ref(), !shown.contains("{next"));
            shown_to_repeat += usize::from(example.is_some());
            growing += usize::from(example.is_some_and(|example| example.grows));
            literal += usize::from(is_literal);
            literal_shown += usize::from(is_literal && example.is_some());
            for known in [&definitions, &Definitions::default()] {
                let live = detect(log, only_added_events, known, &mut rng);
                assert!(!live.is_empty(), "the detector missed {shown}");
                endless_runs += 1;
                split += usize::from(live.len() > definitions.cycles.len());
            }
        } else {
            ending += 1;
            likely += usize::from(definitions.cycles.first().is_some_and(|one| one.certainty == Certainty::Likely));
            possible += usize::from(definitions.cycles.first().is_some_and(|one| one.certainty == Certainty::Possible));
        }
        if let Some((log, _)) = &runs.take(8).find(|(log, for_ever)| !for_ever && !log.is_empty()) {
            ending_runs += 1;
            live_alarms += usize::from(!detect(log, only_added_events, &definitions, &mut rng).is_empty());
        }
    }
    println!("Seed {seed}, {shape:?}:");
    println!("Of {endless} sets that can run for ever, {shown_to_repeat} are likely, {growing} by a growing queue.");
    println!("Of the {literal} among them that have no template, {literal_shown} are likely.");
    println!("Of {ending} sets that always end, {likely} are likely and {possible} possible.");
    println!("Of {ending_runs} runs that end, {live_alarms} raise a live alert.");
    println!("Of {endless_runs} endless runs, {split} raise more alerts than there are cycles.");
    assert!(endless * 8 > sets && ending * 8 > sets && growing > 0, "all kinds are met");
    assert!(likely * 50 <= ending, "at most 2% of the sets that end are likely");
    assert!(literal_shown * 10 >= literal * 9, "most that can be shown to repeat are");
    assert!(possible * 2 < ending && live_alarms * 20 < ending_runs, "most that end raise no alarm");
}

#[test]
fn switching_off_the_named_workflow_stops_the_loop() {
    let mut rng = Rng::with_seed(7);
    let mut tried = 0;
    for _ in 0..1000 {
        let toys: Vec<_> = (0..rng.usize(2..=5)).map(|_| Toy::random(&mut rng, SMALL, false)).collect();
        let before = definitions(&toys);
        let [cycle] = &before.cycles[..] else { continue };
        if cycle.explanation.breaks_it {
            tried += 1;
            let off: usize = cycle.explanation.switch_off.id.parse().unwrap();
            let rest: Vec<_> = toys.into_iter().enumerate().filter(|(id, _)| *id != off).map(|(_, toy)| toy).collect();
            assert!(!starts(SMALL).any(|(tags, flipped)| simulate(&rest, tags, flipped).1), "{cycle:?}");
        }
    }
    assert!(tried > 100);
}
