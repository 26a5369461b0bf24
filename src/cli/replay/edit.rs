//! The flags that edit a replay's records.

use crate::cli::prelude::*;
use crate::edit::{EditSpec, RecordEditor, header_setting};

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
