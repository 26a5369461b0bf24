//! Asks a Prometheus server for the pods' raw samples, and turns its answers back into the scrapes that they were.
//!
//! `increase()` extrapolates, and misses the first count of a labelled counter. Raw samples go through the same
//! arithmetic as a direct scrape instead.

use super::metric_names::{Metric, MetricNames};
use super::reading::{Counter, ErrorTexts, MAX_ERROR_TEXTS, Reading, SKIPPED_ON_PURPOSE, is_count};
use crate::runtime::prelude::*;

/// The pods of one deployment, as Prometheus knows them.
#[derive(Clone, Debug)]
pub struct Queries {
    pub names: MetricNames,
    pub selector: String,
    pub pod_label: String,
}

pub type Scrapes = BTreeMap<(String, Millis), Result<Reading, String>>;

impl Queries {
    pub fn targets(&self) -> String {
        format!("up{{{}}}", self.selector)
    }

    /// Parse errors are left out: their label is unbounded, so the server adds them up instead.
    pub fn samples(&self, span: Millis) -> String {
        let names = self.names.0.iter().filter(|(metric, _)| **metric != Metric::ParseError);
        let names: Vec<_> = names.map(|(_, name)| name.as_str()).collect();
        format!("{{__name__=~\"up|{}\",{}}}[{span}ms]", names.join("|"), self.selector)
    }

    pub fn errors_by_pod(&self) -> String {
        let Self { names, selector, pod_label } = self;
        format!(
            "sum by ({pod_label}) ({}{{{selector},error!=\"{SKIPPED_ON_PURPOSE}\"}})",
            names.get(Metric::ParseError)
        )
    }

    pub fn errors_by_text(&self) -> String {
        format!("topk({MAX_ERROR_TEXTS}, sum by (error) ({}{{{}}}))", self.names.get(Metric::ParseError), self.selector)
    }

    pub fn pod<'a>(&self, series: &'a Series) -> Option<&'a str> {
        series.label(&self.pod_label)
    }

    /// Every sample of one scrape has the same timestamp, `up` included.
    pub fn scrapes(&self, samples: &[Series]) -> Scrapes {
        let mut scrapes = Scrapes::new();
        let (ups, others): (Vec<_>, Vec<_>) = samples.iter().partition(|series| series.label("__name__") == Some("up"));
        for (pod, series) in ups.into_iter().filter_map(|series| Some((self.pod(series)?, series))) {
            for (at, up) in series.points() {
                let blank = Reading { without_errors: true, ..Reading::default() };
                let scrape = if up == 1.0 { Ok(blank) } else { Err("Prometheus cannot scrape it".to_owned()) };
                scrapes.insert((pod.to_owned(), at), scrape);
            }
        }
        for series in others {
            let metric = series.label("__name__").and_then(|name| self.names.find(name.as_bytes()));
            let (Some(pod), Some(metric)) = (self.pod(series), metric) else { continue };
            for (at, value) in series.points() {
                let Some(scrape) = scrapes.get_mut(&(pod.to_owned(), at)) else { continue };
                if !is_count(value) {
                    *scrape = Err("a counter's value is no count".into());
                } else if let Ok(reading) = scrape
                    && let Err(why) = reading.add(metric, |name| series.label(name), value)
                {
                    *scrape = Err(why.to_string());
                }
            }
        }
        scrapes
    }

    /// Gives each pod's last scrape its parse errors.
    pub fn add_errors(&self, scrapes: &mut Scrapes, by_pod: &[Series]) {
        let totals = by_pod.iter().filter_map(|series| Some((self.pod(series)?, series.points().next()?.1)));
        let totals: HashMap<_, _> = totals.collect();
        let mut later = None;
        for ((pod, _), scrape) in scrapes.iter_mut().rev() {
            let total = totals.get(pod.as_str()).copied().unwrap_or_default();
            if let (true, Ok(reading)) = (later.replace(pod) != Some(pod) && is_count(total), scrape) {
                reading.counters[Counter::ParseErrors] = total;
                reading.without_errors = false;
            }
        }
    }
}

pub fn error_texts(by_text: &[Series]) -> ErrorTexts {
    let mut texts = ErrorTexts::default();
    for series in by_text {
        let counts = series.points().map(|(_, count)| count).filter(|count| is_count(*count));
        counts.for_each(|count| texts.add(series.label("error").unwrap_or_default(), count as u64));
    }
    texts
}

#[derive(Debug, Deserialize)]
pub struct Series {
    metric: HashMap<String, String>,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Series {
    fn label(&self, name: &str) -> Option<&str> {
        self.metric.get(name).map(String::as_str)
    }

    pub fn points(&self) -> impl Iterator<Item = (Millis, f64)> {
        let point = |(at, value): &(f64, String)| ((at * 1000.0).round() as Millis, value.parse().unwrap_or(f64::NAN));
        self.value.iter().chain(&self.values).map(point)
    }
}

/// Reads a reply of the query API. A reply with warnings may lack series, so it is refused.
pub fn read_reply(body: &[u8]) -> Result<Vec<Series>, String> {
    #[derive(Deserialize)]
    struct PrometheusReply {
        data: PrometheusData,
        #[serde(default)]
        warnings: Vec<String>,
    }
    #[derive(Deserialize)]
    struct PrometheusData {
        result: Vec<Series>,
    }
    match serde_json::from_slice::<PrometheusReply>(body) {
        Ok(PrometheusReply { warnings, .. }) if !warnings.is_empty() => {
            Err(format!("a partial answer: {}", warnings.join("; ")))
        }
        Ok(reply) => Ok(reply.data.result),
        Err(_) => Err("the reply is not that of Prometheus's query API; give the server's base URL".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn series(result: serde_json::Value) -> Vec<Series> {
        read_reply(json!({ "data": { "result": result } }).to_string().as_bytes()).unwrap()
    }

    fn queries() -> Queries {
        let names = MetricNames::default().or(&[(Metric::Source, "team_source")]);
        Queries { names, selector: "job=\"j\"".into(), pod_label: "instance".into() }
    }

    #[test]
    fn samples_become_the_scrapes_that_they_came_from() {
        let source = json!({ "__name__": "team_source", "instance": "a", "source": "body" });
        let up = json!([[1.001, "1"], [2, "0"], [3, "1"], [4, "1"]]);
        let mut scrapes = queries().scrapes(&series(json!([
            { "metric": source, "values": [[3, "NaN"], [4, "7"]] },
            { "metric": { "__name__": "up", "instance": "a" }, "values": up },
        ])));
        queries().add_errors(&mut scrapes, &series(json!([{ "metric": { "instance": "a" }, "value": [5, "2"] }])));
        let brief = |read: &Reading| (read.reports, read.counters[Counter::ParseErrors], read.without_errors);
        let found: Vec<_> = scrapes.iter().map(|((_, at), scrape)| (*at, scrape.as_ref().ok().map(brief))).collect();
        let (first, last) = (Some((false, 0.0, true)), Some((true, 2.0, false)));
        assert_eq!(found, [(1001, first), (2000, None), (3000, None), (4000, last)]);
    }

    #[test]
    fn a_count_whose_label_was_renamed_fails_its_scrape() {
        let source = json!({ "__name__": "team_source", "instance": "a", "source": "k8s", "exported_source": "body" });
        let scrapes = queries().scrapes(&series(json!([
            { "metric": source, "values": [[1, "7"]] },
            { "metric": { "__name__": "up", "instance": "a" }, "values": [[1, "1"]] },
        ])));
        assert!(scrapes[&("a".into(), 1000)].as_ref().unwrap_err().contains("neither `header` nor `body`"));
    }

    #[test]
    fn a_partial_or_foreign_reply_is_refused() {
        assert!(read_reply(br#"{"data":{"result":[]},"warnings":["store down"]}"#).unwrap_err().contains("store down"));
        assert!(read_reply(b"<html>").unwrap_err().contains("base URL"));
    }
}
