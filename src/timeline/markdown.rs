//! The timeline as Markdown, for a reader who has never seen parkwatch: a summary, and then the events in order.

use super::actions::run_outcome;
use super::entry::{Caveat, CaveatKind, EntrySubject, IncidentEntry};
use super::report::{TimelineReport, rules};
use super::totals::{CauseSummary, PeriodTotals};
use crate::record::text::{code_cell, code_span, or_unknown, shorten};
use crate::runtime::Report;
use crate::runtime::prelude::*;

const LONGEST_NOTE: usize = 1000;
const LONGEST_CAUSE: usize = 300;
const TERMS: &str = "A dead letter, or *park*, is a record that a consumer failed on and put on a dead-letter topic. It \
    waits there until someone replays it (sends it again) or dismisses it. Those with the same error are one *cause*.";
const CONFIRMED: &str =
    "*Confirmed* means that the consumer group committed past the replayed record, and it was not dead-lettered again.";

impl Report for TimelineReport {
    fn text(&self) -> String {
        let (holes, notes) = self.caveats.split_at(self.caveats.partition_point(|it| it.kind <= CaveatKind::Partial));
        let exported = |caveats: &[Caveat]| {
            Vec::from_iter(caveats.iter().filter_map(|caveat| Some(caveat.exported.as_ref()?.markdown())))
        };
        let listed = Vec::from_iter(self.entries.iter().filter(|entry| !self.is_minor(entry)));
        let notes = exported(notes).into_iter().chain(rules(listed.iter().copied()).map(String::from));
        let blocks = [
            Some(format!("## Timeline of {}", code_span(&self.profile))),
            Some(self.setting()),
            bullets("### What could not be read", exported(holes)),
            Some("### Summary".into()),
            Some(if listed.is_empty() { self.nothing().into() } else { self.headline() }),
            self.table(),
            self.table().map(|_| TERMS.into()),
            self.examples(),
            self.replays(),
            bullets("### What happened", listed.iter().map(|entry| self.item(entry))),
            self.not_listed(),
            bullets("### Notes", notes),
        ];
        blocks.into_iter().flatten().join("\n\n")
    }
}

fn bullets(heading: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    let items = items.into_iter().map(|item| format!("- {item}")).join("\n");
    (!items.is_empty()).then(|| format!("{heading}\n\n{items}"))
}

fn at_least(totals: &PeriodTotals) -> &'static str {
    if totals.all_counted { "" } else { "at least " }
}

impl TimelineReport {
    fn setting(&self) -> String {
        let from = self.from.map_or("the start of the topics".into(), text::time);
        let mut setting = format!("From {from} to {}", text::time(self.until));
        let named = |names: &[String]| names.iter().map(|name| code_span(name)).join(", ");
        let adds_to_title = self.clusters.iter().any(|cluster| *cluster != self.profile);
        setting.extend(adds_to_title.then(|| format!(", on {}", named(&self.clusters))));
        setting.extend(self.pipelines.as_ref().map(|only| format!(", for {} only", named(only))));
        setting += ". All times are UTC.";
        let narrowed =
            |words: &String| format!(" It covers only the topics and causes that match {}.", code_span(words));
        setting + &self.matching.as_ref().map(narrowed).unwrap_or_default()
    }

    fn headline(&self) -> String {
        let (Some(parks), Some(causes)) = (self.parks, self.causes) else {
            return "The number of dead letters is not known, since not all of them could be read.".into();
        };
        let waiting = match (self.waiting, self.unsettled) {
            _ if parks == 0 => return "No dead letters were found in this period.".into(),
            (Some(waiting), Some(0)) => format!("Of these, still waiting: {}", count(waiting)),
            (Some(waiting), Some(unsettled)) => {
                format!(
                    "Of these, still waiting: {}. In a replay, with no outcome so far: {}",
                    count(waiting),
                    count(unsettled)
                )
            }
            _ => "It is not known how many still wait".into(),
        };
        format!("**{}, from {}. {waiting}.**", plural(parks, "dead letter"), plural(causes, "cause"))
    }

    fn table(&self) -> Option<String> {
        let row = |topic: String, cause: String, totals: &PeriodTotals| {
            let mut waiting = or_unknown(totals.waiting, count);
            waiting.extend(totals.unsettled.filter(|it| *it > 0).map(|it| format!(", and {} in a replay", count(it))));
            let (parks, [first, last]) = (count(totals.parks), [totals.first, totals.last].map(text::time));
            format!("| {}{parks} | {waiting} | {topic} | {cause} | {first} | {last} |", at_least(totals))
        };
        let main = |it: &CauseSummary| {
            let pipeline = (it.pipeline != it.dlq_topic).then(|| format!(" ({})", code_cell(&it.pipeline)));
            let topic = code_cell(&it.dlq_topic) + &pipeline.unwrap_or_default();
            row(topic, code_cell(&shorten(&it.cause, LONGEST_CAUSE)), &it.totals)
        };
        let smaller =
            self.smaller_causes.iter().map(|(causes, all)| row(String::new(), plural(*causes, "smaller cause"), all));
        let rows = self.main_causes.iter().map(main).chain(smaller).join("\n");
        let head = "| Dead letters | Still waiting | Dead-letter topic | Cause | First | Last |";
        (!rows.is_empty()).then(|| format!("{head}\n| ---: | ---: | --- | --- | --- | --- |\n{rows}"))
    }

    /// One for each cause whose name hides something, however many topics have it.
    fn examples(&self) -> Option<String> {
        let shown = self.main_causes.iter().filter_map(|it| Some((it, it.example.as_ref()?)));
        let shown = shown.filter(|(it, example)| !it.cause.contains(example.as_str())).unique_by(|(it, _)| &it.cause);
        let items = shown.map(|(it, example)| format!("{}: {}", code_span(&it.dlq_topic), code_span(example)));
        bullets("A cause has `<*>` where its errors may differ. These are real ones:", items)
    }

    fn replays(&self) -> Option<String> {
        let runs = self.entries.iter().filter_map(|entry| match &entry.subject {
            EntrySubject::Run(run) => Some(run),
            _ => None,
        });
        let runs = Vec::from_iter(runs.unique_by(|run| &run.id));
        let list = bullets("### Replays", runs.iter().map(|run| run_outcome(run).markdown()))?;
        Some(if runs.iter().any(|run| run.confirmed > 0) { format!("{list}\n\n{CONFIRMED}") } else { list })
    }

    fn item(&self, entry: &IncidentEntry) -> String {
        let early = if Some(entry.at) < self.from { " (before the period)" } else { "" };
        let biggest = if self.is_of_biggest_cause(entry) { " (the biggest cause)" } else { "" };
        let note = entry.note.as_ref().map(|note| format!("\n  - Note: {}", code_span(&shorten(note, LONGEST_NOTE))));
        let (time, kind) = (text::time(entry.at), entry.kind.label());
        format!("{time}{early} **{kind}{biggest}:** {}{}", entry.sentence.markdown(), note.unwrap_or_default())
    }

    fn not_listed(&self) -> Option<String> {
        let smaller = self.smaller_causes.map(|(causes, all)| {
            format!("{}, with {}{}", plural(causes, "smaller cause"), at_least(&all), plural(all.parks, "dead letter"))
        });
        let bursts: u64 = self.main_causes.iter().map(|cause| cause.episodes_left_out).sum();
        let bursts = (bursts > 0).then(|| format!("{} of the causes above", plural(bursts, "smaller burst")));
        let parts = smaller.into_iter().chain(bursts).join("; ");
        (!parts.is_empty()).then(|| format!("Not listed: {parts}."))
    }
}
