//! vcast, through its public Rust API.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vcast::{Batch, Config, Event, Events, Founders, Group, Node, Order, View};

use super::{Shape, System, messages_per_turn};
use crate::clock;
use crate::control::{Assignment, Traffic};
use crate::load::{self, FOUNDING, Source, payload};
use crate::member::Tally;
use crate::options::{JournalKind, OrderName, Receiving, Sending, Topology};

/// How much of its journal a member keeps on disk.
pub(super) const RETAINED: u64 = 4 << 30;

/// How many batches the application reads before it turns to writing. A ping is answered at once.
pub(super) fn batches_per_turn(assignment: &Assignment) -> usize {
    if assignment.options.ping { 1 } else { 64 }
}

pub struct Vcast {
    group: Group,
    events: Events,
    _node: Node,
    /// The index of each member, by rank.
    indices: Vec<usize>,
    source: Source,
    order: Order,
    turn: usize,
    batches: usize,
    sending: Sending,
    receiving: Receiving,
    /// Where a message is written before a plain send.
    scratch: Vec<u8>,
}

impl Vcast {
    /// Returns in the founding view.
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        let (node, mut events) = options.mode.start_node(config(assignment)?)?;
        let journaled = || load::journaled(options.members(), assignment.directory.as_deref());
        let group = match options.journal {
            None => node.join("bench", Founders(options.members()))?,
            Some(JournalKind::Memory) => node.join("bench", journaled())?,
            Some(JournalKind::Disk) => node.join("bench", journaled().retain_bytes(RETAINED))?,
        };
        let deadline = clock::now() + FOUNDING;
        let indices = loop {
            let left = deadline.checked_sub(clock::now()).context("the group did not form")?;
            match events.recv_batch(left)? {
                Some(Batch::Event(Event::View(view))) if view.members().len() == options.members() => {
                    break indices(&view)?;
                }
                // A journaled group starts with a majority of its founders.
                Some(Batch::Event(Event::View(_))) if options.journal.is_some() => {}
                Some(Batch::Event(event)) => expect_harmless(&event)?,
                _ => {}
            }
        };
        let order = match options.order {
            OrderName::Fifo => Order::Fifo,
            OrderName::Causal => Order::Causal,
            OrderName::Total => Order::Total,
            OrderName::Safe => Order::Safe,
        };
        Ok(Self {
            group,
            events,
            _node: node,
            indices,
            source: Source { sender: assignment.index, sizes: options.sizes() },
            order,
            turn: messages_per_turn(options.sizes()),
            batches: batches_per_turn(assignment),
            sending: options.send,
            receiving: options.receive,
            scratch: vec![0; options.size],
        })
    }

    /// Receives as many messages as the same number of batches might hold.
    #[inline(never)]
    fn receive_singly(&mut self, mut timeout: Duration, tally: &mut Tally) -> Result<()> {
        for _ in 0..(self.batches - 1) * self.turn + 1 {
            match self.events.recv_timeout(std::mem::take(&mut timeout))? {
                Some(Event::Message(message)) => {
                    tally.take_run(self.indices[message.rank()], std::iter::once(message.bytes()));
                }
                Some(event) => notice(&event, &mut self.indices)?,
                None => break,
            }
        }
        Ok(())
    }
}

fn indices(view: &View) -> Result<Vec<usize>> {
    view.members().map(|member| load::member_index(member.name()).context("a stranger is in the group")).collect()
}

pub(super) fn config(assignment: &Assignment) -> Result<Config> {
    let options = &assignment.options;
    let mut config = load::config(assignment.index);
    // On one host the interface and the key are the defaults: loopback, and a key that only this user has.
    let on_one_host = options.network == Topology::Host;
    config.interface = (!on_one_host).then(|| assignment.addresses[assignment.index].to_string());
    config.key_file = assignment.key_file.clone();
    config.insecure = config.key_file.is_none() && !on_one_host;
    config.transport = options.transport;
    config.pin = assignment.cores.get(1).copied();
    config.busy_poll = config.pin.is_some();
    config.socket_buffer = options.socket_buffer.unwrap_or(config.socket_buffer);
    if options.unicast {
        config.multicast = false;
        config.peers = assignment.addresses.iter().map(ToString::to_string).collect();
    }
    load::apply_settings(&mut config, &options.set)?;
    Ok(config)
}

/// Nobody fails in a run, so a change of membership spoils it.
fn expect_harmless(event: &Event<'_>) -> Result<()> {
    match event {
        Event::Writable { .. } => {}
        Event::Warning { warning, .. } => eprintln!("warning: {warning}"),
        event => bail!("the group did not hold together: {event:?}"),
    }
    Ok(())
}

/// Takes an event of the run that is no message.
fn notice(event: &Event<'_>, ranks: &mut Vec<usize>) -> Result<()> {
    match event {
        // In a journaled group a new leader brings a view, and costs only time.
        Event::View(view) if view.index().is_some() => *ranks = indices(view)?,
        event => expect_harmless(event)?,
    }
    Ok(())
}

impl System for Vcast {
    fn shape(&self) -> Shape {
        Shape::whole_messages(self.source.sizes)
    }

    fn send(&mut self, numbers: Range<u64>, _: &mut Tally) -> Result<u64> {
        let (group, order) = (&mut self.group, self.order);
        let numbers = numbers.start..numbers.end.min(numbers.start + self.turn as u64);
        match self.sending {
            Sending::Batches => self.source.send_batches(numbers, group, order),
            Sending::Claims => self.source.send(numbers, |message| message.commit(group.claim(order, message.len)?)),
            Sending::Copies => self.source.send(numbers, |message| {
                let bytes = &mut self.scratch[..message.len];
                payload::write(bytes, message.seed);
                group.send(order, bytes).map(drop)
            }),
        }
    }

    fn receive(&mut self, mut timeout: Duration, tally: &mut Tally) -> Result<()> {
        if self.receiving == Receiving::Singly {
            return self.receive_singly(timeout, tally);
        }
        for _ in 0..self.batches {
            match self.events.recv_batch(std::mem::take(&mut timeout))? {
                Some(Batch::Messages(run)) => {
                    tally.take_run(self.indices[run.rank()], run.map(|message| message.bytes()))
                }
                Some(Batch::Event(event)) => notice(&event, &mut self.indices)?,
                None => break,
            }
        }
        Ok(())
    }

    fn traffic(&self) -> Option<Traffic> {
        let counters = self.group.counters();
        Some(Traffic::new(|name| counters.iter().find(|counter| counter.0 == name).map_or(0, |counter| counter.1)))
    }
}
