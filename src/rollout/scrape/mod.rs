//! Keeps the counters of the consumer's pods, and of the replay worker, up to date.

mod pods;
mod prometheus;

use self::pods::Pods;
use self::prometheus::Prometheus;
use super::fleet::{Fleet, FleetReport};
use super::reading::Metric;
use super::settings::Metrics;
use crate::http::{Access, Http, shown};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime, SourceId, SourceKind, millis};

/// Prometheus scrapes at an interval of its own, seldom longer than a minute.
const STALE_IN_PROMETHEUS: Millis = 150_000;

#[derive(Default)]
pub struct Scrapers {
    pub consumer: Option<PeriodicWorker<FleetReport>>,
    pub worker: Option<PeriodicWorker<FleetReport>>,
}

impl Scrapers {
    /// Fails as `start` would.
    pub fn check(settings: &Metrics) -> Result<()> {
        access(settings).check().context("[metrics]")
    }

    /// `default_names` are for the metrics that the settings do not name.
    pub fn start(runtime: &Arc<Runtime>, settings: &Metrics, default_names: &[(Metric, &str)]) -> Result<Self> {
        Self::check(settings)?;
        let settings = Metrics { names: settings.names.clone().or(default_names), ..settings.clone() };
        let (urls, selector) = (settings.worker_urls.clone(), settings.worker_selector.clone());
        let of_worker = Metrics { urls, selector, ..settings.clone() };
        Ok(Self { consumer: scrape(runtime, settings, true), worker: scrape(runtime, of_worker, false) })
    }
}

enum Scraper {
    Pods(Pods),
    Prometheus(Box<Prometheus>),
}

/// Reads one set of pods, if the settings give any. Only a set that `is_required` shows among the sources.
fn scrape(runtime: &Arc<Runtime>, settings: Metrics, is_required: bool) -> Option<PeriodicWorker<FleetReport>> {
    let urls = &settings.urls;
    let prometheus = settings.prometheus.clone().zip(settings.selector.clone());
    let name = match &prometheus {
        Some((server, _)) => shown(&server.url),
        None if urls.len() > 1 => format!("{} and {} more", shown(&urls[0].url), urls.len() - 1),
        None => shown(&urls.first()?.url),
    };
    let source = is_required.then(|| SourceId::new(SourceKind::Metrics, &name));
    source.iter().for_each(|source| runtime.sources.expect(source));
    let three_rounds = 3 * millis(settings.interval + settings.timeout);
    let mut fleet = Fleet::new(now(), if prometheus.is_some() { STALE_IN_PROMETHEUS } else { three_rounds });
    let (interval, mut scraper) = (settings.interval, None);
    let round = move |runtime: &Runtime| {
        let with_client = |http| match &prometheus {
            Some((server, selector)) => Scraper::Prometheus(Prometheus::new(http, server, selector, &settings).into()),
            None => Scraper::Pods(Pods::new(http, &settings.urls)),
        };
        // Loading the host's certificates takes too long to do before the first frame.
        match scraper.get_or_insert_with(|| Http::new(&access(&settings), settings.timeout).map(with_client)) {
            Ok(Scraper::Pods(pods)) => runtime.tokio.block_on(pods.round(&settings, &mut fleet)),
            Ok(Scraper::Prometheus(server)) => runtime.tokio.block_on(server.round(&settings, &mut fleet)),
            Err(error) => fleet.set_fault(Some(format!("{error:#}"))),
        }
        let report = fleet.report(now());
        if let Some(source) = &source {
            runtime.sources.report(source, report.trouble().filter(|_| report.is_stale()).map_or(Ok(()), Err));
        }
        report
    };
    Some(PeriodicWorker::start(runtime, "metrics", move |_| interval, FleetReport::default(), round))
}

fn access(settings: &Metrics) -> Access<'_> {
    Access {
        bearer: settings.bearer.as_ref(),
        username: settings.username.as_deref(),
        password: settings.password.as_ref(),
        ca_file: settings.ca_file.as_deref(),
        headers: Some(&settings.headers),
        proxy: settings.proxy.as_ref(),
        ..Access::default()
    }
}
