mod by_hand;
mod diffs;
mod json;
mod programs;
mod random_json;
mod random_schemas;
mod schemas;

use super::*;
use crate::kafka::Topic;
use crate::record::{Outgoing, RecordPart};
use crate::runtime::Runtime;
use crate::runtime::prelude::*;
use crate::schema::{SchemaCatalog, SchemaFileTable, SchemaSettings, SchemaWait, TopicDecoder};

fn no_schemas() -> TopicDecoder {
    SchemaCatalog::default().decoder(&Topic::on("main", "orders"), SchemaWait::Never)
}

/// `name` is a file's, with `#MESSAGE` if it needs one.
fn with_schema(name: &str, schema: &str) -> TopicDecoder {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name.split('#').next().unwrap()), schema).unwrap();
    let file = SchemaFileTable::from_flag(folder.path().join(name).to_str().unwrap(), RecordPart::Value);
    let settings = SchemaSettings { files: vec![Arc::new(file.load().unwrap())], ..SchemaSettings::default() };
    let catalog = SchemaCatalog::new(&Arc::new(Runtime::new(None, true).unwrap()), &settings);
    catalog.decoder(&Topic::on("main", "orders"), SchemaWait::Never)
}

fn record(value: impl AsRef<[u8]>) -> Outgoing {
    Outgoing { value: Some(value.as_ref().to_vec()), ..Outgoing::default() }
}

#[track_caller]
fn editor(program: &str) -> RecordEditor {
    RecordEditor::new(&EditSpec::of_program(program)).unwrap_or_else(|why| panic!("{program}: {why}"))
}

fn value_after(editor: &RecordEditor, body: &[u8], schemas: &mut TopicDecoder) -> Result<Vec<u8>, EditFailure> {
    let edited = editor.apply(&record(body), schemas)?;
    assert_eq!(edited.is_changed, edited.record != record(body));
    Ok(edited.record.value.unwrap())
}

/// The new body, or the reason why there is none.
#[track_caller]
fn edit(program: &str, body: &str) -> String {
    let edited = value_after(&editor(program), body.as_bytes(), &mut no_schemas());
    edited.map_or_else(|failure| failure.reason, |body| String::from_utf8(body).unwrap())
}

/// So many seeds, or as many as `PARKWATCH_SEEDS` says.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PARKWATCH_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}
