//! Finds values in a JSON body by path, as they are written, and follows the path into JSON held in strings.

use std::borrow::Cow;
use std::str::FromStr;

use serde_json::value::RawValue;

use super::key_search::KeySearch;
use super::skim;

const MAX_STEPS: usize = 32;

/// A path such as `.event.code`, `.items[0]`, `.items[].id` or `."odd key"`. A lone `.` is the whole body.
#[derive(Clone, Debug)]
pub struct JsonPath {
    steps: Vec<PathStep>,
    last_key: Option<Box<KeySearch>>,
}

#[derive(Clone, Debug)]
enum PathStep {
    Key(String),
    Index(usize),
    Each,
}

impl JsonPath {
    /// The JSON text of every value at this path. Of repeated keys the last counts, as in JavaScript and Go.
    pub fn find<'a>(&self, body: &'a [u8]) -> Vec<Cow<'a, [u8]>> {
        let mut found = Vec::new();
        if !self.steps.is_empty() || skim::value(body).is_some() {
            descend(body.trim_ascii(), &self.steps, &mut found);
        }
        found
    }

    /// Whether a quick look shows that `find` gives no value that is `wanted`.
    pub fn surely_lacks(&self, body: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let in_strings = self.steps.len() > 1 || !body.starts_with(b"{");
        self.last_key.as_ref().is_some_and(|key| key.all_pass(body, in_strings, |value| !is_wanted(value)))
    }

    /// The member of the outermost object that it leads into, unless it starts in some other way.
    pub fn first_key(&self) -> Option<&str> {
        if let PathStep::Key(key) = self.steps.first()? { Some(key) } else { None }
    }
}

/// A string's contents, and any other value as it is written.
pub fn plain(json: &[u8]) -> Cow<'_, [u8]> {
    skim::value(json).and_then(skim::Raw::unquoted).unwrap_or(Cow::Borrowed(json))
}

fn descend<'a>(json: &'a [u8], steps: &[PathStep], found: &mut Vec<Cow<'a, [u8]>>) {
    let Some((step, rest)) = steps.split_first() else {
        return found.push(Cow::Borrowed(json));
    };
    if json.starts_with(b"\"") {
        let (inner, mut within) = (plain(json), Vec::new());
        if let inner @ [b'{' | b'[', ..] = inner.trim_ascii() {
            descend(inner, steps, &mut within);
        }
        return found.extend(within.into_iter().map(|value| Cow::Owned(value.into_owned())));
    }
    let items = || serde_json::from_slice::<Vec<&RawValue>>(json).unwrap_or_default().into_iter();
    let mut enter = |value| descend(value, rest, found);
    match step {
        PathStep::Key(key) => member(json, key).into_iter().for_each(enter),
        PathStep::Index(index) => items().skip(*index).take(1).for_each(|item| enter(item.get().as_bytes())),
        PathStep::Each => items().for_each(|item| enter(item.get().as_bytes())),
    }
}

fn member<'a>(json: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    let mut last = None;
    skim::members(json, |key, value| {
        if key == wanted.as_bytes() {
            last = Some(value.bytes());
        }
    })?;
    last
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rest = text.strip_prefix('$').unwrap_or(text);
        if !rest.starts_with(['.', '[']) {
            return Err(format!("a JSON path starts with a dot, as in `.{rest}`"));
        }
        let mut steps = Vec::new();
        while !rest.is_empty() && text != "." {
            let (step, after) = next_step(rest)?;
            steps.push(step);
            rest = after;
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("a JSON path has at most {MAX_STEPS} steps"));
        }
        let last_key =
            if let Some(PathStep::Key(key)) = steps.last() { Some(KeySearch::new(key).into()) } else { None };
        Ok(Self { steps, last_key })
    }
}

fn next_step(text: &str) -> Result<(PathStep, &str), String> {
    if let Some(inside) = text.strip_prefix(".[").or(text.strip_prefix('[')) {
        let (inside, rest) = inside.split_once(']').ok_or("a `[` in the JSON path is never closed")?;
        if matches!(inside, "" | "*") {
            return Ok((PathStep::Each, rest));
        }
        let index = inside.parse().map_err(|_| "between `[` and `]` goes a number, or nothing for any item")?;
        return Ok((PathStep::Index(index), rest));
    }
    let name = text.strip_prefix('.').ok_or("the steps of a JSON path are joined by dots")?;
    if let Some(quoted) = name.strip_prefix('"') {
        let (key, rest) = quoted.split_once('"').ok_or("a quote in the JSON path is never closed")?;
        return Ok((PathStep::Key(key.to_owned()), rest));
    }
    match name.split_at(name.find(['.', '[']).unwrap_or(name.len())) {
        ("", _) => Err("a name is missing after a dot in the JSON path".to_owned()),
        (key, rest) => Ok((PathStep::Key(key.to_owned()), rest)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(path: &str, body: &str) -> Vec<String> {
        let found = path.parse::<JsonPath>().unwrap().find(body.as_bytes());
        found.iter().map(|json| String::from_utf8_lossy(json).into_owned()).collect()
    }

    #[test]
    fn values_come_as_written() {
        let body = r#"{"a":{"n":1.10,"big":1669859068457630240},"l":[{"x":1},{"x":"2"}],"odd key":{ "z" : 1 }}"#;
        assert_eq!(find(".a.n", body), ["1.10"]);
        assert_eq!(find("$.a.big", body), ["1669859068457630240"]);
        assert_eq!(find(".l[].x", body), ["1", "\"2\""]);
        assert_eq!(find(".l[1].x", body), ["\"2\""]);
        assert_eq!(find(".\"odd key\"", body), ["{ \"z\" : 1 }"]);
        assert!(find(".a.missing", body).is_empty());
    }

    #[test]
    fn a_path_goes_into_json_in_a_string() {
        assert_eq!(find(".properties.$os", r#"{"properties":"{\"$os\":\"Linux\"}"}"#), ["\"Linux\""]);
    }

    #[test]
    fn the_last_of_repeated_keys_counts_and_broken_json_has_no_values() {
        assert_eq!(find(".a", r#"{"a":1,"\ud800":0,"\u0061":2}"#), ["2"]);
        assert!(find(".a", r#"{"a":1,"#).is_empty());
        assert!(find(".", "{").is_empty());
    }

    #[test]
    fn deep_nesting_beside_the_path_is_skipped() {
        let body = format!(r#"{{"deep":{}{},"a":1}}"#, "[".repeat(10_000), "]".repeat(10_000));
        assert_eq!(find(".a", &body), ["1"]);
    }

    #[test]
    fn the_quick_look_never_misses_a_value() {
        let mut rng = fastrand::Rng::with_seed(5);
        let paths = [".team_id", ".properties.team_id", ".event[].team_id", ".team_id.team_id.event", ".\"team_id \""];
        let paths = paths.map(|path| path.parse::<JsonPath>().unwrap());
        let (mut found, mut ruled_out) = ([0; 5], 0);
        for _ in 0..12_000 {
            let body = crate::record::random_json::any_body(&mut rng);
            for (path, found) in paths.iter().zip(&mut found) {
                for value in path.find(&body) {
                    assert!(!path.surely_lacks(&body, |it| *it == *value), "{}", String::from_utf8_lossy(&body));
                    *found += 1;
                    ruled_out += usize::from(path.surely_lacks(&body, |_| false));
                }
            }
        }
        assert!(found[1] > 30 && ruled_out > 500, "{found:?}, {ruled_out}");
    }

    #[test]
    fn wrong_paths_are_refused() {
        for path in ["a", ".a.", ".a[", ".a[x]", ".\"a", "..", ""] {
            assert!(path.parse::<JsonPath>().is_err(), "{path}");
        }
    }
}
