//! The dashboard's log: the latest lines in memory for the Log view, and all of them in a file if one is named.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::runtime::prelude::*;

const KEPT_LINES: usize = 1000;
const LONGEST_LINE: usize = 2000;

static ENTRIES: Mutex<VecDeque<LogLine>> = Mutex::new(VecDeque::new());

#[derive(Clone, Debug)]
pub struct LogLine {
    pub number: u64,
    pub at: Millis,
    pub level: Level,
    pub text: String,
}

/// The kept lines, newest first.
pub fn entries() -> Vec<LogLine> {
    ENTRIES.lock().iter().cloned().collect()
}

pub fn install(path: Option<&Path>) -> Result<()> {
    let open = |path: &Path| {
        let file = File::options().create(true).append(true).mode(0o600).open(path);
        file.with_context(|| format!("cannot open the log file {}", path.display()))
    };
    let logger = Logger { file: path.map(open).transpose()? };
    log::set_max_level(LevelFilter::Info);
    log::set_logger(Box::leak(Box::new(logger))).ok().context("a logger is already installed")
}

struct Logger {
    file: Option<File>,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record) {
        let (at, level) = (now(), record.level());
        let text = text::clean(&text::shorten(&record.args().to_string(), LONGEST_LINE)).into_owned();
        if let Some(mut file) = self.file.as_ref() {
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
