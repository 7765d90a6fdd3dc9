//! The processes of a topic: how they start, and how their applications read.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;

use super::judge::{Judge, Violation};
use crate::protocol::app::{Domain, Next, Outbox};
use crate::protocol::settings::Settings;
use crate::protocol::time::Time;
use crate::protocol::topic::{Gossiper, TopicConfig, topic_hash};
use crate::sim::engine::{self, Engine, Tuning};
use crate::sim::world::{Process, Workload};
use crate::sim::{Host, Outcome};
use crate::{Keyring, Messages};

pub const TOPIC: &str = "feed";

/// All that a process is started with.
#[derive(Clone)]
pub struct Setup {
    pub settings: Settings,
    pub topic: TopicConfig,
    pub seeds: Vec<SocketAddr>,
    pub keys: Option<Keyring>,
    /// How many other topics it has open.
    pub other_topics: usize,
    /// If this is set, the process shares its budgets with others, as the topics of one node do.
    pub domain: Option<Arc<Domain>>,
}

impl Default for Setup {
    /// A publisher with small rings, and the time-outs of a real one.
    fn default() -> Self {
        let settings = Settings {
            group: TOPIC.into(),
            buffer: 8 << 20,
            ring_size: 64 << 10,
            failure_timeout: Duration::from_millis(700),
            ..engine::settings(0)
        };
        let topic = TopicConfig {
            start: None,
            retention: 192 << 10,
            retention_time: Duration::from_secs(60),
            rate: 100_000_000,
            host_clock: None,
        };
        Self { settings, topic, seeds: Vec::new(), keys: None, other_topics: 0, domain: None }
    }
}

#[derive(Default)]
pub struct Topics {
    /// The setup of the nodes that are added from now on.
    pub template: Setup,
    /// By host, what its application has been handed, and how many messages it has published.
    pub judges: Vec<Judge>,
    pub sent: Vec<u64>,
}

pub struct Application {
    host: Host,
    pub outbox: Outbox,
    pub reads: bool,
}

impl Workload for Topics {
    type Setup = Setup;
    type Application = Application;

    fn start(&mut self, now: Time, host: Host, setup: &Setup, mut rng: Rng) -> Result<Process<Self>, String> {
        // The experiments measure the protocol, so the engines take no time to wake.
        let tuning = Tuning { lag: Duration::ZERO, interleaved: true, ..Tuning::default() };
        let mut engine = Engine::new(now, &setup.settings, tuning);
        if let Some(domain) = &setup.domain {
            engine.roster.domain = domain.clone();
        }
        engine.roster.domain.topics.fetch_add(setup.other_topics, Relaxed);
        // The process's own time starts now, and the host's clock has run since the world began.
        let host_clock = setup.topic.host_clock.map(|at_first| at_first + (now - Time(0)));
        let (config, mut seed) = ((setup.settings.clone(), TopicConfig { host_clock, ..setup.topic }), [0; 32]);
        rng.fill(&mut seed);
        let (gossiper, outbox, inbox) = Gossiper::new(Time(0), config, &engine.roster.domain, setup.keys.clone(), seed)
            .map_err(|error| format!("cannot map the rings of node {host}: {error}"))?;
        engine.add(topic_hash(TOPIC), Box::new(gossiper), inbox, &setup.seeds);
        Ok(Process { engine, application: Application { host, outbox, reads: true } })
    }

    fn run(&mut self, _: Time, Process { engine, application }: &mut Process<Self>) -> Outcome {
        let Application { host, reads, .. } = *application;
        while reads
            && engine.has_events()
            && let Some(next) = engine.next_event()
        {
            read(next, engine, &mut self.judges[host]).map_err(|what| format!("at node {host}, {what}"))?;
        }
        Ok(())
    }

    fn deadline(_: &Process<Self>) -> Time {
        Time::NEVER
    }
}

fn read(next: Next, engine: &mut Engine, judge: &mut Judge) -> Result<(), Violation> {
    match next {
        Next::Messages => {
            let run = engine.inbox().messages().ok_or_else(|| "a run cannot be read".to_owned())?;
            Messages::new(run).try_for_each(|message| judge.message(message.sender().name(), message.bytes()))
        }
        Next::Gap(gap) => judge.gap(&gap),
        Next::Warning(warning) => {
            judge.warnings.push(*warning);
            Ok(())
        }
        _ => Ok(()),
    }
}
