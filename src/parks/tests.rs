mod causes;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::filter::Filter;
use crate::pipeline::{Format, Park, ParkKey, Pipeline, PipelineId, Undecodable};
use crate::record::{Header, Outgoing};
use crate::runtime::prelude::*;

pub(super) const NOW: Millis = 1_772_700_000_000;

#[derive(Debug)]
pub(super) struct HeaderFormat;

impl Format for HeaderFormat {
    fn park(&self, record: &Record) -> Result<Park, Undecodable> {
        let text = |name: &str| record.header_text(name).map(String::from);
        let (step, reason) = (text("step").unwrap_or_default(), text("reason").ok_or(Undecodable("no reason"))?);
        let (tenant, destination, identity) = (text("tenant"), text("destination"), Identity::of(&[record.body()]));
        Ok(Park { step, reason, tenant, destination, identity, ..Park::default() })
    }

    fn outgoing(&self, _: &Record) -> Result<Outgoing, Undecodable> {
        Err(Undecodable("never replayed"))
    }

    fn edits(&self) -> &'static str {
        ""
    }
}

fn orders(index: &mut Index) -> &mut PipelineIndex {
    index.include(PipelineId(0), "orders")
}

/// A ledger at some revision, in which the parks at these offsets were replayed.
pub(super) struct Replayed(pub Option<u64>, pub HashSet<i64>);

impl Standings for Replayed {
    fn revision(&self) -> Option<u64> {
        self.0
    }

    fn state(&self, _: PipelineId, ParkKey { position, .. }: ParkKey) -> Option<ParkState> {
        self.0.map(|_| if self.1.contains(&position.offset) { ParkState::Replayed } else { ParkState::Waiting })
    }
}

fn empty_ledger() -> Replayed {
    Replayed(Some(0), HashSet::new())
}

/// Every tenth is a mismatch, and the rest a timeout, for one of three tenants, a minute apart up to `NOW`.
pub(super) fn park(offset: i64) -> Record<'static> {
    let (step, reason) = match offset % 10 {
        0 => ("parse", "tenant_id_mismatch".to_owned()),
        _ => ("filter", format!("timeout after {offset}ms")),
    };
    let tenant = (1 + offset % 3).to_string();
    let headers = vec![Header::new("step", step), Header::new("reason", reason), Header::new("tenant", tenant)];
    let body = format!(r#"{{"n":{offset}}}"#);
    let timestamp = NOW - (99 - offset) * 60_000;
    Record { offset, timestamp, headers, value: Some(body.into_bytes().into()), ..Record::default() }
}

fn read(index: &mut Index, offsets: std::ops::Range<i64>, ledger: &Replayed) {
    index.add(PipelineId(0), offsets.map(|offset| Decoded::without_rules(&HeaderFormat, &park(offset))), ledger);
}

fn read_older(index: &mut Index, offsets: std::ops::Range<i64>, ledger: &Replayed) {
    let span = crate::kafka::Span { partition: 0, start: offsets.start, end: offsets.end };
    let parks = offsets.map(|offset| Decoded::without_rules(&HeaderFormat, &park(offset)));
    add_older(index, PipelineId(0), span, parks.collect(), ledger);
}

pub(super) fn add_older(
    index: &mut Index,
    id: PipelineId,
    span: crate::kafka::Span,
    parks: Vec<Decoded>,
    ledger: &Replayed,
) {
    let entries = parks.iter().flat_map(|park| index.entry_for(id, park)).collect();
    index.add_older(id, span, entries, ledger);
}

fn index(limit: u64) -> Index {
    let mut index = Index::new(limit);
    orders(&mut index).set_offsets(0, 0, 100);
    read(&mut index, 0..100, &empty_ledger());
    index
}

fn groups(index: &Index, selection: &Selection, by: GroupBy, ledger: &Replayed) -> Groups {
    index.groups(selection, (by, GroupSort::Count, false), 10, ledger, NOW)
}

fn counts(groups: &Groups) -> Vec<(&str, u64, Option<u64>)> {
    groups.list.iter().map(|group| (&*group.key.label, group.tally.count, group.tally.waiting())).collect()
}

fn matching(text: &str) -> Selection {
    Selection::matching(None, Some(Filter::parse(text, NOW).unwrap()))
}

fn offsets(index: &Index, selection: &Selection, ledger: &Replayed) -> (Vec<i64>, Reach) {
    let mut found = Vec::new();
    let reach = index.walk(selection, ledger, |park| found.push(park.entry.position.offset));
    (found, reach)
}

#[test]
fn a_group_has_its_counts_times_trend_tenants_and_expiry() {
    let mut index = index(1000);
    orders(&mut index).retention = Retention::For(1000);
    let all = groups(&index, &Selection::default(), GroupBy::Reason, &Replayed(Some(1), [0, 1].into()));
    assert_eq!(counts(&all), [("filter: timeout after <*>", 90, Some(89)), ("tenant_id_mismatch", 10, Some(9))]);
    let group = &all.list[1];
    assert_eq!((group.tally.first, group.tally.last), (park(0).timestamp, park(90).timestamp));
    assert_eq!((group.trend.iter().sum::<u32>(), group.trend[0], group.trend[TREND - 1]), (10, 1, 0));
    assert_eq!((group.tenants, &group.top_tenants[0]), (Some(3), &("1".into(), 4)));
    assert_eq!(group.expires(), Some(park(10).timestamp + 1000));
}

#[test]
fn regrouping_and_sorting() {
    let (index, all, ledger) = (index(1000), Selection::default(), empty_ledger());
    assert_eq!(counts(&groups(&index, &all, GroupBy::Hour, &ledger))[0], ("2026-03-05T07:00Z", 59, Some(59)));
    assert_eq!(counts(&groups(&index, &all, GroupBy::Destination, &ledger)), [("(none)", 100, Some(100))]);
    let by_name = index.groups(&all, (GroupBy::Tenant, GroupSort::Name, true), 2, &ledger, NOW);
    assert_eq!((counts(&by_name), by_name.count), (vec![("3", 33, Some(33)), ("2", 33, Some(33))], 3));
    let rows = index.rows(&all, (RowSort::Tenant, false), 2, &ledger);
    assert_eq!(rows.list.iter().map(|row| row.position.offset).collect::<Vec<_>>(), [99, 96]);
}

#[test]
fn without_a_ledger_waiting_is_unknown() {
    let (index, ledger) = (index(1000), Replayed(None, HashSet::new()));
    let all = groups(&index, &Selection::default(), GroupBy::Step, &ledger);
    assert_eq!((all.waiting, counts(&all)), (None, vec![("filter", 90, None), ("parse", 10, None)]));
    assert_eq!(index.summary(PipelineId(0), &ledger, NOW, 0).waiting, None);
}

#[test]
fn past_the_limit_counts_stay_true_and_a_selection_says_what_it_lacks() {
    let (mut index, all) = (index(25), Selection::default());
    let by_reason = groups(&index, &all, GroupBy::Reason, &empty_ledger());
    assert_eq!(counts(&by_reason), [("filter: timeout after <*>", 90, Some(90)), ("tenant_id_mismatch", 10, Some(10))]);
    let by_step = groups(&index, &all, GroupBy::Step, &empty_ledger());
    assert_eq!(counts(&by_step)[0], ("(past the limit, not listed)", 75, Some(75)));
    let mismatches = Selection { pick: Pick::Groups(vec![by_reason.list[1].key()]), ..all.clone() };
    let (listed, reach) = offsets(&index, &mismatches, &empty_ledger());
    assert_eq!((listed, reach.unlisted), (vec![0, 10, 90], 7));

    let later = Replayed(Some(1), [50].into());
    assert_eq!(groups(&index, &all, GroupBy::Reason, &later).waiting, None);
    orders(&mut index).recount(1);
    read_older(&mut index, 0..100, &later);
    assert_eq!(groups(&index, &all, GroupBy::Reason, &later).waiting, Some(99));

    orders(&mut index).set_offsets(0, 60, 100);
    orders(&mut index).read_unlisted_again();
    read_older(&mut index, 60..100, &later);
    assert_eq!((orders(&mut index).listed(), orders(&mut index).unlisted()), (25, 15));
}

#[test]
fn a_selection_stops_at_its_horizon() {
    let mut index = index(1000);
    let seen = index.bounded(&Selection::default());
    read(&mut index, 100..110, &empty_ledger());
    assert_eq!(offsets(&index, &seen, &empty_ledger()).0.len(), 100);
    orders(&mut index).clear();
    orders(&mut index).set_offsets(0, 0, 5);
    read(&mut index, 0..5, &empty_ledger());
    let (found, reach) = offsets(&index, &seen, &empty_ledger());
    assert!(found.is_empty() && reach.is_outdated);
}

#[test]
fn a_pipeline_that_is_added_later_is_outside_an_earlier_horizon() {
    let (mut index, later) = (index(1000), PipelineId(3));
    let seen = index.bounded(&Selection::default());
    assert_eq!((index.of(later).progress(), index.short_of(&index.horizon(), later)), (None, Some(0)));
    index.include(later, "payments").set_offsets(0, 0, 5);
    index.add(later, (0..5).map(|offset| Decoded::without_rules(&HeaderFormat, &park(offset))), &empty_ledger());
    assert_eq!(offsets(&index, &seen, &empty_ledger()).0.len(), 100);
    assert_eq!(offsets(&index, &Selection::default(), &empty_ledger()).0.len(), 105);
    assert!(!offsets(&index, &seen, &empty_ledger()).1.is_outdated);
}

#[test]
fn a_selection_leaves_out_the_parks_that_had_not_been_read_when_it_was_shown() {
    let mut index = Index::new(1000);
    orders(&mut index).begin_partition(crate::kafka::Span { partition: 0, start: 0, end: 100 }, 80);
    read(&mut index, 80..90, &empty_ledger());
    let mut seen = index.bounded(&Selection::default());
    read(&mut index, 90..110, &empty_ledger());
    read_older(&mut index, 0..80, &empty_ledger());
    let (found, reach) = offsets(&index, &seen, &empty_ledger());
    assert_eq!((found, reach.unshown), (Vec::from_iter(80..90), 90));
    seen.horizon.as_mut().unwrap().include_unread();
    assert_eq!(offsets(&index, &seen, &empty_ledger()).0, Vec::from_iter(0..100));
}

#[test]
fn a_topic_that_is_made_again_is_not_taken_for_read() {
    let mut index = index(1000);
    let short_of_now = |index: &Index| index.short_of(&index.horizon(), PipelineId(0));
    let before = index.horizon();
    orders(&mut index).clear();
    let between = index.horizon();
    assert_eq!(short_of_now(&index), None);
    orders(&mut index).set_offsets(0, 0, 5);
    assert_eq!([before, between].map(|goal| index.short_of(&goal, PipelineId(0))), [None, None]);
    assert_eq!(short_of_now(&index), Some(5));
}

#[test]
fn a_filter_on_bodies_reads_only_what_the_index_leaves_open_and_follows_states() {
    let (index, selection) = (index(1000), matching("step = parse and .n >= 70 and state = waiting"));
    let (found, reach) = offsets(&index, &selection, &empty_ledger());
    assert_eq!((found.len(), reach.undecided), (0, 10));
    let (unread, _) = index.unread(&selection, &empty_ledger()).unwrap();
    for position in &unread.positions {
        selection.search.as_ref().unwrap().learn(
            &unread,
            *position,
            Some((&park(position.offset), &HeaderFormat, &shape::Shaper::default())),
        );
    }
    assert_eq!(offsets(&index, &selection, &empty_ledger()).0, [70, 80, 90]);
    assert_eq!(offsets(&index, &selection, &Replayed(Some(1), [80].into())).0, [70, 90]);
}

#[test]
fn a_name_too_long_for_the_index_is_judged_from_its_record() {
    let (mut index, mut long) = (index(1000), park(100));
    long.headers.push(Header::new("destination", "x,".repeat(2000) + "flow-9"));
    index.add(PipelineId(0), [Decoded::without_rules(&HeaderFormat, &long)], &empty_ledger());
    let (unread, _) = index.unread(&matching("destination = flow-9"), &empty_ledger()).unwrap();
    assert_eq!(unread.positions, [long.position()]);
}

#[test]
fn the_summary_counts_minutes_and_what_retention_takes_soon() {
    let mut index = index(1000);
    orders(&mut index).retention = Retention::For(100 * 60_000);
    let summary = index.summary(PipelineId(0), &Replayed(Some(1), [0].into()), NOW, 5 * 60_000);
    assert_eq!((summary.per_minute(), summary.minutes), (Some(1), [1; 60]));
    assert_eq!((summary.expiring.count, summary.waiting), (4, Some(99)));
}

#[test]
fn a_summary_keeps_markup_in_code_spans() {
    let (mut index, mut odd) = (Index::new(10), park(0));
    odd.headers[1] = Header::new("reason", "@here a|b \x1b[2J");
    orders(&mut index).set_offsets(0, 0, 1);
    index.add(PipelineId(0), [Decoded::without_rules(&HeaderFormat, &odd)], &empty_ledger());
    let all = groups(&index, &Selection::default(), GroupBy::Reason, &empty_ledger());
    let summary = all.markdown("prod", &Selection::default(), &["refunds"], NOW);
    assert!(
        summary.contains("without 1 pipeline that cannot be read") && summary.contains("`refunds` cannot be read.")
    );
    assert!(summary.contains(r"| 1 | 1 | `orders` | `parse: @here a\|b \x1b[<*>` | 1: `1` |"), "{summary}");
}

fn restored(object: &serde_json::Value, name: &str) -> Option<Vec<u8>> {
    let encoded = object[format!("{name}_base64")].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
    encoded.or(object[name].as_str().map(Vec::from))
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn an_export_keeps_every_byte(record in crate::pipeline::tests::any_record()) {
        let decoded = Decoded::without_rules(&HeaderFormat, &record);
        let line = export::RecordLine { topic: "t", record: &record, about: Some(export::About { pipeline: "p", format: &HeaderFormat, decoded: &decoded, reason: "r", state: None }) }.json();
        prop_assert!(!line.chars().any(crate::record::text::is_unsafe));
        let json: serde_json::Value = serde_json::from_str(&line).unwrap();
        let header = |header| Header { name: restored(header, "name").unwrap().into(), value: restored(header, "value").map(Into::into) };
        let back = Record {
            key: restored(&json, "key").map(Into::into),
            value: restored(&json, "value").map(Into::into),
            headers: json["headers"].as_array().unwrap().iter().map(header).collect(),
            ..Record::default()
        };
        prop_assert_eq!(back, record);
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn a_line_from_the_index_is_the_line_from_the_record(mut record in crate::pipeline::tests::any_record()) {
        // So that at least Spring's preset reads it.
        let origin = [("topic", &b"orders"[..]), ("partition", &[0; 4]), ("offset", &[0; 8])];
        record.headers.splice(0..0, origin.map(|(name, value)| Header::new(format!("kafka_dlt-original-{name}"), value)));
        let formats = crate::pipeline::conventions().iter().map(|preset| &preset.format);
        prop_assert!(formats.filter(|format| is_exported_from_index(format, &record)).count() > 0);
    }
}

/// Whether the park's line can be made from the index. If so, it must be the line that the record gives.
pub fn is_exported_from_index(format: &Arc<dyn Format>, record: &Record) -> bool {
    let pipeline = &Pipeline { format: format.clone(), ..crate::pipeline::tests::pipeline("orders", "t") };
    let (mut index, mut quick, mut plain) = (Index::new(10), Vec::new(), Vec::new());
    orders(&mut index).set_offsets(0, 0, 1);
    index.add(PipelineId(0), [Decoded::without_rules(&**format, record)], &empty_ledger());
    let line = export::IndexedLine { pipeline, record, reason: "r", state: None };
    line.push_from_record(&mut plain);
    let pushed =
        format.whole_error(record).and_then(|error| line.push_from_index(index.of(PipelineId(0)), &error, &mut quick));
    assert_eq!(quick, pushed.map_or(Vec::new(), |()| plain));
    pushed.is_some()
}
