//! A member's work for one client: it multicasts the client's requests, and collects their replies.
//!
//! A relayed request counts only in the view that it was written in. So a member knows of every earlier copy
//! from before that view, if it was there, and all members of the view see every copy in it, in one order.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::CallServer;
use crate::protocol::app::{Allowance, Conclusion, Outbox, Replies, Spares, weight};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::Channel;
use crate::protocol::report::GroupView;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{CallHeader, ChannelMessage, Key, Outcome, Relayed, RequestHeader};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::{Order, PREFIX_LEN, measure_frames};
use vcast_wire::ids::ViewNumber;
use vcast_wire::runs::{Provenance, RUN_LEN, read_requests, reply_offset, write_collected, write_request};

/// A relay frees its spare memory once its client has had no open call for this long.
const IDLE: Duration = Duration::from_secs(1);

/// A run of requests that has not been delivered.
struct Waiting {
    header: RequestHeader,
    ids: RangeInclusive<u64>,
    order: Order,
    low: u64,
    first: Option<(u64, ViewNumber)>,
    frames: Vec<u8>,
    weight: usize,
}

pub struct Relay {
    pub client: Member,
    attempt: u32,
    /// The runs that have not been delivered, and how many of them were written in this view.
    waiting: VecDeque<Waiting>,
    written: usize,
    /// What the client's open calls and those runs take of its allowance.
    weight: usize,
    flush: Option<Flush>,
    /// The last view that the client has been told of.
    told: Arc<Decision>,
    spares: Spares<u8>,
    /// When the client last had an open call.
    busy_at: Time,
    /// The run of replies that is being written for the client, and its first call.
    collected: Vec<u8>,
    first_collected: u64,
    /// Only a lone reply makes that run longer than this.
    run_len: usize,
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
    pub fn new(client: Member, attempt: u32, told: Arc<Decision>, ring_size: usize) -> Self {
        Self {
            client,
            attempt,
            waiting: VecDeque::new(),
            written: 0,
            weight: 0,
            flush: None,
            told,
            spares: Spares::default(),
            busy_at: Time(0),
            collected: Vec::new(),
            first_collected: 0,
            run_len: RUN_LEN.min(ring_size / 2),
        }
    }

    /// Takes the client's new requests, as long as it reads its answers and stays within its allowance.
    pub fn take(&mut self, now: Time, channel: &mut Channel, call_server: &mut CallServer) {
        while self.weight < 2 * Allowance::LIMIT
            && !channel.is_backed_up()
            && let Some((note, run, _)) = channel.take_message()
        {
            let ChannelMessage::Requests { header, order, low, first } = note else {
                if matches!(note, ChannelMessage::Flush) {
                    self.flush.get_or_insert_default();
                }
                continue;
            };
            let (len, count) = measure_frames(run, Allowance::LIMIT as u64);
            let Some(last) = count.checked_sub(1).and_then(|later| header.id.checked_add(later)) else { continue };
            let weights = read_requests(&run[..len]).map(|request| weight(request.len()));
            let weight = call_server.collector.open(now, self.client.incarnation(), header, weights.map(|w| (w, None)));
            self.weight += 2 * weight;
            let (ids, order, mut frames) = (header.id..=last, order.max(Order::Total), self.spares.take_for(len));
            frames.extend_from_slice(&run[..len]);
            self.waiting.push_back(Waiting { header, ids, order, low, first, frames, weight });
        }
        if self.weight > 0 {
            self.busy_at = now;
        } else if now >= self.busy_at + IDLE {
            (self.spares, self.collected) = Default::default();
        }
    }

    pub fn has_unwritten(&self) -> bool {
        self.written < self.waiting.len()
    }

    /// Writes the runs that wait, each in one frame.
    pub fn write(&mut self, outbox: &mut Outbox, call_server: &mut CallServer, view: &GroupView) {
        let caller = self.client.incarnation();
        let (delivered, since) =
            (call_server.records.client(caller).map(|client| client.last), call_server.records.since);
        let max_len = PREFIX_LEN + call_server.call_queue.max_len();
        let witnessed =
            |(founded, number)| founded == view.decision.lineage.founded && since.is_some_and(|since| since <= number);
        while let Some(run) = self.waiting.get(self.written) {
            if !(delivered.is_some() || run.first.is_none_or(witnessed)) || run.frames.len() > max_len {
                reach(Mark::RetryInDoubt);
                for id in run.ids.clone() {
                    call_server.collector.end(Key { caller, id }, Outcome::InDoubt);
                }
                self.remove(self.written);
                continue;
            }
            let again = delivered.is_some_and(|last| last >= *run.ids.end());
            let mut blanks = Vec::new();
            if again {
                // The members have had these requests, so only their number matters.
                for _ in run.ids.clone() {
                    write_request(&mut blanks, &[]);
                }
            }
            let (name, attempt, view) = (self.client.name(), self.attempt, view.decision.id().number);
            let Waiting { low, header, .. } = *run;
            let head = CallHeader::Relayed(Relayed { client: caller, name, attempt, view, low, again, header });
            if outbox.send_call(run.order, &head, if again { &blanks } else { &run.frames }, |_| Ok(())).is_err() {
                return;
            }
            self.written += 1;
        }
    }

    fn remove(&mut self, place: usize) {
        if let Some(run) = self.waiting.remove(place) {
            self.weight = self.weight.saturating_sub(run.weight);
            self.spares.give_back(run.frames);
        }
    }

    /// This member's frame with the client's run from the call `id` on was delivered. That of an earlier attempt brings
    /// no replies here.
    pub fn on_delivery(&mut self, id: u64, attempt: u32) {
        if (attempt == self.attempt || !obey(Rule::RelayKnowsItsAttempt))
            && self.written > 0
            && self.waiting.front().is_some_and(|waiting| waiting.header.id == id)
        {
            self.written -= 1;
            self.remove(0);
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
        let waiting = self.waiting.iter().map(|run| run.ids.clone().count()).sum();
        if waiting > 0 {
            if flush.told.replace(waiting) != Some(waiting) {
                channel.post(&ChannelMessage::Flushing { waiting: waiting as u32 }, &[]);
            }
        } else if *flush.runs.get_or_insert(queued_runs) <= stable_runs || !obey(Rule::ClientLeavesWhenStable) {
            self.flush = None;
            channel.post(&ChannelMessage::Flushed, &[]);
        }
    }

    /// Tells the client how a call has ended. [`post_collected`](Self::post_collected) must follow the last of these.
    #[inline]
    pub fn on_answer<'a>(
        &mut self,
        channel: &mut Channel,
        Conclusion { call, outcome, failed, weight }: Conclusion,
        mut replies: impl Replies<'a> + ExactSizeIterator,
    ) {
        self.weight = self.weight.saturating_sub(weight);
        let is_plain = outcome == Outcome::Answered && failed.is_empty();
        while let Some((member, bytes)) = replies.next() {
            let Some(from) = self.told.rank_of(member.incarnation()) else {
                self.post_collected(channel);
                channel.post(&ChannelMessage::CollectedFrom(member.clone()), bytes);
                continue;
            };
            let ends_call = is_plain && replies.len() == 0;
            self.add_collected(channel, call.0, Provenance { from, ends_call }, bytes);
            if ends_call {
                return;
            }
        }
        self.post_collected(channel);
        channel.post(&ChannelMessage::Ended { id: call.0, outcome, failed }, &[]);
    }

    #[inline]
    fn add_collected(&mut self, channel: &mut Channel, id: u64, provenance: Provenance, bytes: &[u8]) {
        let fits = !self.collected.is_empty() && self.collected.len() + bytes.len() <= self.run_len;
        let offset = reply_offset(self.first_collected, id).filter(|_| fits).unwrap_or_else(|| {
            self.post_collected(channel);
            self.first_collected = id;
            0
        });
        write_collected(&mut self.collected, offset, provenance, bytes);
    }

    /// Sends the run of replies that has been written.
    pub fn post_collected(&mut self, channel: &mut Channel) {
        if !self.collected.is_empty() {
            channel.post(&ChannelMessage::Collected { first: self.first_collected }, &self.collected);
            self.collected.clear();
        }
    }
}
