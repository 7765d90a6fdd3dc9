//! Nodes whose applications believe whatever they are handed.

use std::hint::black_box;
use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::FOUNDERS;
use crate::protocol::app::{CallQueue, Inbox, Next, Outbox};
use crate::protocol::settings::{MemberOptions, Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::topic::{Gossiper, TopicConfig, topic_hash};
use crate::protocol::{Outsider, Participant, Purpose};
use crate::sim::engine::{self, Engine, Tuning};
use crate::sim::network::address;
use crate::sim::world::{Process, Workload};
use crate::sim::{Host, Outcome, TICK};
use crate::{Collect, Messages, Order, Start};

const NAME: &str = "tampered";

pub struct Tampering;

impl Workload for Tampering {
    /// The low four bits choose the settings, and the next two what the node takes part in.
    type Setup = u8;
    type Application = Application;

    fn start(&mut self, now: Time, host: Host, &flavour: &u8, mut rng: Rng) -> Result<Process<Self>, String> {
        let mut seed = [0; 32];
        rng.fill(&mut seed);
        Application::start(now, host, flavour, seed).map_err(|error| error.to_string())
    }

    fn run(&mut self, _: Time, Process { engine, application }: &mut Process<Self>) -> Outcome {
        while application.reads
            && engine.has_events()
            && let Some(next) = engine.next_event()
        {
            application.on_event(next, engine.inbox());
            engine.ring();
        }
        Ok(())
    }

    fn deadline(_: &Process<Self>) -> Time {
        Time::NEVER
    }

    fn has_finished(process: &Process<Self>) -> bool {
        process.engine.roster.is_done()
    }
}

pub struct Application {
    pub reads: bool,
    outboxes: Vec<Outbox>,
    call_queue: Option<Arc<CallQueue>>,
}

impl Application {
    fn start(now: Time, host: Host, flavour: u8, seed: [u8; 32]) -> io::Result<Process<Tampering>> {
        let [stateful, available, unicast, cramped] = [1, 2, 4, 8].map(|bit| flavour & bit != 0);
        let options = MemberOptions { founders: FOUNDERS as u8, stateful, available, ..MemberOptions::default() };
        let (mut settings, mut seeds) = (Settings { group: NAME.into(), ..engine::settings(host) }, Vec::new());
        if unicast {
            (settings.multicast, seeds) = (None, vec![address(0, 1), address(1, 1)]);
        }
        if cramped {
            (settings.backlog, settings.order_log_size) = (1 << 10, 32);
        }
        // A long lag bounds the work of nodes that were misled into answering each other for ever.
        let mut engine = Engine::new(now, &settings, Tuning { lag: TICK / 2, interleaved: true, ..Tuning::default() });
        let (domain, mut outboxes, mut call_queue) = (engine.roster.domain.clone(), Vec::new(), None);
        match flavour >> 4 & 3 {
            // With a second group, causal messages wait to hear how far the first has spread.
            kind @ (0 | 1) => {
                for group in &[NAME, "other"][..=kind.into()] {
                    let settings = Settings { group: (*group).into(), ..settings.clone() };
                    let (member, outbox, inbox) = Participant::new(Time(0), settings, options, &domain, None, seed)?;
                    engine.add(group_hash(group), Box::new(member), inbox, &seeds);
                    outboxes.push(outbox);
                }
            }
            2 => {
                let start = Some(if stateful { Start::History } else { Start::Live });
                let config = TopicConfig {
                    start,
                    retention: 8 << 10,
                    retention_time: 100 * TICK,
                    rate: 10 << 20,
                    host_clock: None,
                };
                let (gossiper, outbox, inbox) = Gossiper::new(Time(0), (settings, config), &domain, None, seed)?;
                engine.add(topic_hash(NAME), Box::new(gossiper), inbox, &seeds);
                outboxes.push(outbox);
            }
            _ if host < FOUNDERS => {
                let options = MemberOptions { service: true, ..options };
                let (mut member, outbox, inbox) = Participant::new(Time(0), settings, options, &domain, None, seed)?;
                call_queue = Some(member.serve(outbox));
                engine.add(group_hash(NAME), Box::new(member), inbox, &seeds);
            }
            // A client, and then a listener.
            _ => {
                let calls = host == FOUNDERS;
                let purpose = if calls { Purpose::Client } else { Purpose::Listener { with_state: stateful } };
                let (outsider, own, inbox) = Outsider::new(Time(0), settings, purpose, &domain, None, seed);
                call_queue = calls.then_some(own);
                engine.add(group_hash(NAME), Box::new(outsider), inbox, &seeds);
            }
        }
        Ok(Process { engine, application: Self { reads: true, outboxes, call_queue } })
    }

    /// `choice` picks the group, or the kind of call.
    pub fn send(&mut self, order: Order, len: usize, choice: usize) {
        let (bytes, groups) = (vec![len as u8; len], self.outboxes.len());
        match (
            &self.call_queue,
            [Collect::First, Collect::Majority, Collect::All, Collect::Responsible].get(choice % 5),
        ) {
            (Some(call_queue), Some(&collect)) => _ = call_queue.call(order, &bytes, collect, 60 * TICK),
            (Some(call_queue), None) => _ = call_queue.with_outbox(|outbox| outbox.send(order, &bytes)),
            (None, _) if groups > 0 => _ = self.outboxes[choice % groups].send(order, &bytes),
            (None, _) => {}
        }
    }

    fn on_event(&mut self, next: Next, inbox: &mut Inbox) {
        match next {
            Next::Messages => {
                let run = Messages::new(inbox.messages().expect("a run that was announced is readable"));
                for message in run {
                    _ = black_box(message.sender());
                }
            }
            Next::State { .. } => _ = black_box(inbox.piece()),
            Next::StateRequest(mut source) => {
                for _ in 0..20 {
                    _ = source.write(&[7; 100]);
                }
                source.finish();
            }
            Next::View(view) => self.send(Order::Total, view.to_string().len(), 0),
            Next::Request(request) => {
                _ = self.call_queue.as_ref().map(|call_queue| call_queue.reply(request.token(), b"done"))
            }
            Next::Blocked(blocked) => _ = black_box(blocked.to_string()),
            Next::Warning(warning) => _ = black_box(warning.to_string()),
            _ => {}
        }
    }
}
