//! The solicitations that are out, and the congestion window that bounds their bytes.
//!
//! A peer sends what it is asked for in one burst, so the asker must find out how much its link
//! takes. A queue that overflows drops the end of a burst, where noise drops evenly. Only the first
//! shrinks the window, so that a lossy path is still repaired at speed.

use std::net::SocketAddr;
use std::time::Duration;

use super::bursts::BurstWatch;
use crate::protocol::time::Time;
use vcast_wire::gossip::{Holding, LogId, Solicitation};
use vcast_wire::ids::Position;

const MIN_WINDOW: usize = 8 << 10;
const FIRST_WINDOW: usize = 32 << 10;
const MAX_WINDOW: usize = 512 << 10;
const MAX_REQUESTS: usize = 64;
/// The window stops growing when one burst keeps the link busy for this long.
const MAX_QUEUEING: Duration = Duration::from_millis(25);
/// Time-outs double at most this often.
const MAX_BACKOFF: u32 = 5;

pub struct Request {
    /// The time in its stamp, which the receipt echoes.
    id: u64,
    peer: SocketAddr,
    log: LogId,
    ranges: Vec<(Position, u16)>,
    singly: bool,
    round_trip: Duration,
    asked: usize,
    /// The bytes that came, of the first and the second half of what was asked for.
    arrived: [usize; 2],
    /// The bytes that the peer says it has sent.
    served: Option<usize>,
    first_arrival: Option<Time>,
    /// When it was sent, or last brought something.
    progress: Time,
    deadline: Time,
    /// Whether the window has held anything back while this was out.
    window_was_full: bool,
}

impl Request {
    pub fn new(peer: SocketAddr, solicitation: &Solicitation, round_trip: Duration) -> Self {
        let (sent, ranges) = (Time(solicitation.stamp.time), solicitation.ranges.clone());
        Self {
            id: sent.0,
            peer,
            log: solicitation.log,
            asked: ranges.iter().map(|&(_, len)| usize::from(len)).sum(),
            ranges,
            singly: solicitation.singly,
            round_trip,
            arrived: [0; 2],
            served: None,
            first_arrival: None,
            progress: sent,
            deadline: Time::NEVER,
            window_was_full: false,
        }
    }

    fn spans(&self) -> impl Iterator<Item = (Position, Position)> {
        self.ranges.iter().map(|&(from, len)| (from, from + len.into()))
    }

    /// How many of the bytes asked for come before the one at `position`, if that was asked for.
    fn offset_of(&self, position: Position) -> Option<usize> {
        let mut offset = 0;
        for (from, to) in self.spans() {
            if (from..to).contains(&position) {
                return Some(offset + (position - from));
            }
            offset += to - from;
        }
        None
    }

    fn total_arrived(&self) -> usize {
        self.arrived[0] + self.arrived[1]
    }

    fn awaited(&self) -> usize {
        self.asked.saturating_sub(self.total_arrived())
    }

    fn has_overflowed_a_queue(&self) -> bool {
        let sent = self.served.unwrap_or(self.asked);
        let lost_its_end = sent == self.asked && self.arrived[0] > self.arrived[1] + (sent / 16).max(MIN_WINDOW / 2);
        sent >= MIN_WINDOW && (lost_its_end || 2 * self.total_arrived() < sent)
    }

    fn has_queued_long(&self) -> bool {
        self.first_arrival.is_some_and(|first| self.progress - first > MAX_QUEUEING.max(self.round_trip / 2))
    }
}

pub struct Requests {
    open: Vec<Request>,
    /// Those that were not served in full, until their deadlines.
    refused: Vec<Request>,
    window: usize,
    max_window: usize,
    /// Whether the window still doubles, as it does until a queue first overflows.
    slow_start: bool,
    /// How many in a row have timed out.
    backoff: u32,
    pub bursts: BurstWatch,
}

fn timeout(round_trip: Duration) -> Duration {
    round_trip * 3 / 2 + Duration::from_millis(1)
}

impl Requests {
    /// `buffer` is the bytes that the socket can hold.
    pub fn new(buffer: usize) -> Self {
        let max_window = (buffer / 4).clamp(MIN_WINDOW, MAX_WINDOW);
        let window = FIRST_WINDOW.min(max_window);
        Self {
            open: Vec::new(),
            refused: Vec::new(),
            window,
            max_window,
            slow_start: true,
            backoff: 0,
            bursts: BurstWatch::default(),
        }
    }

    /// How many bytes may be asked for now. Crumbs count as none.
    pub fn room(&self) -> usize {
        let room = self.window.saturating_sub(self.open.iter().map(Request::awaited).sum());
        if room < self.window / 4 || self.open.len() == MAX_REQUESTS { 0 } else { room }
    }

    /// The bytes of `log` that are asked for and yet to come.
    pub fn awaited(&self, log: LogId) -> usize {
        self.open.iter().filter(|request| request.log == log).map(Request::awaited).sum()
    }

    /// The ranges not to ask `peer` for. It holds `theirs`, and is `round_trip` away.
    pub fn excluded(
        &self,
        now: Time,
        peer: SocketAddr,
        theirs: &Holding,
        round_trip: Duration,
    ) -> Vec<(Position, Position)> {
        // A near peer need not wait for a far one, or for one that has fallen asleep.
        let patience = 4 * timeout(round_trip).max(MAX_QUEUEING);
        let open = self.open.iter().filter(|request| request.log == theirs.log && now - request.progress < patience);
        let mut excluded: Vec<_> = open.flat_map(Request::spans).collect();
        // What one peer lacked, others may lack too. For a while, only one that surely holds it is asked.
        for refused in self.refused.iter().filter(|request| request.log == theirs.log && now < request.deadline) {
            let sure = if refused.peer == peer { Position(0) } else { theirs.held };
            excluded.extend(refused.spans().map(|(from, to)| (from.max(sure), to)).filter(|(from, to)| from < to));
        }
        excluded
    }

    pub fn add(&mut self, mut request: Request) {
        request.deadline = request.progress + timeout(request.round_trip) * (1 << self.backoff);
        self.open.push(request);
    }

    /// Notes that more would be asked for if the window were larger.
    pub fn note_full(&mut self) {
        for request in &mut self.open {
            request.window_was_full = true;
        }
    }

    pub fn on_repair(&mut self, now: Time, log: LogId, from: Position, len: usize) {
        for request in self.open.iter_mut().filter(|request| request.log == log) {
            if let Some(offset) = request.offset_of(from) {
                let early = (request.asked / 2).saturating_sub(offset).min(len);
                request.arrived = [request.arrived[0] + early, request.arrived[1] + len - early];
                request.first_arrival.get_or_insert(now);
                request.progress = now;
                request.deadline = match request.served {
                    Some(served) if request.total_arrived() >= served => now,
                    _ => request.deadline.max(now + timeout(request.round_trip)),
                };
            }
        }
    }

    /// Takes in a peer's word that it has sent `served` bytes for the request `id`.
    pub fn on_receipt(&mut self, now: Time, id: u64, served: usize) {
        self.backoff = 0;
        let Some(index) = self.open.iter().position(|request| request.id == id) else { return };
        let request = &mut self.open[index];
        request.served = Some(served.min(request.asked));
        if request.total_arrived() >= served {
            self.close(now, index);
        } else {
            // The receipt may have overtaken the rest.
            request.deadline = now + request.round_trip / 3;
        }
    }

    pub fn deadline(&self) -> Time {
        self.open.iter().map(|request| request.deadline).min().unwrap_or(Time::NEVER)
    }

    /// Closes a request that nothing more will come for, if there is one, and returns its log.
    pub fn pop_expired(&mut self, now: Time) -> Option<LogId> {
        let index = self.open.iter().position(|request| request.deadline <= now)?;
        let request = &self.open[index];
        if request.served.is_none() {
            self.backoff = (self.backoff + 1).min(MAX_BACKOFF);
        }
        let log = request.log;
        self.close(now, index);
        Some(log)
    }

    fn close(&mut self, now: Time, index: usize) {
        let request = self.open.remove(index);
        let arrived = request.total_arrived().min(request.asked);
        if arrived == 0 && request.served.is_none() && self.backoff < 3 {
            // It was more likely the solicitation that was lost, which says nothing of this node's link.
            return;
        }
        if let Some(served) = request.served {
            self.bursts.judge(request.peer, request.singly, served, arrived > 0);
        }
        if request.has_overflowed_a_queue() {
            let lost = request.served.unwrap_or(request.asked).saturating_sub(arrived);
            self.window -= (lost + self.window / 16).min(self.window / 2);
            self.slow_start = false;
        } else if request.window_was_full && !request.has_queued_long() {
            self.window += if self.slow_start { arrived } else { arrived / 8 };
        }
        self.window = self.window.clamp(MIN_WINDOW, self.max_window);
        self.refused.retain(|refused| now < refused.deadline);
        if request.served.is_some_and(|served| served < request.asked) && self.refused.len() < MAX_REQUESTS {
            self.refused.push(Request { deadline: now + timeout(request.round_trip), ..request });
        }
    }
}
