//! Two clusters in the middle of an incident, the same on every run: one with PostHog and Lago, and an ordinary one.

use serde_json::json;

use crate::support::{Kafka, Rec, lago, posthog};

const MINUTE: i64 = 60_000;

/// Gives the profile's pipelines. The clock stands at `now`.
pub fn posthog_and_lago(kafka: &Kafka, now: i64) -> String {
    let cdp = posthog::Pipeline::named(kafka, "");
    let lago_topics = ["events-raw", "events_enriched", "events_enriched_expanded", "events_dead_letter"];
    for topic in [&*cdp.events, &cdp.dlq, &cdp.staging].into_iter().chain(lago_topics) {
        kafka.create_topic(topic, 1);
    }
    kafka.commit_ends(&cdp.group, &cdp.events);
    kafka.produce(
        "events-raw",
        (0..24).map(|n| lago::Event::new(format!("tx-{n}")).raw().at(now - (24 - n) * 2 * MINUTE)),
    );
    kafka.commit_ends("lago_dev_events-raw", "events-raw");
    let old = (0..12).map(|n| (5 + n * n / 3, "filter", "Cannot read properties of undefined (reading 'email')"));
    let new = (0..40).map(|n| (n / 5, "build", "Redis connection timed out after 5000 ms"));
    let parks = (0..).zip(old.rev().chain(new.rev())).map(|(n, (minutes, step, reason))| {
        cdp.park(event(n, [2, 7, 7, 42][n as usize % 4], now - minutes * MINUTE - 30_000), n, step, reason)
    });
    kafka.produce(&cdp.dlq, parks);
    let parks = (0..24).map(|n| {
        let (code, why) = match n % 4 {
            0 => ("fetch_billable_metric", "record not found"),
            _ => ("build_enriched_event", "strconv.ParseFloat: invalid syntax"),
        };
        lago::park(&lago::Event::new(format!("tx-{n}")).parked_bytes(), code, why, now - (24 - n) * 2 * MINUTE)
    });
    kafka.produce("events_dead_letter", parks);
    "[pipelines.posthog]\npreset = 'posthog'\n[pipelines.lago]\npreset = 'lago'\n".into()
}

/// What PostHog's topic gets while the dashboard watches: some events without the header, and a loop.
pub fn posthog_traffic(kafka: &Kafka, now: i64) {
    let traffic = (0..200).map(|n| match event(n, 7, now - 1000) {
        record if n % 10 == 0 => record.without_header("team_id"),
        record => record,
    });
    let laps = (0..8).map(|turn| {
        let (tag, workflow) = if turn % 2 == 0 { ("vip", "tag-vip") } else { ("churn", "downgrade") };
        posthog::tag_change(42, "acme", tag, true, Some(workflow), now - 9000 + turn * 1000)
    });
    kafka.produce("clickhouse_events_json", laps.chain(traffic));
}

fn event(n: i64, team: u32, at: i64) -> Rec {
    let uuid = format!("0195650a-0000-7000-8000-{n:012x}");
    let body = posthog::body(&uuid, team, "$pageview", &json!({"$browser": "Firefox"}), at);
    Rec::new(body).key(uuid).at(at).header("team_id", team.to_string())
}

#[derive(Clone, Copy)]
enum Writer {
    Spring,
    CloudStream,
    Connect,
    Streams,
    SmallRye,
    Plain,
}

/// The origin topic, its group, who writes the dead letters, how many there are, and the error of most.
const SERVICES: [(&str, &str, Writer, i64, &str); 16] = {
    use Writer::*;
    [
        ("orders", "shipping", Spring, 240, "IllegalArgumentException: Unknown currency 'eur'"),
        ("payments", "ledger-writer", Spring, 31, "SocketTimeoutException: Read timed out"),
        ("refunds", "refund-service", Spring, 4, "IllegalStateException: The order is not paid"),
        ("invoices", "billing", CloudStream, 18, "NullPointerException: vatNumber is null"),
        ("emails", "mailer", CloudStream, 57, "MailSendException: 550 mailbox unavailable"),
        ("customers", "connect-warehouse", Connect, 12, "DataException: Converting byte[] to Connect data failed"),
        ("products", "connect-search", Connect, 3, "ConnectException: mapper_parsing_exception"),
        ("clicks", "sessionizer", Streams, 44, "SerializationException: Unknown magic byte"),
        ("prices", "price-joiner", Streams, 2, "ArithmeticException: Division by zero"),
        ("stock", "inventory", SmallRye, 9, "OptimisticLockException: The row was changed"),
        ("returns", "returns-desk", SmallRye, 1, "IllegalStateException: No such parcel"),
        ("reviews", "moderation", Spring, 6, "HttpServerErrorException: 503 Service Unavailable"),
        ("coupons", "promotions", Spring, 0, ""),
        ("audit", "archiver", Plain, 7, ""),
        ("webhooks", "dispatcher", Plain, 15, ""),
        ("signups", "onboarding", Spring, 5, "ConstraintViolationException: email must not be blank"),
    ]
};

/// Sixteen dead-letter topics of six conventions, which no profile names.
pub fn ordinary(kafka: &Kafka, now: i64) {
    for (origin, group, writer, parks, error) in SERVICES {
        let dlq = match writer {
            Writer::Spring => format!("{origin}-dlt"),
            Writer::CloudStream => format!("error.{origin}.{group}"),
            Writer::SmallRye => format!("dead-letter-topic-{origin}"),
            Writer::Connect | Writer::Streams | Writer::Plain => format!("{origin}-dlq"),
        };
        kafka.create_topic(origin, 1);
        kafka.create_topic(&dlq, 1);
        let record = |n: i64| {
            let body = format!(r#"{{"id":{},"customerId":"c-{}","amount":{n}.90,"currency":"eur"}}"#, 1000 + n, n % 7);
            // They come faster and faster.
            Rec::new(body)
                .key(format!("{origin}-{}", 1000 + n))
                .at(now - 30_000 - (parks - n).pow(2) * 50 * MINUTE / parks.pow(2).max(1))
        };
        kafka.produce(origin, (0..parks).map(record));
        kafka.commit(group, origin, &[(0, parks - parks / 10)]);
        let error = |n: i64| if n % 8 == 3 { "SQLException: Connection is not available" } else { error };
        kafka.produce(&dlq, (0..parks).map(|n| dead_letter(record(n), writer, (origin, group, n), error(n))));
    }
}

fn dead_letter(record: Rec, writer: Writer, (origin, group, offset): (&str, &str, i64), error: &str) -> Rec {
    let (class, message) = error.split_once(": ").unwrap_or_default();
    let class = format!("com.example.{class}");
    let calls = (1..30).map(|depth| format!("\tat com.example.Handler.step{depth}(Handler.java:{})\n", depth * 7));
    let stack = format!("{class}: {message}\n{}", String::from_iter(calls));
    let (text, as_text) = (|text: &str| text.as_bytes().to_vec(), offset.to_string());
    let in_springs_words = vec![
        ("original-topic", text(origin)),
        ("original-partition", 0i32.to_be_bytes().into()),
        ("original-offset", offset.to_be_bytes().into()),
        ("exception-fqcn", text(&class)),
        ("exception-message", text(message)),
        ("exception-stacktrace", text(&stack)),
    ];
    let with_origin = |more: &[(&'static str, &str)]| {
        let all = [("topic", origin), ("partition", "0"), ("offset", &as_text)].into_iter().chain(more.iter().copied());
        all.map(|(name, value)| (name, text(value))).collect()
    };
    let (prefix, headers) = match writer {
        Writer::Spring => ("kafka_dlt-", [in_springs_words, vec![("original-consumer-group", text(group))]].concat()),
        Writer::CloudStream => ("x-", in_springs_words),
        Writer::Connect => (
            "__connect.errors.",
            with_origin(&[
                ("connector.name", group.trim_start_matches("connect-")),
                ("stage", "TASK_PUT"),
                ("exception.class.name", &class),
                ("exception.message", message),
            ]),
        ),
        Writer::Streams => ("__streams.errors.", with_origin(&[("exception", &class), ("message", message)])),
        Writer::SmallRye => ("dead-letter-", with_origin(&[("exception-class-name", &class), ("reason", message)])),
        Writer::Plain => ("", Vec::new()),
    };
    headers.into_iter().fold(record, |record, (name, value)| record.header(format!("{prefix}{name}"), value))
}
