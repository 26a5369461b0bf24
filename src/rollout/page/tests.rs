use proptest::prelude::*;

use super::*;
use crate::rollout::reading::{Counter, MAX_ERROR_TEXTS, Metric, MetricNames, Reading};

fn read(page: &str) -> Result<Reading, PageError> {
    let names = "source = 'team_source'\nmismatch = 'team_mismatch'\nparse_error = 'parse_error'";
    let names: MetricNames = toml::from_str(names).unwrap();
    let names =
        names.or(&[(Metric::Source, "overridden"), (Metric::Parks, "parks"), (Metric::ReplayRecords, "replayed")]);
    let wanted = WantedSeries { names, ..WantedSeries::default() };
    let mut reader = PageReader::new(&wanted, true);
    page.as_bytes().chunks(4096).for_each(|chunk| reader.feed(chunk));
    reader.finish().map(|page| page.reading)
}

#[test]
fn lines_that_the_parser_skips_are_read() {
    let page = "job:up:sum 1\nteam_mismatch{} 7\n\
                team_source {pod=\"a\", source = \"body\",} 5 1700000000000\n\
                team_source{pod=\"b\",source=\"body\"} 1e3\n";
    let counters = read(page).unwrap().counters;
    assert_eq!((counters[Counter::Mismatch], counters[Counter::Old]), (7.0, 1005.0));
}

#[test]
fn quoted_names_of_labels_and_of_metrics_are_read() {
    let page = r#"{"a.b"} 1
team_source{"source"="header"} 90
{"team_source", "k8s.pod,source"="header", source="body"} 7
{"source"="body","team_source",} 3
{"team_mismatch"} 2
{"http.requests","a}b"="c"} NaN
team_source 0
"#;
    let counters = read(page).unwrap().counters;
    assert_eq!([Counter::New, Counter::Old, Counter::Mismatch].map(|counter| counters[counter]), [90.0, 10.0, 2.0]);
}

#[test]
fn a_wanted_line_that_cannot_be_read_fails_the_page() {
    let (malformed, missing) = (PageError::Malformed(2), |label| PageError::Label(2, LabelError::Missing(label)));
    for (line, error) in [
        ("team_source{source=body} 9", malformed.clone()),
        ("team_source{source='body'} 9", malformed.clone()),
        (r#"team_source{pod="a" source="body"} 9"#, malformed.clone()),
        (r#"team_source{source="body",source="header"} 9"#, malformed.clone()),
        (r#"team_source{"other",source="body"} 9"#, malformed.clone()),
        (r#"{"team_source",source="body"}"#, malformed.clone()),
        (r#"{source="body"} 9"#, malformed),
        (r#"team_source{source="Body"} 9"#, PageError::Label(2, LabelError::UnknownSource)),
        (r#"team_source{origin="body"} 9"#, missing("source")),
        ("parks 9", missing("step")),
        ("replayed 9", missing("outcome")),
    ] {
        assert_eq!(read(&format!("up 1\n{line}\n")), Err(error), "{line}");
    }
}

#[test]
fn what_is_not_a_whole_page_of_metrics_fails() {
    let source = "team_source{source=\"body\"}";
    for (page, error) in [
        ("<!DOCTYPE html>\n<html>up 1\n".to_owned(), PageError::Html),
        ("<html>Sign in</html>".to_owned(), PageError::Html),
        ("{\"status\":\"ok\"}\n".to_owned(), PageError::Malformed(1)),
        ("Service Unavailable\n".to_owned(), PageError::Malformed(1)),
        (String::new(), PageError::Empty),
        ("# HELP up Nothing.\n".to_owned(), PageError::Empty),
        (format!("up 1\n{source} 26"), PageError::CutOff(2)),
        ("up 1\nteam_source{source=\"bo\n".to_owned(), PageError::Malformed(2)),
        (format!("{source} Nan\n"), PageError::NotACount(1)),
        (format!("{source} +Inf\n"), PageError::NotACount(1)),
        (format!("{source} -1\n"), PageError::NotACount(1)),
        ("x".repeat(2 << 20), PageError::LongLine(1)),
    ] {
        assert_eq!(read(&page), Err(error), "{page:.60}");
    }
}

#[test]
fn unbounded_labels_are_bounded_and_their_total_stays_true() {
    let page: String = (0..3000).map(|n| format!("parse_error{{error=\"at {n}\"}} 2\n")).collect();
    let reading = read(&page).unwrap();
    assert_eq!(reading.errors.iter().count(), MAX_ERROR_TEXTS + 1);
    assert_eq!(reading.errors.iter().map(|(_, count)| count).sum::<u64>(), 6000);
}

proptest! {
    #[test]
    fn any_label_value_comes_back_whole(text in "(\\PC|[\n\"\\\\,={} ]){0,40}") {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let reading = read(&format!("parse_error{{error=\"{escaped}\"}} 3\n")).unwrap();
        prop_assert_eq!(reading.errors.iter().collect::<Vec<_>>(), [(text.as_str(), 3)]);
    }
}

#[test]
fn passing_over_the_series_of_other_metrics_changes_no_reading() {
    let names = MetricNames::default().or(&[(Metric::Mismatch, "team"), (Metric::Source, "team_source")]);
    let (wanted, mut rng) = (WantedSeries { names, ..WantedSeries::default() }, fastrand::Rng::with_seed(5));
    let names = ["tea", "team", "team_", "team_source", "team_sources", " team", "", "# team"];
    let rests = [" 1", "{source=\"body\"} 2", " {source=\"header\"} 3", "\t4", "{} 5"];
    for _ in 0..2000 {
        let line = |_| format!("{}{}\n", names[rng.usize(..names.len())], rests[rng.usize(..rests.len())]);
        let page: String = (0..6).map(line).collect();
        // No line is passed over while a catalog is made.
        let [quick, plain] = [false, true].map(|with_catalog| {
            let mut reader = PageReader::new(&wanted, with_catalog);
            reader.feed(page.as_bytes());
            reader.finish().map(|page| page.reading)
        });
        assert_eq!(quick, plain, "{page}");
    }
}
