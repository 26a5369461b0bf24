//! Runs the commands that the manual shows, taken from its pages, on the demo.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use crate::support::keys::{ENTER, ESC};
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The arguments of each `parkwatch` command in a page's blocks of shell.
fn commands_of(page: impl AsRef<Path>) -> VecDeque<Vec<String>> {
    let text = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap().replace("\\\n", " ");
    let lines = text.split("```").filter_map(|block| block.strip_prefix("sh\n")).flat_map(str::lines).map(str::trim);
    let arguments = lines.filter_map(|line| line.strip_prefix("parkwatch ").or(line.strip_prefix("cargo run -- ")));
    arguments.map(|line| shlex::split(line).unwrap()).collect()
}

fn pages_in(folder: &str) -> impl Iterator<Item = std::path::PathBuf> {
    Path::new(ROOT).join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path())
}

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

fn borrowed(arguments: &[String]) -> Vec<&str> {
    arguments.iter().map(String::as_str).collect()
}

/// Someone who types a page's commands in order. The test fails if any is left over.
struct Reader {
    commands: VecDeque<Vec<String>>,
    parkwatch: Parkwatch,
    /// What the page's placeholders, such as `$RUN`, stand for.
    placeholders: Vec<(&'static str, String)>,
    demo: Option<Running>,
}

impl Reader {
    fn of(commands: VecDeque<Vec<String>>) -> Self {
        let parkwatch = Parkwatch::new();
        let parkwatch = parkwatch.clone().env("TMPDIR", parkwatch.home().to_str().unwrap());
        Self { commands, parkwatch, placeholders: Vec::new(), demo: None }
    }

    /// A reader whose profile `prod` and whose `kafka:9092` are a demo.
    fn with_demo(page: &str) -> Self {
        let mut reader = Self::of(commands_of(page));
        reader.serve(&["demo", "--serve"]);
        reader
    }

    fn serve(&mut self, arguments: &[&str]) {
        let demo = self.parkwatch.spawn(arguments);
        let path = wait_for("the profile's path", || demo.stdout().strip_suffix('\n').map(String::from));
        let profile = std::fs::read_to_string(&path).unwrap();
        self.parkwatch.write(".config/parkwatch/prod.toml", &profile);
        let brokers =
            profile.parse::<toml::Table>().unwrap()["clusters"]["demo"]["brokers"].as_str().unwrap().to_owned();
        self.placeholders.extend([("$DEMO", path), ("kafka:9092", brokers)]);
        self.demo = Some(demo);
    }

    /// The page's next command, which must have `part` in it.
    #[track_caller]
    fn next(&mut self, part: &str) -> Vec<String> {
        let mut command = self.commands.pop_front().expect("the page has no more commands");
        assert!(command.join(" ").contains(part), "the page's next command is {command:?}");
        for (placeholder, value) in &self.placeholders {
            command.iter_mut().filter(|word| word == placeholder).for_each(|word| word.clone_from(value));
        }
        command
    }

    #[track_caller]
    fn runs(&mut self, part: &str) -> Outcome {
        let command = self.next(part);
        self.parkwatch.run(&borrowed(&command))
    }

    #[track_caller]
    fn opens(&mut self, part: &str, columns: u16, rows: u16) -> Terminal {
        let command = self.next(part);
        self.parkwatch.terminal(&borrowed(&command), columns, rows)
    }

    /// Runs it on a terminal, and says yes to so many questions. All that it printed counts as its stdout.
    #[track_caller]
    fn confirms(&mut self, part: &str, questions: usize) -> Outcome {
        let mut terminal = self.opens(part, 250, 150);
        for asked in 1..=questions {
            terminal.until("a question", |screen| screen.matches("[y/N]").count() == asked).press("y\r");
        }
        Outcome { code: terminal.exit_code(), stdout: terminal.output(), stderr: String::new() }
    }

    /// A command of the test's own, on the same demo.
    fn spawns_aside(&self, line: &str) -> Running {
        self.parkwatch.spawn(&borrowed(&words(&format!("-p prod {line}"))))
    }

    #[track_caller]
    fn aside(&self, line: &str) -> Outcome {
        self.spawns_aside(line).wait()
    }

    fn latest_run(&self) -> Value {
        self.aside("replay list --json").exits(0).json()["runs"][0].clone()
    }

    /// Has `$RUN` stand for the latest run.
    fn notes_the_run(&mut self) {
        self.placeholders.push(("$RUN", self.latest_run()["id"].as_str().unwrap().into()));
    }

    /// The demo's stuck consumer commits for the first time a moment after the launch.
    fn awaits_the_pill(&self) {
        let plan = "skip payments:0 --group wallet-service --to payments-skipped --dry-run";
        wait_until("the consumer to stick", || self.aside(plan).code == Some(0));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.commands.is_empty(), "never run: {:?}", self.commands);
    }
}

#[test]
fn every_runbook_is_tested_here() {
    for page in pages_in("docs/runbooks") {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(include_str!("manual.rs").contains(&format!("with_demo(\"docs/runbooks/{name}\")")), "{name}");
    }
}

/// They need other people's servers. `--help` is only reached if every flag before it is known.
#[test]
fn the_commands_of_the_reference_have_known_flags() {
    let commands = Vec::from_iter(pages_in("docs/reference").flat_map(commands_of));
    assert!(commands.len() >= 10);
    for command in commands {
        Parkwatch::new().args(&borrowed(&command)).run(&["--help"]).exits(0).prints("Usage: parkwatch");
    }
}

#[test]
fn the_readme() {
    let mut reader = Reader::with_demo("README.md");
    let mut found = reader.opens("-b kafka:9092", 120, 40);
    found.sees("orders-dlt").sees("events_dead_letter");
    assert!(found.press("q").wait().success());
    let mut demo = reader.opens("demo", 80, 24);
    demo.sees("replays ready");
    assert!(demo.press("q").wait().success());
}

/// Presses the keys that the tour names.
fn walk_through_the_tour(demo: &mut Terminal) {
    let is_done =
        |what: &'static str| move |screen: &str| screen.lines().any(|it| it.contains("✓ done") && it.contains(what));
    demo.sees("replays ready").press("7").sees("shipping");

    demo.press("3/reason:503\r").sees("matches 158 of");
    // Just after the launch the topic is read again with its schema, and a plan from before that is refused.
    wait_until("a plan", || {
        demo.press("r").until("an answer", |screen| screen.contains("[ No ]") || screen.contains("read anew"));
        let is_planned = demo.text().contains("[ No ]");
        demo.press(if is_planned { "y" } else { "n" }).until("it to close", |screen| !screen.contains("Replay plan"));
        is_planned
    });
    demo.until("the replay", is_done("158"));

    demo.press("3").sees("matches 158 of").press(ESC).until("no filter", |screen| !screen.contains("matches 158 of"));
    demo.press("/.currency = EURO\r").sees("matches 18 of").press("r").sees("[ No ]");
    demo.press("e.currency = \"EUR\"\r").sees(r#""currency": "EUR""#).sees("[ No ]").press("y");
    demo.until("the mended replay", is_done("edited"));

    demo.press("8").sees("wallet-service").press("/wallet\r\r").sees("x skip").press(ENTER).sees(r#""amount": "1250""#);
    demo.press(ESC).sees("x skip").press("x").sees("› payments-skipped").press(ENTER).sees("Note");
    demo.press("a string\r").sees("[ No ]").press("y").sees("moved to 301");
    demo.press(ENTER).sees("x skip");

    demo.press("2").sees("the fallback is still needed").press("n").sees("worse: carrier timeouts");
    demo.press("5").sees("team 42").sees("team 118");
    demo.press("9").sees("Replay done").sees("Skip");
}

#[test]
fn the_tour() {
    let mut reader = Reader::of(commands_of("docs/tour.md"));
    let mut demo = reader.opens("demo", 120, 40);
    walk_through_the_tour(&mut demo);
    assert!(demo.press("q").wait().success());

    let serve = reader.next("demo --serve");
    reader.serve(&borrowed(&serve));
    reader.runs("status").exits(0).prints("lago: 947 waiting").prints("503 Service Unavailable");
    reader.runs("parks").exits(0).prints("503 Service Unavailable").prints("Unknown currency code: EURO");
    reader.confirms("replay start", 1).exits(0).prints("158 sent: 158 confirmed");
    let run = &reader.runs("replay list --json").exits(0).json()["runs"][0];
    assert_eq!([&run["state"], &run["note"]], ["done", "the carrier is back"]);
}

#[test]
fn a_surge_of_parks() {
    let mut reader = Reader::with_demo("docs/runbooks/surge-of-parks.md");
    reader.runs("pipelines").exits(0).prints("4 dead-letter topics").prints("shipping");
    reader.runs("--by cause").exits(0).prints("503 Service Unavailable").prints("build_enriched_event");
    reader.runs("--by tenant").exits(0).prints("158 parks, 158 waiting").prints("c-");
    reader.runs("--markdown").exits(0).prints("| 158 | 158 | `shipping` |");
    reader.runs("--dry-run").exits(0).prints("Send 158 records from orders-dlt to orders").warns("nothing was written");
    reader.confirms("replay start", 1).exits(0).prints("158 sent: 158 confirmed");
    let waiting = reader.runs("state = waiting").exits(0).prints("IllegalArgumentException");
    assert!(!waiting.stdout.contains("503 Service"), "{waiting:?}");
    reader.confirms("replay dismiss", 1).exits(0).prints("Dismissed 12 parks");
}

#[test]
fn parks_that_need_mending() {
    let mut reader = Reader::with_demo("docs/runbooks/mend.md");
    let plan = reader.runs("--dry-run").exits(0).prints("0 stay the same, 0 fail");
    plan.prints(r#"-   "currency": "EURO""#).prints(r#"+   "currency": "EUR""#);
    reader.confirms("--edit", 1).exits(0).prints("18 sent: 18 confirmed");
}

#[test]
fn a_poison_pill() {
    let mut reader = Reader::with_demo("docs/runbooks/poison-pill.md");
    reader.awaits_the_pill();
    let consumers = reader.runs("consumers").exits(0).prints("wallet-service on payments");
    assert!(Regex::new(r"(?m)^ +0 +300 ").unwrap().is_match(&consumers.stdout), "{consumers:?}");
    reader.confirms("skip", 1).exits(0).prints(r#""amount":"1250""#).prints("was moved to 301");
    reader.confirms("replay start", 1).exits(0).prints("1 sent: 1 consumed");
}

#[test]
fn a_rollout() {
    let mut reader = Reader::with_demo("docs/runbooks/rollout.md");
    reader.runs("--no-regression").exits(1).prints("worse: carrier timeouts");
    reader.runs("--topic orders").exits(0).prints("the old form is still in use").prints("partner-import");
    // The demo's rollout is far from done, so neither of these passes.
    reader.runs("--min-share").exits(1).prints("messages by the counter").warns("--min-share 0.95");
    reader.runs("--from 24h").exits(0).prints("No usable header").prints("$autocapture");
    reader.runs("--fallback-can-go").exits(1).prints("the fallback is still needed");
}

#[test]
fn a_reprocess() {
    let mut reader = Reader::with_demo("docs/runbooks/reprocess.md");
    reader.runs("parks").exits(0).prints("947 waiting").prints("build_enriched_event");
    reader.confirms("replay start", 1).exits(0).prints("903 sent: 903 confirmed");
    reader.confirms("replay backfill", 2).exits(0).prints("grouped_by").prints("is done");
    reader.notes_the_run();
    reader.runs("replay show").exits(0).prints("grouped_by was empty").prints("events:deduplicate_enriched_expanded");
    reader.runs("--full --dry-run").exits(0).prints("for a full backfill").prints("already-enriched");
}

#[test]
fn a_workflow_loop() {
    let mut reader = Reader::with_demo("docs/runbooks/loop.md");
    wait_until("three laps", || reader.aside("loops --from 1m").stdout.contains("LOOP"));
    reader.runs("loops").exits(0).prints("LOOP team 42").prints("Switch off Tag VIP");
    reader.runs("--no-cycles").exits(1).prints("2 cycles");
}

#[test]
fn a_handover() {
    let mut reader = Reader::with_demo("docs/runbooks/handover.md");
    let mut left = reader.spawns_aside("replay start --filter reason:503 --rate 2 --note 'the carrier is back' --yes");
    wait_until("the first records", || reader.latest_run()["sent"].as_u64() > Some(0));
    left.signal(libc::SIGHUP);
    left.wait().exits(1);
    reader.notes_the_run();
    reader.aside(&format!("replay rate {} 0 --yes", reader.latest_run()["id"])).exits(0);

    reader.runs("timeline").exits(0).prints("503 Service Unavailable").prints("the carrier is back");
    reader.runs("status").exits(0).prints("paused");
    reader.runs("replay list").exits(0).prints("paused");
    reader.runs("replay show").exits(0).prints("the carrier is back");
    reader.confirms("replay resume", 1).exits(0).prints("158 sent: 158 confirmed");
}

/// The names of all fields, but for those that come from records.
fn fields(json: &Value, names: &mut BTreeSet<String>) {
    for (name, value) in json.as_object().into_iter().flatten() {
        names.insert(name.clone());
        if !["decoded", "parse_errors", "passed_over"].contains(&name.as_str()) {
            fields(value, names);
        }
    }
    json.as_array().into_iter().flatten().for_each(|item| fields(item, names));
}

/// What a command's `--help` says after its flags, and the same of every command that this refers to.
fn help_on_json(command: &str) -> String {
    let (mention, mut seen, mut left, mut all) =
        (Regex::new(r"`([a-z ]+) --help`").unwrap(), BTreeSet::new(), vec![command.to_owned()], String::new());
    while let Some(command) = left.pop() {
        if seen.insert(command.clone()) {
            let help = Parkwatch::new().args(&borrowed(&words(&command))).run(&["--help"]).exits(0).stdout;
            let json = &help[help.find("\nJSON").unwrap()..];
            assert!(help.contains("xit code"), "{command}");
            left.extend(mention.captures_iter(json).map(|found| found[1].to_owned()));
            all += json;
        }
    }
    all
}

#[test]
fn each_commands_help_names_every_field_of_its_json() {
    let mut reader = Reader::of(VecDeque::new());
    reader.serve(&["demo", "--serve"]);
    reader.awaits_the_pill();
    let mut missing = Vec::new();
    let mut check = |command: &str, arguments: &str| {
        let (mut names, help) = (BTreeSet::new(), help_on_json(command));
        fields(&reader.aside(&format!("{command} {arguments} --json")).json(), &mut names);
        assert!(!names.is_empty(), "{command}");
        let described = BTreeSet::from_iter(help.split(|char: char| !char.is_alphanumeric() && char != '_'));
        missing.extend(names.iter().filter(|it| !described.contains(it.as_str())).map(|it| format!("{command}: {it}")));
    };
    check("skip", "payments:0 --group wallet-service --to payments-skipped --yes");
    check("replay start", r#"--pipeline shipping --filter '.currency = EURO' --edit '.currency = "EUR"' --yes"#);
    check("replay dismiss", "--filter reason:LOCKER --note cancelled --yes");
    check("replay backfill", "--organization org-acme --full --dry-run");
    check("replay list", "");
    let run = reader.latest_run()["id"].to_string();
    check("replay show", &run);
    check("replay show", &format!("{run} --records"));
    check("tail", "orders-dlt --last 1 -n 1");
    check("rollout", "--rollout team-id --for 3s");
    check("rollout", "--rollout orders-v2 --for 3s");
    check("loops", "--from 1h");
    check("check", "--no-regression --rollout orders-v2 --for 1s");
    ["status", "consumers"].into_iter().for_each(|command| check(command, "--for 1s"));
    ["pipelines", "parks", "timeline", "doctor"].into_iter().for_each(|command| check(command, ""));
    assert!(missing.is_empty(), "{missing:#?}");
}
