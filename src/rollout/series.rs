//! PromQL's series selectors, judged here so that a pod's page and Prometheus's samples give the same answer.

use std::sync::LazyLock;

use regex::Regex;

use crate::runtime::prelude::*;

/// A matcher's label, operator and quoted value.
pub const LABEL_MATCHER: &str = r#"\s*(\w+)\s*(=~|!~|!=|=)\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)\s*"#;
/// Which labels were seen is kept in the bits of one number.
const MOST_MATCHERS: usize = 16;
const HOW_TO_WRITE: &str = "expected a metric's name and any labels, such as 'events_total{format=\"v2\"}'";

static START: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(&format!("^{LABEL_MATCHER},?")));

#[derive(Clone, Debug)]
struct LabelMatcher {
    label: String,
    pattern: Regex,
    is_negated: bool,
}

#[derive(Clone, Debug, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
#[display("{text}")]
pub struct SeriesSelector {
    text: String,
    pub metric: String,
    matchers: Vec<LabelMatcher>,
}

impl SeriesSelector {
    /// Reads the selector at the start of `rest`, and moves past it.
    pub fn take(rest: &mut &str) -> Result<Self, String> {
        let text = rest.trim_start();
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_:.".contains(c);
        let (metric, mut after) = text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()));
        if metric.is_empty() || metric.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(HOW_TO_WRITE.into());
        }
        let mut matchers = Vec::new();
        if let Some(inside) = after.trim_start().strip_prefix('{') {
            after = inside;
            while let Some(found) = START.as_ref().ok().and_then(|start| start.captures(after)) {
                let (all, [label, operator, quoted]) = found.extract();
                matchers.push(LabelMatcher::new(label, operator, quoted)?);
                after = &after[all.len()..];
            }
            after = after.trim_start().strip_prefix('}').ok_or(HOW_TO_WRITE)?;
        }
        if matchers.len() > MOST_MATCHERS {
            return Err(format!("a selector has at most {MOST_MATCHERS} labels"));
        }
        *rest = after;
        Ok(Self { text: text[..text.len() - after.len()].to_owned(), metric: metric.to_owned(), matchers })
    }

    /// The same labels on a histogram's `_sum` or `_count`.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let metric = format!("{}{suffix}", self.metric);
        Self { text: self.text.replacen(&self.metric, &metric, 1), metric, matchers: self.matchers.clone() }
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.matchers.iter().map(|matcher| matcher.label.as_str())
    }

    /// As in PromQL, a missing label is an empty one.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.matchers.iter().all(|matcher| matcher.holds(&label))
    }

    /// As `matches`, by only those matchers that `other` has too.
    pub fn matches_like<'a>(&self, other: &Self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let is_shared = |own: &&LabelMatcher| other.matchers.iter().any(|other| other.key() == own.key());
        self.matchers.iter().filter(is_shared).all(|matcher| matcher.holds(&label))
    }
}

impl LabelMatcher {
    fn holds<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.pattern.is_match(label(&self.label).unwrap_or_default()) != self.is_negated
    }

    fn key(&self) -> (&str, &str, bool) {
        (&self.label, self.pattern.as_str(), self.is_negated)
    }

    fn new(label: &str, operator: &str, quoted: &str) -> Result<Self, String> {
        let (mut value, mut chars) = (String::new(), quoted[1..quoted.len() - 1].chars());
        while let Some(c) = chars.next() {
            match (c == '\\' && !quoted.starts_with('`')).then(|| chars.next()).flatten() {
                Some('n') => value.push('\n'),
                Some(escaped @ ('\\' | '"' | '\'')) => value.push(escaped),
                other => value.extend([c].into_iter().chain(other)),
            }
        }
        let source = if operator.ends_with('~') { value } else { regex::escape(&value) };
        let pattern = Regex::new(&source).and_then(|_| Regex::new(&format!("^(?s:{source})$")));
        let pattern = pattern.map_err(|_| format!("{quoted} is no regular expression"))?;
        Ok(Self { label: label.to_owned(), pattern, is_negated: operator.starts_with('!') })
    }
}

impl std::str::FromStr for SeriesSelector {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let selector = Self::take(&mut text)?;
        if text.trim().is_empty() { Ok(selector) } else { Err(HOW_TO_WRITE.into()) }
    }
}

impl TryFrom<String> for SeriesSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A figure that a deploy should not raise.
#[derive(Clone, Debug, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
pub enum MetricSignal {
    #[display("{_0} / {_1}")]
    Ratio(SeriesSelector, SeriesSelector),
    #[display("mean({_0})")]
    Mean(SeriesSelector),
    #[display("rate({_0})")]
    Rate(SeriesSelector),
}

impl std::str::FromStr for MetricSignal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let inside =
            |function: &str| text.trim().strip_prefix(function)?.trim_start().strip_prefix('(')?.strip_suffix(')');
        match (inside("mean"), inside("rate")) {
            (Some(histogram), _) => Ok(Self::Mean(histogram.parse()?)),
            (_, Some(counter)) => Ok(Self::Rate(counter.parse()?)),
            _ => {
                let mut rest = text;
                let forms = "expected COUNTER / COUNTER, mean(HISTOGRAM) or rate(COUNTER)";
                let part = SeriesSelector::take(&mut rest)?;
                Ok(Self::Ratio(part, rest.trim_start().strip_prefix('/').ok_or(forms)?.parse()?))
            }
        }
    }
}

impl TryFrom<String> for MetricSignal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_promql_does() {
        let labels =
            |name: &str| [("status", "503"), ("path", "/a,b}\"")].iter().find(|it| it.0 == name).map(|it| it.1);
        for (selector, matches) in [
            ("m", true),
            (" m { } ", true),
            (r#"m{status="503",}"#, true),
            (r#"m{status="50"}"#, false),
            (r#"m{status=~"5.."}"#, true),
            (r#"m{status=~"0|4.."}"#, false),
            (r#"m{status=~'5\\d+', status!~`4\d+`}"#, true),
            (r#"m{path="/a,b}\""}"#, true),
            (r#"m{zone=""}"#, true),
            (r#"m{zone!="a"}"#, true),
            (r#"m{zone=~".+"}"#, false),
        ] {
            assert_eq!(selector.parse::<SeriesSelector>().unwrap().matches(labels), matches, "{selector}");
        }
    }

    #[test]
    fn anything_but_a_selector_is_refused() {
        for wrong in ["", "{a=\"b\"}", "m{a=b}", "m{a=\"b\"", "sum(m)", "m[5m]", "m or n", "m{a=~\")(\"}", "9m"] {
            assert!(wrong.parse::<SeriesSelector>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_signal_reads_back_as_it_was_written() {
        for text in [r#"errors{path="/a"} / all{path="/a"}"#, "mean(took_seconds{a='b'})", "rate(retries_total)"] {
            assert_eq!(text.parse::<MetricSignal>().unwrap().to_string(), text);
        }
        assert!("errors_total".parse::<MetricSignal>().unwrap_err().contains("COUNTER / COUNTER"));
    }
}
