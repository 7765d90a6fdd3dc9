//! Where runs go once they pass the gate, and the traffic on a member's lines that follows from them.

use super::guests::{Guests, remind};
use super::{Exit, Session};
use crate::protocol::calls::OWN;
use crate::protocol::context::Context;
use crate::protocol::line::Line;
use crate::protocol::link::Source;
use crate::protocol::notice::{Notice, Run};
use crate::protocol::report::View;
use crate::protocol::stream::Deliver;
use crate::protocol::time::Time;
use crate::wire::chunk::Chunk;
use crate::wire::control::{Decision, Hello, Visit};
use crate::wire::frame::{Kind, Prefix};
use crate::wire::ids::ViewId;

fn deliver(now: Time, view: &View, guests: &mut Guests) -> impl Deliver {
    move |cx: &mut Context, number, run: Run, frames: &[u8]| {
        if cx.desk.is_some() && Prefix::read(frames).is_some_and(|prefix| matches!(prefix.kind(), Kind::Call(_))) {
            let requests = cx.with_desk(|desk, cx| desk.on_run(now, cx, view, &run, frames)).unwrap_or_default();
            guests.on_requests(number, &run, &requests);
            return cx.notices.push(Notice::Requests(Some(run), requests));
        }
        guests.on_run(number, &run, frames);
        cx.notices.push(Notice::Run(run));
    }
}

impl Session {
    pub(super) fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lasting.peers.lines.iter().chain(self.lasting.guests.lines())
    }

    pub(super) fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line> {
        self.lasting.peers.lines.iter_mut().chain(self.lasting.guests.lines_mut())
    }

    /// `label` is what the chunk's datagram names in place of a view.
    pub fn on_line_chunk(&mut self, now: Time, cx: &mut Context, label: ViewId, source: &Source, chunk: Chunk<'_>) {
        let (peers, guests) = (&mut self.lasting.peers, &mut self.lasting.guests);
        let line = if label == ViewId::of_line_to(cx.id, Some(self.view.lineage.id)) {
            peers.line(&self.view, source.sender, cx)
        } else if let (Chunk::Ping(_), Some(why)) = (chunk, guests.dismissal(source.sender)) {
            return remind(cx, source.sender, source.address, why);
        } else {
            guests.lines_mut().find(|line| line.peer().id == source.sender && label == ViewId::of_line_to(cx.id, None))
        };
        line.into_iter().for_each(|line| line.on_chunk(now, cx, source.len, chunk));
    }

    /// Whether this member takes more guests.
    pub(super) fn hosts(&self, cx: &Context) -> bool {
        let settled = self.lasting.exit.is_none() && !self.lasting.peers.is_awaiting() && !self.detector.is_blocked();
        settled && !cx.settings.send_only && self.lasting.guests.has_room()
    }

    /// A guest has answered this member's challenge, and has chosen it.
    pub(super) fn on_visit(&mut self, cx: &mut Context, hello: &Hello, visit: Visit) {
        let served =
            if visit.client.is_some() { cx.desk.is_some() } else { cx.settings.stateful || !hello.profile.stateful };
        if self.hosts(cx) && served && hello.terms.ring_size == cx.terms().ring_size {
            // Without the memory for it, the guest hears nothing and tries another member.
            self.lasting.guests.admit(cx, &self.handed, &hello.profile, visit, self.streams.queued_runs()).ok();
        }
    }

    pub fn on_goodbye(&mut self, cx: &mut Context, source: &Source) {
        self.lasting.guests.on_goodbye(cx, source.sender);
    }

    /// Takes up the logs and the lines.
    pub(super) fn advance_traffic(&mut self, now: Time, cx: &mut Context) {
        let (view, guests, peers) = (&self.handed, &mut self.lasting.guests, &mut self.lasting.peers);
        if let Some(desk) = cx.desk.as_mut().filter(|_| self.lasting.exit.is_none()) {
            guests.relay(now, view, desk);
        }
        self.streams.advance(now, cx, self.paths.datagram, deliver(now, view, guests));
        cx.with_desk(|desk, cx| {
            desk.take_calls(now, cx);
            desk.exchange(cx, view, peers);
            desk.collector.expire(now);
            guests.conclude(desk);
        });
        guests.advance(cx, self.streams.stable_runs());
        self.lines_mut().for_each(|line| line.advance(now, cx));
        let drained =
            || cx.desk.iter().all(|desk| desk.is_drained()) && self.lasting.peers.lines.iter().all(Line::is_drained);
        if let Some(exit) = self.lasting.exit.filter(|exit| !exit.drained && drained()) {
            self.lasting.exit = Some(Exit { drained: true, ..exit });
        }
    }

    pub(super) fn tick_traffic(&mut self, now: Time, cx: &mut Context, slow: bool) {
        self.lines_mut().for_each(|line| line.tick(cx));
        self.lasting.guests.tick(cx);
        if let Some(desk) = cx.desk.as_mut().filter(|_| slow) {
            desk.tick(now);
            desk.collector.abandon(|key| key.caller != OWN && !self.lasting.guests.serves(key.caller));
        }
    }

    /// Delivers the rest of this view.
    pub(super) fn finish(&mut self, now: Time, cx: &mut Context, decision: &Decision) {
        self.streams.finish(&decision.cut, cx, deliver(now, &self.handed, &mut self.lasting.guests));
    }
}
