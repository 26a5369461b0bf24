//! Random workflows, run on one account by a simulator that shares no code with the analysis or the detector.

use fastrand::Rng;
use serde_json::Value;

use super::tests::{NOW, analyse, change, flow, watch};
use super::*;
use crate::runtime::prelude::*;

const TAGS: [&str; 4] = ["w", "x", "y", "z"];
/// A template that gives the tag after the one in the triggering event.
const TEMPLATE: usize = TAGS.len();
/// Runs waiting at once. Far more than any set that ends has, so more than this is a loop that fans out.
const EXPLOSION: usize = 2000;

/// Whether it was added, and the tag.
type ToyChange = (bool, usize);

struct Toy {
    on_added: bool,
    on_tag: Option<usize>,
    actions: Vec<(&'static str, Vec<usize>)>,
}

impl Toy {
    fn random(rng: &mut Rng, only_added_events: bool) -> Self {
        let tag = |rng: &mut Rng| if rng.u8(..12) == 0 { TEMPLATE } else { rng.usize(..TAGS.len()) };
        let action = |rng: &mut Rng| {
            (["add", "add", "remove", "set"][rng.usize(..4)], (0..rng.usize(1..=2)).map(|_| tag(rng)).collect())
        };
        Self {
            on_added: only_added_events || rng.u8(..4) > 0,
            on_tag: Some(tag(rng)).filter(|&tag| tag != TEMPLATE),
            actions: (0..rng.usize(1..=2)).map(|_| action(rng)).collect(),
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
            let filled = named.iter().map(|&tag| if tag == TEMPLATE { (trigger.1 + 1) % TAGS.len() } else { tag });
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
fn starts() -> impl Iterator<Item = (u8, u8)> {
    (0..16).flat_map(|tags| (1..16).map(move |flipped| (tags, flipped)))
}

/// The events that workflows emit after a person flips some tags, and whether they go on for ever.
fn simulate(toys: &[Toy], mut tags: u8, flipped: u8) -> (Vec<(usize, ToyChange)>, bool) {
    let triggered = |event: ToyChange| {
        let hears = move |toy: &Toy| toy.on_added == event.0 && toy.on_tag.is_none_or(|tag| tag == event.1);
        (0..toys.len()).filter(move |&id| hears(&toys[id])).map(move |id| (id, event))
    };
    tags ^= flipped;
    let kicks = (0..TAGS.len()).filter(|tag| flipped >> tag & 1 == 1).map(|tag| (tags >> tag & 1 == 1, tag));
    let mut waiting: VecDeque<_> = kicks.flat_map(triggered).collect();
    let (mut log, mut states, mut for_ever) = (Vec::new(), HashSet::new(), false);
    while let Some((id, trigger)) = waiting.pop_front() {
        for event in toys[id].run(trigger, &mut tags) {
            log.push((id, event));
            waiting.extend(triggered(event));
        }
        for_ever =
            for_ever || waiting.len() > EXPLOSION || (waiting.len() < 40 && !states.insert((tags, waiting.clone())));
        for_ever |= log.len() > 20_000;
        if for_ever && log.len() > 120 {
            break;
        }
    }
    (log, for_ever)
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
    watch(events).report(known, NOW).live
}

fn definitions(toys: &[Toy]) -> Definitions {
    analyse(&toys.iter().enumerate().map(|(id, toy)| toy.definition(id)).collect())
}

/// `cargo test --lib every_set -- --nocapture` prints the false alarms.
#[test]
fn every_set_that_runs_for_ever_is_found_before_it_runs_and_while_it_does() {
    let mut rng = Rng::with_seed(6);
    let (mut endless, mut ending, mut likely, mut possible) = (0, 0, 0, 0);
    let (mut endless_runs, mut ending_runs, mut live_alarms, mut split) = (0, 0, 0, 0);
    for _ in 0..1500 {
        let only_added_events = rng.u8(..4) == 0;
        let toys: Vec<_> = (0..rng.usize(1..=5)).map(|_| Toy::random(&mut rng, only_added_events)).collect();
        let definitions = definitions(&toys);
        let shown = toys.iter().enumerate().map(|(id, toy)| toy.definition(id)).collect::<Value>().to_string();
        let mut starts: Vec<_> = starts().collect();
        rng.shuffle(&mut starts);
        let runs = starts.iter().map(|&(tags, flipped)| simulate(&toys, tags, flipped));
        if let Some((log, _)) = &runs.clone().find(|(_, for_ever)| *for_ever) {
            endless += 1;
            assert!(!definitions.cycles.is_empty(), "the analysis missed {shown}");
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
    println!("{endless} sets can run for ever. Of {ending} that always end, {likely} are likely, {possible} possible.");
    println!("Of {ending_runs} runs that end, {live_alarms} raise a live alert.");
    println!("Of {endless_runs} endless runs, {split} raise more alerts than there are cycles.");
    assert!(endless > 200 && ending > 200, "both kinds are met");
    assert!((likely + possible) * 2 < ending && live_alarms * 20 < ending_runs, "most that end raise no alarm");
}

#[test]
fn switching_off_the_named_workflow_stops_the_loop() {
    let mut rng = Rng::with_seed(7);
    let mut tried = 0;
    for _ in 0..1000 {
        let toys: Vec<_> = (0..rng.usize(2..=5)).map(|_| Toy::random(&mut rng, false)).collect();
        let before = definitions(&toys);
        let [cycle] = &before.cycles[..] else { continue };
        if cycle.explanation.breaks_it {
            tried += 1;
            let off: usize = cycle.explanation.switch_off.id.parse().unwrap();
            let rest: Vec<_> = toys.into_iter().enumerate().filter(|(id, _)| *id != off).map(|(_, toy)| toy).collect();
            assert!(!starts().any(|(tags, flipped)| simulate(&rest, tags, flipped).1), "{cycle:?}");
        }
    }
    assert!(tried > 100);
}
