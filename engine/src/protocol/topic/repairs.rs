//! Answers solicitations, within a cap for each round.

use std::collections::VecDeque;
use std::net::SocketAddr;

use super::bursts::shows_bursts;
use super::feeds::Feeds;
use super::sender::{Dispatch, Sender};
use super::store::Store;
use vcast_wire::chunk::Tag;
use vcast_wire::gossip::{LogId, RawMark, Solicitation};
use vcast_wire::ids::{Position, Rank};

const MAX_QUEUED: usize = 1024;
const MAX_REMEMBERED: usize = 256;

#[derive(Clone, Copy)]
struct Repair {
    address: SocketAddr,
    log: LogId,
    from: Position,
    to: Position,
    singly: bool,
}

pub struct Repairs {
    queue: VecDeque<Repair>,
    /// The ranges served in this round and the last, oldest first, each with its round.
    served: VecDeque<(Repair, u32)>,
    round: u32,
    cap: usize,
    /// What is left of that in this round.
    room: usize,
}

impl Repairs {
    pub fn new(cap: usize) -> Self {
        Self { queue: VecDeque::new(), served: VecDeque::new(), round: 0, cap, room: cap }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn next_round(&mut self) {
        self.served.retain(|&(_, round)| round == self.round);
        self.queue.clear();
        (self.round, self.room) = (self.round.wrapping_add(1), self.cap);
    }

    /// Where in `served` any of `range` last went to an address that passes `test`.
    fn last_served(&self, range: &Repair, test: impl Fn(SocketAddr) -> bool) -> Option<usize> {
        self.served.iter().rposition(|(served, _)| {
            served.from < range.to && range.from < served.to && served.log == range.log && test(served.address)
        })
    }

    /// Queues what `store` holds of the ranges that `asker` wants. Those that several want go to `multicast`, if given.
    /// Returns how many bytes were queued.
    pub fn request(
        &mut self,
        asker: SocketAddr,
        wanted: &Solicitation,
        store: &Store,
        multicast: Option<SocketAddr>,
    ) -> usize {
        let (room_at_first, queued_at_first) = (self.room, self.queue.len());
        let range = |&(from, len): &(Position, u16)| Repair {
            address: asker,
            log: wanted.log,
            from,
            to: from + len.into(),
            singly: wanted.singly,
        };
        let mut ranges: Vec<_> = wanted.ranges.iter().take(MAX_REMEMBERED).map(range).collect();
        // What it was sent lately may still be on its way, so the rest has its turn first.
        ranges.sort_by_cached_key(|range| self.last_served(range, |address| address == asker));
        for mut range in ranges {
            if let Some(all) = multicast
                && self.last_served(&range, |address| address != asker).is_some()
                && self.last_served(&range, |address| address == all).is_none()
            {
                range.address = all;
            }
            let before = self.room;
            for (from, to) in store.parts(range.from, range.to) {
                let to = to.min(from + self.room);
                if from < to && self.queue.len() < MAX_QUEUED {
                    self.room -= to - from;
                    self.queue.push_back(Repair { from, to, ..range });
                }
            }
            if self.room < before {
                if self.served.len() == MAX_REMEMBERED {
                    self.served.pop_front();
                }
                self.served.push_back((range, self.round));
            }
        }
        let served = room_at_first - self.room;
        if !shows_bursts(served) {
            for repair in self.queue.range_mut(queued_at_first..) {
                repair.singly = true;
            }
        }
        served
    }

    /// Sends what is queued, for as long as buffers are free.
    pub fn send(&mut self, feeds: &mut Feeds, sender: &mut Sender<'_>) {
        while let Some(&first) = self.queue.front() {
            let Some(feed) = feeds.find(first.log) else {
                self.queue.pop_front();
                continue;
            };
            let mut repaired = 0;
            let to = [first.address];
            let is_sent = sender.burst(Dispatch { singly: first.singly, ..Dispatch::new(&to, first.log) }, |burst| {
                while let Some(repair) = self.queue.front_mut()
                    && (repair.address, repair.log, repair.singly) == (first.address, first.log, first.singly)
                {
                    let marks: Vec<RawMark> = feed.marks_over(repair.from, repair.to).map(Into::into).collect();
                    burst.put_list(Tag::Marks, Rank(0), &marks);
                    let bytes = feed.store.read(repair.from, repair.to);
                    let written = burst.put_data(Rank(0), repair.from, bytes) - repair.from;
                    repaired += written;
                    repair.from += written;
                    if written < bytes.len() {
                        return;
                    }
                    self.queue.pop_front();
                }
            });
            if !is_sent {
                return;
            }
            sender.app.shared.tally.repair_bytes.add(repaired);
        }
    }
}
