//! Sends a node's own log for the first time, at its pace, and heartbeats when it is quiet.

use std::sync::atomic::Ordering::Relaxed;

use super::config::{TopicConfig, round};
use super::feed::{Birth, Feed};
use super::feeds::Feeds;
use super::pacer::Pacer;
use super::pushes::Pushes;
use super::sender::{Dispatch, Sender};
use super::throttle::Throttle;
use crate::protocol::app::AppPort;
use crate::protocol::settings::Settings;
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::Head;
use vcast_wire::gossip::Announce;
use vcast_wire::ids::{Position, Rank};

/// What is left after a full burst waits for the next cycle if it is less than this.
const SHORT_BURST: usize = 32 << 10;
/// The most rounds between heartbeats.
const SLOW_HEARTBEAT: u32 = 8;

pub struct Publisher {
    config: TopicConfig,
    throttle: Throttle,
    pub pacer: Pacer,
    pub heartbeat: Retry,
    heartbeat_pace: Pace,
}

impl Publisher {
    pub fn new(config: TopicConfig, settings: &Settings) -> Self {
        Self {
            config,
            throttle: Throttle::new(config.rate),
            pacer: Pacer::new(config.rate, config.capacity(settings)),
            heartbeat: Retry::IDLE,
            heartbeat_pace: Pace { first: settings.tick(), longest: SLOW_HEARTBEAT * round(settings) },
        }
    }

    /// When there is next something to send, if `pending` bytes wait.
    pub fn deadline(&self, pending: usize) -> Time {
        if pending > 0 { self.throttle.ready_at(pending).min(self.heartbeat.at) } else { self.heartbeat.at }
    }

    /// Publishes what the application has sent, as far as the rate allows. Returns whether that was anything.
    pub fn publish(&mut self, now: Time, feeds: &mut Feeds, pushes: &Pushes, sender: &mut Sender<'_>) -> bool {
        let mut has_published = false;
        self.throttle.set_rate(self.pacer.rate_for(feeds.pending()));
        while pushes.send(now, feeds, sender)
            && let allowed = self.throttle.allowance(now, feeds.pending())
            && allowed > if has_published { SHORT_BURST } else { 0 }
            && self.publish_burst(now, feeds.own_mut(), allowed, pushes, sender)
        {
            has_published = true;
        }
        has_published
    }

    fn publish_burst(
        &mut self,
        now: Time,
        own: &mut Feed,
        allowed: usize,
        pushes: &Pushes,
        sender: &mut Sender<'_>,
    ) -> bool {
        let Some(buffer) = sender.out.buffer() else { return false };
        let Settings { max_datagram, multicast, address, .. } = sender.endpoint.settings;
        let preamble = size_of::<Head>() + size_of::<Announce>() + own.member.name().len();
        let room = Burst::data_capacity(buffer.len(), max_datagram, sender.endpoint.link.sealer.trailer_len());
        let (start, from) = (own.next, own.store.held());
        let to = from + allowed.min(room - preamble);
        if from == Position(0) {
            own.birth = Birth::of(now, 0);
            own.born = self.config.host_clock.map_or(0, |zero| (zero + (now - Time(0))).as_micros() as u64);
        }
        own.store.take(to);
        own.schedule(now, self.config.start.map(|_| Rank(0)), &self.config, sender.app);
        if multicast.is_some() {
            let dispatch = Dispatch { fresh: true, full_size: true, ..Dispatch::new(multicast.as_slice(), own.id) };
            sender.burst(dispatch, |burst| _ = own.write_fresh(now, burst, start, from..to, address));
        }
        if !pushes.own.is_empty() {
            own.push_later(from, to);
        }
        sender.app.life.taken.store((to + self.pacer.slack()).0, Relaxed);
        sender.app.note_stable(own.next.count, to);
        sender.app.shared.tally.log_bytes.add(to - from);
        self.throttle.spend(now, to - from);
        self.heartbeat = Retry::IDLE;
        self.heartbeat.arm(now, self.heartbeat_pace);
        true
    }

    /// Reveals a lost tail, and tells late subscribers where the log stands. A topic that
    /// `is_one_of_many` leaves that to its digests once it is idle.
    pub fn send_heartbeat(
        &mut self,
        now: Time,
        own: &Feed,
        is_one_of_many: bool,
        pushes: &Pushes,
        sender: &mut Sender<'_>,
    ) {
        self.heartbeat.arm(now, self.heartbeat_pace);
        if is_one_of_many && self.heartbeat.at - now >= self.heartbeat_pace.longest {
            self.heartbeat = Retry::IDLE;
        }
        let Settings { multicast, address, .. } = sender.endpoint.settings;
        for to in [multicast.as_slice(), &pushes.own] {
            sender.burst(Dispatch::new(to, own.id), |burst| {
                own.announce(now, burst, own.next, own.store.held(), address)
            });
        }
    }
}

/// Keeps room in the ring for what the application sends, at the cost of the oldest that is retained.
pub fn offer_room(own: &mut Feed, app: &mut AppPort) {
    let store = &mut own.store;
    let (committed, wants) = (store.committed(), Position(app.life.room.wanted()));
    store.make_room(wants.max(committed + store.capacity() / 16));
    app.offer_room(store.floor().min(store.consumed()) + store.capacity(), committed);
}
