//! What two doctors send each other. Both do the same, and every probe says what its sender has
//! heard so far, so each learns of both directions.
//!
//! Probes are not sealed, or doctors with different keys could not find that out. They hold no secret.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vcast::inspect::MIN_DATAGRAM;
use vcast_transport::Arrival;
use vcast_wire::header::HEADER_LEN;
use vcast_wire::sealer::{Reject, Sealer};

use super::host::Host;

const MAGIC: &[u8] = b"vcast doctor 2\n";
const ROUNDS: u32 = 500;
const ROUND: Duration = Duration::from_millis(2);
const CALL: Duration = Duration::from_millis(100);
/// A doctor that has finished stays this many rounds more, so that the other gets its final report.
const LAST_ROUNDS: u32 = 40;
/// A burst of this many datagrams is sent every so many rounds, to see whether it arrives merged.
const BURST_DATAGRAMS: usize = 16;
const ROUNDS_PER_BURST: u32 = 25;

/// What has arrived from the other doctor.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Heard {
    pub unicast: u32,
    pub multicast: u32,
    /// The first and the latest round among the small unicast probes.
    first_round: u32,
    last_round: u32,
    pub largest: usize,
}

impl Heard {
    /// How many unicast probes should have arrived.
    pub fn probes(&self) -> f64 {
        f64::from(self.last_round.saturating_sub(self.first_round)) + 1.0
    }

    /// The share of the unicast probes that did not arrive.
    pub fn loss(&self) -> f64 {
        (1.0 - f64::from(self.unicast) / self.probes()).max(0.0)
    }
}

/// How the other doctor's bursts have arrived.
#[derive(Clone, Copy, Default)]
pub struct Bursts {
    pub datagrams: u32,
    pub reads: u32,
}

/// What a probe measures.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Purpose {
    Loss,
    Mtu,
    Gro,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    round: u32,
    purpose: Purpose,
    finished: bool,
    /// The host that the probe is meant for, since other pairs of doctors may share the multicast address.
    target: IpAddr,
    pub heard: Heard,
    /// The multicast address of the probe's sender.
    pub group: Option<SocketAddr>,
    pub max_datagram: usize,
    pub ring_size: usize,
    /// An empty datagram, as a node with this key would send it.
    specimen: Vec<u8>,
}

#[derive(Default)]
pub struct Outcome {
    pub heard: Heard,
    pub unicast_bursts: Bursts,
    pub multicast_bursts: Bursts,
    /// The other doctor's latest probe, and what a node here would make of its datagrams.
    pub other: Option<(Probe, Result<(), Reject>)>,
    /// A doctor that calls this one from an address other than the expected.
    pub stranger: Option<IpAddr>,
}

pub fn run(host: &mut Host, mut peer: SocketAddr, wait: Duration) -> Result<Outcome> {
    let mut id = [0; 16];
    getrandom::fill(&mut id).ok().context("the kernel gives no random numbers")?;
    let mut sealer = Sealer::new(host.keys.as_ref(), id);
    let mut specimen = vec![0; HEADER_LEN + sealer.trailer_len()];
    sealer.seal(&mut specimen);
    let mut probe = Probe {
        round: 0,
        purpose: Purpose::Loss,
        finished: false,
        target: peer.ip(),
        heard: Heard::default(),
        group: host.group,
        max_datagram: host.transport.info().max_datagram,
        ring_size: host.config.ring_size,
        specimen,
    };
    let (start, mut outcome) = (Instant::now(), Outcome::default());
    let (mut rounds, mut last_rounds) = (0u32, 0);
    while last_rounds < LAST_ROUNDS && (outcome.other.is_some() || start.elapsed() < wait) {
        (probe.round, probe.heard, probe.finished) = (probe.round + 1, outcome.heard, rounds >= ROUNDS);
        for to in host.group.into_iter().chain([peer]) {
            send(host, &probe, 0, to)?;
        }
        if let Some((other, _)) = &outcome.other {
            // Sizes at ever shorter distances above the largest that arrived find the limit to the byte.
            let known = other.heard.largest.min(probe.max_datagram - 1);
            let size = known + ((probe.max_datagram - known) >> (rounds % 14)).max(1);
            send(host, &Probe { purpose: Purpose::Mtu, ..probe.clone() }, size, peer)?;
            if rounds.is_multiple_of(ROUNDS_PER_BURST) {
                for to in host.group.into_iter().chain([peer]) {
                    send(host, &Probe { purpose: Purpose::Gro, ..probe.clone() }, MIN_DATAGRAM, to)?;
                }
            }
            rounds += 1;
            last_rounds += u32::from(probe.finished && (other.finished || rounds > 3 * ROUNDS));
        }
        let until = Instant::now() + if outcome.other.is_some() { ROUND } else { CALL };
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            host.transport.wait(left)?;
            let me = host.config.advertise.unwrap_or(host.transport.info().local).ip();
            host.transport.receive(&mut |arrival| {
                if let Arrival::Datagrams { from, multicast, bytes, segment } = arrival {
                    let before = outcome.bursts(multicast).datagrams;
                    for datagram in bytes.chunks(segment) {
                        outcome.take(datagram, (from, multicast), (me, &mut peer), &mut sealer);
                    }
                    let bursts = outcome.bursts(multicast);
                    bursts.reads = bursts.reads.saturating_add(u32::from(bursts.datagrams > before));
                }
            })?;
        }
    }
    Ok(outcome)
}

fn send(host: &mut Host, probe: &Probe, size: usize, to: SocketAddr) -> Result<()> {
    let mut bytes = postcard::to_extend(probe, MAGIC.to_vec()).ok().context("cannot encode a probe")?;
    bytes.resize(bytes.len().max(size), 0);
    let burst = bytes.repeat(if probe.purpose == Purpose::Gro { BURST_DATAGRAMS } else { 1 });
    if let Some(buffer) = host.transport.buffer() {
        buffer[..burst.len()].copy_from_slice(&burst);
        host.transport.send(burst.len(), bytes.len(), &[to], true);
    }
    Ok(())
}

impl Outcome {
    fn bursts(&mut self, multicast: bool) -> &mut Bursts {
        if multicast { &mut self.multicast_bursts } else { &mut self.unicast_bursts }
    }

    fn take(
        &mut self,
        datagram: &[u8],
        (from, multicast): (SocketAddr, bool),
        (me, peer): (IpAddr, &mut SocketAddr),
        sealer: &mut Sealer,
    ) {
        let probe = datagram.strip_prefix(MAGIC).and_then(|body| postcard::from_bytes::<Probe>(body).ok());
        // On one host, only the port tells the other doctor from those of other pairs.
        let is_peer = from.ip() == peer.ip() && (from.ip() != me || from.port() == peer.port());
        let Some(mut probe) = probe.filter(|probe| !multicast || is_peer || probe.target == me) else {
            return;
        };
        if !is_peer {
            self.stranger = Some(from.ip()).filter(|&address| address != peer.ip()).or(self.stranger);
            return;
        }
        // A running node may have the usual port there.
        peer.set_port(from.port());
        if probe.purpose == Purpose::Gro {
            let bursts = self.bursts(multicast);
            bursts.datagrams = bursts.datagrams.saturating_add(1);
            return;
        }
        let heard = &mut self.heard;
        if multicast {
            heard.multicast = heard.multicast.saturating_add(1);
        } else if probe.purpose == Purpose::Mtu {
            heard.largest = heard.largest.max(datagram.len());
        } else {
            heard.first_round = if heard.unicast == 0 { probe.round } else { heard.first_round.min(probe.round) };
            heard.last_round = heard.last_round.max(probe.round);
            heard.unicast = heard.unicast.saturating_add(1);
        }
        let verdict = match &self.other {
            Some((latest, _)) if latest.round > probe.round => return,
            Some((_, verdict)) => *verdict,
            None => sealer.open(&mut probe.specimen).map(drop),
        };
        self.other = Some((probe, verdict));
    }
}
