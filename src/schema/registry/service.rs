//! Hands out a registry's schemas at once, and fetches those that are missing in the background.

use parking_lot::Condvar;

use super::client::RegistryClient;
use super::memory::{LookupCause, RegistryMemory, SchemaLookup};
use super::settings::RegistrySettings;
use crate::record::SchemaId;
use crate::runtime::Runtime;
use crate::runtime::prelude::*;

/// The parsers recurse through a schema's nesting and its references, which have limits. Little of this is ever touched.
const PARSER_STACK: usize = 128 << 20;

pub struct SchemaRegistry {
    client: RegistryClient,
    memory: Mutex<RegistryMemory>,
    answered: Condvar,
}

impl SchemaRegistry {
    pub fn new(runtime: &Arc<Runtime>, settings: &RegistrySettings) -> Arc<Self> {
        let client = RegistryClient::new(runtime.clone(), settings.clone());
        Arc::new(Self { client, memory: Mutex::default(), answered: Condvar::new() })
    }

    /// It never waits.
    pub fn look_up(self: &Arc<Self>, id: SchemaId, cause: LookupCause) -> SchemaLookup {
        self.ask(&mut self.memory.lock(), id, cause)
    }

    /// After `look_up` has said that the schema is pending.
    pub fn wait_for(self: &Arc<Self>, id: SchemaId, deadline: Instant) -> SchemaLookup {
        let mut memory = self.memory.lock();
        loop {
            let found = self.ask(&mut memory, id, LookupCause::Waiting);
            if !matches!(found, SchemaLookup::Pending) || self.answered.wait_until(&mut memory, deadline).timed_out() {
                return found;
            }
        }
    }

    /// Asks the registry a question that needs its login, and says what was seen.
    pub fn test(&self) -> Result<String> {
        self.client.test()
    }

    fn ask(self: &Arc<Self>, memory: &mut RegistryMemory, id: SchemaId, cause: LookupCause) -> SchemaLookup {
        let (found, is_to_be_fetched) = memory.look_up(id, cause, Instant::now());
        if is_to_be_fetched {
            let (registry, thread) = (self.clone(), std::thread::Builder::new().stack_size(PARSER_STACK));
            if let Err(error) = thread.name("schemas".into()).spawn(move || registry.fetch(id)) {
                let failure = SchemaLookup::Unavailable(format!("cannot be fetched: {error}").into());
                memory.learn(id, failure.clone(), Instant::now());
                return failure;
            }
        }
        found
    }

    fn fetch(&self, id: SchemaId) {
        let answer = self.client.fetch(id);
        if let SchemaLookup::Lacking(why) | SchemaLookup::Unavailable(why) = &answer {
            log::info!("{id} {}", text::clean(why));
        }
        self.memory.lock().learn(id, answer, Instant::now());
        self.answered.notify_all();
    }
}
