//! What an edit does to one record, as a few lines that text and the screen can both colour.

use similar::{Algorithm, DiffOp, DiffTag};

use super::editor::readable_value;
use super::layout::{LaidOutLine, lines_to_compare};
use crate::record::Outgoing;
use crate::runtime::prelude::*;
use crate::schema::TopicDecoder;

const MOST_LINES: usize = 40;
/// In bytes. A longer line is cut to this, around the first place where it differs.
const MOST_WIDTH: usize = 160;
const BEFORE_DIFFERENCE: usize = 40;
const CONTEXT_LINES: usize = 2;
/// After this the diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct EditDiff {
    /// The headers that differ, and then the value. It is empty if nothing does.
    pub lines: Vec<DiffLine>,
    /// How many more lines were removed or added than are shown.
    pub left_out: usize,
}

/// Shown as its sign, a space and its text.
#[derive(Clone, Debug, PartialEq, Serialize, derive_more::Display)]
#[display("{} {text}", kind.sign())]
pub struct DiffLine {
    pub kind: DiffLineKind,
    /// Safe for a terminal.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffLineKind {
    Context,
    Removed,
    Added,
}

impl DiffLineKind {
    pub fn sign(self) -> char {
        match self {
            Self::Context => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

impl EditDiff {
    /// It compares what the two decode to, so it shows what a consumer will read.
    pub fn between(before: &Outgoing, after: &Outgoing, schemas: &mut TopicDecoder) -> Self {
        let mut diff = Self::default();
        diff.compare(&header_lines(before), &header_lines(after), 0);
        if before.value != after.value {
            // Both are read by the schema that `before` names, in case the edit has dropped its header.
            let after = Outgoing { value: after.value.clone(), headers: before.headers.clone(), ..Outgoing::default() };
            let values = [before, &after].map(|record| readable_value(record, schemas).unwrap_or_default());
            let laid_out = |unfolds| {
                let [old, new] = values.each_ref().map(|value| lines_to_compare(value, unfolds));
                old.zip(new).filter(|(old, new)| old != new)
            };
            let whole = || values.each_ref().map(|value| vec![LaidOutLine::flush_left(value.to_vec())]).into();
            let (old, new) = laid_out(true).or_else(|| laid_out(false)).unwrap_or_else(whole);
            diff.compare(&old, &new, CONTEXT_LINES);
        }
        diff
    }

    /// Each line with its sign, and a last one for what is left out.
    pub fn text_lines(&self) -> Vec<String> {
        self.lines.iter().map(DiffLine::to_string).chain(self.left_out_note()).collect()
    }

    pub fn left_out_note(&self) -> Option<String> {
        (self.left_out > 0).then(|| format!("… and {}", plural(self.left_out as u64, "more changed line")))
    }

    fn compare(&mut self, old: &[LaidOutLine], new: &[LaidOutLine], context: usize) {
        let changes =
            similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE));
        for (at, group) in similar::group_diff_ops(changes, context).into_iter().enumerate() {
            if at > 0 && context > 0 {
                self.add(DiffLineKind::Context, &LaidOutLine::flush_left("…".into()), None);
            }
            for (tag, in_old, in_new) in group.iter().map(DiffOp::as_tag_tuple) {
                let (old, new) = (&old[in_old], &new[in_new]);
                if tag == DiffTag::Equal {
                    old.iter().for_each(|line| self.add(DiffLineKind::Context, line, None));
                } else {
                    old.iter().enumerate().for_each(|(at, line)| self.add(DiffLineKind::Removed, line, new.get(at)));
                    new.iter().enumerate().for_each(|(at, line)| self.add(DiffLineKind::Added, line, old.get(at)));
                }
            }
        }
    }

    fn add(&mut self, kind: DiffLineKind, line: &LaidOutLine, counterpart: Option<&LaidOutLine>) {
        if self.lines.len() == MOST_LINES {
            self.left_out += usize::from(kind != DiffLineKind::Context);
            return;
        }
        let (line, other) = (line.indented(), counterpart.map(LaidOutLine::indented).unwrap_or_default());
        let alike = line.iter().zip(&other).take_while(|(a, b)| a == b).count();
        // A cut goes back to the start of its character.
        let cut = |at: usize| (at.saturating_sub(3)..=at).rfind(|at| line.get(*at).is_none_or(|it| it >> 6 != 2));
        let is_far = line.len() > MOST_WIDTH && alike + BEFORE_DIFFERENCE > MOST_WIDTH;
        let start = if is_far { cut(alike - BEFORE_DIFFERENCE).unwrap_or(alike) } else { 0 };
        let end = line.len().min(cut(start + MOST_WIDTH).unwrap_or(start + MOST_WIDTH));
        let mark = |is_cut| if is_cut { "…" } else { "" };
        let text = format!("{}{}{}", mark(start > 0), text::clean_bytes(&line[start..end]), mark(end < line.len()));
        self.lines.push(DiffLine { kind, text });
    }
}

fn header_lines(record: &Outgoing) -> Vec<LaidOutLine> {
    let lines = record.headers.iter().map(|header| match &header.value {
        Some(value) => [b"header ", &*header.name, b": ", value].concat(),
        None => [b"header ", &*header.name, b" (null)"].concat(),
    });
    lines.map(LaidOutLine::flush_left).collect()
}
