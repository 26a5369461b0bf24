//! A real Kafka Connect worker and a real Spring listener, each failing on the faults that a test has not mended.

use std::cell::RefCell;
use std::fs::{File, read_to_string, write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{kafka, rig, unique};

/// Ends when dropped.
pub struct Consumer {
    pub topic: String,
    pub dlq: String,
    pub group: String,
    folder: TempDir,
    child: RefCell<Child>,
}

impl Consumer {
    /// Compiles `class`, and starts a JVM with the arguments that `arguments` makes of the topic and the folder.
    fn start(class: &str, group_prefix: &str, arguments: impl FnOnce(&str, &Path) -> Vec<String>) -> Self {
        let (topic, folder) = (unique("orders"), tempfile::tempdir().unwrap());
        let dlq = format!("{topic}-dlt");
        [&topic, &dlq].into_iter().for_each(|name| kafka().create_topic(name, 3));
        ["outage", "quota", "done"].into_iter().for_each(|name| write(folder.path().join(name), "").unwrap());
        let source = format!("{}/tests/kafka/dead_letters/{class}.java", env!("CARGO_MANIFEST_DIR"));
        let lints = ["-Xlint:all,-classfile,-path", "-Werror", "-proc:none"];
        let javac = Command::new("javac")
            .args(lints)
            .args(["-cp", &rig().jars(), &source, "-d"])
            .arg(folder.path())
            .output()
            .unwrap();
        assert!(javac.status.success(), "{}", String::from_utf8_lossy(&javac.stderr));
        let log = File::create(folder.path().join("log")).unwrap();
        let mut java = rig().java(Some(folder.path()));
        java.args(arguments(&topic, folder.path())).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self { group: format!("{group_prefix}{topic}"), topic, dlq, folder, child: java.spawn().unwrap().into() }
    }

    pub fn spring() -> Self {
        Self::start("PickyListener", "shop-", |topic, folder| {
            ["PickyListener", &kafka().brokers, topic, &format!("shop-{topic}"), folder.to_str().unwrap()]
                .map(String::from)
                .into()
        })
    }

    pub fn connect() -> Self {
        Self::start("PickySink", "connect-", |topic, folder| {
            let (brokers, folder) = (&kafka().brokers, folder.display());
            let worker = format!(
                "bootstrap.servers={brokers}\nlisteners=http://127.0.0.1:0\nplugin.discovery=service_load\n\
                 offset.storage.file.filename={folder}/offsets\noffset.flush.interval.ms=200\n\
                 key.converter=org.apache.kafka.connect.converters.ByteArrayConverter\n\
                 header.converter=org.apache.kafka.connect.converters.ByteArrayConverter\n\
                 value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false\n"
            );
            let sink = format!(
                "name={topic}\nconnector.class=PickySink\ntopics={topic}\nfolder={folder}\nerrors.tolerance=all\n\
                 errors.deadletterqueue.topic.name={topic}-dlt\nerrors.deadletterqueue.context.headers.enable=true\n"
            );
            std::fs::create_dir_all(format!("{folder}/META-INF/services")).unwrap();
            write(format!("{folder}/META-INF/services/org.apache.kafka.connect.sink.SinkConnector"), "PickySink")
                .unwrap();
            let files = [("worker", worker), ("sink", sink)].map(|(name, settings)| {
                let path = format!("{folder}/{name}.properties");
                write(&path, settings).unwrap();
                path
            });
            ["org.apache.kafka.connect.cli.ConnectStandalone".into()].into_iter().chain(files).collect()
        })
    }

    /// Fails the test, with the log, if it is not.
    pub fn is_alive(&self) -> bool {
        let ended = self.child.borrow_mut().try_wait().unwrap();
        assert!(ended.is_none(), "{}", read_to_string(self.folder.path().join("log")).unwrap());
        true
    }

    pub fn mend(&self, fault: &str) {
        std::fs::remove_file(self.folder.path().join(fault)).unwrap();
    }

    /// The ids of the orders that it has processed, with any repeats, in order.
    pub fn done(&self) -> Vec<u32> {
        let mut ids: Vec<_> =
            read_to_string(self.folder.path().join("done")).unwrap().lines().map(|id| id.parse().unwrap()).collect();
        ids.sort();
        ids
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.child.get_mut().kill().ok();
        self.child.get_mut().wait().unwrap();
    }
}
