//! A channel: reliable unicast between two incarnations, outside any view's order.
//!
//! It has two pipes each way, one of [messages](ChannelMessage) and one of state. Its datagrams name their receiver where others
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
pub use pipe::{ReceivingPipe, SendingPipe};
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
use vcast_wire::chunk::{Ack, Chunk, Tag};
use vcast_wire::control::{Member, Profile};
use vcast_wire::frame::Kind;
use vcast_wire::ids::{LineageId, Position, Rank, ViewId};

const MESSAGES: usize = 0;
const STATE: usize = 1;
/// An acknowledgement whose log is a pipe's number plus this says how far the sender has transmitted.
const TAIL: u8 = 2;
/// A log knows its receivers and its source by rank, and a channel has only this one.
const PEER: Rank = Rank(0);
/// The most in flight in one pipe, so that the group's own traffic does not queue behind it.
const MAX_IN_FLIGHT: usize = 1 << 20;

pub struct Channel {
    pub path: Path,
    /// The lineage of this member's view, on a channel to another member.
    lineage: Option<LineageId>,
    /// Ticks since the peer was heard.
    pub quiet: u32,
    /// Whether a ping is to be sent.
    pub ping: bool,
    /// Messages past this are not sent yet.
    pub limit: Position,
    /// Whether a round of probes is to be sent.
    probe: bool,
    /// The most bytes in flight in one pipe.
    ceiling: usize,
    ring_size: usize,
    tick: Duration,
    tally: Arc<Tally>,
    messages: Option<MessageWriter>,
    /// The shorter `slow_timeout` of the two ends.
    slow_timeout: Duration,
    giving: Option<Giving>,
    taking: Option<Taking>,
    sending: [Option<SendingPipe>; 2],
    receiving: [Option<ReceivingPipe>; 2],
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
            sending: [None, None],
            receiving: [None, None],
            repairs: Repairs::new(1),
        }
    }

    pub fn peer(&self) -> &Member {
        &self.path.member
    }

    /// What the datagrams to the peer name in place of a view.
    pub fn label(&self) -> ViewId {
        ViewId::of_channel_to(self.peer().incarnation(), self.lineage)
    }

    /// The size of a receiver's ring of messages, in which a whole run fits.
    fn message_room(&self) -> usize {
        2 * self.ring_size
    }

    /// Makes the ring for messages to the peer, `factor` times as large as the peer's.
    pub fn open_messages(&mut self, factor: usize) -> io::Result<()> {
        let (writer, [reader, _]) = ring(factor * self.message_room(), 0)?;
        (self.messages, self.sending[MESSAGES]) =
            (Some(MessageWriter::new(writer)), Some(SendingPipe::new(reader, self.message_room())));
        self.probe = true;
        Ok(())
    }

    /// Makes the ring for messages from the peer, and returns a reader with which the application can share them.
    pub fn expect_messages(&mut self) -> io::Result<Reader> {
        let (pipe, reader) = ReceivingPipe::new(self.message_room())?;
        self.receiving[MESSAGES] = Some(pipe);
        Ok(reader)
    }

    /// Sends a message. Without the memory for a ring it is lost, and the call that it is about times sending.
    pub fn post(&mut self, message: &ChannelMessage, bytes: &[u8]) {
        if self.messages.is_none() {
            self.open_messages(1).ok();
        }
        if let Some(messages) = &mut self.messages {
            messages.write(message, bytes);
        }
    }

    /// The end of the messages posted.
    pub fn tail(&self) -> Position {
        self.messages.as_ref().map_or(Position(0), |messages| messages.tail)
    }

    pub fn is_backed_up(&self) -> bool {
        self.overflow() > 0
    }

    /// The bytes of the messages that wait for room in the ring.
    pub fn overflow(&self) -> usize {
        self.messages.as_ref().map_or(0, |messages| messages.overflowed)
    }

    /// How far the peer has acknowledged the messages that were posted.
    pub fn acknowledged(&self) -> Position {
        self.sending[MESSAGES].as_ref().map_or(Position(0), |sending| sending.acked())
    }

    /// Whether the peer has every message.
    pub fn is_drained(&self) -> bool {
        self.sending[MESSAGES].as_ref().is_none_or(|sending| sending.acked() == self.tail() && !self.is_backed_up())
    }

    /// Whether any bytes of messages have arrived that have not been taken.
    pub fn has_messages(&self) -> bool {
        self.receiving[MESSAGES].as_ref().is_some_and(|pipe| pipe.taken < pipe.log.received)
    }

    /// Takes the next message, with its bytes and where they end.
    pub fn take_message(&mut self) -> Option<(ChannelMessage, &[u8], Position)> {
        let pipe = self.receiving[MESSAGES].as_mut()?;
        loop {
            let (kind, body) = pipe.take_frame()?;
            if kind == Kind::Unknown {
                continue;
            }
            let (message, bytes) = channel_message::decode(body)?;
            if !matches!(message, ChannelMessage::Unknown) {
                let (len, end) = (bytes.len(), pipe.taken);
                return Some((message, pipe.log.read(end.back(len), end), end));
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
        self.sending[STATE] = Some(SendingPipe::new(reader, self.ring_size));
        self.probe = true;
        StateSource::new(self.peer().clone(), transfer, app.shared.clone())
    }

    pub fn giving(&self) -> Option<&Giving> {
        self.giving.as_ref()
    }

    pub fn stop_giving(&mut self) {
        (self.giving, self.sending[STATE]) = (None, None);
    }

    /// Starts to take state, and returns the application's reader of it. Each of the group's donors has failed
    /// this process `failed_rounds` times.
    pub fn expect_state(&mut self, me: Member, failed_rounds: u32) -> io::Result<Reader> {
        let (receiving, reader) = ReceivingPipe::new(self.ring_size)?;
        let ends = Ends { donor: self.peer().clone(), joiner: me };
        self.taking = Some(Taking::new(ends, self.slow_timeout, failed_rounds));
        self.receiving[STATE] = Some(receiving);
        Ok(reader)
    }

    /// Whether the application waits for more state from the peer.
    pub fn is_starved(&self) -> bool {
        self.taking.as_ref().zip(self.receiving[STATE].as_ref()).is_some_and(|(taking, pipe)| taking.is_starved(pipe))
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
            (taking.end, self.receiving[STATE]) = (Some(Kind::Abort), None);
        }
    }

    /// How much state has arrived, and how much of it has been read.
    pub fn state_progress(&self) -> (Position, Position) {
        self.receiving[STATE].as_ref().map(|state| (state.log.received, state.log.consumed())).unwrap_or_default()
    }

    /// How many bytes of state the peer has acknowledged, while a transfer to it lasts.
    pub fn state_given(&self) -> usize {
        self.sending[STATE].as_ref().map_or(0, |sending| sending.acked() - Position(0))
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
        match chunk {
            Chunk::Data { log, from, bytes } => {
                if let Some(receiving) = self.receiving(log.index()) {
                    receiving.log.insert(now, from, bytes);
                }
                app.wakes.state |= log.index() == STATE;
            }
            Chunk::Acks(acks) => {
                for ack in acks {
                    self.on_ack(ack);
                }
            }
            Chunk::Nak { log, ranges } => {
                if let Some(Some(sending)) = self.sending.get_mut(log.index()) {
                    sending.on_nak(now, ranges, self.path.mtu.size);
                    self.repairs.request(PEER, log, ranges);
                }
            }
            Chunk::Ping(time) => self.repairs.ping(PEER, time),
            Chunk::Pong(pong) => {
                if let Some(warning @ Warning::BurstsLost(_)) = self.path.on_pong(now, pong) {
                    app.notices.warn(warning);
                }
                let pace = self.path.pace(self.tick);
                for receiving in self.receiving.iter_mut().flatten() {
                    receiving.log.fetch.answered(now, Time(pong.ping.get()), pace);
                }
            }
            Chunk::Probe(probe) => self.path.on_probe(probe, len),
            _ => {}
        }
    }

    fn on_ack(&mut self, ack: &Ack) {
        if let Some(pipe) = ack.log.checked_sub(TAIL) {
            if let Some(receiving) = self.receiving(pipe.into()) {
                receiving.log.expect(Position(ack.received.get()));
            }
        } else if let Some(sending) = &mut self.sending[usize::from(ack.log)]
            && Position(ack.received.get()) <= sending.flow.sent()
        {
            sending.flow.on_ack(&mut sending.log, PEER, ack);
        }
    }

    /// The receiving end of `pipe`. That of messages is made when it is first needed.
    fn receiving(&mut self, pipe: usize) -> Option<&mut ReceivingPipe> {
        if pipe == MESSAGES && self.receiving[MESSAGES].is_none() {
            self.expect_messages().ok()?;
        }
        self.receiving.get_mut(pipe)?.as_mut()
    }

    pub fn trim(&self) {
        for sending in self.sending.iter().flatten() {
            sending.log.trim();
        }
        for receiving in self.receiving.iter().flatten() {
            receiving.log.trim();
        }
    }

    pub fn tick(&mut self, notices: &mut Notices) {
        self.quiet = self.quiet.saturating_add(1);
        // A peer that stops acknowledging may have lost the ability to take full datagrams.
        let doubtful = |sending: &SendingPipe| sending.is_stuck() || (self.path.is_unsure() && !sending.is_drained());
        self.probe |= self.sending.iter().flatten().any(doubtful);
        if !self.repairs.take_unrepaired().is_empty() {
            self.path.bursts.suspect();
            self.probe = true;
        }
        if let (Some(giving), Some(sending)) = (&mut self.giving, &self.sending[STATE]) {
            giving.tick(self.tick, sending, notices);
        }
        if let (Some(taking), Some(receiving)) = (&mut self.taking, &self.receiving[STATE])
            && taking.tick(self.tick, receiving, notices)
        {
            self.abort_state();
        }
    }

    pub fn advance(&mut self, now: Time, app: &mut AppPort) {
        if let Some(messages) = &mut self.messages {
            messages.commit(self.limit);
        }
        if let (Some(giving), Some(sending)) = (&mut self.giving, &mut self.sending[STATE])
            && giving.advance(sending, self.ring_size, app)
        {
            self.stop_giving();
        }
        for sending in self.sending.iter_mut().flatten() {
            self.ping |= sending.advance(now, self.path.mtu.size, self.ceiling, self.path.pace(self.tick));
        }
        if let (Some(taking), Some(receiving)) = (&mut self.taking, &mut self.receiving[STATE]) {
            taking.advance(receiving, &mut app.notices);
        }
        for receiving in self.receiving.iter_mut().flatten() {
            receiving.advance(now);
        }
    }

    /// When there is next something to transmit, unless it is a ping.
    fn due(&self, now: Time) -> Time {
        let owes = self.ping || self.probe || !self.repairs.owed.is_empty();
        let first = if owes || self.sending.iter().flatten().any(SendingPipe::has_data) { now } else { Time::NEVER };
        self.receiving.iter().flatten().map(ReceivingPipe::deadline).fold(first, Time::min)
    }

    pub fn deadline(&self, now: Time) -> Time {
        self.sending.iter().flatten().map(|sending| sending.watchdog.retry.at).fold(self.due(now), Time::min)
    }

    /// Returns whether it sent new bytes of a pipe.
    pub fn transmit(&mut self, now: Time, link: &mut Link, out: &mut dyn Outlet) -> bool {
        if self.due(now) > now {
            return false;
        }
        let sent_before = self.sent();
        let (label, pace) = (self.label(), self.path.pace(self.tick));
        if std::mem::take(&mut self.probe) {
            self.path.probe_sizes(now, link, out, label);
            self.ping = true;
        }
        let out = &mut Splitter { out, singly: self.path.bursts.are_lost };
        let (path, tally) = (&self.path, &*self.tally);
        link.burst(out, (label, Route::one(&path.address), path.mtu.size), |burst| {
            let (repaired, pong) =
                self.repairs.serve(PEER, burst, |pipe| Some(&self.sending[pipe.index()].as_ref()?.log));
            tally.repair_bytes.add(repaired);
            for (pipe, receiving) in open_pipes(&mut self.receiving) {
                receiving.write_ack(pipe, burst);
                if receiving.log.fetch.deadline() <= now {
                    receiving.log.fetch.write_request(now, pace, pipe, burst, tally);
                    self.ping = true;
                }
            }
            let talks = self.ping || pong.is_some();
            for (pipe, sending) in open_pipes(&mut self.sending) {
                // A ping or pong that shared a datagram with new bytes would be lost where full ones are.
                match (talks, pipe.index()) {
                    (true, _) => _ = burst.put(Tag::Acks, &sending.flow.tail(Rank(pipe.0 + TAIL)), &[]),
                    (false, STATE) => tally.state_bytes.add(sending.flow.write_data(now, pipe, &sending.log, burst)),
                    (false, _) => tally.direct_bytes.add(sending.flow.write_data(now, pipe, &sending.log, burst)),
                }
            }
            if let Some(ping) = pong {
                burst.put(Tag::Pong, &path.pong(ping), &[]);
            }
            if std::mem::take(&mut self.ping) {
                burst.put(Tag::Ping, &U64::new(now.0), &[]);
            }
        });
        self.sent() > sent_before
    }

    /// How many bytes of its pipes have been transmitted.
    fn sent(&self) -> u64 {
        self.sending.iter().flatten().map(|pipe| pipe.flow.sent().0).sum()
    }
}

/// The pipes of one direction that are open, each with its name in datagrams.
fn open_pipes<T>(pipes: &mut [Option<T>; 2]) -> impl Iterator<Item = (Rank, &mut T)> {
    Rank::all(2).zip(pipes).filter_map(|(name, pipe)| Some((name, pipe.as_mut()?)))
}
