//! Groups of parks as JSON, as text, and as Markdown for an incident channel.

use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::export::time;
use super::figures::expiry_text;
use super::{GroupBy, Groups, ParkGroup, ParkState, Retention, Selection, Unsettled};
use crate::kafka::KafkaError;
use crate::record::Millis;
use crate::record::text::{self, code_cell as code, count, or_unknown, plural};
use crate::runtime::Report;

const MARKDOWN_GROUPS: usize = 25;

pub struct ParksReport<'a> {
    pub groups: &'a Groups,
    /// The offsets that retention deleted before they could be read.
    pub missed: u64,
    /// The pipelines whose topics cannot be read, each with the reason. The totals are then not known.
    pub unreadable: &'a [(String, KafkaError)],
    pub now: Millis,
}

impl Serialize for ParksReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let groups = self.groups;
        let group = |group: &ParkGroup| {
            let tenants = group.top_tenants.iter().map(|(tenant, parks)| json!({"tenant": tenant, "count": parks}));
            let mut fields = json!({
                "pipeline": group.pipelines.iter().exactly_one().ok(),
                "pipelines": group.pipelines,
                "reason": groups.by.is_reason().then_some(&group.key.label),
                "count": group.tally.count,
                "unlisted": group.unlisted,
                "first": time(Some(group.tally.first)),
                "last": time(Some(group.tally.last)),
                "expires": time(group.expires()),
                "tenants": group.tenants,
                "top_tenants": tenants.collect::<Vec<_>>(),
                "trend": group.trend,
            });
            fields[groups.by.name()] = json!(group.key.label);
            ParkState::ALL.into_iter().for_each(|state| fields[state.name()] = json!(group.tally.in_state(state)));
            fields
        };
        let is_whole = self.unreadable.is_empty();
        let unsettled = groups.unsettled().filter(|_| is_whole);
        let unreadable = |(name, error): &(String, KafkaError)| json!({"pipeline": name, "error": error.to_string()});
        json!({
            "total": is_whole.then_some(groups.tally.count),
            "waiting": unsettled.map(|parks| parks.waiting),
            "held": unsettled.map(|parks| parks.held),
            "unknown": unsettled.map(|parks| parks.unknown),
            "unreadable": self.unreadable.iter().map(unreadable).collect::<Vec<_>>(),
            "unlisted": groups.reach.unlisted,
            "undecodable": groups.reach.undecodable.count,
            "unlabelled": groups.reach.unlabelled,
            "held_back": groups.reach.held_back,
            "missed": self.missed,
            "trend_from": time(Some(groups.span.start)),
            "trend_to": time(Some(groups.span.end)),
            "groups": groups.list.iter().map(group).collect::<Vec<_>>(),
        })
        .serialize(serializer)
    }
}

impl Report for ParksReport<'_> {
    fn text(&self) -> String {
        let groups = self.groups;
        let headline = groups.headline(self.unreadable.len());
        if groups.list.is_empty() {
            return headline;
        }
        let skipped = groups.skipped_columns();
        let row = |group: &ParkGroup| {
            let (names, label) = ([group.pipeline_text(), or_unknown(group.tenants, count)], &group.key.label);
            [&groups.count_cells(group)[..], &names[skipped..], &group.time_cells(self.now), &[label.to_string()]]
                .concat()
        };
        let by = groups.by.name().to_uppercase();
        let counts = &[">PARKS", ">WAITING", ">HELD"][..groups.count_columns()];
        let headings = [counts, &["PIPELINE", ">TENANTS", "FIRST", "LAST", "EXPIRES", &by][skipped..]].concat();
        let more = groups.left_out(groups.list.len()).map(|more| format!("\n… and {more}, which --json lists"));
        let table = text::table(&headings, groups.list.iter().map(row));
        let is_shared = groups.by == GroupBy::Reason && !groups.list.iter().map(|group| &group.key.label).all_unique();
        let hint = if is_shared {
            "\n\nSome reasons hit several pipelines. --by cause gives each of them one row."
        } else {
            ""
        };
        format!("{headline}\n\n{table}{}{hint}", more.unwrap_or_default())
    }
}

impl ParkGroup {
    /// When retention may take its oldest park that may need a replay, in a few words.
    pub fn expiry_text(&self, now: Millis) -> String {
        expiry_text(self.expires(), self.retention == Retention::Forever, now)
    }

    fn time_cells(&self, now: Millis) -> [String; 3] {
        [text::time(self.tally.first), text::time(self.tally.last), self.expiry_text(now)]
    }
}

impl Groups {
    /// `place` is the profile's name.
    /// `unreadable` names the pipelines whose topics cannot be read.
    pub fn markdown(&self, place: &str, selection: &Selection, unreadable: &[&str], now: Millis) -> String {
        let row = |group: &ParkGroup| {
            let top: Vec<_> = group.top_tenants.iter().take(3).map(|(tenant, _)| code(tenant)).collect();
            let more = if group.top_tenants.len() > top.len() { ", …" } else { "" };
            let tenants = or_unknown(group.tenants, |tenants| format!("{}: {}{more}", count(tenants), top.join(", ")));
            let names = [code(&group.pipeline_text()), code(&group.key.label), tenants];
            [&self.count_cells(group)[..], &names[self.skipped_columns()..], &group.time_cells(now)]
                .concat()
                .join(" | ")
        };
        let (by, counts) = (format!("By {}", self.by.name()), &["Parks", "Waiting", "Held"][..self.count_columns()]);
        let others = &["Pipeline", &by, "Tenants", "First", "Last", "Expires"][self.skipped_columns()..];
        let headings = [counts, others].concat().join(" | ");
        let rule = [vec!["---:"; counts.len()], vec!["---"; others.len()]].concat().join(" | ");
        let rows = [headings, rule].into_iter().chain(self.list.iter().take(MARKDOWN_GROUPS).map(row));
        let more = self.left_out(self.list.len().min(MARKDOWN_GROUPS)).map(|more| format!("{more} not shown."));
        let notes = more
            .into_iter()
            .chain(self.reach.caveats())
            .chain(self.reach.notes())
            .chain(unreadable.iter().map(|name| format!("{} cannot be read.", code(name))))
            .map(|note| format!("\n{note}\n"));
        let body = String::from_iter(rows.map(|row| format!("| {row} |\n")).chain(notes));
        let (place, time, selection) = (code(place), text::time(now), code(&selection.describe()));
        format!("**Parks on {place}**, {time}: {} ({selection})\n\n{body}", self.headline(unreadable.len()))
    }

    fn headline(&self, unreadable: usize) -> String {
        let totals = format!("{}, {}", plural(self.tally.count, "park"), Unsettled::describe(self.unsettled()));
        match unreadable {
            0 => totals,
            _ => format!("{totals}, without {} that cannot be read", plural(unreadable as u64, "pipeline")),
        }
    }

    /// The third, for held parks, is there only if some are.
    fn count_columns(&self) -> usize {
        2 + usize::from(self.has_held())
    }

    /// Groups that are pipelines need no second column for the pipeline.
    fn skipped_columns(&self) -> usize {
        usize::from(self.by == GroupBy::Pipeline)
    }

    fn count_cells(&self, ParkGroup { tally, .. }: &ParkGroup) -> Vec<String> {
        let counts = [Some(tally.count), tally.waiting(), tally.held()];
        counts[..self.count_columns()].iter().map(|parks| or_unknown(*parks, count)).collect()
    }

    fn left_out(&self, shown: usize) -> Option<String> {
        (self.count > shown).then(|| plural((self.count - shown) as u64, "more group"))
    }
}
