//! The demo: an embedded broker, and on it simulated pipelines of PostHog, Lago and an ordinary Spring service.
//!
//! It hands the product nothing but a profile, and shares none of its parsing, so the dashboard reads the demo
//! exactly as it reads production.

mod avro;
mod broker;
mod clock;
mod front;
mod lago;
mod metrics_page;
mod posthog;
mod shipping;
mod shipping_pods;
mod wallet;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use tempfile::TempDir;

use self::broker::Broker;
use self::clock::{TICKS_PER_SECOND, Tick};
use self::lago::DemoLago;
use self::posthog::DemoPostHog;
use self::shipping::DemoShipping;
use self::wallet::DemoWallet;
use crate::runtime::prelude::*;

/// The simulation runs until the process ends. Its files go when this is dropped.
pub struct Demo {
    folder: TempDir,
}

impl Demo {
    /// Returns once the pipelines' history is on the broker and the profile is written.
    pub fn start() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("parkwatch-demo-");
        // A minimal container may have no /tmp.
        let folder = builder.tempdir().or_else(|_| builder.tempdir_in("."));
        let demo = Self { folder: folder.context("the demo needs a folder for its profile: set TMPDIR to one")? };
        let path = demo.folder.path().to_owned();
        let (started, outcome) = mpsc::channel();
        // The mock cluster cannot move between threads, so it is made on the one that keeps it.
        std::thread::Builder::new().name("demo".into()).spawn(move || match DemoWorld::create(&path) {
            Ok(world) => {
                started.send(Ok(())).ok();
                world.run();
            }
            Err(error) => drop(started.send(Err(error))),
        })?;
        outcome.recv()?.context("the demo could not start its broker and pods on loopback")?;
        Ok(demo)
    }

    pub fn profile(&self) -> PathBuf {
        self.folder.path().join("demo.toml")
    }
}

/// What the demo's hooks do in place of `kubectl scale`.
pub fn scale_worker(file: &Path, replicas: &str) -> Result<()> {
    std::fs::write(file, replicas).with_context(|| format!("cannot write {}: has that demo ended?", file.display()))
}

struct DemoWorld {
    broker: Broker,
    lago: DemoLago,
    posthog: DemoPostHog,
    shipping: DemoShipping,
    wallet: DemoWallet,
}

impl DemoWorld {
    fn create(folder: &Path) -> Result<Self> {
        let broker = Broker::start()?;
        broker.create_topic("parkwatch.ledger", 1)?;
        // Hooks run this program. Where it cannot find itself there are none, and the worker is always up.
        let program = std::env::current_exe().ok();
        let replicas = folder.join("replicas");
        scale_worker(&replicas, if program.is_some() { "0" } else { "1" })?;
        let (lago, posthog) = (DemoLago::create(&broker, now())?, DemoPostHog::create(&broker, now(), &replicas)?);
        let shipping = DemoShipping::create(&broker, now())?;
        let wallet_replicas = folder.join("wallet-replicas");
        scale_worker(&wallet_replicas, "1")?;
        let wallet = DemoWallet::create(&broker, now(), &wallet_replicas)?;
        broker.flush();

        let flows = folder.join("workflows.json");
        std::fs::write(&flows, posthog::workflows().to_string())?;
        let hooks = |replicas: &Path| {
            let (Some(program), replicas) = (&program, replicas.display().to_string()) else { return String::new() };
            let hook = |(hook, count)| {
                let command =
                    toml::Value::from(vec![&program.display().to_string(), "demo", "--scale-worker", &replicas, count]);
                format!("{hook} = {{ command = {command} }}")
            };
            [("start_hook", "1"), ("stop_hook", "0")].map(hook).join("\n")
        };
        let profile = format!(
            include_str!("profile.toml"),
            brokers = front::open(&broker.address(), wallet::DESCRIBED)?,
            worker_hooks = hooks(&replicas),
            wallet_hooks = hooks(&wallet_replicas),
            registry = shipping.avro.registry_url,
            pods = toml::Value::from(posthog.consumer.urls()),
            shipping_pods = toml::Value::from(shipping.pods.urls()),
            worker = posthog.worker.endpoint.url,
            flows = toml::Value::from(flows.display().to_string()),
        );
        std::fs::write(folder.join("demo.toml"), profile)?;
        Ok(Self { broker, lago, posthog, shipping, wallet })
    }

    /// The simulation counts ticks, not time, so a laptop that slept carries on where it was.
    fn run(mut self) {
        let pace = Duration::from_secs(1) / TICKS_PER_SECOND as u32;
        for count in 0.. {
            let (began, tick) = (Instant::now(), Tick { count, now_ms: now() });
            self.lago.tick(&self.broker, tick);
            self.posthog.tick(&self.broker, tick);
            self.shipping.tick(&self.broker, tick);
            self.wallet.tick(&self.broker, tick);
            self.broker.flush();
            std::thread::sleep(pace.saturating_sub(began.elapsed()));
        }
    }
}
