//! The signature, and each source of credentials. AWS is a table of answers, so no socket is opened.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use bytes::Bytes;
use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Error, HttpSend, StaticEnv};

use super::credentials::find_credentials;
use super::host::offline_context;
use super::signer::{configured_region, region_in_name, sign};
use crate::runtime::prelude::*;

/// 15 January 2027, 08:00 UTC.
const NOW: Millis = 1_800_000_000_000;
const ROLE: &str = "arn:aws:iam::123456789012:role/kafka";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "FROMENV"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

fn keys() -> Credential {
    Credential { access_key_id: "AKIDTEST".into(), secret_access_key: "test/secret+key".into(), ..Default::default() }
}

/// The signatures are those of aws-msk-iam-sasl-signer-python 1.0.2.
#[tokio::test]
async fn the_signature_is_that_of_the_signer_from_aws() {
    for (session, signature) in [
        (None, "d17c0b74e0bb3228930ba1db1650c24a3265ac221a1b9aa846da0c029bd52287"),
        (Some("session/token+with=marks"), "5f54617cea69507029a9d6876402fed5120b0a25957df086d2c5a79120e30b78"),
    ] {
        let keys = Credential { session_token: session.map(Into::into), ..keys() };
        let token = sign(&offline_context(StaticEnv::default()), keys, "eu-west-1", NOW).await.unwrap();
        let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.value.expose()).unwrap()).unwrap();
        assert!(url.contains(&format!("X-Amz-Signature={signature}&User-Agent=parkwatch")), "{url}");
        assert_eq!(token.lifetime, Some(Duration::from_secs(900)));
    }
}

#[tokio::test]
async fn a_token_ends_with_its_credentials() {
    let context = offline_context(StaticEnv::default());
    let ending = |at| Credential { expires_in: Timestamp::from_millisecond(at).ok(), ..keys() };
    let token = sign(&context, ending(NOW + 60_000), "eu-west-1", NOW).await.unwrap();
    assert_eq!(token.lifetime, Some(Duration::from_secs(60)));
    assert!(sign(&context, ending(NOW), "eu-west-1", NOW).await.unwrap_err().to_string().contains("have expired"));
}

/// Each source's keys have its name for their id.
#[derive(Debug)]
struct FakeAws;

impl HttpSend for FakeAws {
    async fn http_send(&self, request: ::http::Request<Bytes>) -> Result<::http::Response<Bytes>, Error> {
        let asked = format!("{} {}", request.uri(), String::from_utf8_lossy(request.body()));
        let end = "2099-01-01T00:00:00Z";
        let from_sts = |action: &str, id: &str| {
            let keys = format!("<AccessKeyId>{id}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>");
            let keys = format!("{keys}<SessionToken>t</SessionToken><Expiration>{end}</Expiration>");
            format!(
                "<{action}Response><{action}Result><Credentials>{keys}</Credentials></{action}Result></{action}Response>"
            )
        };
        let from_metadata = |id: &str| {
            format!(
                r#"{{"Code":"Success","AccessKeyId":"{id}","SecretAccessKey":"s","Token":"t","Expiration":"{end}"}}"#
            )
        };
        let sso = r#"{"accessKeyId":"FROMSSO","secretAccessKey":"s","sessionToken":"t","expiration":4070908800000}"#;
        let answers = [
            ("Action=AssumeRoleWithWebIdentity", from_sts("AssumeRoleWithWebIdentity", "FROMWEBIDENTITY00")),
            ("https://sts.eu-west-1.amazonaws.com/", from_sts("AssumeRole", "FROMASSUMEDROLE00")),
            ("https://portal.sso.us-east-1.amazonaws.com/", format!(r#"{{"roleCredentials":{sso}}}"#)),
            ("/task", from_metadata("FROMCONTAINER")),
            ("/security-credentials/name", from_metadata("FROMINSTANCE")),
            ("/latest/", "name".into()),
        ];
        let answer = answers.into_iter().find(|(sign, _)| asked.contains(sign));
        Ok(::http::Response::new(answer.ok_or_else(|| Error::unexpected("no answer"))?.1.into()))
    }
}

const CONFIG: &str = r#"
[profile keys]
region = ap-south-1
aws_access_key_id = FROMPROFILE
aws_secret_access_key = hunter2
[profile process]
credential_process = cat HOME/process.json
[profile broken]
credential_process = sh -c "echo hunter2; echo hunter2 >&2; exit 1"
[profile chained]
role_arn = arn:aws:iam::123456789012:role/kafka
source_profile = process
[profile sso]
sso_session = work
sso_account_id = 123456789012
sso_role_name = kafka
[profile signed-out]
sso_start_url = https://sso.test/start
sso_region = us-east-1
sso_account_id = 123456789012
sso_role_name = kafka
[sso-session work]
sso_start_url = https://sso.test/start
sso_region = us-east-1
"#;

fn home() -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    let session = String::from_iter(openssl::sha::sha1(b"work").map(|byte| format!("{byte:02x}")));
    std::fs::create_dir_all(home.path().join(".aws/sso/cache")).unwrap();
    for (file, text) in [
        (".aws/config", CONFIG.replace("HOME", home.path().to_str().unwrap()).as_str()),
        (".aws/credentials", "[shared]\naws_access_key_id = FROMFILE\naws_secret_access_key = hunter2\n"),
        (&format!(".aws/sso/cache/{session}.json"), r#"{"accessToken":"hunter2","expiresAt":"2099-01-01T00:00:00Z"}"#),
        ("process.json", r#"{"Version":1,"AccessKeyId":"FROMPROCESS","SecretAccessKey":"hunter2"}"#),
        ("identity", "hunter2"),
    ] {
        std::fs::write(home.path().join(file), text).unwrap();
    }
    home
}

/// A value may start with `HOME`.
fn environment(home: &tempfile::TempDir, variables: &[(&str, &str)]) -> StaticEnv {
    let variable =
        |(name, value): &(&str, &str)| (name.to_string(), value.replace("HOME", home.path().to_str().unwrap()));
    StaticEnv { home_dir: Some(home.path().into()), envs: variables.iter().map(variable).collect() }
}

/// The id of the key that was found, or the error.
async fn found(variables: &[(&str, &str)], profile: Option<&str>, role: Option<&str>) -> String {
    let home = home();
    let context = offline_context(environment(&home, variables)).with_http_send(FakeAws);
    let found = find_credentials(&context, "eu-west-1", profile, role).await;
    found.map_or_else(|error| format!("{error:#}"), |keys| keys.access_key_id)
}

#[tokio::test]
async fn credentials_come_from_each_of_the_usual_sources() {
    let web_identity = [("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", "HOME/identity")];
    for (variables, profile, expected) in [
        (&KEYS[..], None, "FROMENV"),
        (&KEYS, Some("keys"), "FROMPROFILE"),
        (&[("AWS_PROFILE", "shared")], None, "FROMFILE"),
        (&web_identity, Some("process"), "FROMPROCESS"),
        (&[], Some("chained"), "FROMASSUMEDROLE00"),
        (&[], Some("sso"), "FROMSSO"),
        (&web_identity, None, "FROMWEBIDENTITY00"),
        (&[("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/task")], None, "FROMCONTAINER"),
        (&[], None, "FROMINSTANCE"),
    ] {
        assert_eq!(found(variables, profile, None).await, expected);
    }
    assert_eq!(found(&KEYS, None, Some(ROLE)).await, "FROMASSUMEDROLE00");
}

#[tokio::test]
async fn a_source_that_fails_is_named_and_the_role_of_the_instance_does_not_step_in() {
    for (variables, profile, message) in [
        (&[][..], Some("broken"), "profile `broken`: its credential_process `sh` failed"),
        (&[], Some("signed-out"), "`aws sso login`"),
        (&[], Some("misspelt"), "profile `misspelt` does not exist"),
        (&[("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", "HOME/gone")], None, "from web identity"),
        (&[("AWS_WEB_IDENTITY_TOKEN_FILE", "HOME/gone")], None, "without AWS_ROLE_ARN"),
        (&[KEYS[0], ("AWS_SECRET_KEY", "hunter2")], None, "without AWS_SECRET_ACCESS_KEY"),
        (&[("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/gone")], None, "from the container"),
        (&[("AWS_EC2_METADATA_DISABLED", "true")], None, "found no AWS credentials"),
    ] {
        let error = found(variables, profile, None).await;
        assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_region_is_in_the_names_of_the_brokers_or_in_the_settings_of_aws() {
    assert_eq!(region_in_name("b-1.kafka.ab12cd.c2.kafka.eu-west-1.amazonaws.com:9098"), Some("eu-west-1"));
    assert_eq!(region_in_name("boot-ab12.c1.kafka-serverless.cn-north-1.amazonaws.com.cn"), Some("cn-north-1"));
    assert_eq!(region_in_name("kafka.internal.example.com:9098"), None);
    let home = home();
    let region = |variables, profile| configured_region(environment(&home, variables), profile);
    assert_eq!(region(&[("AWS_DEFAULT_REGION", "us-east-2")], None).as_deref(), Some("us-east-2"));
    assert_eq!(region(&[], Some("keys")).as_deref(), Some("ap-south-1"));
    assert_eq!(region(&[], None), None);
}
