//! A plan as the operator reads it: what goes where, then its risks, then the rest. The screen and the command line both
//! show this, for replays, dismissals and skips alike.

use super::{PlanLine, PlanLineKind, PlanTable};
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Default)]
pub struct PlanSheet {
    /// What a yes does, and on which cluster. Safe for a terminal.
    pub headline: String,
    /// Whether there is anything for a yes to do.
    pub has_work: bool,
    /// Has a row for each of several plans, and none for a single plan.
    pub table: PlanTable,
    pub lines: Vec<PlanLine>,
}

/// One of several plans that one yes covers.
pub struct SheetPart {
    pub name: String,
    pub cells: Vec<String>,
    pub has_work: bool,
    pub lines: Vec<PlanLine>,
}

impl SheetPart {
    /// A missing ledger is no fault of one plan, and its sign on every row would hide which are risky.
    fn worst(&self) -> PlanLineKind {
        let worst = self.lines.iter().filter(|line| !line.is_missing_ledger()).map(|line| line.kind).min();
        worst.filter(|kind| *kind <= PlanLineKind::Risk).unwrap_or(PlanLineKind::Routine)
    }
}

impl PlanSheet {
    pub fn new(headline: &str, has_work: bool, mut lines: Vec<PlanLine>) -> Self {
        lines.sort_by_key(|line| line.kind);
        Self { headline: text::clean(headline).into_owned(), has_work, table: PlanTable::default(), lines }
    }

    /// Risky plans lead the table. A line that several plans have is shown once, with their names.
    pub fn of_several(headline: &str, headings: &'static [&'static str], mut parts: Vec<SheetPart>) -> Self {
        parts.sort_by_key(|part| (!part.has_work, part.worst()));
        let mut merged = Vec::<(&PlanLine, Vec<&str>)>::new();
        for (line, name) in parts.iter().flat_map(|part| part.lines.iter().map(|line| (line, &*part.name))) {
            match merged.iter_mut().find(|(known, _)| *known == line) {
                Some((_, names)) => names.push(name),
                None => merged.push((line, vec![name])),
            }
        }
        let working = parts.iter().filter(|part| part.has_work).map(|part| &*part.name).collect_vec();
        let named = |(line, names): (&PlanLine, Vec<&str>)| {
            let whose = match names.len() {
                all if all == parts.len() => "each plan".into(),
                3.. if names == working => "each plan that is not empty".into(),
                _ => names.join(", "),
            };
            PlanLine { text: format!("{whose}: {}", line.text), ..line.clone() }
        };
        let mut lines = merged.into_iter().map(named).collect_vec();
        let labels = lines.iter().map(|line| line.label).unique().collect_vec();
        lines.sort_by_key(|line| labels.iter().position(|label| *label == line.label));
        let table = PlanTable { headings, rows: parts.iter().map(|part| (part.worst(), part.cells.clone())).collect() };
        Self { table, ..Self::new(headline, !working.is_empty(), lines) }
    }

    pub fn of_kind(&self, kind: PlanLineKind) -> impl Iterator<Item = &PlanLine> {
        self.lines.iter().filter(move |line| line.kind == kind)
    }
}

/// One or two topics by name, and more by their number.
pub fn name_topics<'a>(topics: impl IntoIterator<Item = &'a String>, noun: &str) -> String {
    let topics = topics.into_iter().unique().collect_vec();
    if topics.len() > 2 { plural(topics.len() as u64, noun) } else { topics.into_iter().join(" and ") }
}

#[cfg(test)]
mod tests {
    use super::PlanLineKind::*;
    use super::*;

    #[test]
    fn several_plans_are_a_table_with_the_risky_first_and_each_line_once() {
        let part = |name: &str, risk: Option<&str>| SheetPart {
            name: name.into(),
            cells: vec![name.into()],
            has_work: true,
            lines: [Routine.line("Pace", "slow")].into_iter().chain(risk.map(|it| Risk.line("Guessed", it))).collect(),
        };
        let parts = vec![part("a", None), part("b", Some("the group")), part("c", Some("the group"))];
        let sheet = PlanSheet::of_several("Send", &["FROM"], parts);
        let shown =
            sheet.table.fitted(None).iter().chain(&sheet.lines).map(|line| line.lead() + &line.text).collect_vec();
        assert_eq!(
            shown,
            ["   FROM", "▲  b", "▲  c", "   a", "▲ Guessed       b, c: the group", "  Pace          each plan: slow"]
        );
    }
}
