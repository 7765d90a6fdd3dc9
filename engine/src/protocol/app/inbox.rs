//! Turns a member's notices into what the application is handed, and keeps its vector time.

use std::collections::VecDeque;
use std::iter::Flatten;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use vcast_ringbuf::Reader;

use super::answers::Answers;
use super::backlog::{Charge, RunCopy, Spilled};
use super::notice::{IncomingState, Installed, Notice, Run};
use super::readers::ViewReaders;
use super::shared::Shared;
use super::source::StateSource;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::report::{
    Answer, Blocked, Departure, Gap, GroupId, Refusal, Request, RequestRun, View, Warning, may_be_undelivered,
};
use crate::protocol::settings::Settings;
use vcast_wire::control::Member;
use vcast_wire::frame::{self, Kind, PREFIX_LEN};
use vcast_wire::ids::{Position, Rank};

/// What the application is handed next.
pub enum Next {
    /// See [`Inbox::messages`].
    Messages,
    /// See [`Inbox::piece`].
    State {
        last: bool,
    },
    Request(Request),
    Answer(Answer),
    View(View),
    Gap(Box<Gap>),
    StateRequest(Box<StateSource>),
    Writable,
    Blocked(Box<Blocked>),
    Warning(Box<Warning>),
    Excluded(Departure),
    Left(Box<Departure>),
    Refused(Box<Refusal>),
}

/// What the messages of a run have in common.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub view: &'a View,
    pub run: &'a Run,
    pub group: GroupId,
}

impl<'a> Origin<'a> {
    pub fn sender(&self) -> &'a Member {
        self.view.member(self.run.log)
    }
}

/// The run being handed over.
struct Current {
    run: Run,
    /// Its bytes, if they come from the backlog and not the ring.
    copy: Option<RunCopy>,
    /// How many of them have been handed.
    offset: usize,
    /// How many of those the run's index has been moved past.
    numbered: usize,
}

enum State {
    Complete,
    /// With the length of the piece being handed.
    Arriving(Reader, usize),
    /// It will never be complete, so nothing of this life is handed over but its end.
    Lost,
}

/// The receiving side of a member.
pub struct Inbox {
    pub group: Arc<str>,
    id: GroupId,
    shared: Arc<Shared>,
    wake_every: usize,
    notices: VecDeque<Notice>,
    /// How many of those, from the front, have waited for the state or for the backlog.
    late: usize,
    /// Keeps the engine spilling until the application asks for the event after its state.
    loading: Option<Charge>,
    /// The logs of the view at the front of `notices`. There are none while the engine spills.
    readers: ViewReaders,
    /// The view that the application was last handed.
    view: Option<View>,
    current: Option<Current>,
    /// Those of the current run that have not been handed.
    requests: Flatten<std::vec::IntoIter<RequestRun>>,
    /// The run of answers that is being handed over.
    answers: Option<Box<Answers>>,
    /// An answer that the application has finished with, in whose memory the next is made.
    pub spare_answer: Option<Answer>,
    /// Whether an answer has made room for a call that was refused, so that `Writable` comes next.
    owes_writable: bool,
    state: State,
    /// Whether this life's state has been handed over. The backlog may also hold the end of the life before.
    was_handed_state: bool,
    /// A warning about the state that is arriving, which is of no use behind that state.
    urgent: Option<Box<Warning>>,
    /// How many runs at the front of `notices` the vector time already covers.
    published: usize,
    unannounced: usize,
}

impl Inbox {
    pub fn new(shared: Arc<Shared>, settings: &Settings) -> Self {
        Self {
            group: settings.group.as_str().into(),
            id: GroupId::of(&settings.group),
            shared,
            wake_every: settings.ring_size / 16,
            notices: VecDeque::new(),
            late: 0,
            loading: None,
            readers: ViewReaders::default(),
            view: None,
            current: None,
            requests: Default::default(),
            answers: None,
            spare_answer: None,
            owes_writable: false,
            state: State::Complete,
            was_handed_state: false,
            urgent: None,
            published: 0,
            unannounced: 0,
        }
    }

    pub fn accept(&mut self, notice: Notice) {
        match (notice, &self.state) {
            (Notice::Warning(warning), State::Arriving(..)) if warning.is_about_arriving_state() => {
                self.urgent = Some(warning);
            }
            (notice, state) => {
                let is_late =
                    matches!(state, State::Arriving(..)) || (self.late > 0 && matches!(notice, Notice::Spilled(_)));
                self.notices.push_back(notice);
                if is_late {
                    self.late = self.notices.len();
                }
            }
        }
    }

    /// Whether state or backlog comes before the notices accepted now.
    pub fn is_catching_up(&self) -> bool {
        matches!(self.state, State::Arriving(..)) || self.late > 0
    }

    /// Whether the group's last notice has been accepted, and not handed over.
    pub fn holds_last_notice(&self) -> bool {
        self.notices.iter().any(|notice| matches!(notice, Notice::Left(_) | Notice::Refused(_)))
    }

    /// Whether the engine should look again, because rings were freed or it may rejoin.
    pub fn take_wake(&mut self) -> bool {
        let wake = self.unannounced >= self.wake_every;
        if wake {
            self.unannounced = 0;
            self.shared.activity.mark_active();
        }
        wake
    }

    /// Whether [`messages`](Self::messages) has any left.
    #[inline]
    pub fn has_messages(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.offset < current.run.to - current.run.from)
    }

    /// The frames of the current run that are not handed yet, and the count of those bytes that are.
    #[inline]
    pub fn messages(&mut self) -> Option<(Origin<'_>, &[u8], &mut usize)> {
        self.renumber();
        let Current { run, copy, offset, .. } = self.current.as_mut()?;
        let bytes = match copy {
            None => self.readers.get(run.log)?.read(run.from.0 + *offset as u64, run.to.0)?,
            Some(copy) => copy.frames.get(*offset..)?,
        };
        Some((Origin { view: self.view.as_ref()?, run, group: self.id }, bytes, offset))
    }

    /// Makes the index of a journal's run that of its first message that has not been handed.
    #[inline]
    fn renumber(&mut self) {
        if let Some(Current { run, offset, numbered, .. }) = &mut self.current
            && run.index != 0
            && *numbered < *offset
        {
            let (from, to) = (run.from + std::mem::replace(numbered, *offset), run.from + *offset);
            let handed = self.readers.get(run.log).and_then(|reader| reader.read(from.0, to.0));
            run.index += handed.map_or(0, |frames| frame::measure_run(frames).1);
        }
    }

    /// The bytes of the current piece of state.
    pub fn piece(&self) -> &[u8] {
        let State::Arriving(reader, len) = &self.state else {
            return &[];
        };
        reader.read(reader.released() + PREFIX_LEN as u64, reader.released() + *len as u64).unwrap_or_default()
    }

    /// Frees what the application has finished with, and moves on.
    pub fn next(&mut self) -> Option<Next> {
        if let Some(request) = self.requests.next() {
            return Some(Next::Request(request));
        }
        if self.answers.is_some()
            && let Some(next) = self.next_answer()
        {
            return Some(next);
        }
        if self.has_messages() {
            self.renumber();
            // An application that is slow over a long run must not pass for one that reads nothing.
            if let Some(Current { run, offset, .. }) = self.current.as_ref().filter(|current| current.copy.is_none()) {
                self.release(run.log, run.from + *offset);
            } else {
                self.shared.backlog_reads.fetch_add(1, Relaxed);
            }
            return Some(Next::Messages);
        }
        if let Some(Current { run, copy, .. }) = self.current.take() {
            if !obey(Rule::PublishBeforeHandover) {
                self.note_handed(&run);
                self.shared.publish();
            }
            self.free(&run, copy);
        }
        if self.is_catching_up() {
            if let Some(warning) = self.urgent.take() {
                return Some(Next::Warning(warning));
            }
            let piece = self.next_piece();
            self.note_caught_up();
            if piece.is_some() {
                return piece;
            }
        }
        while !matches!(self.state, State::Arriving(..)) {
            if self.loading.take().is_some() {
                self.unannounced = self.wake_every;
            }
            let mut notice = self.notices.pop_front()?;
            self.readers.follow(&mut notice);
            if self.late > 0 {
                self.late -= 1;
                self.note_caught_up();
            }
            if let Some(next) = self.hand(notice, None) {
                return Some(next);
            }
        }
        None
    }

    fn next_answer(&mut self) -> Option<Next> {
        if std::mem::take(&mut self.owes_writable) {
            return Some(Next::Writable);
        }
        let Some(answer) = self.answers.as_mut()?.pop(&self.group, &mut self.spare_answer) else {
            self.answers = None;
            return None;
        };
        if may_be_undelivered(answer.outcome) {
            self.shared.activity.domain.losses.note_answer_told(&self.shared);
        }
        self.owes_writable = self.shared.calls.give_back(answer.weight);
        Some(Next::Answer(answer))
    }

    fn note_caught_up(&mut self) {
        let has_state = self.was_handed_state || !obey(Rule::CaughtUpWithOwnState);
        if has_state && !self.is_catching_up() && matches!(self.state, State::Complete) {
            self.shared.caught_up.store(self.shared.life().wrapping_add(1), Release);
            self.unannounced = self.wake_every;
        }
    }

    /// Frees the bytes of a run, in the ring or in the backlog.
    #[inline]
    fn free(&mut self, run: &Run, copy: Option<RunCopy>) {
        let Some(copy) = copy else {
            return self.release(run.log, run.to);
        };
        self.shared.backlog_reads.fetch_add(1, Relaxed);
        // The engine may be waiting for the backlog to empty, with runs that do not fit.
        let may_be_last = !matches!(self.notices.front(), Some(Notice::Spilled(_)));
        self.unannounced += if may_be_last { self.wake_every } else { copy.charge.bytes() };
    }

    fn release(&mut self, log: Rank, to: Position) {
        if let Some(reader) = self.readers.get_mut(log) {
            self.unannounced += to - Position(reader.released());
            reader.release(to.0);
        }
    }

    fn next_piece(&mut self) -> Option<Next> {
        let State::Arriving(reader, len) = &mut self.state else {
            return None;
        };
        self.unannounced += *len;
        reader.release(reader.released() + std::mem::take(len) as u64);
        let ended = reader.writer_gone();
        // The engine may commit more meanwhile, so both looks stop at the same place.
        let committed = reader.committed();
        while let Some((Kind::Unknown, body, _)) = reader.read(reader.released(), committed).and_then(frame::split) {
            let skipped = PREFIX_LEN + body.len();
            self.unannounced += skipped;
            reader.release(reader.released() + skipped as u64);
        }
        match reader.read(reader.released(), committed).and_then(frame::split) {
            Some((Kind::Piece, body, _)) => {
                *len = PREFIX_LEN + body.len();
                return Some(Next::State { last: false });
            }
            Some((Kind::End, ..)) => {
                (self.state, self.was_handed_state) = (State::Complete, true);
                return Some(Next::State { last: true });
            }
            None if !ended => {}
            _ => self.state = State::Lost,
        }
        None
    }

    fn note_handed(&self, run: &Run) {
        let Some(view) = &self.view else { return };
        match run.entry_end {
            // The entry stands for its run, and for every run ordered before it.
            Some(end) => self.shared.hand(Rank(view.members().len() as u8), end),
            None if run.log.index() != view.rank() => self.shared.hand(run.log, run.to),
            None => {}
        }
    }

    /// Moves the vector time over `run` and the runs that wait right behind it. Saying more than
    /// was handed is harmless, and an application that answers each message needs fewer stamps.
    fn publish_ahead(&mut self, run: &Run) {
        if self.published > 0 {
            self.published -= 1;
            return;
        }
        self.note_handed(run);
        while let Some(Notice::Run(ahead)) = self.notices.get(self.published) {
            self.note_handed(ahead);
            self.published += 1;
        }
        self.shared.publish();
        self.shared.activity.handed();
    }

    fn hand(&mut self, notice: Notice, copy: Option<RunCopy>) -> Option<Next> {
        let lost = matches!(self.state, State::Lost);
        if let Some(run) = notice.run() {
            // A journal has one order, so its messages need no stamps.
            if !lost && run.index == 0 && obey(Rule::PublishBeforeHandover) {
                self.publish_ahead(&run);
            }
            let (len, requests) =
                (run.to - run.from, if let Notice::Requests(_, all) = &notice { Some(all) } else { None });
            if lost || len == 0 || requests.is_some_and(Vec::is_empty) {
                self.free(&run, copy);
                return None;
            }
            self.current = Some(Current { run, copy, numbered: 0, offset: if requests.is_some() { len } else { 0 } });
        }
        if matches!(notice, Notice::Left(_) | Notice::Refused(_)) {
            self.shared.activity.domain.losses.note_told(&self.shared);
        }
        Some(match notice {
            Notice::View(_) | Notice::StateRequest(_) | Notice::Requests(..) if lost => return None,
            Notice::Run(_) => Next::Messages,
            Notice::Spilled(spilled) => {
                let Spilled { notice, copy } = *spilled;
                return self.hand(notice, Some(copy));
            }
            Notice::Live(_) => return None,
            Notice::Skip(skip) => {
                self.release(skip.log, skip.to);
                Next::Gap(Box::new(skip.gap?))
            }
            Notice::Following(following) => {
                self.view = Some(following.publishers);
                return None;
            }
            Notice::View(installed) => {
                let Installed { view, state, .. } = *installed;
                if let Some(IncomingState { reader, charge }) = state {
                    self.state = State::Arriving(reader, 0);
                    (self.loading, self.late) = (charge, self.notices.len());
                }
                self.shared.enter_view(self.shared.life(), view.id().number, view.members().len() + 1);
                self.view = Some(view.clone());
                Next::View(view)
            }
            Notice::Excluded(excluded) => {
                let (departure, log) = *excluded;
                (self.state, self.was_handed_state) = (State::Complete, false);
                // The engine rejoins only after this, so no notice of the next life is here yet.
                self.shared.enter_life(log);
                self.unannounced = self.wake_every;
                Next::Excluded(departure)
            }
            Notice::Requests(_, requests) => {
                self.requests = requests.into_iter().flatten();
                Next::Request(self.requests.next()?)
            }
            Notice::Answers(answers) => {
                self.answers = Some(answers);
                return self.next_answer();
            }
            Notice::Writable => {
                self.shared.writable_queued.store(false, Release);
                Next::Writable
            }
            Notice::StateRequest(source) => Next::StateRequest(source),
            Notice::Blocked(blocked) => Next::Blocked(blocked),
            Notice::Warning(warning) => Next::Warning(warning),
            Notice::Left(departure) => Next::Left(departure),
            Notice::Refused(refusal) => Next::Refused(refusal),
        })
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if let Some(answers) = self.answers.take() {
            Notice::Answers(answers).discard(&self.shared);
        }
        for notice in self.notices.drain(..) {
            notice.discard(&self.shared);
        }
    }
}
