//! `parks`: the whole dead-letter topic, grouped, as text, JSON or Markdown, or exported record by record.

use std::path::{Path, PathBuf};

use crate::cli::prelude::*;
use crate::filter::Filter;
use crate::parks::{GroupBy, GroupSort, ParksReport, Selection, TopicsRead};
use crate::runtime::private_file;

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
    /// Reverse that order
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
    let config = load(options, None)?;
    config.require_pipeline().map_err(Failure::usage)?;
    let app = discover_and_start(config, &Watch { ledger: true, ..Watch::default() })?;
    let read = output::wait_for(&app.parks.read_to_end(selection))?;
    read.require_any().map_err(Failure::source)?;
    read.unreadable.iter().for_each(|(name, error)| output::note(format!("{name} is left out: {error}")));
    let printed = print(&app, args, &read, path);
    read.require_all().map_err(Failure::source).and(printed)
}

fn print(app: &App, args: &ParksArgs, read: &TopicsRead, path: Option<&Path>) -> Outcome {
    let (selection, unreadable) = (read.selection.clone(), &read.unreadable[..]);
    let most = if args.json { usize::MAX } else { TEXT_GROUPS };
    let (groups, _) = output::wait_for(&app.parks.groups(selection.clone(), (args.by, args.sort, args.reverse), most))?;
    groups.reach.require_current().map_err(Failure::source)?;
    if selection.search.is_some() {
        output::note(format!("The filter matches {}.", groups.reach.matching(groups.tally.count)));
        selection.warnings().iter().for_each(output::note);
    }
    if groups.waiting.is_none() {
        output::note("What is waiting is unknown, since the ledger cannot be read; `parkwatch doctor` says why.");
    }
    if args.export.is_some() {
        return export_lines(app, selection, path, args.overwrite);
    }
    groups.reach.caveats().chain(groups.reach.notes()).for_each(output::note);
    if args.markdown.is_none() {
        let missed = app.parks.read(|index| index.missed());
        return output::report(&ParksReport { groups: &groups, missed, unreadable, now: now() }, args.json);
    }
    let unreadable = Vec::from_iter(unreadable.iter().map(|(name, _)| name.as_str()));
    let summary = groups.markdown(&app.config().name, &selection, &unreadable, now());
    let Some(path) = path else { return output::print(summary) };
    Ok(private_file::write_private(path, args.overwrite, |out| Ok(out.write_all(summary.as_bytes())?))?)
}

fn export_lines(app: &App, selection: Selection, path: Option<&Path>, overwrite: bool) -> Outcome {
    let exported = output::wait_for(&app.parks.export(selection, path.map(PathBuf::from), overwrite));
    let (written, caveats) =
        exported.map_err(|error| error.downcast::<std::io::Error>().map_or_else(Failure::from, Failure::from))?;
    if let Some(path) = path {
        output::note(format!("Exported {} to {}.", plural(written, "park"), path.display()));
    }
    match caveats.is_empty() {
        true => Ok(()),
        false => Err(Failure::incomplete(format!("the export is not whole. {}", caveats.join(" ")))),
    }
}
