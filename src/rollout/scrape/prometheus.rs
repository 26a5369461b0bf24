//! Reads the pods' samples from a Prometheus server, starting with the hour before launch.

use url::Url;

use crate::http::{Http, shown};
use crate::rollout::fleet::Fleet;
use crate::rollout::query::{Queries, Series, error_texts, read_reply};
use crate::rollout::settings::{Metrics, Selector};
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
    pub fn new(http: Http, server: &Url, selector: &Selector, settings: &Metrics) -> Self {
        let (names, pod_label) = (settings.names.clone(), settings.pod_label.clone());
        let queries = Queries { names, selector: selector.0.clone(), pod_label };
        Self { http, server: server.clone(), queries, read_to: None, skew: None }
    }

    pub async fn round(&mut self, settings: &Metrics, fleet: &mut Fleet) {
        let fault = self.catch_up(settings, fleet).await.err();
        fleet.set_fault(fault.map(|error| format!("{}: {error}", shown(&self.server))));
    }

    async fn catch_up(&mut self, settings: &Metrics, fleet: &mut Fleet) -> anyhow::Result<()> {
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
                fleet.set_errors(error_texts(&self.query(settings, &self.queries.errors_by_text(), Some(to)).await?));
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

    async fn query(&self, settings: &Metrics, query: &str, at: Option<Millis>) -> anyhow::Result<Vec<Series>> {
        let mut url = self.server.clone();
        url.set_path(&format!("{}/api/v1/query", self.server.path().trim_end_matches('/')));
        let time = at.map(|at| format!("{:.3}", at as f64 / 1000.0));
        let request = self.http.get(url).query(&[("query", Some(query)), ("time", time.as_deref())]);
        let body = self.http.send(request).await?.bytes(settings.max_size.0).await?;
        read_reply(&body).map_err(|error| anyhow!(error))
    }
}
