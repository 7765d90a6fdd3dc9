//! Plays a script of any bytes to a few nodes: their work, their faults, and changes to their datagrams.
//!
//! A changed datagram gets a new checksum, so it reaches the protocol as a broken peer's would.
//! No guarantee can hold then, but nothing may panic or loop. The fuzzer in `fuzz/` writes scripts.

mod edit;
mod host;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use self::edit::Edit;
use self::host::{Host, address};
use crate::Order;
use crate::protocol::time::Time;

const HOSTS: usize = 5;
const FOUNDERS: usize = 3;
const TICK: Duration = Duration::from_millis(1);
const MAX_ROUNDS: u32 = 600;

/// The bytes that are left of a script. Zeros follow its end.
struct Script<'a>(&'a [u8]);

impl Script<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Default)]
struct Stage {
    now: Time,
    rounds: u32,
    hosts: [Option<Host>; HOSTS],
    starts: u8,
    /// By sender, a bit for each host that it cannot reach.
    cuts: [u8; HOSTS],
    /// Each waits for the datagrams that it is meant for.
    edits: Vec<Edit>,
    changed: usize,
}

/// Plays `script`, and returns how many datagrams it changed.
pub fn play(script: &[u8]) -> usize {
    let (mut stage, script) = (Stage::default(), &mut Script(script));
    let flavour = script.byte();
    (0..FOUNDERS + script.below(3)).for_each(|host| stage.start(host, flavour));
    while !script.0.is_empty() && stage.rounds < MAX_ROUNDS {
        stage.act(script, flavour);
    }
    stage.run(40, TICK);
    stage.changed
}

impl Stage {
    fn start(&mut self, host: usize, flavour: u8) {
        self.starts = self.starts.wrapping_add(1);
        self.hosts[host]
            .get_or_insert_with(|| Host::start(self.now, host, flavour, self.starts).expect("rings can be mapped"));
    }

    fn act(&mut self, script: &mut Script<'_>, flavour: u8) {
        let (action, at) = (script.below(16), script.below(HOSTS));
        match (action, &mut self.hosts[at]) {
            (0..=4, _) => self.edits.push(Edit::read(script)),
            (5..=7, _) => self.run(1 + script.below(8), script.pick(&[TICK / 20, TICK])),
            (8, _) => self.run(32, TICK),
            (9, _) => self.cuts[at] = script.byte() & script.byte(),
            (_, None) => self.start(at, flavour),
            (10..=12, Some(host)) => {
                let order = script.pick(&[Order::Fifo, Order::Causal, Order::Total, Order::Safe]);
                host.send(order, script.below(46).pow(2), script.byte().into());
            }
            (13, Some(host)) => host.reading ^= true,
            (14, Some(host)) if script.byte() < 128 => host.roster.roles().for_each(|role| {
                role.shared().close();
                role.leave();
            }),
            (14, Some(host)) => host.roster.roles().for_each(|role| _ = role.force(None)),
            (_, host) => *host = None,
        }
    }

    fn run(&mut self, rounds: usize, step: Duration) {
        for _ in 0..rounds {
            (self.now, self.rounds) = (self.now + step, self.rounds + 1);
            for from in 0..HOSTS {
                let sent = self.hosts[from].as_mut().map(|host| host.cycle(self.now)).unwrap_or_default();
                sent.into_iter().for_each(|(to, datagram)| self.carry(from, to, &datagram));
                self.hosts[from].take_if(|host| host.roster.is_done());
            }
        }
    }

    fn carry(&mut self, from: usize, to: SocketAddr, datagram: &[u8]) {
        let change = self.edits.iter_mut().find_map(|edit| edit.apply(datagram));
        self.edits.retain(|edit| !edit.is_spent());
        self.changed += usize::from(change.is_some());
        let multicast = to.ip().is_multicast();
        let reached = |&host: &usize| to == address(host) || (multicast && host != from);
        for index in (0..HOSTS).filter(reached).filter(|host| self.cuts[from] >> host & 1 == 0) {
            let changed = change.as_ref().filter(|(spared, _)| spared >> index & 1 == 0);
            let mut bytes = changed.map_or(datagram, |(_, bytes)| bytes).to_vec();
            if let Some(host) = &mut self.hosts[index] {
                host.receive(self.now, address(from), multicast, &mut bytes);
            } else if let Some(sender) = self.hosts[from].as_mut().filter(|_| !multicast) {
                sender.roster.on_port_closed(to, &bytes);
            }
        }
    }
}
