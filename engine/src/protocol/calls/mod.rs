//! Requests and replies. A request is a frame of its caller's log. A reply goes by channel to the member that collects
//! it, but that of a responsible member goes in its log, so that all agree on whether the work is done.

mod collector;
mod numbered;
mod records;
mod relay;
mod spares;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use collector::Collector;
pub use numbered::Numbered;
use records::{Record, Records, Stage, responsible};
pub use relay::Relay;
pub use spares::Spares;

use super::app::{AppPort, CallQueue, PostedCalls, Replies};
use super::audit::{Mark, Rule, obey, reach};
use super::channel::Peers;
use super::endpoint::Endpoint;
use super::notice::{Notice, Run};
use super::report::{Batch, GroupView, Request, Token, View};
use super::time::Time;
use vcast_wire::channel_message::{
    self, CallHeader, ChannelMessage, Collect, Key, Outcome, Relayed, RequestHeader, read_relayed,
};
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
    /// The buffer that is exchanged for the application's calls. It is empty between those times.
    posted: PostedCalls,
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
        let (collector, records, replies, relayed, serials, posted) = Default::default();
        Self { call_queue, collector, records, replies, relayed, serials, posted }
    }

    /// Opens the calls that the application has made. Their frames are committed only after they are posted.
    pub fn take_calls(&mut self, now: Time, app: &AppPort) {
        self.call_queue.take_calls(&mut self.posted);
        self.posted.drain(|call, _| {
            self.collector.open(now, OWN, call.header, call.weight, call.promise);
            if call.life != app.life.number {
                self.collector.end(Key { caller: OWN, id: call.header.id }, Outcome::InDoubt);
            }
        });
    }

    /// Times calls out, and gives the application the answers to its own.
    pub fn answer(&mut self, now: Time, app: &mut AppPort) {
        self.collector.expire(now);
        self.collector
            .drain(|caller| caller == OWN, |_, conclusion, replies, promise| app.answer(conclusion, replies, promise));
    }

    pub fn end_life(&mut self, now: Time, app: &mut AppPort) {
        self.take_calls(now, app);
        self.collector.abandon(|_| true);
        self.answer(now, app);
        (self.collector, self.records, self.replies, self.relayed) = Default::default();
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
            let Some(from) = channel.has_messages().then(|| channel.peer().clone()) else { continue };
            while let Some((ChannelMessage::Reply(key), bytes, _)) = channel.take_message() {
                self.collect(endpoint, key, &from, bytes);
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
            to if to == endpoint.id => self.collect(endpoint, key, view.me(), bytes),
            to => match peers.channel(&view.decision, to, endpoint) {
                Some(channel) if channel.is_backed_up() => return false,
                Some(channel) => channel.post(&ChannelMessage::Reply(key), bytes),
                None => {}
            },
        }
        if contact.is_some() {
            self.records.on_reply(key, view.me(), bytes, endpoint.settings.backlog);
        }
        true
    }

    fn collect(&mut self, endpoint: &Endpoint, key: Key, from: &Member, bytes: &[u8]) {
        self.collector.on_reply(own(endpoint, key), from, bytes);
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
                Some((CallHeader::Request(header), bytes)) => {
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
                Some((CallHeader::Relayed(relayed), run)) => {
                    if relayed.view != view.decision.id().number && obey(Rule::RelayInOneView) {
                        continue;
                    }
                    requests.reserve(read_relayed(run).count());
                    let (delivered, mut all) = (self.on_relayed(endpoint, sender.incarnation(), &relayed, run), None);
                    for (header, bytes) in read_relayed(run) {
                        if header.id > delivered && !relayed.again {
                            let all = all.get_or_insert_with(|| batch(relayed.client.clone(), run)).clone();
                            requests.push(self.admit(now, endpoint, (view, sender), header, all, bytes));
                        } else {
                            let key = Key { caller: relayed.client.incarnation(), id: header.id };
                            self.on_retry(endpoint, app, view, sender.incarnation(), key);
                        }
                    }
                }
                Some((CallHeader::Done(key), bytes)) => {
                    self.records.on_reply(key, sender, bytes, endpoint.settings.backlog);
                    self.collect(endpoint, key, sender, bytes);
                }
                Some((CallHeader::Unknown, _)) => {}
                None => app.shared.tally.malformed.add(1),
            }
        }
        requests
    }

    /// Notes a `run` of requests that `contact` has relayed. Returns the client's latest request that is not new.
    fn on_relayed(&mut self, endpoint: &Endpoint, contact: Incarnation, relayed: &Relayed, run: &[u8]) -> u64 {
        let caller = relayed.client.incarnation();
        let keys = read_relayed(run).map(|(header, _)| Key { caller, id: header.id });
        if contact == endpoint.id {
            self.relayed.extend(keys.clone().map(|key| (key, relayed.attempt)));
        }
        // A retry says nothing of the client's later requests, so it is no way to learn of a client.
        let known = !relayed.again || self.records.client(caller).is_some() || !obey(Rule::RetryTeachesNothing);
        match keys.max_by_key(|key| key.id).filter(|_| known) {
            Some(last) => self.records.on_relayed(last, (relayed.attempt, contact), relayed.low, relayed.view),
            None => u64::MAX,
        }
    }

    /// Has the replies to a request that was delivered before go to the client's new `contact`.
    fn on_retry(&mut self, endpoint: &Endpoint, app: &AppPort, view: &GroupView, contact: Incarnation, key: Key) {
        reach(Mark::RetryRecognised);
        let Some(Record { asked, stage, .. }) = self.records.get(key) else {
            return self.collector.end(key, Outcome::InDoubt);
        };
        if let Stage::Replied(rank, bytes) = stage {
            let from = asked.member(*rank);
            self.collector.on_reply(key, from, bytes);
            if from.incarnation() == endpoint.id && contact != endpoint.id {
                self.replies.push(Token { key, life: app.life.id, shared: false, serial: 0 }, bytes);
            }
        }
        self.collector.on_delivery(key, asked, &view.decision);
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
            let expires = now + Duration::from_millis(timeout.into());
            let stage = if shared { Stage::Work(request.clone()) } else { Stage::Asked };
            let record = Record { asked: view.decision.clone(), expires, is_for_client: for_client, stage };
            self.records.insert(key, record, endpoint.settings.backlog);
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

impl Drop for CallServer {
    /// Nobody may wait for ever for a call that the engine never took.
    fn drop(&mut self) {
        self.call_queue.shared.close();
        self.call_queue.take_calls(&mut self.posted);
    }
}

fn own(endpoint: &Endpoint, key: Key) -> Key {
    if key.caller == endpoint.id { Key { caller: OWN, ..key } } else { key }
}
