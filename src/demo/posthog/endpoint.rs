//! A pod's metrics page, served over HTTP on loopback.

use tiny_http::{Response, Server};

use crate::runtime::prelude::*;

pub struct MetricsPage {
    pub url: String,
    page: Arc<Mutex<Option<String>>>,
}

impl MetricsPage {
    pub fn open() -> Result<Self> {
        let server = Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
        let endpoint = Self { url: format!("http://{}/_metrics", server.server_addr()), page: Arc::default() };
        let page = endpoint.page.clone();
        std::thread::Builder::new().name("demo pod".into()).spawn(move || {
            for request in server.incoming_requests() {
                let page = page.lock().clone();
                let status = if page.is_some() { 200 } else { 503 };
                request.respond(Response::from_string(page.unwrap_or_default()).with_status_code(status)).ok();
            }
        })?;
        Ok(endpoint)
    }

    /// `None` while the pod is not running.
    pub fn show(&self, page: Option<String>) {
        *self.page.lock() = page;
    }
}
