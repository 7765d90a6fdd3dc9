//! The clients and listeners that a member hosts. None of them can hold it up: one that lags is dismissed.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use crate::protocol::app::Recipient;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::calls::{Desk, OWN, Relay, Request};
use crate::protocol::context::Context;
use crate::protocol::line::{Giving, Line};
use crate::protocol::link::Route;
use crate::protocol::notice::{Notice, Run};
use crate::protocol::report::View;
use crate::protocol::rings::ring;
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::Time;
use crate::wire::control::{Control, Dismissal, Member, Profile, Visit};
use crate::wire::frame::{Kind, PREFIX_LEN, Prefix};
use crate::wire::ids::{Incarnation, Position, ViewId};
use crate::wire::note::Note;

/// The most that one member hosts.
const MOST_GUESTS: usize = 256;
/// How many times its own ring of notes a listener may fall behind.
const LISTENER_SLACK: usize = 4;
/// How soon a relay looks again for an outbox that the application was using.
const RETRY: Duration = Duration::from_micros(20);

enum Kin {
    Client(Relay),
    /// With how many runs must be stable before the notes from each position on may be sent.
    Listener(VecDeque<(u64, Position)>),
}

struct Guest {
    line: Line,
    kin: Kin,
    /// The ticks of silence after which it is dismissed.
    patience: u32,
}

impl Guest {
    fn is_client(&self, id: Incarnation) -> bool {
        matches!(&self.kin, Kin::Client(relay) if relay.client.id == id)
    }
}

#[derive(Default)]
pub struct Guests {
    guests: Vec<Guest>,
    /// Those that were dismissed, with why and the ticks since, until their requests to attach have all expired.
    gone: VecDeque<(Incarnation, Dismissal, u32)>,
    retry: Option<Time>,
}

impl Guests {
    pub fn has_room(&self) -> bool {
        self.guests.len() + self.gone.len() < MOST_GUESTS
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.guests.iter().map(|guest| &guest.line)
    }

    pub fn lines_mut(&mut self) -> impl Iterator<Item = &mut Line> {
        self.guests.iter_mut().map(|guest| &mut guest.line)
    }

    pub fn dismissal(&self, id: Incarnation) -> Option<Dismissal> {
        self.gone.iter().find(|(gone, ..)| *gone == id).map(|&(_, why, _)| why)
    }

    /// Takes a guest in after the first `queued` runs of this member's life.
    pub fn admit(&mut self, cx: &mut Context, view: &View, who: &Profile, visit: Visit, queued: u64) -> io::Result<()> {
        if self.dismissal(who.member.id).is_some() || self.lines().any(|line| *line.peer() == who.member) {
            return Ok(());
        }
        let mut line = Line::new(who, cx);
        line.open_notes(if visit.client.is_some() { 1 } else { LISTENER_SLACK })?;
        let kin = match visit.client {
            Some(id) => {
                self.dismiss(cx, Dismissal::Gone, |guest| guest.is_client(id));
                if let Some(desk) = &mut cx.desk {
                    // The client sends its open calls again.
                    desk.collector.abandon(|key| key.caller == id);
                    desk.collector.ended.retain(|(caller, _)| *caller != id);
                }
                Kin::Client(Relay::new(Member { id, ..who.member.clone() }, visit.attempt))
            }
            None => Kin::Listener([(queued, Position(0))].into()),
        };
        if visit.client.is_none() && who.stateful {
            let source = line.give(ring(cx.settings.ring_size, 0)?, Recipient::Listener, cx);
            cx.notices.push(Notice::StateRequest(Box::new(source)));
        }
        line.post(&Note::View(view.decision.clone()), &[]);
        // An idle guest is heard only when it pings, which it does by its own ticks.
        let ticks_per_tick = who.tick.div_ceil(cx.profile().tick.max(1)).max(1);
        self.guests.push(Guest { line, kin, patience: TICKS_TO_SUSPECT.saturating_mul(ticks_per_tick) });
        Ok(())
    }

    fn dismiss(&mut self, cx: &mut Context, why: Dismissal, test: impl Fn(&Guest) -> bool) {
        for Guest { line, .. } in self.guests.extract_if(.., |guest| test(guest)) {
            cx.link.post_in(line.label(), Route::one(&line.path.address), &Control::Dismissed(why));
            self.gone.push_back((line.peer().id, why, 0));
        }
    }

    pub fn dismiss_all(&mut self, cx: &mut Context) {
        self.dismiss(cx, Dismissal::Gone, |_| true);
    }

    pub fn on_goodbye(&mut self, cx: &mut Context, id: Incarnation) {
        self.dismiss(cx, Dismissal::Gone, |guest| guest.line.peer().id == id);
    }

    pub fn tick(&mut self, cx: &mut Context) {
        self.gone.iter_mut().for_each(|(.., ticks)| *ticks += 1);
        self.gone.retain(|&(.., ticks)| ticks < 2 * TICKS_TO_SUSPECT);
        self.dismiss(cx, Dismissal::Behind, |guest| {
            guest.line.quiet >= guest.patience || guest.line.giving().is_some_and(Giving::is_unread)
        });
    }

    pub fn serves(&self, client: Incarnation) -> bool {
        self.guests.iter().any(|guest| guest.is_client(client))
    }

    fn has_listeners(&self) -> bool {
        self.guests.iter().any(|guest| matches!(guest.kin, Kin::Listener(_)))
    }

    /// Gives the listeners the `frames` of the run that has `number` in this member's life.
    pub fn on_run(&mut self, number: u64, run: &Run, frames: &[u8]) {
        for Guest { line, kin, .. } in self.guests.iter_mut().filter(|guest| !guest.line.is_backed_up()) {
            if let Kin::Listener(waits) = kin {
                waits.push_back((number + 1, line.tail()));
                line.post(&Note::Run { log: run.log, order: run.order, sent_in: run.sent_in }, frames);
            }
        }
    }

    /// To a listener, a request is a message.
    pub fn on_requests(&mut self, number: u64, run: &Run, requests: &[Request]) {
        if self.has_listeners() && !requests.is_empty() {
            let mut frames = Vec::new();
            for bytes in requests.iter().map(Request::bytes) {
                let start = frames.len();
                frames.resize(start + PREFIX_LEN + bytes.len(), 0);
                Prefix::new(Kind::Message(run.order), bytes.len()).write(&mut frames[start..]).copy_from_slice(bytes);
            }
            self.on_run(number, run, &frames);
        }
    }

    pub fn on_view(&mut self, view: &View, desk: Option<&mut Desk>) {
        desk.into_iter().for_each(|desk| self.conclude(desk));
        for Guest { line, kin, .. } in &mut self.guests {
            line.post(&Note::View(view.decision.clone()), &[]);
            if let Kin::Client(relay) = kin {
                relay.on_view();
            }
        }
    }

    fn relays(&mut self) -> impl Iterator<Item = (&mut Relay, &mut Line)> {
        self.guests.iter_mut().filter_map(|Guest { line, kin, .. }| match kin {
            Kin::Client(relay) => Some((relay, line)),
            Kin::Listener(_) => None,
        })
    }

    /// Multicasts the clients' new requests.
    pub fn relay(&mut self, now: Time, view: &View, desk: &mut Desk) {
        self.retry = None;
        self.relays().for_each(|(relay, line)| relay.take(now, line, desk, view));
        if self.relays().any(|(relay, _)| relay.has_unwritten()) {
            let counter = desk.counter.clone();
            match counter.try_outbox() {
                Some(mut outbox) => self.relays().for_each(|(relay, _)| relay.write(&mut outbox, desk, view)),
                None => self.retry = Some(now + RETRY),
            }
            // They take turns at being first to the room in the log.
            self.guests.rotate_left(1);
        }
    }

    /// Tells each relay and its client what has become of their calls.
    pub fn conclude(&mut self, desk: &mut Desk) {
        for (key, attempt) in desk.relayed.drain(..) {
            self.relays()
                .filter(|(relay, _)| relay.client.id == key.caller)
                .for_each(|(relay, _)| relay.on_delivery(key.id, attempt));
        }
        for (caller, answer) in desk.collector.ended.extract_if(.., |(caller, _)| *caller != OWN) {
            if let Some((relay, line)) = self.relays().find(|(relay, _)| relay.client.id == caller) {
                relay.on_answer(line, *answer);
            }
        }
        for (relay, line) in self.relays() {
            relay.confirm_flush(line);
        }
    }

    /// Lets the listeners have the first `stable` runs of this member's life, which no failure can undo.
    pub fn advance(&mut self, cx: &mut Context, stable: u64) {
        let backlog = cx.settings.backlog;
        let behind =
            |guest: &Guest| guest.line.overflow() > if matches!(guest.kin, Kin::Client(_)) { backlog } else { 0 };
        if self.guests.iter().any(behind) {
            reach(Mark::ListenerBehind);
            self.dismiss(cx, Dismissal::Behind, behind);
        }
        for Guest { line, kin, .. } in &mut self.guests {
            if let Kin::Listener(waits) = kin {
                let passed = waits.partition_point(|&(runs, _)| runs <= stable || !obey(Rule::ListenersGetStable));
                waits.drain(..passed);
                line.limit = waits.front().map_or(Position(u64::MAX), |&(_, from)| from);
            }
        }
    }

    pub fn deadline(&self) -> Time {
        self.retry.unwrap_or(Time::NEVER)
    }
}

/// Tells a process that writes on a line which has ended why it has.
pub fn remind(cx: &mut Context, guest: Incarnation, address: std::net::SocketAddr, why: Dismissal) {
    cx.link.post_in(ViewId::of_line_to(guest, None), Route::one(&address), &Control::Dismissed(why));
}
