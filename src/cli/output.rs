//! Results to stdout and everything else to stderr, with no escape sequence from a record in either.

use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};

use super::failure::{Failure, Outcome};
use crate::runtime::prelude::*;
use crate::runtime::{Progress, Report};

/// Prints a result, of any number of lines.
pub fn print(lines: impl AsRef<str>) -> Outcome {
    Ok(writeln!(std::io::stdout().lock(), "{}", text::clean_lines(lines.as_ref()))?)
}

/// Prints a remark. A terminal that has gone is no reason to stop.
pub fn note(lines: impl AsRef<str>) {
    drop(writeln!(std::io::stderr().lock(), "{}", text::clean_lines(lines.as_ref())));
}

/// Prints a result, or a remark where stdout is kept for JSON.
pub fn aside(json: bool, lines: impl AsRef<str>) -> Outcome {
    if !json {
        return print(lines);
    }
    note(lines);
    Ok(())
}

pub fn json(value: &impl Serialize) -> Outcome {
    let json = serde_json::to_string_pretty(value).map_err(Failure::incomplete)?;
    Ok(writeln!(std::io::stdout().lock(), "{}", text::clean_json(&json))?)
}

/// Prints a report: its facts for `--json`, and otherwise its text.
pub fn report(report: &impl Report, as_json: bool) -> Outcome {
    if as_json { json(report) } else { print(report.text()) }
}

/// A line of progress on stderr, drawn only on a terminal.
pub struct Meter(ProgressBar);

impl Meter {
    pub fn new() -> Self {
        Self(ProgressBar::no_length())
    }

    pub fn show(&self, progress: &Progress) {
        let template = match progress.total {
            Some(_) => "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left",
            None => "{spinner} {wide_msg}",
        };
        self.0.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        self.0.set_message(text::clean(&progress.label).into_owned());
        let is_new_work = self.0.length() != Some(progress.total.unwrap_or(0));
        self.0.set_length(progress.total.unwrap_or(0));
        self.0.set_position(progress.done);
        // What was done before this work was first shown says nothing of its pace.
        if is_new_work {
            self.0.reset_eta();
        }
        self.0.tick();
    }

    pub fn is_hidden(&self) -> bool {
        self.0.is_hidden()
    }

    /// Prints a remark above the line.
    pub fn note(&self, lines: impl AsRef<str>) {
        self.0.suspend(|| note(lines));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Waits for a task, and shows its progress.
pub fn wait_for<T>(task: &Task<T>) -> anyhow::Result<T> {
    let meter = Meter::new();
    loop {
        match task.wait(Duration::from_millis(100)) {
            Some(answer) => return answer,
            None => meter.show(&task.progress()),
        }
    }
}
