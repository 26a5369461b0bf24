//! Reads the pods' raw samples from a Prometheus server, starting with the hour before launch.
//!
//! `increase()` extrapolates, and misses the first count of a labelled counter. Raw samples are turned back into the
//! scrapes that they were, and go through the same arithmetic as a direct scrape.

use url::Url;

use crate::http::{Http, shown};
use crate::rollout::catalog::MetricCatalog;
use crate::rollout::pod_page::{PodPage, WantedSeries};
use crate::rollout::pod_set::PodSet;
use crate::rollout::reading::{Counter, ErrorTexts, MAX_ERROR_TEXTS, Metric, SKIPPED_ON_PURPOSE, is_count};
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
    /// How far the rollouts have had the samples. It is further than `read_to` while a new signal's past is read.
    counted_to: Option<Millis>,
    /// Our clock less the server's.
    skew: Option<Millis>,
}

impl Prometheus {
    pub fn new(http: Http, server: &Endpoint, selector: &Selector, settings: &Metrics) -> Self {
        let (wanted, pod_label) = (WantedSeries::default(), settings.pod_label.clone());
        let queries = Queries { wanted, selector: selector.0.clone(), pod_label };
        Self { http, server: server.url.clone(), queries, read_to: None, counted_to: None, skew: None }
    }

    pub async fn round(&mut self, settings: &Metrics, fleet: &mut PodSet, has_new_signal: bool) {
        self.queries.wanted = fleet.wanted();
        self.read_to = self.read_to.filter(|_| !has_new_signal);
        let fault = self.catch_up(settings, fleet).await.err();
        fleet.set_fault(fault.map(|error| format!("{}: {error}", shown(&self.server))));
    }

    /// The catalog only helps to pick and to spell, so the round goes on without it.
    async fn catalogue(&self, settings: &Metrics, fleet: &mut PodSet, targets: &[Series]) {
        let up = targets.iter().filter(|target| target.points().any(|(_, up)| up == 1.0));
        let pods = Vec::from_iter(up.filter_map(|target| self.queries.pod(target)));
        let Some(place) = fleet.pod_to_catalogue(now(), pods.len()) else { return };
        let all = self.query(settings, &self.queries.all_of(pods[place]), None).await;
        let mut catalog = MetricCatalog::default();
        for series in all.inspect_err(|error| log::debug!("cannot list a pod's metrics: {error}")).iter().flatten() {
            let labels = series.metric.iter().map(|(label, value)| (label.as_str(), value.as_str()));
            catalog.add(series.name(), labels.filter(|(label, _)| *label != "__name__"));
        }
        fleet.add_to_catalog(now(), catalog);
    }

    async fn catch_up(&mut self, settings: &Metrics, fleet: &mut PodSet) -> Result<()> {
        let asked = now();
        let targets = self.query(settings, &self.queries.targets(), None).await?;
        let Some((end, _)) = targets.first().and_then(|series| series.points().next()) else {
            fleet.end_round(now(), |_| false);
            return Err(anyhow!("{} matches no target; check the selector", self.queries.targets()));
        };
        let listed: HashSet<_> = targets.iter().filter_map(|series| self.queries.pod(series)).collect();
        ensure!(listed.len() == targets.len(), "the label {} does not tell the pods apart", self.queries.pod_label);
        let skew = *self.skew.get_or_insert(Some(asked - end).filter(|skew| skew.abs() > SAME_CLOCK).unwrap_or(0));
        self.catalogue(settings, fleet, &targets).await;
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
                fleet.set_parse_errors(error_texts(&by_text));
            }
            let seen: HashSet<_> = scrapes.keys().map(|(pod, _)| pod.clone()).collect();
            // The overlap repeats scrapes of pods that have since been forgotten.
            let (is_repeat, had_until) = (self.read_to < self.counted_to, self.counted_to);
            for ((pod, at), scrape) in scrapes.into_iter().sorted_by_key(|((_, at), _)| *at) {
                if Some(at) > had_until || (!is_repeat && (listed.contains(pod.as_str()) || fleet.knows(&pod))) {
                    fleet.observe(&pod, at + skew, scrape);
                } else if let Ok(page) = scrape {
                    fleet.observe_signals(&pod, at + skew, &page);
                }
            }
            if Some(to) >= had_until {
                fleet.end_round(to + skew, |pod| listed.contains(pod) || (to < end && seen.contains(pod)));
                self.counted_to = Some(to);
            }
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
    wanted: WantedSeries,
    selector: String,
    pod_label: String,
}

type Scrapes = BTreeMap<(String, Millis), Result<PodPage, String>>;

impl Queries {
    fn targets(&self) -> String {
        format!("up{{{}}}", self.selector)
    }

    /// Parse errors are left out: their label is unbounded, so the server adds them up instead.
    fn samples(&self, span: Millis) -> String {
        let WantedSeries { names, selectors, .. } = &self.wanted;
        let names = names.0.iter().filter(|(metric, _)| **metric != Metric::ParseError).map(|(_, name)| name);
        let names = names.chain(selectors.iter().map(|selector| &selector.metric)).unique();
        format!("{{__name__=~\"up|{}\",{}}}[{span}ms]", names.format("|"), self.selector)
    }

    fn all_of(&self, pod: &str) -> String {
        format!("{{{},{}={}}}", self.selector, self.pod_label, serde_json::Value::from(pod))
    }

    fn errors_by_pod(&self) -> String {
        let (name, selector) = (self.wanted.names.get(Metric::ParseError), &self.selector);
        format!("sum by ({}) ({name}{{{selector},error!=\"{SKIPPED_ON_PURPOSE}\"}})", self.pod_label)
    }

    fn errors_by_text(&self) -> String {
        format!(
            "topk({MAX_ERROR_TEXTS}, sum by (error) ({}{{{}}}))",
            self.wanted.names.get(Metric::ParseError),
            self.selector
        )
    }

    fn pod<'a>(&self, series: &'a Series) -> Option<&'a str> {
        series.label(&self.pod_label)
    }

    /// Every sample of one scrape has the same timestamp, `up` included.
    fn scrapes(&self, samples: &[Series]) -> Scrapes {
        let mut scrapes = Scrapes::new();
        let ups = samples.iter().filter(|series| series.name() == "up");
        for (pod, series) in ups.filter_map(|series| Some((self.pod(series)?, series))) {
            for (at, up) in series.points() {
                let mut blank = PodPage::new(&self.wanted);
                blank.reading.without_errors = true;
                let scrape = if up == 1.0 { Ok(blank) } else { Err("Prometheus cannot scrape it".to_owned()) };
                scrapes.insert((pod.to_owned(), at), scrape);
            }
        }
        for series in samples.iter().filter(|series| self.wanted.has(series.name().as_bytes())) {
            let Some(pod) = self.pod(series) else { continue };
            for (at, value) in series.points() {
                if let Some(scrape) = scrapes.get_mut(&(pod.to_owned(), at))
                    && let Ok(page) = scrape
                    && let Err(why) = page.add(&self.wanted, series.name(), |name| series.label(name), value)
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
            if let (true, Ok(PodPage { reading, .. })) = (later.replace(pod) != Some(pod) && is_count(total), scrape) {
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
    fn name(&self) -> &str {
        self.label("__name__").unwrap_or_default()
    }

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
    use crate::rollout::reading::MetricNames;

    fn series(result: serde_json::Value) -> Vec<Series> {
        read_reply(json!({ "data": { "result": result } }).to_string().as_bytes()).unwrap()
    }

    fn queries() -> Queries {
        let names = MetricNames::default().or(&[(Metric::Source, "team_source")]);
        Queries {
            wanted: WantedSeries { names, ..WantedSeries::default() },
            selector: "job=\"j\"".into(),
            pod_label: "instance".into(),
        }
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
        let brief = |PodPage { reading: read, .. }: &PodPage| {
            (read.reports, read.counters[Counter::ParseErrors], read.without_errors)
        };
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
