//! vcast, through its public Rust API.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vcast::{Batch, Builder, Config, Error, Event, Events, Founders, Group, Node, Order};

use super::{Shape, System, messages_per_turn};
use crate::clock;
use crate::control::{Assignment, Traffic};
use crate::member::Tally;
use crate::member::payload::{self, Sizes};
use crate::options::{Mode, OrderName};

pub(super) const FOUNDING: Duration = Duration::from_secs(20);

/// How many batches the application reads before it turns to writing. A ping is answered at once.
pub(super) fn batches_per_turn(assignment: &Assignment) -> usize {
    if assignment.options.ping { 1 } else { 64 }
}

pub struct Vcast {
    group: Group,
    events: Events,
    _node: Node,
    own: usize,
    order: Order,
    sizes: Sizes,
    turn: usize,
    batches: usize,
}

impl Vcast {
    /// Returns in the founding view. It is sorted by name, so ranks are the members' indices.
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        let builder = Builder::from(config(assignment)?);
        let (node, mut events) = match options.mode {
            Mode::Thread => builder.spawn()?,
            Mode::Inline => builder.inline()?,
        };
        let group = node.join("bench", Founders(options.members()))?;
        let deadline = clock::now() + FOUNDING;
        loop {
            let left = deadline.checked_sub(clock::now()).context("the group did not form")?;
            match events.recv_batch(left)? {
                Some(Batch::Event(Event::View(_))) => break,
                Some(Batch::Event(event)) => notice(&event)?,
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
            own: assignment.index,
            order,
            sizes: options.sizes(),
            turn: messages_per_turn(options.sizes()),
            batches: batches_per_turn(assignment),
        })
    }
}

pub(super) fn config(assignment: &Assignment) -> Result<Config> {
    let options = &assignment.options;
    let mut config = Config::default();
    config.name = Some(format!("member-{:03}", assignment.index));
    config.interface = Some(assignment.addresses[assignment.index].to_string());
    config.key_file = assignment.key_file.clone();
    config.insecure = config.key_file.is_none();
    config.transport = options.transport;
    config.pin = assignment.cores.get(1).copied();
    config.busy_poll = config.pin.is_some();
    config.socket_buffer = options.socket_buffer.unwrap_or(config.socket_buffer);
    if options.unicast {
        config.multicast = false;
        config.peers = assignment.addresses.iter().map(ToString::to_string).collect();
    }
    for setting in &options.set {
        let (key, value) = setting.split_once('=').context("--set takes KEY=VALUE")?;
        config.set(key, value)?;
    }
    Ok(config)
}

/// Nobody fails in a run, so a change of membership spoils it.
fn notice(event: &Event<'_>) -> Result<()> {
    match event {
        Event::Writable { .. } => {}
        Event::Warning { warning, .. } => eprintln!("warning: {warning}"),
        event => bail!("the group did not hold together: {event:?}"),
    }
    Ok(())
}

impl System for Vcast {
    fn shape(&self) -> Shape {
        Shape::whole_messages(self.sizes)
    }

    fn send(&mut self, numbers: Range<u64>, _: &mut Tally) -> Result<u64> {
        let (mut sent, order, sizes, own) = (0, self.order, self.sizes, self.own);
        for number in numbers.take(self.turn) {
            let seed = payload::seed(own, number);
            let mut claim = match self.group.claim(order, sizes.of(seed)) {
                Ok(claim) => claim,
                Err(Error::Full) => break,
                Err(error) => return Err(error.into()),
            };
            payload::write(&mut claim, seed);
            claim.commit();
            sent += 1;
        }
        Ok(sent)
    }

    fn receive(&mut self, mut timeout: Duration, tally: &mut Tally) -> Result<()> {
        for _ in 0..self.batches {
            match self.events.recv_batch(std::mem::take(&mut timeout))? {
                Some(Batch::Messages(run)) => tally.take_run(run.rank(), run.map(|message| message.bytes())),
                Some(Batch::Event(event)) => notice(&event)?,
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
