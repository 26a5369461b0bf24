//! Keeps the counters of the consumer's pods, and of the replay worker, up to date.

mod pods;
mod prometheus;

use std::sync::Arc;

use anyhow::{Context as _, Result};

use self::pods::Pods;
use self::prometheus::Prometheus;
use super::fleet::{Fleet, FleetReport};
use super::settings::{Endpoint, Metrics, Selector};
use crate::http::{Access, Http, shown};
use crate::pipeline::Context;
use crate::record::Millis;
use crate::runtime::{Rounds, SourceId, SourceKind, now};

/// Prometheus scrapes at an interval of its own, seldom longer than a minute.
const STALE_IN_PROMETHEUS: Millis = 150_000;

/// Where a set of pods is read from.
#[derive(Clone)]
enum MetricsSource {
    Pods(Vec<Endpoint>),
    Prometheus(Endpoint, Selector),
}

enum Scraper {
    Pods(Pods),
    Prometheus(Box<Prometheus>),
}

impl MetricsSource {
    fn of(settings: &Metrics, urls: &[Endpoint], selector: Option<&Selector>) -> Option<Self> {
        let server = settings.prometheus.clone().zip(selector.cloned());
        let pods = (!urls.is_empty()).then(|| Self::Pods(urls.to_vec()));
        server.map(|(server, selector)| Self::Prometheus(server, selector)).or(pods)
    }

    fn consumer(settings: &Metrics) -> Option<Self> {
        Self::of(settings, &settings.urls, settings.selector.as_ref())
    }

    fn name(&self) -> String {
        match self {
            Self::Pods(urls) if urls.len() > 1 => format!("{} and {} more", shown(&urls[0].url), urls.len() - 1),
            Self::Pods(urls) => urls.iter().map(|endpoint| shown(&endpoint.url)).collect(),
            Self::Prometheus(server, _) => shown(&server.url),
        }
    }

    fn fleet(&self, settings: &Metrics) -> Fleet {
        let direct = (settings.interval + settings.timeout).as_millis() as Millis * 3;
        Fleet::new(now(), if matches!(self, Self::Pods(_)) { direct } else { STALE_IN_PROMETHEUS })
    }

    fn scraper(&self, settings: &Metrics) -> Result<Scraper> {
        let http = Http::new(&access(settings), settings.timeout)?;
        Ok(match self {
            Self::Pods(urls) => Scraper::Pods(Pods::new(http, urls)),
            Self::Prometheus(server, selector) => {
                Scraper::Prometheus(Box::new(Prometheus::new(http, &server.url, selector, settings)))
            }
        })
    }

    /// `is_source` lists it on the board of sources.
    fn watch(self, context: &Arc<Context>, is_source: bool) -> Rounds<FleetReport> {
        let settings = context.config.metrics.clone();
        let source = SourceId::new(SourceKind::Metrics, &self.name());
        let (mut fleet, mut scraper) = (self.fleet(&settings), None);
        if is_source {
            context.sources.expect(&source);
        }
        let interval = move |_: &FleetReport| settings.interval;
        Rounds::start(context, "metrics", interval, FleetReport::default(), move |context| {
            // Loading the host's certificates takes too long to do before the first frame.
            match scraper.get_or_insert_with(|| self.scraper(&settings)) {
                Ok(scraper) => context.tokio.block_on(scraper.round(&settings, &mut fleet)),
                Err(error) => fleet.set_fault(Some(format!("{error:#}"))),
            }
            let report = fleet.report(now());
            if is_source {
                let outage = report.trouble().filter(|_| report.is_stale());
                context.sources.report(&source, outage.map_or(Ok(()), Err));
            }
            report
        })
    }
}

impl Scraper {
    async fn round(&mut self, settings: &Metrics, fleet: &mut Fleet) {
        match self {
            Self::Pods(pods) => pods.round(settings, fleet).await,
            Self::Prometheus(server) => server.round(settings, fleet).await,
        }
    }
}

fn access(settings: &Metrics) -> Access<'_> {
    Access {
        bearer: settings.bearer.as_ref(),
        username: settings.username.as_deref(),
        password: settings.password.as_ref(),
        ca_file: settings.ca_file.as_deref(),
    }
}

#[derive(Default)]
pub struct Scrapers {
    pub consumer: Option<Rounds<FleetReport>>,
    pub worker: Option<Rounds<FleetReport>>,
}

impl Scrapers {
    pub fn start(context: &Arc<Context>) -> Result<Self> {
        let settings = &context.config.metrics;
        access(settings).check().context("[metrics]")?;
        let worker = MetricsSource::of(settings, &settings.worker_urls, settings.worker_selector.as_ref());
        Ok(Self {
            consumer: MetricsSource::consumer(settings).map(|origin| origin.watch(context, true)),
            worker: worker.map(|origin| origin.watch(context, false)),
        })
    }
}
