//! How to reach each peer: round trip, datagram size, bursts, and multicast or unicast.

mod bursts;
mod mtu;

use std::net::SocketAddr;
use std::time::Duration;

pub use bursts::Bursts;
use mtu::Mtu;

use super::audit::{Mark, Rule, obey, reach};
use super::link::{Link, Outlet, Route};
use super::report::Warning;
use super::settings::Settings;
use super::status::{PeerTally, Way};
use super::time::{Pace, Time};
use vcast_wire::chunk::{Pong, Probe, Tag};
use vcast_wire::control::{Decision, Member, Profile};
use vcast_wire::ids::{Rank, Ranks, ViewId};

const MIN_TIMEOUT: Duration = Duration::from_micros(100);
const FIRST_TIMEOUT: Duration = Duration::from_millis(1);
/// A peer's multicast is given up on after this many of its heartbeats, if its unicast arrives.
const MULTICAST_PATIENCE: u32 = 6;

/// The smoothed round trip and its mean deviation, as in RFC 6298.
#[derive(Clone, Copy)]
struct RoundTrip {
    mean: Duration,
    deviation: Duration,
}

/// The time in a peer's latest probes, and the largest of them that arrived. Later and larger compares as greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Probed {
    time: u64,
    size: usize,
}

/// What is known of the way to one peer.
pub struct Path {
    pub member: Member,
    pub address: SocketAddr,
    /// The counter of the peer's latest greeting that gave its address, or 0 if only a view has.
    pub located_by: u64,
    pub mtu: Mtu,
    pub bursts: Bursts,
    pub tally: PeerTally,
    rtt: Option<RoundTrip>,
    least_rtt: Option<Duration>,
    /// When the latest ping that has been answered was sent.
    last_answered: Time,
    /// Whether both ends use multicast.
    multicast: bool,
    /// Whether the peer says that it hears no multicast from here.
    fallen_back: bool,
    heard_unicast: bool,
    /// How many of this member's ticks one of the peer's takes.
    slowness: u32,
    /// Ticks since the peer's multicast was heard.
    quiet_ticks: u32,
    /// Those of them in which its unicast was heard.
    unicast_ticks: u32,
    probed: Probed,
    /// The time in the peer's latest probe that came in a burst.
    burst_probed: u64,
}

impl Path {
    pub fn new(profile: &Profile, settings: &Settings) -> Self {
        Self {
            multicast: profile.multicast && settings.multicast.is_some(),
            slowness: profile.tick.div_ceil(settings.tick().as_micros() as u32).max(1),
            ..Self::unicast(profile.member.clone(), profile.address, settings)
        }
    }

    /// The path to a process that hears no multicast.
    pub fn unicast(member: Member, address: SocketAddr, settings: &Settings) -> Self {
        Self {
            member,
            address,
            located_by: 0,
            mtu: Mtu::new(settings.max_datagram),
            bursts: Bursts::default(),
            tally: PeerTally::default(),
            rtt: None,
            least_rtt: None,
            last_answered: Time(0),
            multicast: false,
            fallen_back: false,
            heard_unicast: false,
            slowness: 1,
            quiet_ticks: 0,
            unicast_ticks: 0,
            probed: Probed::default(),
            burst_probed: 0,
        }
    }

    #[inline]
    pub fn heard(&mut self, multicast: bool) {
        if multicast {
            (self.quiet_ticks, self.unicast_ticks) = (0, 0);
        }
        self.heard_unicast = !multicast;
    }

    pub fn on_probe(&mut self, probe: &Probe, size: usize) {
        if probe.in_burst == 0 {
            self.probed = self.probed.max(Probed { time: probe.time.get(), size });
        } else {
            self.burst_probed = self.burst_probed.max(probe.time.get());
        }
    }

    /// Whether the next round of probes should not wait for its turn.
    pub fn is_unsure(&self) -> bool {
        self.mtu.is_unsure() || self.bursts.is_unsure()
    }

    pub fn pong(&self, ping: u64) -> Pong {
        Pong {
            ping: ping.into(),
            probe: self.probed.time.into(),
            probe_size: (self.probed.size as u16).into(),
            burst_probe: self.burst_probed.into(),
        }
    }

    /// Returns a warning if the path has turned out to take only smaller datagrams, or only single ones.
    pub fn on_pong(&mut self, now: Time, pong: &Pong) -> Option<Warning> {
        let pinged = Time(pong.ping.get());
        let sample = now - pinged;
        // A straggler would lengthen every time-out for dozens of round trips. A path that has become longer delays
        // later pings too, so they do not overtake.
        let is_straggler = pinged < self.last_answered && sample > 2 * self.timeout();
        self.least_rtt = Some(self.least_rtt.map_or(sample, |least| least.min(sample)));
        self.last_answered = self.last_answered.max(pinged.min(now));
        if !(is_straggler && obey(Rule::StragglersAreNoSamples)) {
            self.rtt = Some(match self.rtt {
                None => RoundTrip { mean: sample, deviation: sample / 2 },
                Some(RoundTrip { mean, deviation }) => {
                    RoundTrip { mean: (7 * mean + sample) / 8, deviation: (3 * deviation + mean.abs_diff(sample)) / 4 }
                }
            });
        }
        let shrank = self.mtu.on_pong(pong);
        let loses_bursts = !self.mtu.is_probing() && self.bursts.end_round(pong, self.mtu.is_confirmed());
        if shrank {
            Some(Warning::SmallPath { member: self.member.clone(), size: self.mtu.size })
        } else {
            loses_bursts.then(|| Warning::BurstsLost(self.member.clone()))
        }
    }

    /// Sends a round of probes, which a ping must follow.
    ///
    /// The outlet may fill up part of the way, and a probe that never left must not pass for a lost one. So the probes
    /// whose loss counts against the path go first, and are expected back only if they have left.
    pub fn probe_sizes(&mut self, now: Time, link: &mut Link, out: &mut dyn Outlet, view: ViewId) {
        if self.mtu.is_probing() || out.buffer().is_none() {
            return;
        }
        let mut send = |time: Time, size: usize, count: usize| {
            let probe = Probe { time: time.0.into(), in_burst: (count > 1).into() };
            link.burst(out, (view, Route::one(&self.address), size), |burst| {
                for _ in 0..count {
                    burst.put(Tag::Probe, &probe, &[]);
                    burst.pad();
                }
            })
        };
        let other_sizes = self.mtu.start_round(now);
        send(self.mtu.series, self.mtu.size, 1);
        self.bursts.start_round(now, |series| send(series, self.mtu.size, Bursts::probe_count(self.mtu.size)));
        for size in other_sizes {
            send(self.mtu.series, size, 1);
        }
    }

    pub fn pace(&self, tick: Duration) -> Pace {
        Pace { first: self.timeout().min(2 * tick), longest: tick }
    }

    fn timeout(&self) -> Duration {
        self.rtt.map_or(FIRST_TIMEOUT, |rtt| (rtt.mean + 4 * rtt.deviation).max(MIN_TIMEOUT))
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.rtt.map(|rtt| rtt.mean)
    }

    /// The shortest round trip so far, which no load or pause has lengthened. It is zero until one is known.
    pub fn least_round_trip(&self) -> Duration {
        self.least_rtt.unwrap_or_default()
    }

    pub fn way(&self) -> Way {
        match (self.multicast, self.fallen_back) {
            (true, false) => Way::Multicast,
            (true, true) => Way::Fallback,
            (false, _) => Way::Unicast,
        }
    }

    fn takes_multicast(&self) -> bool {
        self.multicast && !self.fallen_back
    }
}

/// The paths to the members of a view.
pub struct Paths {
    pub to: Vec<Path>,
    others: Ranks,
    group: Option<SocketAddr>,
    /// The group's multicast address if anyone hears it, then the peers that need unicast.
    addresses: Vec<SocketAddr>,
    local: bool,
    tick: Duration,
    /// The largest datagram that reaches all.
    pub datagram: usize,
    /// Whether the path to any peer loses bursts.
    pub loses_bursts: bool,
    timeout: Duration,
    /// The peers whose multicast does not arrive here.
    pub unheard: Ranks,
}

impl Paths {
    pub fn new(view: &Decision, me: Rank, settings: &Settings, mut before: Vec<Path>) -> Self {
        let path = |profile: &Profile| match before.iter().position(|path| path.member == profile.member) {
            Some(at) => before.swap_remove(at),
            None => Path::new(profile, settings),
        };
        let to: Vec<_> = view.members.iter().map(|member| &member.profile).map(path).collect();
        let others = view.ranks() - Ranks::of(me);
        let mut paths = Self {
            to,
            others,
            group: settings.multicast,
            addresses: Vec::new(),
            local: false,
            tick: settings.tick(),
            datagram: settings.max_datagram,
            loses_bursts: false,
            timeout: FIRST_TIMEOUT,
            unheard: Ranks::NONE,
        };
        paths.find_local_peers(settings);
        paths.summarise();
        paths
    }

    pub fn set_address(&mut self, rank: Rank, address: SocketAddr) {
        self.to[rank].address = address;
        self.summarise();
    }

    /// Decides whether multicast must reach this host too.
    pub fn find_local_peers(&mut self, settings: &Settings) {
        self.local = self.others.iter().any(|peer| settings.may_share_host(self.to[peer].address));
    }

    fn summarise(&mut self) {
        let peers = || self.others.iter().map(|peer| &self.to[peer]);
        self.datagram = peers().map(|path| path.mtu.size).min().unwrap_or(self.datagram);
        self.loses_bursts = peers().any(|path| path.bursts.are_lost);
        self.timeout = peers().filter(|path| path.rtt.is_some()).map(Path::timeout).max().unwrap_or(FIRST_TIMEOUT);
        self.addresses.clear();
        self.addresses.extend(self.group.filter(|_| peers().any(Path::takes_multicast)));
        self.addresses.extend(peers().filter(|path| !path.takes_multicast()).map(|path| path.address));
    }

    /// Reaches every other member.
    pub fn group_route(&self) -> Route<'_> {
        Route { to: &self.addresses, local: self.local }
    }

    /// The way to find out whether multicast is back, while any peer has fallen back from it.
    pub fn trial_route(&self) -> Option<Route<'_>> {
        let wanted = self.others.iter().any(|peer| self.to[peer].fallen_back);
        wanted.then_some(Route { to: self.group.as_slice(), local: self.local })
    }

    /// The pace of retries to all members.
    pub fn pace(&self) -> Pace {
        Pace { first: self.timeout.min(2 * self.tick), longest: self.tick }
    }

    pub fn pace_to(&self, peer: Rank) -> Pace {
        self.to[peer].pace(self.tick)
    }

    /// Returns a warning if the path to `peer` has turned out to be worse than was thought.
    pub fn on_pong(&mut self, now: Time, peer: Rank, pong: &Pong) -> Option<Warning> {
        let warning = self.to[peer].on_pong(now, pong);
        self.summarise();
        warning
    }

    /// The peer says whether it hears this member's multicast. Returns a warning if that has changed.
    pub fn on_verdict(&mut self, peer: Rank, hears: bool) -> Option<Warning> {
        let path = &mut self.to[peer];
        if !path.multicast || path.fallen_back != hears {
            return None;
        }
        path.fallen_back = !hears;
        let member = path.member.clone();
        self.summarise();
        if hears {
            return Some(Warning::MulticastBack(member));
        }
        reach(Mark::UnicastFallback);
        Some(Warning::MulticastLost(member))
    }

    /// `heartbeat` gives the number of ticks between a peer's heartbeats.
    pub fn tick(&mut self, heartbeat: impl Fn(Rank) -> u32) {
        for peer in self.others.iter() {
            let path = &mut self.to[peer];
            let unicast = u32::from(std::mem::take(&mut path.heard_unicast));
            path.quiet_ticks = path.quiet_ticks.saturating_add(1);
            path.unicast_ticks = path.unicast_ticks.saturating_add(unicast);
        }
        self.judge_multicast(heartbeat);
    }

    pub fn judge_multicast(&mut self, heartbeat: impl Fn(Rank) -> u32) {
        self.unheard = self.others.filter(|peer| {
            let Path { multicast, quiet_ticks, unicast_ticks, slowness, .. } = self.to[peer];
            let patience = slowness.saturating_mul(MULTICAST_PATIENCE * heartbeat(peer));
            multicast && unicast_ticks >= 3 && (quiet_ticks > patience || self.unheard.has(peer))
        });
    }
}
