//! Judges what no single group's history shows: causal order across groups, calls, clients and listeners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vcast_check::{MemberId, MessageId};

use super::handle::Outgoing;
use crate::sim::Outcome;
use crate::sim::recorder::Recorder;
use crate::{Answer, Collect, Incarnation, LineageId, Member, Order, Request, View};
use vcast_wire::control::Decision;

/// Numbers every message and request of a run.
pub type Id = u32;
type ViewKey = (LineageId, u32);

fn key(view: &View) -> ViewKey {
    (view.lineage(), view.number())
}

/// All that a member has sent or been handed in one life.
#[derive(Clone)]
pub struct Footprint {
    pub group: usize,
    pub member: MemberId,
    pub known: Arc<Vec<Id>>,
}

pub struct Sent {
    pub group: usize,
    /// None from a client.
    pub message: Option<MessageId>,
    pub order: Order,
    /// In its sender's other groups.
    pub causes: Vec<Footprint>,
}

#[derive(Default)]
pub struct Ledger {
    pub recorders: [Recorder; 3],
    pub sent: Vec<Sent>,
    pub views: usize,
    pub donees: BTreeSet<Incarnation>,
    /// Every call made while this is set must be answered, unless a view comes between.
    pub healed: bool,
    pub unanswered: Option<Id>,
    /// The calls that ended as not sent.
    unsent: Vec<Id>,
    /// The view that each member's engine is in, while it is in one.
    standings: BTreeMap<(usize, MemberId), Arc<Decision>>,
    /// For each member, the causes whose effects it has been handed already.
    overtaken: BTreeMap<(usize, MemberId, Id), Id>,
    /// What was delivered from one view to the next, and the state that the next starts with.
    passages: BTreeMap<(ViewKey, ViewKey), Vec<Id>>,
    states: BTreeMap<ViewKey, BTreeSet<Id>>,
    listened: BTreeSet<(ViewKey, Id)>,
    /// The sizes of the views that each request was delivered in, who was responsible, and who did the work.
    asked: BTreeMap<Id, BTreeSet<usize>>,
    responsible: BTreeMap<(Id, ViewKey), Member>,
    workers: BTreeMap<Id, Vec<Member>>,
}

fn require(holds: bool, violation: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(violation()) }
}

impl Ledger {
    pub fn next_id(&self) -> Id {
        self.sent.len() as Id
    }

    pub fn reply(id: Id, name: &str) -> String {
        format!("{id} from {name}{}", if id.is_multiple_of(8) { " ".repeat(1500) } else { String::new() })
    }

    /// Moves a life that has had no view yet to `incarnation`, if that is new.
    pub fn follow(&mut self, group: usize, old: MemberId, incarnation: Incarnation) -> MemberId {
        let new = self.recorders[group].follow(old, incarnation);
        if new != old {
            let messages = self.sent.iter_mut().filter(|sent| sent.group == group).flat_map(|sent| &mut sent.message);
            for message in messages.filter(|message| message.sender == old) {
                message.sender = new;
            }
        }
        new
    }

    pub fn note_standing(&mut self, group: usize, member: MemberId, view: Option<&Arc<Decision>>) {
        match view {
            Some(view) => self.standings.insert((group, member), view.clone()),
            None => self.standings.remove(&(group, member)),
        };
    }

    /// `footprints` are those of the node that is handed `id`.
    pub fn on_delivery(
        &mut self,
        id: Id,
        (group, member): (usize, MemberId),
        footprints: &[Option<Footprint>],
    ) -> Outcome {
        for cause in &self.sent[id as usize].causes {
            let Some(here) = footprints.iter().flatten().find(|here| here.group == cause.group) else { continue };
            let lists = |view: &Arc<Decision>| {
                view.members
                    .iter()
                    .any(|member| self.recorders[cause.group].find(&member.profile.member) == Some(here.member))
            };
            if self.standings.get(&(cause.group, cause.member)).is_some_and(lists) {
                self.overtaken.extend(cause.known.iter().map(|&earlier| ((here.group, here.member, earlier), id)));
            }
        }
        match self.overtaken.get(&(group, member, id)) {
            Some(effect) => {
                Err(format!("Across: {member:?} of group {group} was handed {id} after its effect, {effect}"))
            }
            None => Ok(()),
        }
    }

    /// A member or listener has gone from one view to the next.
    pub fn on_passage(
        &mut self,
        from: &View,
        to: &View,
        mut delivered: Vec<Id>,
        state: Option<&BTreeSet<Id>>,
    ) -> Outcome {
        require(to.number() == from.number() + 1, || format!("Views: {} went from {from} to {to}", to.me()))?;
        if let Some(state) = state {
            let agreed = self.states.entry(key(to)).or_insert_with(|| state.clone());
            require(agreed == state, || format!("State: that of {} differs at {to}", to.me()))?;
        }
        let is_ordered =
            |id: &Id| self.sent[*id as usize].order >= Order::Total || self.sent[*id as usize].message.is_none();
        delivered.sort_by_key(|id| (!is_ordered(id)).then_some(*id));
        let agreed = self.passages.get(&(key(from), key(to)));
        // A listener may have started in the middle of the view, after its host or before.
        let ordered = |all: &[Id]| all.iter().copied().filter(is_ordered).collect::<Vec<_>>();
        let is_member = to.rank() < to.members().len();
        let agrees = agreed.is_none_or(|agreed| match is_member {
            false => ordered(agreed).ends_with(&ordered(&delivered)),
            true => *agreed == delivered,
        });
        require(agrees, || {
            format!("Synchrony: {} was handed {delivered:?} in {from}, and others {agreed:?}", to.me())
        })?;
        if is_member {
            self.passages.insert((key(from), key(to)), delivered);
        }
        Ok(())
    }

    pub fn on_listened(&mut self, view: &View, id: Id) {
        self.listened.insert((key(view), id));
    }

    pub fn on_request(&mut self, id: Id, request: &Request) -> Outcome {
        let view = request.view();
        self.asked.entry(id).or_default().insert(view.members().len());
        let Some(responsible) = request.responsible() else { return Ok(()) };
        let agreed = self.responsible.entry((id, key(view))).or_insert_with(|| responsible.clone());
        require(agreed == responsible, || format!("Responsible: {agreed} or {responsible} for {id} in {view}"))?;
        let workers = self.workers.entry(id).or_default();
        // Work runs again only once its worker is out. That worker may itself be handed it later than the next.
        let rivals = workers.iter().filter(|worker| view.members().any(|member| member == *worker));
        let rival = rivals.clone().find(|_| request.is_mine() && request.is_takeover());
        require(rival.is_none(), || format!("Twice: {responsible} took {id} over from {rival:?}, which is in {view}"))?;
        workers.extend((request.is_mine() && !request.is_takeover()).then(|| responsible.clone()));
        Ok(())
    }

    pub fn on_answer(&mut self, id: Id, outgoing: Outgoing, answer: &Answer) -> Outcome {
        use crate::Outcome::{Answered, NotSent, TimedOut};
        let (collect, soon) = outgoing.call.expect("it was a call");
        let (replies, from) = (answer.replies.len(), answer.replies.iter().map(|reply| reply.from.incarnation()));
        let genuine = answer.replies.iter().all(|reply| reply.bytes == Self::reply(id, reply.from.name()).as_bytes());
        let sizes = self.asked.get(&id).into_iter().flatten();
        let enough = match collect {
            Collect::First | Collect::Responsible => replies == 1,
            Collect::Majority => sizes.clone().any(|size| 2 * replies > *size),
            Collect::All => sizes.clone().any(|size| replies + answer.failed.len() == *size),
            other => unreachable!("no workload asks for {other:?}"),
        };
        self.unanswered = self.unanswered.or((self.healed && answer.outcome != Answered).then_some(id));
        self.unsent.extend((answer.outcome == NotSent).then_some(id));
        let fits = (answer.outcome != Answered || enough) && (answer.outcome != TimedOut || soon);
        require(genuine && fits && from.collect::<BTreeSet<_>>().len() == replies, || {
            format!("Answer: {id} got {answer:?}")
        })
    }

    /// Returns the recorder of the first group.
    pub fn judge(self) -> Result<Recorder, String> {
        self.recorders.iter().try_for_each(|recorder| recorder.judge(false))?;
        require(self.unanswered.is_none(), || format!("Answer: {:?} failed in a healthy group", self.unanswered))?;
        let delivered = self.unsent.iter().find(|id| self.asked.contains_key(id));
        require(delivered.is_none(), || format!("Answer: {delivered:?} ended as not sent, and was delivered"))?;
        for &(view, id) in &self.listened {
            let survivors = self.passages.get(&(view, (view.0, view.1 + 1)));
            require(survivors.is_none_or(|all| all.contains(&id)), || format!("Listener: the group never had {id}"))?;
        }
        let [first, ..] = self.recorders;
        Ok(first)
    }
}
