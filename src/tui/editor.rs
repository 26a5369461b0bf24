//! Has the operator's own editor change a text, in a file that only they can read and that is gone afterwards.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::terminal::{Loan, Terminal};
use crate::runtime::prelude::*;

pub struct EditorOutcome {
    /// What the file held at the end, even if the editor failed.
    pub saved: Option<Vec<u8>>,
    pub failure: Option<String>,
}

/// `None` if the dashboard must end.
pub fn edit(text: &[u8], terminal: &Terminal) -> Option<EditorOutcome> {
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let ((program, arguments), (_folder, path)) =
        match command_line(chosen).and_then(|it| Ok((it, private_file(text)?))) {
            Ok(prepared) => prepared,
            Err(error) => return Some(EditorOutcome { saved: None, failure: Some(format!("{error:#}")) }),
        };
    let mut command = Command::new(&program);
    command.args(arguments).arg(&path);
    let Loan::Returned(status) = terminal.lend(command) else { return None };
    let saved = std::fs::read(&path);
    let failure = match (status, &saved) {
        (Err(error), _) => Some(format!("the editor `{program}` could not be run: {error}. Set $VISUAL or $EDITOR")),
        (Ok(status), _) if !status.success() => Some(format!("the editor `{program}` failed ({status})")),
        (_, Err(error)) => Some(format!("the editor's file could not be read: {error}")),
        _ => None,
    };
    Some(EditorOutcome { saved: saved.ok(), failure })
}

/// The program and its arguments, from the first variable that is not blank.
fn command_line(variables: impl IntoIterator<Item = (&'static str, String)>) -> Result<(String, Vec<String>)> {
    let Some((name, line)) = variables.into_iter().find(|(_, line)| !line.trim().is_empty()) else {
        return Ok(("vi".into(), Vec::new()));
    };
    let mut words = shlex::split(&line).with_context(|| format!("${name} has a quote that is not closed"))?.into_iter();
    Ok((words.next().with_context(|| format!("${name} names no program"))?, words.collect()))
}

/// It has a folder of its own, so that the editor's swap files and backups are as private, and go with it.
fn private_file(text: &[u8]) -> Result<(TempDir, PathBuf)> {
    let write = |parent: &Path| {
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix("parkwatch-edit-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let path = folder.path().join("record.json");
        File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(text)?;
        std::io::Result::Ok((folder, path))
    };
    let parent = std::env::temp_dir();
    write(&parent).with_context(|| format!("no file for the editor could be made in {}; set TMPDIR", parent.display()))
}

#[test]
fn the_editor_is_split_as_a_shell_would_and_nothing_is_expanded() {
    let words = |visual: &str, editor: &str| {
        let (program, arguments) = command_line([("VISUAL", visual.into()), ("EDITOR", editor.into())])?;
        anyhow::Ok([vec![program], arguments].concat())
    };
    assert_eq!(words("'/my apps/code' --wait $HOME;", "nano").unwrap(), ["/my apps/code", "--wait", "$HOME;"]);
    assert_eq!([words(" ", "nano").unwrap(), words("", "").unwrap()], [["nano"], ["vi"]]);
    assert_eq!(words("", "'vi").unwrap_err().to_string(), "$EDITOR has a quote that is not closed");
}
