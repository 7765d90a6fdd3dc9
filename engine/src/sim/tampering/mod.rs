//! Plays a script of any bytes to a few nodes: their work, their faults, and changes to their datagrams.
//!
//! A changed datagram gets a new checksum, so it reaches the protocol as a broken peer's would.
//! No guarantee can hold then, but nothing may panic or loop. The fuzzer in `fuzz/` writes scripts.

mod edit;
#[cfg(test)]
mod tests;
mod workload;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use self::edit::Edit;
use self::workload::Tampering;
use super::network::{Datagram, Tampered};
use super::world::World;
use super::{Host, Outcome, TICK};
use crate::Order;

const HOSTS: usize = 5;
const FOUNDERS: usize = 3;
/// A script ends early once it has run for this long.
const LONGEST_RUN: Duration = TICK.saturating_mul(600);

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

/// The hosts that have their bit set in `mask`.
fn hosts_in(mask: u8) -> impl Iterator<Item = Host> {
    (0..HOSTS).filter(move |host| mask >> host & 1 != 0)
}

#[derive(Default)]
struct Edits {
    /// Each waits for the datagrams that it is meant for.
    waiting: Vec<Edit>,
    /// How many datagrams have been changed.
    changed: usize,
}

impl Edits {
    fn apply(&mut self, datagram: &Datagram) -> Option<Tampered> {
        let (spared, bytes) = self.waiting.iter_mut().find_map(|edit| edit.apply(&datagram.bytes))?;
        self.waiting.retain(|edit| !edit.is_spent());
        self.changed += 1;
        Some(Tampered { datagram: Datagram { bytes: bytes.into(), ..*datagram }, spared: hosts_in(spared).collect() })
    }
}

/// Plays `script`, and returns how many datagrams it changed.
///
/// # Panics
///
/// If the protocol panics, or an engine spins.
pub fn play(script: &[u8]) -> usize {
    let edits = Rc::default();
    if let Err(failure) = try_play(&mut Script(script), &edits) {
        panic!("{failure}");
    }
    edits.borrow().changed
}

fn try_play(script: &mut Script<'_>, edits: &Rc<RefCell<Edits>>) -> Outcome {
    let mut world = World::new(Tampering, vec![script.byte(); HOSTS], Rng::with_seed(1));
    let for_network = edits.clone();
    world.network().tamperer = Some(Box::new(move |datagram| for_network.borrow_mut().apply(datagram)));
    for port in &mut world.network().ports {
        port.reports_closed = true;
    }
    for host in 0..FOUNDERS + script.below(3) {
        world.try_start(host)?;
    }
    let end = world.now() + LONGEST_RUN;
    while !script.0.is_empty() && world.now() < end {
        act(&mut world, script, edits)?;
    }
    world.run(40 * TICK)
}

/// Does the next thing that `script` says.
fn act(world: &mut World<Tampering>, script: &mut Script<'_>, edits: &RefCell<Edits>) -> Outcome {
    let (action, host) = (script.below(16), script.below(HOSTS));
    match action {
        0..=4 => edits.borrow_mut().waiting.push(Edit::read(script)),
        5..=7 => world.run((1 + script.below(8) as u32) * script.pick(&[TICK / 20, TICK]))?,
        8 => world.run(32 * TICK)?,
        9 => {
            let cuts = &mut world.network().cuts;
            cuts.retain(|&(from, _)| from != host);
            cuts.extend(hosts_in(script.byte() & script.byte()).map(|to| (host, to)));
        }
        _ if world.processes[host].is_none() => world.try_start(host)?,
        10..=12 => world.with(host, |process| {
            let order = script.pick(&[Order::Fifo, Order::Causal, Order::Total, Order::Safe]);
            process.application.send(order, script.below(46).pow(2), script.byte().into());
            process.engine.ring();
        }),
        13 => world.with(host, |process| process.application.reads ^= true),
        14 => world.with(host, |process| {
            let leaves = script.byte() < 128;
            let groups: Vec<_> = process.engine.roster.roles().map(|role| role.shared().clone()).collect();
            for shared in &groups {
                if leaves {
                    process.engine.leave(shared);
                } else {
                    process.engine.force(shared);
                }
            }
        }),
        _ => world.crash(host, false),
    }
    Ok(())
}
