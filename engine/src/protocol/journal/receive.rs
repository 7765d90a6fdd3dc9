//! Gives what arrives to the part of a member that it is for.

use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::Control;
use vcast_wire::ids::ViewId;
use vcast_wire::journal::{Directions, JournalMessage};

use super::follower::Follower;
use super::leader::Change;
use super::{Duty, JournalMember};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::link::{Route, Source};
use crate::protocol::time::Time;

/// How a datagram stands to this member's founding and epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It is not from a peer of this founding.
    Foreign,
    Outdated,
    Current,
}

impl JournalMember {
    /// Returns whether the datagram carried a log's bytes.
    #[inline]
    pub(super) fn on_datagram(&mut self, now: Time, label: ViewId, source: &Source, body: &[u8]) -> bool {
        let standing = self.note_sender(label, source);
        let mut has_data = false;
        if standing == Standing::Foreign
            && let Some(extension) = &mut self.extension
            && self.parts.peers.get(source.sender).is_none()
        {
            has_data = extension.receive(now, label, source, body, &mut self.parts.endpoint);
        }
        for chunk in Chunks(body).flatten() {
            match (chunk, standing) {
                (Chunk::Control(fragment, bytes), _) => {
                    if let Some(message) = self.parts.endpoint.link.assemble(source, fragment, bytes) {
                        self.on_control(now, source, standing, message);
                    }
                }
                (_, Standing::Current) => {
                    has_data |= matches!(chunk, Chunk::Data { .. });
                    self.on_chunk(now, source, chunk);
                }
                (Chunk::Lead(_) | Chunk::Follow(_), Standing::Foreign)
                    if label.lineage == self.parts.label().lineage =>
                {
                    self.discovery.on_unknown(source.address);
                }
                _ => self.on_stray_chunk(now, source, chunk),
            }
        }
        has_data
    }

    /// Notes that a peer has been heard, and moves on to its epoch if that is later.
    #[inline]
    fn note_sender(&mut self, label: ViewId, source: &Source) -> Standing {
        let (founding, epoch) = (self.parts.journal.founding(), self.parts.journal.epoch());
        let Some(peer) = self.parts.peers.get_mut(source.sender) else { return Standing::Foreign };
        let was_gone = peer.is_gone();
        (peer.quiet, peer.closed) = (0, false);
        let is_ours = peer.greeting.founding == founding && founding == Some(label.lineage.0);
        let is_counted = is_ours && !peer.is_shadowed;
        self.parts.peers.changed |= was_gone;
        if !is_counted {
            return Standing::Foreign;
        }
        if label.number.0 > epoch {
            self.parts.journal.change_vote(|vote| (vote.epoch, vote.voted_for) = (label.number.0, None));
            self.election.on_new_epoch();
            self.duty = Duty::None;
        }
        if label.number.0 < epoch && obey(Rule::EpochFence) { Standing::Outdated } else { Standing::Current }
    }

    #[inline]
    fn on_chunk(&mut self, now: Time, source: &Source, chunk: Chunk<'_>) {
        if let (Duty::None, Chunk::Lead(_)) = (&self.duty, chunk) {
            self.duty = Duty::Following(Box::new(Follower::new(now, source.sender, &mut self.parts)));
        }
        match &mut self.duty {
            Duty::Following(follower) if follower.leader == source.sender => {
                if matches!(chunk, Chunk::Lead(_)) {
                    self.election.on_leader();
                    self.parts.is_led = true;
                }
                follower.on_chunk(now, &mut self.parts, source, chunk);
            }
            Duty::Leading(leader) => leader.on_chunk(now, &mut self.parts, source, chunk),
            _ => self.on_stray_chunk(now, source, chunk),
        }
    }

    /// Takes in a chunk that is not between this epoch's leader and a follower.
    fn on_stray_chunk(&mut self, now: Time, source: &Source, chunk: Chunk<'_>) {
        if let Some(peer) = self.parts.peers.get_mut(source.sender) {
            peer.connection.on_chunk(now, source.len, chunk, |warning| self.parts.app.notices.warn(warning));
            // Any datagram tells a leader of an earlier epoch that this is over.
            peer.connection.ping |= matches!(chunk, Chunk::Lead(lead) if lead.asks == 0 || source.multicast);
        }
    }

    fn on_control(&mut self, now: Time, source: &Source, standing: Standing, message: Control) {
        let parts = &mut self.parts;
        match message {
            Control::Hello(hello) if hello.asks && hello.group == parts.endpoint.settings.group && parts.is_led => {
                let (echo, last_index) = (hello.challenge, parts.journal.summary.last_index);
                let directions = JournalMessage::Directions(Directions { echo, params: parts.params, last_index });
                parts.endpoint.link.post(Route::one(&hello.profile.address), &Control::Journal(directions));
            }
            Control::Inquiry(inquiry) => self.on_inquiry(&inquiry, source),
            Control::Evict(eviction) if standing == Standing::Current && matches!(self.duty, Duty::Leading(_)) => {
                self.on_evict(eviction);
            }
            Control::Journal(JournalMessage::Greeting(greeting)) => {
                if let Err(refusal) = self.discovery.on_greeting(parts, source, &greeting, self.leaderless) {
                    parts.journal.failure.get_or_insert(refusal);
                }
            }
            Control::Journal(message) if standing != Standing::Foreign => {
                self.on_message(now, source, standing == Standing::Current, message);
            }
            _ => {}
        }
    }

    fn on_message(&mut self, now: Time, source: &Source, is_current: bool, message: JournalMessage) {
        let (parts, sender) = (&mut self.parts, source.sender);
        let identity = parts.peers.get(sender).and_then(|peer| peer.greeting.identity);
        match (message, &mut self.duty) {
            (JournalMessage::Want { from, to, offset }, _) => self.mender.on_want(now, parts, sender, from..to, offset),
            (JournalMessage::Copy { from, offset, bytes }, _) => {
                self.mender.on_copy(now, parts, sender, from, offset, &bytes)
            }
            (JournalMessage::Canvass { binding, .. }, _) if !is_current => {
                parts.tell(sender, JournalMessage::Ballot { binding, granted: false })
            }
            _ if !is_current => {}
            (JournalMessage::Canvass { binding: true, tip, .. }, _) => {
                if let Some(candidate) = identity {
                    self.election.on_vote(&mut parts.journal, candidate, tip);
                }
            }
            (JournalMessage::Canvass { tip, first, .. }, duty) => {
                // The candidate may know better, and the leader's host would say so.
                if let Duty::Following(follower) = duty
                    && let Some(leader) = parts.peers.get_mut(follower.leader)
                {
                    leader.connection.ping = true;
                }
                let granted =
                    identity.is_some_and(|candidate| self.election.on_pre_vote(&parts.journal, candidate, tip, first));
                if !granted && self.election.is_free() && self.can_stand() {
                    self.election.stand(now, &self.parts.journal);
                }
                self.parts.tell(sender, JournalMessage::Ballot { binding: false, granted });
            }
            (JournalMessage::Ballot { binding, granted: true }, _) => {
                if let Some(voter) = identity {
                    self.election.on_granted(voter, binding);
                }
            }
            (JournalMessage::Match { tip, end }, Duty::Following(follower)) if follower.leader == sender => {
                follower.on_match(now, &mut parts.journal, tip, end);
            }
            (JournalMessage::TakeOver, Duty::Following(follower)) if follower.leader == sender => self.take_over(now),
            (JournalMessage::ChangeVoter { name, add, number }, Duty::Leading(leader))
                if number == parts.journal.summary.roster.number =>
            {
                leader.ask(Change::Voter { name, add });
            }
            _ => {}
        }
    }

    fn take_over(&mut self, now: Time) {
        if self.can_stand() {
            self.election.stand_in_earnest(now, &mut self.parts.journal);
            self.duty = Duty::None;
        }
    }
}
