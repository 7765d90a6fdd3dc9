//! A large group at full load, with a processor and a link for each member. For its figures, run
//! `VCAST_MEMBERS=128 cargo test -p vcast --lib --profile sim sim::stories::scale -- --nocapture`.

use super::*;
use crate::Counters;
use crate::sim::variable;

/// Nanoseconds a byte, which makes 8 Gbit/s, and the queue before each link.
const LINK: (u64, u64) = (1, 4 << 20);
const MEMBERS: usize = 24;
const MESSAGE: usize = 8 << 10;
const PATH_PROBING: Duration = Duration::from_millis(400);
const WARM_UP: Duration = Duration::from_millis(30);
const MEASURED: Duration = Duration::from_millis(30);

impl World {
    fn sum(&self, counter: fn(&Counters) -> u64) -> f64 {
        self.running().map(|(_, application)| counter(&application.shared().tally.totals())).sum::<u64>() as f64
    }

    /// Bytes of messages handed to the slowest member; bytes sent in all, of logs, and as repairs.
    fn progress(&self) -> [f64; 4] {
        let handed = self.running().map(|(_, reader)| reader.seen.latest.values().sum::<u64>()).min().unwrap_or(0);
        let bytes =
            [|c: &Counters| c.bytes_sent, |c: &Counters| c.log_bytes - c.stamp_bytes, |c: &Counters| c.repair_bytes];
        let [all, logs, repairs] = bytes.map(|counter| self.sum(counter));
        [handed as f64 * MESSAGE as f64, all, logs, repairs]
    }

    fn load(&mut self, senders: usize, span: Duration) -> Outcome {
        for _ in 0..span.div_duration_f64(TICK) as u32 {
            for host in 0..senders {
                let waiting = (2 << 20) / MESSAGE / senders + 1;
                self.with(host, |process| process.application.unsent.resize(waiting, (Order::Total, MESSAGE)));
            }
            self.run(TICK)?;
        }
        Ok(())
    }
}

fn fills_its_links(members: usize, senders: usize) -> Outcome {
    let mut world = World::group_with(members, members, |Setup { settings, .. }| {
        (settings.failure_timeout, settings.slow_timeout) = (700 * TICK, 10_000 * TICK);
        (settings.buffer, settings.order_log_size) = (8 << 20, 256 << 10);
        // Every member has a copy of every ring, and here all are in one process.
        settings.ring_size = if senders > 16 { 256 << 10 } else { 2 << 20 };
    })?;
    world.run(PATH_PROBING)?;
    for port in &mut world.network().ports {
        port.downlink = Some(Bottleneck::per_byte(LINK.0, LINK.1));
    }
    world.load(senders, WARM_UP)?;
    let before = world.progress();
    world.load(senders, MEASURED)?;
    let after = world.progress();
    let [handed, all, logs, repairs] = std::array::from_fn(|index| after[index] - before[index]);
    let (goodput, control) = (handed * LINK.0 as f64 / MEASURED.as_nanos() as f64, 1.0 - (logs + repairs) / all);

    let crashed = world.now();
    for process in world.processes.iter_mut().flatten() {
        process.application.unsent.clear();
    }
    world.crash(0, false);
    world.admit([])?;
    let [link, control, repairs] = [goodput, control, repairs / all].map(|share| format!("{:.1}%", 100.0 * share));
    let pause = world.now() - crashed;
    println!(
        "{senders} of {members} sending: {link} of a link, control {control}, repairs {repairs}, next view {pause:?}"
    );
    // In much larger views the rings and windows run out before the acknowledgements come.
    assert!(goodput > 0.7 || members > MEMBERS);
    world.spared(&Vec::from_iter(1..members))?;
    world.conclude()
}

#[test]
fn a_large_group_fills_its_links_and_survives_the_token_holder() -> Outcome {
    let members = variable("VCAST_MEMBERS").unwrap_or(MEMBERS);
    [1, members].into_iter().try_for_each(|senders| fills_its_links(members, senders))
}
