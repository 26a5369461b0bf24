//! MSK's IAM login, against AWS's own signer and the broker's stand-in for MSK.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use url::Url;

use super::servers::Answering;
use super::{Site, assert_no_secret, broker_log, check};
use crate::support::{Parkwatch, rig, unique};

const TABLE: &str = "aws_iam = { region = 'eu-west-1' }";
const SESSION: &str = "IQoJb3JpZ2luX2VjEXAMPLE/session+token==";

fn key_id() -> String {
    unique("ASIATESTKEY").replace('-', "").to_uppercase()
}

fn keys(id: &str) -> [(&'static str, String); 3] {
    let secret = format!("secret-of-{id}");
    [("AWS_ACCESS_KEY_ID", id.into()), ("AWS_SECRET_ACCESS_KEY", secret), ("AWS_SESSION_TOKEN", SESSION.into())]
}

fn with_keys(parkwatch: Parkwatch, id: &str) -> Parkwatch {
    keys(id).iter().fold(parkwatch, |parkwatch, (name, value)| parkwatch.env(name, value))
}

/// The signed URL that the broker took from this key.
fn accepted(id: &str) -> Url {
    let (log, start) = (broker_log(), format!("msk {id} "));
    log.lines().find_map(|line| line.strip_prefix(&start)).expect("no login with this key").parse().unwrap()
}

fn signed_query(url: &Url) -> BTreeMap<String, String> {
    url.query_pairs().into_owned().filter(|(name, _)| name != "User-Agent").collect()
}

#[test]
fn the_token_replays_and_is_what_the_signer_from_aws_makes_at_that_time() {
    let (site, id) = (Site::with_parks(2), key_id());
    let _processor = site.lago.processor();
    let parkwatch = with_keys(site.parkwatch("MSK_BROKERS", "aws_iam = {}"), &id).env("AWS_REGION", "eu-west-1");
    assert_eq!(parkwatch.json(&["replay", "start", "--yes"])["runs"][0]["confirmed"], 2);

    let ours = accepted(&id);
    let mut python = Command::new(format!("{}/venv/bin/python", rig().var("CACHE")));
    python.env_clear().envs(keys(&id)).env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", parkwatch.home());
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rig/msk_token.py"));
    let printed = python.args(["eu-west-1", &signed_query(&ours)["X-Amz-Date"]]).output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let theirs = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(printed.stdout.trim_ascii()).unwrap()).unwrap();
    let theirs = Url::parse(&theirs).unwrap();
    assert_eq!(
        (ours.origin(), ours.path(), signed_query(&ours)),
        (theirs.origin(), theirs.path(), signed_query(&theirs))
    );
}

#[test]
fn the_role_of_an_instance_assumes_another_and_its_metadata_is_reached_without_a_proxy() {
    let (own, assumed) = (key_id(), key_id());
    let end = "2099-01-01T00:00:00Z";
    let instance_keys =
        format!(r#"{{"Code":"Success","AccessKeyId":"{own}","SecretAccessKey":"s","Token":"t","Expiration":"{end}"}}"#);
    let instance = Answering::start(move |request| match request.lines().next().unwrap() {
        "PUT /latest/api/token" => (200, "imds-session".into()),
        _ if !request.contains("x-aws-ec2-metadata-token: imds-session") => (401, String::new()),
        "GET /latest/meta-data/iam/security-credentials/" => (200, "host".into()),
        _ => (200, instance_keys.clone()),
    });
    let role_keys = format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{assumed}</AccessKeyId>\
         <SecretAccessKey>secret-of-{assumed}</SecretAccessKey><SessionToken>{SESSION}</SessionToken>\
         <Expiration>{end}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    );
    let sts = Answering::start(move |request| match request.contains(&format!("Credential={own}/")) {
        true if request.contains("role%2Fkafka") => (200, role_keys.clone()),
        _ => (403, String::new()),
    });
    let (site, closed) = (Site::with_parks(1), rig().var("CLOSED_ADDRESS"));
    let on_the_instance = |table: &str| {
        site.parkwatch("MSK_BROKERS", table)
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &instance.url())
            .env("AWS_EC2_METADATA_DISABLED", "false")
            .env("AWS_ENDPOINT_URL_STS", &sts.url())
    };
    let table = "aws_iam = { region = 'eu-west-1', role_arn = 'arn:aws:iam::123456789012:role/kafka' }";
    assert_eq!(on_the_instance(table).json(&["parks"])["waiting"], 1);
    assert_eq!(signed_query(&accepted(&assumed))["X-Amz-Security-Token"], SESSION);

    // The proxy is down, so only what goes around it is answered.
    let by_variable = on_the_instance(table).env("HTTP_PROXY", &format!("http://{closed}"));
    let at_sts = format!("cannot reach AWS for credentials; check that this host may connect to it ({}", sts.url());
    by_variable.run(&["parks"]).exits(3).warns(&at_sts);
    let by_flag = on_the_instance(table).run(&["--proxy", &format!("socks5://{closed}"), "parks"]);
    by_flag.exits(3).warns(&at_sts).warns(&format!("the proxy socks5://{closed}"));
}

#[test]
fn each_step_that_fails_is_named_and_what_a_server_quotes_is_hidden() {
    let (site, id) = (Site::with_parks(1), key_id());
    let doctor = site.parkwatch("MSK_BROKERS", TABLE).run(&["doctor", "--json"]).exits(3);
    assert!(check(&doctor, "token main").contains("found no AWS credentials"), "{doctor:?}");

    let sts = Answering::start(|request| {
        (
            403,
            format!(
                "<ErrorResponse><Error><Code>AccessDenied</Code><Message>{request}</Message></Error></ErrorResponse>"
            ),
        )
    });
    let table = "aws_iam = { region = 'eu-west-1', role_arn = 'arn:aws:iam::123456789012:role/kafka' }";
    let denied = with_keys(site.parkwatch("MSK_BROKERS", table), &id).env("AWS_ENDPOINT_URL_STS", &sts.url());
    let denied = denied.run(&["parks"]).exits(3).warns("cannot assume the AWS role").warns("AccessDenied");
    assert_no_secret(&denied.stderr, &[SESSION]);

    let elsewhere = with_keys(site.parkwatch("MSK_BROKERS", &TABLE.replace("eu-west-1", "us-east-1")), &id);
    let mut screen = elsewhere.terminal(&["--log-file", "log", "-X", "debug=all"], 200, 40);
    let refused = elsewhere.run(&["parks"]).exits(3).warns("refused the token").warns("Access denied for ***");
    assert_eq!(screen.sees("kafka down").press("H").sees("refused the token").press("q").exit_code(), Some(0));
    let log = std::fs::read_to_string(elsewhere.home().join("log")).unwrap();
    assert!(log.contains("Access denied for ***"));
    let start_of_token = BASE64_URL_SAFE_NO_PAD.encode("https://kafka.us-east-1.amazonaws.com/?Action=kafka-cluster%");
    let all = format!("{refused:?}{log}{}", String::from_utf8_lossy(&screen.bytes()));
    assert_no_secret(&all, &[&start_of_token, SESSION, &format!("secret-of-{id}")]);
}
