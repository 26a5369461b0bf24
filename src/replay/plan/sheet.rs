//! A plan as the operator reads it: what goes where, then its risks, then the rest. The screen and the command line both
//! show this, for replays, dismissals and skips alike.

use crate::edit::EditDiff;
use crate::runtime::prelude::*;

/// How many, from where, and to where.
const FEWEST_COLUMNS: usize = 3;

/// How much a line matters. A plan shows its lines in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanLineKind {
    /// Why the plan cannot start.
    Refusal,
    /// What may do harm, or may be wrong.
    Risk,
    /// What the operator has to do, or could choose.
    Advice,
    /// What the operator's own edit changes.
    Edit,
    LeftOut,
    Routine,
}

impl PlanLineKind {
    pub fn sign(self) -> char {
        match self {
            Self::Refusal => '✗',
            Self::Risk => '▲',
            Self::Advice => '•',
            Self::LeftOut => '○',
            Self::Edit | Self::Routine => ' ',
        }
    }

    pub fn line(self, label: &'static str, text: impl Into<String>) -> PlanLine {
        PlanLine { kind: self, label, text: text.into(), diff: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanLine {
    pub kind: PlanLineKind,
    /// Empty for a row of a table.
    pub label: &'static str,
    /// Untrusted.
    pub text: String,
    /// Shown under the line.
    #[serde(skip)]
    pub diff: Option<EditDiff>,
}

impl PlanLine {
    pub fn refusal(why: impl Into<String>) -> Self {
        PlanLineKind::Refusal.line("Refused", why)
    }

    /// The sign and the label, padded so that the texts of all lines start in one column.
    pub fn lead(&self) -> String {
        match self.label {
            "" => format!("{}  ", self.kind.sign()),
            label => format!("{} {label:<12}  ", self.kind.sign()),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlanSheet {
    /// What a yes does, and on which cluster. Safe for a terminal.
    pub headline: String,
    /// Whether there is anything for a yes to do.
    pub has_work: bool,
    /// For several plans: the headings, and a row for each plan. It comes with every column, and then with ever fewer for
    /// where those do not fit.
    pub tables: Vec<Vec<PlanLine>>,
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
    fn worst(&self) -> PlanLineKind {
        let worst = self.lines.iter().map(|line| line.kind).min();
        worst.filter(|kind| *kind <= PlanLineKind::Risk).unwrap_or(PlanLineKind::Routine)
    }
}

impl PlanSheet {
    pub fn new(headline: &str, has_work: bool, mut lines: Vec<PlanLine>) -> Self {
        lines.sort_by_key(|line| line.kind);
        Self { headline: text::clean(headline).into_owned(), has_work, tables: Vec::new(), lines }
    }

    /// Risky plans lead the table. A line that several plans have is shown once, with their names.
    pub fn of_several(headline: &str, headings: &[&str], mut parts: Vec<SheetPart>) -> Self {
        parts.sort_by_key(|part| (!part.has_work, part.worst()));
        let mut merged = Vec::<(&PlanLine, Vec<&str>)>::new();
        for (line, name) in parts.iter().flat_map(|part| part.lines.iter().map(|line| (line, &*part.name))) {
            match merged.iter_mut().find(|(known, _)| *known == line) {
                Some((_, names)) => names.push(name),
                None => merged.push((line, vec![name])),
            }
        }
        let named = |(line, names): (&PlanLine, Vec<&str>)| {
            let whose = if names.len() == parts.len() { "each plan".into() } else { names.join(", ") };
            PlanLine { text: format!("{whose}: {}", line.text), ..line.clone() }
        };
        let mut lines = merged.into_iter().map(named).collect_vec();
        let labels = lines.iter().map(|line| line.label).unique().collect_vec();
        lines.sort_by_key(|line| labels.iter().position(|label| *label == line.label));
        let table = |columns: usize| {
            let rows = text::table(&headings[..columns], parts.iter().map(|part| part.cells.clone()));
            let kinds = [PlanLineKind::Routine].into_iter().chain(parts.iter().map(SheetPart::worst));
            kinds.zip(rows.lines()).map(|(kind, row)| kind.line("", row)).collect()
        };
        let tables = (headings.len().min(FEWEST_COLUMNS)..=headings.len()).rev().map(table).collect();
        Self { tables, ..Self::new(headline, parts.iter().any(|part| part.has_work), lines) }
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
        let shown = sheet.tables[0].iter().chain(&sheet.lines).map(|line| line.lead() + &line.text).collect_vec();
        assert_eq!(
            shown,
            ["   FROM", "▲  b", "▲  c", "   a", "▲ Guessed       b, c: the group", "  Pace          each plan: slow"]
        );
    }
}
