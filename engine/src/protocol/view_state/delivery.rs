//! Where runs go once they pass the gate, and the traffic on a member's channels that follows from them.

use super::ViewState;
use super::outsiders::{Outsiders, remind};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::calls::{Delivery, OWN};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::link::Source;
use crate::protocol::notice::{Notice, Run};
use crate::protocol::report::GroupView;
use crate::protocol::stream::Deliver;
use crate::protocol::time::Time;
use vcast_wire::chunk::Chunk;
use vcast_wire::control::{Attachment, Decision, Hello};
use vcast_wire::frame::{Kind, Prefix};
use vcast_wire::ids::ViewId;

fn deliver(now: Time, cx: &mut Context, view: &GroupView, outsiders: &mut Outsiders) -> impl Deliver {
    move |number, run: Run, frames: &[u8]| {
        if cx.app.send_only {
            return;
        }
        if let Some(call_server) = &mut cx.call_server
            && Prefix::read(frames).is_some_and(|prefix| matches!(prefix.kind(), Kind::Call(_)))
        {
            let delivery = Delivery { now, endpoint: &cx.endpoint, life: cx.app.life.id, view, run: &run };
            let requests = call_server.on_run(&delivery, &cx.app, frames);
            outsiders.on_requests(number, &run, &requests);
            return cx.app.notices.push(Notice::Requests(Some(run), requests));
        }
        outsiders.on_run(number, &run, frames);
        cx.app.notices.push(Notice::Run(run));
    }
}

impl ViewState {
    pub(super) fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.lasting.peers.channels.iter().chain(self.lasting.outsiders.channels())
    }

    pub(super) fn channels_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.lasting.peers.channels.iter_mut().chain(self.lasting.outsiders.channels_mut())
    }

    /// `label` is what the chunk's datagram names in place of a view.
    pub fn on_channel_chunk(&mut self, now: Time, cx: &mut Context, label: ViewId, source: &Source, chunk: Chunk<'_>) {
        let (peers, outsiders) = (&mut self.lasting.peers, &mut self.lasting.outsiders);
        let is_of_this_lineage = label == ViewId::of_channel_to(cx.endpoint.id, Some(self.view.lineage.id));
        let channel = if is_of_this_lineage || !obey(Rule::ChannelsKeepLineage) {
            peers.channel(&self.view, source.sender, &cx.endpoint)
        } else if let (Chunk::Ping(_), Some(why)) = (chunk, outsiders.dismissal(source.sender)) {
            return remind(cx, source.sender, source.address, why);
        } else {
            outsiders.channels_mut().find(|channel| {
                channel.peer().incarnation() == source.sender && label == ViewId::of_channel_to(cx.endpoint.id, None)
            })
        };
        if let Some(channel) = channel {
            channel.on_chunk(now, &mut cx.app, source.len, chunk);
        }
    }

    /// Whether this member takes more outsiders.
    pub(super) fn hosts(&self, cx: &Context) -> bool {
        let settled = self.lasting.exit.is_none() && !self.lasting.peers.is_awaiting() && !self.detector.is_blocked();
        settled && !cx.app.send_only && self.lasting.outsiders.has_room()
    }

    /// An outsider has answered this member's challenge, and has chosen it.
    pub(super) fn on_attach(&mut self, cx: &mut Context, hello: &Hello, attachment: Attachment) {
        let served = if attachment.client.is_some() {
            cx.call_server.is_some()
        } else {
            cx.identity.stateful || !hello.profile.stateful
        };
        if self.hosts(cx) && served && hello.params.ring_size == cx.identity.params.ring_size {
            // Without the memory for it, the outsider hears nothing and tries another member.
            self.lasting.outsiders.admit(cx, &self.handed, &hello.profile, attachment, self.streams.queued_runs()).ok();
        }
    }

    pub fn on_goodbye(&mut self, cx: &mut Context, source: &Source) {
        self.lasting.outsiders.on_goodbye(cx, source.sender);
    }

    /// Takes up the logs and the channels.
    pub(super) fn advance_traffic(&mut self, now: Time, cx: &mut Context) {
        cx.app.notices.spill();
        let (view, outsiders, peers) = (&self.handed, &mut self.lasting.outsiders, &mut self.lasting.peers);
        if let Some(call_server) = cx.call_server.as_mut().filter(|_| self.lasting.exit.is_none()) {
            outsiders.write(now, view, call_server, &cx.app);
        }
        if let Some(stable) = self.streams.advance(now, self.paths.datagram, deliver(now, cx, view, outsiders)) {
            cx.app.note_stable(stable.messages, stable.end);
        }
        let own = self.streams.own();
        cx.app.offer_room(own.freed() + cx.endpoint.settings.ring_size, own.committed());
        if let Some(call_server) = &mut cx.call_server {
            call_server.take_calls(now, &cx.app);
            call_server.exchange(&cx.endpoint, &mut cx.app, view, peers);
            call_server.collector.expire(now);
            outsiders.conclude(call_server);
        }
        outsiders.confirm_flushes(self.streams.queued_runs(), self.streams.stable_runs());
        outsiders.advance(cx, self.streams.stable_runs());
        for channel in self.channels_mut() {
            channel.advance(now, &mut cx.app);
            if channel.has_state() {
                cx.identity.failed_transfers = 0;
            }
        }
        let drained = || {
            cx.call_server.iter().all(|call_server| call_server.is_drained())
                && self.lasting.peers.channels.iter().all(Channel::is_drained)
        };
        if let Some(exit) = &mut self.lasting.exit {
            exit.drained = exit.drained || drained();
        }
    }

    pub(super) fn tick_traffic(&mut self, now: Time, cx: &mut Context, slow: bool) {
        for channel in self.channels_mut() {
            channel.tick(&mut cx.app.notices);
        }
        self.lasting.outsiders.tick(cx);
        if let Some(call_server) = cx.call_server.as_mut().filter(|_| slow) {
            call_server.tick(now);
            call_server.collector.abandon(|key| key.caller != OWN && !self.lasting.outsiders.serves(key.caller));
        }
    }

    /// Delivers the rest of this view.
    pub(super) fn finish(&mut self, now: Time, cx: &mut Context, decision: &Decision) {
        let stable = self.streams.finish(&decision.cut, deliver(now, cx, &self.handed, &mut self.lasting.outsiders));
        cx.app.note_stable(stable.messages, stable.end);
    }
}
