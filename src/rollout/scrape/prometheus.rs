//! Reads the pods' raw samples from a Prometheus server, starting with the hour before launch.
//!
//! `increase()` extrapolates, and misses the first count of a labelled counter. Raw samples are turned back into the
//! scrapes that they were, and go through the same arithmetic as a direct scrape.

use url::Url;

use crate::http::{Http, shown};
use crate::rollout::fleet::Fleet;
use crate::rollout::reading::{
    Counter, ErrorTexts, MAX_ERROR_TEXTS, Metric, MetricNames, Reading, SKIPPED_ON_PURPOSE, is_count,
};
use crate::rollout::settings::{Endpoint, Metrics, Selector};
use crate::runtime::LONGEST_WINDOW;
use crate::runtime::prelude::*;

/// The most time that one query spans, which bounds its reply.
const SLICE: Millis = 5 * 60_000;
/// A sample is stamped when its scrape begins and stored when that ends, so each query looks back over the last.
const OVERLAP: Millis = 60_000;
/// Clocks that differ by less are taken to agree, since the difference is then mostly the reply's own delay.
const SAME_CLOCK: Millis = 2000;

pub struct Prometheus {
    http: Http,
    server: Url,
    queries: Queries,
    /// On the server's clock.
    read_to: Option<Millis>,
    /// Our clock less the server's.
    skew: Option<Millis>,
}

impl Prometheus {
    pub fn new(http: Http, server: &Endpoint, selector: &Selector, settings: &Metrics) -> Self {
        let (names, pod_label) = (settings.names.clone(), settings.pod_label.clone());
        let queries = Queries { names, selector: selector.0.clone(), pod_label };
        Self { http, server: server.url.clone(), queries, read_to: None, skew: None }
    }

    pub async fn round(&mut self, settings: &Metrics, fleet: &mut Fleet) {
        let fault = self.catch_up(settings, fleet).await.err();
        fleet.set_fault(fault.map(|error| format!("{}: {error}", shown(&self.server))));
    }

    async fn catch_up(&mut self, settings: &Metrics, fleet: &mut Fleet) -> Result<()> {
        let asked = now();
        let targets = self.query(settings, &self.queries.targets(), None).await?;
        let Some((end, _)) = targets.first().and_then(|series| series.points().next()) else {
            fleet.end_round(now(), |_| false);
            return Err(anyhow!("{} matches no target; check the selector", self.queries.targets()));
        };
        let listed: HashSet<_> = targets.iter().filter_map(|series| self.queries.pod(series)).collect();
        ensure!(listed.len() == targets.len(), "the label {} does not tell the pods apart", self.queries.pod_label);
        let skew = *self.skew.get_or_insert(Some(asked - end).filter(|skew| skew.abs() > SAME_CLOCK).unwrap_or(0));
        let oldest = end - LONGEST_WINDOW.as_millis() as Millis;
        loop {
            let from = self.read_to.unwrap_or(oldest).clamp(oldest, end);
            let to = end.min(from + SLICE);
            let samples = self.query(settings, &self.queries.samples(to - from + OVERLAP), Some(to)).await?;
            let mut scrapes = self.queries.scrapes(&samples);
            if to == end {
                let by_pod = self.query(settings, &self.queries.errors_by_pod(), Some(to)).await?;
                self.queries.add_errors(&mut scrapes, &by_pod);
                let by_text = self.query(settings, &self.queries.errors_by_text(), Some(to)).await?;
                fleet.errors = Some(error_texts(&by_text));
            }
            let seen: HashSet<_> = scrapes.keys().map(|(pod, _)| pod.clone()).collect();
            // The overlap repeats scrapes of pods that have since been forgotten.
            let is_new = |pod: &str, at| Some(at) > self.read_to || listed.contains(pod) || fleet.knows(pod);
            let mut scrapes: Vec<_> = scrapes.into_iter().filter(|((pod, at), _)| is_new(pod, *at)).collect();
            scrapes.sort_by_key(|((_, at), _)| *at);
            for ((pod, at), scrape) in scrapes {
                fleet.observe(&pod, at + skew, scrape);
            }
            fleet.end_round(to + skew, |pod| listed.contains(pod) || (to < end && seen.contains(pod)));
            self.read_to = Some(to);
            if to == end {
                listed.iter().for_each(|pod| fleet.list(pod));
                return Ok(());
            }
        }
    }

    async fn query(&self, settings: &Metrics, query: &str, at: Option<Millis>) -> Result<Vec<Series>> {
        let mut url = self.server.clone();
        url.set_path(&format!("{}/api/v1/query", self.server.path().trim_end_matches('/')));
        let time = at.map(|at| format!("{:.3}", at as f64 / 1000.0));
        let request = self.http.get(url).query(&[("query", Some(query)), ("time", time.as_deref())]);
        let body = self.http.send(request).await?.bytes(settings.max_size.0).await?;
        read_reply(&body)
    }
}

/// The pods of one deployment, as Prometheus knows them.
#[derive(Clone, Debug)]
struct Queries {
    names: MetricNames,
    selector: String,
    pod_label: String,
}

type Scrapes = BTreeMap<(String, Millis), Result<Reading, String>>;

impl Queries {
    fn targets(&self) -> String {
        format!("up{{{}}}", self.selector)
    }

    /// Parse errors are left out: their label is unbounded, so the server adds them up instead.
    fn samples(&self, span: Millis) -> String {
        let names = self.names.0.iter().filter(|(metric, _)| **metric != Metric::ParseError).map(|(_, name)| name);
        format!("{{__name__=~\"up|{}\",{}}}[{span}ms]", names.format("|"), self.selector)
    }

    fn errors_by_pod(&self) -> String {
        let (name, selector) = (self.names.get(Metric::ParseError), &self.selector);
        format!("sum by ({}) ({name}{{{selector},error!=\"{SKIPPED_ON_PURPOSE}\"}})", self.pod_label)
    }

    fn errors_by_text(&self) -> String {
        format!("topk({MAX_ERROR_TEXTS}, sum by (error) ({}{{{}}}))", self.names.get(Metric::ParseError), self.selector)
    }

    fn pod<'a>(&self, series: &'a Series) -> Option<&'a str> {
        series.label(&self.pod_label)
    }

    /// Every sample of one scrape has the same timestamp, `up` included.
    fn scrapes(&self, samples: &[Series]) -> Scrapes {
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
    fn add_errors(&self, scrapes: &mut Scrapes, by_pod: &[Series]) {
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

fn error_texts(by_text: &[Series]) -> ErrorTexts {
    let mut texts = ErrorTexts::default();
    for series in by_text {
        let counts = series.points().map(|(_, count)| count).filter(|count| is_count(*count));
        counts.for_each(|count| texts.add(series.label("error").unwrap_or_default(), count as u64));
    }
    texts
}

#[derive(Debug, Deserialize)]
struct Series {
    metric: HashMap<String, String>,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Series {
    fn label(&self, name: &str) -> Option<&str> {
        self.metric.get(name).map(String::as_str)
    }

    fn points(&self) -> impl Iterator<Item = (Millis, f64)> {
        let point = |(at, value): &(f64, String)| ((at * 1000.0).round() as Millis, value.parse().unwrap_or(f64::NAN));
        self.value.iter().chain(&self.values).map(point)
    }
}

/// Reads a reply of the query API. A reply with warnings may lack series, so it is refused.
fn read_reply(body: &[u8]) -> Result<Vec<Series>> {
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
    let foreign = "the reply is not that of Prometheus's query API; give the server's base URL";
    let PrometheusReply { data, warnings } = serde_json::from_slice(body).or(Err(anyhow!(foreign)))?;
    ensure!(warnings.is_empty(), "a partial answer: {}", warnings.join("; "));
    Ok(data.result)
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
        let partial = br#"{"data":{"result":[]},"warnings":["store down"]}"#;
        assert!(read_reply(partial).unwrap_err().to_string().contains("store down"));
        assert!(read_reply(b"<html>").unwrap_err().to_string().contains("base URL"));
    }
}
