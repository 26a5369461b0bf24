//! A real registry.

use std::fs::File;
use std::process::{Child, Command};

use serde_json::json;

use super::written::{Written, schema_file, written};
use super::{ORDER, framed, lines, offsets, parkwatch, tail, topic_with};
use crate::support::{rig, rig_script, unique, wait_until};

/// Ends when dropped.
struct Apicurio {
    child: Child,
    url: String,
    /// The folder of its logs.
    folder: String,
}

fn output_of(script: &str, args: &[&str]) -> String {
    let output = Command::new(rig_script(script)).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Apicurio {
    fn start() -> Self {
        let (jar, port, folder) =
            (output_of("fetch-registry", &[]), output_of("ports", &["1"]), rig().file(&unique("apicurio")));
        std::fs::create_dir(&folder).unwrap();
        let mut java = Command::new("java");
        java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1"]);
        java.args(["enabled=true", "log-to-file=true"].map(|setting| format!("-Dquarkus.http.access-log.{setting}")));
        java.args([&format!("-Dquarkus.http.port={port}"), "-jar", &jar]).current_dir(&folder);
        let child = java.stdout(File::create(format!("{folder}/registry.log")).unwrap()).spawn().unwrap();
        let apicurio = Self { child, url: format!("http://127.0.0.1:{port}/apis/ccompat/v6"), folder };
        wait_until("Apicurio", || apicurio.call("/subjects", None).is_ok());
        apicurio
    }

    /// A POST if it has a body.
    fn call(&self, path: &str, body: Option<String>) -> reqwest::Result<serde_json::Value> {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (client, url) = (reqwest::Client::builder().no_proxy().build()?, format!("{}{path}", self.url));
            let request = body.map_or(client.get(&url), |body| client.post(&url).body(body));
            let reply = request.header("content-type", "application/json").send().await?.error_for_status()?;
            Ok(serde_json::from_str(&reply.text().await?).unwrap())
        })
    }
}

impl Drop for Apicurio {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn all_three_kinds_are_read_through_apicurio_and_nothing_is_registered() {
    let apicurio = Apicurio::start();
    let registered = Written::with(&apicurio.url);
    // This version refuses the descriptor that Python registers, so it gets the text, and the record gets that id.
    let text = std::fs::read_to_string(schema_file("party.proto")).unwrap().replace("string name", "string sku");
    let body = json!({"schemaType": "PROTOBUF", "schema": text}).to_string();
    let id = apicurio.call("/subjects/lines-value/versions", Some(body)).unwrap()["id"].as_i64().unwrap();
    let line = written().records("payments-in-header")[2].value.clone().unwrap();
    let others = [framed(id as i32, &[&[0], &line[..]].concat()), framed(9999, b"\x02a")];
    let topic = topic_with([registered.records("orders"), registered.records("invoices"), others.into()].concat());
    let subjects = apicurio.call("/subjects", None).unwrap();

    let parkwatch = parkwatch(&["--registry", &apicurio.url]);
    let all = tail(&parkwatch, &topic, "")
        .prints(&format!(r#""decoded":{ORDER}"#))
        .warns("schema 9999 is not in the registry");
    assert_eq!(lines(&all)[6]["decoded"], json!({"account": "acme", "id": 1669859068457630240_i64}));
    assert_eq!(lines(&all)[7]["decoded"], json!({"sku": "a"}));
    assert_eq!(offsets(&tail(&parkwatch, &topic, ".account = acme").warns("1 record could not be decoded")), [0, 3, 6]);
    let checks = parkwatch.run(&["doctor", "--preset", "spring", "--dlq-topic", &topic, "--group", "none"]).stdout;
    assert!(checks.lines().any(|line| line.starts_with("ok") && line.contains("lists 4 subjects")), "{checks}");

    assert_eq!(apicurio.call("/subjects", None).unwrap(), subjects);
    let log = std::fs::read_to_string(format!("{}/quarkus.log", apicurio.folder)).unwrap();
    let own = Vec::from_iter(log.lines().filter(|line| line.contains(r#"user_agent="parkwatch/"#)));
    assert!(own.len() > 5 && own.iter().all(|line| line.contains(r#"method="GET""#)), "{log}");
}
