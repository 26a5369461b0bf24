//! The timeline as Markdown. It is a list, which reads as well in a terminal or a chat as in a document.

use super::entry::{Caveat, CaveatKind, IncidentEntry};
use super::report::TimelineReport;
use crate::record::text::{code_span, shorten};
use crate::runtime::Report;
use crate::runtime::prelude::*;

const LONGEST_NOTE: usize = 1000;

impl Report for TimelineReport {
    fn text(&self) -> String {
        let (holes, notes) = self.caveats.split_at(self.caveats.partition_point(|it| it.kind <= CaveatKind::Partial));
        let listed = |heading: &str, caveats: &[Caveat]| {
            let items = caveats.iter().map(|caveat| format!("- {}", caveat.sentence.markdown())).join("\n");
            (!caveats.is_empty()).then(|| format!("{heading}\n\n{items}"))
        };
        let entries = match &self.entries[..] {
            [] => self.nothing().into(),
            entries => entries.iter().map(|entry| item(entry, self.from)).join("\n"),
        };
        let blocks = [
            Some(format!("## Timeline of {}", code_span(&self.profile))),
            Some(self.setting()),
            listed("### What could not be read", holes),
            (!holes.is_empty()).then(|| "### What could be read".into()),
            Some(entries),
            listed("### Notes", notes),
        ];
        blocks.into_iter().flatten().join("\n\n")
    }
}

impl TimelineReport {
    fn setting(&self) -> String {
        let from = self.from.map_or("the start of the topics".into(), text::time);
        let mut setting = format!("From {from} to {}", text::time(self.until));
        let named = |names: &[String]| names.iter().map(|name| code_span(name)).join(", ");
        setting.extend((!self.clusters.is_empty()).then(|| format!(", on {}", named(&self.clusters))));
        setting.extend(self.pipelines.as_ref().map(|only| format!(", for {} only", named(only))));
        setting.extend(self.totals().map(|totals| format!(": {totals}")));
        setting + ". All times are UTC."
    }
}

fn item(entry: &IncidentEntry, from: Option<Millis>) -> String {
    let early = if Some(entry.at) < from { " (before the period)" } else { "" };
    let note = entry.note.as_ref().map(|note| format!("\n  - Note: {}", code_span(&shorten(note, LONGEST_NOTE))));
    let (time, kind) = (text::time(entry.at), entry.kind.label());
    format!("- {time}{early} **{kind}:** {}{}", entry.sentence.markdown(), note.unwrap_or_default())
}
