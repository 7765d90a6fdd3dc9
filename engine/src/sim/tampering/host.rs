//! A node whose application believes whatever it is handed.

use std::collections::VecDeque;
use std::hint::black_box;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::{FOUNDERS, TICK};
use crate::protocol::app::{CallQueue, Inboxes, Item, Next, Outbox, Queue};
use crate::protocol::link::{Outlet, Route};
use crate::protocol::roster::Roster;
use crate::protocol::settings::{MemberOptions, Settings, TICKS_TO_SUSPECT, group_hash};
use crate::protocol::time::Time;
use crate::protocol::topic::{Gossiper, TopicConfig, topic_hash};
use crate::protocol::{Outsider, Participant, Purpose, Role};
use crate::{Collect, Config, Messages, NodeInfo, Order, Start, TransportKind};
use vcast_wire::sealer::peek_group;

const NAME: &str = "tampered";

pub fn address(host: usize) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, host as u8], 1))
}

pub struct Host {
    pub roster: Roster,
    pub reading: bool,
    outboxes: Vec<Outbox>,
    call_queue: Option<Arc<CallQueue>>,
    queue: VecDeque<Item>,
    inboxes: Inboxes,
    socket: Socket,
}

struct Socket {
    buffer: Vec<u8>,
    sent: Vec<(SocketAddr, Vec<u8>)>,
}

impl Outlet for Socket {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        (self.sent.len() < 256).then_some(&mut self.buffer)
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        for datagram in self.buffer[..len].chunks(segment) {
            self.sent.extend(route.to.iter().map(|&to| (to, datagram.to_vec())));
        }
    }
}

impl Queue for VecDeque<Item> {
    fn pop(&mut self) -> Option<Item> {
        self.pop_front()
    }

    fn peek(&self) -> Option<&Item> {
        self.front()
    }

    fn wake_engine(&mut self) {}
}

fn settings(host: usize, flavour: u8) -> Settings {
    let [unicast, cramped] = [4, 8].map(|bit| flavour & bit != 0);
    let config = Config {
        ring_size: 4096,
        backlog: if cramped { 1 << 10 } else { 1 << 20 },
        failure_timeout: TICKS_TO_SUSPECT * TICK,
        slow_timeout: 40 * TICK,
        ..Config::default()
    };
    let info = NodeInfo {
        name: format!("n{host}"),
        interface: String::new(),
        address: address(host),
        local_address: address(host),
        transport: TransportKind::Socket,
        multicast: !unicast,
        socket_buffer: config.socket_buffer,
        max_datagram: 1472,
    };
    let usual = crate::runtime::settings(&config, &info, NAME, Duration::ZERO);
    Settings { order_log_size: if cramped { 32 } else { 4096 }, ..usual }
}

impl Host {
    /// The low bits of `flavour` choose the settings, and the next two what the node takes part in.
    pub fn start(now: Time, host: usize, flavour: u8, seed: u8) -> std::io::Result<Self> {
        let (mut roster, mut outboxes, mut call_queue) = (Roster::default(), Vec::new(), None);
        let (settings, domain, seed) = (settings(host, flavour), roster.domain.clone(), [seed; 32]);
        let [stateful, available] = [1, 2].map(|bit| flavour & bit != 0);
        let options = MemberOptions { founders: FOUNDERS as u8, stateful, available, ..MemberOptions::default() };
        let seeds: Vec<_> = (0..2).filter(|_| settings.multicast.is_none()).map(address).collect();
        let mut add_slot = |hash, mut role: Box<dyn Role>, inbox| {
            role.set_seeds(seeds.clone().into());
            roster.add(hash, hash.to_string(), role, inbox);
        };
        match flavour >> 4 & 3 {
            // With a second group, causal messages wait to hear how far the first has spread.
            kind @ (0 | 1) => {
                for group in &[NAME, "other"][..=kind.into()] {
                    let settings = Settings { group: (*group).into(), ..settings.clone() };
                    let (member, outbox, inbox) = Participant::new(now, settings, options, &domain, None, seed)?;
                    add_slot(group_hash(group), Box::new(member), inbox);
                    outboxes.push(outbox);
                }
            }
            2 => {
                let start = Some(if stateful { Start::History } else { Start::Live });
                let config = TopicConfig { start, retention: 8 << 10, retention_time: 100 * TICK, rate: 10 << 20 };
                let (gossiper, outbox, inbox) = Gossiper::new(now, (settings, config), &domain, None, seed)?;
                add_slot(topic_hash(NAME), Box::new(gossiper), inbox);
                outboxes.push(outbox);
            }
            _ if host < FOUNDERS => {
                let options = MemberOptions { service: true, ..options };
                let (mut member, outbox, inbox) = Participant::new(now, settings, options, &domain, None, seed)?;
                call_queue = Some(member.serve(outbox));
                add_slot(group_hash(NAME), Box::new(member), inbox);
            }
            // A client, and then a listener.
            _ => {
                let calls = host == FOUNDERS;
                let purpose = if calls { Purpose::Client } else { Purpose::Listener { with_state: stateful } };
                let (outsider, own, inbox) = Outsider::new(now, settings, purpose, &domain, None, seed);
                call_queue = calls.then_some(own);
                add_slot(group_hash(NAME), Box::new(outsider), inbox);
            }
        }
        let (socket, inboxes) = (Socket { buffer: vec![0; 65_000], sent: Vec::new() }, Inboxes::default());
        Ok(Self { roster, reading: true, outboxes, call_queue, queue: VecDeque::new(), inboxes, socket })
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

    pub fn receive(&mut self, now: Time, from: SocketAddr, multicast: bool, datagram: &mut [u8]) {
        if let Some(role) = peek_group(datagram).and_then(|hash| self.roster.addressee(hash)) {
            role.receive(now, from, multicast, datagram);
        }
    }

    /// Returns the datagrams that it sent.
    pub fn cycle(&mut self, now: Time) -> Vec<(SocketAddr, Vec<u8>)> {
        self.roster.advance(now);
        self.roster.transmit(now, &mut self.socket);
        self.queue.extend(std::iter::from_fn(|| self.roster.pop()));
        black_box(self.roster.deadline(now));
        while self.reading && self.read().is_some() {}
        std::mem::take(&mut self.socket.sent)
    }

    fn read(&mut self) -> Option<()> {
        let (next, inbox) = (self.inboxes.next(&mut self.queue)?, self.inboxes.current()?);
        match next {
            Next::Messages => {
                let run = Messages::new(inbox.messages().expect("a run that was announced is readable"));
                run.for_each(|message| _ = black_box(message.sender()));
            }
            Next::State { .. } => _ = black_box(inbox.piece()),
            Next::StateRequest(mut source) => {
                (0..20).for_each(|_| _ = source.write(&[7; 100]));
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
        Some(())
    }
}
