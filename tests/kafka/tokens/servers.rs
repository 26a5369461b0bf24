//! An OIDC provider whose tokens the broker trusts, and the small HTTP server under it.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use serde_json::json;
use tiny_http::{Response, Server};

use crate::support::{now_ms, rig, unique};

pub const CLIENT_SECRET: &str = "Zq8vT3-client-s3cret-Lm5xW";

/// Answers with a status and a body, until it is dropped.
pub struct Answering(Arc<Server>);

impl Answering {
    /// `answer` is given the request as text: its first line, its headers in lower case names, and its body.
    pub fn start(answer: impl Fn(&str) -> (u16, String) + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let serving = server.clone();
        std::thread::spawn(move || {
            for mut request in serving.incoming_requests() {
                let mut text = format!("{} {}\n", request.method(), request.url());
                for header in request.headers() {
                    text += &format!("{}: {}\n", header.field.to_string().to_lowercase(), header.value);
                }
                request.as_reader().read_to_string(&mut text).unwrap();
                let (status, body) = answer(&text);
                drop(request.respond(Response::from_string(body).with_status_code(status)));
            }
        });
        Self(server)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.server_addr())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

/// A token of a user who may do anything.
pub fn jwt(audience: &str, seconds: i64) -> String {
    let now = now_ms() / 1000;
    let claims = json!({
        "iss": "rig", "aud": audience, "sub": "token-holder", "iat": now.min(now + seconds), "exp": now + seconds,
        "jti": unique("token"),
    });
    let parts = [json!({ "alg": "RS256", "kid": "rig" }), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = PKey::private_key_from_pem(&std::fs::read(rig().file("issuer.key")).unwrap()).unwrap();
    let mut signer = openssl::sign::Signer::new(MessageDigest::sha256(), &key).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signer.sign_oneshot_to_vec(signed.as_bytes()).unwrap()))
}

#[derive(Default)]
pub struct ProviderState {
    pub is_down: bool,
    pub requests: usize,
    pub issued: Vec<String>,
}

pub struct Provider {
    server: Answering,
    state: Arc<Mutex<ProviderState>>,
}

impl Provider {
    /// It knows the client `parkwatch` and the scope `kafka all`. Its errors quote every secret that it has.
    pub fn start(audience: &'static str, seconds: i64) -> Self {
        let state = Arc::new(Mutex::new(ProviderState::default()));
        let shared = state.clone();
        let server = Answering::start(move |request| {
            let mut state = shared.lock().unwrap();
            state.requests += 1;
            let basic = request.lines().find_map(|line| line.strip_prefix("authorization: Basic ")).unwrap();
            let login = String::from_utf8(BASE64_STANDARD.decode(basic).unwrap()).unwrap();
            let quoted = format!("{login} {basic} {:?}", state.issued.last());
            let error = |code| json!({ "error": code, "error_description": quoted }).to_string();
            if state.is_down {
                (503, error("temporarily_unavailable"))
            } else if login != format!("parkwatch:{CLIENT_SECRET}") {
                (401, error("invalid_client"))
            } else if !request.starts_with("POST /token")
                || !request.ends_with("grant_type=client_credentials&scope=kafka+all")
            {
                (400, error("invalid_scope"))
            } else {
                state.issued.push(jwt(audience, seconds));
                (200, json!({ "access_token": state.issued.last(), "expires_in": seconds }).to_string())
            }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        self.server.url() + "/token"
    }

    pub fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.state.lock().unwrap()
    }

    pub fn secrets(&self) -> Vec<String> {
        [self.state().issued.clone(), vec![CLIENT_SECRET.into()]].concat()
    }

    /// A profile's table, which takes the secret from `OIDC_SECRET`.
    pub fn table(&self) -> String {
        format!(
            "[clusters.main.oidc]\ntoken_url = '{}'\nclient_id = 'parkwatch'\n\
             client_secret = {{ env = 'OIDC_SECRET' }}\nscope = 'kafka all'\n",
            self.url()
        )
    }
}
