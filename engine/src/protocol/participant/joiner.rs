//! A process outside any view: it joins the running lineage, or founds one if there is none.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use vcast_ringbuf::Reader;

use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::context::Context;
use crate::protocol::link::Route;
use crate::protocol::membership::contacts::{Contact, Contacts, Proof, RECENT};
use crate::protocol::membership::precedence::Precedence;
use crate::protocol::membership::proposal;
use crate::protocol::report::{Difference, Refusal, Warning};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::Time;
use vcast_wire::control::{Control, Decision, Health, Hello, Joining, Lineage, Profile, Running, Standing};
use vcast_wire::ids::{Incarnation, LineageId, MAX_MEMBERS, Ranks, ViewId, ViewNumber};

/// A founding that is not repeated for this many ticks no longer binds its backers.
const BACKING_TICKS: u32 = 8;
/// The application is told what the joiner waits for after this many ticks.
const PATIENCE: u32 = 3 * TICKS_TO_SUSPECT;
/// The application is told at once if listening for a running group will take longer than this.
const LONG_LISTENING: Duration = Duration::from_secs(2);

/// A founding that this process proposes.
#[derive(Clone)]
struct Proposing {
    decision: Arc<Decision>,
    backers: Ranks,
}

/// Another process's founding that this one backs.
#[derive(Clone, Copy)]
struct Backing {
    proposer: Incarnation,
    ticks_left: u32,
}

pub struct Joiner {
    /// Of this life's own log.
    pub readers: [Reader; 2],
    joining: Joining,
    ticks: u32,
    since_search: u32,
    /// The latest of those ticks in which it stayed out of its own accord.
    probation_ends: u32,
    proposing: Option<Proposing>,
    backing: Option<Backing>,
    /// The latest view whose successor may list this incarnation. Number 0 stands for a founding.
    courted: Option<ViewId>,
    told: Option<Warning>,
}

impl Joiner {
    pub fn new(now: Time, cx: &Context, readers: [Reader; 2]) -> Self {
        let (founders, former_size) = (cx.identity.founders, cx.identity.former_size);
        let joining =
            Joining { founders, former_size, started: cx.endpoint.date(now), would_found: false, ready: None };
        Self {
            readers,
            joining,
            ticks: 0,
            since_search: 0,
            probation_ends: 0,
            proposing: None,
            backing: None,
            courted: None,
            told: None,
        }
    }

    pub fn standing(&self) -> Standing {
        Standing::Joining(self.joining)
    }

    /// The newest view of the lineage to join, and how many of its members answer.
    fn target(contacts: &Contacts) -> Option<(Running, usize)> {
        let precedence = |running: &Running| (Precedence::of(running), Reverse(running.number));
        let best = contacts.running().map(|(_, running)| running).min_by_key(precedence)?;
        let answering = contacts
            .running()
            .filter(|(contact, running)| running.view() == best.view() && contact.unanswered <= RECENT);
        Some((best, answering.count()))
    }

    /// A member of `view` that cannot map the rings for a joiner.
    fn out_of_memory(contacts: &Contacts, view: ViewId) -> Option<&Contact> {
        let found = contacts.running().find(|(_, running)| running.view() == view && running.out_of_memory);
        found.map(|(contact, _)| contact)
    }

    /// For how many ticks the process looks for a running group before it would found one.
    /// Silence proves little, so a process that may found alone, or has been in the group, listens longer.
    fn listening_ticks(cx: &Context) -> u32 {
        match (cx.identity.previous, cx.identity.founders) {
            (Some(_), _) => TICKS_TO_SUSPECT,
            (None, 1) => RECENT,
            (None, _) => 3,
        }
    }

    /// Says why a member that keeps being excluded stays out of a group that runs without it.
    fn probation(cx: &Context, contacts: &Contacts) -> Option<Warning> {
        let wait = cx.endpoint.settings.tick() * cx.identity.probation.wait()?;
        let (group, _) = Self::target(contacts)?;
        let exclusions = cx.identity.probation.exclusions();
        (group.health != Health::Blocked).then_some(Warning::Flapping { exclusions, wait })
    }

    /// Returns whether the others should hear of a change.
    fn reconsider(&mut self, cx: &mut Context, contacts: &mut Contacts) -> bool {
        let (target, before) = (Self::target(contacts), self.joining);
        self.joining.would_found = target.is_none() && self.ticks >= Self::listening_ticks(cx);
        let reachable = target.filter(|(best, answering)| *answering >= best.size.into());
        self.joining.ready =
            reachable.filter(|_| self.ticks >= cx.identity.transfer_backoff()).map(|(best, _)| best.view());
        self.joining.ready.take_if(|view| Self::out_of_memory(contacts, *view).is_some());
        self.joining.ready.take_if(|_| Self::probation(cx, contacts).is_some());
        if let Some(view) = self.joining.ready
            && !self.court(view)
        {
            reach(Mark::Reincarnated);
            cx.endpoint.reincarnate();
            contacts.restart(&mut cx.endpoint);
            (self.joining.ready, self.courted) = (None, None);
            return true;
        }
        self.joining != before && (self.joining.would_found || self.joining.ready.is_some())
    }

    /// Whether this incarnation may ask to join `view`. If it has missed a view, that one may have
    /// listed it and the next dropped it, and a member that has departed never returns.
    fn court(&mut self, view: ViewId) -> bool {
        let courted = self.courted.get_or_insert(view);
        let follows = courted.lineage == view.lineage && view.number <= courted.number.next();
        courted.number = courted.number.max(view.number);
        follows
    }

    /// Returns a founding view that all its members back.
    pub fn tick(&mut self, now: Time, cx: &mut Context, contacts: &mut Contacts) -> Option<Arc<Decision>> {
        self.backing = self
            .backing
            .and_then(|backing| Some(Backing { ticks_left: backing.ticks_left.checked_sub(1)?, ..backing }));
        cx.identity.probation.tick_as_joiner(Self::target(contacts).is_some());
        self.since_search += 1;
        if self.reconsider(cx, contacts) || self.since_search >= contacts.search_period() {
            self.since_search = 0;
            contacts.search(self.standing(), &mut cx.endpoint, &cx.identity);
        }
        // The group may run behind a name that is still being looked up, unless all its founders are here.
        let founders_met = (2..=contacts.joiners().count() + 1).contains(&cx.identity.founders.into());
        self.ticks = self.ticks.saturating_add((contacts.seeds.is_complete() || founders_met).into());
        let listening = cx.endpoint.settings.tick() * Self::listening_ticks(cx);
        if listening > LONG_LISTENING && cx.identity.previous.is_none() && self.told.is_none() {
            cx.app.notices.warn(self.told.insert(Warning::Listening(listening)).clone());
        }
        if let Some(warning) = Self::probation(cx, contacts) {
            self.probation_ends = self.ticks;
            self.tell(cx, warning);
        } else if self.ticks >= PATIENCE && self.ticks.is_multiple_of(RECENT) {
            self.explain(cx, contacts);
        }
        self.propose(now, cx, contacts)
    }

    /// What keeps a joiner from a view.
    pub fn obstacle(cx: &Context, contacts: &Contacts) -> Option<Warning> {
        let differs = contacts.joiners().find_map(|(contact, _)| {
            Some(Warning::Differs(
                contact.profile.member.clone(),
                Difference::between(cx.identity.params, contact.params)?,
            ))
        });
        let (present, needed) = (contacts.joiners().count() + 1, cx.identity.founders.into());
        match Self::target(contacts) {
            Some((best, _)) if best.health == Health::Blocked => Some(Warning::GroupBlocked),
            Some((best, answering)) if answering < best.size.into() => {
                Some(Warning::CannotReachAll { answering, size: best.size.into() })
            }
            Some((best, _)) => Self::out_of_memory(contacts, best.view())
                .map(|member| Warning::NoMemoryAt(member.profile.member.clone()))
                .or_else(|| Self::probation(cx, contacts)),
            None if differs.is_some() => differs,
            None if present < needed => Some(Warning::TooFewFounders { present, needed }),
            None => (present < cx.identity.former_size.into()).then_some(Warning::AwaitingRejoin),
        }
    }

    fn explain(&mut self, cx: &mut Context, contacts: &Contacts) {
        let overdue = self.ticks - self.probation_ends >= 2 * PATIENCE + cx.identity.transfer_backoff();
        let obstacle = Self::obstacle(cx, contacts).or(overdue.then_some(Warning::NotAdmitted));
        if let Some(warning) = obstacle {
            self.tell(cx, warning);
        }
    }

    /// Warns the application, unless that was the last thing it was told.
    fn tell(&mut self, cx: &mut Context, warning: Warning) {
        if self.told.as_ref() != Some(&warning) {
            cx.app.notices.warn(self.told.insert(warning).clone());
        }
    }

    /// The largest set of willing processes that has as many as each of them needs to found.
    fn founders(&self, cx: &Context, contacts: &Contacts) -> Vec<Profile> {
        let mut willing: Vec<_> = contacts
            .joiners()
            .filter(|(contact, joining)| joining.would_found && contact.params == cx.identity.params)
            .collect();
        // Of two with one name, the one heard last is the one that still runs.
        willing.sort_by_key(|(contact, _)| !contact.quiet);
        let me = cx.profile();
        let all = willing.iter().map(|(contact, joining)| (&contact.profile, joining)).chain([(&me, &self.joining)]);
        let mut all: Vec<_> =
            all.map(|entry| (entry.0.member.name(), entry)).collect::<BTreeMap<_, _>>().into_values().collect();
        all.sort_by_key(|&(profile, joining)| (joining.founders, profile.member.incarnation()));
        all.truncate(MAX_MEMBERS);
        while all.last().is_some_and(|(_, joining)| usize::from(joining.founders) > all.len()) {
            all.pop();
        }
        // Former members know that a group went on without them, so by themselves they need to be all of it.
        let former_sizes = || all.iter().map(|(_, joining)| usize::from(joining.former_size));
        if former_sizes().all(|size| size > 0)
            && former_sizes().any(|size| size > all.len())
            && obey(Rule::FormerMembersWait)
        {
            return Vec::new();
        }
        all.into_iter().map(|(profile, _)| profile.clone()).collect()
    }

    /// Whether a process that started earlier is still listening, and may be about to found without this one.
    fn defers(&self, cx: &Context, contacts: &Contacts) -> bool {
        let precedes = |(contact, joining): (&Contact, Joining)| {
            !joining.would_found
                && (joining.started, contact.profile.member.incarnation()) < (self.joining.started, cx.endpoint.id)
        };
        self.ticks < 2 * TICKS_TO_SUSPECT && contacts.joiners().any(precedes)
    }

    fn propose(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) -> Option<Arc<Decision>> {
        let founders = self.founders(cx, contacts);
        let leads = founders.iter().map(|profile| profile.member.incarnation()).min() == Some(cx.endpoint.id);
        if !self.joining.would_found || !leads || self.backing.is_some() || self.defers(cx, contacts) {
            self.proposing = None;
            return None;
        }
        let same = |decision: &Decision| {
            decision.members.len() == founders.len()
                && founders.iter().all(|profile| decision.members.iter().any(|member| member.profile == *profile))
        };
        if !self.proposing.as_ref().is_some_and(|proposing| same(&proposing.decision)) {
            let lineage = Lineage { founded: cx.endpoint.date(now), depth: 0, id: LineageId(cx.endpoint.random()) };
            // Former members have seen a history that the new lineage does not have.
            let mut former = contacts.joiners().filter(|(_, joining)| joining.former_size > 0);
            let history_may_be_lost =
                cx.identity.former_size > 0 || former.any(|(contact, _)| founders.contains(&contact.profile));
            let founding =
                Decision { history_may_be_lost, ..proposal::founding(lineage, founders, cx.identity.params) };
            self.proposing = Some(Proposing { decision: Arc::new(founding), backers: Ranks::NONE });
        }
        let Proposing { decision, backers } = self.proposing.clone()?;
        cx.endpoint.announce(&decision, decision.ranks() - backers, &Control::Found(decision.clone()));
        self.on_back(cx, cx.endpoint.id, decision.lineage.id)
    }

    pub fn on_found(&mut self, cx: &mut Context, proposer: Incarnation, decision: &Decision) {
        let free = self.proposing.is_none() && self.backing.is_none_or(|backing| backing.proposer == proposer);
        if self.joining.would_found
            && (free || !obey(Rule::OneFounding))
            && let (Some(_), Some(rank)) = (decision.rank_of(cx.endpoint.id), decision.rank_of(proposer))
        {
            self.backing = Some(Backing { proposer, ticks_left: BACKING_TICKS });
            self.courted = Some(ViewId { lineage: decision.lineage.id, number: ViewNumber(0) });
            cx.endpoint
                .link
                .post(Route::one(&decision.members[rank].profile.address), &Control::Back(decision.lineage.id));
        }
    }

    /// Returns the founding view once all its members back it.
    pub fn on_back(&mut self, cx: &mut Context, backer: Incarnation, lineage: LineageId) -> Option<Arc<Decision>> {
        let Proposing { decision, backers } =
            self.proposing.as_mut().filter(|proposing| proposing.decision.lineage.id == lineage)?;
        backers.set(decision.rank_of(backer)?, true);
        if *backers != decision.ranks() || !self.joining.would_found {
            return None;
        }
        cx.endpoint.announce(decision, *backers, &Control::Commit(decision.clone()));
        Some(decision.clone())
    }

    pub fn on_hello(
        &mut self,
        cx: &mut Context,
        contacts: &mut Contacts,
        hello: &Hello,
        proof: Proof,
    ) -> Result<(), Refusal> {
        if proof == Proof::Answer {
            if let Some(refusal) = self.refusal(cx, contacts, hello) {
                return Err(refusal);
            }
            if let Standing::Running(running) = hello.standing {
                // A process that could not hold the members' logs is refused before it costs the group a view.
                cx.rings.reserve(usize::from(running.size).min(MAX_MEMBERS))?;
            }
        }
        if matches!(hello.standing, Standing::Running(_)) && self.reconsider(cx, contacts) {
            contacts.search(self.standing(), &mut cx.endpoint, &cx.identity);
        }
        Ok(())
    }

    fn refusal(&self, cx: &Context, contacts: &Contacts, hello: &Hello) -> Option<Refusal> {
        let other = &hello.profile;
        let keeps_name = match hello.standing {
            Standing::Running(running) => !running.leaving,
            Standing::Joining(joining) => {
                (joining.started, other.member.incarnation()) < (self.joining.started, cx.endpoint.id)
            }
            Standing::Outsider(_) => false,
        };
        if other.member.name() == cx.endpoint.settings.name {
            let taken = keeps_name && Some(other.member.incarnation()) != cx.identity.previous;
            return taken.then(|| Refusal::NameTaken { name: other.member.to_string(), by: other.address });
        }
        let Standing::Running(running) = hello.standing else {
            return None;
        };
        // A process that was a member may still have its old place in the view, so it waits where a new one is refused.
        let settled = running.health == Health::Quorate && cx.identity.previous.is_none();
        if let Some(difference) = Difference::between(cx.identity.params, hello.params) {
            Some(Refusal::Differs(difference))
        } else if settled && usize::from(running.size) >= MAX_MEMBERS && self.ticks > 2 * TICKS_TO_SUSPECT {
            Some(Refusal::GroupFull)
        } else if self.ticks < RECENT || contacts.running().any(|(_, running)| running.has_state) {
            // A lineage without state gives way to one with it, which may be yet to answer.
            None
        } else {
            Refusal::for_lack_of_state(cx.identity.stateful, other, &running)
        }
    }
}
