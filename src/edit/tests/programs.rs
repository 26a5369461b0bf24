//! Programs that are refused, that fail, and that never end.

use super::*;

fn refusal(program: &str) -> String {
    RecordEditor::new(&EditSpec::of_program(program)).unwrap_err().to_string()
}

#[test]
fn a_program_that_could_reach_the_host_is_refused() {
    for (program, why) in [
        (".t = now", "reads the clock"),
        (r#"def f: "\(now | todate)"; if false then f end"#, "reads the clock"),
        (".a = env.HOME", "reads the environment"),
        ("{$ENV}", "reads the environment"),
        ("input", "reads input"),
        ("[inputs]", "reads input"),
        (".t |= localtime", "time zone"),
        (r#".t |= strflocaltime("%H")"#, "time zone"),
        ("debug", "writes output"),
        (r#"debug("x")"#, "writes output"),
        ("stderr", "writes output"),
        ("halt_error", "ends the process"),
        (r#"import "a" as $a; $a"#, "may not import"),
        (r#"include "a"; ."#, "may not import"),
        (".a = ", "expected term at its end"),
        (".a | lenght", "no filter `lenght` takes 0 arguments"),
        ("$x", "the variable `$x` is not defined"),
        (" ", "is empty"),
    ] {
        assert!(refusal(program).contains(why), "{program}: {}", refusal(program));
    }
    assert!(refusal(&"(".repeat(MOST_EDIT_BYTES)).contains("does not compile"));
}

#[test]
fn words_that_only_look_like_those_are_allowed() {
    let program = r#"def now: 1; {env: .now, input: "now", debug: now} # env"#;
    assert_eq!(edit(program, r#"{"now":2}"#), r#"{"env":2,"input":"now","debug":1}"#);
    assert_eq!(edit(r#"strptime("%F %z") | mktime | todate"#, r#""2026-03-05 +0000""#), r#""2026-03-05T00:00:00Z""#);
    assert_eq!(edit(r#"strptime("%F %" + "Q")"#, r#""2026-03-05 Europe/Paris""#), "the program failed");
}

#[test]
fn a_failure_has_a_reason_without_the_bodys_text() {
    let body = r#"{"a":"secret","n":1}"#;
    for (program, reason) in [
        ("empty", "the program gave no value"),
        ("del(.)", "the program gave no value"),
        ("., .", "the program gave several values"),
        ("repeat(.)", "the program gave several values"),
        ("error(.a)", "the program failed"),
        ("., error", "the program failed"),
        (".a |= tonumber", "the program failed: a string could not be parsed"),
        (".a + .n", "the program failed: it calculated with values of the wrong types"),
        (".a.b", "the program failed: it looked for a field or an item in a value that has none"),
        (".b |= ascii_upcase", "the program failed: a value is null or missing"),
        (".n = nan", "the result has a number that JSON cannot hold"),
        ("{(.n): 1}", "the result has a key that is not a string"),
        (r#""/w==" | @base64d"#, "the result has a string that is not UTF-8"),
        ("reduce range(300) as $n (.; [.])", "the result is nested deeper than the limit of 256"),
        (".a *= 4000000", "the result is larger than the limit"),
    ] {
        let failure = value_after(&editor(program), body.as_bytes(), &mut no_schemas()).unwrap_err();
        assert_eq!((failure.reason.as_str(), failure.cause), (reason, EditFailureCause::Record), "{program}");
    }
    let failure = value_after(&editor("error(.a)"), body.as_bytes(), &mut no_schemas()).unwrap_err();
    assert!(failure.detail.unwrap().contains("secret"));
}

#[test]
fn a_body_that_is_not_json_fails() {
    for body in ["", "{", "NaN", "{} {}", "{} # note", "{a:1}", "007"] {
        assert_eq!(edit(".", body), "the body is not JSON", "{body}");
    }
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    assert_eq!(edit(".", &deep), "the body is nested deeper than the limit of 256");
    let failure = editor(".").apply(&Outgoing::default(), &mut no_schemas()).unwrap_err();
    assert_eq!(failure.reason, "a tombstone has no body to edit");
}

#[test]
fn a_program_that_runs_away_fails_for_that_record_alone() {
    for (runaway, reason) in [
        ("def f: f; f", "the program never ended"),
        ("def f: 1 + f; f", "the program never ended: it recursed too deeply"),
        (r#""x" * 100000000000"#, "the program ran out of memory"),
        (r#"until(false; "x" + tostring * 2)"#, "the program ran out of memory"),
        // It takes no steps, so it is the processor's time that ends it.
        ("last(range(infinite))", "the program never ended"),
    ] {
        let editor = editor(&format!("if . == 0 then {runaway} else . + 1 end"));
        let failure = value_after(&editor, b"0", &mut no_schemas()).unwrap_err();
        assert_eq!((failure.reason.as_str(), failure.cause), (reason, EditFailureCause::Record), "{runaway}");
        assert_eq!(value_after(&editor, b"1", &mut no_schemas()).unwrap(), b"2");
    }
}

#[test]
fn a_program_that_never_ends_is_given_up_long_before_a_large_plan_is_through() {
    let (editor, mut schemas) = (editor("def f: f; f"), no_schemas());
    let causes =
        (0..100_000).map(|_| value_after(&editor, b"{}", &mut schemas).unwrap_err().cause).counts_by(|it| it as u8);
    assert!((2..500).contains(&causes[&(EditFailureCause::Record as u8)]), "{causes:?}");
    assert_eq!(causes.get(&(EditFailureCause::Passing as u8)), None);
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_that_is_frozen_is_waited_for_and_one_that_is_killed_is_replaced() {
    let children = || -> Vec<i32> {
        let listed = std::fs::read_to_string("/proc/thread-self/children").unwrap();
        listed.split_whitespace().map(|id| id.parse().unwrap()).collect()
    };
    // SAFETY: it takes no pointer, and the process is this thread's own child.
    let signal = |number, child| assert_eq!(unsafe { libc::kill(child, number) }, 0);
    let editor = editor(". + 1");
    let run = || value_after(&editor, b"1", &mut no_schemas());
    run().unwrap();
    let child = children().into_iter().exactly_one().unwrap();
    signal(libc::SIGSTOP, child);
    // SAFETY: it accepts a null pointer. A signal takes a moment to stop every thread.
    assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::WUNTRACED) }, child);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(run);
        std::thread::sleep(Duration::from_millis(300));
        assert!(!waiting.is_finished());
        signal(libc::SIGCONT, child);
        assert_eq!(waiting.join().unwrap().unwrap(), b"2");
    });
    signal(libc::SIGKILL, child);
    assert!(run().unwrap_err().is_passing());
    assert_eq!(run().unwrap(), b"2");
    drop(editor);
    assert_eq!(children(), [0; 0]);
}

#[test]
fn records_that_are_edited_together_get_what_each_gets_alone() {
    // It fails on some bodies, makes a few large, and ends its process on others.
    let program = r#"if .n == 0 then (def f: 1 + f; f) elif .n < 9 then error elif .n == 9 then .s = "x" * 900000 else .n += 1 end"#;
    for seed in seeds(3) {
        let (mut rng, together, alone) = (fastrand::Rng::with_seed(seed), editor(program), editor(program));
        for round in 0..6 {
            let mut numbers = Vec::from_iter((0..rng.usize(1..20)).map(|_| rng.u8(1..50)));
            numbers.extend(if (seed, round) == (0, 4) {
                vec![0, 20]
            } else {
                vec![9; if (seed, round) == (1, 1) { 7 } else { 0 }]
            });
            let records = Vec::from_iter(numbers.iter().map(|n| record(format!(r#"{{"n": {n}}}"#))));
            records.iter().for_each(|record| _ = together.announce(record, &mut no_schemas()));
            // Not all that was announced need come.
            for record in records.iter().filter(|_| round != 2 || rng.bool()) {
                let [got, wanted] = [&together, &alone].map(|editor| editor.apply(record, &mut no_schemas()));
                assert!(got == wanted, "seed {seed}, round {round}");
            }
        }
    }
}
