//! Turns an edit by hand into a program that holds only what was typed, so that the ledger never gets a body.

use crate::record::json_tree::{JsonKind, JsonNode, NoJsonTree, pair_items};
use crate::record::readable::holds_json;
use crate::runtime::prelude::*;

/// `None` if both hold the same value.
pub fn patch_program(original: &[u8], edited: &[u8]) -> Result<Option<String>> {
    let old = JsonNode::parse(original).map_err(|why| anyhow!("the record's value {why}, so it cannot be edited"))?;
    let new = JsonNode::parse(edited).map_err(|why| {
        match (why, serde_json::from_slice::<serde::de::IgnoredAny>(edited)) {
            (NoJsonTree::NotJson, Err(error)) => anyhow!("the edited text is not JSON: {error}"),
            _ => anyhow!("the edited text {why}"),
        }
    })?;
    let steps = steps("", &old, &new)?;
    Ok((!steps.is_empty()).then(|| steps.join(" | ")))
}

fn are_alike_containers(old: &JsonNode, new: &JsonNode) -> bool {
    old.kind() == new.kind() && matches!(old.kind(), JsonKind::Array | JsonKind::Object)
}

/// The JSON that a string holds.
fn embedded(node: &JsonNode) -> Option<Vec<u8>> {
    node.contents().filter(|contents| holds_json(contents)).map(Into::into)
}

/// `path` is empty for the outermost value.
fn steps(path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
    let here = if path.is_empty() { "." } else { path };
    if old.is_same(new) {
        return Ok(Vec::new());
    }
    if are_alike_containers(old, new) {
        return if old.kind() == JsonKind::Array { array_steps(here, old, new) } else { object_steps(path, old, new) };
    }
    if let Some((before, after)) = embedded(old).zip(embedded(new))
        && let (Ok(before), Ok(after)) = (JsonNode::parse(&before), JsonNode::parse(&after))
        && are_alike_containers(&before, &after)
    {
        let inner = steps("", &before, &after)?;
        let step = format!("{here} |= (fromjson | {} | tojson)", inner.join(" | "));
        return Ok(if inner.is_empty() { inner } else { vec![step] });
    }
    ensure!(
        !path.is_empty(),
        "the edit replaces the whole value, which the ledger may not hold; keep its outermost object or array"
    );
    Ok(vec![format!("{here} = {}", literal(new)?)])
}

fn object_steps(path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
    let (before, after, mut all) = (old.members(), new.members(), Vec::new());
    let removed = before.iter().filter(|(key, _)| !after.contains_key(&***key)).collect_vec();
    for member in new.children.iter().filter(|member| std::ptr::eq(after[&*member.key()], *member)) {
        let to = member_path(path, &member.key())?;
        match (before.get(&*member.key()), removed.iter().find(|(_, value)| value.is_same(member))) {
            (Some(value), _) => all.extend(steps(&to, value, member)?),
            // A key that was renamed: its value is the record's, and not the user's.
            (None, Some((key, _))) => all.push(format!("{to} = {}", member_path(path, key)?)),
            (None, None) => all.push(format!("{to} = {}", literal(member)?)),
        }
    }
    let removed: Vec<_> = removed.iter().map(|(key, _)| member_path(path, key)).try_collect()?;
    all.extend((!removed.is_empty()).then(|| format!("del({})", removed.join(", "))));
    Ok(all)
}

/// Items are changed where they stand. Then the array is put together from slices of itself and from new items.
fn array_steps(path: &str, old: &JsonNode, new: &JsonNode) -> Result<Vec<String>> {
    let (pairs, mut all) = (pair_items(&old.children, &new.children), Vec::new());
    let items = pairs.iter().copied().zip(&new.children).collect_vec();
    for (from, item) in items.iter().filter_map(|(from, item)| from.zip(Some(item))) {
        all.extend(steps(&format!("{path}[{from}]"), &old.children[from], item)?);
    }
    if pairs.iter().copied().eq((0..old.children.len()).map(Some)) {
        return Ok(all);
    }
    let runs = items.chunk_by(|(earlier, _), (later, _)| earlier.map(|at| at + 1) == *later);
    let parts = runs.map(|run| match run[0].0 {
        Some(start) => Ok(format!(".[{start}:{}]", start + run.len())),
        None => Ok(format!("[{}]", run.iter().map(|(_, item)| literal(item)).collect::<Result<Vec<_>>>()?.join(","))),
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    all.push(if parts.is_empty() { format!("{path} = []") } else { format!("{path} |= {}", parts.join(" + ")) });
    Ok(all)
}

fn member_path(path: &str, key: &[u8]) -> Result<String> {
    let is_name = key.first().is_some_and(|first| !first.is_ascii_digit())
        && key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    Ok(format!("{path}.{}", if is_name { String::from_utf8_lossy(key).into_owned() } else { string_literal(key)? }))
}

/// A value as jq reads it, with its numbers as they were typed.
fn literal(node: &JsonNode) -> Result<String> {
    let member = |it: &JsonNode| Ok(format!("{}:{}", string_literal(&it.key())?, literal(it)?));
    Ok(match node.kind() {
        JsonKind::String => string_literal(&node.contents().unwrap_or_default())?,
        JsonKind::Array => format!("[{}]", node.children.iter().map(literal).collect::<Result<Vec<_>>>()?.join(",")),
        JsonKind::Object => format!("{{{}}}", node.children.iter().map(member).collect::<Result<Vec<_>>>()?.join(",")),
        // jq would take this for the negative of 0, which is 0.
        _ if node.raw == b"-0" => r#"("-0"|fromjson)"#.into(),
        _ => String::from_utf8_lossy(node.raw).into_owned(),
    })
}

fn string_literal(contents: &[u8]) -> Result<String> {
    let text = str::from_utf8(contents).ok().context("a string that was changed is not valid Unicode")?;
    Ok(serde_json::to_string(text)?)
}
