//! The keys and values of a Java properties file, from which each part of the translation takes its own.

use std::path::{Path, PathBuf};

use encoding_rs::{UTF_8, WINDOWS_1252};
use java_properties::{LineContent, PropertiesIter};

use crate::runtime::prelude::*;
use crate::runtime::{Secret, read_bytes};

pub struct JavaFile {
    folder: PathBuf,
    /// Those that nothing has taken yet.
    pub values: BTreeMap<String, Secret>,
}

impl JavaFile {
    pub fn read(path: &Path) -> Result<Self> {
        let values = parse(&read_bytes(path)?).with_context(|| path.display().to_string())?;
        Ok(Self { folder: path.parent().unwrap_or(Path::new("")).to_owned(), values })
    }

    /// Other values whose paths are found in the same way.
    pub fn with_values(&self, values: BTreeMap<String, Secret>) -> Self {
        Self { folder: self.folder.clone(), values }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(Secret::expose).filter(|value| !value.is_empty())
    }

    /// An empty value counts as none, since templates leave unused keys so.
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.values.remove(key).map(|value| value.expose().to_owned()).filter(|value| !value.is_empty())
    }

    /// Java starts a relative path at the working folder. If nothing is there, it may be beside this file.
    pub fn locate(&self, path: &str) -> PathBuf {
        let beside = self.folder.join(path);
        if !Path::new(path).exists() && beside.exists() { beside } else { path.into() }
    }
}

fn parse(bytes: &[u8]) -> Result<BTreeMap<String, Secret>> {
    // Java takes every file for Latin-1, but editors save UTF-8. A byte-order mark overrides either.
    let (text, ..) = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(bytes);
    ensure!(!text.contains('\0'), "this is not text; --command-config takes Java's client.properties");
    // The library drops a last line that ends in a backslash, unless another follows.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let is_comment = |number: usize| {
        text.lines().nth(number.saturating_sub(1)).is_some_and(|line| line.trim_start().starts_with(['#', '!']))
    };
    let mut values = BTreeMap::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match line.map(|line| line.consume_content()).map_err(|error| error.line_number().unwrap_or_default()) {
            // Kafka trims every value, passwords too.
            Ok(LineContent::KVPair(key, value)) => drop(values.insert(key, Secret::new(value.trim_ascii()))),
            Ok(LineContent::Comment(_)) => {}
            // The library reads escapes in comments too, which Java does not.
            Err(number) if is_comment(number) => {}
            Err(number) => bail!(r"line {number} has a \u that gives no character; write a backslash itself as \\"),
        }
    }
    Ok(values)
}
