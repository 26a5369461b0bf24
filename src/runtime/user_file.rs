//! Reading the files that users write, with errors that name the key and the line but never quote a value.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Deserializer;
use serde::de::{DeserializeOwned, Error};
use serde_untagged::UntaggedEnumVisitor;

use super::prelude::*;

const MAX_FILE: u64 = 256_000_000;
const MAX_SMALL_FILE: u64 = 16_000_000;
/// A shorter piece of a secret could be an ordinary word.
const TELLING_PIECE: usize = 12;

/// A user's file as text, without a byte-order mark or Windows line ends.
pub fn read_text(path: &Path) -> Result<String> {
    use std::io::Read;
    let mut text = String::new();
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(MAX_FILE);
    match decoded.read_to_string(&mut text) {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            bail!("{} is not UTF-8 text; save it as UTF-8", path.display())
        }
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    ensure!((text.len() as u64) < MAX_FILE, "{} is larger than the limit of 256 MB", path.display());
    Ok(text.replace("\r\n", "\n"))
}

/// A small file of the user's that may not be text, such as a key store.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SMALL_FILE).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!((size as u64) < MAX_SMALL_FILE, "{} is larger than the limit of 16 MB", path.display());
    Ok(bytes)
}

thread_local! {
    /// The folder of the file being parsed. Serde gives a field no other way to learn it.
    static FOLDER: RefCell<PathBuf> = RefCell::default();
}

/// A path in a TOML file. A relative one starts at that file's folder.
#[derive(Clone, Debug, PartialEq, derive_more::Deref)]
#[deref(forward)]
pub struct FilePath(pub PathBuf);

impl<'de> Deserialize<'de> for FilePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let path = PathBuf::deserialize(deserializer)?;
        Ok(Self(match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => FOLDER.with_borrow(|folder| folder.join(&path)),
        }))
    }
}

/// A TOML file, kept so that a fault found after parsing can still name its line.
#[derive(Default)]
pub struct TomlFile {
    path: PathBuf,
    text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path, read_text(path)?))
    }

    pub fn new(path: &Path, text: String) -> Self {
        Self { path: path.to_owned(), text }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        FOLDER.set(self.path.parent().unwrap_or(Path::new("")).to_owned());
        toml::from_str(&self.text)
            .map_err(|error| self.fault(error.span(), &with_suggestion(&without_value(error.message()))))
    }

    pub fn fault(&self, span: Option<Range<usize>>, message: &str) -> anyhow::Error {
        let path = self.path.display();
        let Some(before) = span.and_then(|span| self.text.get(..span.start)) else {
            return anyhow!("{path}: {message}");
        };
        let line = self.text[before.rfind('\n').map_or(0, |at| at + 1)..].lines().next().unwrap_or_default().trim();
        let key = line.split_once('=').map(|(key, _)| key.trim()).or(line.starts_with('[').then_some(line));
        // On a line that is not what it seems, this would be a piece of a value.
        let key = key.filter(|key| key.chars().all(|c| c.is_alphanumeric() || "._-\"'[]".contains(c)));
        let key = key.map(|key| format!(", at `{}`", text::clean(&text::shorten(key, 60)))).unwrap_or_default();
        anyhow!("{path}, line {}{key}: {}", before.matches('\n').count() + 1, text::clean(message))
    }
}

/// Serde and `url` quote a value of the wrong kind, which may be a secret or a URL with a login.
fn without_value(message: &str) -> String {
    let quoted = Regex::new(r#"^(invalid (?:type|value): [a-z ]+) (?:".*"|`.*?`)(, expected )|: ".*"$"#);
    quoted.map_or_else(|_| "a wrong value".into(), |quoted| quoted.replace(message, "$1$2").into_owned())
}

/// Serde says "unknown field `a`, expected one of `b`, `c`".
fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(word) = quoted.next().filter(|_| message.starts_with("unknown ")) else { return message.to_owned() };
    let kind = if message.starts_with("unknown field") { "key" } else { "value" };
    match text::nearest(word, quoted) {
        Some(near) => format!("unknown {kind} `{word}`; did you mean `{near}`?"),
        None => message.replacen("unknown field", "unknown key", 1),
    }
}

/// A value that may be a secret: written in place, or taken from the environment or a file. It never prints.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("***")]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The text without this secret, and without any long piece of it: a server may quote only its start.
    pub fn hidden_in(&self, text: &str) -> String {
        let text = if self.0.is_empty() { text.to_owned() } else { text.replace(&self.0, "***") };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        let pieces = words.filter(|word| word.len() >= TELLING_PIECE && self.0.contains(word));
        pieces.fold(text.clone(), |text, piece| text.replace(piece, "***"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SecretSource {
    Env(String),
    File(FilePath),
}

impl SecretSource {
    fn read(self) -> Result<String, String> {
        match self {
            Self::Env(name) => std::env::var(&name).map_err(|_| format!("the variable {name} is not set")),
            Self::File(path) => {
                read_text(&path).map(|text| text.trim_end_matches('\n').into()).map_err(|error| format!("{error:#}"))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let not_a_source =
            |_| Error::custom(r#"expected { env = "NAME" } or { file = "PATH" }; a key with dots needs quotes"#);
        UntaggedEnumVisitor::new()
            .expecting(r#"a string, { env = "NAME" } or { file = "PATH" }"#)
            .string(|value| Ok(Self::new(value)))
            .i64(|value| Ok(Self(value.to_string())))
            .bool(|value| Ok(Self(value.to_string())))
            .map(|map| map.deserialize::<SecretSource>().map_err(not_a_source)?.read().map(Self).map_err(Error::custom))
            .deserialize(deserializer)
    }
}
