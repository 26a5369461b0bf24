//! A stand-in registry, for what Apicurio 2.1 lacks: references, GUIDs, Protobuf descriptors, logins, and faults.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tiny_http::{Method, Request, Response, Server};

use super::written::written;

#[derive(Default)]
pub struct RegistryState {
    /// By path.
    pub replies: Value,
    /// The status of every answer, in place of the right one.
    pub status: Option<u16>,
    /// No answer leaves before this time.
    pub silent_until: Option<Instant>,
    /// The `Authorization` that a request needs.
    pub login: Option<String>,
    /// The path of each request so far, and the headers of the last.
    pub paths: Vec<String>,
    pub headers: Vec<String>,
    writes: Vec<String>,
}

/// A test fails if it was sent anything but GET, other than at `/token`, where it plays an OIDC provider.
pub struct StandInRegistry {
    pub url: String,
    server: Arc<Server>,
    state: Arc<Mutex<RegistryState>>,
}

impl StandInRegistry {
    /// It has the schemas of `written`.
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(RegistryState { replies: written().replies(), ..RegistryState::default() }));
        let (url, requests, shared) = (format!("http://{}", server.server_addr()), server.clone(), state.clone());
        std::thread::spawn(move || requests.incoming_requests().for_each(|request| answer(request, &shared)));
        Self { url, server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, RegistryState> {
        self.state.lock().unwrap()
    }

    pub fn stay_silent_for(&self, seconds: u64) {
        self.state().silent_until = Some(Instant::now() + Duration::from_secs(seconds));
    }

    /// The paths that were asked for since the last call.
    pub fn take_paths(&self) -> Vec<String> {
        std::mem::take(&mut self.state().paths)
    }
}

fn answer(request: Request, state: &Mutex<RegistryState>) {
    state.lock().unwrap().paths.push(request.url().into());
    while state.lock().unwrap().silent_until.is_some_and(|until| Instant::now() < until) {
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut state = state.lock().unwrap();
    state.headers = request
        .headers()
        .iter()
        .map(|it| format!("{}: {}", it.field.as_str().to_ascii_lowercase(), it.value))
        .collect();
    let is_token = request.url() == "/token";
    if *request.method() != Method::Get && !is_token {
        state.writes.push(format!("{} {}", request.method(), request.url()));
    }
    let is_refused =
        state.login.as_ref().is_some_and(|login| !state.headers.contains(&format!("authorization: {login}")));
    let (status, body) = match (state.status, state.replies.get(request.url().split('?').next().unwrap())) {
        _ if is_token => (200, json!({"access_token": "issued", "expires_in": 300})),
        _ if is_refused => (401, json!({"error_code": 401, "message": "Unauthorized"})),
        (Some(status), _) => (status, json!({"message": "the store is not ready"})),
        (None, Some(reply)) => (200, reply.clone()),
        (None, None) => (404, json!({"error_code": 40403, "message": "Schema not found"})),
    };
    request.respond(Response::from_string(body.to_string()).with_status_code(status)).ok();
}

impl Drop for StandInRegistry {
    fn drop(&mut self) {
        self.server.unblock();
        if !std::thread::panicking() {
            self.state().silent_until = None;
            assert_eq!(self.state().writes, [""; 0], "parkwatch wrote to a registry");
        }
    }
}
