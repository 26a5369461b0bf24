//! Reads a metrics page as it arrives, through prometheus-parse, shielding it from what it mishandles.
//!
//! The parser splits labels at every `,`, `=` and `}`, leaves escapes in, knows no quoted names, and skips some
//! valid lines without a word. So it gets each line that matters in a plain form, with numbers standing in for the
//! label values.

use prometheus_parse::{Scrape, Value};

use super::catalog::MetricCatalog;
use super::pod_page::{PodPage, SampleError, WantedSeries};
use super::reading::{LabelError, is_name_byte};
use crate::runtime::prelude::*;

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
    #[error("line {0}: {1}")]
    Label(usize, LabelError),
    #[error("the page is cut off in line {0}")]
    CutOff(usize),
    #[error("the page has no samples")]
    Empty,
}

pub struct PageReader<'a> {
    wanted: &'a WantedSeries,
    page: PodPage,
    unfinished: Vec<u8>,
    lines: usize,
    has_samples: bool,
    /// The last name that did not matter. A metric's series come one after another.
    passed_over: Vec<u8>,
    fault: Option<PageError>,
}

impl<'a> PageReader<'a> {
    pub fn new(wanted: &'a WantedSeries, with_catalog: bool) -> Self {
        let page = PodPage { catalog: with_catalog.then(MetricCatalog::default), ..PodPage::new(wanted) };
        Self {
            wanted,
            page,
            unfinished: Vec::new(),
            lines: 0,
            has_samples: false,
            passed_over: Vec::new(),
            fault: None,
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        if self.fault.is_none() {
            self.fault = self.split(chunk).err();
        }
    }

    /// The format ends every line with a line feed, and a number that lacks one may have lost digits.
    pub fn finish(self) -> Result<PodPage, PageError> {
        let rest = self.unfinished.trim_ascii();
        match self.fault {
            Some(fault) => Err(fault),
            None if rest.starts_with(b"<") => Err(PageError::Html),
            None if !rest.is_empty() && rest != b"# EOF" => Err(PageError::CutOff(self.lines + 1)),
            None if !self.has_samples => Err(PageError::Empty),
            None => Ok(self.page),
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
        if !self.passed_over.is_empty() && matches!(line.strip_prefix(&*self.passed_over), Some([b'{' | b' ', ..])) {
            return Ok(());
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let (name, rest) = line.split_at(line.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(line.len()));
        match line.first() {
            None => return Ok(()),
            Some(b'#') => {
                self.comment(line);
                return Ok(());
            }
            Some(b'<') => return Err(PageError::Html),
            Some(_) => {}
        }
        // Of a page's thousands of series a dozen matter. One more is parsed to show that this is a metrics page.
        // A line that starts with no name has it inside its braces, so only parsing tells whether it matters.
        if name.is_empty() || self.wanted.has(name) || !self.has_samples {
            self.sample(name, &String::from_utf8_lossy(rest))?;
            self.has_samples = true;
        } else if self.page.catalog.is_none() {
            name.clone_into(&mut self.passed_over);
        } else if let Some(catalog) = &mut self.page.catalog
            && let Some(shielded) = shield(&String::from_utf8_lossy(rest))
        {
            catalog.add(&String::from_utf8_lossy(name), shielded.labels());
        }
        Ok(())
    }

    fn comment(&mut self, line: &[u8]) {
        if (self.page.catalog.is_some() || !self.wanted.selectors.is_empty())
            && let Some(declared) = line.strip_prefix(b"# TYPE ").map(String::from_utf8_lossy)
            && let Some((metric, kind)) = declared.split_whitespace().collect_tuple()
        {
            self.page.declare(self.wanted, metric.trim_matches('"'), kind);
        }
    }

    fn sample(&mut self, name: &[u8], rest: &str) -> Result<(), PageError> {
        let malformed = PageError::Malformed(self.lines);
        let mut shielded = shield(rest).ok_or(malformed.clone())?;
        let metric = match (name, shielded.quoted_name.take()) {
            ([], Some(name)) => name.into(),
            ([_, ..], None) => String::from_utf8_lossy(name),
            _ => return Err(malformed),
        };
        self.page.catalog.iter_mut().for_each(|catalog| catalog.add(&metric, shielded.labels()));
        let Shielded { line, values, .. } = shielded;
        let parsed = Scrape::parse(std::iter::once(Ok(line))).ok().and_then(|mut page| page.samples.pop());
        let Some((Value::Untyped(value), labels)) = parsed.map(|sample| (sample.value, sample.labels)) else {
            return Err(malformed);
        };
        let label = |name: &str| Some(values.get(labels.get(name)?.parse::<usize>().ok()?)?.as_str());
        self.page.add(self.wanted, &metric, label, value).map_err(|why| match why {
            SampleError::NotACount => PageError::NotACount(self.lines),
            SampleError::Label(why) => PageError::Label(self.lines, why),
        })
    }
}

/// What follows a metric's name, rewritten for the parser.
#[derive(Default)]
struct Shielded {
    /// Each label's value is its place in `values`.
    line: String,
    /// The metric's name, where it stands inside the braces: `{"a.b",label="x"} 1`.
    quoted_name: Option<String>,
    values: Vec<String>,
    /// Each label's place in `values`.
    places: BTreeMap<String, usize>,
}

impl Shielded {
    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.places.iter().map(|(name, place)| (name.as_str(), self.values[*place].as_str()))
    }
}

/// `None` unless every label is well formed, since the parser would drop one that is not without a word.
fn shield(rest: &str) -> Option<Shielded> {
    let Some(mut rest) = rest.trim_start().strip_prefix('{') else {
        return Some(Shielded { line: format!("m{rest}"), ..Shielded::default() });
    };
    let (mut shielded, mut labels) = (Shielded::default(), BTreeMap::new());
    while !eat(&mut rest, '}') {
        let is_quoted = eat(&mut rest, '"');
        let name = if is_quoted { unquote(&mut rest) } else { bare_name(&mut rest) }?;
        let is_repeat = if eat(&mut rest, '=') {
            shielded.values.push(eat(&mut rest, '"').then(|| unquote(&mut rest))??);
            labels.insert(name, shielded.values.len() - 1).is_some()
        } else {
            shielded.quoted_name.replace(is_quoted.then_some(name)?).is_some()
        };
        if is_repeat || !(eat(&mut rest, ',') || rest.starts_with('}')) {
            return None;
        }
    }
    // A label that needs its quotes is none of those that are read.
    let plain = labels.iter().filter(|(name, _)| name.bytes().all(is_name_byte));
    let plain = plain.map(|(name, place)| format!("{name}=\"{place}\"")).join(",");
    shielded.line = if plain.is_empty() { format!("m {rest}") } else { format!("m{{{plain}}} {rest}") };
    Some(Shielded { places: labels, ..shielded })
}

/// Moves past white space, and past `wanted` if that is next.
fn eat(rest: &mut &str, wanted: char) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(wanted).map(|after| *rest = after).is_some()
}

fn bare_name(rest: &mut &str) -> Option<String> {
    let (name, after) = rest.split_at(rest.bytes().position(|byte| !is_name_byte(byte))?);
    *rest = after;
    (!name.is_empty()).then(|| name.to_owned())
}

/// Reads a string from after its opening quote.
fn unquote(rest: &mut &str) -> Option<String> {
    let (mut value, mut chars) = (String::new(), rest.chars());
    loop {
        match chars.next()? {
            '"' => break,
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('\\' | '"') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    *rest = chars.as_str();
    Some(value)
}

#[cfg(test)]
mod tests;
