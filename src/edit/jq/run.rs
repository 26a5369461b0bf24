//! One run of a program on one body. It may end its process, so only the child calls it.

use std::cell::{Cell, RefCell};

use jaq_core::{Ctx, Exn, Vars};
use jaq_json::Val;

use super::language::{CompiledProgram, EditData, ProgramState};
use super::values::ValueOrigins;
use crate::edit::failure::EditFailure;
use crate::edit::splice::{ProgramTrace, history_after_splice, splice};
use crate::record::json_tree::{JsonNode, ValueHistory};
use crate::runtime::prelude::*;

/// A program may take this many steps, and `STEPS_PER_BYTE` more for each byte of the body.
const FREE_STEPS: u64 = 2_000_000;
const STEPS_PER_BYTE: u64 = 200;
/// How much larger than the body the result may be.
const MOST_GROWTH: usize = 16_000_000;

/// How jaq's messages start, and what each means without the values that it goes on to quote.
const KNOWN_ERRORS: [(&str, &str); 6] = [
    ("cannot index", "it looked for a field or an item in a value that has none"),
    ("cannot use null", "a value is null or missing"),
    ("cannot use", "a value has the wrong type"),
    ("cannot calculate", "it calculated with values of the wrong types"),
    ("cannot round", "it rounded a float that is too large to be exact"),
    ("cannot parse", "a string could not be parsed"),
];

/// The history is empty unless it is wanted.
pub fn run_program(
    program: &CompiledProgram,
    body: &[u8],
    wants_history: bool,
) -> Result<(Vec<u8>, ValueHistory), EditFailure> {
    let old = JsonNode::parse(body).map_err(|why| EditFailure::of_record(format_args!("the body {why}")))?;
    let steps_left = Cell::new(FREE_STEPS + STEPS_PER_BYTE * body.len() as u64);
    let (state, mut origins) =
        (ProgramState { lut: &program.lut, steps_left, trace: RefCell::default() }, ValueOrigins::default());
    let mut outputs = program.id.run((Ctx::<EditData>::new(&state, Vars::new([])), origins.read(&old)));
    let mut next = || outputs.next().transpose().map_err(failed);
    let value = next()?.ok_or_else(|| EditFailure::of_record("the program gave no value"))?;
    if next()?.is_some() {
        return Err(EditFailure::of_record("the program gave several values"));
    }
    let unfit = |why: &dyn std::fmt::Display| EditFailure::of_record(format_args!("the result {why}"));
    let (result, ProgramTrace { copies, history, .. }) =
        origins.write(&value, body, body.len() + MOST_GROWTH).map_err(|why| unfit(&why))?;
    let new = JsonNode::parse(&result).map_err(|why| unfit(&why))?;
    let mut trace = ProgramTrace { copies, history, ..state.trace.take() };
    let spliced = splice(body, &old, &new, &trace);
    if !wants_history {
        return Ok((spliced, ValueHistory::default()));
    }
    if trace.has_guessed {
        trace.history.sources.clear();
    }
    let tree = JsonNode::parse(&spliced).map_err(|why| unfit(&why))?;
    let history = history_after_splice(&trace.history, (&new, &result), (&tree, &spliced));
    Ok((spliced, history))
}

fn failed(exception: Exn<Val>) -> EditFailure {
    let message = exception.get_err().map(|error| error.to_string()).unwrap_or_default();
    let failure = match KNOWN_ERRORS.iter().find(|(start, _)| message.trim_start_matches('"').starts_with(start)) {
        Some((_, meaning)) => EditFailure::of_record(format_args!("the program failed: {meaning}")),
        None => EditFailure::of_record("the program failed"),
    };
    EditFailure { detail: Some(text::clean(&text::shorten(&message, 200)).into_owned()), ..failure }
}
