//! Requests and replies. A request is a frame of its caller's log. A reply goes by channel to the member that collects
//! it, but that of a responsible member goes in its log, so that all agree on whether the work is done.

mod collector;
mod records;
mod relay;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use collector::Collector;
use records::{Record, Records, responsible};
pub use relay::Relay;

use super::app::{AppPort, CallQueue, Replies};
use super::audit::{Mark, Rule, obey, reach};
use super::channel::Peers;
use super::endpoint::Endpoint;
use super::notice::{Notice, Run};
use super::report::{Batch, GroupView, Reply, Request, Token, View};
use super::time::Time;
use vcast_wire::channel_message::{self, CallHeader, ChannelMessage, Collect, Key, Outcome, Relayed, RequestHeader};
use vcast_wire::control::Member;
use vcast_wire::frame;
use vcast_wire::ids::Incarnation;

/// Stands for this process among callers, since it may take a new incarnation before its first view.
pub const OWN: Incarnation = Incarnation([0; 16]);

/// The engine's side of a member's calls.
pub struct CallServer {
    pub call_queue: Arc<CallQueue>,
    pub collector: Collector,
    records: Records,
    /// Replies that are on their way to a channel.
    replies: Replies,
    /// The clients' calls whose frames this member wrote and has now seen delivered, each with its attempt.
    pub relayed: Vec<(Key, u32)>,
    serials: Serials,
}

/// Numbers the requests that a member is handed, through all its lives.
#[derive(Clone, Copy, Default)]
struct Serials(u32);

impl Serials {
    fn next(&mut self) -> u32 {
        self.0 = (self.0 + 1) % (1 << 31);
        self.0
    }
}

impl CallServer {
    pub fn new(call_queue: Arc<CallQueue>) -> Self {
        let (collector, records, replies, relayed, serials) = Default::default();
        Self { call_queue, collector, records, replies, relayed, serials }
    }

    /// Opens the calls that the application has made. Their frames are committed only after they are posted.
    pub fn take_calls(&mut self, now: Time, app: &AppPort) {
        for call in self.call_queue.take_calls() {
            self.collector.open(now, &app.group, OWN, call.header, call.weight);
            if call.life != app.life.number {
                self.collector.end(Key { caller: OWN, id: call.header.id }, Outcome::InDoubt);
            }
        }
    }

    /// Times calls out, and gives the application the answers to its own.
    pub fn answer(&mut self, now: Time, app: &mut AppPort) {
        self.collector.expire(now);
        for (_, answer) in self.collector.ended.extract_if(.., |(caller, _)| *caller == OWN) {
            app.notices.push(Notice::Answer(answer));
        }
    }

    pub fn end_life(&mut self, now: Time, app: &mut AppPort) {
        self.take_calls(now, app);
        self.collector.abandon(|_| true);
        self.answer(now, app);
        *self = Self { serials: self.serials, ..Self::new(self.call_queue.clone()) };
    }

    pub fn tick(&mut self, now: Time) {
        self.records.expire(now);
    }

    pub fn is_drained(&self) -> bool {
        self.replies.first().is_none() && !self.call_queue.has_replies()
    }

    /// Puts the application's replies on their way, and collects those that have come.
    pub fn exchange(&mut self, endpoint: &Endpoint, app: &mut AppPort, view: &GroupView, peers: &mut Peers) {
        for channel in &mut peers.channels {
            let mut from = None;
            while let Some((ChannelMessage::Reply(key), bytes, _)) = channel.take_message() {
                let bytes = bytes.to_vec();
                self.collect(endpoint, key, from.get_or_insert_with(|| channel.peer().clone()), bytes);
            }
        }
        if self.replies.first().is_none() && self.call_queue.take_replies(&mut self.replies) {
            app.announce_writable();
        }
        let mut replies = std::mem::take(&mut self.replies);
        while let Some((token, bytes)) = replies.first()
            && (token.life != app.life.id || self.send(endpoint, view, peers, token.key, bytes))
        {
            replies.remove_first();
        }
        self.replies = replies;
    }

    /// Sends a reply to whoever collects it. Returns false if it must wait for room.
    fn send(&mut self, endpoint: &Endpoint, view: &GroupView, peers: &mut Peers, key: Key, bytes: &[u8]) -> bool {
        let contact = self.records.client(key.caller).map(|client| client.contact.1);
        match contact.unwrap_or(key.caller) {
            to if to == endpoint.id => self.collect(endpoint, key, view.me(), bytes.to_vec()),
            to => match peers.channel(&view.decision, to, endpoint) {
                Some(channel) if channel.is_backed_up() => return false,
                Some(channel) => channel.post(&ChannelMessage::Reply(key), bytes),
                None => {}
            },
        }
        if contact.is_some() {
            self.remember(endpoint, key, view.me(), bytes);
        }
        true
    }

    fn collect(&mut self, endpoint: &Endpoint, key: Key, from: &Member, bytes: Vec<u8>) {
        self.collector.on_reply(own(endpoint, key), from, bytes);
    }

    fn remember(&mut self, endpoint: &Endpoint, key: Key, from: &Member, bytes: &[u8]) {
        if let Some(record) = self.records.remove(key).filter(|_| self.records.client(key.caller).is_some()) {
            let reply = record.reply.or_else(|| Some(Reply { from: from.clone(), bytes: bytes.to_vec() }));
            self.records.insert(key, Record { work: None, reply, ..record }, endpoint.settings.backlog);
        }
    }

    /// Takes in the `frames` of a run of calls, and returns the requests among them that are to be handed over.
    pub fn on_run(
        &mut self,
        now: Time,
        endpoint: &Endpoint,
        app: &AppPort,
        view: &GroupView,
        run: &Run,
        frames: &[u8],
    ) -> Vec<Request> {
        let (sender, mut requests, mut rest, mut own) = (view.decision.member(run.log), Vec::new(), frames, None);
        let batch = |caller, bytes: &[u8]| {
            Arc::new(Batch {
                view: View::of_group(view.clone()),
                caller,
                order: run.order,
                life: app.life.id,
                bytes: bytes.into(),
            })
        };
        self.take_calls(now, app);
        while let Some((_, body, after)) = frame::split(rest) {
            rest = after;
            match channel_message::decode(body) {
                Some((CallHeader::Request(header, None), bytes)) => {
                    let (all, end) =
                        (own.get_or_insert_with(|| batch(sender.clone(), frames)), frames.len() - rest.len());
                    requests.push(self.admit(
                        now,
                        endpoint,
                        (view, sender),
                        header,
                        all.clone(),
                        end - bytes.len()..end,
                    ));
                }
                Some((CallHeader::Request(header, Some(relayed)), bytes)) => {
                    if self.on_relayed(endpoint, app, view, sender.incarnation(), header.id, &relayed) {
                        requests.push(self.admit(
                            now,
                            endpoint,
                            (view, sender),
                            header,
                            batch(relayed.client, bytes),
                            0..bytes.len(),
                        ));
                    }
                }
                Some((CallHeader::Done(key), bytes)) => {
                    self.remember(endpoint, key, sender, bytes);
                    self.collect(endpoint, key, sender, bytes.to_vec());
                }
                Some((CallHeader::Unknown, _)) => {}
                None => app.shared.tally.malformed.add(1),
            }
        }
        requests
    }

    /// Returns whether the request is new. For one that is not, the replies go to its new contact.
    fn on_relayed(
        &mut self,
        endpoint: &Endpoint,
        app: &AppPort,
        view: &GroupView,
        contact: Incarnation,
        id: u64,
        relayed: &Relayed,
    ) -> bool {
        let (key, contact) = (Key { caller: relayed.client.incarnation(), id }, (relayed.attempt, contact));
        if relayed.view != view.decision.id().number && obey(Rule::RelayInOneView) {
            return false;
        }
        self.relayed.extend((contact.1 == endpoint.id).then_some((key, relayed.attempt)));
        // A retry says nothing of the client's later requests, so it is no way to learn of a client.
        let known = !relayed.again || self.records.client(key.caller).is_some() || !obey(Rule::RetryTeachesNothing);
        if known && self.records.on_relayed(key, contact, relayed.low, relayed.view) && !relayed.again {
            return true;
        }
        reach(Mark::RetryRecognised);
        let Some(Record { asked, reply, .. }) = self.records.get(key) else {
            self.collector.end(key, Outcome::InDoubt);
            return false;
        };
        if let Some(Reply { from, bytes }) = reply {
            self.collector.on_reply(key, from, bytes.clone());
            if from.incarnation() == endpoint.id && contact.1 != endpoint.id {
                self.replies.push(Token { key, life: app.life.id, shared: false, serial: 0 }, bytes);
            }
        }
        self.collector.on_delivery(key, asked, &view.decision);
        false
    }

    fn admit(
        &mut self,
        now: Time,
        endpoint: &Endpoint,
        (view, sender): (&GroupView, &Member),
        header: RequestHeader,
        batch: Arc<Batch>,
        bytes: Range<usize>,
    ) -> Request {
        let RequestHeader { id, collect, timeout } = header;
        let (key, shared) = (Key { caller: batch.caller.incarnation(), id }, collect == Collect::Responsible);
        let responsible = shared.then(|| responsible(key, &view.decision, &view.decision)).flatten();
        let request = Request { batch, bytes, id, collect, responsible, takeover: false, serial: self.serials.next() };
        let for_client = key.caller != sender.incarnation();
        if shared || for_client {
            let (expires, work) = (now + Duration::from_millis(timeout.into()), shared.then(|| request.moved_to(view)));
            self.records.insert(
                key,
                Record { asked: view.decision.clone(), expires, work, reply: None },
                endpoint.settings.backlog,
            );
        }
        if sender.incarnation() == endpoint.id || for_client {
            self.collector.on_delivery(own(endpoint, key), &view.decision, &view.decision);
        }
        request
    }

    /// Follows the notice of `view`.
    pub fn on_view(&mut self, app: &mut AppPort, view: &GroupView) {
        self.records.since.get_or_insert(view.decision.id().number);
        self.collector.on_view(&view.decision);
        let mut taken = Vec::new();
        for (work, asked) in self.records.work() {
            let was_mine = work.is_mine();
            *work =
                Request { responsible: responsible(work.token().key, asked, &view.decision), ..work.moved_to(view) };
            if work.is_mine() && !was_mine {
                reach(Mark::TookOver);
                taken.push(Request { takeover: true, serial: self.serials.next(), ..work.clone() });
            }
        }
        if !taken.is_empty() {
            app.notices.push(Notice::Requests(None, taken));
        }
    }
}

fn own(endpoint: &Endpoint, key: Key) -> Key {
    if key.caller == endpoint.id { Key { caller: OWN, ..key } } else { key }
}
