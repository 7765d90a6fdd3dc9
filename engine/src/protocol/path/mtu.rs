//! Finds the largest datagram that reaches a peer, even where larger ones vanish silently.

use crate::protocol::audit::{Mark, reach};
use crate::protocol::link::MIN_DATAGRAM;
use crate::protocol::time::Time;
use vcast_wire::chunk::Pong;

/// UDP payloads for common MTUs: the IP minimums, tunnels, overlays, Ethernet and jumbo frames.
const LADDER: [usize; 10] = [MIN_DATAGRAM, 952, 1200, 1232, 1352, 1402, 1452, 1472, 3952, 8852];
const FIRST_GUESS: usize = 1200;
/// Rounds in a row without the current size getting through that are not chance.
pub const MISSES: u32 = 5;

/// A round is some padded probes and then a ping. The pong names the largest that arrived.
///
/// A ping may overtake the probes. So while the size is in doubt, the rounds form one series whose
/// probes all carry the same time, and a late probe counts at the next pong.
pub struct Mtu {
    pub size: usize,
    largest: usize,
    round: Option<Time>,
    /// When the first round of the current series started.
    pub series: Time,
    rounds: u32,
    misses: u32,
    confirmed: bool,
    /// The largest probe that arrived during those misses.
    best: usize,
}

impl Mtu {
    pub fn new(largest: usize) -> Self {
        Self {
            size: FIRST_GUESS.min(largest),
            largest,
            round: None,
            series: Time(0),
            rounds: 0,
            misses: 0,
            confirmed: false,
            best: MIN_DATAGRAM,
        }
    }

    /// Whether the next round should not wait for its turn.
    pub fn is_unsure(&self) -> bool {
        self.misses > 0 || (self.rounds < 3 && self.size < self.largest)
    }

    /// Whether a round awaits its pong.
    pub fn is_probing(&self) -> bool {
        self.round.is_some()
    }

    /// Whether a probe of the current size arrived in the last round.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    /// Starts a round, and returns the sizes to probe besides the current one. No round may be open: new probes
    /// would keep a slow pong from ever counting, and could crowd the ping out of a short queue.
    pub fn start_round(&mut self, now: Time) -> impl Iterator<Item = usize> + use<> {
        if self.rounds == 0 || !self.is_unsure() {
            self.series = now;
        }
        self.round = Some(now);
        let (size, largest, down, up) =
            (self.size, self.largest, self.misses > 0, self.rounds < 3 || self.rounds.is_multiple_of(4));
        let ladder = LADDER.into_iter().filter(move |&rung| rung < largest).chain([largest]);
        ladder.filter(move |&rung| (down && rung < size) || (up && rung > size))
    }

    /// Returns whether the size had to shrink.
    pub fn on_pong(&mut self, pong: &Pong) -> bool {
        if self.round.take_if(|round| pong.ping.get() >= round.0).is_none() {
            return false;
        }
        let arrived =
            if pong.probe.get() == self.series.0 { usize::from(pong.probe_size.get()).min(self.largest) } else { 0 };
        self.rounds = self.rounds.wrapping_add(1);
        self.best = self.best.max(arrived);
        self.misses += 1;
        self.confirmed = arrived >= self.size;
        let shrank = arrived < self.size && self.misses >= MISSES && self.best < self.size;
        if shrank {
            reach(Mark::PathShrank);
        }
        if arrived >= self.size || self.misses >= MISSES {
            (self.size, self.misses, self.best) = (self.best.min(self.largest), 0, MIN_DATAGRAM);
        }
        shrank
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(mtu: &mut Mtu, time: u64, path: usize) {
        let arrived = mtu.start_round(Time(time)).chain([mtu.size]).filter(|&size| size <= path).max();
        let probe = arrived.map_or(0, |_| mtu.series.0).into();
        mtu.on_pong(&Pong {
            ping: time.into(),
            probe,
            probe_size: (arrived.unwrap_or(0) as u16).into(),
            ..Pong::default()
        });
    }

    #[test]
    fn the_size_follows_the_path_down_and_up_but_ignores_a_lost_round() {
        let mut mtu = Mtu::new(8952);
        round(&mut mtu, 1, 9000);
        round(&mut mtu, 2, 0);
        assert_eq!(mtu.size, 8952);
        for time in 3..8 {
            round(&mut mtu, time, 1380);
        }
        assert_eq!(mtu.size, 1352);
        for time in 8..13 {
            round(&mut mtu, time, 1472);
        }
        assert_eq!(mtu.size, 1472);
    }

    #[test]
    fn probes_that_every_ping_overtakes_still_count() {
        let (mut mtu, mut arrived) = (Mtu::new(1472), (0, 0));
        for time in 1..50 {
            let largest = mtu.start_round(Time(time)).chain([mtu.size]).max().unwrap() as u16;
            let pong =
                Pong { ping: time.into(), probe: arrived.0.into(), probe_size: arrived.1.into(), ..Pong::default() };
            assert!(!mtu.on_pong(&pong));
            arrived = arrived.max((mtu.series.0, largest));
        }
        assert_eq!(mtu.size, 1472);
    }
}
