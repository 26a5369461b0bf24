//! Applies one spec to any number of records.

use std::borrow::Cow;

use super::failure::{EditFailure, EditFailureCause};
use super::jq::ProgramRunner;
use super::spec::EditSpec;
use crate::record::{Outgoing, RecordPart};
use crate::runtime::prelude::*;
use crate::schema::{SchemaGap, TopicDecoder};

/// Keep one for all the records of a plan or a run: its program runs in a child process, which ends with it.
#[derive(derive_more::Debug)]
#[debug("{spec:?}")]
pub struct RecordEditor {
    spec: EditSpec,
    runner: Option<Mutex<ProgramRunner>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edited {
    pub record: Outgoing,
    /// Whether any byte of the value or the headers differs.
    pub is_changed: bool,
}

impl RecordEditor {
    /// Refuses a spec that is too large or touches parkwatch's own headers, and a program that does not compile or
    /// could give another result on another host.
    pub fn new(spec: &EditSpec) -> Result<Self> {
        spec.check()?;
        let runner = spec.program.as_deref().map(ProgramRunner::new).transpose()?;
        Ok(Self { spec: spec.clone(), runner: runner.map(Mutex::new) })
    }

    pub fn spec(&self) -> &EditSpec {
        &self.spec
    }

    /// `schemas` is the decoder of the topic that the value was written for. It blocks, so the screen must not call it.
    pub fn apply(&self, record: &Outgoing, schemas: &mut TopicDecoder) -> Result<Edited, EditFailure> {
        let value = match &self.runner {
            Some(runner) => Some(self.edit_value(runner, record, schemas)?),
            None => record.value.clone(),
        };
        let headers = self.spec.edit_headers(&record.headers);
        let edited = Outgoing { partition: record.partition, key: record.key.clone(), value, headers };
        Ok(Edited { is_changed: edited != *record, record: edited })
    }

    /// Says that `apply` will get this record after those that are expected already, so that the program can run on all of
    /// them at once. That is quicker, and changes no result. False if it takes no more for now.
    pub fn announce(&self, record: &Outgoing, schemas: &mut TopicDecoder) -> bool {
        let Some((runner, bytes)) = self.runner.as_ref().zip(record.value.as_deref()) else { return false };
        match schemas.editable_value(&record.as_record()) {
            Ok(Some(value)) => runner.lock().announce(value.json(), true),
            Ok(None) => runner.lock().announce(bytes, false),
            Err(_) => false,
        }
    }

    fn edit_value(
        &self,
        runner: &Mutex<ProgramRunner>,
        record: &Outgoing,
        schemas: &mut TopicDecoder,
    ) -> Result<Vec<u8>, EditFailure> {
        let bytes = record.value.as_deref().ok_or_else(|| EditFailure::of_record("a tombstone has no body to edit"))?;
        let record = record.as_record();
        let Some(value) = schemas.editable_value(&record).map_err(undecoded)? else { return runner.lock().run(bytes) };
        let (edited, history) = runner.lock().run_with_history(value.json())?;
        let program = self.spec.program.as_deref().unwrap_or_default();
        let breaks = |why| EditFailure::of_record(format_args!("the result breaks the schema: {why}"));
        value.encode(&edited, &history, program).map_err(breaks)
    }
}

/// The value as a program sees it: the JSON that its schema gives, or else its bytes. `None` for a tombstone.
pub fn readable_value<'a>(record: &'a Outgoing, schemas: &mut TopicDecoder) -> Option<Cow<'a, [u8]>> {
    let decoded = schemas.decode(&record.as_record()).decoding(RecordPart::Value).json().map(<[u8]>::to_vec);
    decoded.map(Cow::Owned).or(record.value.as_deref().map(Cow::Borrowed))
}

fn undecoded(gap: SchemaGap) -> EditFailure {
    let (cause, why) = match gap {
        SchemaGap::Misfit { schema, why } => {
            let failure = EditFailure::of_record(format_args!("the body could not be decoded by {schema}"));
            return EditFailure { detail: Some(why.to_string()), ..failure };
        }
        SchemaGap::Lacking(why) => (EditFailureCause::Setup, why),
        SchemaGap::Unavailable(why) => (EditFailureCause::Passing, why),
    };
    EditFailure::new(cause, format_args!("the body could not be decoded: {why}"))
}
