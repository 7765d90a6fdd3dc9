//! A channel: reliable unicast between two incarnations, outside any view's order.
//!
//! It has two pipes each way, one of [notes](ChannelMessage) and one of state. Its datagrams name their receiver where others
//! name a lineage, so that one cannot be replayed on another channel.

mod messages;
mod peers;
mod pipe;
mod state;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use vcast_ringbuf::Reader;
use zerocopy::little_endian::U64;

use messages::MessageWriter;
pub use peers::Peers;
use pipe::{Inflow, Outflow, TAIL};
pub use state::Giving;
use state::{Ends, Taking};

use super::app::{AppPort, Recipient, StateSource, Transfer};
use super::audit::{Mark, Rule, obey, reach};
use super::counters::Tally;
use super::endpoint::Endpoint;
use super::link::{Link, Outlet, Route, Splitter};
use super::log::Repairs;
use super::notice::Notices;
use super::path::Path;
use super::report::Warning;
use super::rings::{Ring, ring};
use super::time::Time;
use vcast_wire::channel_message::{self, ChannelMessage};
use vcast_wire::chunk::{Chunk, Tag};
use vcast_wire::control::{Member, Profile};
use vcast_wire::frame::{self, Kind, PREFIX_LEN};
use vcast_wire::ids::{LineageId, Position, Rank, ViewId};

const MESSAGES: usize = 0;
const STATE: usize = 1;
/// The peer, to what serves several.
const PEER: Rank = Rank(0);
/// The most in flight in one pipe, so that the group's own traffic does not queue behind it.
const MAX_IN_FLIGHT: usize = 1 << 20;

pub struct Channel {
    pub path: Path,
    /// That of this member's view, on a channel to another member.
    lineage: Option<LineageId>,
    /// Ticks since the peer was heard.
    pub quiet: u32,
    pub ping: bool,
    /// Notes past this are not sent yet.
    pub limit: Position,
    probe: bool,
    ceiling: usize,
    ring_size: usize,
    tick: Duration,
    tally: Arc<Tally>,
    messages: Option<MessageWriter>,
    /// The shorter `slow_timeout` of the two ends.
    slow_timeout: Duration,
    giving: Option<Giving>,
    taking: Option<Taking>,
    out: [Option<Outflow>; 2],
    inward: [Option<Inflow>; 2],
    repairs: Repairs,
}

impl Channel {
    pub fn new(peer: &Profile, endpoint: &Endpoint) -> Self {
        let settings = &endpoint.settings;
        Self {
            path: Path::new(peer, settings),
            lineage: None,
            quiet: 0,
            ping: false,
            limit: Position(u64::MAX),
            probe: false,
            ceiling: MAX_IN_FLIGHT.min(peer.buffer as usize / 2),
            ring_size: settings.ring_size,
            tick: settings.tick(),
            tally: endpoint.link.tally.clone(),
            messages: None,
            slow_timeout: settings.slow_timeout.min(peer.slow_timeout()),
            giving: None,
            taking: None,
            out: [None, None],
            inward: [None, None],
            repairs: Repairs::new(1),
        }
    }

    pub fn peer(&self) -> &Member {
        &self.path.member
    }

    /// What the datagrams to the peer name in place of a view.
    pub fn label(&self) -> ViewId {
        ViewId::of_channel_to(self.peer().id, self.lineage)
    }

    /// The size of a receiver's ring of messages, in which a whole run fits.
    fn message_room(&self) -> usize {
        2 * self.ring_size
    }

    /// Makes the ring for notes to the peer, `factor` times as large as the peer's.
    pub fn open_messages(&mut self, factor: usize) -> io::Result<()> {
        let (writer, [reader, _]) = ring(factor * self.message_room(), 0)?;
        (self.messages, self.out[MESSAGES]) =
            (Some(MessageWriter::new(writer)), Some(Outflow::new(reader, self.message_room())));
        self.probe = true;
        Ok(())
    }

    /// Makes the ring for notes from the peer, and returns a reader with which the application can share them.
    pub fn expect_messages(&mut self) -> io::Result<Reader> {
        Inflow::new(self.message_room()).map(|(inflow, reader)| (self.inward[MESSAGES] = Some(inflow), reader).1)
    }

    /// Sends a note. Without the memory for a ring it is lost, and the call that it is about times out.
    pub fn post(&mut self, note: &ChannelMessage, bytes: &[u8]) {
        if self.messages.is_none() {
            self.open_messages(1).ok();
        }
        self.messages.iter_mut().for_each(|messages| messages.write(note, bytes));
    }

    /// The end of the notes posted.
    pub fn tail(&self) -> Position {
        self.messages.as_ref().map_or(Position(0), |messages| messages.tail)
    }

    pub fn is_backed_up(&self) -> bool {
        self.overflow() > 0
    }

    /// The bytes of the notes that wait for room in the ring.
    pub fn overflow(&self) -> usize {
        self.messages.as_ref().map_or(0, |messages| messages.overflowed)
    }

    /// Whether the peer has every note.
    pub fn is_drained(&self) -> bool {
        self.out[MESSAGES].as_ref().is_none_or(|out| out.acked == self.tail() && !self.is_backed_up())
    }

    /// Takes the next note, with its bytes and where they end.
    pub fn take_message(&mut self) -> Option<(ChannelMessage, &[u8], Position)> {
        let log = &mut self.inward[MESSAGES].as_mut()?.log;
        loop {
            let (kind, body, _) = frame::split(log.unscheduled())?;
            let from = log.scheduled + PREFIX_LEN;
            log.scheduled = from + body.len();
            if kind == Kind::Unknown {
                continue;
            }
            let (message, bytes) = channel_message::decode(log.read(from, log.scheduled))?;
            if !matches!(message, ChannelMessage::Unknown) {
                let bytes = log.read(log.scheduled.back(bytes.len()), log.scheduled);
                return Some((message, bytes, log.scheduled));
            }
        }
    }

    /// Starts to give state through a ring of `ring_size`, and returns the application's writer of it.
    pub fn give(
        &mut self,
        (writer, [reader, _]): Ring,
        recipient: Recipient,
        endpoint: &Endpoint,
        app: &AppPort,
    ) -> StateSource {
        let transfer = Transfer::new(writer, recipient, &app.shared, &endpoint.settings);
        let ends = Ends { donor: endpoint.member(), joiner: self.peer().clone() };
        self.giving = Some(Giving::new(ends, transfer.clone(), self.slow_timeout));
        self.out[STATE] = Some(Outflow::new(reader, self.ring_size));
        self.probe = true;
        StateSource::new(self.peer().clone(), transfer, app.shared.clone())
    }

    pub fn giving(&self) -> Option<&Giving> {
        self.giving.as_ref()
    }

    pub fn stop_giving(&mut self) {
        (self.giving, self.out[STATE]) = (None, None);
    }

    /// Starts to take state, and returns the application's reader of it. Each of the group's donors has failed
    /// this process `failed_rounds` times.
    pub fn expect_state(&mut self, me: Member, failed_rounds: u32) -> io::Result<Reader> {
        let (inflow, reader) = Inflow::new(self.ring_size)?;
        let ends = Ends { donor: self.peer().clone(), joiner: me };
        self.taking = Some(Taking::new(ends, self.slow_timeout, failed_rounds));
        self.inward[STATE] = Some(inflow);
        Ok(reader)
    }

    /// Whether the application waits for more state from the peer.
    pub fn is_starved(&self) -> bool {
        self.taking.as_ref().zip(self.inward[STATE].as_ref()).is_some_and(|(taking, it)| taking.is_starved(&it.log))
    }

    /// Gives up on a state of which nothing has arrived for `span`.
    pub fn abort_if_starved_for(&mut self, span: Duration) {
        if self.taking.as_ref().is_some_and(|taking| taking.starvation.has_lasted(span)) {
            self.abort_state();
        }
    }

    /// Drops the ring too, so that the application cannot be handed a state that the engine has given up on.
    fn abort_state(&mut self) {
        if let Some(taking) = self.taking.as_mut().filter(|_| obey(Rule::SilentDonorTimesOut)) {
            reach(Mark::DonorSilent);
            (taking.end, self.inward[STATE]) = (Some(Kind::Abort), None);
        }
    }

    /// How much state has arrived, and how much of it has been read.
    pub fn state_progress(&self) -> (Position, Position) {
        self.inward[STATE].as_ref().map(|state| (state.log.received, state.log.consumed())).unwrap_or_default()
    }

    /// How many bytes of state the peer has acknowledged, while a transfer to it lasts.
    pub fn state_given(&self) -> usize {
        self.out[STATE].as_ref().map_or(0, |out| out.acked - Position(0))
    }

    fn state_end(&self) -> Option<Kind> {
        self.taking.as_ref()?.end
    }

    pub fn has_state(&self) -> bool {
        self.state_end() == Some(Kind::End)
    }

    pub fn is_aborted(&self) -> bool {
        self.state_end().is_some() && !self.has_state()
    }

    /// `len` is that of the chunk's datagram.
    pub fn on_chunk(&mut self, now: Time, app: &mut AppPort, len: usize, chunk: Chunk<'_>) {
        self.quiet = 0;
        let tail = |log: u8| log.checked_sub(TAIL).map(usize::from);
        match chunk {
            Chunk::Data { log, from, bytes } => {
                self.inflow(log.index()).into_iter().for_each(|inflow| inflow.log.insert(now, from, bytes));
                app.wakes.state |= log.index() == STATE;
            }
            Chunk::Acks(acks) => acks.iter().for_each(|ack| match tail(ack.log) {
                Some(pipe) => _ = self.inflow(pipe).map(|inflow| inflow.log.expect(Position(ack.received.get()))),
                None => self.out[usize::from(ack.log)].iter_mut().for_each(|out| out.on_ack(ack)),
            }),
            Chunk::Nak { log, ranges } => {
                if let Some(Some(out)) = self.out.get_mut(log.index()) {
                    out.on_nak(now, ranges, self.path.mtu.size);
                    self.repairs.request(PEER, log, ranges);
                }
            }
            Chunk::Ping(time) => self.repairs.ping(PEER, time),
            Chunk::Pong(pong) => {
                if let Some(warning @ Warning::BurstsLost(_)) = self.path.on_pong(now, pong) {
                    app.notices.warn(warning);
                }
                let pace = self.path.pace(self.tick);
                for inflow in self.inward.iter_mut().flatten() {
                    inflow.log.fetch.answered(now, Time(pong.ping.get()), pace);
                }
            }
            Chunk::Probe(probe) => self.path.on_probe(probe, len),
            _ => {}
        }
    }

    fn inflow(&mut self, pipe: usize) -> Option<&mut Inflow> {
        if pipe == MESSAGES && self.inward[MESSAGES].is_none() {
            self.expect_messages().ok()?;
        }
        self.inward.get_mut(pipe)?.as_mut()
    }

    pub fn trim(&self) {
        self.out.iter().flatten().for_each(|out| out.log.trim());
        self.inward.iter().flatten().for_each(|inflow| inflow.log.trim());
    }

    pub fn tick(&mut self, notices: &mut Notices) {
        self.quiet = self.quiet.saturating_add(1);
        // A peer that stops acknowledging may have lost the ability to take full datagrams.
        let doubtful = |out: &Outflow| out.is_stuck() || (self.path.is_unsure() && !out.is_drained());
        self.probe |= self.out.iter().flatten().any(doubtful);
        if !self.repairs.take_unrepaired().is_empty() {
            self.path.bursts.suspect();
            self.probe = true;
        }
        if let (Some(giving), Some(out)) = (&mut self.giving, &self.out[STATE]) {
            giving.tick(self.tick, out, notices);
        }
        if let (Some(taking), Some(inflow)) = (&mut self.taking, &self.inward[STATE])
            && taking.tick(self.tick, &inflow.log, notices)
        {
            self.abort_state();
        }
    }

    pub fn advance(&mut self, now: Time, app: &mut AppPort) {
        self.messages.iter_mut().for_each(|messages| messages.commit(self.limit));
        if let (Some(giving), Some(out)) = (&mut self.giving, &mut self.out[STATE])
            && giving.advance(out, self.ring_size, app)
        {
            self.stop_giving();
        }
        for out in self.out.iter_mut().flatten() {
            self.ping |= out.advance(now, self.path.mtu.size, self.ceiling, self.path.pace(self.tick));
        }
        if let (Some(taking), Some(inflow)) = (&mut self.taking, &mut self.inward[STATE]) {
            taking.advance(&mut inflow.log, &mut app.notices);
        }
        self.inward.iter_mut().flatten().for_each(|inflow| inflow.advance(now));
    }

    /// When there is next something to transmit, unless it is a ping.
    fn due(&self, now: Time) -> Time {
        let owes = self.ping || self.probe || !self.repairs.owed.is_empty();
        let first = if owes || self.out.iter().flatten().any(Outflow::has_data) { now } else { Time::NEVER };
        self.inward.iter().flatten().map(Inflow::deadline).fold(first, Time::min)
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.out.iter().flatten().map(|out| out.watchdog.retry.at).fold(self.due(now), Time::min)
    }

    pub fn transmit(&mut self, now: Time, link: &mut Link, out: &mut dyn Outlet) {
        if self.due(now) > now {
            return;
        }
        let (label, pace) = (self.label(), self.path.pace(self.tick));
        if std::mem::take(&mut self.probe) {
            self.path.probe_sizes(now, link, out, label);
            self.ping = true;
        }
        let out = &mut Splitter { out, singly: self.path.bursts.are_lost };
        let (path, tally, pipes) = (&self.path, &*self.tally, || Rank::all(2));
        link.burst(out, (label, Route::one(&path.address), path.mtu.size), |burst| {
            let (repaired, pong) = self.repairs.serve(PEER, burst, |pipe| Some(&self.out[pipe.index()].as_ref()?.log));
            tally.repair_bytes.add(repaired);
            for (pipe, inflow) in pipes().zip(&mut self.inward).filter_map(|(pipe, it)| Some((pipe, it.as_mut()?))) {
                inflow.write_ack(pipe, burst);
                if inflow.log.fetch.deadline() <= now {
                    inflow.log.fetch.write_request(now, pace, pipe, burst, tally);
                    self.ping = true;
                }
            }
            let talks = self.ping || pong.is_some();
            for (pipe, out) in pipes().zip(&mut self.out).filter_map(|(pipe, it)| Some((pipe, it.as_mut()?))) {
                // A ping or pong that shared a datagram with new bytes would be lost where full ones are.
                match (talks, pipe.index()) {
                    (true, _) => out.write_tail(pipe, burst),
                    (false, STATE) => tally.state_bytes.add(out.write_data(now, pipe, burst)),
                    (false, _) => tally.direct_bytes.add(out.write_data(now, pipe, burst)),
                }
            }
            pong.into_iter().for_each(|ping| _ = burst.put(Tag::Pong, &path.pong(ping), &[]));
            if std::mem::take(&mut self.ping) {
                burst.put(Tag::Ping, &U64::new(now.0), &[]);
            }
        });
    }
}
