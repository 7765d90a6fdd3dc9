//! Hands the committed journal to the application, from where that asked to start.
//!
//! Records are copied to a ring of the application's own. So a slow reader holds up nothing but itself, and replaying
//! the store takes the same way as following the live stream.

use std::io;
use std::sync::Arc;

use vcast_journal::job::{Base, Found, ReadJob, Start};
use vcast_journal::record::{Kind, Record, Records};
use vcast_journal::summary::Summary;
use vcast_ringbuf::{Reader, Writer};
use vcast_wire::control::Member;
use vcast_wire::frame::{self, Order, Prefix};
use vcast_wire::ids::{Position, Rank, ViewNumber};

use super::cursor::Cursor;
use super::loading::Loading;
use super::local::Reading;
use super::parts::Parts;
use crate::protocol::app::{AppPort, Readers};
use crate::protocol::notice::{IncomingState, Installed, Notice, Run};
use crate::protocol::report::{JournalView, Refusal, View, Warning};
use crate::protocol::rings::{append, ring};
use crate::protocol::time::Time;

/// The most records that one cycle takes up.
const RECORDS_AT_ONCE: usize = 256;

enum Phase {
    /// The store is asked where to start: at once, or at this time.
    Planning(Option<Reading>, Time),
    /// The state must come from a snapshot, and the store has none that is of use.
    AwaitingSnapshot,
    Loading(Loading),
    Running(Cursor),
}

pub struct Delivery {
    phase: Phase,
    start: Start,
    outlet: Outlet,
    /// Whether there is more to hand over once the notices have been taken.
    has_more: bool,
    has_notices: bool,
    /// Whether it waits for the application to read.
    pub is_full: bool,
}

/// The application's side of the journal.
struct Outlet {
    /// The journal after the last record that has been handed over or skipped.
    summary: Summary,
    /// The first entry that the application is to be handed, or 0 for whichever is the oldest.
    next_index: u64,
    writer: Writer,
    /// The application's reader, until it goes with the first view.
    reader: Option<Reader>,
    /// Whether the application has been handed the view of `summary`.
    has_view: bool,
    /// Whether it is handed whole records, and no views but those that a snapshot follows.
    takes_records: bool,
    me: Arc<Member>,
}

impl Delivery {
    pub fn new(parts: &Parts, takes_records: bool) -> io::Result<Self> {
        let (writer, [reader, _]) = ring(parts.journal.sizes.near, 0)?;
        let next_index = if let Start::Index(index) = parts.options.start { index } else { 0 };
        let (summary, me) = (Summary::default(), Arc::new(parts.endpoint.member()));
        let outlet = Outlet { summary, next_index, writer, reader: Some(reader), has_view: false, takes_records, me };
        Ok(Self {
            phase: Phase::Planning(None, Time(0)),
            start: parts.options.start,
            outlet,
            has_more: false,
            has_notices: false,
            is_full: false,
        })
    }

    /// The journal as far as the application has been handed it.
    pub fn summary(&self) -> &Summary {
        &self.outlet.summary
    }

    pub fn awaits_snapshot(&self) -> bool {
        matches!(self.phase, Phase::AwaitingSnapshot)
    }

    /// Has the store asked again, if it had no snapshot.
    pub fn look_again(&mut self) {
        if self.awaits_snapshot() {
            self.phase = Phase::Planning(None, Time(0));
        }
    }

    /// Tells an application that starts past the end of the journal so, and hands it the latest view meanwhile.
    /// The journal is `committed` up to the end that the group knows of.
    pub fn tell_if_ahead(&mut self, committed: Position, app: &mut AppPort) {
        let (has_all, outlet) = (committed > Position(0) && self.has_reached(committed), &mut self.outlet);
        let (index, last) = (outlet.next_index, outlet.summary.last_index);
        if has_all && index > last + 1 && !outlet.has_view {
            if outlet.reader.is_some() {
                app.notices.warn(Warning::NotReached { index, last });
            }
            outlet.hand_view(None, false, app);
        }
    }

    /// Whether all before `position` has been handed over.
    pub fn has_reached(&self, position: Position) -> bool {
        position == Position(0) || (matches!(self.phase, Phase::Running(_)) && self.outlet.summary.position >= position)
    }

    /// Hands over what it can of the journal before `limit`, which is committed.
    #[inline]
    pub fn advance(&mut self, now: Time, parts: &mut Parts, limit: Position) -> Result<(), Refusal> {
        (self.has_more, self.is_full) = (false, false);
        if let Phase::Planning(reading, due) = &mut self.phase {
            if reading.is_none() && now >= *due && limit > Position(0) && parts.journal.knows_end() {
                let start = self.start.at_most(parts.journal.summary.last_index);
                *reading = Some(parts.journal.read(now, ReadJob::Base(start)));
            }
            match reading.as_ref().map(Reading::try_recv) {
                Some(Ok(Found::Base(base))) => self.begin(*base, parts)?,
                Some(Ok(_)) => self.phase = Phase::Planning(None, now + parts.beat),
                _ => {}
            }
        }
        if let Phase::Loading(loading) = &mut self.phase {
            let is_loaded = loading.advance(now, &mut parts.journal, &mut parts.app)?;
            self.is_full = loading.is_full();
            if is_loaded {
                self.phase = Phase::Running(Cursor::new(self.outlet.summary.position, parts.beat));
            }
        }
        let Phase::Running(cursor) = &mut self.phase else { return Ok(()) };
        let had_notices = std::mem::replace(&mut self.has_notices, !parts.app.notices.is_empty());
        if self.has_notices {
            // Notices that outlast a cycle wait for room in the queue of events.
            (self.has_more, self.is_full) = (cursor.position < limit, had_notices);
            return Ok(());
        }
        let Ok(bytes) = cursor.peek(now, &mut parts.journal, limit) else {
            self.start_again(parts.options.stateful);
            return Ok(());
        };
        let bytes = &bytes[..bytes.len().min(limit - self.outlet.summary.position)];
        let (len, is_full) = self.outlet.take(bytes, &mut parts.app)?;
        cursor.advance(len);
        (self.has_more, self.is_full) = (len > 0 && !is_full && cursor.position < limit, is_full);
        Ok(())
    }

    /// Plans anew, because the next record is no longer retained.
    fn start_again(&mut self, is_stateful: bool) {
        self.start = match self.outlet.next_index {
            _ if is_stateful => Start::Snapshot,
            _ if self.start == Start::Oldest && self.outlet.reader.is_some() => Start::Oldest,
            index => Start::Index(index),
        };
        (self.phase, self.has_more) = (Phase::Planning(None, Time(0)), true);
    }

    fn begin(&mut self, Base { summary, snapshot, hold }: Base, parts: &mut Parts) -> Result<(), Refusal> {
        let (outlet, first) = (&mut self.outlet, summary.last_index + 1);
        let wanted = match self.start {
            Start::Oldest => first,
            _ => outlet.next_index.max(1),
        };
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.index >= wanted) {
            let (loading, state) = Loading::new(&snapshot, hold, parts.journal.sizes.near)?;
            (outlet.summary, outlet.next_index) = (snapshot.summary, snapshot.index + 1);
            outlet.hand_view(Some((snapshot.index, state)), false, &mut parts.app);
            self.phase = Phase::Loading(loading);
        } else if first <= wanted {
            (outlet.summary, outlet.next_index, outlet.has_view) = (summary, wanted, false);
            self.phase = Phase::Running(Cursor::new(outlet.summary.position, parts.beat));
        } else if self.start == Start::Snapshot {
            self.phase = Phase::AwaitingSnapshot;
        } else if parts.options.stateful {
            self.start_again(true);
        } else {
            return Err(Refusal::NotRetained { index: wanted, first });
        }
        Ok(())
    }

    /// Ends a state that is not whole, so that the application reads on.
    pub fn close(&mut self) {
        self.phase = Phase::AwaitingSnapshot;
    }

    pub fn deadline(&self, now: Time, app: &AppPort) -> Time {
        if self.has_more && app.notices.is_empty() { now } else { Time::NEVER }
    }
}

impl Outlet {
    /// Hands over the first of the records in `bytes`. Returns their length, and whether the ring is full.
    #[inline]
    fn take(&mut self, bytes: &[u8], app: &mut AppPort) -> Result<(usize, bool), Refusal> {
        let (mut len, mut is_full, mut records) = (0, false, None::<Run>);
        for record in Records(bytes).take(RECORDS_AT_ONCE) {
            let (is_wanted, is_view) = (record.next_index() > self.next_index, record.kind() == Some(Kind::View));
            let is_wanted = is_wanted || (self.takes_records && record.header.index.get() >= self.next_index);
            if is_wanted && !self.has_view && !is_view {
                self.hand_view(None, false, app);
            }
            let content = if is_wanted { self.content(&record, app) } else { &[] };
            let from = Position(self.writer.committed());
            if !append(&mut self.writer, content) {
                is_full = true;
                break;
            }
            let founding = self.summary.roster.founding.id;
            self.summary.apply(&record).map_err(|error| Refusal::JournalFailed(error.to_string()))?;
            len += record.bytes.len();
            if !is_wanted {
                self.has_view &= !is_view;
                continue;
            }
            if is_view && !(self.takes_records && self.has_view) {
                self.hand_view(None, record.header.index.get() > 1 && founding != self.summary.roster.founding.id, app);
            }
            let run = self.run(&record, from, content);
            if self.takes_records {
                records.get_or_insert(run).to = run.to;
            } else if !content.is_empty() {
                app.notices.push(Notice::Run(run));
            }
            self.next_index = record.next_index();
        }
        if let Some(run) = records {
            app.notices.push(Notice::Run(run));
        }
        // An application that starts after the last entry is told the view all the same.
        if !self.has_view
            && self.summary.last_index > 0
            && self.summary.last_index + 1 == self.next_index
            && len == bytes.len()
        {
            self.hand_view(None, false, app);
        }
        Ok((len, is_full))
    }

    /// What the application reads of `record`.
    #[inline]
    fn content<'a>(&self, record: &Record<'a>, app: &AppPort) -> &'a [u8] {
        if self.takes_records {
            return record.bytes;
        }
        let mut frames = if record.kind() == Some(Kind::Messages) && !app.send_only { record.body } else { &[] };
        for _ in record.header.index.get()..self.next_index {
            frames = frame::split(frames).map_or(&[], |(_, _, rest)| rest);
        }
        frames
    }

    /// The run of `content`, which is from `record` and lies at `from`.
    #[inline]
    fn run(&self, record: &Record<'_>, from: Position, content: &[u8]) -> Run {
        let (log, order) = match Prefix::read(content).map(Prefix::kind) {
            Some(frame::Kind::Message(order)) if !self.takes_records => (Rank(record.header.sender.get() as u8), order),
            _ => (Rank(0), Order::Safe),
        };
        let (sent_in, index) = (ViewNumber(self.summary.roster.number), record.header.index.get().max(self.next_index));
        Run { log, order, from, to: from + content.len(), sent_in, entry_end: None, index }
    }

    /// Hands over the latest view, which the `state` of a snapshot with some index may follow.
    fn hand_view(&mut self, state: Option<(u64, Reader)>, is_forced: bool, app: &mut AppPort) {
        let (state_index, state) = state.unzip();
        let view = JournalView::new(app.group.clone(), &self.summary, self.me.clone(), state_index, is_forced);
        let (view, readers) = (View::of_journal(view), Readers::Channel(self.reader.take()));
        let state = state.map(|reader| IncomingState { reader, charge: None });
        app.notices.push(Notice::View(Box::new(Installed { view, readers, state })));
        app.shared.tally.views.add(1);
        self.has_view = true;
    }
}
