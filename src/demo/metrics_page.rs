//! A pod's metrics page, served over HTTP on loopback.

use tiny_http::{Response, Server};

use crate::runtime::prelude::*;

pub struct MetricsPage {
    pub url: String,
    path: String,
    /// Those of one server, by path.
    pages: Arc<Mutex<HashMap<String, String>>>,
}

impl MetricsPage {
    pub fn open() -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
        let path = "/_metrics".to_owned();
        let first = Self { url: format!("http://{}{path}", server.server_addr()), path, pages: Arc::default() };
        let pages = first.pages.clone();
        std::thread::Builder::new().name("demo pod".into()).spawn(move || {
            for request in server.incoming_requests() {
                let page = pages.lock().get(request.url()).cloned();
                let status = if page.is_some() { 200 } else { 503 };
                request.respond(Response::from_string(page.unwrap_or_default()).with_status_code(status)).ok();
            }
        })?;
        Ok(first)
    }

    /// Another pod's page on the same server.
    pub fn beside(&self, path: String) -> Self {
        Self { url: self.url.replace(&self.path, &path), path, pages: self.pages.clone() }
    }

    /// `None` while the pod is not running.
    pub fn show(&self, page: Option<String>) {
        match page {
            Some(page) => self.pages.lock().insert(self.path.clone(), page),
            None => self.pages.lock().remove(&self.path),
        };
    }
}
