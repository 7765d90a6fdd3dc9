//! vcast, through its public Rust API.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vcast::{Batch, Config, Event, Events, Founders, Group, Node, Order};

use super::{Shape, System, messages_per_turn};
use crate::clock;
use crate::control::{Assignment, Traffic};
use crate::load::{self, FOUNDING, Source};
use crate::member::Tally;
use crate::options::{OrderName, Topology};

/// How many batches the application reads before it turns to writing. A ping is answered at once.
pub(super) fn batches_per_turn(assignment: &Assignment) -> usize {
    if assignment.options.ping { 1 } else { 64 }
}

pub struct Vcast {
    group: Group,
    events: Events,
    _node: Node,
    source: Source,
    order: Order,
    turn: usize,
    batches: usize,
}

impl Vcast {
    /// Returns in the founding view.
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        let (node, mut events) = options.mode.start_node(config(assignment)?)?;
        let group = node.join("bench", Founders(options.members()))?;
        let deadline = clock::now() + FOUNDING;
        loop {
            let left = deadline.checked_sub(clock::now()).context("the group did not form")?;
            match events.recv_batch(left)? {
                Some(Batch::Event(Event::View(_))) => break,
                Some(Batch::Event(event)) => expect_harmless(&event)?,
                _ => {}
            }
        }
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
            source: Source { sender: assignment.index, sizes: options.sizes() },
            order,
            turn: messages_per_turn(options.sizes()),
            batches: batches_per_turn(assignment),
        })
    }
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

impl System for Vcast {
    fn shape(&self) -> Shape {
        Shape::whole_messages(self.source.sizes)
    }

    fn send(&mut self, numbers: Range<u64>, _: &mut Tally) -> Result<u64> {
        let (group, order) = (&mut self.group, self.order);
        self.source.send(numbers.take(self.turn), |message| message.commit(group.claim(order, message.len)?))
    }

    fn receive(&mut self, mut timeout: Duration, tally: &mut Tally) -> Result<()> {
        for _ in 0..self.batches {
            match self.events.recv_batch(std::mem::take(&mut timeout))? {
                Some(Batch::Messages(run)) => tally.take_run(run.rank(), run.map(|message| message.bytes())),
                Some(Batch::Event(event)) => expect_harmless(&event)?,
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
