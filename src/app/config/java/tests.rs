use super::*;

/// The properties as `key=value`, and the ignored keys.
fn read_file(text: impl AsRef<[u8]>) -> Result<(Vec<String>, Vec<String>), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let connection = read(file.path()).map_err(|error| format!("{error:#}"))?;
    let pairs = connection.properties.iter().map(|(key, value)| format!("{key}={}", value.expose()));
    Ok((pairs.sorted().collect(), connection.ignored.into_iter().collect()))
}

fn properties(text: impl AsRef<[u8]>) -> Vec<String> {
    read_file(text).unwrap().0
}

#[test]
fn javas_syntax_reads_the_same_in_each_encoding_and_with_each_line_end() {
    let text = r#"# Copied from C:\users\me \
bootstrap.servers : a\:9092,\
    b:9092
! the login
sasl.mechanism   PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username\="m\u00e9" \
    password="é \\"q\\" \\\\ #";\"#;
    let expected =
        ["bootstrap.servers=a:9092,b:9092", "sasl.mechanism=PLAIN", r#"sasl.password=é "q" \ #"#, "sasl.username=mé"];
    let latin1 = Vec::from_iter(text.chars().map(|c| c as u8));
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.as_bytes(), &latin1, &utf16, windows.as_bytes(), text.replace('\n', "\r").as_bytes()] {
        assert_eq!(properties(bytes), expected);
    }
}

#[test]
fn an_oauth_login_becomes_oidc_with_its_extensions() {
    let text = "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://idp/token\n\
        sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
        sasl.oauthbearer.client.credentials.client.secret=newer\n\
        sasl.jaas.config=x.OAuthBearerLoginModule required clientId='me' clientSecret='older' scope='api://k/.default' \
        extension_logicalCluster='lkc-1' extension_identityPoolId='a,b';";
    let expected = [
        "sasl.mechanism=OAUTHBEARER",
        "sasl.oauthbearer.client.id=me",
        "sasl.oauthbearer.client.secret=newer",
        r"sasl.oauthbearer.extensions=identityPoolId=a\,b,logicalCluster=lkc-1",
        "sasl.oauthbearer.method=oidc",
        "sasl.oauthbearer.scope=api://k/.default",
        "sasl.oauthbearer.token.endpoint.url=https://idp/token",
    ];
    assert_eq!(read_file(text).unwrap(), (expected.map(String::from).into(), Vec::new()));
    let from_a_file =
        properties("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=file:///run/my%20token");
    assert_eq!(from_a_file[2], "sasl.oauthbearer.token.endpoint.url=file:///run/my%20token");
}

#[test]
fn strimzis_options_are_used_or_noted() {
    let text = "sasl.oauthbearer.header.urlencode=true\nsasl.jaas.config=x.OAuthBearerLoginModule required \
        oauth.client.secret='a+b' oauth.sasl.extension.pool=p oauth.audience=kafka;";
    let (passed, noted) = read_file(text).unwrap();
    assert_eq!(passed, ["sasl.oauthbearer.client.secret=a%2Bb", "sasl.oauthbearer.extensions=pool=p"]);
    assert_eq!(noted, ["oauth.audience"]);
}

#[test]
fn both_of_msks_forms_become_the_same_login() {
    for (handler, module) in [
        ("sasl.client.callback.handler.class=x.IAMClientCallbackHandler", "IAMLoginModule"),
        ("sasl.login.callback.handler.class=x.IAMOAuthBearerLoginCallbackHandler", "OAuthBearerLoginModule"),
    ] {
        let options = r#"awsProfileName="prod" awsRoleArn="arn:aws:iam::1:role/r" awsDebugCreds=true"#;
        let read = properties(format!("{handler}\nsasl.jaas.config=x.{module} required {options};"));
        assert_eq!(read, ["aws.profile=prod", "aws.role.arn=arn:aws:iam::1:role/r", "sasl.mechanism=AWS_MSK_IAM"]);
    }
}

#[test]
fn only_keys_that_mean_the_same_pass() {
    let ignored = [
        "acks",
        "broker.id",
        "client.dns.lookup",
        "client.rack",
        "connections.max.idle.ms",
        "enable.auto.commit",
        "enable.ssl.certificate.verification",
        "key.serializer",
        "sasl.login.refresh.window.factor",
        "sasl.oauthbearer.token.command",
        "schema.registry.ssl.protocol",
        "socket.connection.setup.timeout.ms",
        "ssl.cipher.suites",
        "ssl.enabled.protocols",
    ];
    let text = ignored.map(|key| format!("{key}=1\n")).concat()
        + "schema.registry.url=http://r\nschema.registry.basic.auth.user.info=me:pw\nssl.truststore.location=\n";
    let (passed, noted) = read_file(text).unwrap();
    assert_eq!(passed, ["basic.auth.user.info=me:pw", "schema.registry.url=http://r"]);
    assert_eq!(noted, ignored);
}

#[test]
fn a_login_or_a_store_that_the_protocol_does_not_use_is_not_read() {
    let text =
        "security.protocol=PLAINTEXT\nssl.truststore.location=gone.jks\nsasl.jaas.config=x.Krb5LoginModule required;";
    assert_eq!(read_file(text).unwrap().1, ["sasl.jaas.config", "ssl.truststore.location"]);
}

#[test]
fn what_cannot_work_is_refused_without_a_secret() {
    let jaas = |entry: &str| format!("sasl.jaas.config=x.{entry}");
    for (text, fault) in [
        (jaas("Krb5LoginModule required useKeyTab=true keyTab=\"/hunter2\";"), "Kerberos"),
        ("sasl.mechanism=GSSAPI".into(), "Kerberos"),
        (jaas("ScramLoginModule required username=a password=hunter2 tokenauth=true;"), "delegation token"),
        (jaas("PlainLoginModule required \\ \n username=a password=hunter2;"), "no space after it"),
        (jaas("PlainLoginModule required password=\"hunter2;"), "`sasl.jaas.config`: a quote is not closed"),
        (jaas("PlainLoginModule required password=\"hunter2\\user\";"), "line 1 has a \\u"),
        (jaas("IAMLoginModule required awsRoleExternalId=hunter2;"), "`awsRoleExternalId`"),
        (jaas("OAuthBearerLoginModule required ssl.truststore.location=gone;"), "`ssl.truststore.location`: cannot"),
        ("config.providers=env\nssl.key.password=${env:hunter2}".into(), "`ssl.key.password` needs Java's"),
        ("ssl.keystore.password=hunter2\\u0000".into(), "`ssl.keystore.password` has a NUL"),
        ("ssl.keystore.key=hunter2".into(), "`ssl.keystore.key` with `ssl.keystore.certificate.chain` is not"),
        ("ssl.truststore.pasword=hunter2".into(), "did you mean `ssl.truststore.password`?"),
        ("security.protocol=\"SSL\"".into(), "quotes around the value of `security.protocol`"),
        ("ssl.keystore.password\"hunter2\"".into(), "`ssl.keystore.password` must be followed by `=`"),
        (
            jaas("OAuthBearerLoginModule required oauth.password.grant.password=hunter2;"),
            "`oauth.password.grant.password`",
        ),
        (jaas("OAuthBearerLoginModule required oauth.ssl.truststore.location=gone;"), "truststore.location`: cannot"),
        ("\0hunter2".into(), "not text"),
    ] {
        let error = read_file(&text).unwrap_err();
        assert!(error.contains(fault) && !error.contains("hunter2"), "{text}: {error}");
    }
}
