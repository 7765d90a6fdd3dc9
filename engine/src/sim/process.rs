//! A simulated process: the engine's duty cycle, and its application.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::application::{Application, Habits};
use super::network::{Arrival, Datagram, GROUP, Network, address};
use super::recorder::Recorder;
use super::{Host, Outcome, TICK};
use crate::protocol::audit::OUT_OF_MEMORY;
use crate::protocol::link::{Outlet, Route};
use crate::protocol::settings::{MemberOptions, Settings, TICKS_TO_SUSPECT};
use crate::protocol::time::Time;
use crate::protocol::{Participant, Role};
use crate::{Keyring, Reason, Refusal};

/// An engine that asks this often in a row to run at once, and then does nothing, is spinning.
const IDLE_CYCLES: u32 = 16;

/// All that a process is started with.
#[derive(Clone, Debug)]
pub struct Setup {
    pub settings: Settings,
    pub options: MemberOptions,
    pub habits: Habits,
    pub seeds: Vec<SocketAddr>,
    pub sealed: bool,
    /// How long the engine takes to wake. What arrives meanwhile makes one batch.
    pub lag: Duration,
    /// How many bursts the transport takes in one cycle.
    pub buffers: usize,
}

impl Setup {
    /// A plain member of a group that `founders` found.
    pub fn new(host: Host, founders: usize) -> Self {
        let settings = Settings {
            group: "g".into(),
            name: format!("n{host:03}"),
            address: address(host, 1),
            host_addresses: Default::default(),
            advertised: false,
            multicast: Some(GROUP),
            buffer: 1 << 20,
            max_datagram: 1472,
            ring_size: 4096,
            order_log_size: 4096,
            backlog: 1 << 20,
            failure_timeout: TICKS_TO_SUSPECT * TICK,
            slow_timeout: 40 * TICK,
            user_key: false,
            epoch: Duration::from_secs(1),
        };
        let options = MemberOptions { founders: founders as u8, ..MemberOptions::default() };
        Self {
            settings,
            options,
            habits: Habits::default(),
            seeds: Vec::new(),
            sealed: false,
            lag: TICK / 200,
            buffers: 256,
        }
    }
}

/// What a process shares with the others.
pub struct Surroundings {
    pub now: Time,
    pub network: Network,
    pub recorder: Recorder,
    pub buffer: Vec<u8>,
}

pub struct Socket<'a> {
    pub around: &'a mut Surroundings,
    pub address: SocketAddr,
    pub buffers: usize,
}

impl Outlet for Socket<'_> {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        (self.buffers > 0).then_some(&mut self.around.buffer)
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        self.emit(len, segment, route, len > segment);
    }

    fn send_singly(&mut self, len: usize, segment: usize, route: Route<'_>) {
        self.emit(len, segment, route, false);
    }
}

impl Socket<'_> {
    fn emit(&mut self, len: usize, segment: usize, route: Route<'_>, as_burst: bool) {
        self.buffers -= 1;
        let Surroundings { now, network, buffer, .. } = &mut *self.around;
        for bytes in buffer[..len].chunks(segment).map(Rc::<[u8]>::from) {
            route.to.iter().for_each(|&to| {
                network.send(*now, &Datagram { from: self.address, to, bytes: bytes.clone() }, as_burst)
            });
        }
    }
}

pub struct Process {
    pub participant: Participant,
    pub application: Application,
    pub paused_until: Time,
    /// It can map no ring before this time.
    pub out_of_memory_until: Time,
    pub leaving: bool,
    /// The cycles of the current flush in which it has sent something.
    pub flush_steps: u32,
    host: Host,
    setup: Setup,
    /// Its clock starts here.
    born: Time,
    /// When the engine wants to run, unless a datagram comes first.
    due: Time,
    idle_cycles: u32,
}

impl Process {
    pub fn start(host: Host, mut setup: Setup, around: &mut Surroundings, mut rng: Rng) -> Self {
        setup.settings.epoch += around.now - Time(0);
        let (settings, mut seed) = (&setup.settings, [0; 32]);
        rng.fill(&mut seed);
        let keys = setup.sealed.then(|| Keyring::from_bytes(&[[7; 32]]).expect("one key makes a keyring"));
        let (mut participant, outbox, inbox) =
            Participant::new(Time(0), settings.clone(), setup.options, &Default::default(), keys, seed)
                .expect("a ring can be mapped");
        participant.set_seeds(setup.seeds.clone().into());
        let me = around.recorder.enrol(participant.life().1, &settings.name, setup.options.send_only);
        let application =
            Application::new(me, settings.clone(), setup.options, setup.habits.clone(), (outbox, inbox), rng);
        while around.network.take(around.now, host).is_some() {}
        around.network.ports[host].listening = Some(settings.address);
        let (born, paused_until) = (around.now, around.now);
        Self {
            participant,
            application,
            paused_until,
            out_of_memory_until: born,
            leaving: false,
            flush_steps: 0,
            host,
            setup,
            born,
            due: born,
            idle_cycles: 0,
        }
    }

    /// Makes the engine run soon.
    pub fn ring(&mut self, now: Time) {
        self.due = self.due.min(now);
    }

    fn engine_deadline(&self, network: &Network) -> Time {
        self.due.min(network.next_arrival(self.host)) + self.setup.lag
    }

    pub fn deadline(&self, network: &Network) -> Time {
        self.engine_deadline(network).min(self.application.deadline()).max(self.paused_until)
    }

    pub fn step(&mut self, around: &mut Surroundings) -> Outcome {
        if self.participant.is_leaving() {
            around.recorder.custody.leaves(self.participant.life().1);
        }
        if self.engine_deadline(&around.network) <= around.now {
            OUT_OF_MEMORY.set(around.now < self.out_of_memory_until);
            self.cycle(around);
            OUT_OF_MEMORY.set(false);
        }
        if let Some(view) = self.participant.view() {
            around.recorder.custody.installed(view);
        }
        if self.application.run(around.now, &mut self.participant, &mut around.recorder) {
            self.ring(around.now);
        }
        // Only a process outside any view may be refused. An excluded one has begun its next life by then.
        let told = &self.application.told;
        if let Some(refusal @ Refusal::NoMemory(_)) = &told.refusal
            && told.view.is_some()
            && self.participant.life().0 as usize == told.exclusions.len()
        {
            return Err(format!("Exit: {} was in a view, and {refusal}", self.setup.settings.name));
        }
        if !self.application.was_stalled && self.application.told.exclusions.contains(&Reason::Slow) {
            return Err(format!("Slow: {} was excluded, though its application is healthy", self.setup.settings.name));
        }
        match self.idle_cycles < IDLE_CYCLES {
            true => Ok(()),
            false => Err(format!("Spin: the engine of {} asks to run, and does nothing", self.setup.settings.name)),
        }
    }

    /// The steps of the runtime's duty cycle, in its order.
    fn cycle(&mut self, around: &mut Surroundings) {
        let (now, was_flushing) = (Time(around.now.0 - self.born.0), self.participant.is_flushing());
        let mut sent = self.transmit(now, around);
        let received = self.receive(now, around);
        if received {
            self.participant.advance(now);
            if self.participant.deadline(now) <= now {
                sent |= self.transmit(now, around);
            }
        }
        let wakes = self.participant.take_wakes();
        if wakes.room {
            self.application.notify_of_room();
        }
        if wakes.state || self.participant.has_notices() {
            self.application.notify();
        }
        let (deadline, flushing) = (self.participant.deadline(now), self.participant.is_flushing());
        self.due = around.now + (deadline - now);
        self.idle_cycles = if deadline <= now && !sent && !received { self.idle_cycles + 1 } else { 0 };
        self.flush_steps = if was_flushing || flushing { self.flush_steps + u32::from(sent) } else { 0 };
    }

    fn transmit(&mut self, now: Time, around: &mut Surroundings) -> bool {
        let mut socket = Socket { around, address: self.setup.settings.address, buffers: self.setup.buffers };
        self.participant.advance(now);
        self.participant.transmit(now, &mut socket);
        socket.buffers < self.setup.buffers
    }

    fn receive(&mut self, now: Time, around: &mut Surroundings) -> bool {
        let (mut any, mut queued) = (false, 0);
        while let Some(arrival) = around.network.take(around.now, self.host) {
            any = true;
            match arrival {
                Arrival::PortClosed { to, quote } => {
                    if self.participant.take_sent(to, &quote) {
                        self.participant.on_port_closed(to);
                    }
                }
                Arrival::Datagram(Datagram { from, to, bytes }) => {
                    if queued + bytes.len() <= self.setup.settings.buffer {
                        queued += bytes.len();
                        let copy = &mut around.buffer[..bytes.len()];
                        copy.copy_from_slice(&bytes);
                        self.participant.receive(now, from, to == GROUP, copy);
                    }
                }
            }
        }
        any
    }
}
