//! Writes an export: whole or not at all, readable only by its owner, and never over a file unless asked.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;

use super::prelude::*;

#[derive(Debug, thiserror::Error)]
#[error("{0} exists")]
pub struct Exists(String);

/// Fails with [`Exists`] if there is a file at `path` that may not be replaced.
pub fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    if let Ok(found) = path.symlink_metadata() {
        ensure!(found.is_file(), "{} exists and is no plain file; choose another name", path.display());
        ensure!(overwrite, Exists(path.display().to_string()));
    }
    let folder = folder(path);
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    Ok(())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn write_private<T>(path: &Path, overwrite: bool, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    check_free(path, overwrite)?;
    let cannot = || format!("cannot write {}", path.display());
    let partial = tempfile::Builder::new().prefix("parkwatch-").suffix(".partial").tempfile_in(folder(path));
    let mut file = BufWriter::new(partial.with_context(cannot)?);
    let filled = fill(&mut file)?;
    let file = file.into_inner().map_err(|error| error.into_error()).with_context(cannot)?;
    file.as_file().sync_all().with_context(cannot)?;
    match if overwrite { file.persist(path) } else { file.persist_noclobber(path) } {
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => bail!(Exists(path.display().to_string())),
        persisted => persisted.map(|_| filled).with_context(cannot),
    }
}
