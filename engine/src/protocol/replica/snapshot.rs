//! A replica's snapshot: the runner's replicated state, and then the machine's.
//!
//! It starts with `MAGIC` and the length of a `Head`. The head is followed by each session's unacknowledged output.

use std::io::{self, BufReader, BufWriter, Read, Write};

use serde::{Deserialize, Serialize};
use vcast_journal::record::{decode, encode};
use vcast_wire::ids::Position;

use super::context::{Session, SessionState, Totals};
use super::halt::Halt;
use super::machine::Machine;
use super::runner::{Agreed, Runner};
use super::timers::Timers;
use crate::protocol::audit::{Rule, obey};

/// The last byte is the version of the format.
const MAGIC: [u8; 8] = *b"replica\x01";
/// A machine may write and read its state a few bytes at a time.
const BUFFER: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct SavedSession {
    id: u64,
    state: SessionState,
    acknowledged: Position,
    /// How many bytes of output follow that position.
    backlog: u64,
}

#[derive(Serialize, Deserialize)]
struct Head {
    agreed: Agreed,
    totals: Totals,
    sessions: Vec<SavedSession>,
    /// Each timer's time and id.
    timers: Vec<(u64, u64)>,
}

/// Counts the bytes that are written through it.
struct Counted<W> {
    inner: W,
    len: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&len| self.len += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

fn read_bytes(from: &mut dyn Read, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(len).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Reads the head, and each session's output.
fn read_own_state(from: &mut dyn Read) -> io::Result<(Head, Vec<Vec<u8>>)> {
    let foreign = || io::Error::new(io::ErrorKind::InvalidData, "it is not a replica's, or is of a later release");
    let (mut magic, mut len) = ([0; 8], [0; 8]);
    from.read_exact(&mut magic)?;
    from.read_exact(&mut len)?;
    if magic != MAGIC {
        return Err(foreign());
    }
    let head: Head = decode(&read_bytes(from, u64::from_le_bytes(len))?).ok_or_else(foreign)?;
    let outputs = head.sessions.iter().map(|session| read_bytes(from, session.backlog)).collect::<io::Result<_>>()?;
    Ok((head, outputs))
}

impl Runner {
    /// Writes a snapshot, between records. Returns its size.
    pub fn save(&mut self, machine: &impl Machine, to: &mut dyn Write) -> Result<u64, Halt> {
        let index = self.applied();
        let mut to = BufWriter::with_capacity(BUFFER, Counted { inner: to, len: 0 });
        let saved = Halt::catch(index, || {
            self.save_own_state(&mut to)?;
            machine.save(&mut to)?;
            to.flush()
        })?;
        saved.map(|()| to.get_ref().len).map_err(|cause| Halt::Save { index, cause })
    }

    /// Replaces the state of the runner and of `machine` with a snapshot's. After an error in reading, both are as before.
    pub fn load(&mut self, machine: &mut impl Machine, from: &mut dyn Read) -> Result<(), Halt> {
        let mut from = BufReader::with_capacity(BUFFER, from.take(u64::MAX));
        let (head, outputs) = read_own_state(&mut from).map_err(Halt::Load)?;
        self.check_version(head.totals.version)?;
        Halt::catch(head.agreed.applied, || machine.restore(&mut from))?.map_err(Halt::Load)?;
        self.set_own_state(head, outputs);
        // The machine has all that it wants, so it does not matter whether the rest arrives.
        io::copy(&mut from, &mut io::sink()).ok();
        self.saver.on_loaded(u64::MAX - from.get_ref().limit());
        Ok(())
    }

    fn save_own_state(&mut self, to: &mut dyn Write) -> io::Result<()> {
        self.cx.flush();
        let describe = |session: &Session| SavedSession {
            id: session.output.session(),
            state: session.state,
            acknowledged: session.output.acknowledged(),
            backlog: session.output.backlog() as u64,
        };
        let head = encode(&Head {
            agreed: self.agreed.clone(),
            totals: self.cx.totals,
            sessions: self.cx.sessions.iter().map(describe).collect(),
            timers: self.cx.timers.iter().collect(),
        });
        to.write_all(&MAGIC)?;
        to.write_all(&(head.len() as u64).to_le_bytes())?;
        to.write_all(&head)?;
        self.cx.sessions.iter().try_for_each(|session| to.write_all(&session.output.save().1))
    }

    fn set_own_state(&mut self, head: Head, outputs: Vec<Vec<u8>>) {
        self.cx.clear_sessions();
        for (SavedSession { id, state, mut acknowledged, .. }, mut rest) in head.sessions.into_iter().zip(outputs) {
            if !obey(Rule::SnapshotKeepsOutput) {
                acknowledged += std::mem::take(&mut rest).len();
            }
            if obey(Rule::SnapshotKeepsSessions) {
                let output = self.cx.port.restore(id, acknowledged, rest);
                self.cx.add_session(output, state);
            }
        }
        self.cx.timers = Timers::default();
        for (at, id) in head.timers.into_iter().filter(|_| obey(Rule::SnapshotKeepsTimers)) {
            self.cx.timers.set(id, at);
        }
        (self.cx.index, self.cx.totals, self.agreed) = (head.agreed.applied, head.totals, head.agreed);
        self.find_own_place();
    }
}
