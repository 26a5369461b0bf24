//! `parks`: the whole dead-letter topic, grouped, as text, JSON or Markdown, or exported record by record.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Failure, Outcome, output};
use crate::app::{App, Options, Watch};
use crate::filter::Filter;
use crate::parks::export::{self, time};
use crate::parks::{GroupBy, GroupSort, Groups, ParkGroup, ParkState, Selection, Unsettled};
use crate::record::text::{self, count, or_unknown, plural};
use crate::runtime::{now, private_file};

#[derive(Debug, clap::Args)]
pub struct ParksArgs {
    /// Only the parks that match, such as 'tenant = 42 and time > 2h'
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// The field to group by
    #[arg(long, value_name = "FIELD", value_enum, default_value_t)]
    by: GroupBy,
    /// The order of the groups
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t)]
    sort: GroupSort,
    /// Turn that order round
    #[arg(long)]
    reverse: bool,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Write a Markdown summary of the groups, to a file or else to stdout
    #[arg(long, value_name = "FILE", group = "form", num_args = 0..=1, default_missing_value = "-")]
    markdown: Option<PathBuf>,
    /// Write the parks as JSON lines that keep every byte; - is stdout
    #[arg(long, value_name = "FILE", group = "form")]
    export: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, visible_alias = "force")]
    overwrite: bool,
    /// The other views' window. This one always reads the whole topic.
    #[arg(long = "for", hide = true)]
    window: Option<String>,
    #[arg(long, hide = true)]
    from: Option<String>,
}

/// How many groups the text lists. JSON lists them all.
const TEXT_GROUPS: usize = 200;

pub fn parse_filter(text: Option<&str>) -> Outcome<Option<Filter>> {
    text.map(|text| Filter::parse(text, now())).transpose().map_err(Failure::usage)
}

pub fn run(options: &Options, args: &ParksArgs) -> Outcome {
    let selection = Selection::matching(None, parse_filter(args.filter.as_deref())?);
    let path = args.export.as_deref().or(args.markdown.as_deref()).filter(|path| *path != Path::new("-"));
    if let Some(Err(error)) = path.map(|path| private_file::check_free(path, args.overwrite)) {
        let remedy = if error.is::<private_file::Exists>() { "; choose another name, or give --overwrite" } else { "" };
        return Err(Failure::usage(format!("{error}{remedy}")));
    }
    if args.window.is_some() || args.from.as_ref().is_some_and(|from| from != "start") {
        output::note("parks always reads the whole topic; to narrow it, give a filter such as --filter 'time > 2h'");
    }
    let config = super::load(options, None)?;
    config.require_pipeline().map_err(Failure::usage)?;
    let app = App::start(config, &Watch { ledger: true, parks: true, ..Watch::default() })?;
    let selection = output::finish(&app.parks.whole(selection))?;
    let most = if args.json { usize::MAX } else { TEXT_GROUPS };
    let (groups, _) = output::finish(&app.parks.groups(selection.clone(), (args.by, args.sort, args.reverse), most))?;
    if selection.search.is_some() {
        output::note(format!("The filter matches {}.", groups.reach.matching(groups.tally.count)));
        selection.warnings().iter().for_each(output::note);
    }
    if groups.waiting.is_none() {
        output::note("What is waiting is unknown, since the ledger cannot be read; `parkwatch doctor` says why.");
    }
    if args.export.is_some() {
        return export_lines(&app, selection, path, args.overwrite);
    }
    groups.reach.caveats().for_each(output::note);
    let config = app.config();
    match (&args.markdown, path) {
        (None, _) if args.json => output::json(&report(&groups, &app)),
        (None, _) => output::print(table(&groups)),
        (Some(_), None) => output::print(export::markdown(&groups, &config.name, &selection, now())),
        (Some(_), Some(path)) => {
            let summary = export::markdown(&groups, &config.name, &selection, now());
            Ok(private_file::write_private(path, args.overwrite, |out| Ok(out.write_all(summary.as_bytes())?))?)
        }
    }
}

fn export_lines(app: &App, selection: Selection, path: Option<&Path>, overwrite: bool) -> Outcome {
    let exported = output::finish(&app.parks.export(selection, path.map(PathBuf::from), overwrite));
    let (written, caveats) =
        exported.map_err(|error| error.downcast::<std::io::Error>().map_or_else(Failure::from, Failure::from))?;
    if let Some(path) = path {
        output::note(format!("Exported {} to {}.", plural(written, "park"), path.display()));
    }
    if caveats.is_empty() {
        Ok(())
    } else {
        Err(Failure::incomplete(format!("the export is not whole. {}", caveats.join(" "))))
    }
}

fn report(groups: &Groups, app: &App) -> Value {
    let group = |group: &ParkGroup| {
        let tenants = group.top_tenants.iter().map(|(tenant, parks)| json!({"tenant": tenant, "count": parks}));
        let mut fields = json!({
            "pipeline": group.pipeline,
            "reason": null,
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
    json!({
        "total": groups.tally.count,
        "waiting": groups.waiting,
        "held": groups.unsettled().map(|parks| parks.held),
        "unknown": groups.unsettled().map(|parks| parks.unknown),
        "unlisted": groups.reach.unlisted,
        "missed": app.parks.summaries().iter().map(|parks| parks.missed).sum::<u64>(),
        "trend_from": time(Some(groups.span.start)),
        "trend_to": time(Some(groups.span.end)),
        "groups": groups.list.iter().map(group).collect::<Vec<_>>(),
    })
}

fn table(groups: &Groups) -> String {
    let head = format!("{}, {}", plural(groups.tally.count, "park"), Unsettled::describe(groups.unsettled()));
    if groups.list.is_empty() {
        return head;
    }
    let row = |group: &ParkGroup| {
        let mut cells = vec![
            count(group.tally.count),
            or_unknown(group.tally.waiting(), count),
            group.pipeline.to_string(),
            or_unknown(group.tenants, count),
            text::time(group.tally.first),
            text::time(group.tally.last),
            export::expiry(group, now()),
            group.key.label.to_string(),
        ];
        if groups.has_held() {
            cells.insert(2, or_unknown(group.tally.held(), count));
        }
        cells
    };
    let by = groups.by.name().to_uppercase();
    let mut headings = vec![">PARKS", ">WAITING", "PIPELINE", ">TENANTS", "FIRST", "LAST", "EXPIRES", &by];
    if groups.has_held() {
        headings.insert(2, ">HELD");
    }
    let more = match groups.count - groups.list.len() {
        0 => String::new(),
        more => format!("\n… and {}, which --json lists", plural(more as u64, "more group")),
    };
    format!("{head}\n\n{}{more}", output::table(&headings, groups.list.iter().map(row)))
}
