use super::*;

struct Sampled {
    share: f64,
    covered: Covered,
    /// How far the oldest probe of the last round was from its partition's end, in seconds of its traffic.
    age: f64,
}

/// Partition 0 gets four records in five, none with the header. A second's budget is a tenth of the traffic, and each
/// probe wastes `waste` records of it.
fn sample(partitions: i32, seconds: i64, waste: f64, seed: u64) -> Sampled {
    let rate = |partition: i32| if partition == 0 { 80_000 } else { 20_000 / i64::from(partitions - 1) };
    let ends = |second: i64| (0..partitions).map(|partition| (partition, second * rate(partition))).collect();
    let mut sampler = Sampler::new(&ends(0), &ends(0), 5000.0, seed);
    let (mut coverage, mut header, mut read, mut age) = (Coverage::default(), 0, 0, 0.0_f64);
    let mut reached = BTreeMap::new();
    for second in 1..=seconds {
        let ends = ends(second);
        let all = sampler.unplanned(&ends);
        let probes = sampler.plan(&ends);
        let records: u64 = probes.iter().map(Span::offsets).sum();
        let with_header: u64 = probes.iter().filter(|probe| probe.partition > 0).map(Span::offsets).sum();
        for probe in &probes {
            assert!(reached.insert(probe.partition, probe.end).is_none_or(|end| end <= probe.start), "read twice");
            assert!(probe.end <= ends[&probe.partition]);
            age = age.max((ends[&probe.partition] - probe.start) as f64 / rate(probe.partition) as f64);
        }
        let fetched = records as f64 + waste * probes.len() as f64;
        sampler.learn(Cost { records, probes: probes.len(), fetched, time: Duration::from_secs_f64(fetched / 1e4) });
        coverage.add(second * 1000, records, with_header, all - records);
        (header, read) = (header + with_header, read + records);
    }
    Sampled { share: header as f64 / read as f64, covered: coverage.overall(), age }
}

#[test]
fn a_busy_partition_weighs_as_much_as_its_traffic() {
    for (partitions, waste) in [(3, 10.0), (12, 100.0), (12, 2000.0), (501, 100.0), (501, 1000.0)] {
        let Sampled { share, covered, age } = sample(partitions, 60, waste, 1);
        let case = format!("{partitions} partitions, waste {waste}: {share} {covered:?} {age}");
        assert!((share - 0.2).abs() < 0.03, "{case}");
        assert!((0.03..=0.1).contains(&covered.fraction), "{case}");
        assert!(age < 30.0, "{case}");
    }
}

#[test]
fn what_was_read_unfairly_before_the_sample_is_evened_out() {
    let at = |busy, quiet| BTreeMap::from([(0, busy), (1, quiet)]);
    let mut sampler = Sampler::new(&at(0, 0), &at(100, 100), 800.0, 1);
    let probes = sampler.plan(&at(9000, 1000));
    let [probe] = probes[..] else { panic!("{probes:?}") };
    assert_eq!((probe.partition, probe.end - probe.start), (0, 800));
}

#[test]
fn the_last_record_of_a_burst_has_its_chance() {
    let at = |offset| BTreeMap::from([(0, offset)]);
    let reaches_the_end = |&seed: &u64| Sampler::new(&at(0), &at(0), 100.0, seed).plan(&at(1000))[0].end == 1000;
    assert!((30..150).contains(&(0..1000).filter(reaches_the_end).count()));
}

#[test]
fn a_backlog_that_fits_is_read_whole_however_many_partitions_hold_it() {
    let at = |offset| (0..100).map(|partition| (partition, offset)).collect();
    let probes = Sampler::new(&at(0), &at(2), 1000.0, 1).plan(&at(5));
    assert_eq!(probes, (0..100).map(|partition| Span { partition, start: 2, end: 5 }).collect::<Vec<_>>());
}

#[test]
fn the_margin_holds_the_truth_though_records_come_in_runs() {
    let mut rng = fastrand::Rng::with_seed(4);
    let within = (0..400).filter(|_| {
        let (mut coverage, mut header) = (Coverage::default(), 0);
        for second in 0..30 {
            let with_header = (0..10).filter(|_| rng.f64() < 0.7).count() as u64 * 100;
            coverage.add(second * 1000, 1000, with_header, 99_000);
            header += with_header;
        }
        let margin = coverage.overall().margin.unwrap();
        assert!(margin < 0.1);
        (header as f64 / 30_000.0 - 0.7).abs() <= margin
    });
    assert!(within.count() >= 360);
}

#[test]
fn coverage_is_whole_only_where_nothing_was_skipped() {
    let mut coverage = Coverage::default();
    coverage.add(1000, 10, 10, 90);
    assert_eq!(coverage.overall(), Covered { fraction: 0.1, margin: None });
    coverage.add(5000, 100, 100, 0);
    assert_eq!(coverage.since(2000), Covered { fraction: 1.0, margin: Some(0.0) });
    assert_eq!(coverage.since(1000).fraction, 0.55);
}
