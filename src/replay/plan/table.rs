//! The table of several plans, fitted to a width so that no row wraps.

use unicode_width::UnicodeWidthStr;

use super::{PlanLine, PlanLineKind};
use crate::runtime::prelude::*;

/// How many, from where, and to where.
const FEWEST_COLUMNS: usize = 3;
const SHORTEST_NAME: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct PlanTable {
    /// As `text::table` takes them: a column of numbers starts with `>`.
    pub headings: &'static [&'static str],
    /// Each with the kind whose sign it shows.
    pub rows: Vec<(PlanLineKind, Vec<String>)>,
}

impl PlanTable {
    /// The headings and the rows, or nothing if there are no rows. To fit, it drops its last columns, and then shortens
    /// its names.
    pub fn fitted(&self, width: Option<u16>) -> Vec<PlanLine> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let (width, all) = (width.map_or(usize::MAX, usize::from), self.headings.len());
        let fewest = all.min(FEWEST_COLUMNS);
        let whole = (fewest..=all).rev().map(|columns| self.lines(columns, usize::MAX));
        let shortened = (SHORTEST_NAME..width).rev().map(|longest| self.lines(fewest, longest));
        let fits = |lines: &Vec<PlanLine>| lines.iter().all(|line| line.lead().width() + line.text.width() <= width);
        whole.chain(shortened).find_or_last(fits).unwrap_or_default()
    }

    fn lines(&self, columns: usize, longest_name: usize) -> Vec<PlanLine> {
        let headings = &self.headings[..columns];
        let cell = |(cell, heading): (&String, &&str)| match heading.starts_with('>') {
            true => cell.clone(),
            false => without_middle(cell, longest_name),
        };
        let rows = self.rows.iter().map(|(_, cells)| cells.iter().zip(headings).map(cell).collect());
        let kinds = [PlanLineKind::Routine].into_iter().chain(self.rows.iter().map(|(kind, _)| *kind));
        kinds.zip(text::table(headings, rows).lines()).map(|(kind, row)| kind.line("", row)).collect()
    }
}

/// The names of topics often differ only near their ends.
fn without_middle(name: &str, most: usize) -> String {
    let length = name.chars().count();
    if length <= most {
        return name.into();
    }
    let (head, tail) = ((most - 1) / 2, most / 2);
    name.chars().take(head).chain(['…']).chain(name.chars().skip(length - tail)).collect()
}
