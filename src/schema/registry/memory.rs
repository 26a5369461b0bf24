//! Remembers a registry's answers, and decides when it may be asked. It has no clock and does no I/O.
//!
//! Any bytes can look like an id, so requests that come to nothing are rationed, and every table has a bound.

use hashlink::LruCache;

use crate::record::SchemaId;
use crate::runtime::prelude::*;
use crate::schema::parsed::ParsedSchema;

const MOST_SCHEMAS: usize = 2000;
const MOST_OTHER_IDS: usize = 4096;
const MOST_AT_ONCE: usize = 4;
/// How many requests of each `RequestKind` may come to nothing in a minute.
const FRUITLESS_PER_MINUTE: usize = 20;
/// An id that so many records have is likely to be real.
const OFTEN: u32 = 3;
/// How long nothing is asked of a registry that is down.
const PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);
/// How long an id is left alone after its first failure. It doubles with each, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Each text completes a sentence that begins with the schema's name.
#[derive(Clone, Debug)]
pub enum SchemaLookup {
    Ready(Arc<ParsedSchema>),
    Pending,
    /// The registry has no usable schema of this id, or has had none for so many ids that it was not asked.
    Lacking(Arc<str>),
    /// The registry is down, or refuses the login.
    Unavailable(Arc<str>),
}

/// Each has a ration of its own, so that a flood of false ids does not keep a real one out.
#[derive(Clone, Copy)]
enum RequestKind {
    First,
    SeenOften,
    Again,
    OfKeyOnly,
}

#[derive(Default)]
struct IdHistory {
    /// Those that have it, but for keys that may be numbers.
    records: u32,
    is_in_key: bool,
    /// Why it failed, when, and for how long it is then left alone.
    failure: Option<(Arc<str>, Instant, Duration)>,
}

pub struct RegistryMemory {
    schemas: LruCache<SchemaId, Arc<ParsedSchema>>,
    others: LruCache<SchemaId, IdHistory>,
    fetching: HashMap<SchemaId, RequestKind>,
    /// When the latest requests of each kind came to nothing.
    fruitless: [VecDeque<Instant>; 4],
    /// Why the last request found the registry down, and when.
    outage: Option<(Arc<str>, Instant)>,
    not_asked: Arc<str>,
}

impl Default for RegistryMemory {
    fn default() -> Self {
        Self {
            schemas: LruCache::new(MOST_SCHEMAS),
            others: LruCache::new(MOST_OTHER_IDS),
            fetching: HashMap::new(),
            fruitless: Default::default(),
            outage: None,
            not_asked: "was not asked for, since the registry has lacked too many ids in the last minute".into(),
        }
    }
}

/// Why an id is looked up.
#[derive(Clone, Copy, PartialEq)]
pub enum LookupCause {
    Record,
    /// A key that may as well be a number starts with it.
    PerhapsNumber,
    /// The same record is still waiting.
    Waiting,
    /// Records that had it were read earlier.
    Review,
}

impl RegistryMemory {
    /// What is known of an id, and whether the caller is to fetch it, and then call `learn`.
    pub fn look_up(&mut self, id: SchemaId, cause: LookupCause, now: Instant) -> (SchemaLookup, bool) {
        if let Some(schema) = self.schemas.get(&id) {
            return (SchemaLookup::Ready(schema.clone()), false);
        }
        if self.fetching.contains_key(&id) {
            return (SchemaLookup::Pending, false);
        }
        if let Some((why, _)) = self.outage.as_ref().filter(|(_, since)| now < *since + PAUSE_WHILE_DOWN) {
            return (SchemaLookup::Unavailable(why.clone()), false);
        }
        let mut history = self.others.remove(&id).unwrap_or_default();
        history.records = history.records.saturating_add(u32::from(cause == LookupCause::Record));
        history.is_in_key |= cause == LookupCause::PerhapsNumber;
        let answer = self.decide(id, &history, cause, now);
        self.others.insert(id, history);
        answer
    }

    fn decide(&mut self, id: SchemaId, history: &IdHistory, cause: LookupCause, now: Instant) -> (SchemaLookup, bool) {
        let kinds: &[RequestKind] = match &history.failure {
            Some((why, at, pause)) if now < *at + *pause => return (SchemaLookup::Lacking(why.clone()), false),
            _ if history.is_in_key && history.records == 0 => &[RequestKind::OfKeyOnly],
            Some(_) => &[RequestKind::Again],
            None if history.records >= OFTEN => &[RequestKind::First, RequestKind::SeenOften],
            None if cause == LookupCause::Review => &[RequestKind::Again],
            None => &[RequestKind::First],
        };
        self.fruitless.iter_mut().for_each(|times| times.retain(|at| now < *at + Duration::from_secs(60)));
        let Some(kind) = kinds.iter().find(|kind| self.fruitless[**kind as usize].len() < FRUITLESS_PER_MINUTE) else {
            let why = history.failure.as_ref().map_or(&self.not_asked, |(why, ..)| why);
            return (SchemaLookup::Lacking(why.clone()), false);
        };
        let has_room = self.fetching.len() < if self.outage.is_some() { 1 } else { MOST_AT_ONCE };
        self.fetching.extend(has_room.then_some((id, *kind)));
        (SchemaLookup::Pending, has_room)
    }

    pub fn learn(&mut self, id: SchemaId, answer: SchemaLookup, now: Instant) {
        let Some(kind) = self.fetching.remove(&id) else { return };
        self.outage = None;
        match answer {
            SchemaLookup::Ready(schema) => {
                self.others.remove(&id);
                self.schemas.insert(id, schema);
            }
            SchemaLookup::Lacking(why) => {
                self.fruitless[kind as usize].push_back(now);
                let history = self.others.remove(&id).unwrap_or_default();
                let pause = history.failure.as_ref().map_or(FIRST_PAUSE, |(.., pause)| (*pause * 2).min(LONGEST_PAUSE));
                self.others.insert(id, IdHistory { failure: Some((why, now, pause)), ..history });
            }
            SchemaLookup::Unavailable(why) => self.outage = Some((why, now)),
            SchemaLookup::Pending => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks an id up for a record, answers the request if there is one, and says whether there was.
    fn asks(memory: &mut RegistryMemory, id: i32, now: Instant, answer: &SchemaLookup) -> bool {
        let (_, is_asked) = memory.look_up(SchemaId::Number(id), LookupCause::Record, now);
        is_asked.then(|| memory.learn(SchemaId::Number(id), answer.clone(), now)).is_some()
    }

    fn ready() -> SchemaLookup {
        SchemaLookup::Ready(Arc::new(ParsedSchema::Json(crate::schema::json_schema::JsonSchema::parse(
            "{}",
            Vec::new(),
        ))))
    }

    #[test]
    fn each_schema_is_fetched_once_however_many_there_are() {
        let (mut memory, now) = (RegistryMemory::default(), Instant::now());
        assert_eq!((0..5000).filter(|n| asks(&mut memory, n % 500, now, &ready())).count(), 500);
    }

    #[test]
    fn a_failure_is_remembered_and_tried_again_after_a_pause() {
        let start = Instant::now();
        let asked_at = |answer: SchemaLookup| {
            let mut memory = RegistryMemory::default();
            (0..40).filter(|at| asks(&mut memory, 7, start + Duration::from_secs(*at), &answer)).collect_vec()
        };
        assert_eq!(asked_at(SchemaLookup::Lacking("".into())), [0, 10, 30]);
        assert_eq!(asked_at(SchemaLookup::Unavailable("".into())), [0, 5, 10, 15, 20, 25, 30, 35]);
    }

    #[test]
    fn a_registry_that_is_down_is_asked_for_no_id() {
        let (mut memory, now, down) = (RegistryMemory::default(), Instant::now(), SchemaLookup::Unavailable("".into()));
        assert_eq!((1..1000).filter(|id| asks(&mut memory, *id, now, &down)).count(), 1);
    }

    #[test]
    fn keys_that_are_numbers_do_not_keep_a_real_schema_out() {
        let (mut memory, now) = (RegistryMemory::default(), Instant::now());
        for id in (0..600).map(|record| SchemaId::Number(100 + record / 3)) {
            memory.look_up(id, LookupCause::PerhapsNumber, now);
            memory.learn(id, SchemaLookup::Lacking("".into()), now);
        }
        assert!(asks(&mut memory, 7, now, &ready()));
    }

    #[test]
    fn a_flood_of_false_ids_is_rationed_and_does_not_keep_a_real_one_out() {
        let (mut memory, now, lacking) = (RegistryMemory::default(), Instant::now(), SchemaLookup::Lacking("".into()));
        assert_eq!((100..50_000).filter(|id| asks(&mut memory, *id, now, &lacking)).count(), FRUITLESS_PER_MINUTE);
        assert_eq!(memory.others.len(), MOST_OTHER_IDS);
        assert_eq!([(); 4].map(|()| asks(&mut memory, 7, now, &ready())), [false, false, true, false]);
        assert!(asks(&mut memory, 8, now + Duration::from_secs(61), &ready()));
    }
}
