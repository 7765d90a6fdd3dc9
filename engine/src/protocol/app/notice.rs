//! The queue from the engine to the application's side of a member.

use std::collections::VecDeque;

use vcast_ringbuf::Reader;

use super::answers::Answers;
use super::backlog::{Backlog, Charge, Spilled};
use super::readers::{Readers, ViewReaders};
use super::shared::{OwnLog, Shared};
use super::source::StateSource;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::report::{Blocked, Departure, Gap, Refusal, RequestRun, View, Warning};
use vcast_wire::frame::Order;
use vcast_wire::ids::{Position, Rank, ViewId, ViewNumber};

/// Messages of one order that follow each other in one log.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub log: Rank,
    pub order: Order,
    pub from: Position,
    pub to: Position,
    /// The view that their sender had last been handed.
    pub sent_in: ViewNumber,
    /// The end of the sets-order that named the run, if one did.
    pub entry_end: Option<Position>,
    /// In a journaled group, the index of the first message. Elsewhere it is 0.
    pub index: u64,
}

/// A view, with the application's readers of the logs that start in it.
pub struct Installed {
    pub view: View,
    pub readers: Readers,
    pub state: Option<IncomingState>,
}

/// The state that follows a view.
pub struct IncomingState {
    pub reader: Reader,
    /// The engine spills runs at least until the application drops this. A journal's runs wait in its files instead.
    pub charge: Option<Charge>,
}

/// A topic's new list of publishers, with the application's reader of the log that is new in it.
pub struct Following {
    pub publishers: View,
    pub readers: Readers,
}

/// Bytes of a topic's log that will never be in a run.
pub struct Skip {
    pub log: Rank,
    pub to: Position,
    /// The messages in them, unless they precede the subscriber's start.
    pub gap: Option<Gap>,
}

/// One item of the queue.
pub enum Notice {
    Run(Run),
    Spilled(Box<Spilled>),
    /// The engine has stopped spilling, and the runs after this are in the rings.
    Live(Box<ViewReaders>),
    Skip(Box<Skip>),
    /// With the run that they were in, unless they are taken over.
    Requests(Option<Run>, Vec<RequestRun>),
    Answers(Box<Answers>),
    View(Box<Installed>),
    Following(Box<Following>),
    StateRequest(Box<StateSource>),
    Writable,
    Blocked(Box<Blocked>),
    Warning(Box<Warning>),
    /// With the log of the next life.
    Excluded(Box<(Departure, OwnLog)>),
    Left(Box<Departure>),
    Refused(Box<Refusal>),
}

impl Notice {
    pub fn run(&self) -> Option<Run> {
        match *self {
            Self::Run(run) => Some(run),
            Self::Requests(run, _) => run,
            _ => None,
        }
    }

    /// Drops a notice that nobody will read. An answer still makes room for another call.
    pub fn discard(self, shared: &Shared) {
        if let Self::Answers(answers) = self {
            shared.calls.give_back(answers.weight());
        }
    }

    /// Whether rings, the backlog or allowances bound how many there can be.
    fn is_bounded(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Spilled(_) | Self::Live(_) | Self::Requests(..) | Self::Answers(_))
    }
}

/// How far the runtime has taken a member's notices.
#[derive(Default)]
pub struct Taken {
    pub view: ViewId,
    /// By log of that view.
    pub positions: Vec<Position>,
    /// Whether this life began with a state transfer.
    pub had_state: bool,
}

impl Taken {
    fn note(&mut self, notice: &Notice) {
        match notice {
            Notice::Run(run) | Notice::Requests(Some(run), _) => {
                // A topic has no view, and so no positions.
                if let Some(position) = self.positions.get_mut(run.log.index()) {
                    *position = run.to;
                }
                if let Some((end, order_log)) = run.entry_end.zip(self.positions.last_mut()) {
                    *order_log = end;
                }
            }
            Notice::Spilled(spilled) => self.note(&spilled.notice),
            Notice::View(installed) => {
                self.view = installed.view.id();
                self.positions = vec![Position(0); installed.view.members().len() + 1];
                self.had_state |= installed.state.is_some();
            }
            Notice::Excluded(_) => *self = Self::default(),
            _ => {}
        }
    }
}

/// Notices that the runtime has not taken yet.
///
/// Runs are bounded by the rings that they pin. Warnings are dropped when the queue is long,
/// and a member whose application lets views pile up leaves as a slow one.
#[derive(Default)]
pub struct Notices {
    queue: VecDeque<Notice>,
    /// While there is a backlog, notices pass through it on their way to the queue.
    backlog: Option<Backlog>,
    /// How many notices nothing else bounds.
    others: usize,
    pub taken: Taken,
}

impl Notices {
    const LONG: usize = 1024;

    pub fn push(&mut self, notice: Notice) {
        self.others += usize::from(!notice.is_bounded());
        let ends_life = matches!(notice, Notice::Excluded(_) | Notice::Left(_) | Notice::Refused(_));
        if ends_life {
            self.close_backlog();
        }
        // This warning is about the state, and would be of no use behind a backlog that waits for that.
        let is_urgent = matches!(&notice, Notice::Warning(warning) if warning.is_about_arriving_state());
        match &mut self.backlog {
            Some(backlog) if !is_urgent => {
                backlog.push(notice);
                self.spill();
            }
            _ => self.queue.push_back(notice),
        }
    }

    /// Spills the runs that follow, up to `backlog` bytes, until the application has loaded `state` and caught up.
    /// The next notice must be the view that carries what this returns.
    pub fn expect_state(&mut self, state: Reader, backlog: usize) -> IncomingState {
        self.close_backlog();
        let (backlog, charge) = Backlog::new(backlog);
        self.backlog = obey(Rule::JoinerSpills).then_some(backlog);
        IncomingState { reader: state, charge: Some(charge) }
    }

    /// Spills what the backlog has room for by now, if there is one.
    #[inline]
    pub fn spill(&mut self) {
        let Some(backlog) = &mut self.backlog else { return };
        if backlog.is_read() {
            return self.close_backlog();
        }
        self.queue.extend(std::iter::from_fn(|| backlog.pop()));
    }

    fn close_backlog(&mut self) {
        if let Some(backlog) = self.backlog.take() {
            self.queue.extend(backlog.close());
        }
    }

    /// The run of answers at the end of the queue, which is started if need be.
    pub(super) fn answers(&mut self, shared: &Shared) -> Option<&mut Answers> {
        if !matches!(self.last_mut(), Some(Notice::Answers(_))) {
            self.push(Notice::Answers(Box::new(Answers::new(&shared.pools.answers))));
        }
        if let Some(Notice::Answers(answers)) = self.last_mut() { Some(answers) } else { None }
    }

    /// The latest notice, unless the runtime has taken it.
    fn last_mut(&mut self) -> Option<&mut Notice> {
        self.backlog.as_mut().and_then(Backlog::last_mut).or(self.queue.back_mut())
    }

    pub fn warn(&mut self, warning: Warning) {
        if self.others < Self::LONG / 2 {
            self.push(Notice::Warning(Box::new(warning)));
        }
    }

    pub fn pop(&mut self) -> Option<Notice> {
        let notice = self.queue.pop_front()?;
        self.others -= usize::from(!notice.is_bounded());
        self.taken.note(&notice);
        Some(notice)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_overflowing(&self) -> bool {
        self.others >= Self::LONG
    }
}
