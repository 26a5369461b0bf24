//! Runs the steps of a skip and the ledger's fold through seeded crashes, freezes, lost answers and rival operators.

mod cluster;
mod operator;

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use parkwatch::replay::ledger::SkipOutcome;

use self::cluster::{Cluster, ConsumerKind, PILL};
use self::operator::{Control, Operator};

type Process = (Rc<Control>, Pin<Box<dyn Future<Output = ()>>>);

/// How often each kind of trouble came up, so that the test cannot pass by never meeting it.
#[derive(Debug, Default)]
struct Tally {
    crashes_while_writing: u64,
    freezes_while_writing: u64,
    takeovers: u64,
    lost_races: u64,
    put_back: u64,
    overtaken: u64,
    parks_taken_over: u64,
}

struct Site {
    cluster: Rc<RefCell<Cluster>>,
    has_hooks: bool,
    processes: Vec<Process>,
    started: u64,
}

impl Site {
    fn start_operator(&mut self, delay: Duration) {
        self.started += 1;
        let control = Rc::new(Control { wake: (self.cluster.borrow().now + delay).into(), ..Control::default() });
        let (cluster, id) = (self.cluster.clone(), format!("s-{}", self.started));
        let operator = Operator { cluster, control: control.clone(), has_hooks: self.has_hooks, id };
        self.processes.push((control, Box::pin(operator.run(self.started))));
    }

    /// Until every process has ended. While there is `trouble`, any step may be a process's last.
    fn run(&mut self, mut trouble: u32, tally: &mut Tally) -> Result<(), String> {
        while let Some(next) = (0..self.processes.len()).min_by_key(|at| self.processes[*at].0.wake.get()) {
            let control = self.processes[next].0.clone();
            let (now, is_writing) = (control.wake.get(), control.writing.get());
            if now > Duration::from_secs(20_000) {
                return Err("a process never ended".into());
            }
            self.cluster.borrow_mut().advance_to(now);
            let roll = self.cluster.borrow_mut().rng.u32(..if is_writing { 12 } else { 400 });
            let delay = self.cluster.borrow_mut().up_to(Duration::from_secs(90));
            if roll < 5 && trouble > 0 {
                trouble -= 1;
                self.start_operator(delay / 8);
                match roll {
                    0 | 1 => {
                        tally.crashes_while_writing += u64::from(is_writing);
                        drop(self.processes.remove(next));
                    }
                    2 | 3 => {
                        tally.freezes_while_writing += u64::from(is_writing);
                        control.wake.set(now + delay);
                    }
                    _ => control.leaving.set(true),
                }
            } else if self.processes[next].1.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                drop(self.processes.remove(next));
            }
        }
        // Whatever is still on its way lands.
        let later = self.cluster.borrow().now + Duration::from_secs(120);
        self.cluster.borrow_mut().advance_to(later);
        Ok(())
    }
}

fn simulate(seed: u64, weaken: fn(&mut Cluster), tally: &mut Tally) -> Result<(), String> {
    let mut cluster = Cluster::new(seed);
    weaken(&mut cluster);
    let (has_hooks, operators, trouble) = (cluster.rng.bool(), cluster.rng.u8(1..4), cluster.rng.u32(..5));
    // Without hooks the operator may stop the consumer, or forget to.
    if !has_hooks && cluster.rng.u8(..4) > u8::from(cluster.kind == ConsumerKind::Memberless) {
        cluster.running = None;
    }
    let mut site = Site { cluster: Rc::new(RefCell::new(cluster)), has_hooks, processes: Vec::new(), started: 0 };
    (0..operators).for_each(|_| site.start_operator(Duration::ZERO));
    site.run(trouble, tally)?;
    let is_all_over = |site: &Site| site.cluster.borrow().ledger.skips.all().iter().all(|skip| skip.is_over());
    if has_hooks && site.cluster.borrow().running.is_none() && is_all_over(&site) {
        return Err("the consumer was left stopped in silence".into());
    }

    // With the faults over and the consumer stopped, whatever is left can be finished.
    site.cluster.borrow_mut().faults = 0.0;
    site.cluster.borrow_mut().running.take_if(|_| !has_hooks);
    for _ in 0..3 {
        site.start_operator(Duration::ZERO);
        site.run(0, tally)?;
    }
    let cluster = site.cluster.borrow();
    let skips = cluster.ledger.skips.all();
    let ended =
        |outcome| skips.iter().filter(|it| it.outcome.as_ref().is_some_and(|it| it.0 == outcome)).count() as u64;
    tally.put_back += ended(SkipOutcome::PutBack);
    tally.overtaken += ended(SkipOutcome::Overtaken);
    tally.parks_taken_over += skips.iter().filter(|skip| skip.intent.earlier_park.is_some()).count() as u64;
    tally.takeovers +=
        skips.iter().flat_map(|skip| &skip.trail).filter(|it| it.detail.starts_with("from")).count() as u64;
    tally.lost_races +=
        (1..=site.started).filter(|n| cluster.ledger.skips.refusal(&format!("s-{n}")).is_some()).count() as u64;
    let faults = [
        (cluster.parks.len() > 1, "the record was parked twice"),
        (!is_all_over(&site), "a skip could not be finished"),
        (cluster.commit == PILL, "the group is still stuck"),
        (cluster.parks.is_empty() && !cluster.has_read_pill, "the record was lost"),
        (!cluster.parks.is_empty() && skips.iter().all(|skip| skip.park.is_none()), "the ledger lacks a park"),
        (ended(SkipOutcome::Done) > u64::from(cluster.moves), "a skip is done that moved nothing"),
        (has_hooks && cluster.running.is_none(), "the consumer was left stopped"),
    ];
    let mut faults =
        faults.into_iter().filter_map(|(is_so, what)| is_so.then_some(what)).chain(cluster.broken_promises.clone());
    faults.next().map_or(Ok(()), |fault| Err(format!("{fault}: {skips:#?}")))
}

#[test]
fn a_record_is_parked_once_before_its_commit_moves_and_no_consumer_stays_stopped() {
    let mut tally = Tally::default();
    let seeds = std::env::var("PARKWATCH_SEEDS").map_or(3000, |seeds| seeds.parse().unwrap());
    let first = std::env::var("PARKWATCH_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + seeds {
        simulate(seed, |_| (), &mut tally).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    println!("{tally:?}");
    let Tally { crashes_while_writing, freezes_while_writing, takeovers, lost_races, .. } = tally;
    assert!(
        [crashes_while_writing, freezes_while_writing, takeovers, lost_races].iter().all(|n| *n > seeds / 20),
        "{tally:?}"
    );
    assert!([tally.put_back, tally.overtaken, tally.parks_taken_over].iter().all(|n| *n > seeds / 100), "{tally:?}");
}

fn parks_twice(weaken: fn(&mut Cluster)) -> bool {
    (0..3000)
        .filter_map(|seed| simulate(seed, weaken, &mut Tally::default()).err())
        .any(|it| it.contains("parked twice"))
}

#[test]
fn without_the_fence_a_frozen_operator_parks_twice() {
    assert!(parks_twice(|cluster| cluster.has_fence = false));
}

#[test]
fn without_proof_a_hidden_park_is_made_again() {
    assert!(parks_twice(|cluster| cluster.has_proofs = false));
}
