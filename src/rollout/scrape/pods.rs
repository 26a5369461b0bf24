//! Scrapes the pods themselves: those listed, and those that a DNS name stands for just now.

use std::net::SocketAddr;

use futures_util::{StreamExt, stream};
use reqwest::header::{ACCEPT, HOST};
use url::{Position, Url};

use crate::http::{Http, shown};
use crate::rollout::page::PageReader;
use crate::rollout::pod_page::PodPage;
use crate::rollout::pod_set::PodSet;
use crate::rollout::settings::{Endpoint, MOST_PODS, Metrics};
use crate::runtime::prelude::*;

/// Well under the usual limit of 1,024 open files.
const CONCURRENT_SCRAPES: usize = 256;

struct Target {
    url: Url,
    /// The name that the pod was found under, where `url` holds its address.
    host: Option<String>,
    http: Http,
}

pub struct Pods {
    http: Http,
    endpoints: Vec<Endpoint>,
    /// The pods of each endpoint, by name. A failed lookup leaves them as they were.
    targets: Vec<BTreeMap<String, Target>>,
}

impl Pods {
    pub fn new(http: Http, endpoints: &[Endpoint]) -> Self {
        let listed = |endpoint: &Endpoint| {
            let target = Target { url: endpoint.url.clone(), host: None, http: http.clone() };
            (!endpoint.by_dns).then(|| (name(&endpoint.url, endpoints), target)).into_iter().collect()
        };
        Self { targets: endpoints.iter().map(listed).collect(), endpoints: endpoints.to_vec(), http }
    }

    pub async fn round(&mut self, settings: &Metrics, fleet: &mut PodSet) {
        let mut fault = None;
        for index in 0..self.endpoints.len() {
            if self.endpoints[index].by_dns {
                let url = self.endpoints[index].url.clone();
                let followed = resolve(&url, settings).await.and_then(|addresses| self.follow(index, &addresses));
                fault = followed.err().map(|error| format!("{}: {error}", shown(&url))).or(fault);
            }
        }
        fleet.set_fault(fault);
        let targets: BTreeMap<&String, &Target> = self.targets.iter().flatten().collect();
        let (wanted, catalogued) = (fleet.wanted(), fleet.pod_to_catalogue(now(), targets.len()));
        let scrapes = targets.iter().enumerate().map(|(place, (name, target))| {
            named_scrape(name, target, settings, PageReader::new(&wanted, catalogued == Some(place)))
        });
        let mut scrapes = stream::iter(Vec::from_iter(scrapes)).buffer_unordered(CONCURRENT_SCRAPES);
        while let Some((name, mut scrape)) = scrapes.next().await {
            scrape.iter_mut().filter_map(|page| page.catalog.take()).for_each(|it| fleet.add_to_catalog(now(), it));
            fleet.observe(name, now(), scrape);
        }
        fleet.end_round(now(), |name| self.targets.iter().any(|targets| targets.contains_key(name)));
    }

    fn follow(&mut self, index: usize, addresses: &BTreeSet<SocketAddr>) -> Result<(), String> {
        let named = &self.endpoints[index].url;
        let mut targets = BTreeMap::new();
        for &address in addresses {
            let mut url = named.clone();
            url.set_ip_host(address.ip()).map_err(|()| "the URL has no host")?;
            let name = name(&url, &self.endpoints);
            let target = match self.targets[index].remove(&name) {
                Some(known) => known,
                None if named.scheme() == "https" => {
                    let http = self.http.pinned(named.host_str().unwrap_or_default(), address);
                    Target { url: named.clone(), host: None, http: http.map_err(|error| error.to_string())? }
                }
                None => {
                    let host = named[Position::BeforeHost..Position::AfterPort].to_owned();
                    Target { url, host: Some(host), http: self.http.clone() }
                }
            };
            targets.insert(name, target);
        }
        self.targets[index] = targets;
        Ok(())
    }
}

/// Host and port, and as much more as tells the pods apart. A query can hold a secret, so a digest stands for it.
fn name(url: &Url, all: &[Endpoint]) -> String {
    let differs = |part: fn(&Url) -> Option<&str>| all.iter().any(|other| part(&other.url) != part(url));
    let mut name = url[Position::BeforeHost..Position::AfterPort].to_owned();
    if differs(|url| Some(url.path())) {
        name += url.path();
    }
    match url.query().filter(|_| differs(Url::query)) {
        Some(query) => format!("{name}?{:08x}", xxhash_rust::xxh3::xxh3_64(query.as_bytes()) as u32),
        None => name,
    }
}

async fn resolve(url: &Url, settings: &Metrics) -> Result<BTreeSet<SocketAddr>, String> {
    if let Some(proxy) = &settings.proxy {
        // A look-up from here would go around the proxy, and one pod through it would pass for the whole fleet.
        return Err(format!("dns+ cannot list pods through the proxy {proxy}; give each pod's URL, or use prometheus"));
    }
    let host = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let lookup = tokio::time::timeout(settings.timeout, tokio::net::lookup_host(host)).await;
    let found = lookup.map_err(|_| "the DNS lookup timed out")?.map_err(|error| error.to_string())?;
    one_per_pod(found)
}

/// A pod with an address of each family must not be counted twice.
fn one_per_pod(addresses: impl Iterator<Item = SocketAddr>) -> Result<BTreeSet<SocketAddr>, String> {
    let (four, six): (BTreeSet<_>, BTreeSet<_>) = addresses.partition(SocketAddr::is_ipv4);
    match if six.len() > four.len() { six } else { four } {
        pods if pods.len() > MOST_PODS => Err(format!("{} addresses are over the limit of {MOST_PODS}", pods.len())),
        pods => Ok(pods),
    }
}

async fn named_scrape<'a>(
    name: &'a str,
    target: &Target,
    settings: &Metrics,
    page: PageReader<'_>,
) -> (&'a str, Result<PodPage, String>) {
    (name, scrape(target, settings, page).await.map_err(|error| error.to_string()))
}

async fn scrape(target: &Target, settings: &Metrics, mut page: PageReader<'_>) -> Result<PodPage> {
    let mut request = target.http.get(target.url.clone()).header(ACCEPT, "text/plain;version=0.0.4,*/*;q=0.1");
    if let Some(host) = &target.host {
        request = request.header(HOST, host);
    }
    target.http.send(request).await?.stream(settings.max_size.0, |chunk| page.feed(chunk)).await?;
    Ok(page.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::Access;

    fn pods(urls: &[&str]) -> Pods {
        let endpoints: Vec<Endpoint> = urls.iter().map(|url| url.to_string().try_into().unwrap()).collect();
        Pods::new(Http::new(&Access::default(), Duration::from_secs(1)).unwrap(), &endpoints)
    }

    fn names(pods: &Pods) -> BTreeSet<&str> {
        pods.targets.iter().flatten().map(|(name, _)| name.as_str()).collect()
    }

    fn addresses(texts: &[&str]) -> BTreeSet<SocketAddr> {
        one_per_pod(texts.iter().map(|text| text.parse().unwrap())).unwrap()
    }

    #[test]
    fn the_pods_behind_a_name_come_and_go() {
        let mut pods = pods(&["dns+http://localhost:6738/_metrics"]);
        pods.follow(0, &addresses(&["127.0.0.1:6738", "127.0.0.2:6738", "[::1]:6738"])).unwrap();
        assert_eq!(names(&pods), ["127.0.0.1:6738", "127.0.0.2:6738"].into());
        pods.follow(0, &addresses(&["127.0.0.3:6738", "127.0.0.2:6738"])).unwrap();
        assert_eq!(names(&pods), ["127.0.0.2:6738", "127.0.0.3:6738"].into());
    }

    #[test]
    fn a_url_given_twice_is_one_pod_and_no_name_holds_a_secret() {
        assert_eq!(names(&pods(&["http://me:word@a:1/m?token=x", "http://a:1/m?token=x"])), ["a:1"].into());
        assert_eq!(names(&pods(&["http://a/1", "http://a/2"])), ["a/1", "a/2"].into());
        let by_query = pods(&["http://a/m?pod=secret1", "http://a/m?pod=secret2"]);
        assert_eq!(names(&by_query).iter().filter(|name| !name.contains("secret")).count(), 2);
    }
}
