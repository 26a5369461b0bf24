//! The flags that edit a replay's records, and the diffs that its plan shows.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};

use crate::app::Colors;
use crate::cli::prelude::*;
use crate::edit::header_setting;
use crate::edit::{DiffLineKind, EditSpec, RecordEditor};
use crate::replay::plan::EditSample;

#[derive(Debug, clap::Args)]
pub struct EditArgs {
    /// Change each record's value with this jq program. The ledger keeps its text for ever
    #[arg(long, value_name = "JQ")]
    edit: Option<String>,
    /// Give each record this header, in place of any of that name. The ledger keeps its value for ever
    #[arg(long, value_name = "NAME=VALUE", value_parser = header_setting)]
    set_header: Vec<(String, String)>,
    /// Take every header of this name off each record
    #[arg(long, value_name = "NAME")]
    drop_header: Vec<String>,
}

impl EditArgs {
    pub fn spec(&self) -> Outcome<EditSpec> {
        if let Some(name) = self.set_header.iter().map(|(name, _)| name).duplicates().next() {
            return Err(Failure::usage(format!("--set-header: `{name}` is set twice")));
        }
        let (set_headers, drop_headers) =
            (self.set_header.iter().cloned().collect(), self.drop_header.iter().cloned().collect());
        let spec = EditSpec { program: self.edit.clone(), set_headers, drop_headers };
        RecordEditor::new(&spec).map_err(Failure::usage)?;
        Ok(spec)
    }
}

/// Prints where the plan goes, in colour if that is a terminal.
pub fn print_samples(samples: &[EditSample], colors: Colors, as_remark: bool) -> Outcome {
    let is_terminal = if as_remark { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() };
    let style = |kind| match kind {
        _ if !is_terminal || colors == Colors::None => Style::new(),
        DiffLineKind::Removed => AnsiColor::Red.on_default(),
        DiffLineKind::Added => AnsiColor::Green.on_default(),
        DiffLineKind::Context => Style::new(),
    };
    let mut out = String::new();
    for EditSample { park, diff } in samples {
        out += &format!("  {:<13} the park at {park}\n", "Sample");
        for line in &diff.lines {
            out += &format!("    {0}{1}{0:#}\n", style(line.kind), text::clean(&line.to_string()));
        }
        out.extend(diff.left_out_note().map(|note| format!("    {note}\n")));
    }
    match as_remark {
        true => drop(std::io::stderr().write_all(out.as_bytes())),
        false => std::io::stdout().write_all(out.as_bytes())?,
    }
    Ok(())
}
