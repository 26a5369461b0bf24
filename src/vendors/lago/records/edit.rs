//! The edits that are made to a raw event. Each sets one member, and every other byte stays as it was.

use super::event::{API, Fields, member, read_event};
use crate::pipeline::BadEdit;
use crate::record::{Outgoing, skim};

/// `None` unless `object` is a JSON object.
fn set(object: &[u8], name: &str, value: &[u8]) -> Option<Vec<u8>> {
    if let Some(old) = member(object, name) {
        let start = old.as_ptr().addr() - object.as_ptr().addr();
        return Some([&object[..start], value, &object[start + old.len()..]].concat());
    }
    let mut comma = "";
    skim::members(object, |_, _| comma = ",")?;
    let (head, tail) = object.split_at(object.trim_ascii_end().len() - 1);
    Some([head, format!(r#"{comma}"{name}":"#).as_bytes(), value, tail].concat())
}

/// Sets a flag of `source_metadata`. A missing one is false, and is left missing.
fn set_flag(event: &[u8], flag: &str, value: bool) -> Option<Vec<u8>> {
    let metadata = member(event, "source_metadata").filter(|metadata| *metadata != b"null").unwrap_or(b"{}");
    if !value && member(metadata, flag).is_none() {
        return Some(event.to_vec());
    }
    set(event, "source_metadata", &set(metadata, flag, value.to_string().as_bytes())?)
}

/// Tells the processor to evaluate no expression. With `post_processed` it also makes no in-advance charge and no refresh.
fn as_from_api(event: &[u8], post_processed: bool) -> Option<Vec<u8>> {
    set_flag(&set(event, "source", format!(r#""{API}""#).as_bytes())?, "api_post_processed", post_processed)
}

/// Whether the processor may have written an expression's result into a parked event.
pub(super) fn may_hold_a_result(event: &[u8]) -> bool {
    // The processor writes every result as a string.
    let mut has_string = false;
    member(event, "properties")
        .and_then(|properties| skim::members(properties, |_, value| has_string |= value.bytes().starts_with(b"\"")));
    has_string && !is_from_api(event)
}

fn is_from_api(event: &[u8]) -> bool {
    Fields::read(event).is_some_and(|fields| fields.is_from_api())
}

/// A parked event in a form on which its expression does not run again.
pub(super) fn without_second_evaluation(event: &[u8]) -> Option<Vec<u8>> {
    if may_hold_a_result(event) { as_from_api(event, false) } else { Some(event.to_vec()) }
}

/// The input again, flagged for a partial or a full pass. Every byte but its flags is as it was.
pub fn for_backfill(event: &[u8], is_partial: bool) -> Option<Vec<u8>> {
    let flagged = set_flag(event, "reprocess", is_partial)?;
    // Should a partial event get a full pass after all, one from the API is not charged again.
    if is_partial && is_from_api(event) { set_flag(&flagged, "api_post_processed", true) } else { Some(flagged) }
}

/// A full pass of this only writes the event's enriched row again, with the value that it has. Unless the event is
/// from the API, that takes the `properties` of one of its outputs.
pub fn harmless_form(event: &[u8], properties: Option<&[u8]>) -> Option<Vec<u8>> {
    match Fields::read(event)?.is_from_api() {
        true => as_from_api(event, true),
        false => as_from_api(&set(event, "properties", properties?)?, true),
    }
}

/// Judges an operator's edit, and gives the event the key that goes with what it says now.
pub fn judge_edit(old: &Outgoing, new: &mut Outgoing) -> Result<(), BadEdit> {
    if old.value == new.value {
        return Ok(());
    }
    let [before, after] = [old, new].map(|record| record.value.as_deref().unwrap_or_default());
    let fields = Fields::read(after).ok_or(BadEdit::Refused("the edit leaves no event that names a transaction"))?;
    // The probe of a partial pass is made from the event's earlier output, and would undo the edit.
    if [before, after].into_iter().filter_map(read_event).any(|event| event.partial) {
        return Err(BadEdit::Refused(
            "an event that asks for a partial pass takes no edit, and no edit may ask for one",
        ));
    }
    let is_post_processed =
        |event| member(member(event, "source_metadata")?, "api_post_processed").filter(|it| *it == b"true");
    if is_from_api(before) != is_from_api(after) || is_post_processed(before) != is_post_processed(after) {
        return Err(BadEdit::Refused(
            "the edit changes `source` or `source_metadata.api_post_processed`, which keep the event from being charged or \
             evaluated twice",
        ));
    }
    new.key = fields.outgoing(Vec::new()).key;
    Ok(())
}
