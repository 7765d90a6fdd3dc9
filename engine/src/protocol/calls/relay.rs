//! A member's work for one client: it multicasts the client's requests, and collects their replies.
//!
//! A relayed request counts only in the view that it was written in. So a member knows of every earlier copy
//! from before that view, if it was there, and all members of the view see every copy in it, in one order.

use std::collections::VecDeque;
use std::sync::Arc;

use super::CallServer;
use super::spares::Spares;
use crate::protocol::app::{CallQueue, Conclusion, Outbox, ReplyList, weight};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::Channel;
use crate::protocol::report::GroupView;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{CallHeader, ChannelMessage, Key, Outcome, Relayed, RequestHeader, write_relayed};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::Order;
use vcast_wire::ids::ViewNumber;

/// A frame takes no more requests once it has this many bytes.
const RUN_LEN: usize = 32 << 10;

struct Waiting {
    header: RequestHeader,
    order: Order,
    low: u64,
    first: Option<(u64, ViewNumber)>,
    bytes: Vec<u8>,
}

pub struct Relay {
    pub client: Member,
    attempt: u32,
    /// The requests that have not been delivered, and how many of them were written in this view.
    waiting: VecDeque<Waiting>,
    written: usize,
    /// What the client's open calls and those requests take of its allowance.
    weight: usize,
    flush: Option<Flush>,
    /// The last view that the client has been told of.
    told: Arc<Decision>,
    spares: Spares,
    /// The frame that is being written.
    run: Vec<u8>,
}

/// A client that is leaving waits to hear that its requests are stable.
#[derive(Default)]
struct Flush {
    /// How many requests the client has been told are waiting.
    told: Option<usize>,
    /// Once none is waiting: how many runs of this member's life include them all.
    runs: Option<u64>,
}

impl Relay {
    pub fn new(client: Member, attempt: u32, told: Arc<Decision>) -> Self {
        Self {
            client,
            attempt,
            waiting: VecDeque::new(),
            written: 0,
            weight: 0,
            flush: None,
            told,
            spares: Spares::default(),
            run: Vec::new(),
        }
    }

    /// Takes the client's new requests, as long as it reads its answers and stays within its allowance.
    pub fn take(&mut self, now: Time, channel: &mut Channel, call_server: &mut CallServer) {
        while self.weight < 2 * CallQueue::ALLOWANCE
            && !channel.is_backed_up()
            && let Some((note, bytes, _)) = channel.take_message()
        {
            let ChannelMessage::Request { header, order, low, first } = note else {
                if matches!(note, ChannelMessage::Flush) {
                    self.flush.get_or_insert_default();
                }
                continue;
            };
            self.weight += 2 * weight(bytes);
            call_server.collector.open(now, self.client.incarnation(), header, weight(bytes), None);
            let bytes = self.spares.copy(bytes);
            self.waiting.push_back(Waiting { header, order: order.max(Order::Total), low, first, bytes });
        }
    }

    pub fn has_unwritten(&self) -> bool {
        self.written < self.waiting.len()
    }

    /// Writes the requests that wait, in one frame for each run of them.
    pub fn write(&mut self, outbox: &mut Outbox, call_server: &mut CallServer, view: &GroupView) {
        let caller = self.client.incarnation();
        let (known, since) = (call_server.records.client(caller).copied(), call_server.records.since);
        let max_len = call_server.call_queue.max_len();
        let witnessed =
            |(founded, number)| founded == view.decision.lineage.founded && since.is_some_and(|since| since <= number);
        let can_relay = |request: &Waiting| {
            (known.is_some() || request.first.is_none_or(witnessed)) && request.bytes.len() <= max_len
        };
        let is_retry = |request: &Waiting| known.is_some_and(|client| client.last >= request.header.id);
        while let Some(first) = self.waiting.get(self.written) {
            if !can_relay(first) {
                reach(Mark::RetryInDoubt);
                call_server.collector.end(Key { caller, id: first.header.id }, Outcome::InDoubt);
                self.weight = self.weight.saturating_sub(weight(&first.bytes));
                self.waiting.remove(self.written);
                continue;
            }
            let (order, again, mut count) = (first.order, is_retry(first), 0);
            self.run.clear();
            for request in self.waiting.range(self.written..) {
                let fits = self.run.len() + request.bytes.len() <= RUN_LEN.min(max_len);
                if count > 0 && !(fits && can_relay(request) && (request.order, is_retry(request)) == (order, again)) {
                    break;
                }
                write_relayed(&mut self.run, request.header, if again { &[] } else { &request.bytes });
                count += 1;
            }
            let (client, attempt, view) = (self.client.clone(), self.attempt, view.decision.id().number);
            let head = CallHeader::Relayed(Relayed { client, attempt, view, low: first.low, again });
            if outbox.send_call(order, &head, &self.run, |_| Ok(())).is_err() {
                return;
            }
            self.written += count;
        }
    }

    /// One of this member's frames for the client was delivered. That of an earlier attempt brings no replies here.
    pub fn on_delivery(&mut self, id: u64, attempt: u32) {
        if (attempt == self.attempt || !obey(Rule::RelayKnowsItsAttempt))
            && self.written > 0
            && self.waiting.front().is_some_and(|waiting| waiting.header.id == id)
            && let Some(waiting) = self.waiting.pop_front()
        {
            self.written -= 1;
            self.weight = self.weight.saturating_sub(weight(&waiting.bytes));
            self.spares.give_back(waiting.bytes);
        }
    }

    pub fn on_view(&mut self, view: &GroupView) {
        self.told = view.decision.clone();
        if std::mem::take(&mut self.written) > 0 {
            reach(Mark::RelayedAgain);
        }
    }

    /// Tells a client that is leaving how many of its requests still wait here, and then that all are stable.
    /// A request that only this member has delivered can yet be lost with it.
    pub fn confirm_flush(&mut self, channel: &mut Channel, queued_runs: u64, stable_runs: u64) {
        let Some(flush) = &mut self.flush else { return };
        let waiting = self.waiting.len();
        if waiting > 0 {
            if flush.told.replace(waiting) != Some(waiting) {
                channel.post(&ChannelMessage::Flushing { waiting: waiting as u32 }, &[]);
            }
        } else if *flush.runs.get_or_insert(queued_runs) <= stable_runs || !obey(Rule::ClientLeavesWhenStable) {
            self.flush = None;
            channel.post(&ChannelMessage::Flushed, &[]);
        }
    }

    pub fn on_answer(&mut self, channel: &mut Channel, conclusion: Conclusion, replies: &ReplyList) {
        let Conclusion { call, outcome, failed, weight } = conclusion;
        self.weight = self.weight.saturating_sub(weight);
        for (from, bytes) in replies.iter() {
            let rank = self.told.rank_of(from.incarnation());
            channel.post(
                &rank.map_or_else(|| ChannelMessage::Collected(from.clone()), ChannelMessage::CollectedFrom),
                bytes,
            );
        }
        channel.post(&ChannelMessage::Ended { id: call.0, outcome, failed }, &[]);
    }
}
