//! Prints a plan. On a terminal it has colours, and is wrapped under its labels.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use ratatui::text::Line;

use crate::app::Colors;
use crate::cli::prelude::*;
use crate::edit::DiffLineKind;
use crate::replay::plan::{PlanLine, PlanLineKind, PlanSheet};
use crate::tui::wrap;

/// How the output can be shown.
#[derive(Clone, Copy)]
struct SheetLook {
    width: Option<u16>,
    has_colors: bool,
    is_ascii: bool,
}

/// Prints to stdout, or to stderr where that is kept for JSON. Refusals are left for [`check_refusals`].
pub fn print_sheet(sheet: &PlanSheet, config: &Config, as_json: bool) -> Outcome {
    let is_terminal = if as_json { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() };
    let width = is_terminal.then(crossterm::terminal::size).and_then(Result::ok).map(|(width, _)| width);
    let has_colors = is_terminal && config.screen.colors() != Colors::None;
    let text =
        SheetLook { width: width.filter(|width| *width >= 40), has_colors, is_ascii: config.screen.ascii }.text(sheet);
    match as_json {
        true => drop(std::io::stderr().write_all(text.as_bytes())),
        false => std::io::stdout().write_all(text.as_bytes())?,
    }
    Ok(())
}

pub fn check_refusals(sheet: &PlanSheet) -> Outcome {
    match sheet.of_kind(PlanLineKind::Refusal).map(|line| clean(&line.text)).join("\n  ") {
        why if why.is_empty() || !sheet.has_work => Ok(()),
        why => Err(Failure::incomplete(format!("refused, and nothing was written:\n  {why}"))),
    }
}

impl SheetLook {
    fn text(self, sheet: &PlanSheet) -> String {
        let mut out = self.paint(Style::new().bold(), &sheet.headline);
        let table = sheet.table.fitted(self.width);
        if !table.is_empty() {
            out.extend(table.iter().map(|row| self.line(row)).chain(["\n".into()]));
        }
        out.extend(sheet.lines.iter().filter(|line| line.kind != PlanLineKind::Refusal).map(|line| self.line(line)));
        out
    }

    fn line(self, line: &PlanLine) -> String {
        let (style, stand_in) = match line.kind {
            PlanLineKind::Refusal => (AnsiColor::Red.on_default(), "x"),
            PlanLineKind::Risk => (AnsiColor::Yellow.on_default().bold(), "!"),
            PlanLineKind::Advice => (AnsiColor::Cyan.on_default(), "*"),
            _ => (Style::new(), "-"),
        };
        let lead = line.lead().replace(|sign: char| self.is_ascii && !sign.is_ascii(), stand_in);
        let whole = Line::from_iter([lead, clean(&line.text).into_owned()]);
        let rows = self.width.map_or_else(|| vec![whole.clone()], |width| wrap(&whole, width));
        let mut out = self.paint(style, &rows.iter().join("\n"));
        let Some(diff) = &line.diff else { return out };
        for line in &diff.lines {
            let style = match line.kind {
                DiffLineKind::Removed => AnsiColor::Red.on_default(),
                DiffLineKind::Added => AnsiColor::Green.on_default(),
                DiffLineKind::Context => Style::new(),
            };
            out += &format!("    {}", self.paint(style, &clean(&line.to_string())));
        }
        out + &String::from_iter(diff.left_out_note().map(|note| format!("    {note}\n")))
    }

    fn paint(self, style: Style, text: &str) -> String {
        if self.has_colors { format!("{style}{text}{style:#}\n") } else { format!("{text}\n") }
    }
}

#[test]
fn a_risk_comes_first_with_its_sign_and_colour_and_wraps_under_its_text() {
    let risk = PlanLineKind::Risk.line("Other groups", "audit will get these records \x1b[2J again");
    let sheet = PlanSheet::new("Send 3 records", true, vec![PlanLineKind::Routine.line("Pace", "slow"), risk]);
    let piped = SheetLook { width: None, has_colors: false, is_ascii: true };
    assert_eq!(
        piped.text(&sheet),
        "Send 3 records\n! Other groups  audit will get these records \\x1b[2J again\n  Pace          slow\n"
    );
    let on_terminal = SheetLook { width: Some(44), has_colors: true, is_ascii: false }.text(&sheet);
    assert!(
        on_terminal.contains("\x1b[33m▲ Other groups  audit will get these records\n                \\x1b[2J again")
    );
}
