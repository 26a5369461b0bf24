//! Java's `client.properties`, with stores that the real `keytool` made, against the broker's TLS and SASL listeners.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::support::{Bastion, Outcome, PRIVATE_HOST, Parkwatch, kafka, rig, rig_script, unique};

const STORE_PASSWORD: &str = "store-hunter2";
/// JKS hashes a password as UTF-16, which only one outside ASCII shows.
const KEY_PASSWORD: &str = "kéy-hunter2";

/// The folder of the stores. Each trust store has a stranger before the broker's CA. `old-*` are as Java 8 makes them.
fn stores() -> &'static PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = PathBuf::from(rig().file(&unique("stores")));
        std::fs::create_dir(&folder).unwrap();
        let run = |line: String| {
            let line = line.replace("keytool", "keytool -J-XX:TieredStopAtLevel=1").replace("PW", STORE_PASSWORD);
            let mut words = line.split(' ');
            let mut command = Command::new(words.next().unwrap());
            let output = command.args(words).env("LC_ALL", "C.UTF-8").current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{line}: {output:?}");
        };
        let old = "keytool -J-Dkeystore.pkcs12.legacy";
        let copy = |tool: &str, from: &str, to: &str| {
            run(format!(
                "{tool} -importkeystore -srckeystore {from} -srcstorepass PW -deststorepass PW -destkeystore {to}"
            ));
        };
        for ca in ["stranger", "ca"] {
            let store = "-keystore trust.jks -storetype JKS -storepass PW";
            run(format!("keytool -importcert -noprompt -alias {ca} -file ../{ca}.pem {store}"));
        }
        copy("keytool", "trust.jks", "trust.p12 -deststoretype PKCS12");
        copy(old, "trust.jks", "old-trust.p12 -deststoretype PKCS12");
        let identity = "-in ../nobody.pem -inkey ../nobody.key -certfile ../ca.pem -name client";
        run(format!("openssl pkcs12 -export {identity} -passout pass:PW -out openssl.p12"));
        copy(
            "keytool",
            "openssl.p12",
            &format!("key.jks -deststoretype JKS -srcalias client -destkeypass {KEY_PASSWORD}"),
        );
        // Since Java 9, keytool makes PKCS12 whatever the file is called.
        copy("keytool", "openssl.p12", "pkcs12-key.jks");
        copy(old, "openssl.p12", "old-key.p12 -deststoretype PKCS12");
        run("openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in ../nobody.key -passout pass:PW -out encrypted.key".into());
        folder
    });
    &FOLDER
}

/// Writes the file among the stores, which are not in the working folder.
fn file(text: &str) -> String {
    let path = stores().join(unique("client") + ".properties");
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn store(kind: &str, name: &str) -> String {
    format!("ssl.{kind}.location={name}\nssl.{kind}.password={STORE_PASSWORD}\n")
}

fn over(listener: &str, protocol: &str) -> String {
    format!("bootstrap.servers={}\nsecurity.protocol={protocol}\n", rig().var(listener))
}

/// A PEM file as the value of a property.
fn inline(path: &str) -> String {
    std::fs::read_to_string(path).unwrap().trim().replace('\n', " \\\n    ")
}

/// With a ledger that the user `nobody` may read.
fn parkwatch() -> Parkwatch {
    let ledger = kafka().create_ledger();
    kafka().allow("nobody", "Read", "topic", &ledger);
    // The broker applies its metadata in order, so it has the ACL once it has a later topic.
    kafka().create_topic(&unique("after-acls"), 1);
    Parkwatch::with_profile(&format!("read_only = true\n[ledger]\ntopic = '{ledger}'\n[discovery]\nenabled = false"))
}

#[track_caller]
fn without_secrets(outcome: Outcome) -> Outcome {
    let all = format!("{outcome:?}");
    assert!(!["hunter2", rig().var("PASSWORD"), "-----BEGIN"].iter().any(|secret| all.contains(secret)), "{all}");
    outcome
}

fn scram() -> String {
    let login = format!("username=\"nobody\" \\\n  password=\"{}\";", rig().var("PASSWORD"));
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
    over("SASL_TLS_BROKERS", "SASL_SSL")
        + &format!("sasl.mechanism: SCRAM-SHA-512\nsasl.jaas.config={module} required \\\n  {login}\n")
}

#[test]
fn each_kind_of_store_gives_the_ca_and_a_client_certificate() {
    let (parkwatch, pem) = (parkwatch(), "ssl.truststore.type=PEM\nssl.keystore.type=PEM\n");
    let (ca, certificate) = (rig().file("ca.pem"), rig().file("nobody.pem"));
    let both = [rig().file("nobody.key"), certificate.clone()].map(|path| std::fs::read_to_string(path).unwrap());
    // Java starts a relative path at the working folder, and there it is found first.
    parkwatch.write("both.pem", both.concat());
    std::fs::write(stores().join("both.pem"), "another file").unwrap();
    for stores in [
        store("truststore", "trust.jks") + &store("keystore", "key.jks") + r"ssl.key.password=k\u00e9y-hunter2",
        store("truststore", "trust.p12") + &store("keystore", "pkcs12-key.jks"),
        store("truststore", "old-trust.p12") + &store("keystore", "old-key.p12"),
        store("keystore", "openssl.p12") + "ssl.truststore.location=trust.jks",
        format!("{pem}ssl.truststore.location={ca}\nssl.keystore.location=both.pem"),
        format!(
            "{pem}ssl.truststore.certificates={} {}\nssl.keystore.certificate.chain={}\nssl.keystore.key={}\nssl.key.password={STORE_PASSWORD}",
            inline(&rig().file("stranger.pem")),
            inline(&ca),
            inline(&certificate),
            inline(stores().join("encrypted.key").to_str().unwrap()),
        ),
    ] {
        let outcome = parkwatch.run(&["--command-config", &file(&(over("TLS_BROKERS", "SSL") + &stores)), "doctor"]);
        assert_eq!(without_secrets(outcome).exits(0).prints("over TLS, with a client certificate").stderr, "");
    }
}

#[test]
fn an_applications_file_logs_in_and_its_other_keys_get_a_note() {
    let others = "key.serializer=x.StringSerializer\nacks=0\nssl.cipher.suites=TLS_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384\n\
                  connections.max.idle.ms=-1\nssl.enabled.protocols=TLSv1.2,TLSv1.3";
    let path = file(&(scram() + &store("truststore", "trust.jks") + others));
    let outcome = without_secrets(parkwatch().run(&["--command-config", &path, "doctor"])).exits(0);
    let note = "ignoring acks, connections.max.idle.ms, key.serializer, ssl.cipher.suites, ssl.enabled.protocols:";
    outcome.prints("over TLS, with a SCRAM-SHA-512 login").warns(note);
    without_secrets(parkwatch().run(&["-F", &path, "doctor"])).exits(2).warns("--command-config");

    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let login = format!("{module} required username=nobody password='{}';", rig().var("PASSWORD"));
    let plain = over("SASL_BROKERS", "SASL_PLAINTEXT") + &format!("sasl.mechanism=PLAIN\nsasl.jaas.config={login}\n");
    let path = file(&(plain.clone() + "key.serializer=x.StringSerializer\nssl.protocol=TLSv1.3"));
    for flag in ["-F", "--command-config"] {
        let outcome = parkwatch().run(&[flag, &path, "doctor"]).exits(0);
        outcome.prints("with a PLAIN login").warns("ignoring key.serializer, ssl.protocol:");
    }
    let path = file(&(plain + &store("truststore", "trust.jks")));
    parkwatch().run(&["-F", &path, "doctor"]).exits(2).warns("--command-config");
}

#[test]
fn a_store_that_cannot_be_used_is_refused_by_its_key_without_a_secret() {
    let trust = std::fs::read(stores().join("trust.jks")).unwrap();
    std::fs::write(stores().join("cut.jks"), &trust[..trust.len() / 2]).unwrap();
    let wrong = |text: String| text.replace(STORE_PASSWORD, "other-hunter2");
    for (stores, words) in [
        (wrong(store("truststore", "trust.jks")), "`ssl.truststore.password` is wrong"),
        (wrong(store("keystore", "old-key.p12")), "`ssl.keystore.password` is wrong"),
        ("ssl.truststore.location=trust.p12".into(), "needs `ssl.truststore.password`"),
        (store("keystore", "key.jks"), "`ssl.key.password` is wrong or missing"),
        (store("keystore", "trust.jks"), "which `ssl.keystore.location` names, holds no private key"),
        (store("keystore", "trust.p12"), "which `ssl.keystore.location` names, holds no private key"),
        (store("truststore", "gone.jks"), "`ssl.truststore.location`: cannot read gone.jks"),
        ("ssl.truststore.location=cut.jks".into(), "which `ssl.truststore.location` names, is damaged"),
        ("ssl.truststore.location=encrypted.key".into(), "holds no certificate"),
        (
            wrong(store("keystore", "key.jks")).replace("ssl.", "schema.registry.ssl."),
            "`schema.registry.ssl.keystore.password` is wrong",
        ),
    ] {
        let outcome =
            Parkwatch::new().run(&["--command-config", &file(&(over("TLS_BROKERS", "SSL") + &stores)), "doctor"]);
        without_secrets(outcome).exits(2).warns(words);
    }
}

#[test]
fn one_file_and_one_proxy_reach_the_brokers_and_a_registry_that_asks_for_a_certificate() {
    let mut python = Command::new("python3");
    python.arg(rig_script("tls_registry.py")).args(["keystore.pem", "ca.pem"].map(|name| rig().file(name)));
    let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (url, bastion) = (url.replace("127.0.0.1", PRIVATE_HOST), Bastion::start());
    let of_registry =
        (store("truststore", "trust.p12") + &store("keystore", "old-key.p12")).replace("ssl.", "schema.registry.ssl.");
    let of_brokers = over("PRIVATE_BROKERS", "SSL") + &store("truststore", "trust.jks");
    let path = file(&format!("{of_brokers}{of_registry}schema.registry.url={url}"));
    let outcome = without_secrets(parkwatch().run(&["--command-config", &path, "--proxy", &bastion.url, "doctor"]));
    assert_eq!(outcome.exits(0).prints(&format!("{url} lists 0 subjects, with a client certificate")).stderr, "");
    // `wait` closes its input, which ends it.
    server.wait().unwrap();
}

#[test]
fn init_refers_to_the_file_and_its_profile_logs_in() {
    let (parkwatch, path) = (Parkwatch::new(), file(&(scram() + &store("truststore", "trust.p12"))));
    let draft =
        without_secrets(parkwatch.run(&["--command-config", &path, "init", "--only", "no-such-topic"])).exits(0);
    let draft = draft.prints(&format!("command_config = \"{path}\""));
    assert!(!draft.stdout.contains("sasl.") && !draft.stdout.contains("ssl."), "{}", draft.stdout);
    let doctor = Parkwatch::with_profile(&draft.stdout).run(&["doctor"]);
    without_secrets(doctor).prints("answers, over TLS, with a SCRAM-SHA-512 login");
}
