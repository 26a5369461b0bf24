//! The dashboard's log: the latest lines in memory for the Log view, and all of them in a file if one is named.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::tui::prelude::*;

const KEPT_LINES: usize = 1000;
const LONGEST_LINE: usize = 2000;

/// Newest first.
static ENTRIES: Mutex<VecDeque<LogLine>> = Mutex::new(VecDeque::new());

#[derive(Clone, Debug)]
struct LogLine {
    number: u64,
    at: Millis,
    level: Level,
    text: String,
}

pub fn open(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open the log file {}", path.display()))
}

pub fn install(path: Option<&Path>) -> Result<()> {
    let logger = Logger(path.map(open).transpose()?);
    log::set_max_level(LevelFilter::Info);
    log::set_logger(Box::leak(Box::new(logger))).ok().context("a logger is already installed")
}

struct Logger(Option<File>);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // AWS's signer logs what it signs, and what its parsers could not read.
        metadata.level() <= log::max_level() && !metadata.target().starts_with("reqsign")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (at, level) = (now(), record.level());
        let text = text::clean(&text::shorten(&record.args().to_string(), LONGEST_LINE)).into_owned();
        if let Some(mut file) = self.0.as_ref() {
            // A full disk must not take the dashboard down, and the view still has the line.
            let _ = file.write_all(format!("{} {level:<5} {text}\n", text::time(at)).as_bytes());
        }
        let mut entries = ENTRIES.lock();
        let number = entries.front().map_or(0, |entry| entry.number + 1);
        entries.truncate(KEPT_LINES - 1);
        entries.push_front(LogLine { number, at, level, text });
    }

    fn flush(&self) {}
}

#[derive(Default)]
pub struct Logs {
    entries: Vec<LogLine>,
    table: Table<u64>,
}

impl View for Logs {
    fn title(&self) -> String {
        "Log".into()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        if !cx.frozen || self.entries.is_empty() {
            let was_newest = self.table.selected() == self.entries.first().map(|entry| &entry.number);
            self.entries = ENTRIES.lock().iter().cloned().collect();
            if let Some(newest) = self.entries.first().filter(|_| was_newest) {
                self.table.select(newest.number);
            }
        }
        false
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        if self.entries.is_empty() {
            return notice(panel(area, buf, theme, "Log"), buf, theme, "Nothing has been logged.");
        }
        let [list, detail] = vertical![*=1, ==(area.height / 3).min(8)].areas(area);
        let columns = [Column::left("Time", 9), Column::left("Level", 5), Column::fill("Message", 1)];
        let inside = panel(list, buf, theme, "Log");
        let cells = |entry: &LogLine| {
            let style = match entry.level {
                Level::Error => theme.bad,
                Level::Warn => theme.warn,
                _ => theme.dim,
            };
            let level = Line::styled(entry.level.as_str().to_lowercase(), style);
            vec![Line::styled(text::clock(entry.at), theme.dim), level, entry.text.clone().into()]
        };
        self.table.draw(inside, buf, theme, &columns, &self.entries, |entry| entry.number, cells);
        if let Some(entry) = self.table.pick(&self.entries, |entry| entry.number) {
            let inside = panel(detail, buf, theme, text::time(entry.at));
            lines(inside, buf, wrap(&Line::raw(&entry.text), inside.width));
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        vec![Action::Copy.hint()]
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if action != Action::Copy {
            self.table.act(action);
        } else if let Some(entry) = self.table.pick(&self.entries, |entry| entry.number) {
            cx.copy(&entry.text);
        }
    }
}
