use super::*;

fn finding(rule: Rule, subject: &str) -> Finding {
    Finding::new(rule, subject, "wrong".into())
}

#[test]
fn a_fault_that_comes_and_goes_is_raised_once() {
    let mut alerts = Alerts::new(&AlertSettings::default());
    let blinks = |second: i64| Vec::from_iter((second % 40 < 5).then(|| finding(Rule::Stalled, "group")));
    let raised: usize = (0..600).map(|second| alerts.update(second * 1000, blinks(second)).len()).sum();
    assert_eq!((raised, alerts.report().list[0].clearing), (1, true));
    alerts.update(700_000, vec![]);
    assert_eq!(alerts.report().list, []);
}

#[test]
fn a_blip_of_a_delayed_rule_is_never_raised() {
    let mut alerts = Alerts::new(&AlertSettings::default());
    let blinks = |second: i64| Vec::from_iter((second % 10 < 5).then(|| finding(Rule::UnparkedErrors, "")));
    assert!((0..100).all(|second| alerts.update(second * 1000, blinks(second)).is_empty()));
    alerts.update(100_000, blinks(0));
    assert_eq!(alerts.update(110_000, blinks(0)).len(), 1);
}

#[test]
fn an_acknowledgement_lasts_as_long_as_its_alert() {
    let mut alerts = Alerts::new(&AlertSettings::default());
    let both = || vec![finding(Rule::Loop, "a"), finding(Rule::BulkTagging, "b")];
    let first = alerts.update(0, both())[0].id;
    alerts.acknowledge(first, true);
    alerts.update(1000, both());
    let states =
        |alerts: &Alerts| Vec::from_iter(alerts.report().list.iter().map(|it| (it.finding.rule, it.acknowledged)));
    assert_eq!(states(&alerts), [(Rule::BulkTagging, false), (Rule::Loop, true)]);
    alerts.update(70_000, vec![]);
    alerts.update(71_000, both());
    alerts.acknowledge(first, true);
    assert_eq!(states(&alerts), [(Rule::Loop, false), (Rule::BulkTagging, false)]);
}

#[test]
fn one_rule_cannot_crowd_out_another() {
    let mut alerts = Alerts::new(&AlertSettings::default());
    let flood = (0..1000).map(|n| finding(Rule::NewReason, &n.to_string()));
    alerts.update(0, flood.chain([finding(Rule::Stalled, "group")]).collect());
    let report = alerts.report();
    assert_eq!((report.list[0].finding.rule, report.list.len(), report.unlisted), (Rule::Stalled, 21, 980));
}

#[test]
fn a_subject_that_is_renamed_keeps_its_alert() {
    let mut alerts = Alerts::new(&AlertSettings::default());
    let reason = |name| vec![Finding { subject_id: Some(2), ..finding(Rule::NewReason, name) }];
    assert_eq!(alerts.update(0, reason("no user ana")).len(), 1);
    assert_eq!(alerts.update(1000, reason("no user <…>")), []);
    assert_eq!(Vec::from_iter(alerts.report().list.into_iter().map(|alert| alert.finding.subject)), ["no user <…>"]);
}
