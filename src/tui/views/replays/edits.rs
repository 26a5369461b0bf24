//! What the plan dialog asks about an edit, a target and a group.

use crate::edit::{RecordEditor, header_setting};
use crate::replay::plan::Choices;
use crate::tui::prelude::*;

/// The choices after `typed` was entered in a field, or why it will not do. An empty text undoes what the field has set.
pub fn with_typed(choices: &Choices, field: Action, typed: &str) -> Result<Choices, String> {
    let (mut choices, trimmed) = (choices.clone(), Some(typed.trim()).filter(|typed| !typed.is_empty()));
    let edit = &mut choices.edit;
    match (field, trimmed) {
        (Action::Edit, program) if program == edit.program.as_deref() => {}
        (Action::Edit, program) => {
            edit.program = program.map(String::from);
            // Another program can raise other doubts of the same kind.
            choices.include.clear();
        }
        (Action::SetHeader, None) => edit.set_headers.clear(),
        (Action::SetHeader, Some(_)) => {
            let (name, value) = header_setting(typed)?;
            edit.drop_headers.remove(&name);
            edit.set_headers.insert(name, value);
        }
        (Action::DropHeader, None) => edit.drop_headers.clear(),
        (Action::DropHeader, Some(name)) => {
            edit.set_headers.remove(name);
            edit.drop_headers.insert(name.into());
        }
        (Action::FailedGroup, group) => {
            choices.failed_group = group.map(String::from);
            choices.include.clear();
        }
        (_, group) => choices.settled_by = group.map(String::from),
    }
    RecordEditor::new(&choices.edit).map_err(|why| format!("{why:#}"))?;
    Ok(choices)
}

/// What to know while typing in a field.
pub fn advice(field: Action, scene: &Scene) -> Option<Line<'static>> {
    let advice = match field {
        Action::Edit => format!(
            "A jq program, such as del(.debug) or .id |= tostring. The ledger keeps it for ever. For headers, use {} and {} in the plan.",
            scene.keys.name(Action::SetHeader),
            scene.keys.name(Action::DropHeader)
        ),
        Action::SetHeader => "NAME=VALUE, which the ledger keeps for ever. Empty: set no header.".into(),
        Action::DropHeader => "A header's name. Empty: drop no header.".into(),
        Action::SettledBy => "The group that processes the records on that topic. Empty: name none.".into(),
        Action::FailedGroup => "The group that failed on these records. Its commits will mark them as replayed.".into(),
        Action::Canary => "So many go first, as a test. The rest follow only if they get through. 0: no test.".into(),
        _ => return None,
    };
    Some(Line::styled(advice, scene.theme.dim))
}

pub fn label(field: Action) -> &'static str {
    match field {
        Action::Rate => "Records a second (0: no cap): ",
        Action::Canary => "Records in the canary: ",
        Action::Edit => "jq: ",
        Action::SetHeader => "Set header: ",
        Action::DropHeader => "Drop header: ",
        Action::SettledBy => "Settled by: ",
        Action::FailedGroup => "Consumer group: ",
        _ => "Note: ",
    }
}

#[test]
fn a_header_is_either_set_or_dropped_and_an_empty_field_undoes_its_own() {
    use Action::{DropHeader, Edit, SetHeader};
    let after = |typed: &[(Action, &str)]| {
        let choices = typed.iter().try_fold(Choices::default(), |it, (field, text)| with_typed(&it, *field, text));
        choices.map(|choices| choices.edit.describe())
    };
    assert_eq!(after(&[(DropHeader, "a"), (SetHeader, "a=b=c")]).unwrap(), "set header a=b=c");
    assert_eq!(
        after(&[(SetHeader, "a=1"), (SetHeader, "b="), (DropHeader, "a")]).unwrap(),
        "set header b=; drop header a"
    );
    assert_eq!(after(&[(Edit, "."), (SetHeader, "a=1"), (SetHeader, " ")]).unwrap(), "jq: .");
    assert!([(Edit, "now"), (SetHeader, "a"), (DropHeader, "parkwatch-run")].iter().all(|bad| after(&[*bad]).is_err()));
}

/// Whether it is a paste of several lines, of which one before the last may end in a comment.
pub fn pastes_a_comment(event: &Event) -> bool {
    matches!(event, Event::Paste(text) if text.trim_end().rsplit_once(['\n', '\r']).is_some_and(|(lines, _)| lines.contains('#')))
}

#[test]
fn only_a_comment_that_would_hide_later_lines_stops_a_paste() {
    let pastes = [".a = 1 # why\n| .b = 2", ".a = 1\n| .b = 2 # why\n", ".a = \"#1\""];
    assert_eq!(pastes.map(|text| pastes_a_comment(&Event::Paste(text.into()))), [true, false, false]);
}
