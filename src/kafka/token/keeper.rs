//! Keeps one token fresh for a cluster, on a thread of its own, and gives it to every client.
//!
//! librdkafka would ask each client's owner for a token, and only while that client is polled.

use std::sync::{Once, OnceLock, Weak};

use parking_lot::Condvar;

use super::login::TokenLogin;
use super::source::TokenSource;
use super::state::{TokenState, TokenTime};
use crate::http::SocksProxy;
use crate::kafka::sys::Client;
use crate::kafka::{ClusterConfig, KafkaError};
use crate::runtime::prelude::*;
use crate::runtime::{Runtime, SourceId, SourceKind, limits, millis};

/// One long sleep would not count the time for which a laptop's lid was shut.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Every source gives up sooner, unless it is stuck in a system call.
const FIRST_TOKEN_WITHIN: Duration = Duration::from_secs(40);

pub struct TokenKeeper {
    login: TokenLogin,
    proxy: Option<SocksProxy>,
    state: Arc<Mutex<TokenState>>,
    attempted: Condvar,
    /// Locked while a token is handed out, so that no client ends up with an older one.
    clients: Mutex<Vec<Weak<Client>>>,
    started: Once,
    source_id: SourceId,
    runtime: OnceLock<Weak<Runtime>>,
}

impl TokenKeeper {
    /// `None` for a cluster that needs no token. Nothing is fetched until a client needs it.
    pub fn of(config: &ClusterConfig) -> Option<Arc<Self>> {
        // `check_properties` has refused a login that cannot be read.
        let login = TokenLogin::of(&config.properties, &config.brokers).ok()??;
        let name = format!("token {}", login.origin());
        let source_id = SourceId { kind: SourceKind::Token, name, cluster: Some(config.name.clone()) };
        let (state, attempted, clients, runtime) = Default::default();
        let (proxy, started) = (config.proxy.clone(), Once::new());
        Some(Arc::new(Self { login, proxy, state, attempted, clients, started, source_id, runtime }))
    }

    /// Lists the token among this runtime's sources, once it is in use.
    pub fn report_to(&self, runtime: &Arc<Runtime>) {
        self.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    /// Fails if there is no token to log in with. Only the very first attempt is waited for.
    pub fn require(self: &Arc<Self>) -> Result<(), KafkaError> {
        self.started.call_once(|| self.start());
        let mut state = self.state.lock();
        if self.attempted.wait_while_for(&mut state, |state| !state.has_tried(), FIRST_TOKEN_WITHIN).timed_out() {
            state.failed(format!("none has come {}", self.login.origin()), TokenTime::now());
        }
        state.obstacle(TokenTime::now()).map_or(Ok(()), |why| Err(KafkaError::unreachable(why)))
    }

    /// Gives a new client this token, and all later ones.
    pub fn supply(&self, client: &Arc<Client>) {
        client.state().log.knows_token(&self.state);
        let mut clients = self.clients.lock();
        clients.retain(|client| client.strong_count() > 0);
        clients.push(Arc::downgrade(client));
        self.hand_to([client.clone()]);
    }

    /// Where the token came from, and how long it lasts.
    pub fn describe(self: &Arc<Self>) -> Result<String, KafkaError> {
        self.require()?;
        let (state, now) = (self.state.lock(), TokenTime::now());
        let life = match state.time_left(now) {
            Some(left) => format!("it expires in {}", text::age(millis(left))),
            None => "its expiry is unknown".into(),
        };
        let seen = format!("got a token {}; {life}", self.login.origin());
        state.trouble(now).map_or(Ok(seen), |why| Err(KafkaError::unreachable(why)))
    }

    fn hand_to(&self, clients: impl IntoIterator<Item = Arc<Client>>) {
        // librdkafka may log from inside the call, and the log reads the state.
        let Some(issued) = self.state.lock().latest().cloned() else { return };
        for client in clients {
            if let Err(code) = client.set_token(&issued.token.value, &issued.extensions) {
                log::error!("librdkafka did not take the token: {code}");
            }
        }
    }

    /// The thread ends with the keeper. Nobody waits for it.
    fn start(self: &Arc<Self>) {
        self.report();
        let (keeper, mut source) = (Arc::downgrade(self), None);
        let work = move || {
            while let Some(keeper) = keeper.upgrade() {
                if keeper.state.lock().is_due(TokenTime::now()) {
                    keeper.renew(&mut source);
                }
                keeper.report();
                drop(keeper);
                std::thread::sleep(LOOK_EVERY);
            }
        };
        if let Err(error) = std::thread::Builder::new().name("token".into()).spawn(work) {
            let why = format!("cannot start a thread: {error}; {}", limits::note_thread_failure());
            self.state.lock().failed(why, TokenTime::now());
        }
    }

    /// `source` is made on first use, and kept.
    fn renew(&self, source: &mut Option<TokenSource>) {
        let asked_at = TokenTime::now();
        let ready = source.take().map_or_else(|| TokenSource::new(&self.login, self.proxy.as_ref()), Ok);
        match ready.and_then(|ready| source.insert(ready).fetch()) {
            Ok(issued) => {
                let clients = self.clients.lock();
                self.state.lock().renewed(issued, asked_at);
                self.hand_to(clients.iter().filter_map(Weak::upgrade));
            }
            Err(error) => {
                let mut state = self.state.lock();
                let why = state.without_tokens(&text::clean(&format!("{error:#}")));
                state.failed(why, TokenTime::now());
            }
        }
        self.attempted.notify_all();
    }

    fn report(&self) {
        let Some(runtime) = self.runtime.get().and_then(Weak::upgrade) else { return };
        let state = self.state.lock();
        let outcome = state.has_tried().then(|| state.trouble(TokenTime::now()).map_or(Ok(()), Err));
        drop(state);
        match outcome {
            Some(outcome) => runtime.sources.report(&self.source_id, outcome).unwrap_or_default(),
            None => runtime.sources.expect(&self.source_id),
        }
    }
}
