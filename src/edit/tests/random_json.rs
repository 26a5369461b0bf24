//! Seeded documents with odd spellings. What each edit must give is worked out on a model, without the product's parser.

use fastrand::Rng;

use super::*;

#[rustfmt::skip]
const SCALARS: [&str; 20] = [
    "0", "-0", "1.10", "1e3", "1E+3", "-0.0e-0", "1e999", "1669859068457630240", "123456789012345678901234567890", "null",
    "true", "false", r#""""#, r#""a""#, r#""\u0061""#, r#""é\u00E9\/""#, r#""\ud83d\ude00😀""#, r#""\ud83d""#, r#""\"\\\n]}""#,
    r#""{\"a\": 1}""#,
];
/// Each as a program names it, and as it is written.
const KEYS: [(&str, &str); 8] = [
    ("a", "a"),
    ("a", r"\u0061"),
    ("b", "b"),
    ("c/d", r"c\/d"),
    ("", ""),
    ("é", "é"),
    ("é", r"\u00e9"),
    ("end", "end"),
];

#[derive(Clone)]
enum Model {
    Scalar(String),
    /// With the white space before its closing bracket.
    Container(bool, Vec<ModelEntry>, &'static str),
    /// JSON inside a string, whose quotes are written in this way.
    Embedded(Box<Model>, &'static str),
}

#[derive(Clone)]
struct ModelEntry {
    /// The white space before and after the comma that comes before it.
    gap: [&'static str; 2],
    key: &'static str,
    /// The key as it is written, with its colon.
    label: String,
    value: Model,
}

fn space(random: &mut Rng) -> &'static str {
    random.choice(["", "", "", " ", "\n  ", "\t", "\r\n"]).unwrap()
}

fn model(random: &mut Rng, depth: usize) -> Model {
    if depth == 4 || (depth > 0 && random.bool()) {
        return Model::Scalar(random.choice(SCALARS).unwrap().into());
    }
    let is_object = random.bool();
    let entries = (0..random.usize(usize::from(depth == 0)..5)).map(|_| {
        let (key, written) = random.choice(KEYS).unwrap();
        let label = if is_object { format!("\"{written}\"{}:{}", space(random), space(random)) } else { String::new() };
        ModelEntry { gap: [space(random), space(random)], key, label, value: model(random, depth + 1) }
    });
    let container = Model::Container(is_object, entries.collect(), space(random));
    let quote = random.choice([r#"\""#, r"\u0022"]).unwrap();
    if depth > 0 && random.u8(..5) == 0 { Model::Embedded(container.into(), quote) } else { container }
}

fn written(model: &Model) -> String {
    match model {
        Model::Scalar(text) => text.clone(),
        Model::Container(is_object, entries, last_space) => {
            let entry = |(at, it): (usize, &ModelEntry)| {
                let comma = if at == 0 { String::new() } else { format!("{},", it.gap[0]) };
                format!("{comma}{}{}{}", it.gap[1], it.label, written(&it.value))
            };
            let inside = entries.iter().enumerate().map(entry).join("") + last_space;
            if *is_object { format!("{{{inside}}}") } else { format!("[{inside}]") }
        }
        Model::Embedded(inner, quote) => {
            let escaped = written(inner).replace('\\', r"\\").replace('"', quote);
            format!("\"{}\"", escaped.replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\u0009"))
        }
    }
}

/// Makes one change somewhere in the model, and gives the program that makes it. `None` if there is nothing to change.
fn change(random: &mut Rng, model: &mut Model) -> Option<String> {
    let (is_object, entries, last_space) = match model {
        Model::Scalar(_) => return None,
        Model::Embedded(inner, _) => return Some(format!("(fromjson | {} | tojson)", change(random, inner)?)),
        Model::Container(is_object, entries, last_space) => (*is_object, entries, last_space),
    };
    let chosen = random.choice(0..entries.len())?;
    let key = entries[chosen].key;
    let at = if is_object { entries.iter().rposition(|it| it.key == key)? } else { chosen };
    let path = if is_object { format!(".[\"{key}\"]") } else { format!(".[{at}]") };
    if random.u8(..4) > 0
        && let Some(inner) = change(random, &mut entries[at].value)
    {
        return Some(format!("({path} |= {inner})"));
    }
    // Of items that are written alike, nothing says which was deleted, and so whose white space goes.
    let has_twin = entries.iter().filter(|it| written(&it.value) == written(&entries[at].value)).count() > 1;
    if random.bool() || (has_twin && !is_object) {
        entries[at].value = Model::Scalar("7.70".into());
        return Some(format!("({path} = 7.70)"));
    }
    let first_space = entries[0].gap[1];
    if is_object {
        entries.retain(|it| it.key != key)
    } else {
        drop(entries.remove(at))
    }
    match entries.first_mut() {
        Some(first) => first.gap[1] = first_space,
        None => *last_space = "",
    }
    Some(format!("del({path})"))
}

#[test]
fn the_identity_edit_changes_no_byte() {
    let programs = [".", "walk(.)", "tojson | fromjson", "(.. | scalars) |= .", "walk(objects |= with_entries(.))"];
    let (editors, mut schemas) = (programs.map(editor), no_schemas());
    for seed in seeds(1000) {
        let random = &mut Rng::with_seed(seed);
        let body = format!("{}{}{}", space(random), written(&model(random, 0)), space(random));
        for editor in &editors {
            let after = value_after(editor, body.as_bytes(), &mut schemas).map(|it| String::from_utf8(it).unwrap());
            assert_eq!(after.as_ref(), Ok(&body), "seed {seed}, {editor:?}");
        }
    }
}

#[test]
fn an_edit_changes_only_what_it_names_whether_it_is_a_program_or_by_hand() {
    for seed in seeds(300) {
        let random = &mut Rng::with_seed(seed);
        let mut model = model(random, 0);
        let before = written(&model);
        let (program, expected) = (change(random, &mut model).unwrap(), written(&model));
        assert_eq!(edit(&program, &before), expected, "seed {seed}: {program} on {before}");
        let by_hand =
            EditSpec::from_hand_edit(before.as_bytes(), indented_json(expected.as_bytes()).unwrap().as_bytes());
        let patch = by_hand.unwrap().program.unwrap();
        assert_eq!(edit(&patch, &before), expected, "seed {seed}: {patch} on {before}");
    }
}

#[test]
fn an_item_keeps_its_layout_when_its_new_value_is_a_siblings_old_one() {
    let programs = [".[].n += 1", "map(. + {n: (.n + 1)})", "fromjson | .[].n += 1 | tojson"];
    let (editors, mut schemas) = (programs.map(editor), no_schemas());
    for seed in seeds(300) {
        let array = |first: usize, is_embedded: bool| {
            let random = &mut Rng::with_seed(seed);
            let entry = |random: &mut Rng, label: &str, value: Model| ModelEntry {
                gap: [space(random), space(random)],
                key: "",
                label: label.into(),
                value,
            };
            let items = (first..first + random.usize(2..5)).map(|n| {
                let members = [(r#""n":"#, n), (r#""c":"#, 0)];
                let mut members = members.map(|(label, it)| entry(random, label, Model::Scalar(it.to_string())));
                random.shuffle(&mut members);
                entry(random, "", Model::Container(true, members.into(), ""))
            });
            let array = Model::Container(false, items.collect(), "");
            written(&if is_embedded { Model::Embedded(array.into(), r#"\""#) } else { array })
        };
        for (editor, is_embedded) in editors.iter().zip([false, false, true]) {
            let after = value_after(editor, array(0, is_embedded).as_bytes(), &mut schemas).unwrap();
            assert_eq!(String::from_utf8(after).unwrap(), array(1, is_embedded), "seed {seed}, {editor:?}");
        }
    }
}
