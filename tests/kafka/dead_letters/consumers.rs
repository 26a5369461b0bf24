//! The real writers of dead letters, each in a JVM, and each failing on the faults that a test has not mended.

use std::cell::RefCell;
use std::fs::{File, create_dir_all, read_to_string, remove_file, write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::shop::{count, fields};
use crate::support::{PATIENCE, Parkwatch, kafka, rig, unique, wait_until};

/// One JVM, whose groups all read one topic and park on another. Ends when dropped.
pub struct Consumer {
    pub topic: String,
    pub dlq: String,
    pub groups: Vec<Group>,
    folder: TempDir,
    child: RefCell<Child>,
}

/// A group is steered through the files in its folder.
pub struct Group {
    pub name: String,
    folder: PathBuf,
}

/// A Java program of this folder, and what it needs.
struct Program {
    class: &'static str,
    /// A folder of the rig's cache.
    jars: &'static str,
    /// With `{topic}` and `{group}` in place of those names.
    dlq: &'static str,
    dlq_settings: &'static [(&'static str, &'static str)],
}

fn program(class: &'static str) -> Program {
    Program { class, jars: "jars", dlq: "{topic}-dlt", dlq_settings: &[] }
}

impl Consumer {
    /// Compiles it, and starts a JVM with the arguments that `arguments` makes of the topic, folder and groups.
    fn start(program: Program, groups: &[&str], arguments: impl FnOnce(&str, &Path, &[Group]) -> Vec<String>) -> Self {
        let Program { class, jars, dlq, dlq_settings } = program;
        let (topic, folder) = (unique("orders"), tempfile::tempdir().unwrap());
        let groups: Vec<_> = groups.iter().map(|stem| Group::new(format!("{stem}-{topic}"), folder.path())).collect();
        let dlq = dlq.replace("{topic}", &topic).replace("{group}", &groups[0].name);
        kafka().create_topic(&topic, 3);
        kafka().create_topic_with(&dlq, 3, dlq_settings);
        let sources = format!("{}/tests/kafka/dead_letters", env!("CARGO_MANIFEST_DIR"));
        let lints = ["-Xlint:all,-classfile,-path", "-Werror", "-proc:none"];
        let javac = Command::new("javac")
            .args(lints)
            .args(["-cp", &rig().jars(jars), "-sourcepath", &sources, &format!("{sources}/{class}.java"), "-d"])
            .arg(folder.path())
            .output()
            .unwrap();
        assert!(javac.status.success(), "{}", String::from_utf8_lossy(&javac.stderr));
        let log = File::create(folder.path().join("log")).unwrap();
        let mut java = rig().java_with(jars, Some(folder.path()));
        java.args(arguments(&topic, folder.path(), &groups));
        java.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self { topic, dlq, groups, folder, child: java.spawn().unwrap().into() }
    }

    /// Listeners with the blocking `DeadLetterPublishingRecoverer`.
    pub fn spring(groups: &[&str]) -> Self {
        Self::start(program("PickyListener"), groups, |topic, _, groups| {
            usual_arguments("PickyListener", topic, groups)
        })
    }

    /// A listener with `@RetryableTopic`, which tries again after one second and after two more.
    pub fn retrying_spring() -> Self {
        Self::start(program("RetryingListener"), &["shop"], |topic, _, groups| {
            [1000, 2000].into_iter().for_each(|delay| kafka().create_topic(&format!("{topic}-retry-{delay}"), 3));
            usual_arguments("RetryingListener", topic, groups)
        })
    }

    /// One group, whose program takes `more` after the usual arguments.
    fn single(program: Program, more: &[&str]) -> Self {
        let class = program.class;
        Self::start(program, &["shop"], |topic, _, groups| {
            usual_arguments(class, topic, groups).into_iter().chain(more.iter().map(|it| it.to_string())).collect()
        })
    }

    /// A listener that parks nothing, and is stuck on any record that it cannot deserialize.
    pub fn typed_spring() -> Self {
        Self::single(program("TypedListener"), &[])
    }

    pub fn cloud_stream() -> Self {
        let (jars, dlq) = ("cloud-stream-jars", "error.{topic}.{group}");
        Self::single(Program { jars, dlq, ..program("PickyFunction") }, &[])
    }

    /// `options` are the group protocol, and perhaps `repartition`.
    pub fn streams(options: &[&str]) -> Self {
        Self::single(Program { jars: "streams-jars", ..program("PickyTopology") }, options)
    }

    pub fn smallrye() -> Self {
        Self::single(Program { jars: "smallrye-jars", ..program("PickyChannel") }, &[])
    }

    /// With `copies`, the broker puts each record's key and value in its park.
    pub fn share_group(copies: bool) -> Self {
        let dlq_settings = &[("errors.deadletterqueue.group.enable", "true")];
        Self::single(Program { dlq: "dlq.{topic}", dlq_settings, ..program("PickyShare") }, &[&copies.to_string()])
    }

    /// A worker that commits five times a second.
    pub fn connect(connectors: &[&str]) -> Self {
        Self::connect_with(connectors, "offset.flush.interval.ms=200")
    }

    /// `setting` is one line of the worker's.
    pub fn connect_with(connectors: &[&str], setting: &str) -> Self {
        let groups: Vec<_> = connectors.iter().map(|name| format!("connect-{name}")).collect();
        Self::start(
            program("PickySink"),
            &Vec::from_iter(groups.iter().map(String::as_str)),
            |topic, folder, groups| {
                let (brokers, folder) = (&kafka().brokers, folder.display());
                let worker = format!(
                    "bootstrap.servers={brokers}\nlisteners=http://127.0.0.1:0\nplugin.discovery=service_load\n\
                 offset.storage.file.filename={folder}/offsets\n{setting}\n\
                 key.converter=org.apache.kafka.connect.converters.ByteArrayConverter\n\
                 header.converter=org.apache.kafka.connect.converters.ByteArrayConverter\n\
                 value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false\n"
                );
                let sink = |group: &Group| {
                    format!(
                        "name={}\nconnector.class=PickySink\ntopics={topic}\nfolder={}\nerrors.tolerance=all\n\
                     errors.deadletterqueue.topic.name={topic}-dlt\nerrors.deadletterqueue.context.headers.enable=true\n",
                        group.name.strip_prefix("connect-").unwrap(),
                        group.folder.display()
                    )
                };
                create_dir_all(format!("{folder}/META-INF/services")).unwrap();
                write(format!("{folder}/META-INF/services/org.apache.kafka.connect.sink.SinkConnector"), "PickySink")
                    .unwrap();
                let files =
                    [worker].into_iter().chain(groups.iter().map(sink)).enumerate().map(|(number, settings)| {
                        let path = format!("{folder}/{number}.properties");
                        write(&path, settings).unwrap();
                        path
                    });
                ["org.apache.kafka.connect.cli.ConnectStandalone".into()].into_iter().chain(files).collect()
            },
        )
    }

    /// Fails the test, with the log, if it is not.
    fn is_alive(&self) -> bool {
        let ended = self.child.borrow_mut().try_wait().unwrap();
        assert!(ended.is_none(), "{}", read_to_string(self.folder.path().join("log")).unwrap());
        true
    }

    /// Two operators with one ledger. The first is told of this pipeline, and the second has discovered it.
    pub fn operators(&self, preset: &str) -> [Parkwatch; 2] {
        let profile = kafka().profile(&kafka().create_ledger());
        let told = ["--preset", preset, "--dlq-topic", &self.dlq, "--group", &self.groups[0].name];
        let discovering = Parkwatch::with_profile(&profile).args(&["--pipeline", &self.dlq]);
        let found = discovering.json(&["pipelines"]);
        assert_eq!(found["pipelines"].as_array().unwrap().len(), 1, "{found:#}");
        assert_eq!(fields(&found["pipelines"][0], "dlq_topic preset ready"), format!("{} {preset} true", self.dlq));
        [Parkwatch::with_profile(&profile).args(&told), discovering]
    }

    pub fn signal(&self, signal: i32) {
        crate::support::signal(self.child.borrow().id(), signal);
    }

    pub fn await_parks(&self, parks: i64) {
        wait_until("the dead letters", || self.is_alive() && count(&self.dlq) == parks);
    }

    pub fn await_commits(&self) {
        let ends: Vec<_> = kafka().ends(&self.topic).into_iter().map(Some).collect();
        for group in &self.groups {
            wait_until("the commits", || self.is_alive() && kafka().committed(&group.name, &self.topic) == ends);
        }
    }
}

fn usual_arguments(class: &str, topic: &str, groups: &[Group]) -> Vec<String> {
    let folders = groups.iter().map(|group| group.folder.display().to_string());
    [class, &kafka().brokers, topic].map(String::from).into_iter().chain(folders).collect()
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.child.get_mut().kill().ok();
        self.child.get_mut().wait().unwrap();
    }
}

impl Group {
    fn new(name: String, parent: &Path) -> Self {
        let folder = parent.join(&name);
        create_dir_all(&folder).unwrap();
        ["outage", "quota", "done"].into_iter().for_each(|name| write(folder.join(name), "").unwrap());
        Self { name, folder }
    }

    pub fn mend(&self, fault: &str) {
        remove_file(self.folder.join(fault)).unwrap();
    }

    /// Returns once a blocking Spring listener has left its group.
    pub fn stop(&self) {
        write(self.folder.join("stopped"), "").unwrap();
        wait_until("the listener to leave", || {
            let listed = kafka().admin.inner().fetch_group_list(Some(&self.name), PATIENCE).unwrap();
            listed.groups().iter().all(|group| group.state() == "Empty")
        });
    }

    /// A profile's hooks that stop and start it.
    pub fn hooks(&self) -> String {
        let file = self.folder.join("stopped").display().to_string();
        format!("stop_hook.command = ['touch', '{file}']\nstart_hook.command = ['rm', '-f', '{file}']\n")
    }

    pub fn start(&self) {
        remove_file(self.folder.join("stopped")).unwrap();
    }

    /// The ids of the orders that it has processed, with any repeats, in order.
    pub fn done(&self) -> Vec<u32> {
        let mut ids: Vec<_> =
            read_to_string(self.folder.join("done")).unwrap().lines().map(|id| id.parse().unwrap()).collect();
        ids.sort();
        ids
    }
}
