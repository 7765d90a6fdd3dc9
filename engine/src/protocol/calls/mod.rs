//! Requests and replies. A request is a frame of its caller's log. A reply goes by channel to the member that collects
//! it, but that of a responsible member goes in its log, so that all agree on whether the work is done.
//!
//! A client's requests travel and are remembered in *runs*: consecutive calls with one order, way to collect and
//! time-out. Replies travel in runs for one caller.

mod batches;
mod collector;
mod numbered;
mod records;
mod relay;

use std::sync::Arc;
use std::time::Duration;

use batches::Batches;
use collector::Collector;
pub use collector::Ended;
pub use numbered::Numbered;
use records::{Asked, Records, Remembered};
pub use relay::Relay;

use super::app::{AppPort, CallQueue, Outbox, Posted, Posts, ReplyQueue, weight};
use super::audit::{Mark, Rule, obey, reach};
use super::channel::Peers;
use super::endpoint::Endpoint;
use super::notice::{Notice, Run};
use super::report::{BatchHead, GroupView, RequestRun, Token, View, responsible};
use super::time::Time;
use vcast_wire::channel_message::{self, CallHeader, ChannelMessage, Collect, Key, Outcome, Relayed, RequestHeader};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::{self, measure_frames};
use vcast_wire::ids::Incarnation;
use vcast_wire::runs::{RUN_LEN, read_replies, write_request};

/// Stands for this process among callers, since it may take a new incarnation before its first view.
pub const OWN: Incarnation = Incarnation([0; 16]);

/// The engine's side of a member's calls.
pub struct CallServer {
    pub call_queue: Arc<CallQueue>,
    posted_calls: Posts<Posted>,
    posted_replies: Posts<Token>,
    pub collector: Collector,
    records: Records,
    /// The replies that are on their way to a channel.
    direct_replies: ReplyQueue,
    /// The first call of each run of a client that this member wrote and has now seen delivered, with its attempt.
    pub relayed: Vec<(Key, u32)>,
    /// The serial number of the next request that this member is handed. It counts through all its lives.
    serial: u32,
    /// What that was at the last tick.
    serial_at_tick: u32,
    batches: Batches,
    /// The view before the next.
    view: Option<Arc<Decision>>,
    /// Where the requests of a member, which each have a frame in its log, are gathered into a run.
    gathered: Vec<u8>,
}

/// The frames of calls that are being delivered.
pub struct Delivery<'a> {
    pub now: Time,
    pub endpoint: &'a Endpoint,
    pub life: u32,
    pub view: &'a GroupView,
    pub run: &'a Run,
}

impl Delivery<'_> {
    /// The member whose log they are in.
    fn sender(&self) -> &Member {
        self.view.decision.member(self.run.log)
    }
}

impl CallServer {
    pub fn new(outbox: Outbox, ring_size: usize) -> Self {
        let (call_queue, posted_calls, posted_replies) = CallQueue::of_member(outbox, ring_size);
        Self {
            direct_replies: ReplyQueue::new(call_queue.max_len()),
            call_queue,
            posted_calls,
            posted_replies,
            collector: Collector::default(),
            records: Records::default(),
            relayed: Vec::new(),
            serial: 0,
            serial_at_tick: 0,
            batches: Batches::default(),
            view: None,
            gathered: Vec::new(),
        }
    }

    /// Opens the calls that the application has made. Their frames are committed only after they are posted.
    pub fn take_calls(&mut self, now: Time, app: &AppPort) {
        self.posted_calls.drain(|id, Posted { collect, timeout, life, len, promise, .. }, _| {
            self.collector.open(now, OWN, RequestHeader { id, collect, timeout }, [(weight(len as usize), promise)]);
            if life != app.life.number {
                self.collector.end(Key { caller: OWN, id }, Outcome::InDoubt);
            }
        });
    }

    /// Queues the replies that the application has given, and that go by channel.
    pub fn take_replies(&mut self, app: &mut AppPort) {
        let mut dropped = 0;
        self.posted_replies.drain(|_, token, bytes| {
            if token.life != app.life.id {
                dropped += weight(bytes.len());
            } else {
                self.direct_replies.push(token.key, bytes, weight(bytes.len()));
            }
        });
        app.note_replies_sent(dropped);
    }

    /// Times calls out, and gives the application the answers to its own.
    pub fn answer(&mut self, now: Time, app: &mut AppPort) {
        self.collector.expire(now);
        for (Ended { conclusion, promise, .. }, replies) in self.collector.ended_own.drain() {
            app.answer(conclusion, replies, promise);
        }
    }

    /// Returns whether responsible replies that were accepted are lost with it.
    pub fn end_life(&mut self, now: Time, app: &mut AppPort) -> bool {
        self.take_calls(now, app);
        self.collector.abandon(|_| true);
        self.answer(now, app);
        self.take_replies(app);
        let loses_replies = self.call_queue.lock_log().is_some_and(|mut log| log.drop_replies(app.life.id));
        app.note_replies_sent(self.direct_replies.clear());
        (self.collector, self.records, self.relayed, self.view) = Default::default();
        loses_replies
    }

    /// Forgets the calls whose time is up, and frees the spare memory if no request has come since the last tick.
    pub fn tick(&mut self, now: Time) {
        self.records.expire(now);
        if std::mem::replace(&mut self.serial_at_tick, self.serial) == self.serial {
            (self.batches, self.gathered) = Default::default();
            self.records.free_spares();
            self.collector.free_spares();
            self.direct_replies.free_spares();
            self.call_queue.shared.pools.clear();
            if let Some(mut log) = self.call_queue.try_log() {
                log.free_spares();
            }
        }
    }

    /// Whether every reply that has been taken is in a channel, unless it is for the log.
    pub fn is_drained(&self) -> bool {
        self.direct_replies.is_empty()
    }

    /// Writes the responsible replies in the log, as far as that has room. Returns whether that was all.
    pub fn write_shared_replies(&self, app: &AppPort) -> bool {
        self.call_queue.lock_log().is_none_or(|mut log| log.write_replies(app.life.id))
    }

    /// Puts the direct replies on their way, and collects those that have come.
    pub fn exchange(&mut self, endpoint: &Endpoint, app: &mut AppPort, view: &GroupView, peers: &mut Peers) {
        self.take_replies(app);
        let Self { collector, records, direct_replies, .. } = self;
        for channel in &mut peers.channels {
            let Some(from) = channel.has_messages().then(|| channel.peer().clone()) else { continue };
            while let Some((ChannelMessage::Replies(first), run, _)) = channel.take_message() {
                collect(collector, endpoint, first, &from, run);
            }
        }
        app.note_replies_sent(direct_replies.send(|first, run| {
            let contact = records.client(first.caller).map(|client| client.contact.1);
            match contact.unwrap_or(first.caller) {
                to if to == endpoint.id => collect(collector, endpoint, first, view.me(), run),
                to => match peers.channel(&view.decision, to, endpoint) {
                    Some(channel) if channel.is_backed_up() => return false,
                    Some(channel) => channel.post(&ChannelMessage::Replies(first), run),
                    None => {}
                },
            }
            if contact.is_some() {
                record(records, endpoint, first, view.me(), run);
            }
            true
        }));
    }

    /// Takes in the `frames` of a run of calls, and returns the requests among them that are to be handed over.
    pub fn on_run(&mut self, delivery: &Delivery<'_>, app: &AppPort, mut frames: &[u8]) -> Vec<RequestRun> {
        let (endpoint, sender, mut requests) = (delivery.endpoint, delivery.sender(), Vec::new());
        self.take_calls(delivery.now, app);
        while let Some((_, body, rest)) = frame::split(frames) {
            frames = rest;
            match channel_message::decode(body) {
                Some((CallHeader::Request(header), bytes)) => {
                    let mut run = std::mem::take(&mut self.gathered);
                    let count = gather(&mut run, header, bytes, &mut frames);
                    requests.push(self.admit(delivery, sender.clone(), header, (&run, count)));
                    run.clear();
                    self.gathered = run;
                }
                Some((CallHeader::Relayed(relayed), run)) => requests.extend(self.on_relayed(delivery, &relayed, run)),
                Some((CallHeader::Done(first), run)) => {
                    record(&mut self.records, endpoint, first, sender, run);
                    collect(&mut self.collector, endpoint, first, sender, run);
                }
                Some((CallHeader::Unknown, _)) => {}
                None => app.shared.tally.malformed.add(1),
            }
        }
        requests
    }

    /// Takes in a `run` of a client's requests, and returns those that are new.
    fn on_relayed(&mut self, delivery: &Delivery<'_>, relayed: &Relayed<'_>, run: &[u8]) -> Option<RequestRun> {
        let &Relayed { client: caller, attempt, view, again, header, .. } = relayed;
        if view != delivery.view.decision.id().number && obey(Rule::RelayInOneView) {
            return None;
        }
        let contact = delivery.sender().incarnation();
        let (len, count) = measure_frames(run, u64::MAX);
        let last = header.id.checked_add(count.checked_sub(1)?)?;
        if contact == delivery.endpoint.id {
            self.relayed.push((Key { caller, id: header.id }, attempt));
        }
        // A retry says nothing of the client's later requests, so it is no way to learn of a client.
        let known = !again || self.records.client(caller).is_some() || !obey(Rule::RetryTeachesNothing);
        let (client, delivered) = known.then(|| self.records.on_relayed(relayed, last, contact)).unzip();
        let last_retry = delivered.filter(|_| !again).map_or(last, |delivered| delivered.min(last));
        for id in header.id..=last_retry {
            self.on_retry(delivery, Key { caller, id });
        }
        let client = client.filter(|_| last_retry < last)?;
        let id = header.id.max(last_retry + 1);
        let (retries_len, retries) = measure_frames(run, id - header.id);
        Some(self.admit(delivery, client, RequestHeader { id, ..header }, (&run[retries_len..len], count - retries)))
    }

    /// Has the replies to a request that was delivered before go to the member that has relayed it again.
    fn on_retry(&mut self, delivery: &Delivery<'_>, key: Key) {
        reach(Mark::RetryRecognised);
        let Some(Remembered { asked, reply }) = self.records.get(key) else {
            return self.collector.end(key, Outcome::InDoubt);
        };
        if let Some((from, bytes)) = reply {
            self.collector.on_reply(key, from, bytes);
            let me = delivery.endpoint.id;
            if from.incarnation() == me && delivery.sender().incarnation() != me {
                self.direct_replies.push(key, bytes, 0);
            }
        }
        self.collector.on_retry(key, asked, &delivery.view.decision);
    }

    /// Notes a `run` of `count` new requests, and returns them in the form in which they are handed over.
    fn admit(
        &mut self,
        delivery: &Delivery<'_>,
        caller: Member,
        header: RequestHeader,
        (run, count): (&[u8], u64),
    ) -> RequestRun {
        let &Delivery { now, endpoint, life, view, run: &Run { order, .. } } = delivery;
        let RequestHeader { id: first, collect, timeout } = header;
        let (is_shared, is_for_client) = (collect == Collect::Responsible, caller != *delivery.sender());
        if is_shared || is_for_client {
            let expires = now + Duration::from_millis(timeout.into());
            let asked =
                Asked { view: view.decision.clone(), caller: caller.clone(), order, expires, is_for_client, is_shared };
            self.records.insert(first, asked, run, endpoint.settings.backlog);
        }
        self.collector.on_delivery(own(endpoint, caller.incarnation()), first..=first + (count - 1), &view.decision);
        let head = BatchHead { view: View::of_group(view.clone()), caller, order, collect, life, is_takeover: false };
        let batch = self.batches.lend(head, run);
        RequestRun::new(batch, first, take_serials(&mut self.serial, count))
    }

    /// Follows the notice of `view`.
    pub fn on_view(&mut self, app: &mut AppPort, view: &GroupView) {
        self.records.since.get_or_insert(view.decision.id().number);
        self.collector.on_view(self.view.as_ref(), &view.decision);
        let Some(before) = self.view.replace(view.decision.clone()) else { return };
        let mut taken = Vec::new();
        for (key, asked, request) in self.records.work() {
            let is_mine_in = |later| responsible(key, &asked.view, later) == Some(view.me());
            if is_mine_in(&view.decision) && !is_mine_in(&before) {
                reach(Mark::TookOver);
                let mut frames = Vec::new();
                write_request(&mut frames, request);
                let head = BatchHead {
                    view: View::of_group(view.clone()),
                    caller: asked.caller.clone(),
                    order: asked.order,
                    collect: Collect::Responsible,
                    life: app.life.id,
                    is_takeover: true,
                };
                let batch = self.batches.lend(head, &frames);
                taken.push(RequestRun::new(batch, key.id, take_serials(&mut self.serial, 1)));
            }
        }
        if !taken.is_empty() {
            app.notices.push(Notice::Requests(None, taken));
        }
    }
}

/// Returns the first of the next `count` serial numbers.
fn take_serials(next: &mut u32, count: u64) -> u32 {
    std::mem::replace(next, next.wrapping_add(count as u32))
}

/// Makes a `run` of a member's request, and of those that it takes from the `frames` after it because they can share
/// its `header`. Returns how many that is.
fn gather(run: &mut Vec<u8>, header: RequestHeader, request: &[u8], frames: &mut &[u8]) -> u64 {
    write_request(run, request);
    let mut count = 1;
    while let Some((_, body, rest)) = frame::split(frames)
        && let Some((CallHeader::Request(next), request)) = channel_message::decode(body)
        && (Some(next.id), next.collect, next.timeout) == (header.id.checked_add(count), header.collect, header.timeout)
        && run.len() + request.len() <= RUN_LEN
    {
        write_request(run, request);
        (count, *frames) = (count + 1, rest);
    }
    count
}

/// Gives the collector a `run` of replies.
fn collect(collector: &mut Collector, endpoint: &Endpoint, first: Key, from: &Member, run: &[u8]) {
    let caller = own(endpoint, first.caller);
    if collector.has_calls_of(caller) {
        for (id, bytes) in read_replies(first.id, run) {
            collector.on_reply(Key { caller, id }, from, bytes);
        }
    }
}

/// Gives the records a `run` of replies.
fn record(records: &mut Records, endpoint: &Endpoint, first: Key, from: &Member, run: &[u8]) {
    for (id, bytes) in read_replies(first.id, run) {
        records.on_reply(Key { id, ..first }, from, bytes, endpoint.settings.backlog);
    }
}

/// What the collector knows `caller` by.
fn own(endpoint: &Endpoint, caller: Incarnation) -> Incarnation {
    if caller == endpoint.id { OWN } else { caller }
}
