//! Reads a journal's files, with no node and no network.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use vcast_journal::disk::Files;
use vcast_journal::offline::{Archive, Replay, StateReader};
use vcast_journal::record::Kind;
use vcast_wire::control::new_member;
use vcast_wire::frame::{self, Prefix};
use vcast_wire::ids::{Position, Rank, ViewNumber};

use crate::protocol::app::Origin;
use crate::protocol::notice::Run;
use crate::protocol::report::JournalView;
use crate::{Batch, Error, Event, GroupId, Incarnation, JournalError, Listen, Messages, Order, StatePiece, View};

const STATE_PIECE: u64 = 64 << 10;

/// Reads the views and messages in a member's directory, or in a backup, as a listener would be handed them.
///
/// It changes nothing, and the member may be running. It ends where the files were marked committed when it opened
/// them, which after a crash may be a little before the last entry that the member delivered.
///
/// ```
/// use vcast::{Event, JournalReader, Listen};
///
/// # let directory = tempfile::tempdir()?;
/// # let (node, _events) = vcast::Node::builder().spawn()?;
/// # let name = format!("audit-{}", std::process::id());
/// # node.join(&name, vcast::Founders(1).journal(&directory))?.send(vcast::Order::Total, b"pay 100")?;
/// # node.try_close()?;
/// let mut journal = JournalReader::open(&directory, Listen::From(1))?;
/// while let Some(event) = journal.next_event()? {
///     if let Event::Message(message) = event {
///         println!("{:?} {}", message.index(), message.text());
///     }
/// }
/// # Ok::<(), vcast::Error>(())
/// ```
pub struct JournalReader {
    group: Arc<str>,
    id: GroupId,
    directory: String,
    replay: Replay,
    /// The entries before this one are passed over.
    start: u64,
    /// The latest view in the replay, and whether the application has been handed it.
    view: View,
    has_handed_view: bool,
    /// The snapshot's state, while it is handed over, and its latest piece.
    state: Option<StateReader>,
    piece: Vec<u8>,
    /// The messages of the current record. Its index is that of the message at `numbered`.
    run: Run,
    /// The size of their frames, and how many of those bytes have been handed over.
    len: usize,
    handed: usize,
    numbered: usize,
}

fn latest_view(group: &Arc<str>, replay: &Replay, state_index: Option<u64>, is_forced: bool) -> View {
    let nobody = Arc::new(new_member(Incarnation([0; 16]), ""));
    View::of_journal(JournalView::new(group.clone(), replay.summary(), nobody, state_index, is_forced))
}

impl JournalReader {
    /// Starts at the oldest entry that is retained, at a given one, or with the newest snapshot if there is one.
    /// The first event is the view that the start lies in. The [`me`](View::me) of each view has an empty name.
    pub fn open(directory: impl AsRef<Path>, listen: Listen) -> Result<Self, Error> {
        let archive = Archive::open(Files::new(&directory))?;
        let snapshot = if listen == Listen::WithState { archive.snapshots()?.pop() } else { None };
        let state_index = snapshot.as_ref().map(|(snapshot, _)| snapshot.index);
        let (replay, start, state) = match (snapshot, listen) {
            (Some((snapshot, state)), _) => {
                (archive.replay_after(snapshot.summary), snapshot.index.saturating_add(1), Some(state))
            }
            (None, Listen::From(index)) => (archive.replay(Some(index))?, index, None),
            // A state that no snapshot holds is made of all the entries.
            (None, Listen::WithState) => (archive.replay(Some(1))?, 1, None),
            (None, Listen::Messages) => (archive.replay(None)?, 1, None),
        };
        let (group, none) = (Arc::from(archive.group()), Position(0));
        let (log, order, sent_in) = (Rank(0), Order::Safe, ViewNumber(0));
        Ok(Self {
            id: GroupId::of(&group),
            directory: directory.as_ref().display().to_string(),
            view: latest_view(&group, &replay, state_index, false),
            group,
            replay,
            start,
            has_handed_view: false,
            state,
            piece: Vec::new(),
            run: Run { log, order, from: none, to: none, sent_in, entry_end: None, index: 0 },
            len: 0,
            handed: 0,
            numbered: 0,
        })
    }

    /// The name of the journal's group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The next view, message or piece of state, or `None` at the end. It never goes past damage, but fails there.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        Ok(self.next_batch()?.and_then(Batch::into_first))
    }

    /// Like [`next_event`](Self::next_event), with messages in runs, which is faster.
    #[inline]
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>, Error> {
        if self.handed == self.len && self.state.is_none() && !self.advance()? {
            return Ok(None);
        }
        if !std::mem::replace(&mut self.has_handed_view, true) {
            return Ok(Some(Batch::Event(Event::View(self.view.clone()))));
        }
        if self.state.is_some() {
            return self.next_piece().map(|piece| Some(Batch::Event(Event::State(piece))));
        }
        let frames = self.replay.body();
        while self.numbered < self.handed {
            self.numbered += Prefix::read(&frames[self.numbered..]).map_or(self.handed, Prefix::frame_len);
            self.run.index += 1;
        }
        let origin = Origin { view: &self.view, run: &self.run, group: self.id };
        Ok(Some(Batch::Messages(Messages::new((origin, &frames[self.handed..self.len], &mut self.handed)))))
    }

    fn next_piece(&mut self) -> Result<StatePiece<'_>, Error> {
        self.piece.clear();
        if let Some(state) = &mut self.state {
            let read = state.take(STATE_PIECE).read_to_end(&mut self.piece);
            read.map_err(|error| JournalError::from_io(self.directory.clone(), error))?;
        }
        self.state.take_if(|_| self.piece.is_empty());
        Ok(StatePiece { group: &self.group, bytes: &self.piece, last: self.state.is_none() })
    }

    /// Moves to the next record that has a view or a message to hand over. Returns false if there is none.
    fn advance(&mut self) -> Result<bool, Error> {
        (self.len, self.handed, self.numbered) = (0, 0, 0);
        loop {
            let founding = self.replay.summary().roster.founding.id;
            let Some(record) = self.replay.next_record()? else { return Ok(false) };
            let (first, is_wanted) = (record.header.index.get(), record.next_index() > self.start);
            match record.kind() {
                Some(Kind::View) => {
                    let is_forced = first > 1 && founding != self.replay.summary().roster.founding.id;
                    (self.view, self.has_handed_view) =
                        (latest_view(&self.group, &self.replay, None, is_forced), false);
                    if is_wanted {
                        return Ok(true);
                    }
                }
                Some(Kind::Messages) if is_wanted && record.header.sender.get() < self.view.members().len() as u64 => {
                    let mut wanted = record.body;
                    for _ in first..self.start.min(first.saturating_add(wanted.len() as u64)) {
                        wanted = frame::split(wanted).map_or(&[], |(_, _, rest)| rest);
                    }
                    let Some((frame::Kind::Message(order), ..)) = frame::split(wanted) else { continue };
                    let (log, sent_in) = (Rank(record.header.sender.get() as u8), ViewNumber(self.view.number()));
                    self.run = Run { log, order, sent_in, index: first.max(self.start), ..self.run };
                    (self.len, self.handed) = (record.body.len(), record.body.len() - wanted.len());
                    self.numbered = self.handed;
                    return Ok(true);
                }
                _ => {}
            }
        }
    }
}

impl std::fmt::Debug for JournalReader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JournalReader").field("directory", &self.directory).finish_non_exhaustive()
    }
}
