//! Applies a plan's edit to the records that replay its parks: once to make the plan, and again to send them.
//!
//! The plan lists a hash of each edited record. A holder on any host sends only a record that has that hash.

use super::ledger::{ListedEdit, Slot};
use super::loading::{ListedPark, PAGE_RECORDS, load_parks};
use super::origin::LoadedPark;
use super::plan::{Candidate, EditSample, Proposal, Reason};
use super::{Plan, ReplayContext, RunRecords};
use crate::edit::{EditDiff, EditFailure, EditFailureCause, Edited, RecordEditor, readable_value};
use crate::kafka::Topic;
use crate::pipeline::{BadEdit, Pipeline};
use crate::record::Outgoing;
use crate::runtime::prelude::*;
use crate::schema::{SchemaWait, TopicDecoder};

/// How many diffs a plan makes. It shows the first few whose records it then sends.
const MOST_DIFFS: usize = 30;
/// How many records go to the program at once.
const EDITED_TOGETHER: usize = 200;
const FAILED_THIS_TIME: &str = "its edit failed here, though it did not when the plan was made";
const OTHER_BYTES: &str =
    "its edit gave other bytes than the plan showed: its record, its schema or parkwatch's version is another";

enum NotEdited {
    Failed(EditFailure),
    Bad(BadEdit),
}

/// The decoder of each topic that values were written to.
struct ValueSchemas<'a> {
    replays: &'a ReplayContext,
    pipeline: &'a Pipeline,
    by_topic: BTreeMap<Topic, TopicDecoder>,
}

impl<'a> ValueSchemas<'a> {
    fn new(replays: &'a ReplayContext, pipeline: &'a Pipeline) -> Self {
        Self { replays, pipeline, by_topic: BTreeMap::new() }
    }

    /// A value that a park holds as it is gets the schema that the park is shown with.
    fn of(&mut self, origin: Option<&str>, is_parks_value: bool) -> &mut TopicDecoder {
        let origin = origin.filter(|_| !is_parks_value).map(|topic| Topic::on(&self.pipeline.cluster, topic));
        let schemas = &self.replays.context.pipelines.schemas;
        let topic = origin.unwrap_or_else(|| self.pipeline.dlq());
        self.by_topic.entry(topic).or_insert_with_key(|topic| schemas.decoder(topic, SchemaWait::Patiently))
    }
}

struct ParkEditor<'a> {
    editor: RecordEditor,
    plan: &'a Plan,
    schemas: ValueSchemas<'a>,
}

impl<'a> ParkEditor<'a> {
    /// `None` for a plan without an edit.
    fn new(replays: &'a ReplayContext, pipeline: &'a Pipeline, plan: &'a Plan) -> Result<Option<Self>> {
        let editor = plan.edit.as_ref().map(RecordEditor::new).transpose()?;
        Ok(editor.map(|editor| Self { editor, plan, schemas: ValueSchemas::new(replays, pipeline) }))
    }

    fn schemas_of(&mut self, loaded: &LoadedPark) -> &mut TopicDecoder {
        self.schemas.of(loaded.origin.as_deref(), loaded.is_parks_value)
    }

    /// Comes before `apply` for each record of a page, with its place.
    fn look_ahead(&mut self, page: &[Result<LoadedPark, &str>], at: usize) {
        if at.is_multiple_of(EDITED_TOGETHER) {
            page[at..].iter().take(EDITED_TOGETHER).flatten().all(|loaded| {
                self.editor.announce(&loaded.record, self.schemas.of(loaded.origin.as_deref(), loaded.is_parks_value))
            });
        }
    }

    fn apply(&mut self, loaded: &LoadedPark, identity: Identity) -> Result<(Edited, ListedEdit), NotEdited> {
        let schemas = self.schemas.of(loaded.origin.as_deref(), loaded.is_parks_value);
        let mut edited = self.editor.apply(&loaded.record, schemas).map_err(NotEdited::Failed)?;
        let ValueSchemas { replays, pipeline, .. } = self.schemas;
        let park = loaded.park.as_ref().ok_or(NotEdited::Bad(BadEdit::Refused("its park was not kept")))?;
        replays
            .context
            .pipelines
            .judge_edit(pipeline, park, &loaded.record, &mut edited.record)
            .map_err(NotEdited::Bad)?;
        let event = pipeline.format.event_of(&edited.record.as_record()).filter(|_| !self.plan.is_copy());
        let becomes = event.map(|(named, _)| named).filter(|named| *named != identity);
        let bytes = hash_of(&edited.record);
        Ok((edited, ListedEdit { bytes, becomes }))
    }
}

/// Of the key, the value, and each header's name and value. Each comes after a byte that says whether it is null.
fn hash_of(record: &Outgoing) -> Identity {
    let headers = record.headers.iter().flat_map(|header| [Some(&*header.name), header.value.as_deref()]);
    let parts = [record.key.as_deref(), record.value.as_deref()].into_iter().chain(headers);
    Identity::of(&parts.flat_map(|part| part.map_or([&[0][..], &[]], |bytes| [&[1], bytes])).collect_vec())
}

impl ReplayContext {
    /// Edits the record of each candidate that would go, and objects where that fails or makes it unsafe. `take` gets
    /// each edited record. Their originals and recipients must be settled.
    pub fn check_edits(
        &self,
        proposal: &mut Proposal,
        candidates: &mut [Candidate],
        job: &Job,
        mut take: impl FnMut(&Candidate, &Outgoing),
    ) -> Result<()> {
        let Proposal { pipeline, plan, edit: Some(preview), .. } = proposal else { return Ok(()) };
        let Some(mut editor) = ParkEditor::new(self, pipeline, plan)? else { return Ok(()) };
        // The edited record is judged for that in its place.
        candidates.iter_mut().for_each(|it| it.objections.retain(|(reason, _)| *reason != Reason::CrashesWorker));
        for candidate in candidates.iter_mut().filter(|it| it.is_asked_for() && !it.for_others.is_empty()) {
            let why = "their event is also parked for other functions, which would get the edit too; select those parks as \
                       well, or dismiss them";
            candidate.object(Reason::EditFailed, why);
            preview.failed += 1;
        }
        let include = &Reason::included_in(plan);
        let mut going = candidates.iter_mut().filter(|candidate| candidate.goes(include)).collect_vec();
        going.sort_by_key(|candidate| candidate.parks.first().copied());
        let mut done = 0;
        while done < going.len() {
            let listed =
                |it: &&mut Candidate| ListedPark::new(pipeline, it.identity, it.parks.iter().copied(), &it.recipients);
            let listings = going[done..].iter().take(PAGE_RECORDS).map(listed).collect_vec();
            let page = load_parks(self, pipeline, plan, &listings, job)?;
            job.stage("Trying the edit");
            for (at, (loaded, ListedPark { park, .. })) in page.iter().zip(listings).enumerate() {
                job.check()?;
                editor.look_ahead(&page, at);
                job.report(done as u64, Some(going.len() as u64));
                let candidate = &mut *going[done];
                done += 1;
                let Ok(loaded) = loaded.as_ref().inspect_err(|why| candidate.object(Reason::Unreadable, **why)) else {
                    continue;
                };
                match editor.apply(loaded, candidate.identity) {
                    Ok((edited, listed)) => {
                        if edited.is_changed && preview.samples.len() < MOST_DIFFS {
                            let diff = EditDiff::between(&loaded.record, &edited.record, editor.schemas_of(loaded));
                            preview.samples.push(EditSample { park, diff });
                        }
                        candidate.edit = Some((listed, edited.is_changed));
                        take(candidate, &edited.record);
                        continue;
                    }
                    Err(NotEdited::Failed(failure)) if failure.is_passing() => {
                        bail!("the edit cannot be tried: {failure}")
                    }
                    Err(NotEdited::Failed(EditFailure { reason, detail, .. })) => {
                        preview.first_error = preview.first_error.take().or(detail.map(|it| format!("{park}: {it}")));
                        candidate.object(Reason::EditFailed, reason);
                    }
                    Err(NotEdited::Bad(BadEdit::Refused(why))) => candidate.object(Reason::EditFailed, why),
                    Err(NotEdited::Bad(BadEdit::Hazard(hazard))) => {
                        let reason = Reason::of(hazard.kind).iter().find(|reason| !reason.can_be_overruled());
                        candidate.object(*reason.unwrap_or(&Reason::EditFailed), hazard.why);
                    }
                }
                preview.failed += 1;
            }
        }
        Ok(())
    }

    /// The value that an edit of this park is given: that of the record which would replay it, as JSON if it has a schema.
    pub fn value_to_edit(&self, pipeline: &Pipeline, park: &Record, job: &Job) -> Result<Vec<u8>> {
        let (read, held) = (pipeline.format.park(park)?, pipeline.format.outgoing(park)?);
        let record = match self.original_of(pipeline, park, job) {
            Some(Ok(original)) => Outgoing::copy_of(&original),
            Some(Err(error)) if pipeline.format.lacks(park).value => return Err(error),
            _ => held,
        };
        let (origin, mut schemas) =
            (read.target.as_ref().or(pipeline.topic.as_ref()), ValueSchemas::new(self, pipeline));
        let schemas = schemas.of(origin.map(String::as_str), record.value.as_deref() == park.value.as_deref());
        Ok(readable_value(&record, schemas).context("a tombstone has no body to edit")?.into_owned())
    }
}

/// Edits a page of a run, which starts at the slot `first`, and withholds each record that is not the one that was
/// planned. Gives the new identities of its events, by slot. It fails if another process or a later try could do better.
pub fn edit_as_planned(
    records: &RunRecords,
    first: u32,
    page: &mut [Result<LoadedPark, &'static str>],
    job: &Job,
) -> Result<HashMap<u32, Identity>> {
    let Some(mut editor) = ParkEditor::new(&records.replays, &records.pipeline, &records.plan)? else {
        return Ok(HashMap::new());
    };
    let places = first..first + page.len() as u32;
    let (planned, is_aborted) = records.with_run(|run| {
        let planned = |slot: Slot| (slot.identity, run.slots.edit_of(slot.place));
        (run.slots.sent_from(first).take(page.len()).map(planned).collect_vec(), run.aborted)
    })?;
    job.stage("Editing the next records");
    for (at, (identity, planned)) in planned.iter().enumerate() {
        job.check()?;
        job.report(at as u64, Some(places.len() as u64));
        editor.look_ahead(page, at);
        let entry = &mut page[at];
        let Ok(loaded) = entry else { continue };
        match editor.apply(loaded, *identity) {
            Ok((edited, listed)) if Some(listed) == *planned => loaded.record = edited.record,
            Ok(_) => *entry = Err(OTHER_BYTES),
            Err(NotEdited::Failed(failure)) if failure.cause != EditFailureCause::Record && !is_aborted => {
                bail!("the run's edit cannot be made here: {failure}")
            }
            Err(NotEdited::Failed(_)) => *entry = Err(FAILED_THIS_TIME),
            Err(NotEdited::Bad(BadEdit::Refused(why))) => *entry = Err(why),
            Err(NotEdited::Bad(BadEdit::Hazard(hazard))) => *entry = Err(hazard.why),
        }
    }
    Ok(places.zip(planned).filter_map(|(place, (_, planned))| Some((place, planned?.becomes?))).collect())
}

#[test]
fn the_hash_tells_every_part_and_a_null_from_an_empty_one() {
    use crate::record::Header;
    let with = |value: Option<&str>| Outgoing { value: value.map(Vec::from), ..Outgoing::default() };
    let null_header = Header { value: None, ..Header::new("a", "") };
    let headers = [Header::new("a", ""), Header::new("", "a"), null_header]
        .map(|it| Outgoing { headers: vec![it], ..with(None) });
    let keyed = Outgoing { key: Some("a".into()), ..with(None) };
    assert!([with(None), with(Some("")), with(Some("a")), keyed].iter().chain(&headers).map(hash_of).all_unique());
}
