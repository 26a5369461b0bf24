//! Keeps the counters of each set of pods up to date.

mod pods;
mod prometheus;

use self::pods::Pods;
use self::prometheus::Prometheus;
use super::fleet::Fleet;
use super::pod_set::{PodSet, PodsReport};
use super::reading::Metric;
use super::series::MetricSignal;
use super::settings::{MOST_SIGNALS, Metrics};
use super::spec::{RolloutPods, RolloutSpec};
use crate::http::{Access, Http, shown};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, Runtime, SourceId, SourceKind, millis};

/// Prometheus scrapes at an interval of its own, seldom longer than a minute.
const STALE_IN_PROMETHEUS: Millis = 150_000;

/// Scrapes one set of pods.
#[derive(derive_more::Deref)]
pub struct PodScraper {
    #[deref]
    worker: PeriodicWorker<PodsReport>,
    /// Those of the settings, and those that the operator has picked since.
    signals: Arc<Mutex<BTreeMap<String, MetricSignal>>>,
}

impl PodScraper {
    /// The name under which this signal is watched, if it is.
    pub fn watches(&self, signal: &MetricSignal) -> Option<String> {
        let text = signal.to_string();
        self.signals.lock().iter().find(|(_, known)| known.to_string() == text).map(|(name, _)| name.clone())
    }

    /// Starts to watch a signal, or stops if it is watched already. Says whether it is watched now.
    pub fn toggle(&self, name: &str, signal: &MetricSignal) -> Result<bool> {
        let watched = self.watches(signal);
        let mut signals = self.signals.lock();
        ensure!(watched.is_some() || signals.len() < MOST_SIGNALS, "at most {MOST_SIGNALS} signals can be watched");
        match &watched {
            Some(name) => signals.remove(name),
            None => signals.insert(name.to_owned(), signal.clone()),
        };
        self.run_now();
        Ok(watched.is_none())
    }
}

#[derive(Default)]
pub struct Scrapers {
    /// The pods of `[metrics]`.
    pub shared: Option<PodScraper>,
    pub replay_worker: Option<PodScraper>,
    /// Those of each rollout that has its own, by its name.
    pub own: BTreeMap<String, PodScraper>,
}

impl Scrapers {
    /// Fails as `start` would.
    pub fn check(settings: &Metrics, rollouts: &[RolloutSpec]) -> Result<()> {
        for (spec, metrics) in own_pods(rollouts) {
            access(metrics).check().with_context(|| format!("[rollouts.{}.metrics]", spec.name))?;
        }
        access(settings).check().context("[metrics]")
    }

    /// `default_names` are for the metrics that the settings do not name.
    pub fn start(
        runtime: &Arc<Runtime>,
        settings: &Metrics,
        rollouts: &[RolloutSpec],
        deployed_at: Option<Millis>,
        default_names: &[(Metric, &str)],
    ) -> Result<Self> {
        Self::check(settings, rollouts)?;
        let start = |settings: &Metrics, rollouts: Vec<&RolloutSpec>, is_required| {
            let settings = Metrics { names: settings.names.clone().or(default_names), ..settings.clone() };
            let series = Vec::from_iter(rollouts.iter().filter_map(|it| Some((it.name.as_str(), it.series.as_ref()?))));
            let three_rounds = 3 * millis(settings.interval + settings.timeout);
            let stale_after = if settings.prometheus.is_some() { STALE_IN_PROMETHEUS } else { three_rounds };
            let pods = PodSet::new(&settings, &series, deployed_at, Fleet::new(now(), stale_after));
            scrape(runtime, settings, pods, is_required)
        };
        let (urls, selector) = (settings.worker_urls.clone(), settings.worker_selector.clone());
        let of_worker = Metrics { urls, selector, signals: BTreeMap::new(), ..settings.clone() };
        let own = |(spec, metrics): (&RolloutSpec, _)| Some((spec.name.clone(), start(metrics, vec![spec], true)?));
        Ok(Self {
            shared: start(
                settings,
                rollouts.iter().filter(|it| matches!(it.pods, RolloutPods::Shared)).collect(),
                true,
            ),
            replay_worker: start(&of_worker, Vec::new(), false),
            own: own_pods(rollouts).filter_map(own).collect(),
        })
    }

    pub fn of(&self, rollout: &RolloutSpec) -> Option<&PodScraper> {
        self.own.get(&rollout.name).or(self.shared.as_ref()).filter(|_| rollout.has_pods())
    }

    /// All but the replay worker's.
    pub fn required(&self) -> impl Iterator<Item = &PodScraper> {
        self.shared.iter().chain(self.own.values())
    }
}

fn own_pods(rollouts: &[RolloutSpec]) -> impl Iterator<Item = (&RolloutSpec, &Metrics)> {
    rollouts
        .iter()
        .filter_map(|spec| if let RolloutPods::Own(metrics) = &spec.pods { Some((spec, &**metrics)) } else { None })
}

enum Scraper {
    Pods(Pods),
    Prometheus(Box<Prometheus>),
}

/// Reads one set of pods, if the settings give any. Only a set that `is_required` shows among the sources.
fn scrape(runtime: &Arc<Runtime>, settings: Metrics, mut pods: PodSet, is_required: bool) -> Option<PodScraper> {
    let urls = &settings.urls;
    let prometheus = settings.prometheus.clone().zip(settings.selector.clone());
    let name = match &prometheus {
        Some((server, _)) => shown(&server.url),
        None if urls.len() > 1 => format!("{} and {} more", shown(&urls[0].url), urls.len() - 1),
        None => shown(&urls.first()?.url),
    };
    let source = is_required.then(|| SourceId::new(SourceKind::Metrics, &name));
    source.iter().for_each(|source| runtime.sources.expect(source));
    let signals = Arc::new(Mutex::new(settings.signals.clone()));
    let (interval, picked, mut scraper) = (settings.interval, signals.clone(), None);
    let round = move |runtime: &Runtime| {
        let with_client = |http| match &prometheus {
            Some((server, selector)) => Scraper::Prometheus(Prometheus::new(http, server, selector, &settings).into()),
            None => Scraper::Pods(Pods::new(http, &settings.urls)),
        };
        let has_new_signal = pods.watch(&picked.lock());
        // Loading the host's certificates takes too long to do before the first frame.
        match scraper.get_or_insert_with(|| Http::new(&access(&settings), settings.timeout).map(with_client)) {
            Ok(Scraper::Pods(direct)) => runtime.tokio.block_on(direct.round(&settings, &mut pods)),
            Ok(Scraper::Prometheus(server)) => {
                runtime.tokio.block_on(server.round(&settings, &mut pods, has_new_signal))
            }
            Err(error) => pods.set_fault(Some(format!("{error:#}"))),
        }
        let report = pods.report(now());
        if let Some(source) = &source {
            let fleet = &report.team_id;
            runtime.sources.report(source, fleet.trouble().filter(|_| fleet.is_stale()).map_or(Ok(()), Err));
        }
        report
    };
    let worker = PeriodicWorker::start(runtime, "metrics", move |_| interval, PodsReport::default(), round);
    Some(PodScraper { worker, signals })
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
