//! The jq that an edit may use: jaq's, without whatever reaches outside the record.
//!
//! Those filters are not defined at all, so no program can reach one, however it is written.

use std::cell::{Cell, RefCell};

use jaq_core::data::HasLut;
use jaq_core::load::parse::Def;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, Fun, bome};
use jaq_core::{Compiler, DataT, Lut, RunPtr};
use jaq_json::{Error, Val};

use super::assignment::{assignment_filters, rewrite_assignments};
use super::values::ValueOrigins;
use crate::edit::by_hand::GUESSED_ITEMS;
use crate::edit::splice::ProgramTrace;
use crate::record::json_tree::JsonNode;
use crate::runtime::prelude::*;

/// The child's exit code when a program has used up its steps.
pub const OUT_OF_STEPS: i32 = 86;

const MAIN: &str = "the_program_of_the_edit";

/// What each reaches. Some of them jaq does not have, and they are here for the error's sake.
const REFUSED: [(&str, &[&str]); 6] = [
    ("reads the clock", &["now"]),
    ("reads the environment", &["env", "$ENV", "$ARGS", "$__prog_args"]),
    ("reads input", &["input", "inputs", "input_filename", "input_line_number"]),
    ("reads the host's time zone", &["localtime", "strflocaltime"]),
    ("writes output", &["debug", "debug_empty", "stderr", "stderr_empty"]),
    ("ends the process", &["halt", "halt_error"]),
];

pub type CompiledProgram = jaq_core::Filter<EditData>;

pub struct EditData;

/// What one run of a program works with.
pub struct ProgramState<'a> {
    pub lut: &'a Lut<EditData>,
    pub steps_left: Cell<u64>,
    pub trace: RefCell<ProgramTrace>,
}

impl DataT for EditData {
    type V<'a> = Val;
    type Data<'a> = &'a ProgramState<'a>;
}

impl<'a> HasLut<'a, EditData> for &'a ProgramState<'a> {
    /// jaq calls this for each term that it evaluates, which makes a count of steps that is the same on every host.
    fn lut(&self) -> &'a Lut<EditData> {
        self.steps_left.set(self.steps_left.get().checked_sub(1).unwrap_or_else(|| std::process::exit(OUT_OF_STEPS)));
        self.lut
    }
}

/// It recurses as deep as the program is nested.
pub fn compile(program: &str) -> Result<CompiledProgram> {
    let (arena, file) = (Arena::default(), |code| File { code, path: () });
    let unloaded = |errors: load::Errors<&str, ()>| anyhow!(errors.iter().map(|(_, it)| syntax_error(it)).join("; "));
    load::import(&Loader::new([]).load(&arena, file(program)).map_err(unloaded)?, |_| Err(String::new()))
        .map_err(unloaded)?;
    // The loader takes nothing but text for a program, so the one that was rewritten goes in as a definition.
    let body = load::parse(program, |parser| parser.term()).context("the program may not be a module")?;
    let mut own =
        load::parse(include_str!("prelude.jq"), |parser| parser.defs()).context("the prelude does not parse")?;
    own.push(Def { name: MAIN, args: Vec::new(), body });
    own.iter_mut().for_each(|definition| rewrite_assignments(&mut definition.body));
    let jaqs = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).filter(|it| is_taken_from_jaq(it.name));
    let modules = Loader::new([jaqs.collect(), own].concat()).load(&arena, file(MAIN)).map_err(unloaded)?;
    Compiler::default().with_funs(native_filters()).compile(modules).map_err(|errors| {
        let undefined = errors.iter().flat_map(|(_, names)| names).map(|(name, kind)| match (reach(name), kind) {
            (Some(what), _) => format!(
                "the program may not use `{name}`, which {what}: whoever takes a run over must get the same bytes"
            ),
            (None, jaq_core::compile::Undefined::Filter(arity)) => {
                format!("the program does not compile: no filter `{name}` takes {}", plural(*arity as u64, "argument"))
            }
            (None, _) => format!("the program does not compile: the {} `{name}` is not defined", kind.as_str()),
        });
        anyhow!(undefined.unique().take(3).join("; "))
    })
}

fn is_taken_from_jaq(name: &str) -> bool {
    reach(name).is_none() && !["fromjson", "tojson", "delpaths"].contains(&name)
}

fn reach(name: &str) -> Option<&'static str> {
    REFUSED.iter().find(|(_, names)| names.contains(&name)).map(|(what, _)| *what)
}

fn syntax_error(error: &load::Error<&str>) -> String {
    let expected = match error {
        load::Error::Io(_) => return "the program may not import or include files".into(),
        load::Error::Lex(errors) => errors.first().map(|(what, rest)| (what.as_str(), *rest)),
        load::Error::Parse(errors) => errors.first().map(|(what, token)| (what.as_str(), *token)),
    };
    match expected.unwrap_or_default() {
        (what, "") => format!("the program does not compile: expected {what} at its end"),
        (what, at) => {
            format!("the program does not compile: expected {what} at `{}`", text::clean(&text::shorten(at, 20)))
        }
    }
}

/// jaq's own `fromjson` and `tojson` lose `-0` and half a surrogate pair, and leave no trace for the splice.
fn native_filters() -> impl Iterator<Item = Fun<EditData>> {
    let from_json: RunPtr<EditData> = |(context, value)| {
        let text = match value.try_as_utf8_bytes_owned() {
            Ok(text) => text,
            Err(error) => return bome(Err(error)),
        };
        context.data().trace.borrow_mut().parsed.insert(Identity::of(&[&text]));
        let number = without_padding(&text).unwrap_or_default();
        let tree = JsonNode::parse(&text).or_else(|_| JsonNode::parse(&number));
        let parsed = tree.map(|tree| ValueOrigins::default().read(&tree));
        bome(parsed.map_err(|_| Error::str(format_args!("cannot parse {value} as JSON"))))
    };
    let to_json: RunPtr<EditData> = |(context, value)| {
        let written = ValueOrigins::default().write(&value, &[], usize::MAX).map_err(Error::str);
        bome(written.map(|(text, _)| {
            context.data().trace.borrow_mut().serialized.insert(Identity::of(&[&text]));
            Val::utf8_str(text)
        }))
    };
    let guessed: RunPtr<EditData> = |(context, value)| {
        context.data().trace.borrow_mut().has_guessed = true;
        bome(Ok(value))
    };
    let own = [("fromjson", from_json), ("tojson", to_json), (GUESSED_ITEMS, guessed)];
    let own = own.map(|(name, filter)| native::run::<EditData>((name, native::v(0), filter)));
    let jaqs = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    jaqs.filter(|(name, ..)| is_taken_from_jaq(name)).chain(own).chain(assignment_filters::<EditData>())
}

/// A number such as `+5`, `.5` or `007.50`, which `tonumber` is expected to take, as JSON spells it.
fn without_padding(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits =
        unsigned.starts_with(|it: char| it.is_ascii_digit() || it == '.').then(|| unsigned.trim_start_matches('0'))?;
    let sign = if text.starts_with('-') { "-" } else { "" };
    let zero = if digits.starts_with(|it: char| it.is_ascii_digit()) { "" } else { "0" };
    Some(format!("{sign}{zero}{digits}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new version of jaq may bring a filter that reaches the host. Read what is new before changing this number.
    #[test]
    fn every_native_filter_of_jaq_has_been_reviewed() {
        assert_eq!(native_filters().count(), 111, "{}", native_filters().map(|it| it.0).join(" "));
    }
}
