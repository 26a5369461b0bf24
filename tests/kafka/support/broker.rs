//! Where the broker is, and a broker of a test's own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::Kafka;

/// A folder that `tests/rig/broker` keeps.
pub struct Rig {
    folder: PathBuf,
    env: HashMap<String, String>,
}

/// The broker that the tests share.
pub fn rig() -> &'static Rig {
    static RIG: LazyLock<Option<Rig>> =
        LazyLock::new(|| Rig::open(Path::new(&std::env::var_os("PARKWATCH_TEST_RIG")?)));
    RIG.as_ref().expect(
        "no broker: run `tests/run`, or `tests/rig/broker start FOLDER` and set PARKWATCH_TEST_RIG to that folder",
    )
}

impl Rig {
    pub(super) fn open(folder: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(folder.join("env")).ok()?;
        let env = text.lines().filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect();
        Some(Self { folder: folder.to_owned(), env })
    }

    /// A value of the folder's `env` file, such as `BROKERS` or `CLOSED_ADDRESS`.
    pub fn var(&self, name: &str) -> &str {
        &self.env[name]
    }

    /// The path of a file in the folder, such as `ca.pem`.
    pub fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// A JVM with Kafka, Kafka Connect and Spring Kafka on its class path, and `classes` too.
    pub fn java(&self, classes: Option<&Path>) -> Command {
        self.java_with("jars", classes)
    }

    /// A JVM with the jars of another folder of the cache.
    pub fn java_with(&self, jars: &str, classes: Option<&Path>) -> Command {
        let extra = classes.map(|path| format!(":{}", path.display())).unwrap_or_default();
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]).arg(self.jars(jars) + &extra);
        java
    }

    /// The class path of a folder of the cache, such as `jars` or `streams-jars`.
    pub fn jars(&self, folder: &str) -> String {
        format!("{}/{folder}/*", self.var("CACHE"))
    }
}

pub fn rig_script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rig").join(name)
}

/// A broker that one test may stop and start. It keeps its address and data, and ends when dropped.
pub struct PrivateBroker {
    folder: TempDir,
    pub kafka: Kafka,
}

impl PrivateBroker {
    pub fn new() -> Self {
        Self::with_settings("")
    }

    /// `settings` are lines of a `server.properties`.
    pub fn with_settings(settings: &str) -> Self {
        let folder = tempfile::tempdir_in(&rig().folder).unwrap();
        std::fs::write(folder.path().join("extra.properties"), settings).unwrap();
        run_script("broker", "start", folder.path());
        let kafka = Kafka::connect(Rig::open(folder.path()).unwrap().var("BROKERS"));
        Self { folder, kafka }
    }

    /// As `Rig::var`, for this broker.
    pub fn var(&self, name: &str) -> String {
        Rig::open(self.folder.path()).unwrap().var(name).to_owned()
    }

    /// `start`, `stop`, `kill` or `restart`. Returns once it is done.
    pub fn control(&self, action: &str) {
        run_script("broker", action, self.folder.path());
    }
}

impl Drop for PrivateBroker {
    fn drop(&mut self) {
        self.control("kill");
    }
}

pub(super) fn run_script(script: &str, action: &str, folder: &Path) {
    let output = Command::new(rig_script(script)).arg(action).arg(folder).output().unwrap();
    assert!(output.status.success(), "{script} {action}: {}", String::from_utf8_lossy(&output.stderr));
}
