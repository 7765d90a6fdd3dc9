//! Scripted scenarios. Each ends as a seed does: healed, settled and judged by the checker.

mod network;

use std::time::Duration;

use fastrand::Rng;

use super::process::Setup;
use super::world::World;
use super::{Host, Outcome, TICK};
use crate::Order;
use crate::protocol::settings::TICKS_TO_SUSPECT;

const TIMEOUT: Duration = TICK.saturating_mul(TICKS_TO_SUSPECT);

impl World {
    /// A quiet network of `hosts`, with no process started yet.
    fn of(hosts: usize, founders: usize, adjust: impl Fn(&mut Setup)) -> Self {
        let mut setups: Vec<_> = (0..hosts).map(|host| Setup::new(host, founders)).collect();
        setups.iter_mut().for_each(adjust);
        Self::new(setups, Rng::with_seed(1))
    }

    /// Starts `hosts`, and waits until all running processes are in one view.
    fn admit(&mut self, hosts: impl IntoIterator<Item = Host>) -> Outcome {
        hosts.into_iter().for_each(|host| self.start(host));
        self.await_view(&self.running().map(|(host, _)| host).collect::<Vec<_>>())
    }

    /// A running group, in which each member's rank is its host.
    fn group(members: usize) -> Result<Self, String> {
        Self::group_with(members, members, |_| {})
    }

    /// The same, on more hosts or with other settings.
    fn group_with(members: usize, hosts: usize, adjust: impl Fn(&mut Setup)) -> Result<Self, String> {
        let mut world = Self::of(hosts, members, adjust);
        world.admit(0..members)?;
        world.run(TIMEOUT + TICK * 2)?;
        Ok(world)
    }

    fn await_view(&mut self, hosts: &[Host]) -> Outcome {
        self.until(&format!("{hosts:?} are in one view"), |world| world.agree(hosts))
    }

    /// How many messages of the process on `sender` the one on `host` has been handed.
    fn handed(&self, host: Host, sender: Host) -> u64 {
        let sender = self.processes[sender].as_ref().expect("the sender is running").application.me;
        self.told(host).latest.get(&sender).copied().unwrap_or(0)
    }

    /// Sends a short message, and lets it spread as far as it can.
    fn say(&mut self, host: Host, order: Order) -> Outcome {
        self.send(host, order, 8);
        self.run(TICK)
    }

    /// Heals the network, waits for the group to settle, and asks the checker.
    fn conclude(mut self) -> Outcome {
        self.network().heal();
        self.wind_down();
        self.until("the healed group settles", |world| world.is_settled())?;
        self.around.journal.judge(true)
    }
}
