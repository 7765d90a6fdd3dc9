//! A channel: reliable unicast between two incarnations, outside any view's order.
//!
//! It has two pipes each way, one of [messages](ChannelMessage) and one of state. Its datagrams name their receiver where others
//! name a lineage, so that one cannot be replayed on another channel.

mod messages;
mod peers;
mod pipe;
mod state;
mod unicast;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use vcast_ringbuf::Reader;

use messages::MessageWriter;
pub use peers::Peers;
use pipe::PEER;
pub use pipe::{ReceivingPipe, SendingPipe};
pub use state::Giving;
use state::{Ends, Taking};
pub use unicast::{Content, Turn, Unicast};

use super::app::{AppPort, Recipient, StateSource, Transfer};
use super::audit::{Mark, Rule, obey, reach};
use super::endpoint::Endpoint;
use super::link::{Link, Outlet};
use super::notice::Notices;
use super::path::Path;
use super::rings::{Ring, ring};
use super::time::Time;
use vcast_wire::channel_message::{self, ChannelMessage};
use vcast_wire::chunk::{Ack, Chunk};
use vcast_wire::control::{Member, Profile};
use vcast_wire::frame::Kind;
use vcast_wire::ids::{LineageId, Position, Rank, ViewId};

const MESSAGES: usize = 0;
const STATE: usize = 1;
/// An acknowledgement whose log is a pipe's number plus this says how far the sender has transmitted.
const TAIL: u8 = 2;

pub struct Channel {
    pub unicast: Unicast,
    /// The lineage of this member's view, on a channel to another member.
    lineage: Option<LineageId>,
    /// Ticks since the peer was heard.
    pub quiet: u32,
    /// Messages past this are not sent yet.
    pub limit: Position,
    ring_size: usize,
    tick: Duration,
    messages: Option<MessageWriter>,
    /// The shorter `slow_timeout` of the two ends.
    slow_timeout: Duration,
    giving: Option<Giving>,
    taking: Option<Taking>,
    sending: [Option<SendingPipe>; 2],
    receiving: [Option<ReceivingPipe>; 2],
}

impl Channel {
    pub fn new(peer: &Profile, endpoint: &Endpoint) -> Self {
        let settings = &endpoint.settings;
        Self {
            unicast: Unicast::new(Path::new(peer, settings), peer.buffer, settings),
            lineage: None,
            quiet: 0,
            limit: Position(u64::MAX),
            ring_size: settings.ring_size,
            tick: settings.tick(),
            messages: None,
            slow_timeout: settings.slow_timeout.min(peer.slow_timeout()),
            giving: None,
            taking: None,
            sending: [None, None],
            receiving: [None, None],
        }
    }

    pub fn peer(&self) -> &Member {
        &self.unicast.path.member
    }

    pub fn address(&self) -> SocketAddr {
        self.unicast.path.address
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
        self.unicast.probe = true;
        Ok(())
    }

    /// Makes the ring for messages from the peer, and returns a reader with which the application can share them.
    pub fn expect_messages(&mut self) -> io::Result<Reader> {
        let (pipe, reader) = ReceivingPipe::new(self.message_room())?;
        self.receiving[MESSAGES] = Some(pipe);
        Ok(reader)
    }

    /// Sends a message. Without the memory for a ring it is lost, and the call that it is about times out.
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
        self.unicast.probe = true;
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
                    sending.on_nak(now, ranges, self.unicast.path.mtu.size);
                    self.unicast.request(log, ranges);
                }
            }
            chunk => {
                if let Some(pinged) = self.unicast.on_chunk(now, len, chunk, |warning| app.notices.warn(warning)) {
                    for receiving in self.receiving.iter_mut().flatten() {
                        receiving.log.fetch.answered(now, pinged, self.unicast.pace());
                    }
                }
            }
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
        if self.is_drained()
            && let Some(messages) = &mut self.messages
        {
            messages.free_spares();
        }
        let pipes = || self.sending.iter().flatten();
        self.unicast.plan_probes(pipes().any(SendingPipe::is_stuck), !pipes().all(SendingPipe::is_drained));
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
            self.unicast.advance(now, sending);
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
        let owes = self.unicast.is_owing();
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
        let label = self.label();
        let pipes = &mut Pipes { sending: &mut self.sending, receiving: &mut self.receiving };
        self.unicast.transmit(now, label, link, out, pipes);
        self.sent() > sent_before
    }

    /// How many bytes of its pipes have been transmitted.
    fn sent(&self) -> u64 {
        self.sending.iter().flatten().map(|pipe| pipe.flow.sent().0).sum()
    }
}

/// What a channel sends.
struct Pipes<'a> {
    sending: &'a mut [Option<SendingPipe>; 2],
    receiving: &'a mut [Option<ReceivingPipe>; 2],
}

impl Content for Pipes<'_> {
    fn read(&self, name: Rank, from: Position, to: Position) -> &[u8] {
        self.sending[name.index()].as_ref().map_or(&[], |pipe| pipe.log.read(from, to))
    }

    fn write(&mut self, turn: &mut Turn<'_, '_>) {
        for (name, pipe) in open_pipes(self.receiving) {
            turn.receiving(name, pipe);
        }
        for (name, pipe) in open_pipes(self.sending) {
            if turn.takes_data() {
                let counter = if name.index() == STATE { &turn.tally.state_bytes } else { &turn.tally.direct_bytes };
                counter.add(turn.data(name, pipe));
            } else {
                turn.tail(Rank(name.0 + TAIL), pipe);
            }
        }
    }
}

/// The pipes of one direction that are open, each with its name in datagrams.
fn open_pipes<T>(pipes: &mut [Option<T>; 2]) -> impl Iterator<Item = (Rank, &mut T)> {
    Rank::all(2).zip(pipes).filter_map(|(name, pipe)| Some((name, pipe.as_mut()?)))
}
