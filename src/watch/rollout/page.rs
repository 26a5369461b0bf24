//! Reads a metrics page as it arrives, through prometheus-parse, shielding it from what it mishandles.
//!
//! The parser splits labels at every `,`, `=` and `}`, leaves escapes in, and skips some valid lines without a word.
//! So it gets each line that matters in a plain form, with numbers standing in for the label values.

use prometheus_parse::{Scrape, Value};

use super::reading::{Reading, is_count};
use crate::formats::posthog::metrics::{Metric, Names, is_name_byte};

const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PageError {
    #[error("this is a web page, not metrics; check the URL's path and any login in front of it")]
    Html,
    #[error("line {0} is not a metric; check the URL's path")]
    Malformed(usize),
    #[error("line {0} is longer than 1 MiB")]
    LongLine(usize),
    #[error("line {0} gives a counter a value that is no count")]
    NotACount(usize),
    #[error("the page is cut off in line {0}")]
    CutOff(usize),
    #[error("the page has no samples")]
    Empty,
}

pub struct PageReader<'a> {
    names: &'a Names,
    reading: Reading,
    unfinished: Vec<u8>,
    lines: usize,
    has_samples: bool,
    fault: Option<PageError>,
}

impl<'a> PageReader<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, reading: Reading::default(), unfinished: Vec::new(), lines: 0, has_samples: false, fault: None }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        if self.fault.is_none() {
            self.fault = self.split(chunk).err();
        }
    }

    /// The format ends every line with a line feed, and a number that lacks one may have lost digits.
    pub fn finish(self) -> Result<Reading, PageError> {
        let rest = self.unfinished.trim_ascii();
        match self.fault {
            Some(fault) => Err(fault),
            None if rest.starts_with(b"<") => Err(PageError::Html),
            None if !rest.is_empty() && rest != b"# EOF" => Err(PageError::CutOff(self.lines + 1)),
            None if !self.has_samples => Err(PageError::Empty),
            None => Ok(self.reading),
        }
    }

    fn split(&mut self, chunk: &[u8]) -> Result<(), PageError> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            if self.unfinished.is_empty() {
                self.line(&chunk[start..end])?;
            } else {
                let mut line = std::mem::take(&mut self.unfinished);
                line.extend_from_slice(&chunk[start..end]);
                self.line(&line)?;
            }
            start = end + 1;
        }
        self.unfinished.extend_from_slice(&chunk[start..]);
        if self.unfinished.len() > MAX_LINE_BYTES { Err(PageError::LongLine(self.lines + 1)) } else { Ok(()) }
    }

    fn line(&mut self, line: &[u8]) -> Result<(), PageError> {
        self.lines += 1;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let (name, rest) = line.split_at(line.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(line.len()));
        match line.first() {
            None | Some(b'#') => return Ok(()),
            Some(b'<') => return Err(PageError::Html),
            Some(_) if name.is_empty() => return Err(PageError::Malformed(self.lines)),
            Some(_) => {}
        }
        // Of a page's thousands of series a dozen matter. One more is parsed to show that this is a metrics page.
        let metric = self.names.find(name);
        if metric.is_some() || !self.has_samples {
            self.sample(metric, &String::from_utf8_lossy(rest))?;
            self.has_samples = true;
        }
        Ok(())
    }

    fn sample(&mut self, metric: Option<Metric>, rest: &str) -> Result<(), PageError> {
        let malformed = PageError::Malformed(self.lines);
        let (plain, values) = shield(rest).ok_or(malformed.clone())?;
        let parsed = Scrape::parse(std::iter::once(Ok(plain))).ok().and_then(|mut page| page.samples.pop());
        let Some((Value::Untyped(value), labels)) = parsed.map(|sample| (sample.value, sample.labels)) else {
            return Err(malformed);
        };
        let label = |name: &str| Some(values.get(labels.get(name)?.parse::<usize>().ok()?)?.as_str());
        match metric {
            Some(_) if !is_count(value) => return Err(PageError::NotACount(self.lines)),
            Some(metric) => self.reading.add(metric, label, value),
            None => {}
        }
        Ok(())
    }
}

/// Rewrites what follows a metric's name as a line that the parser reads well, and gives the label values apart.
fn shield(rest: &str) -> Option<(String, Vec<String>)> {
    let Some(inside) = rest.trim_start().strip_prefix('{') else {
        return Some((format!("m{rest}"), Vec::new()));
    };
    let (mut labels, mut values) = (String::new(), Vec::new());
    let mut chars = inside.chars();
    loop {
        match chars.next()? {
            '}' if labels.is_empty() => return Some((format!("m {}", chars.as_str()), values)),
            '}' => return Some((format!("m{{{labels}}} {}", chars.as_str()), values)),
            '"' => {
                labels.push_str(&values.len().to_string());
                values.push(unquote(&mut chars)?);
            }
            ' ' | '\t' => {}
            other => labels.push(other),
        }
    }
}

fn unquote(chars: &mut std::str::Chars) -> Option<String> {
    let mut value = String::new();
    loop {
        match chars.next()? {
            '"' => return Some(value),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('\\' | '"') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests;
