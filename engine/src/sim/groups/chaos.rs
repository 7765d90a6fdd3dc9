//! One seed's run: the group forms, faults strike, they heal, and the group must converge.

use std::collections::BTreeMap;
use std::time::Duration;

use super::application::Application;
use super::plan::{self, Scope};
use super::{World, pace};
use crate::Refusal;
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::Time;
use crate::sim::recorder::Recorder;
use crate::sim::{Draw, Host, Outcome, TICK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    BlockMulticast,
    ShrinkMtu,
    /// ICMP errors say that a live member's port is closed.
    ForgeIcmp,
    /// Every application sends at once.
    Flood,
    Crash,
    Leave,
    /// The victim comes back as a slow reader, to donors that block on a large state, amid large messages.
    SlowJoin,
    /// The receiving thread panics.
    DropEvents,
    Pause,
    /// The victim is paused briefly, amid messages that it falls behind on, and then another member goes.
    Lag,
    Stall,
    /// Processes can map no more rings, while another one restarts.
    ExhaustMemory,
    Isolate,
    Partition,
    Deafen,
    Mute,
    CutLink,
    /// Only multicast reaches the victim.
    BlockUnicast,
    Force,
    Evict,
}

use Fault::*;

/// No member may be lost to these.
const HARMLESS: &[Fault] = &[BlockMulticast, ShrinkMtu, ForgeIcmp, Flood];
const HARMFUL: &[Fault] = &[
    Crash,
    Crash,
    Crash,
    Leave,
    Leave,
    SlowJoin,
    DropEvents,
    Pause,
    Lag,
    Stall,
    ExhaustMemory,
    Isolate,
    Partition,
    Partition,
    Deafen,
    Mute,
    CutLink,
    BlockUnicast,
    Force,
    Evict,
];

#[derive(Debug)]
enum Action {
    /// Makes traffic for a fault to strike in, and plans that fault.
    Provoke,
    Strike(Fault, Host),
    Start(Host),
    Force(Host),
    Mend(Vec<(Host, Host)>),
    AllowMulticast(Vec<Host>),
    AllowUnicast(Host),
}

/// A fault that waits until its victim is some steps into a flush.
struct Ambush {
    fault: Fault,
    victim: Host,
    steps: u32,
}

struct Chaos {
    world: World,
    faults: Vec<Fault>,
    /// The chance that a fault sets an ambush for the flush that it causes.
    malice: f64,
    agenda: BTreeMap<(Time, u32), Action>,
    planned: u32,
    ambushes: Vec<Ambush>,
}

/// Runs `seed`, and returns what the applications saw.
pub fn run(seed: u64, scope: Scope) -> Result<Recorder, String> {
    let mut world = plan::world(seed, scope);
    if scope.loss.is_none() && pace::suits(&world) && world.rng.chance(0.08) {
        pace::run(&mut world)?;
        world.workload.recorder.judge(true)?;
        return Ok(world.workload.recorder);
    }
    let rng = &mut world.rng;
    let harmless = scope.loss.is_some() || rng.chance(0.1);
    let mut faults = if scope.loss.is_some() { vec![Flood] } else { HARMLESS.to_vec() };
    if !harmless {
        faults.retain(|_| rng.chance(0.3));
        faults.extend((0..rng.usize(1..8)).map(|_| rng.pick(HARMFUL)));
    }
    let malice = if harmless { 0.0 } else { rng.pick(&[0.0, 0.5, 0.9]) };
    let mut chaos = Chaos { world, faults, malice, agenda: BTreeMap::new(), planned: 0, ambushes: Vec::new() };
    if harmless { chaos.run_harmless() } else { chaos.run_harmful() }?;
    chaos.world.workload.recorder.judge(true)?;
    Ok(chaos.world.workload.recorder)
}

impl Chaos {
    fn hosts(&self) -> std::ops::Range<Host> {
        self.world.hosts()
    }

    fn plan(&mut self, after: Duration, action: Action) {
        self.planned += 1;
        self.agenda.insert((self.world.now() + after, self.planned), action);
    }

    fn plan_within(&mut self, longest: Duration, action: Action) {
        let after = self.world.rng.span(longest);
        self.plan(after, action);
    }

    /// Plans the end of a fault: well before the others notice it, about then, or well after.
    fn plan_end(&mut self, action: Action) {
        let after = self.fault_span();
        self.plan(after, action);
    }

    fn fault_span(&mut self) -> Duration {
        let (least, spread) = self.world.rng.pick(&[(0, 3), (0, 20), (25, 10), (30, 40)]);
        least * TICK + self.world.rng.span(spread * TICK)
    }

    fn run_harmless(&mut self) -> Outcome {
        let all: Vec<_> = self.hosts().collect();
        for setup in &mut self.world.setups {
            (setup.options.founders, setup.behaviour.abort) = (all.len() as u8, 0.0);
        }
        for &host in &all {
            self.plan_within(3 * TICK, Action::Start(host));
        }
        self.play(3 * TICK)?;
        self.world.until("the group is founded", |world| world.agree(&all))?;
        let before = self.world.views();
        self.storm()?;
        self.heal()?;
        let unmoved = self.world.views() == before;
        unmoved.then_some(()).ok_or("Churn: a view changed, though only the network had faults".into())
    }

    fn run_harmful(&mut self) -> Outcome {
        for host in self.hosts() {
            let late = host >= self.world.setups[host].options.founders.into() && self.world.rng.bool();
            self.plan_within(if late { 60 * TICK } else { 2 * TICK }, Action::Start(host));
        }
        if self.world.rng.chance(0.9) {
            self.play(2 * TICK)?;
            for _ in 0..30 {
                if self.world.running().all(|(_, application)| application.seen.view.is_none()) {
                    self.play(TICK)?;
                }
            }
        }
        self.storm()?;
        if self.world.rng.chance(0.3) {
            self.linger()?;
        }
        self.heal()
    }

    /// Leaves the faults as they are. The views must stop changing all the same, and no process may hang in silence.
    fn linger(&mut self) -> Outcome {
        trace!(1, self.world.now(), "the faults linger");
        self.world.wind_down();
        let (mut views, mut calm) = (0, 0);
        self.world.until("the views stop changing", |world| {
            calm = if std::mem::replace(&mut views, world.views()) == views { calm + 1 } else { 0 };
            calm > 3 * TICKS_TO_SUSPECT
        })?;
        self.world.until("each process makes progress, or is told why not", |world| world.none_hangs())
    }

    fn storm(&mut self) -> Outcome {
        let length = TICK * self.world.rng.pick(&[2, 15, 40, 80]);
        for _ in 0..self.world.rng.usize(1..=5) {
            self.plan_within(length, Action::Provoke);
        }
        let aftermath = TICK * self.world.rng.pick(&[3, 15, 40]);
        self.play(length + aftermath)
    }

    /// Runs the agenda and the ambushes for `span`.
    fn play(&mut self, span: Duration) -> Outcome {
        let end = self.world.now() + span;
        loop {
            let next = self.agenda.first_key_value().map_or(Time::NEVER, |((at, _), _)| *at);
            if let Some(host) = self.world.step(next.min(end))? {
                let steps = self.world.processes[host].as_ref().map_or(0, |process| process.application.flush_steps);
                if let Some(at) = self.ambushes.iter().position(|ambush| ambush.victim == host && ambush.steps <= steps)
                {
                    let fault = self.ambushes.swap_remove(at).fault;
                    self.strike(fault, host);
                }
            } else if next > end {
                return Ok(());
            } else if let Some((_, action)) = self.agenda.pop_first() {
                self.act(action);
            }
        }
    }

    /// Mostly the token holder, or whoever is next in rank if that is `spared`.
    fn victim(&mut self, spared: Option<Host>) -> Host {
        let ranked = self.world.running().filter(|&(host, _)| Some(host) != spared);
        let oldest =
            ranked.filter_map(|(host, application)| Some((application.seen.view.as_ref()?.rank(), host))).min();
        let any = self.world.rng.usize(self.hosts());
        oldest.filter(|_| self.world.rng.chance(0.55)).map_or(any, |(_, host)| host)
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Provoke => {
                let (fault, victim) = (self.world.rng.pick(&self.faults), self.victim(None));
                self.flood(3);
                let latency = self.world.network().noise.latency;
                self.plan_within(4 * latency, Action::Strike(fault, victim));
            }
            Action::Strike(fault, victim) => self.strike(fault, victim),
            Action::Start(host) => restart(&mut self.world, host),
            Action::Force(host) => self.world.force(host),
            Action::Mend(links) => {
                trace!(1, self.world.now(), "mend {links:?}");
                self.world.network().cuts.retain(|link| !links.contains(link));
            }
            Action::AllowUnicast(host) => self.world.network().ports[host].blocks_unicast = false,
            Action::AllowMulticast(hosts) => {
                for host in hosts {
                    self.world.network().ports[host].blocks_multicast = false;
                }
            }
        }
    }

    fn flood(&mut self, most: usize) {
        for _ in self.hosts().take(6) {
            let (host, count) = (self.world.rng.usize(self.hosts()), self.world.rng.usize(1..=most));
            self.world.with(host, |process| process.application.plan_messages(count));
        }
    }

    fn strike(&mut self, fault: Fault, victim: Host) {
        trace!(1, self.world.now(), "{fault:?} strikes {victim}");
        let mut side: Vec<_> = self.hosts().filter(|&host| host == victim || self.world.rng.chance(0.35)).collect();
        let span = self.fault_span();
        match fault {
            BlockMulticast => {
                side = if self.world.rng.bool() { self.hosts().collect() } else { side };
                for &host in &side {
                    self.world.network().ports[host].blocks_multicast = true;
                }
                self.plan_end(Action::AllowMulticast(side));
            }
            ShrinkMtu => self.world.network().ports[victim].mtu = Some(self.world.rng.pick(&[548, 1000, 1400])),
            ForgeIcmp => self.world.network().forged_closed = Some(victim),
            Flood => self.flood(16),
            Crash => {
                let silent = self.world.rng.chance(0.35);
                self.world.crash(victim, silent);
                self.world.network().ports[victim].errors_left = self.world.rng.pick(&[None, Some(1), Some(6)]);
                self.world.network().lose_in_flight(victim);
                self.plan_end(Action::Start(victim));
            }
            Leave => {
                self.world.leave(victim);
                self.plan_end(Action::Start(victim));
            }
            SlowJoin => {
                let state_len = 8 * self.world.setups[victim].settings.ring_size;
                for host in self.hosts() {
                    self.world.with(host, |process| {
                        let behaviour = &mut process.application.behaviour;
                        (behaviour.blocks, behaviour.state_len, behaviour.large) = (true, state_len, 0.4);
                    });
                }
                self.world.setups[victim].behaviour.reading = TICK / 2;
                self.world.leave(victim);
                self.plan(3 * TICK, Action::Start(victim));
                for step in 1..5 {
                    self.plan(step * 5 * TICK, Action::Strike(Flood, victim));
                }
            }
            DropEvents => {
                self.world.drop_events(victim);
                self.plan_end(Action::Start(victim));
            }
            Pause => self.world.pause(victim, span),
            Lag => {
                self.world.pause(victim, 10 * TICK);
                for step in 0..4 {
                    self.plan(step * 2 * TICK, Action::Strike(Flood, victim));
                }
                let (fault, other) = (self.world.rng.pick(&[Crash, Leave]), self.victim(Some(victim)));
                self.plan_within(14 * TICK, Action::Strike(fault, other));
            }
            Stall => self.world.stall(victim, 2 * span),
            ExhaustMemory => {
                let until = self.world.now() + 3 * span;
                for &host in &side {
                    self.world.machines[host].out_of_memory_until = until;
                }
                let other = self.world.rng.usize(self.hosts());
                self.world.leave(other);
                self.plan_end(Action::Start(other));
            }
            Isolate => self.cut(victim, &[victim], [true, true]),
            Partition => self.cut(victim, &side, [true, true]),
            Deafen => self.cut(victim, &side, [false, true]),
            Mute => self.cut(victim, &[victim], [true, false]),
            CutLink => {
                let other = self.world.rng.usize(self.hosts());
                let links = [(victim, other), (other, victim)][..self.world.rng.usize(1..=2)].to_vec();
                self.cut_links(links);
            }
            BlockUnicast => {
                self.world.network().ports[victim].blocks_unicast = true;
                self.plan(2 * span, Action::AllowUnicast(victim));
            }
            Evict => {
                let asker = self.world.rng.usize(self.hosts());
                self.world.start_inquiry(asker, Some(victim), 2 * span);
                self.plan_end(Action::Start(victim));
            }
            Force => {
                self.world.network().partition(&side);
                self.plan(30 * TICK + span / 4, Action::Force(victim));
            }
        }
        if self.ambushes.len() < 2 && self.world.rng.chance(self.malice) {
            self.malice *= 0.8;
            let (fault, steps) = (self.world.rng.pick(&self.faults), self.world.rng.u32(1..=4));
            let victim = self.victim(Some(victim).filter(|_| fault != Leave));
            self.ambushes.push(Ambush { fault, victim, steps });
        }
    }

    /// Cuts the links out of `side`, into it, or both.
    fn cut(&mut self, victim: Host, side: &[Host], [outward, inward]: [bool; 2]) {
        let links = self.world.network().links_from(side);
        let directed = links.into_iter().flat_map(|(a, b)| [outward.then_some((a, b)), inward.then_some((b, a))]);
        self.world.network().lose_in_flight(victim);
        self.cut_links(directed.flatten().collect());
    }

    fn cut_links(&mut self, links: Vec<(Host, Host)>) {
        trace!(1, self.world.now(), "cut {links:?}");
        self.world.network().cuts.extend(&links);
        self.plan_end(Action::Mend(links));
    }

    fn heal(&mut self) -> Outcome {
        let world = &mut self.world;
        world.heal();
        world.wind_down();
        // A lazy operator restarts processes only for a group that cannot go on without them.
        let lazy = world.rng.bool() && world.setups[0].seeds.is_empty();
        let mut calm = 0;
        let hold = world.rng.pick(&[0, 0, 0, 2, 2, 2, 10, 35]);
        let patience_ends = world.now() + 20 * TICKS_TO_SUSPECT * TICK;
        world.until("the healed group settles", |world| {
            if world.now() > patience_ends {
                restore_state(world);
            }
            let seen = || world.running().map(|(_, application)| &application.seen);
            if !lazy || seen().any(|seen| seen.blocked) || seen().all(|seen| seen.view.is_none()) {
                for host in 0..world.setups.len() {
                    restart(world, host);
                }
            }
            calm = if world.is_settled() { calm + 1 } else { 0 };
            calm > hold
        })?;
        // `Groups::run` has made sure that only processes outside any view were refused for want of memory, and
        // the recorder judges whether the group may have come to run without state.
        let stateless = world.workload.recorder.custody.has_run_without_state();
        let is_due = |refusal: &Refusal| match refusal {
            Refusal::NoState { .. } => stateless,
            _ => matches!(refusal, Refusal::NoMemory(_)),
        };
        match world.workload.refusals.iter().find(|refusal| !is_due(refusal)) {
            Some(refusal) => Err(format!("Refusal: {refusal}")),
            None => Ok(()),
        }
    }
}

/// Undoes an operator's setting of hosts to join without state, if a holder turns up that is blocked, and too few hosts
/// have state for it to refound.
fn restore_state(world: &mut World) {
    let stateful = world.setups.iter().filter(|setup| setup.options.stateful).count();
    let is_blocked_holder = |(host, application): (Host, &Application)| {
        let decision = application.seen.view.as_ref().and_then(|view| view.decision());
        let has_too_few = decision.is_some_and(|decision| stateful < decision.sizing.size.into());
        has_too_few && application.seen.blocked && world.setups[host].options.stateful && application.has_state()
    };
    if world.running().any(is_blocked_holder) {
        for host in std::mem::take(&mut world.workload.made_stateless) {
            world.crash(host, false);
            world.setups[host].options.stateful = true;
        }
    }
}

/// Starts the process of `host` as an operator would, if it is not running.
fn restart(world: &mut World, host: Host) {
    if world.processes[host].is_some() {
        return;
    }
    let setup = &mut world.setups[host];
    if matches!(world.workload.ended[&host].refusal, Some(Refusal::NoState { .. })) {
        setup.options.stateful = false;
        world.workload.made_stateless.push(host);
    }
    if setup.seeds.is_empty() && world.rng.chance(0.3) {
        setup.settings.address.set_port(setup.settings.address.port() + 1);
    }
    world.start(host);
}
