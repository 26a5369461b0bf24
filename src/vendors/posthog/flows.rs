//! PostHog's workflow definitions, reduced to the tag changes that each one hears and makes.

mod order;

use serde_json::Value;
use serde_json::value::RawValue;

use super::event::Change;
use crate::runtime::prelude::*;

const TAGGING_TEMPLATES: [&str; 2] = ["template-posthog-tag-account", "template-posthog-update-account"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Active,
    Draft,
    Archived,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    pub id: String,
    pub name: Option<String>,
    pub team: Option<u32>,
    pub status: Status,
    pub hears: Vec<Changes>,
    /// Whether an event that is not about tags can trigger it too.
    pub hears_other_events: bool,
    pub makes: Vec<Changes>,
    /// The tagging actions of every run, in order. `None` where a template, a branch or a filter has a say.
    pub actions: Option<Vec<TagAction>>,
    /// How many templated tags one run can add.
    pub templates: usize,
    /// How long a run waits before it adds the first of them.
    pub wait_for_template: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagMode {
    Add,
    Remove,
    Set,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagAction {
    pub mode: TagMode,
    pub tags: BTreeSet<String>,
    /// Whether the run may have waited by the time that it gets here.
    pub after_delay: bool,
}

/// One kind of change, to any of some tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changes {
    pub change: Change,
    pub tags: Tags,
    /// False where a template, or a filter that cannot be evaluated here, has a say.
    pub sure: bool,
    /// Set on a trigger whose filter passes a workflow's change, but not a person's.
    pub ignores_people: bool,
}

impl Changes {
    fn new(change: Change, tags: Tags, sure: bool) -> Self {
        Self { change, tags, sure, ignores_people: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tags {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl Tags {
    const ANY: Self = Self::AllBut(BTreeSet::new());

    pub fn named(&self) -> &BTreeSet<String> {
        let (Self::Only(named) | Self::AllBut(named)) = self;
        named
    }

    /// `None` stands for a tag that no definition names.
    pub fn contains(&self, tag: Option<&str>) -> bool {
        tag.is_some_and(|tag| self.named().contains(tag)) == matches!(self, Self::Only(_))
    }

    pub fn union<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let (only, all_but): (Vec<_>, Vec<_>) = all.partition(|tags| matches!(tags, Self::Only(_)));
        let named: BTreeSet<_> = only.iter().flat_map(|tags| tags.named()).cloned().collect();
        let left_out = all_but.iter().map(|tags| tags.named().clone()).reduce(|these, those| &these & &those);
        left_out.map(|left_out| Self::AllBut(&left_out - &named)).unwrap_or(Self::Only(named))
    }

    fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::AllBut(these), Self::AllBut(those)) => Self::AllBut(these | those),
            (Self::Only(named), rest) | (rest, Self::Only(named)) => {
                Self::Only(named.iter().filter(|tag| rest.contains(Some(tag))).cloned().collect())
            }
        }
    }
}

impl Flow {
    pub fn can_hear(&self, change: Change, tag: Option<&str>) -> bool {
        self.hears.iter().any(|heard| heard.change == change && heard.tags.contains(tag))
    }

    pub fn can_make(&self, change: Change, tag: Option<&str>) -> bool {
        self.makes.iter().any(|made| made.change == change && made.tags.contains(tag))
    }
}

/// A row that is left out of the analysis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnreadableFlow {
    /// Its id, or its place in the list.
    pub workflow: String,
    pub name: Option<String>,
    pub reason: String,
}

/// One reply of the API, or a plain list of workflows.
#[derive(Debug, Default)]
pub struct Page {
    pub flows: Vec<Flow>,
    pub unreadable: Vec<UnreadableFlow>,
    /// How many workflows all pages hold together, if the reply says.
    pub count: Option<usize>,
    pub has_next: bool,
}

#[derive(Deserialize)]
struct ListReply<'a> {
    count: Option<usize>,
    next: Option<String>,
    #[serde(borrow)]
    results: Vec<&'a RawValue>,
}

impl Page {
    pub fn parse(json: &str) -> Result<Self, serde_json::Error> {
        let envelope = if json.trim_start().starts_with('[') {
            ListReply { count: None, next: None, results: serde_json::from_str(json)? }
        } else {
            serde_json::from_str(json)?
        };
        let mut page = Self { count: envelope.count, has_next: envelope.next.is_some(), ..Self::default() };
        for (index, raw) in envelope.results.iter().enumerate() {
            let parsed = serde_json::from_str::<Value>(raw.get());
            let row = parsed.as_ref().unwrap_or(&Value::Null);
            match parsed.as_ref().map_err(ToString::to_string).and_then(flow) {
                Ok(flow) => page.flows.push(flow),
                Err(reason) => page.unreadable.push(UnreadableFlow {
                    workflow: word(&row["id"]).unwrap_or_else(|| format!("row {}", index + 1)),
                    name: word(&row["name"]),
                    reason,
                }),
            }
        }
        Ok(page)
    }

    pub fn append(&mut self, other: Self) {
        self.flows.extend(other.flows);
        self.unreadable.extend(other.unreadable);
    }

    pub fn rows(&self) -> usize {
        self.flows.len() + self.unreadable.len()
    }
}

fn flow(row: &Value) -> Result<Flow, String> {
    let id = word(&row["id"]).ok_or("it has no id")?;
    let status = row["status"].as_str().and_then(|status| status.parse().ok());
    let status = status.ok_or_else(|| format!("its status is {}, not active, draft or archived", row["status"]))?;
    let team = match &row["team_id"] {
        Value::Null => None,
        team => Some(word(team).and_then(|team| team.parse().ok()).ok_or("its team_id is not a team's number")?),
    };
    let (trigger, actions) = if status == Status::Archived {
        (&Value::Null, &[][..])
    } else {
        let trigger = row.get("trigger").ok_or("it has no trigger")?;
        (trigger, list(row.get("actions").ok_or("it has no actions")?, "actions")?)
    };
    let hears = heard(trigger, row["trigger_masking"].is_null())?;
    let inputs: Vec<_> = actions.iter().map(TagInputs::read).try_collect()?;
    let templates = inputs.iter().map(|it| it.as_ref().map_or(0, TagInputs::added_templates)).collect_vec();
    Ok(Flow {
        id,
        name: word(&row["name"]),
        team,
        status,
        hears,
        hears_other_events: hears_other_events(&trigger["filters"]),
        makes: inputs.iter().flatten().flat_map(TagInputs::changes).collect(),
        actions: actions_of_every_run(actions, &row["edges"], &inputs),
        templates: templates.iter().sum(),
        wait_for_template: order::wait_before(actions, &row["edges"], |index| templates[index] > 0),
    })
}

/// `inputs` has an entry for each of `actions`.
fn actions_of_every_run(actions: &[Value], edges: &Value, inputs: &[Option<TagInputs>]) -> Option<Vec<TagAction>> {
    let (mut known, mut after_delay) = (Vec::new(), false);
    for index in order::always_reached(actions, edges) {
        after_delay |= order::may_wait(&actions[index]);
        let Some(inputs) = &inputs[index] else { continue };
        let mode = inputs.mode.filter(|_| inputs.templates == 0 && !order::may_be_skipped(&actions[index]))?;
        known.push(TagAction { mode, tags: inputs.literal.clone(), after_delay });
    }
    (known.len() == inputs.iter().flatten().count()).then_some(known)
}

/// A string that is not empty, or a number.
fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// PostHog stores `{}` where a list was never filled in.
fn list<'a>(value: &'a Value, field: &str) -> Result<&'a [Value], String> {
    match value {
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
        Value::Object(fields) if fields.is_empty() => Ok(&[]),
        Value::Null => Ok(&[]),
        _ => Err(format!("its {field} are not a list of objects")),
    }
}

/// One word or a list of them.
fn words(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter(|item| !item.is_null() && *item != "").map(word).collect()
}

fn as_written(tag: &str) -> String {
    tag.trim().to_lowercase()
}

fn heard(trigger: &Value, unlimited: bool) -> Result<Vec<Changes>, String> {
    let filters = &trigger["filters"];
    if [trigger, filters].iter().any(|part| !part.is_object() && !part.is_null()) {
        return Err("its trigger or the trigger's filters are not an object".into());
    }
    if trigger["type"].as_str().map_or(filters.is_null(), |kind| kind != "event") {
        return Ok(Vec::new());
    }
    let shared = list(&filters["properties"], "trigger's properties")?;
    let events = list(&filters["events"], "trigger's events")?;
    let mut heard = Vec::new();
    for change in [Change::Added, Change::Removed] {
        let any = Changes::new(change, Tags::ANY, unlimited);
        // An entry whose id is null is PostHog's "all events".
        let names_it = |id: &Value| id.as_str().is_none_or(|id| Change::of_event(id.as_bytes()) == Some(change));
        for event in events.iter().filter(|event| names_it(&event["id"])) {
            let own = list(&event["properties"], "trigger's properties")?;
            heard.extend(shared.iter().chain(own).fold(vec![any.clone()], all_narrowed));
        }
        // A saved action is defined elsewhere, and may match any event.
        if events.is_empty() || !list(&filters["actions"], "trigger's actions")?.is_empty() {
            heard.extend(shared.iter().fold(vec![Changes { sure: false, ..any }], all_narrowed));
        }
    }
    Ok(heard)
}

fn hears_other_events(filters: &Value) -> bool {
    let entries = |field: &str| filters[field].as_array().map_or(&[][..], Vec::as_slice);
    let is_about_tags = |event: &Value| event["id"].as_str().and_then(|id| Change::of_event(id.as_bytes())).is_some();
    entries("events").is_empty() || !entries("actions").is_empty() || !entries("events").iter().all(is_about_tags)
}

fn all_narrowed(all: Vec<Changes>, filter: &Value) -> Vec<Changes> {
    let left = all.into_iter().flat_map(|changes| narrowed(changes, filter));
    left.filter(|changes| !matches!(&changes.tags, Tags::Only(named) if named.is_empty())).collect()
}

/// What is left of `changes` after one property filter. Nothing, if no change that a workflow makes can pass it.
fn narrowed(mut changes: Changes, filter: &Value) -> Vec<Changes> {
    let key = filter["key"].as_str().filter(|_| filter["type"].is_null() || filter["type"] == "event");
    let values = words(&filter["value"]).filter(|values| !values.is_empty());
    match (key, filter["operator"].as_str().unwrap_or("exact"), values) {
        (Some("tag"), "is_set", _) => {}
        (Some("tag"), operator @ ("exact" | "is_not"), Some(values)) => {
            // Whether `VIP` in a filter matches the written `vip` is up to the filter's runtime.
            let written: BTreeSet<_> = values.iter().map(|value| as_written(value)).collect();
            let values: HashSet<_> = values.into_iter().collect();
            let (plain, unsure): (BTreeSet<_>, _) = written.iter().cloned().partition(|tag| values.contains(tag));
            let passing = if operator == "exact" { Tags::Only(plain) } else { Tags::AllBut(written) };
            return vec![
                Changes { tags: changes.tags.and(&passing), ..changes },
                Changes { tags: changes.tags.and(&Tags::Only(unsure)), sure: false, ..changes },
            ];
        }
        (Some("actor_type"), operator @ ("exact" | "is_not"), Some(values)) => {
            let passes = |actor: &str| values.iter().any(|value| value == actor) == (operator == "exact");
            if !passes("workflow") {
                return Vec::new();
            }
            changes.ignores_people |= !passes("user");
        }
        _ => changes.sure = false,
    }
    vec![changes]
}

/// What a tagging action is given.
struct TagInputs {
    /// `None` for a template.
    mode: Option<TagMode>,
    literal: BTreeSet<String>,
    templates: usize,
}

impl TagInputs {
    /// `None` for an action that writes no tag.
    fn read(action: &Value) -> Result<Option<Self>, String> {
        let config = &action["config"];
        if !TAGGING_TEMPLATES.iter().any(|template| config["template_id"] == *template) {
            return Ok(None);
        }
        let input = |name: &str| match &config["inputs"][name] {
            Value::Object(input) => input.get("value").unwrap_or(&Value::Null),
            bare => bare,
        };
        let tags = words(input("tags")).ok_or("an action's tags are not a list of words")?;
        let (templates, literal): (BTreeSet<_>, BTreeSet<_>) =
            tags.iter().map(|tag| as_written(tag)).filter(|tag| !tag.is_empty()).partition(|tag| tag.contains('{'));
        if templates.is_empty() && literal.is_empty() {
            return Ok(None);
        }
        let mode = input("tags_mode");
        let mode = match if mode.is_null() { Some("") } else { mode.as_str() } {
            Some("" | "add") => Some(TagMode::Add),
            Some("remove") => Some(TagMode::Remove),
            Some("set") => Some(TagMode::Set),
            Some(template) if template.contains('{') => None,
            _ => return Err(format!("an action's tags_mode is {mode}, not add, remove or set")),
        };
        Ok(Some(Self { mode, literal, templates: templates.len() }))
    }

    fn added_templates(&self) -> usize {
        if self.mode == Some(TagMode::Remove) { 0 } else { self.templates }
    }

    fn changes(&self) -> Vec<Changes> {
        let sure = self.mode.is_some();
        let mut made = Vec::new();
        for &mode in if sure { self.mode.as_slice() } else { &[TagMode::Remove, TagMode::Set] } {
            let change = if mode == TagMode::Remove { Change::Removed } else { Change::Added };
            made.push(Changes::new(change, Tags::Only(self.literal.clone()), sure));
            if self.templates > 0 {
                made.push(Changes::new(change, Tags::ANY, false));
            }
            if mode == TagMode::Set {
                let sure = sure && self.templates == 0;
                made.push(Changes::new(Change::Removed, Tags::AllBut(self.literal.clone()), sure));
            }
        }
        made
    }
}
