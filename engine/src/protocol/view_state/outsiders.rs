//! The clients and listeners that a member hosts. None of them can hold it up: one that lags is dismissed.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use crate::protocol::app::{AppPort, Recipient};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::calls::{CallServer, Ended, Relay};
use crate::protocol::channel::{Channel, Giving};
use crate::protocol::context::Context;
use crate::protocol::link::Route;
use crate::protocol::notice::{Notice, Run};
use crate::protocol::report::{GroupView, RequestRun};
use crate::protocol::rings::ring;
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::Time;
use vcast_wire::channel_message::ChannelMessage;
use vcast_wire::control::{Attachment, Control, Dismissal, Profile, new_member};
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};
use vcast_wire::ids::{Incarnation, Position, ViewId};

/// The most that one member hosts.
const MAX_OUTSIDERS: usize = 256;
/// How many times the size of its own ring a listener may fall behind by.
const LISTENER_SLACK: usize = 4;
/// How soon the engine looks again for an outbox that the application was using.
const RETRY: Duration = Duration::from_micros(20);

enum OutsiderKind {
    Client(Box<Relay>),
    Listener(VecDeque<Hold>),
}

/// A listener's messages from the position `from` on are held back until this many `runs` are stable.
struct Hold {
    runs: u64,
    from: Position,
}

/// An outsider that was dismissed this many `ticks` ago.
struct Dismissed {
    id: Incarnation,
    why: Dismissal,
    ticks: u32,
}

struct Outsider {
    channel: Channel,
    kind: OutsiderKind,
    /// The ticks of silence after which it is dismissed.
    patience: u32,
}

impl Outsider {
    fn is_client(&self, id: Incarnation) -> bool {
        matches!(&self.kind, OutsiderKind::Client(relay) if relay.client.incarnation() == id)
    }
}

#[derive(Default)]
pub struct Outsiders {
    outsiders: Vec<Outsider>,
    /// Those that were dismissed, until their requests to attach have all expired.
    gone: VecDeque<Dismissed>,
    retry: Option<Time>,
}

impl Outsiders {
    pub fn has_room(&self) -> bool {
        self.outsiders.len() + self.gone.len() < MAX_OUTSIDERS
    }

    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.outsiders.iter().map(|outsider| &outsider.channel)
    }

    pub fn channels_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.outsiders.iter_mut().map(|outsider| &mut outsider.channel)
    }

    pub fn dismissal(&self, id: Incarnation) -> Option<Dismissal> {
        self.gone.iter().find(|gone| gone.id == id).map(|gone| gone.why)
    }

    /// Takes an outsider in after the first `queued` runs of this member's life.
    pub fn admit(
        &mut self,
        cx: &mut Context,
        view: &GroupView,
        who: &Profile,
        attachment: Attachment,
        queued: u64,
    ) -> io::Result<()> {
        if self.dismissal(who.member.incarnation()).is_some()
            || self.channels().any(|channel| *channel.peer() == who.member)
        {
            return Ok(());
        }
        let mut channel = Channel::new(who, &cx.endpoint);
        channel.open_messages(if attachment.client.is_some() { 1 } else { LISTENER_SLACK })?;
        let kind = match attachment.client {
            Some(id) => {
                self.dismiss(cx, Dismissal::Gone, |outsider| outsider.is_client(id));
                if let Some(call_server) = &mut cx.call_server {
                    // The client sends its open calls again.
                    call_server.collector.abandon(|key| key.caller == id);
                    self.conclude(call_server);
                }
                OutsiderKind::Client(Box::new(Relay::new(
                    new_member(id, who.member.name()),
                    attachment.attempt,
                    view.decision.clone(),
                    cx.endpoint.settings.ring_size,
                )))
            }
            None => OutsiderKind::Listener([Hold { runs: queued, from: Position(0) }].into()),
        };
        if attachment.client.is_none() && who.stateful {
            let source =
                channel.give(ring(cx.endpoint.settings.ring_size, 0)?, Recipient::Listener, &cx.endpoint, &cx.app);
            cx.app.notices.push(Notice::StateRequest(Box::new(source)));
        }
        channel.post(&ChannelMessage::View(view.decision.clone()), &[]);
        // An idle outsider is heard only when it pings, which it does by its own ticks.
        let ticks_per_tick = who.tick.div_ceil(cx.profile().tick.max(1)).max(1);
        self.outsiders.push(Outsider { channel, kind, patience: TICKS_TO_SUSPECT.saturating_mul(ticks_per_tick) });
        Ok(())
    }

    fn dismiss(&mut self, cx: &mut Context, why: Dismissal, test: impl Fn(&Outsider) -> bool) {
        for Outsider { channel, .. } in self.outsiders.extract_if(.., |outsider| test(outsider)) {
            cx.endpoint.link.post_in(channel.label(), Route::one(&channel.address()), &Control::Dismissed(why));
            self.gone.push_back(Dismissed { id: channel.peer().incarnation(), why, ticks: 0 });
        }
    }

    pub fn dismiss_all(&mut self, cx: &mut Context) {
        self.dismiss(cx, Dismissal::Gone, |_| true);
    }

    pub fn on_goodbye(&mut self, cx: &mut Context, id: Incarnation) {
        self.dismiss(cx, Dismissal::Gone, |outsider| outsider.channel.peer().incarnation() == id);
    }

    pub fn tick(&mut self, cx: &mut Context) {
        for gone in &mut self.gone {
            gone.ticks += 1;
        }
        self.gone.retain(|gone| gone.ticks < 2 * TICKS_TO_SUSPECT);
        self.dismiss(cx, Dismissal::Behind, |outsider| {
            outsider.channel.quiet >= outsider.patience || outsider.channel.giving().is_some_and(Giving::is_unread)
        });
    }

    pub fn serves(&self, client: Incarnation) -> bool {
        self.outsiders.iter().any(|outsider| outsider.is_client(client))
    }

    fn has_listeners(&self) -> bool {
        self.outsiders.iter().any(|outsider| matches!(outsider.kind, OutsiderKind::Listener(_)))
    }

    /// Gives the listeners the `frames` of the run that has `number` in this member's life.
    pub fn on_run(&mut self, number: u64, run: &Run, frames: &[u8]) {
        for Outsider { channel, kind, .. } in
            self.outsiders.iter_mut().filter(|outsider| !outsider.channel.is_backed_up())
        {
            if let OutsiderKind::Listener(holds) = kind {
                holds.push_back(Hold { runs: number + 1, from: channel.tail() });
                channel.post(&ChannelMessage::Run { log: run.log, order: run.order, sent_in: run.sent_in }, frames);
            }
        }
    }

    /// To a listener, a request is a message.
    pub fn on_requests(&mut self, number: u64, run: &Run, requests: &[RequestRun]) {
        if self.has_listeners() && !requests.is_empty() {
            let mut frames = Vec::new();
            for request in requests.iter().cloned().flatten() {
                let (start, bytes) = (frames.len(), request.bytes());
                frames.resize(start + PREFIX_LEN + bytes.len(), 0);
                Prefix::new(Kind::Message(run.order), bytes.len()).write(&mut frames[start..]).copy_from_slice(bytes);
            }
            self.on_run(number, run, &frames);
        }
    }

    pub fn on_view(&mut self, view: &GroupView, call_server: Option<&mut CallServer>) {
        if let Some(call_server) = call_server {
            self.conclude(call_server);
        }
        for Outsider { channel, kind, .. } in &mut self.outsiders {
            channel.post(&ChannelMessage::View(view.decision.clone()), &[]);
            if let OutsiderKind::Client(relay) = kind {
                relay.on_view(view);
            }
        }
    }

    fn relays(&mut self) -> impl Iterator<Item = (&mut Relay, &mut Channel)> {
        self.outsiders.iter_mut().filter_map(|Outsider { channel, kind, .. }| match kind {
            OutsiderKind::Client(relay) => Some((relay.as_mut(), channel)),
            OutsiderKind::Listener(_) => None,
        })
    }

    /// Writes what the engine sends through this member's log: responsible replies, and the clients' new requests.
    pub fn write(&mut self, now: Time, view: &GroupView, call_server: &mut CallServer, app: &AppPort) {
        self.retry = None;
        for (relay, channel) in self.relays() {
            relay.take(now, channel, call_server);
        }
        let has_requests = self.relays().any(|(relay, _)| relay.has_unwritten());
        if !has_requests && app.shared.replies.is_unused() {
            return;
        }
        let call_queue = call_server.call_queue.clone();
        let Some(mut log) = call_queue.try_log() else {
            self.retry = Some(now + RETRY);
            return;
        };
        if log.write_replies(app.life.id) && has_requests {
            for (relay, _) in self.relays() {
                relay.write(&mut log.outbox, call_server, view);
            }
            // They take turns at being first to the room in the log.
            self.outsiders.rotate_left(1);
        }
    }

    /// Tells each relay and its client what has become of their calls.
    pub fn conclude(&mut self, call_server: &mut CallServer) {
        // Both lists come in runs of one client, so the last relay is tried before any search.
        let mut place = 0;
        for (key, attempt) in call_server.relayed.drain(..) {
            if let Some((relay, _)) = self.relay_of(key.caller, &mut place) {
                relay.on_delivery(key.id, attempt);
            }
        }
        let mut has_told = false;
        for (Ended { caller, conclusion, .. }, replies) in call_server.collector.ended_for_clients.drain() {
            if let Some((relay, channel)) = self.relay_of(caller, &mut place) {
                relay.on_answer(channel, conclusion, replies);
                has_told = true;
            }
        }
        if has_told {
            for (relay, channel) in self.relays() {
                relay.post_collected(channel);
            }
        }
    }

    /// The relay of `client`. `place` is where to look first, and becomes where it is.
    #[inline]
    fn relay_of(&mut self, client: Incarnation, place: &mut usize) -> Option<(&mut Relay, &mut Channel)> {
        if !self.outsiders.get(*place).is_some_and(|outsider| outsider.is_client(client)) {
            *place = self.outsiders.iter().position(|outsider| outsider.is_client(client))?;
        }
        let Outsider { channel, kind: OutsiderKind::Client(relay), .. } = &mut self.outsiders[*place] else {
            return None;
        };
        Some((relay, channel))
    }

    /// Answers the clients that are leaving. Of this member's life, `queued` runs are delivered and `stable` are stable.
    pub fn confirm_flushes(&mut self, queued: u64, stable: u64) {
        for (relay, channel) in self.relays() {
            relay.confirm_flush(channel, queued, stable);
        }
    }

    /// Lets the listeners have the first `stable` runs of this member's life, which no failure can undo.
    pub fn advance(&mut self, cx: &mut Context, stable: u64) {
        let backlog = cx.endpoint.settings.backlog;
        let behind = |outsider: &Outsider| {
            outsider.channel.overflow() > if matches!(outsider.kind, OutsiderKind::Client(_)) { backlog } else { 0 }
        };
        if self.outsiders.iter().any(behind) {
            reach(Mark::ListenerBehind);
            self.dismiss(cx, Dismissal::Behind, behind);
        }
        for Outsider { channel, kind, .. } in &mut self.outsiders {
            if let OutsiderKind::Listener(holds) = kind {
                let passed = holds.partition_point(|hold| hold.runs <= stable || !obey(Rule::ListenersGetStable));
                holds.drain(..passed);
                channel.limit = holds.front().map_or(Position(u64::MAX), |hold| hold.from);
            }
        }
    }

    pub fn deadline(&self) -> Time {
        self.retry.unwrap_or(Time::NEVER)
    }
}

/// Tells a process that writes on a channel which has ended why it has.
pub fn remind(cx: &mut Context, outsider: Incarnation, address: std::net::SocketAddr, why: Dismissal) {
    cx.endpoint.link.post_in(ViewId::of_channel_to(outsider, None), Route::one(&address), &Control::Dismissed(why));
}
