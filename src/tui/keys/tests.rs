use super::*;
use crate::app::Keys;

fn remap(entries: &[(&str, &[&str])]) -> Result<Keymap> {
    let placed = |keys: &[&str]| Placed {
        value: Keys::Many(keys.iter().map(|key| key.to_string()).collect()),
        place: "line 3: ".into(),
    };
    Keymap::new(&entries.iter().map(|(name, keys)| (name.to_string(), placed(keys))).collect())
}

fn key(name: &str) -> Key {
    name.parse().unwrap()
}

#[test]
fn default_keys_do_not_clash_and_print_as_they_are_written() {
    let keymap = remap(&[]).unwrap();
    for row in TABLE {
        assert_eq!(keymap.keys(row.action).iter().map(Key::to_string).collect::<Vec<_>>(), row.keys);
        assert!(keymap.clash(row).is_none(), "{row:?} and {:?}", keymap.clash(row));
        assert_eq!(TABLE.iter().filter(|other| other.name == row.name).count(), 1, "{}", row.name);
    }
}

#[test]
fn a_view_gets_only_the_actions_that_it_offers() {
    let keymap = remap(&[]).unwrap();
    assert_eq!(keymap.action(key("r"), &[]), None);
    assert_eq!(keymap.action(key("r"), &[Action::Replay.hint()]), Some(Action::Replay));
    assert_eq!(keymap.action(key("j"), &[]), Some(Action::Down));
}

#[test]
fn remapping_replaces_the_keys_of_an_action() {
    let keymap = remap(&[("quit", &["Ctrl+Q", "F10"])]).unwrap();
    assert_eq!(keymap.action(key("q"), &[]), None);
    assert_eq!(keymap.action(key("ctrl-q"), &[]), Some(Action::Quit));
    assert_eq!(keymap.action(key("f10"), &[]), Some(Action::Quit));
}

#[test]
fn a_profile_keeps_a_key_that_is_also_the_default_of_a_newer_action() {
    let keymap = remap(&[("pause", &["P"]), ("alerts", &["8"]), ("logs", &["7"])]).unwrap();
    assert_eq!([key("P"), key("8")].map(|key| keymap.action(key, &[])), [None, Some(Action::Alerts)]);
    assert_eq!(keymap.action(key("P"), &[Action::Pause.hint()]), Some(Action::Pause));
    assert!(remap(&[("pause", &["P"]), ("profiles", &["P"])]).is_err());
}

#[test]
fn a_profile_keeps_the_keys_that_edits_would_take() {
    let keymap = remap(&[("rate", &["+"]), ("note", &["e"]), ("mark", &["v"])]).unwrap();
    let offered = [Action::SetHeader, Action::Edit, Action::EditByHand, Action::Rate, Action::Note, Action::Mark];
    let actions = ["+", "e", "v"].map(|name| keymap.action(key(name), &offered.map(Action::hint)));
    assert_eq!(actions, [Action::Rate, Action::Note, Action::Mark].map(Some));
}

#[test]
fn a_profile_from_the_first_release_keeps_its_keys_against_every_newer_action() {
    const FIRST: &str = "overview rollout parks replays loops tail next_view previous_view back freeze evidence alerts sources \
        logs theme redraw suspend help quit up down left right page_up page_down top bottom open filter mark copy sort replay \
        backfill dismiss restore regroup reverse mark_all export summary display next_match copy_line topic jump window \
        acknowledge pause resume overrule abort rate dismissals include note canary yes no";
    let newer = TABLE.iter().filter(|row| !FIRST.split(' ').contains(&row.name));
    assert_eq!(Vec::from_iter(newer.filter(|row| !GIVE_WAY.contains(&row.action)).map(|row| row.name)), [""; 0]);
}

#[test]
fn wrong_remappings_name_the_cause() {
    let error = |entries| remap(entries).unwrap_err().to_string();
    assert!(error(&[("freez", &["z"])]).contains("did you mean `freeze`"));
    assert!(error(&[("freeze", &["r"])]).contains("`r` is both freeze and replay"));
    assert!(error(&[("freeze", &["hyper-z"])]).contains("line 3: \"hyper-z\" is not a key"));
    assert!(error(&[("quit", &[])]).contains("quit needs at least one key"));
}

/// Run with `UPDATE_DOCS=1` to rewrite the tables.
#[test]
fn the_manual_lists_every_key() {
    const MARKER: &str =
        "<!-- The rest of this page is written from the key table: UPDATE_DOCS=1 cargo test keys -->\n";
    let mut tables = String::new();
    for rows in TABLE.chunk_by(|a, b| a.scope == b.scope) {
        tables += &format!("\n## {}\n\n| Keys | Action | What it does |\n| --- | --- | --- |\n", rows[0].scope.title());
        for row in rows {
            tables += &format!("| `{}` | `{}` | {} |\n", row.keys.join("` `"), row.name, row.help);
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/keys.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (introduction, listed) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, [introduction, MARKER, &tables].concat()).unwrap();
    } else {
        assert_eq!(listed, tables, "docs/reference/keys.md is out of date; run this test with UPDATE_DOCS=1");
    }
}
