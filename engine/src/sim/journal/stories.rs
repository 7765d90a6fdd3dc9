//! Scripted scenarios of a journaled group: its promises, and a story for each rule that has a known counterexample.

mod promises;
mod rules;

use std::time::Duration;

use vcast_journal::disk::Crash;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Chunk, Fragment, Tag};
use vcast_wire::control::Control;
use vcast_wire::ids::ViewId;
use vcast_wire::journal::JournalMessage;
use vcast_wire::sealer::Sealer;

use super::{Setup, TIMEOUT, World};
use crate::protocol::settings::group_hash;
use crate::protocol::time::Time;
use crate::sim::network::{Datagram, address};
use crate::sim::{Host, Outcome, TICK};

/// The period of a leader's heartbeats.
const BEAT: Duration = Duration::from_micros(400);

impl World {
    /// A running group of `voters`, with further `hosts` not started yet.
    fn journal(voters: usize, hosts: usize, adjust: impl Fn(Host, &mut Setup)) -> Result<Self, String> {
        let mut world = Self::of(hosts, voters, adjust);
        for host in 0..voters {
            world.start(host);
        }
        world.settle_all()?;
        Ok(world)
    }

    fn running_hosts(&self) -> Vec<Host> {
        self.running().map(|(host, _)| host).collect()
    }

    /// Waits until all running processes agree, and their stores have marked that.
    fn settle_all(&mut self) -> Outcome {
        let hosts = self.running_hosts();
        self.settle(&hosts)?;
        self.run(4 * BEAT)
    }

    /// The `N` voters, the leader first.
    fn roles<const N: usize>(&self) -> [Host; N] {
        let mut hosts = std::array::from_fn(|host| host);
        hosts.sort_by_key(|&host| Some(host) != self.leader());
        hosts
    }

    /// Has `host` send `count` messages, and waits until they are committed.
    fn commit(&mut self, host: Host, count: u64) -> Outcome {
        self.send(host, count);
        self.until("the messages are committed", |world| world.application(host).is_idle())
    }

    /// Has `host` send a message, and gives the group the time that it would need to commit that.
    fn attempt(&mut self, host: Host) -> Outcome {
        self.send(host, 1);
        self.run(TIMEOUT / 2)
    }

    fn stall_disk(&mut self, host: Host) {
        self.setups[host].disk.stall_until(Time::NEVER);
    }

    fn restart(&mut self, host: Host, crash: Crash) {
        self.strike(host, crash);
        self.setups[host].disk.stall_until(Time(0));
        self.start(host);
    }

    fn wipe(&mut self, host: Host) {
        self.strike(host, Crash::Kill);
        self.setups[host].disk.files.wipe();
    }

    /// Lets only the hosts within each of `sides` reach each other.
    fn split(&mut self, sides: &[&[Host]]) {
        self.heal();
        for host in self.hosts() {
            let side = sides.iter().position(|side| side.contains(&host));
            self.network().ports[host].side = side.unwrap_or(sides.len() + host) as u8;
        }
    }

    /// Drops `host`'s requests for votes, and the datagrams with bytes of a log that `drops` picks.
    fn keep_from_standing(&mut self, host: Host, drops: fn(&[u8]) -> bool) {
        self.network().filter = Some(Box::new(move |from, _, datagram| {
            let is_canvass = matches!(datagram.control(), Some(Control::Journal(JournalMessage::Canvass { .. })));
            (from == host && is_canvass)
                || datagram.has(|chunk| matches!(chunk, Chunk::Data { bytes, .. } if drops(bytes)))
        }));
    }

    /// Flips a bit in `host`'s copy of the message with `number` of `sender`.
    fn rot_message(&mut self, host: Host, sender: u64, number: u64) {
        let (files, head) = (&self.setups[host].disk.files, [sender, number].map(u64::to_le_bytes).concat());
        let rot = |file: &mut Vec<u8>| file.windows(head.len()).position(|bytes| bytes == head).map(|at| file[at] ^= 1);
        assert!(files.names().iter().any(|name| files.edit(name, rot).is_some()), "the message is not on that disk");
    }

    /// Sends `message` to `host`, from a process outside the group.
    fn tell(&mut self, host: Host, message: &Control) {
        let (mut buffer, mut sealer, now) = ([0; 1000], Sealer::new(None, [9; 16]), self.now());
        let mut burst = Burst::new(&mut buffer, &mut sealer, group_hash("g"), ViewId::default(), 1000);
        burst.put(Tag::Control, &Fragment { message: now.0.into(), index: 0, count: 1 }, &message.encode());
        let len = burst.finish();
        let datagram = Datagram { from: address(99, 1), to: address(host, 1), bytes: buffer[..len].into() };
        self.network().inject(now, host, &datagram);
    }

    fn change_voter(&mut self, at: Host, voter: Host, add: bool) {
        let name = self.setups[voter].settings.name.clone();
        self.with(at, |process| {
            process.engine.roster.role(&process.application.shared).expect("the member runs").change_voter(name, add);
        });
    }

    fn voters(&self) -> Vec<Host> {
        let mut hosts: Vec<_> =
            self.latest_view().iter().flat_map(|view| view.voters()).filter_map(|name| self.host_named(name)).collect();
        hosts.sort();
        hosts
    }

    /// The longest time between two messages at `host`, from `since` until now.
    fn longest_gap(&self, host: Host, since: Time) -> Duration {
        let arrivals = self.application(host).arrivals.iter().copied().filter(|&at| at >= since);
        let times: Vec<_> = [since].into_iter().chain(arrivals).chain([self.now()]).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }

    /// Heals the network, has every running member send once more, and judges the history.
    fn conclude(&mut self) -> Outcome {
        self.heal();
        for host in self.running_hosts() {
            self.setups[host].disk.stall_until(Time(0));
            self.send(host, 1);
        }
        self.run(TICK)?;
        let outcome = self.settle_all();
        match self.workload.stops.last() {
            Some((host, cause)) => Err(format!("Stop: {host} stopped with {cause}")),
            None => outcome.and_then(|()| self.judge()),
        }
    }
}
