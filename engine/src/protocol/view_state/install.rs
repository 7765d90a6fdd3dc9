//! Passes from one view to the next.

use std::io;
use std::sync::Arc;

use vcast_ringbuf::Reader;

use super::barrier::CausalBarrier;
use super::relay::HeartbeatRelay;
use super::{Ending, Lasting, Previous, ViewState};
use crate::protocol::app::Readers;
use crate::protocol::audit::{Mark, reach};
use crate::protocol::context::Context;
use crate::protocol::log::Repairs;
use crate::protocol::membership::contacts::Contacts;
use crate::protocol::membership::detector::{Detector, Watch};
use crate::protocol::membership::leaver::Leaver;
use crate::protocol::membership::quorum::Quorum;
use crate::protocol::membership::retired::Retired;
use crate::protocol::membership::view_change::ViewChange;
use crate::protocol::notice::{Installed, Notice};
use crate::protocol::path::Paths;
use crate::protocol::report::{GroupView, Place, Reason, View, Warning};
use crate::protocol::stream::{Before, Streams};
use crate::protocol::time::{Stagnation, Time};
use vcast_wire::chunk::Status;
use vcast_wire::control::Decision;
use vcast_wire::ids::{Rank, Ranks};

const DECISIONS_KEPT: usize = 4;

impl ViewState {
    /// Enters the first view of a life.
    pub fn start(cx: &mut Context, view: Arc<Decision>, me: Rank, readers: [Reader; 2]) -> io::Result<Self> {
        let (streams, readers, _) =
            Streams::open(&view, me, Before::Joining(readers, &cx.app), &cx.endpoint.settings, &mut cx.rings)?;
        let paths = Paths::new(&view, me, &cx.endpoint.settings, Vec::new());
        let detector = Detector::new(me, vec![Watch::default(); view.members.len()], Quorum::of(&view), 0);
        Self::enter(cx, (view, me), (streams, readers), paths, detector, Lasting::default())
    }

    /// Finishes this view and installs `next`, in which this member has rank `me`.
    pub fn install(mut self, now: Time, cx: &mut Context, next: Arc<Decision>, me: Rank) -> io::Result<Self> {
        self.finish(now, cx, &next);
        // This frees the ring that the next order log takes.
        self.previous = None;
        let old = self.view;
        let (streams, readers, kept) = Streams::open(
            &next,
            me,
            Before::Member(&old, Box::new(self.streams)),
            &cx.endpoint.settings,
            &mut cx.rings,
        )?;
        let watch = |rank| {
            old.rank_of(next.member(rank).incarnation())
                .map_or_else(Watch::default, |old| self.detector.watches[old].carried())
        };
        if next.refounds() {
            reach(Mark::Refounded);
            self.detector.steady = 0;
        }
        let detector =
            Detector::new(me, next.ranks().iter().map(watch).collect(), Quorum::of(&next), self.detector.steady);
        let mut paths = Paths::new(&next, me, &cx.endpoint.settings, self.paths.to);
        paths.judge_multicast(|peer| detector.heartbeat_of(peer));
        let pending = next.ranks().filter(|rank| rank != me && !next.members[rank].joined);
        // A member that has given up on its exit does not start to wait again in each view.
        let quit = self.quit.filter(|_| self.lasting.exit.is_some());
        let retired = Retired::new(old, kept, &next);
        let view_state = Self::enter(cx, (next, me), (streams, readers), paths, detector, self.lasting)?;
        Ok(Self { previous: Some(Previous { retired, pending }), quit, ..view_state })
    }

    fn enter(
        cx: &mut Context,
        (view, me): (Arc<Decision>, Rank),
        (streams, mut readers): (Streams, Vec<Option<Reader>>),
        paths: Paths,
        detector: Detector,
        mut lasting: Lasting,
    ) -> io::Result<Self> {
        if cx.app.send_only {
            readers.fill_with(|| None);
        }
        let (state, sources) =
            lasting.peers.install(&view, me, cx.identity.failed_transfers, &cx.endpoint, &cx.app, &mut cx.rings)?;
        let handed = GroupView { group: cx.app.group.clone(), decision: view.clone(), place: Place::Member(me) };
        let state = state.map(|state| cx.app.notices.expect_state(state, cx.endpoint.settings.backlog));
        cx.app.notices.push(Notice::View(Box::new(Installed {
            view: View::of_group(handed.clone()),
            readers: Readers::Logs(readers),
            state,
        })));
        for source in sources {
            cx.app.notices.push(Notice::StateRequest(Box::new(source)));
        }
        if view.members[me].joined
            && !(cx.identity.stateful || cx.app.send_only)
            && let Some(holder) = view.members.iter().find(|member| member.profile.stateful)
        {
            cx.app.notices.warn(Warning::JoinedWithoutState(holder.profile.member.clone()));
        }
        if let Some(call_server) = &mut cx.call_server {
            call_server.on_view(&mut cx.app, &handed);
        }
        lasting.outsiders.on_view(&handed, cx.call_server.as_deref_mut());
        cx.endpoint
            .link
            .sealer
            .keep(&view.members.iter().map(|member| member.profile.member.incarnation().0).collect::<Vec<_>>());
        if view.members.iter().any(|member| member.joined) {
            // A joiner's port really was closed before it started.
            cx.endpoint.link.sent.clear();
        }
        cx.app.shared.tally.views.add(1);
        cx.app.wakes.room = true;
        lasting.history.truncate(DECISIONS_KEPT - 1);
        lasting.history.push_front(view.clone());
        let mut view_state = Self {
            repairs: Repairs::new(view.members.len()),
            barrier: CausalBarrier::default(),
            still: Stagnation::default(),
            change: ViewChange::new(me, view.members.len()),
            view,
            handed,
            me,
            streams,
            paths,
            detector,
            lasting,
            previous: None,
            decided: None,
            quit: None,
            review: true,
            wedged_ticks: 0,
            told_blocked: false,
            too_slow: false,
            forced: false,
            evicting: Ranks::NONE,
            status: Status::default(),
            relay: HeartbeatRelay::default(),
            heartbeat_due: true,
            pings: Ranks::NONE,
            size_probes: Ranks::NONE,
            probed: me,
            informed: Vec::new(),
            last_sender: me,
        };
        view_state.note_own_state();
        view_state.plan_size_probes(false);
        view_state.warn_of_view(cx);
        Ok(view_state)
    }

    /// Tells the application what an operator should know about the view that it has just been handed.
    fn warn_of_view(&mut self, cx: &mut Context) {
        if self.view.history_may_be_lost {
            reach(Mark::HistoryInDoubt);
            cx.app.notices.push(Notice::Warning(Box::new(Warning::HistoryMayBeLost)));
        }
        // A group that one process may create has no size to outgrow.
        let founders = self.view.members.iter().map(|member| usize::from(member.profile.founders)).max().unwrap_or(0);
        let members = self.view.members.len();
        if (2..members).contains(&founders) && !std::mem::replace(&mut self.lasting.told_outgrown, true) {
            cx.app.notices.warn(Warning::Outgrown { members, founders });
        }
    }

    /// How many processes the group is known to have, as this view ends.
    pub fn known_size(&self, ending: &Ending) -> u8 {
        let has_rival = matches!(ending, Ending::Quit(Reason::LineageLost));
        self.view.members.len().max(self.detector.trusted().len() + usize::from(has_rival)) as u8
    }

    /// Ends this view as `decision` says, at a member that is not in the next.
    pub fn part(mut self, now: Time, cx: &mut Context, decision: Arc<Decision>) -> Leaver {
        if self.finishes(&decision) {
            self.finish(now, cx, &decision);
        } else {
            self.streams.discard_gated();
        }
        self.lasting.outsiders.dismiss_all(cx);
        let reason = match self.own_reason() {
            Some(reason) => Some(reason),
            _ if !decision.reporters.has(self.me) => Some(Reason::Suspected),
            _ if self.leaves_gracefully() && decision.history_may_be_lost => Some(Reason::Unconfirmed),
            _ if self.leaves_gracefully() => self.shortfall(&decision),
            _ if self.lasting.peers.is_awaiting() => Some(Reason::DonorLost),
            _ => Some(Reason::BadLink),
        };
        Leaver::new(&mut cx.endpoint, Retired::new(self.view, self.streams.retire(), &decision), decision, reason)
    }

    /// Notes where this view's members are, in case they have to be found again.
    pub fn leave_traces(&self, contacts: &mut Contacts) {
        for member in &self.view.members {
            contacts.forget(member.profile.member.incarnation());
            contacts.remember(member.profile.whereabouts());
        }
    }
}
