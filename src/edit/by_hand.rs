//! Turns an edit by hand into a program that holds only what was typed, so that the ledger never gets a body.

use similar::{Algorithm, DiffOp, DiffTag};

use crate::record::json_tree::{JsonKind, JsonNode, NoJsonTree, pair_items};
use crate::record::readable::holds_json;
use crate::runtime::prelude::*;

/// The program's name for the value before the edit.
const ORIGINAL: &str = "$original";
/// A filter that changes nothing. It says that the text did not show which item became which, so no encoder may rely on it.
pub const GUESSED_ITEMS: &str = "guessed_items";
/// Text of this length is not spelt out if the record has it already.
const LONG_TEXT: usize = 16;
/// Between two changes to a string, fewer characters than this are spelt out.
const SHORTEST_SLICE: usize = 4;
/// After this a string's patch is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(500);

/// `None` if both hold the same value.
pub fn patch_program(original: &[u8], edited: &[u8]) -> Result<Option<String>> {
    let old = JsonNode::parse(original).map_err(|why| anyhow!("the record's value {why}, so it cannot be edited"))?;
    let new = JsonNode::parse(edited).map_err(|why| {
        match (why, serde_json::from_slice::<serde::de::IgnoredAny>(edited)) {
            (NoJsonTree::NotJson, Err(error)) => anyhow!("the edited text is not JSON: {error}"),
            _ => anyhow!("the edited text {why}"),
        }
    })?;
    PatchWriter::program(&old, &new)
}

#[derive(Default)]
struct PatchWriter {
    /// The path of each of the original's values, by its `likeness_of`. A value that was moved is named and not spelt out.
    paths: HashMap<Identity, String>,
    uses_original: bool,
}

impl PatchWriter {
    fn program(old: &JsonNode, new: &JsonNode) -> Result<Option<String>> {
        let mut writer = Self::default();
        writer.note_paths(ORIGINAL.into(), old);
        let steps = writer.steps("", old, new)?;
        let binding = writer.uses_original.then(|| format!(". as {ORIGINAL}"));
        Ok((!steps.is_empty()).then(|| binding.into_iter().chain(steps).join(" | ")))
    }

    fn note_paths(&mut self, path: String, node: &JsonNode) {
        if let Some(Ok(inner)) = embedded(node).as_deref().map(JsonNode::parse) {
            self.note_paths(format!("({path} | fromjson)"), &inner);
        }
        if node.kind() == JsonKind::Array {
            node.children.iter().enumerate().for_each(|(at, item)| self.note_paths(format!("{path}[{at}]"), item));
        } else {
            let members = node.members().into_iter().filter_map(|(key, it)| Some((member_path(&path, &key).ok()?, it)));
            members.for_each(|(path, member)| self.note_paths(path, member));
        }
        self.paths.extend(likeness_of(node).map(|likeness| (likeness, path)));
    }

    /// `path` is empty for the outermost value.
    fn steps(&mut self, path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
        let here = if path.is_empty() { "." } else { path };
        if old.is_same(new) {
            return Ok(Vec::new());
        }
        if are_alike_containers(old, new) {
            let is_array = old.kind() == JsonKind::Array;
            return if is_array { self.array_steps(here, old, new) } else { self.object_steps(path, old, new) };
        }
        let texts = [old, new].map(embedded);
        let [inner_old, inner_new] = texts.each_ref().map(|text| JsonNode::parse(text.as_deref()?).ok());
        let (before, after) = (inner_old.as_ref().unwrap_or(old), inner_new.as_ref().unwrap_or(new));
        if are_alike_containers(before, after) {
            let (unpack, pack) = (inner_old.as_ref().map(|_| "fromjson"), inner_new.as_ref().map(|_| "tojson"));
            let inner = Self::program(before, after)?;
            let is_changed = inner.is_some() || unpack.is_some() != pack.is_some();
            let filter = [unpack, inner.as_deref(), pack].into_iter().flatten().join(" | ");
            return Ok(is_changed.then(|| format!("{here} |= ({filter})")).into_iter().collect());
        }
        ensure!(
            !path.is_empty(),
            "the edit replaces the whole value, which the ledger may not hold; keep its outermost object or array"
        );
        let is_known = likeness_of(new).is_some_and(|likeness| self.paths.contains_key(&likeness));
        if let Some(slices) = (!is_known).then(|| string_patch(old, new)).flatten() {
            return Ok(vec![format!("{here} |= {slices}")]);
        }
        // A short string or a number in place of another was typed, whatever else in the record is like it.
        let is_typed = new.children.is_empty() && !is_long_string(new);
        let value = if is_typed { self.literal(new)? } else { self.moved_or_literal(new)? };
        Ok(vec![format!("{here} = {value}")])
    }

    fn object_steps(&mut self, path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
        let (before, after, mut all) = (old.members(), new.members(), Vec::new());
        let removed = before.iter().filter(|(key, _)| !after.contains_key(&***key)).collect_vec();
        let renamed: HashMap<_, _> = removed.iter().map(|(key, value)| (value.canonical(), key)).collect();
        for member in new.children.iter().filter(|member| std::ptr::eq(after[&*member.key()], *member)) {
            let value = before.get(&*member.key());
            if value.is_some_and(|value| value.is_same(member)) {
                continue;
            }
            let to = member_path(path, &member.key())?;
            match (value, renamed.get(&member.canonical())) {
                (Some(value), _) => all.extend(self.steps(&to, value, member)?),
                (None, Some(key)) => all.push(format!("{to} = {}", member_path(path, key)?)),
                (None, None) => all.push(format!("{to} = {}", self.moved_or_literal(member)?)),
            }
        }
        let removed: Vec<_> = removed.iter().map(|(key, _)| member_path(path, key)).try_collect()?;
        all.extend((!removed.is_empty()).then(|| format!("del({})", removed.join(", "))));
        Ok(all)
    }

    /// Items are changed where they stand. Then the array is put together from slices of itself and from new items.
    fn array_steps(&mut self, path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
        let (pairs, mut all) = (pair_items(&old.children, &new.children, vec![None; new.children.len()]), Vec::new());
        let items = pairs.iter().copied().zip(&new.children).collect_vec();
        for (from, item) in items.iter().filter_map(|(from, item)| from.zip(Some(item))) {
            all.extend(self.steps(&format!("{path}[{from}]"), &old.children[from], item)?);
        }
        if pairs.iter().copied().eq((0..old.children.len()).map(Some)) {
            return Ok(all);
        }
        let runs = items.chunk_by(|(earlier, _), (later, _)| earlier.map(|at| at + 1) == *later);
        let parts = runs.map(|run| match run[0].0 {
            Some(start) => Ok(format!(".[{start}:{}]", start + run.len())),
            None => self.array(run.iter().map(|(_, item)| *item)),
        });
        let parts: Vec<_> = parts.try_collect()?;
        all.push(if parts.is_empty() { format!("{path} = []") } else { format!("{path} |= {}", parts.join(" + ")) });
        // Items that were only added or removed are plain to see, unless two were alike.
        let is_plain = old.children.len() != new.children.len()
            && items.iter().all(|(from, item)| from.is_none_or(|from| old.children[from].is_same(item)))
            && old.children.iter().map(JsonNode::canonical).all_unique();
        if !is_plain && old.children.iter().any(|item| !item.children.is_empty()) {
            all.push(GUESSED_ITEMS.into());
        }
        Ok(all)
    }

    fn moved_or_literal(&mut self, node: &JsonNode) -> Result<String> {
        let path_of = |node: &JsonNode| self.paths.get(&likeness_of(node)?).cloned();
        let packed = || Some(format!("({} | tojson)", path_of(&JsonNode::parse(&embedded(node)?).ok()?)?));
        let path = path_of(node).or_else(packed);
        self.uses_original |= path.is_some();
        path.map_or_else(|| self.literal(node), Ok)
    }

    /// A value as jq reads it, with its numbers as they were typed.
    fn literal(&mut self, node: &JsonNode) -> Result<String> {
        Ok(match node.kind() {
            JsonKind::String => string_literal(&node.contents().unwrap_or_default())?,
            JsonKind::Array => self.array(&node.children)?,
            JsonKind::Object => {
                let member = |it: &JsonNode| {
                    anyhow::Ok(format!("{}:{}", string_literal(&it.key())?, self.moved_or_literal(it)?))
                };
                format!("{{{}}}", node.children.iter().map(member).collect::<Result<Vec<_>>>()?.join(","))
            }
            // jq would take this for the negative of 0, which is 0.
            _ if node.raw == b"-0" => r#"("-0"|fromjson)"#.into(),
            _ => String::from_utf8_lossy(node.raw).into_owned(),
        })
    }

    fn array<'n>(&mut self, items: impl IntoIterator<Item = &'n JsonNode<'n>>) -> Result<String> {
        let items: Vec<_> = items.into_iter().map(|item| self.moved_or_literal(item)).try_collect()?;
        Ok(format!("[{}]", items.join(",")))
    }
}

/// Equal for a value and what it was moved or copied from. A short string or a number must have kept its key as well.
fn likeness_of(node: &JsonNode) -> Option<Identity> {
    match node.kind() {
        _ if is_long_string(node) => Some(Identity::of(&[&node.canonical()])),
        JsonKind::String | JsonKind::Number => Some(Identity::of(&[&node.key(), &node.canonical()])),
        _ => (!node.children.is_empty()).then(|| Identity::of(&[&node.canonical()])),
    }
}

fn is_long_string(node: &JsonNode) -> bool {
    node.contents().is_some_and(|contents| contents.len() >= LONG_TEXT)
}

/// A filter that makes one string from slices of another and from what was typed. `None` if they share little.
fn string_patch(old: &JsonNode, new: &JsonNode) -> Option<String> {
    let characters = |node: &JsonNode| Some(str::from_utf8(&node.contents()?).ok()?.chars().collect_vec());
    let (old, new) = (characters(old)?, characters(new)?);
    let changes = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    let runs = changes.iter().map(DiffOp::as_tag_tuple);
    let slices = runs.filter(|(tag, from, _)| *tag == DiffTag::Equal && from.len() >= SHORTEST_SLICE);
    let typed =
        |text: &[char]| (!text.is_empty()).then(|| serde_json::Value::from(String::from_iter(text)).to_string());
    let (mut parts, mut done, mut kept) = (Vec::new(), 0, 0);
    for (_, from, to) in slices {
        parts.extend(typed(new.get(done..to.start)?));
        parts.push(format!(".[{}:{}]", from.start, from.end));
        (done, kept) = (to.end, kept + to.len());
    }
    parts.extend(typed(&new[done..]));
    (kept >= LONG_TEXT).then(|| parts.join(" + "))
}

fn are_alike_containers(old: &JsonNode, new: &JsonNode) -> bool {
    old.kind() == new.kind() && matches!(old.kind(), JsonKind::Array | JsonKind::Object)
}

/// The JSON that a string holds.
fn embedded(node: &JsonNode) -> Option<Vec<u8>> {
    node.contents().filter(|contents| holds_json(contents)).map(Into::into)
}

fn member_path(path: &str, key: &[u8]) -> Result<String> {
    let is_name = key.first().is_some_and(|first| !first.is_ascii_digit())
        && key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    Ok(format!("{path}.{}", if is_name { String::from_utf8_lossy(key).into_owned() } else { string_literal(key)? }))
}

fn string_literal(contents: &[u8]) -> Result<String> {
    let text = str::from_utf8(contents).ok().context("a string that was changed is not valid Unicode")?;
    Ok(serde_json::to_string(text)?)
}
