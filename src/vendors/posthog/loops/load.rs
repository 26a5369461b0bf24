//! Keeps the workflows' definitions fresh, from a file or from PostHog's API. A failed reading leaves the last set.

use std::path::Path;

use url::Url;

use super::Definitions;
use super::settings::LoopSettings;
use crate::http::{self, Access, Http, HttpError};
use crate::runtime::prelude::*;
use crate::runtime::{PeriodicWorker, RoundEnded, Runtime, SourceId, SourceKind, read_text};
use crate::vendors::posthog::flows::Page;

const PAGE_ROWS: usize = 500;
const PAGE_BYTES: u64 = 64 << 20;
const MOST_ROWS: usize = 100_000;
const TIMEOUT: Duration = Duration::from_secs(12);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct Flows {
    /// The file or the server. `None` where the profile names neither.
    pub origin: Option<String>,
    /// The last set that was read, and when.
    pub definitions: Option<Arc<Definitions>>,
    pub read_at: Option<Millis>,
    /// When the first set was read. Made-up tags from before then were not counted.
    pub first_read_at: Option<Millis>,
    /// Why the latest reading failed. Any definitions are then stale.
    pub error: Option<String>,
    /// Set where a file holds only one page of the API's reply.
    pub partial: bool,
    /// The time from the start of this reading to the next.
    pub(super) next_reading: Duration,
}

impl Flows {
    /// Whether finding no cycle would prove that there is none.
    pub fn is_whole(&self) -> bool {
        self.error.is_none() && !self.partial && self.definitions.as_ref().is_some_and(|all| all.unreadable.is_empty())
    }
}

/// A cheap handle on the latest definitions.
#[derive(Clone)]
pub struct FlowsLoader {
    rounds: Option<Arc<PeriodicWorker<Flows>>>,
    /// Stands in until there are definitions, since it can still make links.
    empty: Arc<Definitions>,
}

impl FlowsLoader {
    /// Reads nothing unless `is_wanted`.
    pub fn start(runtime: &Arc<Runtime>, settings: &LoopSettings, is_wanted: bool) -> Self {
        let rounds = origin(settings).filter(|_| is_wanted).map(|origin| keep_fresh(runtime, settings.clone(), origin));
        Self { rounds: rounds.map(Arc::new), empty: Arc::new(Definitions::empty(settings.url.clone())) }
    }

    pub fn latest(&self) -> Arc<Flows> {
        self.rounds.as_ref().map(|rounds| rounds.latest()).unwrap_or_default()
    }

    pub fn definitions(&self) -> Arc<Definitions> {
        self.latest().definitions.as_ref().unwrap_or(&self.empty).clone()
    }

    /// Ends with the first reading. `None` where nothing is read.
    pub fn first(&self) -> Option<RoundEnded> {
        self.rounds.as_ref().map(|rounds| rounds.first())
    }
}

/// The file or the server that the definitions come from, fit to show.
pub fn origin(settings: &LoopSettings) -> Option<String> {
    let file = settings.flows_file.as_ref().map(|path| path.display().to_string());
    file.or(settings.url.as_ref().filter(|_| !settings.projects.is_empty()).map(http::shown))
}

fn keep_fresh(runtime: &Arc<Runtime>, settings: LoopSettings, origin: String) -> PeriodicWorker<Flows> {
    let source = SourceId::new(SourceKind::Flows, &origin);
    runtime.sources.expect(&source);
    let mut flows = Flows { origin: Some(origin), ..Flows::default() };
    let blank = flows.clone();
    let round = move |runtime: &Runtime| {
        let (began, loaded) = (Instant::now(), runtime.tokio.block_on(load(&settings)));
        let asked = match loaded.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(HttpError::Status { retry_after: Some(time), .. }) => LONGEST_RETRY_AFTER.min(*time),
            _ => Duration::ZERO,
        };
        runtime.sources.report(&source, loaded.as_ref());
        match loaded {
            Ok(fresh) => flows = Flows { first_read_at: flows.first_read_at.or(fresh.read_at), ..fresh },
            Err(error) => flows.error = Some(text::clean(&format!("{error:#}")).into_owned()),
        }
        Flows { next_reading: began.elapsed() + settings.refresh.max(asked), ..flows.clone() }
    };
    PeriodicWorker::start(runtime, "flows", |flows| flows.next_reading, blank, round)
}

/// Reads and analyses every definition, once.
pub async fn load(settings: &LoopSettings) -> Result<Flows> {
    let mut all = Page::default();
    if let Some(path) = &settings.flows_file {
        all = read_file(path)?;
    } else if let Some(site) = &settings.url {
        let (bearer, ca_file) = (settings.token.as_ref(), settings.ca_file.as_deref());
        let access = Access { bearer, ca_file, proxy: settings.proxy.as_ref(), ..Access::default() };
        let http = Http::new(&access, TIMEOUT)?;
        for &project in &settings.projects {
            let read = read_project(&http, site, project).await;
            all.append(read.with_context(|| format!("cannot list the workflows of project {project} at {site}"))?);
        }
    }
    let partial = all.has_next || all.count.is_some_and(|count| count > all.rows());
    let definitions = Definitions::analyse(all.flows, all.unreadable, settings.drafts, settings.url.clone());
    let definitions = Some(Arc::new(definitions));
    Ok(Flows { origin: origin(settings), definitions, read_at: Some(now()), partial, ..Flows::default() })
}

fn read_file(path: &Path) -> Result<Page> {
    let hint = "it should be the API's reply, with `results`, or a JSON list of workflows";
    Page::parse(&read_text(path)?).map_err(|error| anyhow!("{}: {error}; {hint}", path.display()))
}

/// Each page's address is made here. The reply's `next` only says whether there is one, so it can lead nowhere.
async fn read_project(http: &Http, site: &Url, project: u32) -> Result<Page> {
    let list = format!("{}/api/projects/{project}/hog_flows/", site.as_str().trim_end_matches('/'));
    let (mut all, mut ids) = (Page::default(), HashSet::new());
    loop {
        let url = format!("{list}?limit={PAGE_ROWS}&offset={}", all.rows()).parse()?;
        let body = http.send(http.get(url)).await?.bytes(PAGE_BYTES).await?;
        let mut page = Page::parse(&String::from_utf8_lossy(&body)).context("the reply is no list of workflows")?;
        let (count, has_next, rows) = (page.count, page.has_next, page.rows());
        page.flows.iter_mut().for_each(|flow| flow.team = flow.team.or(Some(project)));
        // A workflow that is saved between two pages moves, so one shows twice and another never.
        let has_repeats = !page.flows.iter().all(|flow| ids.insert(flow.id.clone()));
        all.append(page);
        if has_repeats || (has_next && rows == 0) || (!has_next && count.is_some_and(|count| count != all.rows())) {
            bail!("its pages do not add up; the list may have changed while it was read");
        }
        ensure!(all.rows() <= MOST_ROWS, "it has more than the limit of {} workflows", text::count(MOST_ROWS as u64));
        if !has_next {
            return Ok(all);
        }
    }
}
