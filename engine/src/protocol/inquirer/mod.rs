//! Lists a group from outside, or has it evict a member. An inquirer holds no place in the group and has no events.

mod survey;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::Control;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS};
use vcast_wire::inquiry::{Eviction, Inquiry, Obstacle, Response};
use vcast_wire::key::Keyring;

use self::survey::Survey;
use super::app::{AppPort, Domain, Shared};
use super::endpoint::Endpoint;
use super::link::{Datagram, Outlet, Route};
use super::notice::Notice;
use super::report::{InquiryError, Membership};
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::Settings;
use super::status::GroupStatus;
use super::time::Time;

/// How often the questions are repeated.
const ROUND: Duration = Duration::from_millis(50);

/// What an inquirer is to do.
#[derive(Clone, Debug)]
pub struct Errand {
    /// The name of the member to evict. Without one, the group is only listed.
    pub evict: Option<String>,
    pub timeout: Duration,
}

/// Where an inquirer leaves its outcome: the group as it is at the end, after the eviction if there was one.
pub type Outcome = Arc<OnceLock<Result<Membership, InquiryError>>>;

pub struct Inquirer {
    endpoint: Endpoint,
    app: AppPort,
    /// The group's multicast address. The inquirer sends there, whether or not its node has joined it.
    multicast: Option<SocketAddr>,
    /// Where this node's own socket is. The node may be a member, and does not hear its own multicast.
    local_address: SocketAddr,
    seeds: SeedScan,
    nonce: u64,
    survey: Survey,
    evict: Option<String>,
    /// The life whose eviction has been asked for.
    target: Option<Incarnation>,
    round: u32,
    next_round: Time,
    gives_up_at: Time,
    outcome: Outcome,
}

impl Inquirer {
    pub fn new(
        now: Time,
        mut settings: Settings,
        local_address: SocketAddr,
        errand: Errand,
        domain: &Arc<Domain>,
        keys: Option<Keyring>,
        seed: [u8; 32],
    ) -> Self {
        let multicast = settings.multicast.take();
        let app = AppPort::new(&settings.group, Shared::new(domain, false));
        let mut endpoint = Endpoint::new(settings, keys, seed, &app);
        Self {
            nonce: endpoint.random(),
            endpoint,
            app,
            multicast,
            local_address,
            seeds: SeedScan::default(),
            survey: Survey::default(),
            evict: errand.evict,
            target: None,
            round: 0,
            next_round: now,
            gives_up_at: now + errand.timeout,
            outcome: Outcome::default(),
        }
    }

    /// The hash that the answers name, under which this role needs its slot.
    pub fn hash(&self) -> u32 {
        self.nonce as u32
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome.clone()
    }

    /// Asks all members who they are, and one of them for the listing and the eviction.
    fn ask(&mut self, now: Time) {
        let (group, reply_to, nonce) = (self.endpoint.settings.group.clone(), self.hash(), self.nonce);
        let inquiry = Inquiry { group, reply_to, nonce, wants_listing: false, eviction: None };
        let guide = self.survey.guide(self.round);
        let seeds = if guide.is_some() { self.seeds.usual() } else { self.seeds.search() };
        let everyone: BTreeSet<_> = self.survey.addresses().chain(seeds).chain([self.local_address]).collect();
        let everyone: Vec<_> = everyone.into_iter().chain(self.multicast).collect();
        for to in everyone.chunks(MAX_MEMBERS) {
            self.endpoint.link.post(Route { to, local: true }, &Control::Inquiry(Box::new(inquiry.clone())));
        }
        if let Some(guide) = guide {
            let eviction = self.eviction(now);
            self.target = eviction.map(|eviction| eviction.member).or(self.target);
            let inquiry = Inquiry { wants_listing: true, eviction, ..inquiry };
            self.endpoint.link.post(Route::one(&guide), &Control::Inquiry(Box::new(inquiry)));
        }
        self.round = self.round.wrapping_add(1);
    }

    /// The eviction to ask for. It does not wait for a silent member, which the group may be about to exclude without
    /// knowing that it must stay out.
    fn eviction(&self, now: Time) -> Option<Eviction> {
        let (name, known) = (self.evict.as_ref()?, self.survey.known.as_ref()?);
        let member = known.listing.evictable().find(|member| member.name() == name)?.incarnation();
        let response = if self.survey.answers(member) {
            Response::Answers
        } else if self.survey.is_complete(now) {
            Response::Silent
        } else {
            Response::Awaited
        };
        known.has_quorum().then_some(Eviction { view: known.view, member, response })
    }

    /// How the errand ends, if what the members have said so far settles that.
    fn conclusion(&self, now: Time) -> Option<Result<(), InquiryError>> {
        let known = self.survey.known.as_ref()?;
        if self.target.is_some_and(|target| known.listing.evicted.contains(&target)) {
            return Some(Ok(()));
        }
        if !self.survey.is_complete(now) {
            return None;
        }
        let Some(name) = &self.evict else { return Some(Ok(())) };
        let members = known.listing.evictable();
        let Some(member) = members.clone().find(|member| member.name() == name) else {
            let members = members.map(ToString::to_string).collect();
            return Some(Err(InquiryError::NoSuchMember { name: name.clone(), members }));
        };
        if !known.has_quorum() {
            // An eviction that was started before the quorum was lost takes effect when that returns.
            return self.target.is_none().then_some(Err(InquiryError::NoQuorum));
        }
        match known.obstacle? {
            // The request went out before the member had answered.
            Obstacle::NeededForQuorum if self.survey.answers(member.incarnation()) => None,
            obstacle => Some(Err(obstacle.into())),
        }
    }

    /// How the errand ends when there is no more time for it.
    fn conclusion_so_far(&self) -> Result<(), InquiryError> {
        match (&self.evict, self.target, &self.survey.known) {
            (None, ..) => Ok(()),
            (Some(_), Some(_), _) => Err(InquiryError::Unconfirmed),
            (Some(_), None, Some(known)) if !known.has_quorum() => Err(InquiryError::NoQuorum),
            (Some(_), None, _) => Err(InquiryError::NoAnswer),
        }
    }

    fn finish(&mut self, conclusion: Result<(), InquiryError>) {
        self.outcome.get_or_init(|| conclusion.and_then(|()| self.survey.membership().ok_or(InquiryError::NoAnswer)));
        self.app.shared.close();
        self.app.wakes.stable = true;
    }
}

impl Role for Inquirer {
    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.endpoint, &self.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.endpoint, &mut self.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.seeds = SeedScan::new(seeds);
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        let Some((_, source, body)) = self.endpoint.open(now, address, multicast, datagram, &mut self.app) else {
            return false;
        };
        for chunk in Chunks(body).flatten() {
            if let Chunk::Control(fragment, bytes) = chunk
                && let Some(Control::Account(account)) = self.endpoint.link.assemble(&source, fragment, bytes)
                && account.nonce == self.nonce
                && self.survey.record(now, &source, *account)
            {
                self.next_round = now;
            }
        }
        false
    }

    fn on_port_closed(&mut self, _address: SocketAddr) {}

    fn advance(&mut self, now: Time) {
        if self.is_done() {
            return;
        }
        self.survey.expire(now);
        if let Some(conclusion) = self.conclusion(now) {
            self.finish(conclusion);
        } else if now >= self.gives_up_at {
            self.finish(self.conclusion_so_far());
        } else if now >= self.next_round {
            self.next_round = now + ROUND;
            self.ask(now);
        }
    }

    fn transmit(&mut self, _now: Time, out: &mut dyn Outlet) -> bool {
        if !self.is_done() {
            self.endpoint.link.transmit(out);
        }
        false
    }

    fn deadline(&self, now: Time) -> Time {
        if self.is_done() {
            Time::NEVER
        } else if self.endpoint.link.is_idle() {
            self.next_round.min(self.gives_up_at)
        } else {
            now
        }
    }

    fn pop_notice(&mut self) -> Option<Notice> {
        None
    }

    fn has_notices(&self) -> bool {
        false
    }

    fn leave(&mut self) {
        self.finish(self.conclusion_so_far());
    }

    fn is_done(&self) -> bool {
        self.outcome.get().is_some()
    }

    fn is_shown(&self) -> bool {
        false
    }

    fn show(&self, _now: Time, _status: &mut GroupStatus) {}
}
